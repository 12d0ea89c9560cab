//! `Object`, the class that every other inherits from.

use std::sync::Arc;

use bpvm_macros::{UClass, ufunctions};

use super::{
    ClassSpec, Extends, InfoSpec, Item, NativeClass, NativeInstance, Register, Registration,
    RustType,
};
use crate::api::Runtime;
use crate::error::Result;
use crate::handle::{Class, Obj};
use crate::registry::ClassFlags;
use crate::value::Value;

/// The class that every other inherits from.
///
/// A native class may override these events of it, with `#[ufunction(override)]`. Scripts see
/// only `Construct` and `PostLoad`. An override calls its parent's, if that has one.
///
/// | Event | Runs |
/// |---|---|
/// | `before_construct(creator: Option<Obj>)` | before any `Construct`, but not on components; the creator is the object whose script is making this one |
/// | `construct()` | when it has been created and its properties set, after its components' |
/// | `after_construct()` | after every `Construct`, but not on components |
/// | `post_load()` | when it has been loaded from a save game |
/// | `before_destroy()` | once when it is destroyed, while it is still valid, and before its components' |
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Object;

// SAFETY: it has no parent, and every struct begins with nothing.
unsafe impl NativeClass for Object {
    const DEPTH: usize = 0;
}

impl Extends<Self> for Object {}

// SAFETY: it has no fields.
unsafe impl Register for Object {
    fn registration() -> Registration {
        let tooltip = ("Tooltip", "The class that every other inherits from.");
        let class = ClassSpec {
            info: InfoSpec::new("Object", module_path!(), vec![tooltip]),
            flags: ClassFlags::empty(),
            parent: None,
            interfaces: Vec::new(),
            instance: NativeInstance::of::<Self>(),
            properties: Vec::new(),
            unreflected: Vec::new(),
        };
        Registration {
            rust_type: RustType::of::<Self>(),
            item: Item::Class(class),
            members: Self::__bpvm_members(),
        }
    }
}

#[ufunctions]
impl Object {
    /// Runs when the object has been created and its properties set, after its components'.
    #[ufunction(implementable_event)]
    fn construct();

    // The VM finds these five by their order. The three hidden ones are for native classes that
    // must know of each of their objects; a native child's override calls its parent's.

    /// Runs before any `Construct`, but not on components. The creator is the object whose script
    /// is making this one.
    #[ufunction(implementable_event, hidden)]
    fn before_construct(creator: Option<Obj>);

    /// Runs after every `Construct`, but not on components.
    #[ufunction(implementable_event, hidden)]
    fn after_construct();

    /// Runs once when the object is destroyed, while it is still valid, and before its components'.
    #[ufunction(implementable_event, hidden)]
    fn before_destroy();

    /// Runs when the object has been loaded from a save game: after `Construct`, once all the
    /// loaded objects have their values.
    #[ufunction(implementable_event)]
    fn post_load();

    /// The object's name: its class and a number, such as `Door_0`.
    #[ufunction(pure)]
    fn get_name(runtime: &mut Runtime, this: Obj<Self>) -> Result<String> {
        runtime.name_of(this)
    }

    /// The object's class.
    #[ufunction(pure)]
    fn get_class(runtime: &mut Runtime, this: Obj<Self>) -> Result<Class> {
        Ok(runtime.class_of(this)?.handle())
    }

    /// The object that this one is a part of, or `none`.
    #[ufunction(pure)]
    fn get_outer(runtime: &mut Runtime, this: Obj<Self>) -> Result<Option<Obj>> {
        runtime.outer_of(this)
    }

    /// Ends the object and its components. A second call does nothing.
    #[ufunction]
    fn destroy(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.destroy(this)
    }
}

pub(crate) type ListenerClosure = dyn Fn(&mut Runtime, &[Value]) -> Result<()> + Send + Sync;

/// A Rust closure that is bound to a dispatcher.
#[derive(UClass, Default)]
#[uclass(hidden, name = "HostListener")]
pub(crate) struct Listener {
    #[ustate(cloned)]
    pub closure: Option<Arc<ListenerClosure>>,
}
