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

    /// Checks that a mode that is meant to enter loops has done so. It compiles nothing but loops,
    /// so any machine code is a loop that should have been entered.
    pub fn check_loops_were_entered(self, vm: &Vm) -> Result<(), String> {
        if self.enters_loops && vm.statistics().compiled_functions() > 0 && vm.loops_entered() == 0
        {
            return Err("a loop was compiled, but none was entered".to_owned());
        }
        Ok(())
    }
}

/// Runs a known number of loops in each mode. Without this, a mode that had stopped compiling
/// loops would be one more run of the interpreter, and would pass.
pub fn check_that_modes_enter_loops() -> bpvm::Result<()> {
    let script = "function Sum() -> int { var All = 0; for I in 0..3 { All += I; } return All; }
        function Halve() -> int { var Left = 8; while Left > 1 { Left /= 2; } return Left; }";
    for mode in Mode::all() {
        let mut vm = mode.build(Vm::builder())?;
        vm.load_source("loops.bp", script)?;
        for function in ["Sum", "Halve", "Sum"] {
            vm.call_by_name(None, function)?;
        }
        let expected = if mode.enters_loops && cfg!(feature = "jit") { 3 } else { 0 };
        assert_eq!(vm.loops_entered(), expected, "{mode:?}");
    }
    Ok(())
}
