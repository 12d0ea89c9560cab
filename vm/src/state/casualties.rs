//! What cannot live through a reload. It ends first, under the code that it was made for, so that
//! its `EndPlay` and its `defer` blocks run.

use bpvm_model::bytecode::KeptValue;
use bpvm_model::error::{Error, Result};
use bpvm_model::types::Type;

use super::codec::{CLASS_IS_GONE, COMPONENT_IS_GONE, WAIT_IS_LOST};
use super::codec::{Catalog, ClassMatch, Matching, MismatchKind, Mismatches, Role};
use crate::exec::{Kind, Machine};
use crate::heap::{ObjectRef, WaitIndex};
use crate::image::LinkedClass;

#[derive(Default)]
pub(super) struct Casualties {
    /// Each with the reason.
    objects: Vec<(ObjectRef, &'static str)>,
    /// Owners and offsets of the components that the new code does not have.
    components: Vec<(ObjectRef, i32)>,
    /// Each with whether it can be called again from its start.
    waits: Vec<(WaitIndex, bool)>,
}

impl Matching {
    /// What objects of an old class become. They cannot change their Rust struct.
    pub fn successor(
        &self,
        machine: &Machine,
        catalog: &Catalog,
        class: &LinkedClass,
    ) -> Option<&ClassMatch> {
        let found = self.classes[catalog.class(machine.image(), class.id).number].as_ref()?;
        (found.class.memory.rust_types == class.memory.rust_types).then_some(found)
    }
}

impl Casualties {
    /// The catalog must have had every class, and the waits' functions, when it was matched.
    pub fn find(machine: &Machine, catalog: &Catalog, matching: &Matching) -> Self {
        let mut found = Self::default();
        for object in
            machine.population.objects.iter().filter(|it| it.is_usable() && !it.is_template())
        {
            let successor = matching.successor(machine, catalog, &object.class());
            match successor.filter(|successor| successor.class.definition.is_concrete()) {
                Some(successor) => {
                    found.find_components(machine, catalog, matching, object, successor)
                }
                None if object.is_valid() => {
                    found.objects.push((object, CLASS_IS_GONE));
                }
                None => {}
            }
        }
        // Objects take their waits along, so those are looked at once the objects are gone.
        if found.is_empty() {
            let waits = machine
                .population
                .waits
                .indices()
                .filter(|it| !machine.population.waits[*it].has_stopped());
            found.waits = waits
                .filter_map(|it| Some((it, is_lost(machine, catalog, matching, it)?)))
                .collect();
        }
        found
    }

