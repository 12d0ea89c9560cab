//! The host's own data, which it lends to natives for a while.
//!
//! A context is found by its type. Each place that asks has a constant with that type's id, and what was found is kept
//! under the constant's address. So a native that has asked before gets its context with one comparison.

#![expect(unsafe_code, reason = "a context is lent with its type and its lifetime erased")]

use std::any::{TypeId, type_name};
use std::marker::PhantomData;
use std::ptr::NonNull;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use smallvec::SmallVec;

use crate::exec::Runtime;

/// A struct that holds borrows, and can be lent with [`Contexts::with_borrows`]. Derive it with `UContext`.
///
/// # Safety
/// `Self` must have one lifetime, and `Static` and `At` must be `Self` with that replaced.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be lent with the borrows in it",
    note = "derive `UContext` for a struct of your own; a type from another crate can be one of its fields"
)]
pub unsafe trait UContext {
    #[doc(hidden)]
    type Static: 'static;
    #[doc(hidden)]
    type At<'borrow>;
}

/// What such a struct is found by. It is not the struct's own id, or a native could ask for it as `'static`.
pub struct WithBorrows<C: ?Sized>(PhantomData<C>);

/// The address of a context, with the rest of a wide pointer.
#[derive(Clone, Copy)]
pub struct ContextPointer([*mut (); 2]);

impl ContextPointer {
    const NULL: Self = Self([std::ptr::null_mut(); 2]);

    #[inline(always)]
    fn new<C: ?Sized>(context: NonNull<C>) -> Self {
        const { assert!(size_of::<NonNull<C>>() <= size_of::<Self>()) };
        let mut erased = Self::NULL;
        // SAFETY: there is room for the pointer, with its alignment.
        unsafe { (&raw mut erased.0).cast::<NonNull<C>>().write(context) };
        erased
    }

    /// # Safety
    /// It must have been made from a pointer to a `C`, whatever the lifetimes in that.
    #[inline(always)]
    pub(super) unsafe fn get<C: ?Sized>(self) -> NonNull<C> {
        // SAFETY: these bytes are such a pointer.
        unsafe { (&raw const self.0).cast::<NonNull<C>>().read() }
    }
}

#[derive(Clone, Copy)]
struct Loan {
    id: TypeId,
    pointer: ContextPointer,
    is_exclusive: bool,
}

/// Several contexts, to be lent together by [`Runtime::with_contexts`]. Of two with the same type, natives get the later.
///
/// It borrows each for as long as it lives, and can be lent any number of times.
#[derive(Default)]
#[must_use]
pub struct Contexts<'a> {
    loans: SmallVec<[Loan; 6]>,
    borrows: PhantomData<&'a mut ()>,
}

impl<'a> Contexts<'a> {
    /// None so far.
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn add<Key: ?Sized + 'static, C: ?Sized>(
        mut self,
        context: NonNull<C>,
        is_exclusive: bool,
    ) -> Self {
        self.loans.push(Loan {
            id: TypeId::of::<Key>(),
            pointer: ContextPointer::new(context),
            is_exclusive,
        });
        self
    }

    /// Adds one that natives may take as `&C`.
    #[inline]
    pub fn with<C: ?Sized + 'static>(self, context: &'a C) -> Self {
        self.add::<C, C>(NonNull::from(context), false)
    }

    /// Adds one that natives may take as `&C` or `&mut C`. A trait object is lent as `with_mut::<dyn Trait>(…)`.
    #[inline]
    pub fn with_mut<C: ?Sized + 'static>(self, context: &'a mut C) -> Self {
        self.add::<C, C>(NonNull::from(context), true)
    }

    /// Adds a struct that holds borrows, which natives take as `&C<'_>` or `&mut C<'_>`.
    #[inline]
    pub fn with_borrows<C: UContext>(self, context: &'a mut C) -> Self {
        self.add::<WithBorrows<C::Static>, C>(NonNull::from(context), true)
    }
}

impl std::fmt::Debug for Contexts<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Contexts({})", self.loans.len())
    }
}

const PLACES: usize = 32;

/// What the host has lent to one VM.
pub(crate) struct ContextStack {
    /// The addresses of the questions that have been answered since the loans last changed, and zeroes.
    questions: [usize; PLACES],
    answers: [ContextPointer; PLACES],
    /// A bit for each of those that is not zero.
    answered: u32,
    /// Innermost last.
    loans: Vec<Loan>,
}

impl Default for ContextStack {
    fn default() -> Self {
        Self {
            questions: [0; _],
            answers: [ContextPointer::NULL; _],
            answered: 0,
            loans: Vec::new(),
        }
    }
}

/// Whether it is a different question depends on nothing but the constant's contents, so one address has one answer.
#[inline(always)]
fn question<Key: ?Sized + 'static, const IS_EXCLUSIVE: bool>() -> (usize, usize) {
    let constant: &'static (TypeId, bool) = const { &(TypeId::of::<Key>(), IS_EXCLUSIVE) };
    let address = std::ptr::from_ref(constant).addr();
    (address, address / size_of::<usize>() % PLACES)
}

