//! Bounds on what a little text can make the compiler copy. Without them, each of forty lines could
//! double the last. Each is a fixed amount, and one more for each byte of source.

use bpvm_model::Value;

/// Values, or bytes of text by the eight, that are copied out of constants and defaults.
pub const COPIED_VALUES: usize = 4 << 20;
/// Instructions, and the values in them.
pub const CODE: usize = 1 << 20;

pub struct Budget(usize);

impl Budget {
    pub fn new(fixed: usize, source_bytes: usize) -> Self {
        Self(fixed + source_bytes)
    }

    pub fn spend(&mut self, amount: usize) {
        self.0 = self.0.saturating_sub(amount);
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }
}

pub fn weight(value: &Value) -> usize {
    1 + bpvm_model::with_stack(|| match value {
        Value::String(text) => text.len() / 8,
        Value::Name(name) => name.len() / 8,
        Value::Array(items) | Value::Set(items) => items.iter().map(weight).sum(),
        Value::Map(entries) => entries.iter().map(|(key, value)| weight(key) + weight(value)).sum(),
        Value::Delegate(delegate) => delegate.bound.iter().map(weight).sum(),
        Value::Struct(fields) | Value::Variant(_, fields) => {
            fields.iter().map(|(_, value)| weight(value)).sum()
        }

        _ => 0,
    })
}

/// How deeply a constant nests. Only delegates let that exceed the depth of its type.
pub fn nesting(value: &Value) -> usize {
    let deepest = bpvm_model::with_stack(|| match value {
        Value::Array(items) | Value::Set(items) => items.iter().map(nesting).max(),
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| nesting(key).max(nesting(value))).max()
        }
        Value::Struct(fields) | Value::Variant(_, fields) => {
            fields.iter().map(|(_, value)| nesting(value)).max()
        }
        Value::Delegate(delegate) => delegate.bound.iter().map(nesting).max(),
        _ => None,
    });
    deepest.map_or(0, |depth| depth + 1)
}
