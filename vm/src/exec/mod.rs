//! The state of one VM, and the semantics that both tiers share.
//!
//! The interpreter and machine code each have fast paths. Whatever those leave, every fault
//! included, goes to `Machine::execute`, so the tiers cannot drift apart there.

pub mod abi;
mod budget;
mod call;
mod containers;
mod edition;
pub mod entries;
mod execute;
mod frame;
mod handles;
mod hint;
mod host;
mod install;
mod interpreter;
mod lifecycle;
mod limits;
mod link_code;
mod places;
mod print;
mod profile;
mod random;
mod scope;
mod statistics;
mod thread_stack;
mod tiers;
mod waits;

use std::any::TypeId;
use std::cell::RefCell;
use std::io::Write;
use std::sync::Arc;

use bpvm_model::error::{Error, guarded};
use bpvm_model::fault::Fault;
use bpvm_model::handle::{Class, VmId};
use bpvm_model::name::BySpelling;
use bpvm_model::registry::MAX_STRUCT_SLOTS;
use bpvm_model::types::{PropertyId, Slot, SlotKind, Type};
pub(crate) use call::Callee;
pub(crate) use edition::Edition;
pub use entries::{BufferedEntry, enter_slowly, enter_slowly_rooting};
pub(crate) use entries::{HostCall, link_function};
pub(crate) use frame::Registers;
use frame::{Frame, ValueStack};
pub(crate) use handles::Receiver;
pub use handles::{Handle, Root, Sealed, Target};
pub(crate) use hint::rarely;
use host::Contexts;
pub use host::{
    Argument, Arguments, Borrowed, ClassSpec, Color, Declared, Delegate, EnumSpec, FFrame,
    FieldSpec, Footprint, FunctionSpec, HostType, IndexedText, InfoSpec, IntoValue, Item, Latent,
    LatentResult, LentDelegate, Members, Module, NativeResult, NoMembers, Outcome, Ref, Register,
    Registration, Role, RustType, Sink, Source, StructSpec, Transform, TypeSpec, access_of,
    call_directly, hidden_access_of, hidden_from_script, hidden_from_value, hidden_to_script,
    hidden_to_value, move_to_smaller_block,
};
pub(crate) use host::{
    Direction, FlatSink, Listener, Reader, WaitKey, Writer, about_argument, check_spec,
    class_of_rust_type, read_value, write_value,
};
pub use limits::{InterruptHandle, Limits};
pub(crate) use profile::Profiler;
pub use profile::{FunctionProfile, Profile};
pub use random::Random;
pub use statistics::{FunctionStatistics, Statistics};
pub(crate) use tiers::Tiering;
pub use tiers::{CodeGenerator, Job, Tier};
pub(crate) use waits::{Ending, Kind, State, Wait, WaitId, WaitIndex, Waits};

use crate::api::NativeMembers;
use crate::heap::{ClassState, Collector, Heap, ObjectRef, Objects};
use crate::image::{Function, Image, Layouts, Linked};
use crate::state::Cache;

/// Takes one line of a script's output.
pub type TextHandler = Box<dyn FnMut(&str) + Send>;

/// Takes a fault that the runtime has reported and gone on from.
pub type FaultHandler = Box<dyn FnMut(&Fault) + Send>;

