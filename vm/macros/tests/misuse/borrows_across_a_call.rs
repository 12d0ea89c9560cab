use bpvm::{Obj, Result, Runtime, UClass, ufunctions};

#[derive(UClass, Default)]
struct Turret {
    ammo: i32,
}

#[ufunctions]
impl Turret {
    #[ufunction(implementable_event)]
    fn on_fired();

    #[ufunction]
    fn fire(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let turret = runtime.get_mut(this)?;
        this.on_fired(runtime)?;
        turret.ammo -= 1;
        Ok(())
    }
}

fn main() {}
