//! Checks inheritance: parents, overrides and components.
//!
//! Parents are linked before any member is looked at, since declarations may stand in any order. A
//! class that has lost its parent is marked, so that its missing members are not reported too.

use bpvm_model::registry::{FunctionFlags, MAX_NESTING, Member, Visibility};
use bpvm_model::types::{ClassId, FunctionId};
use foldhash::HashSet;

use super::components::{ComponentCounts, MOST_COMPONENTS};
use super::declare::duplicate;
use super::scope::{Context, Scope};
use super::{Checker, Declared};
use crate::diagnostic::{Checked, Missing, Mistake, Reported, mistake};
use crate::source::Span;
use crate::syntax::tree::{DeclarationKind, Identifier, Modifier};

const MOST_INTERFACES: usize = 256;

impl<'a> Checker<'a> {
    /// Also sorts the classes so that each comes after its parent and its interfaces.
    pub(super) fn link_parents(&mut self) {
        for (class, declaration) in self.classes.clone() {
            let DeclarationKind::Class { parents, .. } = &declaration.kind else { continue };
            for (position, name) in parents.iter().enumerate() {
                if self.add_parent(class, *name, position == 0).is_err() {
                    self.findings.broken_classes.insert(class);
                }
            }
        }
        // Only now is every chain known. One that is cut stays cut for the classes below it.
        for (class, declaration) in self.classes.clone() {
            let mut ancestors = self.registry.lineage(class).skip(1).take(MAX_NESTING + 1);
            let Identifier { text: name, span } = declaration.name;
            if ancestors.any(|ancestor| ancestor == class) {
                drop(ancestors);
                self.orphan(class, mistake!(span, "`{name}` inherits from itself"));
            }
        }
        for (class, declaration) in self.classes.clone() {
            if self.registry.lineage(class).nth(MAX_NESTING + 1).is_some() {
                let Identifier { text: name, span } = declaration.name;
                self.orphan(
                    class,
                    mistake!(span, "`{name}` has more than {MAX_NESTING} parents above it"),
                );
            }
        }
        let registry = &self.registry;
        self.classes.sort_by_cached_key(|(class, _)| {
            (!registry[*class].is_interface(), registry.lineage(*class).count())
        });
    }

    fn orphan(&mut self, class: ClassId, mistake: Mistake) {
        self.report(mistake);
        self.registry[class].parent = Some(ClassId::OBJECT);
        self.findings.broken_classes.insert(class);
    }

    fn add_parent(&mut self, class: ClassId, name: Identifier<'_>, is_first: bool) -> Checked<()> {
        let parent = self.named_class(name)?;
        if self.registry[class].is_interface() {
            return self.fail(
                mistake!(name.span, "an interface cannot inherit")
                    .hint("list both on the blueprints that implement them"),
            );
        }
        if !self.registry[parent].is_interface() {
            if !is_first {
                return self.fail(
                    mistake!(name.span, "`{}` is not an interface", name.text)
                        .hint("a blueprint has one parent, which comes first"),
                );
            }
            self.registry[class].parent = Some(parent);
        } else if self.registry[class].interfaces.len() == MOST_INTERFACES {
            self.report(mistake!(
                name.span,
                "a blueprint cannot name more than {MOST_INTERFACES} interfaces"
            ));
        } else if self.registry[class].interfaces.contains(&parent) {
            self.report(mistake!(name.span, "`{}` is listed twice", name.text));
        } else {
            self.registry[class].interfaces.push(parent);
        }
        Ok(())
    }

    /// Whether a mistake has cost the class a parent, and so members that it should have.
    pub(super) fn has_lost_parent(&self, class: ClassId) -> bool {
        self.registry.lineage(class).any(|class| self.findings.broken_classes.contains(&class))
    }

