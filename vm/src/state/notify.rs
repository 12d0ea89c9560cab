//! `Notify`: telling an object that one of its replicated properties has changed.
//!
//! It works with no network, since a lone player has to see what the others would. Each such property has a hidden one beside it
//! with the value that was last seen, so a rollback or a reload changes nothing about when a `Notify` runs.

use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::{Class, Obj};
use bpvm_model::types::{ClassId, PropertyId};
use foldhash::HashMap;

use super::codec::{Policy, Property, PropertyPlace};
use super::reload::template_of;
use crate::exec::{Machine, Runtime};
use crate::heap::{ObjectRef, OwnedValue, ValueRef};
use crate::image::{Function, Image, Linked};

/// The properties of a program that have a `Notify`.
pub struct Notifier {
    image: Arc<Image>,
    /// Only the classes that have any, each with its properties in the order of their declaration.
    classes: HashMap<ClassId, Vec<Notifying>>,
    /// Those, and the classes that declare a component of one of those.
    concerned: Vec<Class>,
}

struct Notifying {
    value: PropertyPlace,
    last_seen: PropertyPlace,
    function: Linked<Function>,
}

/// Lends a property's value in script form.
pub(super) fn with_value<T>(
    machine: &mut Machine,
    object: ObjectRef,
    place: &PropertyPlace,
    body: impl FnOnce(&mut Machine, ValueRef<'_>) -> Result<T>,
) -> Result<T> {
    match place.of(object) {
        Property::Slots(value) => body(machine, value.get()),
        Property::Rust(field) => with_owned(
            machine,
            OwnedValue::zeroed(&machine.image().registry, &place.ty),
            |machine, copy| {
                field.load(machine, copy.get_mut())?;
                body(machine, copy.get())
            },
        ),
    }
}

/// Lends a value, and then releases it.
pub(super) fn with_owned<T>(
    machine: &mut Machine,
    mut value: OwnedValue,
    body: impl FnOnce(&mut Machine, &mut OwnedValue) -> Result<T>,
) -> Result<T> {
    let outcome = guarded(|| body(machine, &mut value));
    value.release(&mut machine.heap);
    outcome
}

impl Notifier {
    /// For the program that is loaded.
    pub fn new(runtime: &Runtime) -> Self {
        let machine = &runtime.machine;
        let image = machine.edition.shared_image();
        let registry = &image.registry;
        let mut classes = HashMap::<ClassId, Vec<Notifying>>::default();
        let owners: Vec<_> = registry
            .property_ids()
            .filter(|id| registry.notify_of(*id).is_some())
            .map(|id| registry[id].owner)
            .collect();
        for class in registry.class_ids().filter(|class| {
            owners.iter().any(|owner| image.class(*class).is_a(image.class(*owner)))
        }) {
            let places = PropertyPlace::all(&image, class, Policy::EVERYTHING);
            let notifying = |value: &PropertyPlace| {
                let function = image.function_link(registry.notify_of(value.id)?);
                let last_seen = registry.last_notified(value.id)?;
                let last_seen = places.iter().find(|place| place.id == last_seen)?.clone();
                Some(Notifying { value: value.clone(), last_seen, function })
            };
            classes.insert(class, places.iter().filter_map(notifying).collect());
        }
        let is_concerned = |class: &ClassId| {
            let mut parts = vec![machine.defaults(image.class(*class))];
            while let Some(part) = parts.pop() {
                if classes.contains_key(&part.class().id) {
                    return true;
                }
                parts.extend(part.components());
            }
            false
        };
        let all = registry.class_ids().filter(|_| !classes.is_empty());
        let concerned = all.filter(is_concerned).map(|id| registry.class_handle(id)).collect();
        Self { image, classes, concerned }
    }

    /// Whether nothing has been loaded since it was made.
    #[inline]
    pub fn is_current(&self, runtime: &Runtime) -> bool {
        std::ptr::eq(&*self.image, runtime.machine.image())
    }

    /// The classes whose objects, or their declared components, have a `Notify`.
    #[inline]
    pub fn classes(&self) -> &[Class] {
        &self.concerned
    }

    fn properties_of(&self, machine: &Machine, object: ObjectRef) -> &[Notifying] {
        assert!(std::ptr::eq(&*self.image, machine.image()));
        self.classes
            .get(&object.class().id)
            .filter(|_| object.is_valid())
            .map_or(&[], Vec::as_slice)
    }

    /// Runs the `Notify` of each chosen property of an object that is not as it was last seen. A fault in one is reported.
    pub fn notify(
        &self,
        runtime: &mut Runtime,
        object: Obj,
        is_chosen: impl Fn(PropertyId) -> bool,
    ) -> Result<()> {
        runtime.machine.with_object(object, |machine, object| {
            for property in
                self.properties_of(machine, object).iter().filter(|it| is_chosen(it.value.id))
            {
                machine.charge(1)?;
                if object.is_valid() {
                    let outcome = property.notify(machine, object);
                    machine.report_unless_limit(outcome)?;
                }
            }
            Ok(())
        })
    }

    /// Whether any of an object's properties is not as it was last seen.
    pub fn has_changes(&self, runtime: &mut Runtime, object: Obj) -> Result<bool> {
        runtime.machine.with_object(object, |machine, object| {
            for property in self.properties_of(machine, object) {
                if let Some(old) = property.old_if_changed(machine, object)? {
                    old.release(&mut machine.heap);
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Takes a property's value as seen, so that `Notify` will be about what becomes of that.
    pub fn mark_as_seen(
        &self,
        runtime: &mut Runtime,
        object: Obj,
        property: PropertyId,
    ) -> Result<()> {
        runtime.machine.with_object(object, |machine, object| {
            let found =
                self.properties_of(machine, object).iter().find(|it| it.value.id == property);
            found.map_or(Ok(()), |property| property.mark_as_seen(machine, object))
        })
    }
}

impl Notifying {
    fn old_if_changed(
        &self,
        machine: &mut Machine,
        object: ObjectRef,
    ) -> Result<Option<OwnedValue>> {
        let registry = &machine.linked_image().registry;
        let take_if_changed = |machine: &mut Machine, old: ValueRef<'_>| {
            let is_same = with_value(machine, object, &self.value, |machine, new| {
                // With a NaN in it, a value does not even equal itself.
                Ok(new.is_identical(registry, old)
                    || new.equals(machine, registry, old)?
                    || !new.equals(machine, registry, new)?
                        && !old.equals(machine, registry, old)?
                        && spelling(machine, new) == spelling(machine, old))
            })?;
            Ok((!is_same).then(|| OwnedValue::copy_of(&mut machine.heap, registry, old)))
        };
        with_value(machine, object, &self.last_seen, |machine, list| match list.elements().next() {
            Some(old) => take_if_changed(machine, old),
            None => with_value(machine, template_of(machine, object), &self.value, take_if_changed),
        })
    }

    fn notify(&self, machine: &mut Machine, object: ObjectRef) -> Result<()> {
        let Some(old) = self.old_if_changed(machine, object)? else { return Ok(()) };
        with_owned(machine, old, |machine, old| {
            let pins = machine.roots.pin_count();
            for slot in old.traced() {
                machine.roots.pin(slot);
            }
            let arguments = &[old.get()][..self.function.definition.parameters.len()];
            let outcome = self
                .mark_as_seen(machine, object)
                .and_then(|()| machine.call_here(self.function, object, arguments));
            machine.roots.unpin_to(pins);
            outcome
        })
    }

    fn mark_as_seen(&self, machine: &mut Machine, object: ObjectRef) -> Result<()> {
        let registry = &machine.linked_image().registry;
        let Property::Slots(list) = self.last_seen.of(object) else {
            unreachable!("the registry keeps it in slots")
        };
        let value = with_value(machine, object, &self.value, |machine, value| {
            Ok(OwnedValue::copy_of(&mut machine.heap, registry, value))
        })?;
        with_owned(machine, value, |machine, value| {
            machine.before_change(object);
            list.set_empty(machine, registry, 1)?;
            list.push(machine, value)
        })
    }
}

fn spelling(machine: &mut Machine, value: ValueRef<'_>) -> Option<String> {
    super::codec::spelled(machine.read_value(value))
}