impl ContextStack {
    #[inline]
    fn forget_answers(&mut self) {
        while self.answered != 0 {
            self.questions[self.answered.trailing_zeros() as usize % PLACES] = 0;
            self.answered &= self.answered - 1;
        }
    }

    #[inline(always)]
    pub fn known<Key: ?Sized + 'static, const IS_EXCLUSIVE: bool>(&self) -> Option<ContextPointer> {
        let (address, place) = question::<Key, IS_EXCLUSIVE>();
        (self.questions[place] == address).then(|| self.answers[place])
    }

    /// The innermost context of this type.
    #[inline]
    pub fn find<Key: ?Sized + 'static, const IS_EXCLUSIVE: bool>(
        &mut self,
    ) -> Result<ContextPointer> {
        if let Some(known) = self.known::<Key, IS_EXCLUSIVE>() {
            return Ok(known);
        }
        let loan = self.loans.iter().rfind(|loan| loan.id == TypeId::of::<Key>());
        let Some(&Loan { pointer, .. }) = loan.filter(|loan| loan.is_exclusive || !IS_EXCLUSIVE)
        else {
            return Err(self.missing(
                type_name::<Key>(),
                loan.is_some(),
                TypeId::of::<WithBorrows<Key>>(),
            ));
        };
        let (address, place) = question::<Key, IS_EXCLUSIVE>();
        self.questions[place] = address;
        self.answers[place] = pointer;
        self.answered |= 1 << place;
        Ok(pointer)
    }

    #[cold]
    #[inline(never)]
    fn missing(&self, name: &str, is_shared: bool, with_borrows: TypeId) -> Error {
        let wrapper = type_name::<WithBorrows<()>>().trim_end_matches("()>");
        let name =
            name.strip_prefix(wrapper).and_then(|inner| inner.strip_suffix('>')).unwrap_or(name);
        if is_shared {
            return error!(
                ErrorKind::NotFound,
                "the context `{name}` is lent only to be read: lend it with `with_mut`"
            );
        }
        if self.loans.iter().any(|loan| loan.id == with_borrows) {
            return error!(
                ErrorKind::NotFound,
                "the context `{name}` holds borrows: the native has to write its lifetimes as `'_`"
            );
        }
        error!(
            ErrorKind::NotFound,
            "there is no context of type `{name}`: make the call inside `with_context` or `with_contexts`, or through `Vm::lending`"
        )
    }
}

impl Runtime {
    /// Lends `context` to the natives that run inside `body`, which take it as a `#[context]` parameter. Contexts nest, and a native gets
    /// the innermost of its type.
    pub fn with_context<C: ?Sized + 'static, T>(
        &mut self,
        context: &mut C,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.lend(
            &[Loan {
                id: TypeId::of::<C>(),
                pointer: ContextPointer::new(NonNull::from(context)),
                is_exclusive: true,
            }],
            body,
        )
    }

    /// The same for several at once.
    pub fn with_contexts<T>(
        &mut self,
        contexts: &mut Contexts<'_>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.lend(&contexts.loans, body)
    }

    #[inline(always)]
    fn lend<T>(&mut self, loans: &[Loan], body: impl FnOnce(&mut Self) -> T) -> T {
        /// Ends the loans, also if `body` panics. A `Runtime` cannot be moved away meanwhile.
        struct Lent<'a>(&'a mut Runtime, usize);

        impl Drop for Lent<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.machine.contexts.loans.truncate(self.1);
                self.0.machine.contexts.forget_answers();
            }
        }

        let outer = self.machine.contexts.loans.len();
        self.machine.contexts.loans.extend_from_slice(loans);
        self.machine.contexts.forget_answers();
        let lent = Lent(self, outer);
        body(lent.0)
    }

    /// The innermost context of this type, for a native that takes the runtime.
    #[inline]
    pub fn context<C: ?Sized + 'static>(&mut self) -> Result<&mut C> {
        // SAFETY: it is a `C` that is lent exclusively. The borrow is of the runtime too, so it is the only one, and ends before the loan.
        self.machine.contexts.find::<C, true>().map(|pointer| unsafe { pointer.get().as_mut() })
    }

    /// The same for one that may be lent only to be read.
    #[inline]
    pub fn shared_context<C: ?Sized + 'static>(&mut self) -> Result<&C> {
        // SAFETY: as for `context`.
        self.machine.contexts.find::<C, false>().map(|pointer| unsafe { pointer.get().as_ref() })
    }

    /// The same for a struct that holds borrows. It is given to a closure, so that nothing can be moved into it or out of it.
    #[inline]
    pub fn visit_context<C: UContext, T>(
        &mut self,
        visit: impl for<'borrow> FnOnce(&mut C::At<'borrow>) -> T,
    ) -> Result<T> {
        let pointer = self.machine.contexts.find::<WithBorrows<C::Static>, true>()?;
        // SAFETY: as for `context`. The closure works for any lifetime, and so for the real ones.
        Ok(visit(unsafe { pointer.get().as_mut() }))
    }
}
