//! Checks doc comments, attributes and modifiers.
//!
//! The grammar takes any of them on any declaration, so that a misplaced one gets a message that
//! says why, and not a syntax error.

use std::sync::Arc;

use bpvm_model::registry::{Info, PropertyFlags};

use super::natives::native_attribute;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::outline::{STORED_AS, is_integer_type};
use crate::syntax::tree::{
    Argument, Attribute, DeclarationKind, Expression, Identifier, Modifier, TextPart,
};

const ATTRIBUTES: [&str; 11] = [
    "Category",
    "Client",
    "Config",
    "Meta",
    "Multicast",
    "ReadOnly",
    "RenamedFrom",
    "Replicated",
    "Server",
    "Transient",
    "Unreliable",
];

impl<'a> Checker<'a> {
    /// The name alone, as for a parameter.
    pub(super) fn info(&self, name: Identifier<'_>) -> Info {
        let file = self.files.at(name.span);
        Info {
            name: name.text.into(),
            module: self.native_module(name.span).unwrap_or_else(|| file.module.clone()),
            is_native: self.is_declaring(),
            origin: file.name.clone(),
            mod_name: file.mod_name.cloned(),
            load: self.load_at(name.span),
            ..Info::default()
        }
    }

    /// A declaration's name and metadata, and the flags that its attributes set.
    pub(super) fn describe(&mut self, declaration: Declared<'a>) -> (Info, PropertyFlags) {
        let mut info = self.info(declaration.name);
        let mut flags = PropertyFlags::empty();
        let docs =
            &self.tree.docs[self.tree.docs.partition_point(|(at, _)| *at < declaration.start)..];
        let lines = docs.iter().take_while(|(at, _)| *at <= declaration.name.span.start);
        let lines: Vec<_> =
            lines.map(|(_, line)| line.strip_prefix(' ').unwrap_or(line).trim_end()).collect();
        if !lines.is_empty() {
            info.metadata.push(("Tooltip".into(), lines.join("\n").trim().into()));
        }
        let is_variable = matches!(declaration.kind, DeclarationKind::Variable(..));
        let is_global = self.tree.items.as_ptr_range().contains(&std::ptr::from_ref(declaration));
        for attribute in &declaration.attributes {
            if self.apply_network(attribute, declaration, &mut info, &mut flags).is_some() {
                continue;
            }
            let native = native_attribute(attribute.name.text, &declaration.kind, is_global);
            _ = match native.filter(|_| self.is_declaring()) {
                Some(usage) => self.apply_native(attribute, usage, &mut info, &mut flags),
                None => self.apply(attribute, is_variable, &mut info, &mut flags),
            };
        }
        (info, flags)
    }

    /// Checks an attribute of declaration files. Most are read where they matter.
    fn apply_native(
        &mut self,
        attribute: &Attribute<'_>,
        (place, is_in_place, takes_word): (&str, bool, bool),
        info: &mut Info,
        flags: &mut PropertyFlags,
    ) -> Checked<()> {
        let Identifier { text: name, span } = attribute.name;
        match (name, self.word_of(attribute)) {
            _ if !is_in_place => return self.fail(mistake!(span, "`@{name}` goes on {place}")),
            (_, None) if takes_word => {
                return self.fail(mistake!(span, "`@{name}` takes one string"));
            }
            _ if !takes_word && !attribute.arguments.is_empty() => {
                return self.fail(mistake!(span, "`@{name}` takes no arguments"));
            }
            ("Stored", Some(Identifier { text, span })) if !is_integer_type(text) => {
                return self.fail(mistake!(span, "`{text}` is not a narrow integer, such as `u8`"));
            }
            ("Stored", Some(integer)) => {
                info.metadata.push((STORED_AS.into(), integer.text.into()))
            }
            ("Hidden", _) => *flags |= PropertyFlags::HIDDEN,
            ("AnnouncesDestruction", _) => *flags |= PropertyFlags::ANNOUNCES_DESTRUCTION,
            _ => {}
        }
        Ok(())
    }

