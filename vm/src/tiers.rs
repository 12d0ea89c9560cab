//! Deciding what becomes machine code, and keeping track of what has.
//!
//! Nothing is counted on the interpreter's fast paths. A function warms up when it is entered
//! from outside the interpreter, and when a slice of steps happens to end in it.
#![expect(unsafe_code, reason = "entries into machine code are raw addresses")]

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Error, guarded};
use crate::image::{Function, Image};
use crate::machine::Machine;
use crate::machine::entries::enter_rooting;
use crate::types::{FunctionId, Slot};

/// The heat at which a function is compiled. A call from outside the interpreter adds one.
const HOT: u32 = 200;
/// The heat of one sample, which stands for about a thousand interpreted steps.
const SAMPLE_HEAT: u32 = 50;
/// A prime, so that it falls on each of a loop's calls in turn.
const CALLS_PER_SAMPLE: u32 = 17;
/// Each entry into a loop is a whole compilation of the function.
const MOST_LOOP_ENTRIES: usize = 8;

/// How a VM runs scripts. The tiers give the same results, faults and step counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// Only interpret.
    Interp,
    /// Compile every function to machine code as it is loaded.
    Jit,
    /// Interpret at first, and compile what is hot on a background thread.
    #[default]
    Auto,
}

/// Something to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// A whole function.
    Function(FunctionId),
    /// The rest of a call that is in the interpreter, from the start of the loop at this position.
    Loop(FunctionId, usize),
}

/// Makes machine code. It reports through each function's [`MachineCode`].
pub trait CodeGenerator: Send {
    /// Begins a generation of code for this image, and the machine at this address.
    fn start(&mut self, image: Arc<Image>, machine: usize);
    /// Compiles in the background, without waiting. `Err` says why nothing can be compiled here.
    fn submit(&mut self, job: Job) -> Result<(), String>;
    /// Compiles every script function before it returns, or fails as `submit` does.
    fn compile_all(&mut self) -> Result<(), String>;
    /// Waits for the jobs submitted so far.
    fn wait(&mut self);
    /// Ends the generation: nothing more is compiled, and its code is freed.
    fn stop(&mut self);
}

/// Calls the function that it is given with a buffer, as `Machine::enter` does, and gives any fault.
/// It leaves the machine's depth as it found it.
pub type BufferedEntry = unsafe extern "C" fn(&mut Machine, *mut Slot, &Function) -> Option<Error>;

/// Takes over an interpreter's registers, and gives them back at a `Return`, whose position it
/// gives, or when a fault leaves the function.
pub type LoopEntry = unsafe extern "C" fn(&mut Machine, *mut Slot) -> usize;

/// A function's machine code, written by the code generator and read by the VM.
pub struct MachineCode {
    pub(crate) direct: AtomicUsize,
    /// Always a [`BufferedEntry`], so that a call needs no test.
    entry: AtomicUsize,
    /// The same for a caller that has not rooted the inputs. Code that cannot collect needs no other.
    rooting_entry: AtomicUsize,
    /// What both are while there is no machine code.
    plain_entry: BufferedEntry,
    /// What the code generator has made, or zero. `direct` and `entry` have the same, but for a
    /// function that is profiled.
    pub(crate) compiled_direct: AtomicUsize,
    compiled_entry: AtomicUsize,
    /// Whether a call from the interpreter has to take `entry`: it is compiled, or profiled.
    is_outside_interpreter: AtomicBool,
    /// One more than its index in the running profile, or zero.
    profile_number: AtomicU32,
    heat: AtomicU32,
    details: Mutex<Details>,
}

#[derive(Default)]
struct Details {
    /// Each loop that has been asked for, with its entry once there is one.
    loops: Vec<(usize, Option<LoopEntry>)>,
    refusal: Option<String>,
    /// Whether other functions' machine code has a copy of it.
    is_inlined: bool,
}

