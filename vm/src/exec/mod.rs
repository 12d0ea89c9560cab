//! Running code: the machine, and everything that needs one.
//!
//! The interpreter and machine code each have fast paths. Whatever those leave, every fault included, goes
//! to `Machine::execute`, so the tiers cannot drift apart there.
//!
//! [`Machine`] is made of parts that each keep their own state in order, such as the `Budget`, the
//! `Roots`, the `Population` and the `Edition`. Its methods are the work that takes several parts, and all
//! of them are in this layer.

pub mod abi;
mod budget;
mod call;
mod collection;
mod constants;
mod containers;
mod debugging;
mod dispatchers;
mod edition;
mod execute;
mod frame;
mod handlers;
mod handles;
mod hint;
mod host;
mod inbound;
mod install;
mod interpreter;
mod lifecycle;
mod limits;
mod link_code;
mod objects;
mod offsets;
mod places;
mod population;
mod print;
mod profile;
mod random;
mod remote;
mod roots;
mod runtime;
mod scope;
mod segments;
mod shares;
mod stack_guard;
mod statistics;
mod tiers;
mod transient;
mod waits;

use bpvm_model::error::Error;
use bpvm_model::handle::VmId;
use bpvm_model::name::BySpelling;
use bpvm_model::registry::MAX_STRUCT_SLOTS;
use bpvm_model::types::{Slot, Type};
use budget::Budget;
pub use debugging::{Observer, Sight};
pub(crate) use dispatchers::listener_type;
pub(crate) use edition::Edition;
pub(crate) use frame::RunningCall;
use frame::{Frame, HostCall, ValueStack};
use handlers::Handlers;
pub(crate) use handlers::{FaultHandler, OutputHandler, TextHandler};
pub use handlers::{Output, Said, Tap};
pub(crate) use handles::Receiver;
pub use handles::{Handle, Root, Sealed, Target};
use host::ContextStack;
pub use host::{
    Argument, Arguments, Attempt, Block, Borrowed, ClassSpec, Color, Contexts, Crosses,
    CrossesBorrowed, CrossesReturned, Declared, Delegate, DynamicEnum, DynamicFunction,
    DynamicLatent, DynamicStruct, DynamicType, EnumSpec, FFrame, FieldSpec, Footprint, Foreign,
    FunctionSpec, HostType, IndexedText, InfoSpec, IntVector, IntVector2, Item, Latent,
    LatentResult, LentDelegate, Members, Module, NativeClosure, NativeResult, OpaqueBits,
    OpaqueWrapper, Outcome, Own, Ref, Register, Registration, Role, RustType, Scalar, Sink, Source,
    StructSpec, Task, Transform, TypeSpec, UContext, WideIf, WithBorrows, access_of, apply,
    borrows_float, call_directly, hidden_access_of, hidden_from_script, hidden_from_value,
    hidden_to_script, hidden_to_value, move_to_smaller_block, returns_float, same_wide,
    takes_float, write_flat_zero,
};
pub(crate) use host::{
    Direction, Listener, Reader, WaitKey, Writer, about_argument, check_spec, class_of_rust_type,
};
pub use inbound::{
    Batch, BoundFunction, BoundObject, BoundProperty, IntoValue, MemberName, NativeDispatcher,
    NativeEvent, Params, TypedFunction, UFunction,
};
pub(crate) use interpreter::set_traps;
pub use limits::{InterruptHandle, Limits};
pub(crate) use objects::copy_defaults;
pub(crate) use population::Population;
pub use profile::{FunctionProfile, Profile};
pub use random::Random;
pub use remote::{RemoteCall, Router};
use roots::Roots;
pub(crate) use runtime::OwnedMachine;
pub use runtime::Runtime;
pub(crate) use segments::Segment;
use stack_guard::StackGuard;
pub use statistics::{FunctionStatistics, Statistics};
use tiers::Tiering;
pub use tiers::{CodeGenerator, CodeOwner, Job, Tier};
pub(crate) use waits::{Ending, Kind, State, Wait, WaitId, WaitSize, WaitSlots, Waits};

use crate::heap::{Collector, Heap, Objects};
use crate::image::{CellLayout, Function, Image, Keeper, Linked};

/// One VM. It stays at one address, which machine code has built in.
// In this order, so that what each call reads is near the start and shares cache lines.
#[repr(C)]
pub struct Machine {
    pub(crate) budget: Budget,
    stack_guard: StackGuard,
    call: CallState,
    pub(crate) heap: Heap,
    pub(crate) collector: Collector,
    pub(crate) population: Population,
    pub(crate) roots: Roots,
    pub(crate) edition: Edition,
    copies: HostCopies,
    contexts: ContextStack,
    pub(crate) handlers: Handlers,
    tiering: Tiering,
    pub(crate) shares: shares::Shares,
    pub(crate) remote: remote::Remote,
    pub(crate) random: Random,
    pub(crate) id: VmId,
    /// Where a native's direct entry leaves a result that is a struct.
    native_result: [Slot; MAX_STRUCT_SLOTS],
    pub(crate) debugging: debugging::Debugging,
    /// It comes last, so that it is dropped after all that has a link.
    keeper: Keeper,
}