    /// An attribute's one string, as it is written.
    pub(super) fn word_of(&self, attribute: &Attribute<'_>) -> Option<Identifier<'a>> {
        let [Argument { name: None, value, .. }] = attribute.arguments[..] else { return None };
        match &self.tree[value].kind {
            Expression::Text(parts) if let [TextPart::Literal(text)] = parts[..] => Some(text),
            _ => None,
        }
    }

    pub(super) fn attribute_word(
        &self,
        declaration: Declared<'_>,
        name: &str,
    ) -> Option<Identifier<'a>> {
        self.word_of(declaration.attributes.iter().find(|it| it.name.text == name)?)
    }

    fn apply(
        &mut self,
        attribute: &Attribute<'_>,
        is_variable: bool,
        info: &mut Info,
        flags: &mut PropertyFlags,
    ) -> Checked<()> {
        let Identifier { text: name, span } = attribute.name;
        match (name, &attribute.arguments[..]) {
            ("ReadOnly" | "Transient" | "Config", _) if !is_variable => {
                return self.fail(mistake!(span, "`@{name}` goes on a `var`"));
            }
            ("ReadOnly", []) => *flags |= PropertyFlags::READ_ONLY,
            ("Config", []) => *flags |= PropertyFlags::CONFIG,
            ("Transient", []) => *flags |= PropertyFlags::TRANSIENT,
            ("ReadOnly" | "Transient" | "Config", _) => {
                return self.fail(mistake!(span, "`@{name}` takes no arguments"));
            }
            ("Category" | "RenamedFrom", [argument @ Argument { name: None, .. }]) => {
                info.metadata.push((name.into(), self.attribute_text(argument)?));
            }
            ("Category" | "RenamedFrom", _) => {
                return self.fail(
                    mistake!(span, "`@{name}` takes one string")
                        .hint(format!("write `@{name}(\"…\")`")),
                );
            }
            ("Meta", arguments)
                if !arguments.is_empty() && arguments.iter().all(|it| it.name.is_some()) =>
            {
                for (key, argument) in
                    arguments.iter().filter_map(|argument| Some((argument.name?, argument)))
                {
                    info.metadata.push((key.text.into(), self.attribute_text(argument)?));
                }
            }
            ("Meta", _) => {
                return self.fail(
                    mistake!(span, "`@Meta` takes named strings")
                        .hint("write `@Meta(Key: \"value\")`"),
                );
            }
            _ => {
                return self.fail(
                    mistake!(span, "there is no attribute `@{name}`").suggest(name, ATTRIBUTES),
                );
            }
        }
        Ok(())
    }

    fn attribute_text(&mut self, argument: &Argument<'_>) -> Checked<Arc<str>> {
        let node = &self.tree[argument.value];
        match &node.kind {
            Expression::Text(parts) if parts.is_empty() => Ok("".into()),
            Expression::Text(parts) if let [TextPart::Literal(text)] = parts[..] => {
                self.unescape(text).map(Arc::from)
            }
            _ => self.fail(mistake!(node.span, "an attribute takes plain strings")),
        }
    }

    /// Checks that a declaration has only these modifiers, each once and in order.
    pub(super) fn allow_modifiers(&mut self, declaration: Declared<'_>, allowed: &[Modifier]) {
        let rank = |modifier| match modifier {
            Modifier::Private | Modifier::Protected => 1,
            Modifier::Abstract | Modifier::Override | Modifier::Static => 2,
            Modifier::Pure | Modifier::Latent => 3,
            Modifier::Ref => 4,
        };
        let mut last = 0;
        for &(modifier, span) in &declaration.modifiers {
            let word = self.files.text(span);
            if !allowed.contains(&modifier) {
                let mistake = mistake!(span, "`{}` cannot be `{word}`", declaration.name.text);
                self.report(match (modifier, &declaration.kind) {
                    (Modifier::Static, DeclarationKind::Variable(..)) => {
                        mistake.hint("state that all share belongs in a `Subsystem`")
                    }
                    (Modifier::Ref, _) => mistake
                        .hint("`ref` is for a function of a struct or an enum that changes `self`"),
                    _ => mistake,
                });
            } else if rank(modifier) <= last {
                let order = "the order is `private` or `protected`, then `abstract`, `override` or `static`, then `pure` or `latent`, then `ref`";
                self.report(mistake!(span, "`{word}` is out of place").hint(order));
            }
            last = rank(modifier);
        }
    }
}