/// One VM. It stays at one address, which machine code has built in.
// In this order, so that what each call reads is near the start and shares cache lines.
#[repr(C)]
pub struct Machine {
    /// Steps left in the current slice of the budget.
    pub(crate) fuel: i64,
    /// Steps left after the current slice.
    spare_steps: u64,
    /// Calls that may still be nested. Between calls from the host, that is the limit.
    pub(crate) depth: i64,
    pub(crate) thread_stack: thread_stack::ThreadStack,
    /// The stacks that natives have moved away from, each with the nesting at which one did.
    outer_stacks: Vec<(u32, thread_stack::ThreadStack)>,
    /// How many stacks of our own the calls under way have moved to.
    own_stacks: usize,
    /// The fault that is unwinding through machine code.
    pub(crate) pending: Option<Error>,
    /// What machine code wants called, when it has no entry for it.
    pub(crate) callee: Option<Linked<Function>>,
    /// The innermost frame that holds roots.
    pub(crate) top_frame: Option<Frame>,
    pub(crate) stack: ValueStack,
    /// How many calls from the host are under way.
    pub(crate) nesting: u32,
    /// Whether the end of the outermost of them has anything to tidy.
    pub(crate) has_loose_ends: bool,
    /// The innermost of those that has objects in its buffer.
    pub(crate) host_call: *const HostCall,
    /// Counts, wrapping, the natives that have run with the runtime at hand.
    pub(crate) activity: u64,
    /// The address of the image's identity.
    pub(crate) identity: usize,
    /// An object and a function that the host has found stay as they are until this is replaced.
    pub(crate) lease: Arc<()>,
    /// For the direct entry of the native that is about to be called, the types of its slots.
    pub(crate) native_leaves: *const Type,
    /// The fuel and the spare steps that a call from the host begins with.
    first_slice: (i64, u64),
    /// A limit fault that a native has been shown, and may not swallow.
    pub(crate) limit_fault: Option<Error>,
    /// How many calls from the host such faults have ended.
    pub(crate) limit_fault_count: u64,
    /// Faults that handlers hold while they run.
    pub(crate) held: Vec<Error>,

    pub(crate) heap: Heap,
    pub(crate) objects: Objects,
    pub(crate) collector: Collector,
    /// What the host has been given, or has passed in, during calls that are under way.
    pub(crate) pins: Vec<(Slot, SlotKind)>,
    pub(crate) roots: Vec<(Arc<()>, ObjectRef)>,
    /// By their objects' indices, the guards of the roots that another VM's snapshot has brought.
    pub(crate) unclaimed_roots: foldhash::HashMap<u32, Arc<()>>,
    /// Objects destroyed during the outermost call.
    pub(crate) destroyed: Vec<ObjectRef>,
    /// Whether those keep their members through the ends of calls.
    pub(crate) holds_destroyed: bool,
    /// Each is a root until it is destroyed, and then leaves the list.
    pub(crate) singletons: Vec<(TypeId, ObjectRef)>,
    pub(crate) waits: Waits,
    pub(crate) classes: Vec<ClassState>,
    pub(crate) constants: install::Constants,
    scratch: String,
    /// How much of the value that is being converted for the host has been copied.
    pub(crate) bytes_copied: usize,
    /// The last large delegate that was copied for the host, as a root, after its number.
    pub(crate) recent_delegate: Option<(u64, Slot)>,
    pub(crate) delegates_copied: u64,

    pub(crate) id: VmId,
    pub(crate) limits: Limits,
    pub(crate) interrupt: InterruptHandle,
    pub(crate) random: Random,
    pub(crate) hasher: foldhash::fast::RandomState,
    pub(crate) contexts: Contexts,
    /// The names that scripts have lately given to the host.
    pub(crate) recent_names: BySpelling<()>,
    /// The classes that the host has lately asked for by name.
    pub(crate) class_names: RefCell<BySpelling<Class>>,
    pub(crate) native_members: NativeMembers,
    pub(crate) on_print: TextHandler,
    pub(crate) on_warn: TextHandler,
    pub(crate) on_fault: FaultHandler,
    pub(crate) tiering: Tiering,
    pub(crate) profiler: Option<Box<Profiler>>,

    pub(crate) layouts: Layouts,
    /// The functions behind closures that are bound to dispatchers, one for each dispatcher.
    pub(crate) listener_functions: foldhash::HashMap<PropertyId, Arc<Function>>,
    /// The same for `await`.
    pub(crate) awaiter_functions: foldhash::HashMap<PropertyId, Arc<Function>>,
    pub(crate) state_cache: Cache,
    heirs: edition::Heirs,
    /// Of the scripts' text.
    pub(crate) fingerprint: u64,
    /// The image without any scripts.
    natives: Arc<Image>,
    pub(crate) image: Arc<Image>,
    /// Where a native's direct entry leaves a result that is a struct.
    native_result: [Slot; MAX_STRUCT_SLOTS],
}

