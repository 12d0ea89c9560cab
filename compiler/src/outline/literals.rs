//! Spells values as the constants that give them.
//!
//! A declaration file is compiled again, so this has to be valid source, which a value's printed
//! form is not.

use std::fmt::Write;

use bpvm_model::Value;
use bpvm_model::registry::Field;
use bpvm_model::types::Type;

use super::Outline;

/// A string literal.
pub(crate) fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for letter in text.chars() {
        match letter {
            '\n' => literal.push_str("\\n"),
            '\t' => literal.push_str("\\t"),
            '\\' | '"' | '{' | '}' => literal.extend(['\\', letter]),
            _ if letter.is_control() => _ = write!(literal, "\\u{{{:X}}}", u32::from(letter)),
            _ => literal.push(letter),
        }
    }
    literal + "\""
}

impl Outline {
    /// No constant gives an object or a handle, so these come out as their types' defaults. A lambda
    /// is only hinted at, and no declaration file has one.
    pub(super) fn literal(&self, value: &Value, ty: &Type) -> String {
        let ty = self.registry.inside_optional(ty).unwrap_or(ty);
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        bpvm_model::with_stack(|| match (value, ty) {
            (Value::Bool(truth), _) => truth.to_string(),
            (Value::Int(number), _) => number.to_string(),
            (Value::Float(number), _) if number.is_nan() => "0.0 / 0.0".to_owned(),
            (Value::Float(number), _) if number.is_infinite() => {
                format!("{:?} / 0.0", number.signum())
            }
            (Value::Float(number), _) => format!("{number:?}"),
            (Value::String(text), _) => quoted(text),
            (Value::Name(name), _) => quoted(name),
            (Value::Enum(entry), _) => format!("{}.{entry}", self.registry.type_name(ty)),
            (Value::Variant(entry, _), _) => {
                let payload = self
                    .registry
                    .enum_of(ty)
                    .and_then(|id| self.registry.payload(id, self.registry[id].number(entry)));
                let given: Vec<_> = payload
                    .iter()
                    .flat_map(|it| &self.registry[it.id].fields)
                    .filter_map(|it| self.argument(value, it))
                    .collect();
                format!("{}.{entry}({})", self.registry.type_name(ty), given.join(", "))
            }
            (Value::Delegate(delegate), _)
                if let Ok(id) = self.registry.function_of_delegate(delegate)
                    && self.registry[id].owner.is_none() =>
            {
                let function = &self.registry[id];
                let fixed: Vec<_> = delegate
                    .bound
                    .iter()
                    .zip(&function.parameters)
                    .map(|(value, it)| self.literal(value, &it.ty))
                    .collect();
                match fixed[..] {
                    _ if function.lambda.is_some() => "… => …".to_owned(),
                    [] => self.registry.qualified_name(id),
                    _ => format!("{}.With({})", self.registry.qualified_name(id), fixed.join(", ")),
                }
            }
            (Value::Struct(_), Type::Struct(id)) => {
                let fields = &self.registry[*id].fields;
                let fields = if fields.iter().any(Field::is_hidden) { &[] } else { &fields[..] };
                let given: Vec<_> =
                    fields.iter().filter_map(|it| self.argument(value, it)).collect();
                format!("{}({})", self.registry.type_name(ty), given.join(", "))
            }
            (
                Value::Array(items) | Value::Set(items),
                Type::Array(element) | Type::Set(element),
            ) => list(items.iter().map(|item| self.literal(item, element)).collect()),
            (Value::Map(entries), Type::Map(types)) => {
                let entry = |(key, value): &(Value, Value)| {
                    format!("{}: {}", self.literal(key, &types.0), self.literal(value, &types.1))
                };
                list(entries.iter().map(entry).collect())
            }
            (Value::Class(class), _) if let Ok(id) = self.registry.class_of_handle(*class) => {
                self.registry[id].info.name.to_string()
            }
            _ => "none".to_owned(),
        })
    }

    /// `Field: value`, unless that is the field's default.
    fn argument(&self, whole: &Value, field: &Field) -> Option<String> {
        let value = whole.field(&field.info.name)?;
        let usual = self.registry.initial_value(field);
        (*value != usual)
            .then(|| format!("{}: {}", field.info.name, self.literal(value, &field.ty)))
    }
}