impl MachineCode {
    pub(crate) fn new(plain_entry: BufferedEntry) -> Self {
        Self {
            direct: AtomicUsize::new(0),
            entry: AtomicUsize::new(address_of(plain_entry)),
            rooting_entry: AtomicUsize::new(address_of(enter_rooting)),
            plain_entry,
            compiled_direct: AtomicUsize::new(0),
            compiled_entry: AtomicUsize::new(0),
            is_outside_interpreter: AtomicBool::new(false),
            profile_number: AtomicU32::new(0),
            heat: AtomicU32::new(0),
            details: Mutex::default(),
        }
    }

    fn details(&self) -> MutexGuard<'_, Details> {
        self.details.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The addresses must be this function's direct entry and a [`BufferedEntry`] for it, and
    /// stay valid until the generator is stopped. If the latter `is_leaf`, the collector must not
    /// run in it before the inputs have been rooted.
    pub unsafe fn install(&self, direct: usize, buffered: usize, is_leaf: bool) {
        self.compiled_direct.store(direct, Ordering::Release);
        self.compiled_entry.store(buffered, Ordering::Release);
        if !self.is_profiled() {
            self.direct.store(direct, Ordering::Release);
            self.entry.store(buffered, Ordering::Release);
            if is_leaf {
                self.rooting_entry.store(buffered, Ordering::Release);
            }
            self.is_outside_interpreter.store(true, Ordering::Release);
        }
    }