impl Machine {
    pub(crate) fn new() -> Self {
        let image = Arc::new(Image::empty());
        let mut machine = Self {
            fuel: 0,
            depth: 0,
            thread_stack: thread_stack::ThreadStack::default(),
            outer_stacks: Vec::new(),
            own_stacks: 0,
            pending: None,
            callee: None,
            top_frame: None,
            stack: ValueStack::new(),
            nesting: 0,
            has_loose_ends: false,
            host_call: std::ptr::null(),
            activity: 0,
            identity: image.identity_address(),
            lease: Arc::default(),
            native_leaves: std::ptr::null(),
            native_result: [0; _],
            spare_steps: 0,
            first_slice: (0, 0),
            limit_fault: None,
            limit_fault_count: 0,
            held: Vec::new(),
            heap: Heap::default(),
            objects: Objects::default(),
            collector: Collector::new(image.registry.vm),
            pins: Vec::new(),
            roots: Vec::new(),
            destroyed: Vec::new(),
            holds_destroyed: false,
            singletons: Vec::new(),
            waits: Waits::default(),
            classes: Vec::new(),
            constants: install::Constants::default(),
            scratch: String::new(),
            bytes_copied: 0,
            recent_delegate: None,
            delegates_copied: 0,
            id: image.registry.vm,
            limits: Limits::default(),
            interrupt: InterruptHandle::new(),
            random: Random::default(),
            hasher: foldhash::fast::RandomState::default(),
            contexts: Contexts::default(),
            recent_names: BySpelling::default(),
            class_names: RefCell::default(),
            native_members: NativeMembers::default(),
            // Unlike `println!`, these do not panic when the stream is closed.
            on_print: Box::new(|line| _ = writeln!(std::io::stdout(), "{line}")),
            on_warn: Box::new(|line| _ = writeln!(std::io::stderr(), "warning: {line}")),
            on_fault: Box::new(|fault| _ = writeln!(std::io::stderr(), "fault: {fault}")),
            tiering: Tiering::default(),
            profiler: None,
            layouts: Layouts::new(),
            listener_functions: foldhash::HashMap::default(),
            awaiter_functions: foldhash::HashMap::default(),
            unclaimed_roots: foldhash::HashMap::default(),
            state_cache: Cache::default(),
            heirs: edition::Heirs::default(),
            fingerprint: 0,
            natives: image.clone(),
            image,
        };
        machine.set_limits(Limits::default());
        machine
    }

    /// The image, without borrowing the machine. It is replaced only between calls.
    #[inline(always)]
    pub(crate) fn image<'call>(&self) -> &'call Image {
        Linked::to(&*self.image).get()
    }

    /// Comes after the image has been replaced.
    fn forget_what_was_found(&mut self) {
        self.identity = self.image.identity_address();
        self.native_members = NativeMembers::default();
        self.class_names = RefCell::default();
        self.end_lease();
    }

    /// Comes before any object may be freed, moved, or given another class.
    pub(crate) fn end_lease(&mut self) {
        self.lease = Arc::default();
    }

    #[inline(always)]
    pub(crate) fn note_activity(&mut self) {
        self.activity = self.activity.wrapping_add(1);
    }

    #[inline(always)]
    pub(crate) fn native_result(&mut self) -> *mut Slot {
        self.native_result.as_mut_ptr()
    }

    /// Gives a fault to the host's handler.
    pub(crate) fn report(&mut self, error: Error) {
        let fault = error.into_fault();
        // If the handler itself panics, nobody is left to tell.
        _ = guarded(|| Ok((self.on_fault)(&fault)));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop_compiling();
        self.remember_delegate(None);
        self.free_all_waits();
        self.free_all_objects();
        self.release_constants(0);
        self.heap.lent.give_back(&mut self.heap.blocks);
        debug_assert!(self.heap.bytes == 0 || std::thread::panicking(), "script memory has leaked");
    }
}
