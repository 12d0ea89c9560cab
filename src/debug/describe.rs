//! Values as an editor lists them: a line of text for each, and the parts that it opens into.
//!
//! The text is what `Print` would write, cut short. It is made from copies, so it costs the scripts nothing.

use std::fmt::Write;

use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::Type;

use crate::{Name, Runtime, Value};

/// How long the text of a struct or a container may get. A string on its own is whole.
pub const LONGEST_SUMMARY: usize = 160;

/// A value with its type. An optional that has a value is that value.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub registry: &'a Registry,
    pub ty: &'a Type,
    pub value: &'a Value,
}

/// What a part is known by within its whole.
pub enum Key<'a> {
    Field(&'a Name),
    Index(usize),
    Entry(Typed<'a>),
}

impl<'a> Typed<'a> {
    fn inner_type(self) -> &'a Type {
        self.registry.inside_optional(self.ty).unwrap_or(self.ty)
    }

    /// How many elements it has, if it is a container.
    pub fn length(self) -> Option<usize> {
        match self.value {
            Value::Array(elements) | Value::Set(elements) => Some(elements.len()),
            Value::Map(entries) => Some(entries.len()),
            _ => None,
        }
    }

    fn declared_fields(self) -> &'a [Field] {
        let Self { registry, value, .. } = self;
        let id = match (value, self.inner_type()) {
            (Value::Variant(entry, _), ty) => registry
                .enum_of(ty)
                .and_then(|id| registry.payload(id, registry[id].number(entry)))
                .map(|it| it.id),
            (Value::Struct(_), Type::Struct(id)) => Some(*id),
            _ => None,
        };
        id.map_or(&[], |id| &registry[id].fields)
    }

    /// Its field or its element at a position.
    pub fn part(self, position: usize) -> Option<(Key<'a>, Self)> {
        let typed = |ty, value| Self { registry: self.registry, ty, value };
        match (self.value, self.inner_type()) {
            (Value::Array(all) | Value::Set(all), Type::Array(ty) | Type::Set(ty)) => {
                Some((Key::Index(position), typed(ty, all.get(position)?)))
            }
            (Value::Map(entries), Type::Map(types)) => entries
                .get(position)
                .map(|(key, value)| (Key::Entry(typed(&types.0, key)), typed(&types.1, value))),
            _ => {
                let field =
                    self.declared_fields().iter().filter(|it| !it.is_hidden()).nth(position)?;
                Some((
                    Key::Field(&field.info.name),
                    typed(&field.ty, self.value.field(&field.info.name)?),
                ))
            }
        }
    }

    pub fn summary(self, runtime: &Runtime) -> String {
        self.text(
            runtime,
            if matches!(self.value, Value::String(_)) { usize::MAX } else { LONGEST_SUMMARY },
        )
    }

    /// Parts that would begin after `longest` bytes are left out.
    pub fn text(self, runtime: &Runtime, longest: usize) -> String {
        let mut text = String::new();
        self.write(runtime, &mut text, longest);
        text
    }

    fn write(self, runtime: &Runtime, text: &mut String, longest: usize) {
        let registry = self.registry;
        _ = match (self.value, self.inner_type()) {
            (Value::Bool(value), _) => write!(text, "{value}"),
            (Value::Int(value), _) => write!(text, "{value}"),
            (Value::Float(value), _) => write!(text, "{value:?}"),
            (Value::String(value), _) => return quote(value, text, longest),
            (Value::Name(value), _) => return quote(value, text, longest),
            (Value::Enum(entry), _) => text.write_str(entry),
            (Value::Object(object), _) => {
                text.write_str(&runtime.name_of(*object).unwrap_or_else(|_| "destroyed".to_owned()))
            }
            (Value::Class(class), _) if let Ok(id) = registry.class_of_handle(*class) => {
                text.write_str(&registry[id].info.name)
            }
            (Value::Delegate(delegate), _)
                if let Ok(id) = registry.function_of_delegate(delegate) =>
            {
                text.write_str(&registry.qualified_name(id))
            }
            (Value::Struct(_), Type::Struct(id)) if let Some(describe) = registry[*id].describe => {
                write!(text, "{}({})", registry[*id].info.name, describe(self.value))
            }
            (Value::Struct(_), Type::Struct(id)) => {
                return self.write_parts(
                    &registry[*id].info.name,
                    ['(', ')'],
                    runtime,
                    text,
                    longest,
                );
            }
            (Value::Variant(entry, _), _) => {
                return self.write_parts(entry, ['(', ')'], runtime, text, longest);
            }
            (Value::Array(_) | Value::Set(_) | Value::Map(_), _) => {
                return self.write_parts("", ['[', ']'], runtime, text, longest);
            }
            _ => text.write_str("none"),
        };
    }

    fn write_parts(
        self,
        head: &str,
        [open, close]: [char; 2],
        runtime: &Runtime,
        text: &mut String,
        longest: usize,
    ) {
        text.push_str(head);
        text.push(open);
        for (position, (key, part)) in (0..).map_while(|position| self.part(position)).enumerate() {
            text.push_str(if position == 0 { "" } else { ", " });
            if text.len() > longest {
                text.push('…');
                text.extend(self.length().map(|length| format!(" {length} in all")));
                break;
            }
            match key {
                Key::Field(name) => text.extend([name, ": "]),
                Key::Entry(key) => text.extend([&key.text(runtime, longest), ": "]),
                Key::Index(_) => {}
            }
            part.write(runtime, text, longest);
        }
        text.push(close);
    }
}

/// As a literal of the language, if it is short enough.
fn quote(value: &str, text: &mut String, longest: usize) {
    let shown = &value[..value.floor_char_boundary(longest)];
    text.push('"');
    for letter in shown.chars() {
        match letter {
            '\\' | '"' | '{' | '}' => text.extend(['\\', letter]),
            '\n' | '\r' | '\t' => text.extend(letter.escape_default()),
            _ if letter.is_control() => text.extend(letter.escape_unicode()),
            _ => text.push(letter),
        }
    }
    text.push_str(if shown.len() < value.len() { "…\"" } else { "\"" });
}
