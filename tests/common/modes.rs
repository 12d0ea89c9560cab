//! The ways of running a script that must not be told apart.

use bpvm::{CollectorStress, Tier, Vm, VmBuilder};

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub tier: Tier,
    pub stress: CollectorStress,
    /// Whether machine code takes over every loop in mid-call.
    enters_loops: bool,
}

impl Mode {
    /// The interpreter comes first. Without the `jit` feature the other tiers must work too, by
    /// interpreting.
    pub fn all() -> impl Iterator<Item = Self> {
        use CollectorStress::{AlwaysMarking, EveryAllocation, Off};
        let tiers = [(Tier::Interp, false), (Tier::Jit, false), (Tier::Auto, true)];
        let stressed = [Off, EveryAllocation, AlwaysMarking].into_iter();
        let modes = stressed.flat_map(move |stress| {
            tiers.map(|(tier, enters_loops)| Self { tier, stress, enters_loops })
        });
        modes.chain([Self { tier: Tier::Auto, stress: Off, enters_loops: false }])
    }

    pub fn is_stressed(self) -> bool {
        self.stress != CollectorStress::Off
    }

    pub fn build(self, builder: VmBuilder) -> bpvm::Result<Vm> {
        let mut vm = builder.with_stdlib().tier(self.tier).build()?;
        vm.set_collector_stress(self.stress);
        if self.enters_loops {
            vm.enter_every_loop();
        }
        Ok(vm)
    }
}