    fn find_components(
        &mut self,
        machine: &Machine,
        catalog: &Catalog,
        matching: &Matching,
        owner: ObjectRef,
        successor: &ClassMatch,
    ) {
        if owner.class().memory.components.is_empty() {
            return;
        }
        let entry = catalog.class(machine.image(), owner.class().id);
        for (old, new) in
            entry.places.iter().zip(&successor.places).filter(|it| it.0.role == Role::Component)
        {
            let Some(component) = owner.component_at(old.offset) else { continue };
            let class =
                matching.successor(machine, catalog, &component.class()).map(|it| it.class.id);
            let registry = &matching.image.registry;
            let wanted =
                new.as_ref().and_then(|new| registry.component_class(successor.class.id, new.id));
            if wanted.is_none() || wanted != class {
                self.components.push((owner, old.offset));
                let is_listed = class.is_none() || !component.is_valid();
                self.objects.extend((!is_listed).then_some((component, COMPONENT_IS_GONE)));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.components.is_empty() && self.waits.is_empty()
    }

    /// With a `limit`, no script runs.
    pub fn end(
        self,
        machine: &mut Machine,
        limit: Option<Error>,
        mismatches: &mut Mismatches,
    ) -> Result<()> {
        for it in self.objects.iter().map(|it| it.0).chain(self.components.iter().map(|it| it.0)) {
            machine.pin(it);
        }
        for (object, reason) in self.objects.into_iter().filter(|it| it.0.is_valid()) {
            mismatches.add(MismatchKind::Object, object.class().name(), reason);
            let outcome = machine.destroy(object, limit.clone());
            if limit.is_none() {
                outcome?;
            }
        }
        for (owner, offset) in self.components {
            machine.before_change(owner);
            owner.clear_component_at(offset);
        }

        let lost: foldhash::HashSet<_> = self.waits.iter().map(|it| it.0).collect();
        let mut cancelled = Vec::new();
        for (index, can_restart) in self.waits {
            let waits = &machine.population.waits;
            let name = |index: WaitIndex| {
                waits[index].function().map(|it| it.name.clone()).unwrap_or_default()
            };
            let subject = name(index);
            let task = waits.lineage(index).last().unwrap_or(index);
            if waits.lineage(index).skip(1).any(|it| lost.contains(&it)) {
                continue;
            }
            let mut message = WAIT_IS_LOST.to_owned();
            if task != index && can_restart {
                message += " and called again";
            } else if task != index {
                message += &format!(", with `{}`", name(task));
            }
            let is_replaced =
                task != index && can_restart && machine.replace_with_fresh_call(index).is_ok();
            cancelled.push(if is_replaced { index } else { task });
            mismatches.add(MismatchKind::Wait, subject, message);
        }
        machine.settle_after(limit, |machine| {
            for index in cancelled {
                machine.cancel(index);
            }
        })
    }
}

/// `None` if the wait can go on. Otherwise, whether it can be called again.
fn is_lost(
    machine: &Machine,
    catalog: &Catalog,
    matching: &Matching,
    index: WaitIndex,
) -> Option<bool> {
    let wait = &machine.population.waits[index];
    let Some(found) = &matching.functions[catalog.function(machine, wait.function()?).number]
    else {
        return Some(false);
    };
    let Kind::Frame { wait: number } = wait.kind else { return None };
    let class =
        wait.object.and_then(|object| matching.successor(machine, catalog, &object.class()));
    let has_function = found
        .function
        .definition
        .owner
        .is_none_or(|owner| class.is_some_and(|it| it.class.ancestors.contains(&owner)));
    let is_latent = found.function.is_latent();
    let can_restart =
        has_function && found.inputs.is_some() && is_latent && found.function.code().is_some();
    let goes_on = match number.checked_sub(1) {
        Some(old) => {
            has_function
                && found.waits.get(old as usize).and_then(Option::as_ref).is_some_and(|pairs| {
                    let function = wait.function();
                    let old = function.as_deref().map_or(&[][..], |it| it.values_at_wait(number));
                    let new = found.function.values_at_wait(pairs.number);
                    // A local's class may have changed to one that its object is not.
                    old.iter().zip(&pairs.values).all(|(old, new_index)| {
                        let new = new_index.map(|it| &new[it]).filter(|new| new.is_read);
                        let (Some(Type::Object(wanted)), Some(object)) =
                            (new.map(|it| &it.ty), kept_object(machine, index, old))
                        else {
                            return true;
                        };
                        matching.successor(machine, catalog, &object.class()).is_none_or(
                            |successor| successor.class.is_a(matching.image.class(*wanted)),
                        )
                    })
                })
        }
        None => can_restart,
    };
    (!goes_on).then_some(can_restart)
}

/// The valid object in a local of a waiting frame, if it holds one.
fn kept_object(machine: &Machine, index: WaitIndex, value: &KeptValue) -> Option<ObjectRef> {
    let wait = &machine.population.waits[index];
    let (Kind::Frame { wait: number }, Type::Object(_)) = (wait.kind, &value.ty) else {
        return None;
    };
    let slot = wait.function()?.slot_at_wait(number, value.register)?;
    wait.slots
        .value(&machine.image().registry, slot, &value.ty)
        .get()
        .object()
        .filter(|object| object.is_valid())
}
