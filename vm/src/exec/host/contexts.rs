//! The host's own data, which it lends to natives for a while.
//!
//! A context is found by its type. A native nearly always asks for the same one as the last did, so
//! that is kept where one comparison finds it.

use std::any::{TypeId, type_name};
use std::ptr::NonNull;

use bpvm_model::error::{ErrorKind, Result, error};

/// What the host has lent to natives.
pub(crate) struct Contexts {
    /// The innermost of some type: the last that was lent or asked for.
    recent: Lent,
    /// The address of some constant that holds that type's id, or zero. It is quicker to compare.
    recent_key: usize,
    /// Innermost last.
    all: Vec<Lent>,
}

type Lent = (TypeId, NonNull<()>);

fn nothing_lent() -> Lent {
    /// No native can name it.
    struct Nothing;
    (TypeId::of::<Nothing>(), NonNull::dangling())
}

impl Default for Contexts {
    fn default() -> Self {
        Self { recent: nothing_lent(), recent_key: 0, all: Vec::new() }
    }
}

impl Contexts {
    #[inline]
    pub fn push<C: 'static>(&mut self, context: NonNull<C>) {
        self.recent = (TypeId::of::<C>(), context.cast());
        self.recent_key = 0;
        self.all.push(self.recent);
    }

    #[inline]
    pub fn pop(&mut self) {
        self.all.pop();
        self.recent_key = 0;
        self.recent = self.all.last().copied().unwrap_or_else(nothing_lent);
    }

    #[inline(always)]
    pub fn is_recent<C: 'static>(&mut self) -> bool {
        let wanted: &'static TypeId = const { &TypeId::of::<C>() };
        let key = std::ptr::from_ref(wanted).addr();
        if self.recent_key == key {
            return true;
        }
        // One type may have several such constants.
        std::hint::cold_path();
        let is_recent = self.recent.0 == *wanted;
        if is_recent {
            self.recent_key = key;
        }
        is_recent
    }

    pub fn make_recent<C: 'static>(&mut self) -> Result<()> {
        self.recent = (TypeId::of::<C>(), self.find::<C>()?.cast());
        self.recent_key = 0;
        Ok(())
    }

    #[inline(always)]
    pub fn recent(&self) -> NonNull<()> {
        self.recent.1
    }

    #[inline(always)]
    pub fn find<C: 'static>(&self) -> Result<NonNull<C>> {
        if self.recent.0 == TypeId::of::<C>() {
            return Ok(self.recent.1.cast());
        }
        self.search()
    }

    #[cold]
    #[inline(never)]
    fn search<C: 'static>(&self) -> Result<NonNull<C>> {
        let found = self.all.iter().rfind(|(ty, _)| *ty == TypeId::of::<C>());
        found.map(|(_, context)| context.cast()).ok_or_else(|| {
            let name = type_name::<C>();
            error!(
                ErrorKind::NotFound,
                "there is no context of type `{name}`: make the call inside `with_context`, or reload with `reload_with_context`"
            )
        })
    }
}
