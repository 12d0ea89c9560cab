//! The attributes for multiplayer: `@Replicated`, the remote events', and `@Clients`.
//!
//! This reads them. What they demand of a declaration is the registry's to say, since Rust classes have the same rules.

use bpvm_model::registry::{FunctionFlags, Info, Member, NOTIFY_KEY, PRECISION_KEY, PropertyFlags};

use super::natives::has_attribute;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::syntax::tree::{Argument, Attribute, DeclarationKind, Expression, Identifier};

pub const REMOTE_ATTRIBUTES: [(&str, FunctionFlags); 4] = [
    ("Server", FunctionFlags::SERVER),
    ("Client", FunctionFlags::CLIENT),
    ("Multicast", FunctionFlags::MULTICAST),
    ("Unreliable", FunctionFlags::UNRELIABLE),
];

/// What `To` may be.
pub const AUDIENCES: [(&str, PropertyFlags); 4] = [
    ("Everyone", PropertyFlags::empty()),
    ("Owner", PropertyFlags::TO_OWNER),
    ("Others", PropertyFlags::TO_OTHERS),
    ("Initial", PropertyFlags::TO_INITIAL),
];

/// Each is a VM of its own.
const MOST_TEST_CLIENTS: usize = 64;

pub(super) fn remote_flags(declaration: Declared<'_>) -> FunctionFlags {
    REMOTE_ATTRIBUTES
        .iter()
        .filter(|(name, _)| has_attribute(declaration, name))
        .map(|(_, flag)| *flag)
        .collect()
}

impl<'a> Checker<'a> {
    /// `None` if the attribute is not one of these.
    pub(super) fn apply_network(
        &mut self,
        attribute: &Attribute<'_>,
        declaration: Declared<'a>,
        info: &mut Info,
        flags: &mut PropertyFlags,
    ) -> Option<Checked<()>> {
        let Identifier { text: name, span } = attribute.name;
        let is_remote = REMOTE_ATTRIBUTES.iter().any(|(other, _)| *other == name);
        let problem = match (name, &declaration.kind) {
            ("Replicated", DeclarationKind::Variable(..))
                if self.is_in_class(declaration) && !flags.contains(PropertyFlags::REPLICATED) =>
            {
                *flags |= PropertyFlags::REPLICATED;
                return Some(self.read_replicated(&attribute.arguments, info, flags));
            }
            ("Replicated", _) => "goes once on a `var` of an actor or of its component",
            ("Clients", DeclarationKind::Test(_)) => return Some(Ok(())),
            ("Clients", _) => "goes on a `test`",
            _ if !is_remote => return None,
            _ if !attribute.arguments.is_empty() => "takes no arguments",
            (_, DeclarationKind::Function(function))
                if function.is_event && self.is_in_class(declaration) =>
            {
                return Some(Ok(()));
            }
            _ => "goes on an `event` of an actor or of its component",
        };
        Some(self.fail(mistake!(span, "`@{name}` {problem}")))
    }

    fn is_in_class(&self, declaration: Declared<'a>) -> bool {
        // The items are in the order of the text.
        let items = &self.tree.items;
        let around = items[..items.partition_point(|item| item.start <= declaration.start)].last();
        around.is_some_and(|item| {
            matches!(item.kind, DeclarationKind::Class { .. }) && !std::ptr::eq(item, declaration)
        })
    }

    fn read_replicated(
        &mut self,
        arguments: &[Argument<'_>],
        info: &mut Info,
        flags: &mut PropertyFlags,
    ) -> Checked<()> {
        const KEYS: [&str; 3] = ["Notify", "To", "Precision"];
        for (position, argument) in arguments.iter().enumerate() {
            let value = &self.tree[argument.value];
            let Some(Identifier { text: key, span }) = argument.name else {
                let hint = "write `@Replicated(Notify: OnChanged, To: Owner, Precision: 0.01)`, or some of those";
                return self
                    .fail(mistake!(value.span, "`@Replicated` takes named arguments").hint(hint));
            };
            if arguments[..position].iter().any(|it| it.name.is_some_and(|it| it.text == key)) {
                return self.fail(mistake!(span, "`{key}` is given twice"));
            }
            match (key, &value.kind) {
                ("Notify", Expression::Name(name)) => {
                    info.metadata.push((NOTIFY_KEY.into(), (*name).into()))
                }
                ("Notify", _) => {
                    return self.fail(mistake!(
                        value.span,
                        "`Notify` takes the name of a function or an event"
                    ));
                }
                ("To", Expression::Name(name))
                    if let Some((_, flag)) = AUDIENCES.iter().find(|it| it.0 == *name) =>
                {
                    *flags |= *flag
                }
                ("To", _) => {
                    return self.fail(mistake!(
                        value.span,
                        "`To` takes `Everyone`, `Owner`, `Others` or `Initial`"
                    ));
                }
                ("Precision", Expression::Float(digits) | Expression::Int(digits)) => {
                    info.metadata.push((PRECISION_KEY.into(), digits.replace('_', "").into()))
                }
                ("Precision", _) => {
                    return self.fail(mistake!(
                        value.span,
                        "`Precision` takes a number above zero, such as 0.01"
                    ));
                }
                _ => {
                    return self
                        .fail(mistake!(span, "`@Replicated` has no `{key}`").suggest(key, KEYS));
                }
            }
        }
        Ok(())
    }

    /// Comes once the types and the overrides of a class's members are known.
    pub(super) fn check_network_member(
        &mut self,
        member: Member,
        declaration: Declared<'a>,
    ) -> Checked<()> {
        self.check_sound(member)?;
        let outcome = match member {
            Member::Property(id) => {
                self.registry
                    .notify_of(id)
                    .map_or(Ok(()), |notify| self.check_sound(Member::Function(notify)))?;
                let outcome = self.registry.check_replicated(id);
                if outcome.is_ok() && !self.is_declaring() {
                    self.registry.add_last_notified(id);
                }
                outcome
            }
            Member::Function(id) => {
                self.registry.inherit_remote_flags(id);
                self.registry.check_remote(id)
            }
            Member::Constant(_) => Ok(()),
        };
        outcome.or_else(|problem| self.fail(mistake!(declaration.name.span, "{problem}")))
    }

    /// How many clients a test has.
    pub(super) fn clients_of_test(&mut self, test: Declared<'a>) -> Checked<usize> {
        let Some(attribute) = test.attributes.iter().find(|it| it.name.text == "Clients") else {
            return Ok(0);
        };
        if let [Argument { name: None, value, .. }] = attribute.arguments[..]
            && let Expression::Int(digits) = self.tree[value].kind
            && let Ok(count @ ..=MOST_TEST_CLIENTS) = digits.parse()
        {
            return Ok(count);
        }
        self.fail(mistake!(
            attribute.name.span,
            "`@Clients` takes one number, of at most {MOST_TEST_CLIENTS}"
        ))
    }
}
