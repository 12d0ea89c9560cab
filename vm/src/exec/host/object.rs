//! `Object`, the class that every other inherits from.

use std::sync::Arc;

use bpvm_macros::{UClass, ufunctions};
use bpvm_model::error::Result;
use bpvm_model::handle::{Class, Obj, Object};
use bpvm_model::registry::ClassFlags;
use bpvm_model::value::Value;

use super::spec::{ClassSpec, InfoSpec, Item, Register, Registration, RustType};
use crate::api::Runtime;
use crate::image::{NativeClass, NativeInstance};

// SAFETY: it has no parent, and every struct begins with nothing.
unsafe impl NativeClass for Object {
    const DEPTH: usize = 0;
}

pub(crate) type ListenerClosure = dyn Fn(&mut Runtime, &[Value]) -> Result<()> + Send + Sync;

/// A Rust closure that is bound to a dispatcher.
#[derive(UClass, Default)]
#[uclass(hidden, name = "HostListener")]
pub(crate) struct Listener {
    #[ustate(cloned)]
    pub closure: Option<Arc<ListenerClosure>>,
}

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
            members: ObjectMembers::__bpvm_members(),
        }
    }
}

/// Stands in for `Object` as the owner of its functions, since the model's types can have no methods
/// in this crate. It is never registered itself.
#[derive(Default)]
struct ObjectMembers;

// SAFETY: like `Object`, it has no parent and no fields.
unsafe impl NativeClass for ObjectMembers {
    const DEPTH: usize = 0;
}

#[ufunctions]
impl ObjectMembers {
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
