//! Components: choosing a child class for an inherited one, and counting them.
//!
//! An override adds no property. The class only notes its choice, and reading the component through that
//! class narrows it to the chosen type.

use bpvm_model::registry::PropertyFlags;
use bpvm_model::types::{ClassId, PropertyId, Type};
use foldhash::HashMap;

use super::Checker;
use super::scope::{Context, Scope};
use crate::diagnostic::{Checked, mistake};
use crate::ir::{self, Conversion};
use crate::source::Span;
use crate::syntax::tree::{DeclarationKind, Identifier, Modifier};

/// The most objects that creating one may create.
pub(super) const MOST_COMPONENTS: usize = 4096;

/// For each class, how many components it has in all; `None` while that is being counted.
pub(super) type ComponentCounts = HashMap<ClassId, Option<usize>>;

impl Checker<'_> {
    /// The class that stands after a component's name.
    pub(super) fn class_of_component(&mut self, name: Identifier<'_>) -> Checked<ClassId> {
        let class = self.named_class(name)?;
        self.check_creatable(class, name.span)?;
        if self.registry.is_spawned(class) {
            return self.fail(
                mistake!(name.span, "`{}` is spawned, and cannot be a component", name.text)
                    .hint("use a `ChildActorComponent`"),
            );
        }
        Ok(class)
    }

    /// Comes after the signatures, for each class after its parent.
    pub(super) fn override_components(&mut self) {
        for (class, declaration) in self.classes.clone() {
            for member in declaration.parts().filter(|member| member.has(Modifier::Override)) {
                if let DeclarationKind::Component(chosen, _) = member.kind
                    && !self.is_declaring()
                {
                    let scope = Scope::new(Some(class), Context::Constant);
                    if self
                        .within(scope, |checker| {
                            checker.override_component(class, member.name, chosen)
                        })
                        .is_err()
                    {
                        self.findings.broken_classes.insert(class);
                    }
                }
            }
        }
    }

    fn override_component(
        &mut self,
        class: ClassId,
        name: Identifier<'_>,
        chosen: Identifier<'_>,
    ) -> Checked<()> {
        let property = self.property_named(class, name);
        let child = self.class_of_component(chosen)?;
        let property = property?;
        let Some(inherited) = self.registry.component_class(class, property) else {
            return self.fail(
                mistake!(name.span, "`{}` is not a component", name.text).hint(format!(
                    "for another starting value, write `default {} = …;`",
                    name.text
                )),
            );
        };
        if self.registry[property].owner == class
            || self.registry[class].component_classes.iter().any(|it| it.0 == property)
        {
            return self.fail(mistake!(name.span, "`{}` is given its class twice", name.text));
        }
        if !self.registry.is_a(child, inherited) && !self.has_lost_parent(child) {
            return self.fail(
                mistake!(
                    chosen.span,
                    "`{}` is no child of `{}`",
                    chosen.text,
                    self.registry[inherited].info.name
                )
                .hint("the parent's code goes on using the component as that"),
            );
        }
        self.registry[class].component_classes.push((property, child));
        Ok(())
    }

    /// A property. A component has the class that its object's class has chosen for it.
    pub(super) fn property_as_seen(
        &self,
        object: ir::Expression,
        id: PropertyId,
        span: Span,
    ) -> ir::Expression {
        let chosen = if let Type::Object(class) = object.ty {
            self.registry.component_class(class, id)
        } else {
            None
        };
        let property = self.property(object, id, span);
        match chosen.filter(|class| property.ty != Type::Object(*class)) {
            Some(class) => property.converted(Conversion::Narrow(class), Type::Object(class)),
            None => property,
        }
    }

    /// `None` if creating the class would never end.
    pub(super) fn count_components(
        &self,
        class: ClassId,
        counts: &mut ComponentCounts,
    ) -> Option<usize> {
        if let Some(known) = counts.get(&class) {
            return *known;
        }
        counts.insert(class, None);
        let registry = &self.registry;
        // The parent's count holds, unless this class has chosen other components.
        let parent =
            registry[class].parent.filter(|_| registry[class].component_classes.is_empty());
        let owners = registry.lineage(class).take_while(|owner| Some(*owner) != parent);
        let properties = owners
            .flat_map(|owner| registry[owner].properties())
            .filter(|it| registry[*it].field.flags.contains(PropertyFlags::COMPONENT));
        let components =
            properties.filter_map(|property| Some((registry.component_class(class, property)?, 1)));
        let mut parts = parent.map(|parent| (parent, 0)).into_iter().chain(components);
        let count = parts.try_fold(0usize, |count, (part, itself)| {
            let inner = bpvm_model::with_stack(|| self.count_components(part, counts))?;
            Some(count.saturating_add(inner).saturating_add(itself))
        });
        // A cycle is reported once, for the class at which it was found.
        counts.insert(class, Some(count.unwrap_or(0)));
        count
    }
}