    pub(super) fn check_classes(&mut self) {
        let mut counts = ComponentCounts::default();
        for (class, declaration) in self.classes.clone() {
            let DeclarationKind::Class { members, .. } = &declaration.kind else { continue };
            if self.diagnostics.is_full() {
                return;
            }
            let errors = self.diagnostics.errors.len();
            let is_orphan = self.has_lost_parent(class);
            self.within(Scope::new(Some(class), Context::Constant), |checker| {
                let declared = checker.members.remove(&class).unwrap_or_default();
                for &(member, declaration) in &declared {
                    if let Some(id) = member.property().filter(|_| !checker.is_declaring()) {
                        checker.warn_if_never_saved(id, declaration.name);
                    }
                    _ = if checker.is_declaring() {
                        checker.check_native_member(class, member, declaration)
                    } else {
                        checker.check_against_inherited(class, member, declaration)
                    };
                }
                // A `Notify` may be an override that is remote by inheritance, so the functions come first.
                let (functions, others): (Vec<_>, Vec<_>) =
                    declared.into_iter().partition(|it| it.0.function().is_some());
                for (member, declaration) in
                    functions.into_iter().chain(others).filter(|_| !is_orphan)
                {
                    _ = checker.check_network_member(member, declaration);
                }
                if !checker.is_declaring() {
                    checker.check_interfaces(class, declaration.name.span);
                }
                let mut set = HashSet::default();
                for member in members {
                    checker.check_defaults(class, member, &mut set);
                    if member.has(Modifier::Static)
                        && matches!(member.kind, DeclarationKind::Function(_))
                    {
                        checker.check_static(class, member);
                    }
                }
            });
            let Identifier { text: name, span } = declaration.name;
            if self.registry[class].is_concrete() && errors == self.diagnostics.errors.len() {
                let all: Vec<_> = self.registry.missing_bodies(class).collect();
                let lack = std::sync::Arc::new(Missing::Bodies(all.clone()));
                for missing in all {
                    let Some(declared) =
                        self.registry[missing].owner.map(|owner| &self.registry[owner].info.name)
                    else {
                        continue;
                    };
                    let function = &self.registry[missing].info.name;
                    let signature = self.registry.signature_text(missing);
                    let mistake =
                        mistake!(span, "`{name}` has no body for `{declared}.{function}`");
                    if !self.tree.skipped_words.contains(function.as_str()) {
                        self.report(
                            mistake
                                .hint(format!("add `override function {signature} {{ … }}`"))
                                .lacking(lack.clone()),
                        );
                    }
                }
            }
            match self.count_components(class, &mut counts) {
                None => self.report(mistake!(
                    span,
                    "the components of `{name}` contain each other without end"
                )),
                Some(count) if count > MOST_COMPONENTS => {
                    self.report(mistake!(
                        span,
                        "`{name}` has more than {MOST_COMPONENTS} components in all"
                    ));
                }
                Some(_) => continue,
            }
            counts.insert(class, Some(0));
        }
        self.give_natives_their_names();
    }

    /// An interface's event need not be overridden. But if the class inherits something else of
    /// its name, a call through the interface would pass that by without a word.
    fn check_interfaces(&mut self, class: ClassId, span: Span) {
        let registry = &self.registry;
        let events = registry[class]
            .interfaces
            .iter()
            .flat_map(|interface| registry[*interface].functions());
        let clash = |event: FunctionId| {
            let does_nothing =
                |id: FunctionId| registry[id].flags.contains(FunctionFlags::EMPTY_BODY);
            let name = &registry[event].info.name;
            if !does_nothing(event)
                || registry[class].member(name).is_some()
                || registry.implementation(class, event) != event
            {
                return None;
            }
            let is_alike = |other: FunctionId| {
                does_nothing(other) && registry[other].has_signature_of(&registry[event])
            };
            let (owner, _) = registry
                .supertypes(class)
                .filter_map(|owner| Some((owner, registry[owner].member(name)?.1)))
                .find(|(_, other)| !registry.member_info(*other).is_later_addition())
                .filter(|(_, other)| !other.function().is_some_and(is_alike))?;
            let class = &registry[class].info.name;
            let owner = &registry[owner].info.name;
            let event = registry.qualified_name(event);
            let hint = format!(
                "if they are one event, add `override event {name}` here; otherwise rename one"
            );
            Some(mistake!(span, "`{class}` has both `{owner}.{name}` and `{event}`").hint(hint))
        };
        for mistake in events.filter_map(clash).collect::<Vec<_>>() {
            self.report(mistake);
        }
    }

