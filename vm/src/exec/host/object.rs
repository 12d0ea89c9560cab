//! The functions and events of `Object`, which every other class inherits from.
//!
//! They are natives like any other. The struct `Object` is in the model, since handles name it.

use std::sync::Arc;

use bpvm_macros::{UClass, ufunctions};
use bpvm_model::error::Result;
use bpvm_model::handle::{Class, Obj};
use bpvm_model::registry::Global;
use bpvm_model::types::ClassId;
use bpvm_model::value::Value;

use crate::exec::runtime::Runtime;

pub(crate) type ListenerClosure = dyn Fn(&mut Runtime, &[Value]) -> Result<()> + Send + Sync;

/// A Rust closure that is bound to a dispatcher.
#[derive(UClass, Default)]
#[uclass(hidden, name = "HostListener")]
pub(crate) struct Listener {
    #[ustate(cloned)]
    pub closure: Option<Arc<ListenerClosure>>,
}

/// Stands in for `Object` as the owner of its functions, since the model's types can have no methods
/// in this crate. It is never registered itself.
#[derive(UClass, Default)]
#[uclass(hidden)]
pub(super) struct ObjectMembers;

#[ufunctions]
impl ObjectMembers {
    /// Runs when the object has been created and its properties set, after its components'.
    #[ufunction(implementable_event)]
    fn construct();

    // The VM finds these six by their order. The three hidden ones are for native classes that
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

    /// Runs on each object after the scripts have been reloaded, once all have their values.
    #[ufunction(implementable_event)]
    fn post_reload();

    /// The object's name: its class and a number, such as `Door_0`.
    #[ufunction(pure)]
    fn get_name(runtime: &mut Runtime, this: Obj<Self>) -> Result<String> {
        let object = runtime.machine.peek(this.key)?;
        Ok(runtime.machine.population.objects.name(object).to_string())
    }

    /// The object's class. For a mod, it is the nearest that is open to it.
    #[ufunction(pure, meta(Caller = "checked"))]
    fn get_class(runtime: &mut Runtime, this: Obj<Self>) -> Result<Class> {
        let caller = runtime.machine.take_caller();
        let mut class = runtime.machine.peek(this.key)?.class().id;
        let registry = &runtime.machine.image().registry;
        if let Some(name) = caller.as_ref().and_then(|it| it.mod_name()) {
            class = registry
                .lineage(class)
                .find(|it| registry.permits_global(name, Global::Class(*it)))
                .unwrap_or(ClassId::OBJECT);
        }
        Ok(registry.class_handle(class))
    }

    /// The object that this one is a part of, or `none`.
    #[ufunction(pure)]
    fn get_outer(runtime: &mut Runtime, this: Obj<Self>) -> Result<Option<Obj>> {
        let outer = runtime.machine.resolve(this.key)?.outer();
        Ok(outer.map(|outer| runtime.machine.handle_of(outer)))
    }

    /// Ends the object and its components. A second call does nothing.
    #[ufunction]
    fn destroy(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.machine.with_object(this, |machine, object| machine.destroy(object, None))
    }
}
