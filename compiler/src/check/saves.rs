//! Warns of a `SaveGame`'s properties that no save game can hold.
//!
//! Saving leaves such a value out, and a player would be the first to notice.

use bpvm_model::registry::{Field, PropertyFlags};
use bpvm_model::types::{ClassId, PropertyId, StructId, Type};
use foldhash::HashSet;

use super::Checker;
use crate::diagnostic::mistake;
use crate::syntax::tree::Identifier;

impl Checker<'_> {
    pub(super) fn warn_if_never_saved(&mut self, id: PropertyId, name: Identifier<'_>) {
        let property = &self.registry[id];
        if !self.is_save_game(property.owner) {
            return;
        }
        if let Some(ty) = self.unsaved_in_field(&property.field, &mut HashSet::default()) {
            let mistake = mistake!(
                name.span,
                "a save game cannot hold the `{}` in `{}`",
                self.show(&ty),
                name.text
            );
            let hint = "save a name or a class in its place, or mark it `@Transient`";
            self.diagnostics.warn(mistake.hint(hint));
        }
    }

    fn is_save_game(&self, class: ClassId) -> bool {
        let mut lineage = self.registry.lineage(class).map(|class| &self.registry[class].info);
        lineage.any(|info| info.is_library() && info.name == "SaveGame")
    }

    fn unsaved_in_field(&self, field: &Field, seen: &mut HashSet<StructId>) -> Option<Type> {
        let is_exempt =
            field.flags.intersects(PropertyFlags::TRANSIENT | PropertyFlags::DISPATCHER);
        if is_exempt { None } else { bpvm_model::with_stack(|| self.unsaved_in(&field.ty, seen)) }
    }

    /// A part of the type that is left out of a save game. `seen` has the structs that have none.
    fn unsaved_in(&self, ty: &Type, seen: &mut HashSet<StructId>) -> Option<Type> {
        match ty {
            Type::Array(element) | Type::Set(element) => self.unsaved_in(element, seen),
            Type::Map(entry) => {
                self.unsaved_in(&entry.0, seen).or_else(|| self.unsaved_in(&entry.1, seen))
            }
            _ if !self.registry.can_be_saved(ty) || *ty == self.registry.task_type() => {
                Some(ty.clone())
            }
            Type::Struct(id) if seen.insert(*id) => {
                self.registry[*id].fields.iter().find_map(|field| {
                    let part = self.unsaved_in_field(field, seen)?;
                    // Scripts know a `Timer`, and not what it hides.
                    Some(if field.is_hidden() { ty.clone() } else { part })
                })
            }
            _ => None,
        }
    }
}
