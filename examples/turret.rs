//! A Rust class, a script that extends it, and calls in both directions.
//!
//! Run it with `cargo run --example turret`.

use bpvm::glam::Vec3;
use bpvm::{Obj, Result, Runtime, UClass, Vm, ufunctions};

/// The game's own state, which natives borrow.
#[derive(Default)]
struct Range {
    hits: Vec<f32>,
}

/// Shoots at whatever it is aimed at.
#[derive(UClass, Default)]
struct Turret {
    #[uproperty(read_only, category = "Combat")]
    ammo: i32,
    #[uproperty]
    aim: Vec3,
    /// Not reflected, so scripts do not see it.
    reloads: u32,
}

#[ufunctions]
impl Turret {
    /// Adds rounds, and gives how many there are now.
    #[ufunction]
    fn reload(&mut self, #[uparam(default = 2)] rounds: i32) -> i32 {
        self.reloads += 1;
        self.ammo += rounds;
        self.ammo
    }

    /// It calls back into scripts, so it takes the runtime and a handle instead of `&mut self`.
    #[ufunction]
    fn fire(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let turret = runtime.get_mut(this)?;
        turret.ammo -= 1;
        let left = turret.ammo;
        let distance = turret.aim.length();
        let damage = this.damage_at(runtime, distance)?;
        runtime.context::<Range>()?.hits.push(damage);
        this.on_fired(runtime, left)
    }

    #[ufunction(pure)]
    fn shots_so_far(&self, #[context] range: &Range) -> usize {
        range.hits.len()
    }

    /// Scripts give this a body.
    #[ufunction(implementable_event)]
    fn on_fired(rounds_left: i32);

    /// Scripts may override this, as `DamageAt`.
    #[ufunction(native_event)]
    fn damage_at_implementation(&self, distance: f32) -> f32 {
        20.0 - distance
    }
}

const SCRIPT: &str = r#"
blueprint LaserTurret : Turret {
    default Ammo = 2;

    function Sweep(Shots: int) {
        for I in 1..=Shots {
            Aim = Vector(3, 0, 4) * I;
            Fire();
        }
    }

    override function DamageAt(Distance: float) -> float { return super.DamageAt(Distance) * 2; }

    override event OnFired(RoundsLeft: int) {
        if RoundsLeft == 0 { Print("{self} reloads to {Reload()} after {ShotsSoFar()} shots"); }
    }
}"#;

fn main() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().register::<Turret>().build()?;
    vm.load_source("laser.bp", SCRIPT)?;
    let laser = vm.create("LaserTurret")?;
    let mut range = Range::default();

    // Through a parameter buffer, for callers that learn the signature at run time…
    let sweep = vm.class_of(&laser)?.find_function("Sweep")?;
    let mut params = sweep.params();
    params.set("Shots", 2)?;
    vm.with_context(&mut range, |runtime| runtime.process_event(&laser, &sweep, &mut params))?;

    // …or through a typed handle, which is checked once.
    let sweep = sweep.typed::<(i32,), ()>()?;
    vm.with_context(&mut range, |runtime| sweep.call(runtime, &laser, (1,)))?;

    let turret = vm.get(vm.cast::<Turret>(&laser)?)?;
    println!("hits: {:?}, ammo: {}, reloads: {}", range.hits, turret.ammo, turret.reloads);
    assert_eq!((&range.hits[..], turret.ammo, turret.reloads), (&[30.0, 20.0, 30.0][..], 1, 1));
    Ok(())
}

#[test]
fn it_runs() -> Result<()> {
    main()
}
