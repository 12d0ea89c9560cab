//! The game's natives: what scripts can use of its Rust code.

use bpvm::{Actor, Obj, Result, Runtime, UClass, Vm, VmBuilder, ufunctions};

/// Begins a VM with every native in this crate.
pub fn builder() -> VmBuilder {
    Vm::builder().with_stdlib().register_all_in(module_path!())
}

/// An actor that can be hurt.
#[derive(UClass, Default)]
#[repr(C)]
pub struct Creature {
    #[uparent]
    base: Actor,
    /// At zero, the creature is defeated.
    #[uproperty(read_only)]
    health: u32,
}

#[ufunctions]
impl Creature {
    /// Takes health away, and calls `OnDefeated` if that was the last of it.
    #[ufunction]
    fn take_damage(runtime: &mut Runtime, this: Obj<Self>, amount: u32) -> Result<()> {
        let creature = runtime.get_mut(this)?;
        let is_last_blow = (1..=amount).contains(&creature.health);
        creature.health = creature.health.saturating_sub(amount);
        if is_last_blow { this.on_defeated(runtime) } else { Ok(()) }
    }

    /// Scripts say what happens then.
    #[ufunction(implementable_event)]
    fn on_defeated();
}
