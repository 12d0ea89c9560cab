//! The ways into a function: a native's entries, and the machine code that a script function has so far.
//!
//! They are plain addresses here, because their signatures name the machine. The code generator's thread
//! writes them while scripts run, so they are atomic. Each call goes through `entry`, whatever the tier,
//! and so needs no test of whether there is machine code.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How much of the VM a native can touch. The less, the less its caller has to put in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It counts no steps and allocates nothing, so it needs neither the fuel nor the roots.
    Nothing,
    /// Reading its arguments may count steps.
    Steps,
    /// Writing its result or a `ref` argument may also allocate, and so collect.
    Heap,
    /// It takes the runtime, and so may do anything.
    Runtime,
}

/// The addresses of a native function's entries.
#[derive(Clone, Copy)]
pub struct NativeBody {
    /// Its exec thunk, which takes a parameter buffer.
    pub(crate) thunk: usize,
    /// Its direct entry, which takes arguments in registers. The VM's own natives have none.
    pub direct: Option<usize>,
    /// What that entry's caller has to put in order.
    pub reach: Reach,
    /// What tells a latent native that one of its waits has been cancelled.
    pub(crate) on_cancel: Option<usize>,
    /// For a closure, the address of its state, which the caller of the direct entry leaves in the machine.
    pub state: Option<usize>,
    /// Whether that entry is a flat native's, which takes the address of a row of slots, and how many of those are arguments and the result.
    pub takes_row: bool,
}

/// How far a function is on its way to being compiled whole, which only pays if it is called again and again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Cold,
    /// It has run. Its next call from the interpreter takes `entry`, and so is noticed.
    Watched,
    CalledAgain,
    Submitted,
}

/// A function's machine code, written by the code generator and read by the VM.
pub struct MachineCode {
    pub(crate) direct: AtomicUsize,
    /// Always a `BufferedEntry`, so that a call needs no test.
    pub(crate) entry: AtomicUsize,
    /// The same for a caller that has not rooted the inputs. Code that cannot collect needs no other.
    pub(crate) rooting_entry: AtomicUsize,
    /// Takes a delegate to it, and passes what that has bound to `direct`; or zero.
    pub(crate) for_delegates: AtomicUsize,
    /// What those two are while there is no machine code.
    plain_entries: [usize; 2],
    /// Whether it is a mod's, or a remote event. Its entry then counts that mod's steps or routes the call, and stays in place when it is compiled.
    pub(crate) is_gated: bool,
    /// What the code generator has made, or zero. `direct` and `entry` have the same, but for a
    /// function that is profiled.
    pub(crate) compiled_direct: AtomicUsize,
    pub(crate) compiled_entry: AtomicUsize,
    /// Whether a call from the interpreter has to take `entry`: it is compiled, profiled or gated.
    pub(crate) is_outside_interpreter: AtomicBool,
    /// One more than its index in the running profile, or zero.
    pub(crate) profile_number: AtomicU32,
    pub(crate) heat: AtomicU32,
    /// A [`Stage`], which only the VM's thread uses.
    stage: AtomicU8,
    /// Whether a debugger has it interpreted.
    is_held: AtomicBool,
    details: Mutex<Details>,
}

#[derive(Default)]
struct Details {
    /// Each loop that has been asked for, with its entry once there is one.
    pub(crate) loops: Vec<(usize, Option<usize>)>,
    pub(crate) refusal: Option<String>,
    /// Whether other functions' machine code has a copy of it.
    pub(crate) is_inlined: bool,
    /// What has been installed, and whether that is a leaf.
    entries: Option<([usize; 3], bool)>,
}

impl MachineCode {
    pub(crate) fn new(entry: usize, rooting_entry: usize, is_gated: bool) -> Self {
        Self {
            direct: AtomicUsize::new(0),
            entry: AtomicUsize::new(entry),
            for_delegates: AtomicUsize::new(0),
            rooting_entry: AtomicUsize::new(rooting_entry),
            plain_entries: [entry, rooting_entry],
            compiled_direct: AtomicUsize::new(0),
            compiled_entry: AtomicUsize::new(0),
            is_gated,
            is_outside_interpreter: AtomicBool::new(is_gated),
            profile_number: AtomicU32::new(0),
            heat: AtomicU32::new(0),
            stage: AtomicU8::new(0),
            is_held: AtomicBool::new(false),
            details: Mutex::default(),
        }
    }

    fn details(&self) -> MutexGuard<'_, Details> {
        self.details.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// See `install`, whose promises are what makes this sound.
    pub(crate) fn record_entries(
        &self,
        entries @ [direct, buffered, _]: [usize; 3],
        is_leaf: bool,
    ) {
        let mut details = self.details();
        details.entries = Some((entries, is_leaf));
        self.compiled_direct.store(direct, Ordering::Release);
        self.compiled_entry.store(buffered, Ordering::Release);
        self.publish(&details);
    }

