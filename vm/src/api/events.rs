//! What `#[ufunctions]` writes its methods for events and dispatchers with. Each method has a
//! static, by whose address a VM remembers what it has looked up and checked for it.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use bpvm_model::error::Result;
use bpvm_model::handle::Obj;
use foldhash::HashMap;

use super::broadcast::Dispatcher;
use super::runtime::Runtime;
use super::typed::check_signature;
use crate::exec::{Arguments, Machine, Outcome, Receiver, RustType, class_of_rust_type, rarely};
use crate::image::{NativeClass, Route};

#[derive(Default)]
pub(crate) struct NativeMembers {
    events: ByAddress<Route>,
    dispatchers: ByAddress<Dispatcher>,
}

/// A map with a table in front of it, in which a lookup is one comparison.
struct ByAddress<T> {
    /// Each is at a place that follows from its address. The address zero is no static's.
    recent: Box<[(usize, MaybeUninit<T>); PLACES]>,
    all: HashMap<usize, T>,
}

const PLACES: usize = 64;

impl<T: Copy> Default for ByAddress<T> {
    fn default() -> Self {
        Self { recent: Box::new([(0, MaybeUninit::uninit()); _]), all: HashMap::default() }
    }
}

impl<T: Copy> ByAddress<T> {
    #[inline(always)]
    fn place_of(address: usize) -> usize {
        address / size_of::<&str>() % PLACES
    }

    #[inline(always)]
    fn get_recent<Key>(&self, key: &'static Key) -> Option<&T> {
        let address = std::ptr::from_ref(key).addr();
        let (held, value) = &self.recent[Self::place_of(address)];
        // SAFETY: a place whose address is not zero has been given a value.
        (*held == address).then(|| unsafe { value.assume_init_ref() })
    }

    /// Makes the key's value recent, after `look_up` has found it if there is none.
    fn find<Key>(
        machine: &mut Machine,
        map: fn(&mut NativeMembers) -> &mut Self,
        key: &'static Key,
        look_up: impl FnOnce(&mut Machine) -> Result<T>,
    ) -> Result<T> {
        let address = std::ptr::from_ref(key).addr();
        let value = match map(&mut machine.native_members).all.get(&address) {
            Some(value) => *value,
            None => look_up(machine)?,
        };
        let map = map(&mut machine.native_members);
        map.all.insert(address, value);
        map.recent[Self::place_of(address)] = (address, MaybeUninit::new(value));
        Ok(value)
    }
}

macro_rules! members {
    ($($(#[$doc:meta])* $name:ident<$($parameter:ident),*>;)*) => {$(
        $(#[$doc])*
        pub struct $name<$($parameter),*> {
            name: &'static str,
            types: PhantomData<fn($($parameter),*)>,
        }

        impl<$($parameter),*> $name<$($parameter),*> {
            /// # Safety
            /// The result must be used only as a `static`, so that no other has its address.
            pub const unsafe fn new(name: &'static str) -> Self {
                Self { name, types: PhantomData }
            }
        }
    )*};
}

members! {
    /// An event of the native class `T`, with its signature.
    NativeEvent<T, A, R>;
    /// A dispatcher of the native class `T`, with its parameters.
    NativeDispatcher<T, A>;
}

impl<T: NativeClass, A: Arguments, R: Outcome> NativeEvent<T, A, R> {
    /// Calls the object's override of it.
    #[inline(always)]
    pub fn call(
        &'static self,
        runtime: &mut Runtime,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let machine = &mut runtime.machine;
        let route = machine.native_members.events.get_recent(self);
        let Some(resolved) =
            route.and_then(|route| machine.follow_route(route, Receiver::Object(object)))
        else {
            return rarely((object, arguments), |(object, arguments)| {
                self.call_slowly(machine, object, arguments)
            });
        };
        // Most classes leave most events alone.
        if A::FOOTPRINT.slots + R::GIVEN.slots == 0 && resolved.callee.is_empty {
            return R::from_result(None);
        }
        // SAFETY: a route is kept for this static only once its signature has been checked.
        unsafe { machine.call_typed::<A, R>(resolved, arguments) }
    }

    #[cold]
    #[inline(never)]
    fn call_slowly(
        &'static self,
        machine: &mut Machine,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let route = ByAddress::find(
            machine,
            |members| &mut members.events,
            self,
            |machine| {
                let image = machine.image();
                let class = class_of_rust_type(&image.registry, RustType::of::<T>())?;
                let function = image.function(image.find_method(class, self.name)?);
                check_signature::<A, R>(&image.registry, function)?;
                Ok(Route::dispatching(image, function))
            },
        )?;
        let resolved = machine.resolve_target(&route.function, Some(object))?;
        // As above, so that the steps do not depend on what has been remembered.
        if A::FOOTPRINT.slots + R::GIVEN.slots == 0 && resolved.callee.is_empty {
            return R::from_result(None);
        }
        // SAFETY: the signature has been checked.
        unsafe { machine.call_typed_slowly::<A, R>(resolved, arguments) }
    }
}

impl<T: NativeClass, A: Arguments> NativeDispatcher<T, A> {
    /// Broadcasts it.
    #[inline(always)]
    pub fn call(
        &'static self,
        runtime: &mut Runtime,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<()> {
        let machine = &mut runtime.machine;
        let dispatcher = match machine.native_members.dispatchers.get_recent(self) {
            Some(dispatcher) => *dispatcher,
            None => self.find(machine)?,
        };
        // SAFETY: a dispatcher is kept for this static only once its parameters have been checked.
        unsafe { machine.broadcast_typed::<A>(object, dispatcher, arguments) }
    }

    #[cold]
    fn find(&'static self, machine: &mut Machine) -> Result<Dispatcher> {
        ByAddress::find(
            machine,
            |members| &mut members.dispatchers,
            self,
            |machine| {
                let registry = &machine.image().registry;
                let class = class_of_rust_type(registry, RustType::of::<T>())?;
                let dispatcher = machine.dispatcher(machine.find_dispatcher(class, self.name)?)?;
                check_signature::<A, ()>(registry, &dispatcher.signature)?;
                Ok(dispatcher)
            },
        )
    }
}