    fn check_against_inherited(
        &mut self,
        class: ClassId,
        member: Member,
        declaration: Declared<'a>,
    ) -> Checked<()> {
        let name = declaration.name;
        let inherited = self
            .registry
            .supertypes(class)
            .skip(1)
            .filter_map(|owner| Some((owner, self.registry[owner].member(name.text)?.1)))
            .filter(|(_, member)| !self.registry.is_hidden(*member))
            .min_by_key(|(_, member)| self.registry.member_info(*member).is_later_addition());
        let overriding = member.function().filter(|_| declaration.has(Modifier::Override));
        let Some((owner, other)) = inherited else {
            if overriding.is_none() || self.has_lost_parent(class) {
                return Ok(());
            }
            return self.unknown(name, |checker| {
                let inherited = checker
                    .registry
                    .supertypes(class)
                    .skip(1)
                    .flat_map(|owner| checker.registry[owner].functions())
                    .filter(|function| !checker.registry.is_hidden(Member::Function(*function)));
                mistake!(
                    name.span,
                    "there is no `{}` in a parent or an interface to override",
                    name.text
                )
                .hint("remove `override`")
                .suggest(
                    name.text,
                    inherited.map(|function| checker.registry[function].info.name.as_str()),
                )
            });
        };
        let info = self.registry.member_info(other).clone();
        let owner = self.registry[owner].info.name.clone();
        let is_same_name = info.name.as_str() == name.text;
        let can_be_overridden = other
            .function()
            .is_some_and(|it| self.registry[it].flags.contains(FunctionFlags::OVERRIDABLE));
        match overriding {
            Some(function) if is_same_name && can_be_overridden => {
                self.check_override(class, function, name)
            }
            Some(_) if is_same_name => {
                let hint = if other.function().is_some() {
                    "of a native's functions, only events can be"
                } else {
                    "it is not a function"
                };
                self.fail(
                    mistake!(name.span, "`{owner}.{}` cannot be overridden", info.name).hint(hint),
                )
            }
            None if info.is_later_addition() && self.registry[class].is_interface() => Ok(()),
            None if info.is_native => {
                let hint = if can_be_overridden {
                    "to have it called instead, write `override`"
                } else {
                    "native code still uses its own"
                };
                self.diagnostics.warn(
                    mistake!(name.span, "`{}` hides the native `{owner}.{}`", name.text, info.name)
                        .hint(hint),
                );
                Ok(())
            }
            None if is_same_name && self.access(other).1 == Visibility::Private => self.fail(
                mistake!(name.span, "`{owner}` has a private `{}` already", name.text)
                    .hint("choose another name"),
            ),
            None if is_same_name && can_be_overridden && member.function().is_some() => self.fail(
                mistake!(name.span, "`{owner}` has a `{}` already", name.text)
                    .hint("to replace it, write `override`"),
            ),
            None if is_same_name
                && matches!(declaration.kind, DeclarationKind::Component(..))
                && other
                    .property()
                    .is_some_and(|id| self.registry.component_class(class, id).is_some()) =>
            {
                self.fail(
                    mistake!(name.span, "`{owner}` has a `{}` already", name.text)
                        .hint("to choose a child class for it, write `override component`"),
                )
            }
            None if is_same_name && other.property().is_some() => {
                let hint =
                    format!("for another starting value, write `default {} = …;`", name.text);
                self.fail(mistake!(name.span, "`{owner}` has a `{}` already", name.text).hint(hint))
            }
            _ => self.fail(duplicate(name, &info.name, &format!("in `{owner}`"))),
        }
    }

    fn check_override(
        &mut self,
        class: ClassId,
        id: FunctionId,
        name: Identifier<'_>,
    ) -> Checked<()> {
        let originals = self.registry.overridable_named(class, name.text);
        self.registry[id].overrides = originals.clone();
        for original_id in originals {
            self.check_sound(Member::Function(id))
                .and(self.check_sound(Member::Function(original_id)))?;
            let own = &self.registry[id];
            let original = &self.registry[original_id];
            let qualified = self.registry.qualified_name(original_id);
            let is_event = original.is_plain_event();
            if original.visibility == Visibility::Private {
                return self.fail(mistake!(
                    name.span,
                    "`{qualified}` is private, and cannot be overridden"
                ));
            }
            let is_latent = original.flags.contains(FunctionFlags::LATENT);
            if own.flags.contains(FunctionFlags::LATENT) != is_latent {
                let word = if is_latent {
                    "latent, so this must be too"
                } else {
                    "not latent, so this cannot be"
                };
                return self.fail(mistake!(name.span, "`{qualified}` is {word}"));
            }
            if !own.has_signature_of(original) {
                let hint = format!("it is `{}`", self.registry.signature_text(original_id));
                return self
                    .fail(mistake!(name.span, "this does not match `{qualified}`").hint(hint));
            }
            if own.flags.contains(FunctionFlags::EVENT) != is_event {
                let keyword = if is_event { "event" } else { "function" };
                return self.fail(mistake!(
                    name.span,
                    "`{qualified}` is overridden with `override {keyword}`"
                ));
            }
            if original.flags.contains(FunctionFlags::PURE)
                && !own.flags.contains(FunctionFlags::PURE)
            {
                return self.fail(
                    mistake!(name.span, "`{qualified}` is pure, so this must be too")
                        .hint("write `override pure function`"),
                );
            }
            let defaults: Vec<_> =
                original.parameters.iter().map(|parameter| parameter.default.clone()).collect();
            for (parameter, inherited) in self.registry[id].parameters.iter_mut().zip(defaults) {
                parameter.default = parameter.default.take().or(inherited);
            }
        }
        Ok(())
    }

    pub(super) fn check_creatable(&mut self, class: ClassId, span: Span) -> Checked<()> {
        let definition = &self.registry[class];
        let sort = if definition.is_interface() { "an interface" } else { "abstract" };
        if definition.is_concrete() {
            return Ok(());
        }
        self.fail(mistake!(span, "`{}` is {sort}, and cannot be created", definition.info.name))
    }

    pub(super) fn check_sound(&self, member: Member) -> Checked<()> {
        if self.findings.broken_members.contains(&member) { Err(Reported) } else { Ok(()) }
    }
}