    /// Points the ways in at the machine code, or away from it. The lock keeps the code generator and a debugger apart.
    fn publish(&self, details: &Details) {
        let Some(([direct, buffered, for_delegates], is_leaf)) =
            details.entries.filter(|_| !self.is_profiled() && !self.is_gated)
        else {
            return;
        };
        let is_used = !self.is_held();
        let either = |compiled, otherwise| if is_used { compiled } else { otherwise };
        self.direct.store(either(direct, 0), Ordering::Release);
        self.for_delegates.store(either(for_delegates, 0), Ordering::Release);
        self.entry.store(either(buffered, self.plain_entries[0]), Ordering::Release);
        if is_leaf {
            self.rooting_entry.store(either(buffered, self.plain_entries[1]), Ordering::Release);
        }
        self.is_outside_interpreter.store(is_used, Ordering::Release);
    }

    pub(crate) fn is_held(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
    }

    pub(crate) fn set_held(&self, is_held: bool) {
        let details = self.details();
        self.is_held.store(is_held, Ordering::Relaxed);
        self.publish(&details);
    }

    /// Says that it runs as a part of a caller's machine code, where it gathers no more heat. It has to earn its place in the queue again.
    pub fn note_inlined(&self) {
        self.heat.store(0, Ordering::Relaxed);
        self.details().is_inlined = true;
    }

    /// Whether the function's code must leave each call to the VM, so that it is timed. This
    /// stays the same for a whole generation.
    pub fn is_profiled(&self) -> bool {
        self.profile_index().is_some()
    }

    pub(crate) fn profile_index(&self) -> Option<usize> {
        (self.profile_number.load(Ordering::Relaxed) as usize).checked_sub(1)
    }

    /// Why the code generator has refused the function, if it has.
    pub(crate) fn refusal(&self) -> Option<String> {
        self.details().refusal.clone()
    }

    /// Whether any of the function runs as machine code: all of it, a loop, or a copy in a caller.
    pub(crate) fn has_any_code(&self) -> bool {
        let details = self.details();
        self.compiled_entry.load(Ordering::Acquire) != 0
            || details.is_inlined
            || details.loops.iter().any(|it| it.1.is_some())
    }

    /// Notes that the loop at this position is wanted. Says whether it should now be compiled, which
    /// is so only the first time.
    pub(crate) fn request_loop(&self, position: usize) -> bool {
        /// Each entry into a loop is a whole compilation of the function.
        const MOST_LOOP_ENTRIES: usize = 8;
        let mut details = self.details();
        let has_room = details.loops.len() < MOST_LOOP_ENTRIES && details.refusal.is_none();
        // While one is being compiled, the call may well get there.
        if !has_room || details.loops.iter().any(|it| it.0 == position || it.1.is_none()) {
            return false;
        }
        details.loops.push((position, None));
        true
    }

    /// `None` if the loop has not been asked for, and otherwise its address once it has one.
    pub(crate) fn loop_address(&self, position: usize) -> Option<Option<usize>> {
        self.details().loops.iter().find(|it| it.0 == position).map(|it| it.1)
    }

    pub(crate) fn set_loop_address(&self, position: usize, address: usize) {
        if let Some(entry) = self.details().loops.iter_mut().find(|it| it.0 == position) {
            entry.1 = Some(address);
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        [Stage::Cold, Stage::Watched, Stage::CalledAgain, Stage::Submitted]
            [usize::from(self.stage.load(Ordering::Relaxed))]
    }

    /// Until it is `Submitted`, the code generator installs nothing, and so cannot race with this.
    pub(crate) fn set_stage(&self, stage: Stage) {
        self.stage.store(stage as u8, Ordering::Relaxed);
        self.is_outside_interpreter.store(
            stage == Stage::Watched || self.is_gated || self.is_profiled(),
            Ordering::Relaxed,
        );
    }

    pub(crate) fn has_requested_loop(&self) -> bool {
        !self.details().loops.is_empty()
    }

    /// How much the function has run in the interpreter.
    pub fn heat(&self) -> u32 {
        self.heat.load(Ordering::Relaxed)
    }

    /// Whether the whole function has been compiled.
    pub fn has_entry(&self) -> bool {
        self.compiled_entry.load(Ordering::Acquire) != 0
    }

    /// Records why the function stays interpreted.
    pub fn refuse(&self, reason: String) {
        self.details().refusal = Some(reason);
    }

    #[inline(always)]
    pub(crate) fn is_compiled(&self) -> bool {
        self.is_outside_interpreter.load(Ordering::Relaxed)
    }

    /// Takes its machine code out of use, and lets it warm up afresh. None of that code may be running.
    pub fn forget(&self) {
        self.direct.store(0, Ordering::Relaxed);
        self.for_delegates.store(0, Ordering::Relaxed);
        self.entry.store(self.plain_entries[0], Ordering::Relaxed);
        self.rooting_entry.store(self.plain_entries[1], Ordering::Relaxed);
        self.compiled_direct.store(0, Ordering::Relaxed);
        self.compiled_entry.store(0, Ordering::Relaxed);
        self.is_outside_interpreter.store(self.is_gated, Ordering::Relaxed);
        self.profile_number.store(0, Ordering::Relaxed);
        self.heat.store(0, Ordering::Relaxed);
        self.stage.store(0, Ordering::Relaxed);
        *self.details() = Details::default();
    }
}
