//! Finding out where scripts spend their time.
//!
//! The profiler is in the VM. Only its switch is here, on `Vm`, since it cannot be turned while a
//! script runs.

use crate::{Profile, Vm};

impl Vm {
    /// Begins to count and time every call of a script function or a native, in place of any
    /// profile that is running. It goes on through loads and changes of tier.
    ///
    /// Machine code is made anew, without inlining, and each call reads the clock twice, so small
    /// functions take much longer than otherwise. While no profile runs, none of this costs anything.
    ///
    /// ```
    /// let mut vm = bpvm::Vm::builder().build()?;
    /// vm.load_source("a.bp", "function Dive(N: int) { if N > 0 { Dive(N - 1); } }")?;
    /// vm.start_profiling();
    /// vm.call_by_name(None, "Dive 9")?;
    /// let profile = vm.stop_profiling().expect("it was started");
    /// assert_eq!(profile.functions()[0].calls, 10);
    /// println!("{profile}");
    /// # Ok::<(), bpvm::Error>(())
    /// ```
    pub fn start_profiling(&mut self) {
        self.engine.start_profiling();
    }

    /// Ends the profile and gives it; `None` if none is running.
    pub fn stop_profiling(&mut self) -> Option<Profile> {
        self.engine.stop_profiling()
    }
}