    /// Says that it runs as a part of a caller's machine code, where it gathers no more heat.
    pub fn note_inlined(&self) {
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

    /// Has every call take `entry`, as if that were machine code. So no call has to ask whether
    /// a profile is running.
    ///
    /// # Safety
    /// The entry must run the function that it is given. No generator may be at work.
    pub(crate) unsafe fn divert(&self, index: u32, entry: BufferedEntry) {
        self.profile_number.store(index + 1, Ordering::Relaxed);
        self.entry.store(address_of(entry), Ordering::Release);
        self.is_outside_interpreter.store(true, Ordering::Release);
    }

    /// # Safety
    /// The address must be a [`LoopEntry`] of this function at this position, and stay valid
    /// until the generator is stopped.
    pub unsafe fn install_loop(&self, position: usize, address: usize) {
        // SAFETY: the caller's promise.
        let entry = unsafe { std::mem::transmute::<usize, LoopEntry>(address) };
        let mut details = self.details();
        details.loops.iter_mut().filter(|it| it.0 == position).for_each(|it| it.1 = Some(entry));
    }

    /// Records why the function stays interpreted.
    pub fn refuse(&self, reason: String) {
        self.details().refusal = Some(reason);
    }

    #[inline(always)]
    pub(crate) fn is_compiled(&self) -> bool {
        self.is_outside_interpreter.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(crate) fn entry(&self) -> BufferedEntry {
        // SAFETY: only such entries are stored there, and each is replaced before its code is freed.
        unsafe { std::mem::transmute::<usize, BufferedEntry>(self.entry.load(Ordering::Acquire)) }
    }

    #[inline(always)]
    pub(crate) fn rooting_entry(&self) -> BufferedEntry {
        let address = self.rooting_entry.load(Ordering::Acquire);
        // SAFETY: as for `entry`.
        unsafe { std::mem::transmute::<usize, BufferedEntry>(address) }
    }

    #[inline(always)]
    pub(crate) fn compiled_entry(&self) -> Option<BufferedEntry> {
        let address = self.compiled_entry.load(Ordering::Acquire);
        // SAFETY: as for `entry`; zero is `None`.
        unsafe { std::mem::transmute::<usize, Option<BufferedEntry>>(address) }
    }

    fn forget(&self) {
        self.direct.store(0, Ordering::Relaxed);
        self.entry.store(address_of(self.plain_entry), Ordering::Relaxed);
        self.rooting_entry.store(address_of(enter_rooting), Ordering::Relaxed);
        self.compiled_direct.store(0, Ordering::Relaxed);
        self.compiled_entry.store(0, Ordering::Relaxed);
        self.is_outside_interpreter.store(false, Ordering::Relaxed);
        self.profile_number.store(0, Ordering::Relaxed);
        self.heat.store(0, Ordering::Relaxed);
        *self.details() = Details::default();
    }
}

fn address_of(entry: BufferedEntry) -> usize {
    (entry as *const ()).expose_provenance()
}

#[derive(Default)]
pub(crate) struct Tiering {
    pub tier: Tier,
    pub generator: Option<Box<dyn CodeGenerator>>,
    /// For tests: every loop is compiled at once and entered in mid-call, and nothing else is.
    pub enters_every_loop: bool,
    pub calls_out: u32,
    /// Why the generator has been given up.
    pub failure: Option<String>,
}

impl Machine {
    /// The length of the interpreter's slices of steps. They are short, because the end of one
    /// is also its sample of what is hot.
    #[inline(always)]
    pub(crate) fn interpreter_slice(&self) -> u64 {
        if self.tiering.enters_every_loop { 0 } else { 1000 }
    }

    /// No machine code may be running.
    pub(crate) fn stop_compiling(&mut self) {
        if let Some(generator) = &mut self.tiering.generator {
            generator.stop();
        }
        if self.tiering.generator.is_some() || self.profiler.is_some() {
            self.image.functions.iter().for_each(|function| function.machine_code.forget());
        }
    }

    pub(crate) fn start_compiling(&mut self) {
        self.divert_calls_to_profiler();
        let address = std::ptr::from_mut(self).expose_provenance();
        if let Some(generator) = &mut self.tiering.generator {
            generator.start(self.image.clone(), address);
            if self.tiering.tier == Tier::Jit
                && let Err(reason) = generator.compile_all()
            {
                self.give_up_compiling(reason);
            }
        }
    }

    /// A generator fails so only before it has made any code.
    #[cold]
    fn give_up_compiling(&mut self, reason: String) {
        let warning = format!("scripts will be interpreted, because {reason}");
        (self.tiering.generator, self.tiering.failure) = (None, Some(reason));
        // If the handler panics, nobody is left to tell.
        _ = guarded(|| Ok((self.on_warn)(&warning)));
    }

    /// Adds heat to a script function, and has it compiled as it turns hot.
    #[inline]
    pub(crate) fn warm(&mut self, function: &Function, heat: u32) {
        let before = function.machine_code.heat.load(Ordering::Relaxed);
        if before < HOT {
            function.machine_code.heat.store(before + heat, Ordering::Relaxed);
            if before + heat >= HOT {
                self.submit(Job::Function(function.id));
            }
        }
    }

    #[cold]
    fn submit(&mut self, job: Job) {
        let Tiering { tier: Tier::Auto, generator: Some(generator), enters_every_loop, .. } =
            &mut self.tiering
        else {
            return;
        };
        let submitted = match job {
            _ if !*enters_every_loop => generator.submit(job),
            Job::Function(_) => Ok(()),
            Job::Loop(..) => generator.submit(job).map(|()| generator.wait()),
        };
        submitted.unwrap_or_else(|reason| self.give_up_compiling(reason));
    }

    /// A slice has ended at a call.
    #[cold]
    pub(crate) fn sample_call(&mut self, caller: &Function, callee: &Function) {
        if callee.code().is_some() {
            self.warm(callee, SAMPLE_HEAT);
        }
        self.warm(caller, SAMPLE_HEAT);
    }

    /// The interpreter has called machine code, where nearly all slices then end. So that the
    /// calling loop is sampled too, a slice is sometimes cut short.
    #[inline]
    pub(crate) fn after_machine_code(&mut self) {
        self.tiering.calls_out += 1;
        if self.tiering.calls_out == CALLS_PER_SAMPLE {
            self.tiering.calls_out = 0;
            self.end_slice();
        }
    }

    /// A slice has ended in the loop that starts at `position`. Gives its machine code, if any.
    #[cold]
    pub(crate) fn sample_loop(
        &mut self,
        function: &Function,
        position: usize,
    ) -> Option<LoopEntry> {
        if self.tiering.tier != Tier::Auto || self.tiering.generator.is_none() {
            return None;
        }
        let is_hot = function.machine_code.heat.load(Ordering::Relaxed) + SAMPLE_HEAT >= HOT;
        if is_hot || self.tiering.enters_every_loop {
            let mut details = function.machine_code.details();
            if let Some((_, entry)) = details.loops.iter().find(|it| it.0 == position) {
                return entry.filter(|_| self.has_room_for_machine_code());
            }
            if details.loops.len() < MOST_LOOP_ENTRIES && details.refusal.is_none() {
                details.loops.push((position, None));
                drop(details);
                // Ahead of the whole function, since this call is waiting and no other may come.
                self.submit(Job::Loop(function.id, position));
            }
        }
        self.warm(function, SAMPLE_HEAT);
        None
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let status = |function: &Function| {
            let (code, Tiering { tier, generator, failure, .. }) =
                (&function.machine_code, &self.tiering);
            let details = code.details();
            let reason = match &details.refusal {
                _ if code.compiled_entry().is_some()
                    || details.is_inlined
                    || details.loops.iter().any(|it| it.1.is_some()) =>
                {
                    return None;
                }
                Some(reason) => reason,
                None if *tier == Tier::Interp => "the tier is `interp`",
                None if let Some(reason) = failure => reason,
                None if generator.is_none() => "this build has no `jit` feature",
                None if code.heat.load(Ordering::Relaxed) >= HOT => "it is still being compiled",
                None => "it has not run enough to be worth compiling",
            };
            Some(reason.to_owned())
        };
        let entry = |function: &Function| FunctionStatistics {
            name: function.name.to_string(),
            interpreted_because: status(function),
        };
        Statistics {
            functions: self.image.script_functions().map(entry).collect(),
            steps: self.steps_used(),
            heap_bytes: self.heap.bytes,
            objects: self.objects.count,
            collections: self.collector.cycle,
        }
    }
}

/// What a VM has compiled and what it holds. Prints as `bp run --stats` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// Every script function with a body.
    pub functions: Vec<FunctionStatistics>,
    /// The steps that the last outermost call used.
    pub steps: u64,
    /// The size of the script heap, garbage included.
    pub heap_bytes: usize,
    /// Objects in the heap, garbage and class default objects included.
    pub objects: usize,
    /// Collections begun.
    pub collections: u64,
}

/// Which tier has one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionStatistics {
    /// `Class.Function`, or a global function's name.
    pub name: String,
    /// Why it has no machine code; `None` if it has, be it only inlined into its callers.
    pub interpreted_because: Option<String>,
}

impl Statistics {
    /// How many functions have machine code.
    pub fn compiled_functions(&self) -> usize {
        self.functions.iter().filter(|function| function.interpreted_because.is_none()).count()
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMES: usize = 8;
        let (compiled, all) = (self.compiled_functions(), self.functions.len());
        writeln!(formatter, "machine code: {compiled} of {all} functions")?;
        let mut by_reason = indexmap::IndexMap::<&str, Vec<&str>>::new();
        for function in &self.functions {
            if let Some(reason) = &function.interpreted_because {
                by_reason.entry(reason).or_default().push(&function.name);
            }
        }
        for (reason, names) in by_reason {
            let shown = names[..names.len().min(MOST_NAMES)].join(", ");
            let more = if names.len() > MOST_NAMES { ", …" } else { "" };
            writeln!(formatter, "interpreted: {} ({shown}{more}), because {reason}", names.len())?;
        }
        let Self { steps, heap_bytes, objects, collections, .. } = self;
        writeln!(formatter, "steps: {steps}")?;
        write!(formatter, "heap: {heap_bytes} bytes, {objects} objects, {collections} collections")
    }
}
