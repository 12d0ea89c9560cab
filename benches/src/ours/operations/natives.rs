//! The Rust side of `operations.bp`.

use bpvm::glam::Vec3;
use bpvm::{Actor, Name, Obj, Result, Runtime, UClass, UEnum, UStruct, ufunctions};

/// The host's own data, which it lends to natives.
pub struct Rules {
    pub bonus: i64,
}

#[derive(UEnum, Clone, Copy, Default, PartialEq)]
pub enum Element {
    #[default]
    Earth,
    Fire,
}

#[derive(UStruct, Clone, Copy, Default)]
pub struct Blow {
    pub damage: f32,
    pub push: Vec3,
    pub element: Element,
}

#[derive(UClass, Default)]
#[repr(C)]
pub struct Body {
    #[uparent]
    pub base: Actor,
    #[uproperty]
    pub velocity: Vec3,
    #[uproperty]
    pub health: f32,
    #[uproperty]
    rival: Option<Obj<Body>>,
}

#[ufunctions]
impl Body {
    #[ufunction(implementable_event)]
    fn on_touched(damage: f32, source: Obj<Actor>, direction: Vec3);

    #[ufunction(dispatcher)]
    fn on_struck(damage: f32, source: Obj<Actor>);

    #[ufunction]
    fn push(&mut self, force: Vec3) -> f32 {
        self.velocity += force;
        self.velocity.x
    }

    #[ufunction]
    fn heal(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.get_mut(this)?.health += 1.0;
        Ok(())
    }

    #[ufunction(pure)]
    fn with_bonus(#[context] rules: &Rules, score: i64) -> i64 {
        score + rules.bonus
    }

    #[ufunction(pure)]
    fn bytes(line: &str) -> i64 {
        line.len() as i64
    }

    #[ufunction(pure)]
    fn knockback(blow: Blow) -> Vec3 {
        if blow.element == Element::Fire { blow.push * blow.damage } else { blow.push }
    }

    #[ufunction]
    fn swap_rival(&mut self, rival: Obj<Body>) -> Option<Obj<Body>> {
        self.rival.replace(rival)
    }

    #[ufunction(pure)]
    fn name_bytes(tag: Name) -> i64 {
        tag.len() as i64
    }

    #[ufunction(pure)]
    fn heaviest(loads: &[f32]) -> f32 {
        loads.iter().fold(0.0, |heaviest, load| if *load > heaviest { *load } else { heaviest })
    }

    #[ufunction]
    fn locate(&self, #[uparam(out)] place: &mut Vec3) {
        *place = self.velocity;
    }

    #[ufunction(pure)]
    fn rank(&self) -> &str {
        if self.health > 0.0 { "captain" } else { "private" }
    }

    #[ufunction(pure)]
    fn armour(&self) -> &[f32] {
        std::hint::black_box(&[1.0, 2.0, 3.0, 4.0][..])
    }
}
