//! The stack that Rust code is running on: where it ends, and moving to another when it is short.
//!
//! The system knows only the thread's own stack. A host may call from a fiber, whose stack can lie
//! anywhere and be of any size. So a stack is trusted only if it holds the stack pointer and is the
//! thread's, one of ours, or one that the host has described. On any other, work moves to one of ours.
#![cfg_attr(
    any(target_os = "linux", target_os = "android", target_vendor = "apple"),
    expect(unsafe_code, reason = "the system is asked for the thread's stack")
)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, Weak};

/// The size of each stack of our own. Only the pages that are used take memory.
pub const OWN_STACK_BYTES: usize =
    if cfg!(target_family = "wasm") { 3 * RED_ZONE + (160 << 10) } else { 2 << 20 };
/// How many of those a script's calls may take.
///
/// WebAssembly has a second stack, the engine's, which cannot be measured or changed, and whose overflow ends the module. It grows along with ours, so there ours is kept small.
pub const MOST_OWN_STACKS: Option<usize> =
    if cfg!(target_family = "wasm") { Some(1) } else { None };
/// The most that one level of a recursion takes, with all that it calls but the next level.
const RED_ZONE: usize = if cfg!(debug_assertions) { 128 << 10 } else { 40 << 10 };

thread_local! {
    /// The first address and the length of a stretch in which a level is sure to have room.
    static ROOMY: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static THREAD_STACK: Range<usize> = thread_stack().unwrap_or_default();
    /// The other stacks that are in use, the newest last. A fiber may end on another thread than it
    /// began on, so an entry lapses by itself.
    static OTHER_STACKS: RefCell<Vec<Weak<Range<usize>>>> = const { RefCell::new(Vec::new()) };
}

/// An address in the frame of the caller.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// The lowest address of the stack that is in use, if that is known.
#[inline(never)]
pub fn end_of_stack() -> Option<usize> {
    let pointer = stack_pointer();
    // While a thread ends, its list may be gone already.
    let others = OTHER_STACKS.try_with(|others| {
        let mut others = others.borrow_mut();
        others.retain(|other| other.strong_count() > 0);
        let mut stacks = others.iter().rev().filter_map(Weak::upgrade);
        (stacks.find(|stack| stack.contains(&pointer)).map(|stack| stack.start), others.is_empty())
    });
    let (other, is_alone) = others.unwrap_or_default();
    if other.is_some() {
        return other;
    }
    let stack = THREAD_STACK.with(Range::clone);
    if is_alone {
        ROOMY.set((stack.start + RED_ZONE, stack.len().saturating_sub(RED_ZONE)));
    }
    stack.contains(&pointer).then_some(stack.start)
}

/// Tells bpvm that at least `bytes` of stack are free below this call, for as long as it lasts.
///
/// It is for a fiber or a stackful coroutine: put it around the whole of the fiber's work. Without
/// it, bpvm cannot tell where such a stack ends, and moves to one of its own for each call, which
/// takes a little longer. A stack that lies inside the thread's own must be described like this.
/// If there is less room than you say, a script can overflow the stack.
pub fn with_stack_size<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let top = stack_pointer();
    let stack = Arc::new(top.saturating_sub(bytes)..top);
    add_other_stack(&stack);
    work()
}

// Not inlined, so that no address of a thread's variable is kept while a fiber changes threads.
#[inline(never)]
fn add_other_stack(stack: &Arc<Range<usize>>) {
    ROOMY.set((0, 0));
    _ = OTHER_STACKS.try_with(|others| {
        let mut others = others.borrow_mut();
        others.retain(|other| other.strong_count() > 0);
        others.push(Arc::downgrade(stack));
    });
}

/// Runs one level of a recursion whose depth a script decides, on another stack if this one is
/// nearly used up or is not known.
#[inline]
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    let (first, length) = ROOMY.get();
    if stack_pointer().wrapping_sub(first) < length || has_room_for_level() {
        return level();
    }
    on_own_stack(level).expect("the system has refused memory for a stack")
}

#[cold]
fn has_room_for_level() -> bool {
    end_of_stack().is_some_and(|end| stack_pointer().saturating_sub(end) >= RED_ZONE)
}

/// Whether a recursion that [`with_stack`] has kept going must end, since it has passed [`MOST_OWN_STACKS`]. Only one that can go thousands of levels deep has to ask.
pub fn is_stack_used_up() -> bool {
    let in_use = |others: &Vec<Weak<_>>| others.iter().filter(|it| it.strong_count() > 0).count();
    MOST_OWN_STACKS.is_some_and(|most| OTHER_STACKS.with_borrow(in_use) > most)
}

/// Runs something on a stack of our own; `None` if the system refuses one.
pub fn on_own_stack<T>(work: impl FnOnce() -> T) -> Option<T> {
    /// For the frames that lead to the work.
    const MARGIN: usize = 32 << 10;
    let mut work = Some(work);
    let mut outcome = None;
    switch(&mut || outcome = work.take().map(|it| with_stack_size(OWN_STACK_BYTES - MARGIN, it)));
    outcome
}

cfg_select! {
    all(any(unix, all(windows, target_arch = "x86_64")), any(target_arch = "x86_64", target_arch = "aarch64")) => {
        use corosensei::stack::DefaultStack;

        thread_local! {
            /// Kept for the next time, since asking the system takes far longer than a call.
            static SPARE_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
        }

        #[inline(never)]
        fn swap_spare(stack: Option<DefaultStack>) -> Option<DefaultStack> {
            SPARE_STACK.try_with(|spare| spare.replace(stack)).ok().flatten()
        }

        fn switch(work: &mut dyn FnMut()) {
            let stack = swap_spare(None).or_else(|| DefaultStack::new(OWN_STACK_BYTES).ok());
            if let Some(mut stack) = stack {
                corosensei::on_stack(&mut stack, work);
                swap_spare(Some(stack));
            }
        }
    }
    _ => {
        fn switch(work: &mut dyn FnMut()) {
            stacker::grow(OWN_STACK_BYTES, work);
        }
    }
}

cfg_select! {
    any(target_os = "linux", target_os = "android") => {
        fn thread_stack() -> Option<Range<usize>> {
            let mut attributes = std::mem::MaybeUninit::uninit();
            let mut lowest = std::ptr::null_mut();
            let mut size = 0;
            // SAFETY: the first call initialises the attributes, which the last destroys.
            let status = unsafe {
                if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
                    return None;
                }
                let status = libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
                status
            };
            (status == 0).then(|| lowest.addr()..lowest.addr() + size)
        }
    }
    target_vendor = "apple" => {
        fn thread_stack() -> Option<Range<usize>> {
            // SAFETY: both only read what the system keeps for this thread.
            let (top, size) = unsafe {
                let thread = libc::pthread_self();
                (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
            };
            Some(top.checked_sub(size)?..top)
        }
    }
    _ => {
        /// Elsewhere every call from the host runs on a stack of our own, unless the host says more.
        fn thread_stack() -> Option<Range<usize>> {
            None
        }
    }
}