/// The calls that are under way. These are the machine's registers, so all of this layer uses them.
struct CallState {
    /// The fault that is unwinding through machine code.
    pending: Option<Error>,
    /// What machine code wants called, when it has no entry for it.
    callee: Option<Linked<Function>>,
    /// The innermost frame that holds roots.
    top_frame: Option<Frame>,
    stack: ValueStack,
    /// How many calls from the host are under way.
    nesting: u32,
    /// Whether the end of the outermost of them has anything to tidy.
    has_loose_ends: bool,
    /// The innermost of those that has objects in its buffer.
    host_call: *const HostCall,
    /// Counts, wrapping, the natives that have run with the runtime at hand.
    activity: u64,
    /// For the direct entry of the native that is about to be called, the types of its slots.
    native_leaves: *const Type,
    /// The same for the state of a closure.
    native_state: usize,
    /// The copy in which a path goes on past a conversion.
    converted: *mut Slot,
    /// The function and the position from which a native that asks for that is being called.
    caller: Option<(Linked<Function>, usize)>,
    /// The faults that `defer` blocks hold while they run.
    held_faults: Vec<Error>,
}

/// What converting and printing values keep from one value to the next.
#[derive(Default)]
struct HostCopies {
    /// How much of the value that is being converted for the host has been copied.
    bytes: usize,
    /// The names that scripts have lately given to the host.
    recent_names: BySpelling<()>,
    /// A buffer for printing, so that each `Format` need not allocate one.
    scratch: String,
}

impl Machine {
    fn new(keeper: Keeper) -> Self {
        let image = keeper.keep(Image::empty());
        let id = image.registry.vm;
        let call = CallState {
            pending: None,
            callee: None,
            top_frame: None,
            stack: ValueStack::new(),
            nesting: 0,
            has_loose_ends: false,
            host_call: std::ptr::null(),
            activity: 0,
            native_leaves: std::ptr::null(),
            native_state: 0,
            caller: None,
            converted: std::ptr::null_mut(),
            held_faults: Vec::new(),
        };
        let mut machine = Self {
            budget: Budget::new(Limits::default()),
            stack_guard: StackGuard::default(),
            call,
            heap: Heap::new(keeper.clone()),
            collector: Collector::new(id),
            population: Population::new(Objects::default(), Waits::default(), 0),
            roots: Roots::default(),
            edition: Edition::new(image.clone(), image, keeper.clone()),
            copies: HostCopies::default(),
            contexts: ContextStack::default(),
            handlers: Handlers::default(),
            tiering: Tiering::default(),
            shares: shares::Shares::default(),
            remote: remote::Remote::default(),
            random: Random::default(),
            id,
            native_result: [0; _],
            debugging: debugging::Debugging::default(),
            keeper,
        };
        machine.update_heap_limit();
        machine
    }

    #[inline(always)]
    pub(crate) fn image(&self) -> &Image {
        self.edition.image()
    }

    /// The image, for work that also changes the machine. It is replaced only between calls.
    #[inline(always)]
    pub(crate) fn linked_image(&self) -> Linked<Image> {
        self.edition.linked_image()
    }

    /// The layout of the cells of a counted type.
    #[inline(always)]
    pub(crate) fn layout_of(&mut self, ty: &Type) -> Linked<CellLayout> {
        self.heap.layouts.of(&self.edition.image().registry, ty)
    }

    /// Whether a call from the host is under way.
    #[inline(always)]
    pub(crate) fn is_in_call(&self) -> bool {
        self.call.nesting > 0
    }

    /// Changes whenever a native has run that could reach the runtime.
    #[inline(always)]
    pub(crate) fn activity(&self) -> u64 {
        self.call.activity
    }

    /// Where a script has called the native that is running, if that is one that may ask. Only its first question is answered.
    pub(crate) fn take_caller(&mut self) -> Option<bpvm_model::fault::Location> {
        let (function, position) = self.call.caller.take()?;
        function.stack_entry(position).location
    }

    #[inline(always)]
    fn note_activity(&mut self) {
        self.call.activity = self.call.activity.wrapping_add(1);
    }

    #[inline(always)]
    fn native_result(&mut self) -> *mut Slot {
        self.native_result.as_mut_ptr()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop_compiling();
        self.roots.forget_delegate(&mut self.heap);
        self.free_all_waits();
        self.free_all_objects();
        self.edition.constants.release_from(&mut self.heap, 0);
    }
}
