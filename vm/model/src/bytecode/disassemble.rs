//! Bytecode as text.
//!
//! It is for people, and nothing reads it back. An instruction prints from its list of operands, so
//! a new one needs nothing here unless it has a new kind of operand.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use super::{
    Bytecode, Comparison, Condition, ContainerOperation, Dispatch, FloatOperation, IntOperation,
    Label, Operand, Part, Place, PlaceRoot, Register, Step, UnaryOperation,
};
use crate::fault::FaultKind;
use crate::registry::Lambda;
use crate::registry::Registry;
use crate::types::{ClassId, FunctionId, PropertyId, Type};
use crate::value::Value;

/// A function's signature, registers, instructions with their source lines, and handlers.
pub fn disassemble(registry: &Registry, function: FunctionId, code: &Bytecode) -> String {
    let listing = Listing { registry };
    let owner = registry[function].owner.map(|owner| format!("{}.", registry[owner].info.name));
    let signature = registry.signature_text(function);
    let mut text =
        format!("function {}{signature}    // {}\n", owner.unwrap_or_default(), code.file);
    let mut line = |line: String| writeln!(text, "{}", line.trim_end()).unwrap_or_default();

    let mut names = vec![Vec::new(); code.registers.len()];
    for local in &code.locals {
        names[local.register.index()].push(local.name.as_str());
    }
    for (index, (ty, names)) in code.registers.iter().zip(&names).enumerate() {
        let register = format!("r{index}: {}", registry.type_name(ty));
        line(format!("    {register:<24} {}", names.join(", ")));
    }
    for (position, instruction) in code.instructions.iter().enumerate() {
        let mut operands = instruction.show_operands(&listing);
        operands.retain(|operand| !operand.is_empty());
        let name = instruction.name();
        let operands = operands.join(" ");
        line(format!(
            "  {position:>4}  {name:<10} {operands:<40} // line {}",
            code.positions[position].0
        ));
    }
    for handler in &code.handlers {
        line(format!("    faults in {:?} go to @{}", handler.range, handler.target.0));
    }
    text
}

pub(super) struct Listing<'a> {
    registry: &'a Registry,
}

/// An operand as text.
pub(super) trait Show {
    fn show(&self, listing: &Listing<'_>) -> String;
}

macro_rules! show_by_debug {
    ($($ty:ty),*) => {$(
        impl Show for $ty {
            fn show(&self, _: &Listing<'_>) -> String {
                format!("{self:?}")
            }
        }
    )*};
}

show_by_debug!(
    bool,
    u32,
    IntOperation,
    super::GeometryOperation,
    FloatOperation,
    UnaryOperation,
    ContainerOperation,
    FaultKind
);

impl Show for Register {
    fn show(&self, _: &Listing<'_>) -> String {
        format!("r{}", self.0)
    }
}

impl Show for Label {
    fn show(&self, _: &Listing<'_>) -> String {
        format!("@{}", self.0)
    }
}

impl Show for Dispatch {
    fn show(&self, _: &Listing<'_>) -> String {
        if *self == Self::Direct { "directly" } else { "" }.to_owned()
    }
}

impl Show for Type {
    fn show(&self, listing: &Listing<'_>) -> String {
        listing.registry.type_name(self)
    }
}

impl Show for ClassId {
    fn show(&self, listing: &Listing<'_>) -> String {
        listing.registry[*self].info.name.to_string()
    }
}

impl Show for PropertyId {
    fn show(&self, listing: &Listing<'_>) -> String {
        listing.registry[*self].field.info.name.to_string()
    }
}

impl Show for FunctionId {
    fn show(&self, listing: &Listing<'_>) -> String {
        listing.registry.qualified_name(*self)
    }
}

impl<T: Debug> Show for Operand<T> {
    fn show(&self, listing: &Listing<'_>) -> String {
        match self {
            Self::Register(register) => register.show(listing),
            Self::Constant(constant) => format!("{constant:?}"),
        }
    }
}

impl<T: Show> Show for Option<T> {
    fn show(&self, listing: &Listing<'_>) -> String {
        self.as_ref().map(|operand| operand.show(listing)).unwrap_or_default()
    }
}

impl<T: Show> Show for Box<[T]> {
    fn show(&self, listing: &Listing<'_>) -> String {
        format!("({})", self.iter().map(|it| it.show(listing)).collect::<Vec<_>>().join(", "))
    }
}

impl Show for Arc<Value> {
    fn show(&self, listing: &Listing<'_>) -> String {
        match &**self {
            Value::Bool(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Float(value) => format!("{value:?}"),
            Value::String(text) => format!("{text:?}"),
            Value::Name(name) => format!("{name:?}"),
            Value::Enum(entry) => entry.to_string(),
            Value::Delegate(delegate) => {
                let name = delegate.name.split(Lambda::MARK).next().unwrap_or_default().trim_end();
                if delegate.bound.is_empty() {
                    name.to_owned()
                } else {
                    format!("{name}.With(…)")
                }
            }
            Value::Class(class) => listing
                .registry
                .class_of_handle(*class)
                .map(|id| id.show(listing))
                .unwrap_or_default(),
            Value::Array(items) | Value::Set(items) => format!("[{} elements]", items.len()),
            Value::Map(entries) => format!("[{} entries]", entries.len()),
            other => format!("{other:?}"),
        }
    }
}

impl Show for Condition {
    fn show(&self, listing: &Listing<'_>) -> String {
        let compare = |comparison: &Comparison, left: &Register, right: &dyn Show| {
            let sign = match comparison {
                Comparison::Equal => "==",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
            };
            format!("({} {sign} {})", left.show(listing), right.show(listing))
        };
        match self {
            Self::Set(source) => source.show(listing),
            Self::Int(comparison, left, right) => compare(comparison, left, right),
            Self::Float(comparison, left, right) => compare(comparison, left, right),
            Self::Same(left, right) => compare(&Comparison::Equal, left, right),
            Self::Valid(object) => format!("IsValid({})", object.show(listing)),
            Self::Is(source, class) => {
                format!("({} is {})", source.show(listing), class.show(listing))
            }
        }
    }
}

impl Show for Place {
    fn show(&self, listing: &Listing<'_>) -> String {
        let root = match self.root {
            PlaceRoot::Register(register) => register.show(listing),
            PlaceRoot::Property(object, property) => {
                format!("{}.{}", object.show(listing), property.show(listing))
            }
        };
        self.steps.iter().fold(root, |path, step| match step {
            Step::Field(index) => format!("{path}.{index}"),
            Step::Index(register) | Step::Key(register) => {
                format!("{path}[{}]", register.show(listing))
            }
        })
    }
}

impl Show for Part {
    fn show(&self, listing: &Listing<'_>) -> String {
        match self {
            Self::Text(text) => format!("{text:?}"),
            Self::Value(register, _) => register.show(listing),
            Self::Padded(part, padding) => {
                format!("{}:{:?} {}", part.show(listing), padding.alignment, padding.width)
            }
            Self::Decimals(register, decimals) => format!("{}:.{decimals}", register.show(listing)),
        }
    }
}
