//! The printed form of every value, and the `Format` instruction.
//!
//! A value may share its parts, and so print far longer than it is. Printing therefore counts
//! steps, and checks the heap limit as the text grows.

use std::fmt::Write;
use std::ops::Range;

use bpvm_model::bytecode::{Part, Register};
use bpvm_model::error::Result;
use bpvm_model::registry::MAX_NESTING;
use bpvm_model::registry::Registry;
use bpvm_model::types::{Slot, Type};
use bpvm_platform::with_stack;
use smallvec::SmallVec;

use super::Machine;
use crate::heap::Unpacked;
use crate::heap::{DelegateRef, ObjectRef, ShortText, ValueRef, join_text, new_text, text_steps};
use crate::image::{CellLayout, Linked, LinkedClass};

/// How much of a value a fault's message shows.
const LONGEST_DESCRIPTION: usize = 200;
/// A larger scratch buffer is not kept between uses.
const LARGEST_SCRATCH: usize = 4096;

const SQUARE: [char; 2] = ['[', ']'];
const ROUND: [char; 2] = ['(', ')'];

enum Piece<'a> {
    Text(&'a str),
    Printed(Range<usize>),
}

/// Joins text and ints in a buffer, if they fit and there is nothing else.
#[inline(always)]
fn format_briefly<'a>(
    parts: &'a [Part],
    operand: impl Fn(Register, &'a Type) -> ValueRef<'a>,
    buffer: &mut ShortText,
) -> Option<()> {
    let mut digits = itoa::Buffer::new();
    for part in parts {
        buffer.push(match part {
            Part::Text(text) => text,
            Part::Value(register, ty @ (Type::String | Type::Name)) => {
                operand(*register, ty).text()
            }
            Part::Value(register, ty @ Type::Int) => {
                digits.format(operand(*register, ty).bits() as i64)
            }
            _ => return None,
        })?;
    }
    Some(())
}

impl Machine {
    /// Gives a string or a name, with one count for the caller. `operand` gives a register's value.
    pub(super) fn format<'a>(
        &mut self,
        parts: &'a [Part],
        operand: impl Fn(Register, &'a Type) -> ValueRef<'a> + Copy,
        layout: Linked<CellLayout>,
    ) -> Result<Slot> {
        let mut buffer = ShortText::new();
        match format_briefly(parts, operand, &mut buffer) {
            Some(()) => new_text(self, layout, buffer.as_str()),
            None => self.format_in_pieces(parts, operand, layout),
        }
    }

    /// The same for a few ints and texts, unless that could collect or fault, or is empty.
    #[inline(always)]
    pub(super) fn format_quickly<'a>(
        &mut self,
        parts: &'a [Part],
        operand: impl Fn(Register, &'a Type) -> ValueRef<'a>,
        layout: Linked<CellLayout>,
    ) -> Option<Slot> {
        let mut buffer = ShortText::new();
        format_briefly(parts, operand, &mut buffer)?;
        let text = buffer.as_str();
        let is_safe = !text.is_empty()
            && self.heap.has_room_for(layout.cost(text.len()))
            && self.budget.can_spend(text_steps(text.len()));
        is_safe.then(|| new_text(self, layout, text).ok())?
    }

    #[inline(never)]
    fn format_in_pieces<'a>(
        &mut self,
        parts: &'a [Part],
        operand: impl Fn(Register, &'a Type) -> ValueRef<'a>,
        layout: Linked<CellLayout>,
    ) -> Result<Slot> {
        let mut printer = Printer {
            text: std::mem::take(&mut self.copies.scratch),
            machine: self,
            depth: 0,
            shows_hidden: false,
        };
        let mut pieces = SmallVec::<[Piece<'_>; 8]>::new();
        for part in parts {
            let start = printer.text.len();
            match part {
                Part::Text(text) => pieces.push(Piece::Text(text)),
                Part::Value(register, ty @ (Type::String | Type::Name)) => {
                    pieces.push(Piece::Text(operand(*register, ty).text()))
                }
                _ => printer.part(part, &operand)?,
            }
            if printer.text.len() > start {
                pieces.push(Piece::Printed(start..printer.text.len()));
            }
        }
        let mut printed = printer.text;
        let pieces = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => *text,
            Piece::Printed(range) => &printed[range.clone()],
        });
        let joined = join_text(self, layout, pieces);
        if printed.capacity() <= LARGEST_SCRATCH {
            printed.clear();
            self.copies.scratch = printed;
        }
        joined
    }

    /// A rooted value as `Print` shows it. It has the hidden fields too, without which it could not be
    /// read back.
    pub(crate) fn export(&mut self, value: ValueRef<'_>) -> Result<String> {
        if let Type::String | Type::Name = value.ty() {
            return self.read_value(value)?.to();
        }
        let mut printer =
            Printer { machine: self, text: String::new(), depth: 0, shows_hidden: true };
        printer.value(value)?;
        Ok(printer.text)
    }

    /// A rooted value as a console shows it: as `Print` does, but with text in quotes.
    pub(crate) fn show(&mut self, value: ValueRef<'_>) -> Result<String> {
        let mut printer =
            Printer { machine: self, text: String::new(), depth: 0, shows_hidden: false };
        printer.value(value)?;
        Ok(printer.text)
    }

    /// A map's key for a fault's message, cut short if need be. It neither collects nor faults.
    pub(super) fn describe(&mut self, key: ValueRef<'_>) -> String {
        let mut printer =
            Printer { machine: self, text: String::new(), depth: 0, shows_hidden: false };
        printer.key(key);
        let mut text = printer.text;
        if text.len() > LONGEST_DESCRIPTION {
            text.truncate(text.floor_char_boundary(LONGEST_DESCRIPTION));
            text.push('…');
        }
        text
    }
}

struct Printer<'a> {
    machine: &'a mut Machine,
    text: String,
    depth: usize,
    shows_hidden: bool,
}

impl Printer<'_> {
    fn write(&mut self, text: std::fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        _ = self.text.write_fmt(text);
    }

    /// Checks, before the text grows by `bytes`, that the string that it will become can fit.
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        self.machine.reserve(self.text.len().saturating_add(bytes))?;
        self.machine.charge(1 + text_steps(bytes))
    }

    fn part<'a>(
        &mut self,
        part: &'a Part,
        operand: &impl Fn(Register, &'a Type) -> ValueRef<'a>,
    ) -> Result<()> {
        match part {
            Part::Text(text) => self.text.push_str(text),
            Part::Value(register, ty) => self.whole(operand(*register, ty))?,
            Part::Decimals(register, decimals) => {
                let value = f64::from_bits(operand(*register, &Type::Float).bits());
                let decimals = usize::from(*decimals);
                self.write(format_args!("{value:.decimals$}"));
            }
            Part::Padded(part, padding) => {
                let start = self.text.len();
                self.make_room(padding.width.into())?;
                self.part(part, operand)?;
                padding.apply(&mut self.text, start);
            }
        }
        Ok(())
    }

    /// A value that is no part of another. Text then has no quotes, also in an optional.
    fn whole(&mut self, value: ValueRef<'_>) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        match (value.unpack(registry), value.ty()) {
            (Unpacked::Optional(Some(inner)), _) => self.whole(inner),
            (_, Type::String | Type::Name) => {
                self.make_room(value.text().len())?;
                self.text.push_str(value.text());
                Ok(())
            }
            _ => self.value(value),
        }
    }

    /// Writes what comes before a struct's fields, and gives those. Of an optional, this is only for `none`.
    fn head<'v>(&mut self, registry: &'v Registry, value: ValueRef<'v>) -> Option<ValueRef<'v>> {
        let (name, fields) = match (value.unpack(registry), value.ty()) {
            (Unpacked::Entry(id, number, fields), _) => {
                (registry[id].name_of(number).map_or("", |it| it), fields)
            }
            (Unpacked::Other, Type::Struct(id)) => (&*registry[*id].info.name, Some(value)),
            _ => ("none", None),
        };
        self.text.push_str(name);
        fields
    }

    fn quote(&mut self, text: &str) {
        self.text.push('"');
        for letter in text.chars() {
            match letter {
                '\n' => self.text.push_str("\\n"),
                '\r' => self.text.push_str("\\r"),
                '\t' => self.text.push_str("\\t"),
                '\\' | '"' | '{' | '}' => self.text.extend(['\\', letter]),
                _ if letter.is_control() => {
                    self.write(format_args!("\\u{{{:X}}}", u32::from(letter)))
                }
                _ => self.text.push(letter),
            }
        }
        self.text.push('"');
    }

    fn key(&mut self, value: ValueRef<'_>) {
        let registry = &self.machine.linked_image().registry;
        match value.ty() {
            _ if self.text.len() > LONGEST_DESCRIPTION => {}
            Type::String | Type::Name => {
                let text = value.text();
                self.quote(&text[..text.floor_char_boundary(LONGEST_DESCRIPTION + 4)]);
            }
            _ if let Unpacked::Optional(Some(inner)) = value.unpack(registry) => self.key(inner),
            Type::Struct(_) => {
                let Some(value) = self.head(registry, value) else { return };
                self.text.push('(');
                for (index, (field, value)) in value.fields(registry).enumerate() {
                    let separator = if index == 0 { "" } else { ", " };
                    self.write(format_args!("{separator}{}: ", field.info.name));
                    self.key(value);
                }
                self.text.push(')');
            }
            _ => self.plain(value),
        }
    }

    /// A value of one slot that is not counted.
    fn plain(&mut self, value: ValueRef<'_>) {
        let bits = value.bits();
        match value.ty() {
            Type::Bool => self.text.push_str(if bits == 0 { "false" } else { "true" }),
            Type::Float => self.write(format_args!("{:?}", f64::from_bits(bits))),
            Type::Enum(id)
                if let Some(name) = self.machine.image().registry[*id].name_of(bits as i64) =>
            {
                self.text.push_str(name);
            }
            Type::Object(_) => self.object(value.object()),
            Type::Weak(_) => {
                let object = self.machine.strengthen(bits);
                self.object(object);
            }
            Type::Class(_) => {
                self.text.push_str(value.class().as_deref().map_or("none", LinkedClass::name))
            }
            _ => self.text.push_str(itoa::Buffer::new().format(bits as i64)),
        }
    }

    fn object(&mut self, object: Option<ObjectRef>) {
        match object {
            Some(object) => {
                _ = write!(self.text, "{}", self.machine.population.objects.name(object))
            }
            None => self.text.push_str("none"),
        }
    }

    fn value(&mut self, value: ValueRef<'_>) -> Result<()> {
        match value.ty() {
            Type::String | Type::Name => {
                self.make_room(value.text().len())?;
                self.quote(value.text());
            }
            // Only delegates, fixed as each other's arguments, can nest this deep.
            _ if self.depth > 2 * MAX_NESTING => self.text.push('…'),
            Type::Struct(_) | Type::Array(_) | Type::Map(_) | Type::Set(_) | Type::Delegate(_) => {
                self.depth += 1;
                with_stack(|| self.compound(value))?;
                self.depth -= 1;
            }
            _ => self.plain(value),
        }
        Ok(())
    }

    fn list<T>(
        &mut self,
        brackets: [char; 2],
        items: impl Iterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.text.push(brackets[0]);
        for (index, item) in items.enumerate() {
            self.make_room(0)?;
            self.text.push_str(if index == 0 { "" } else { ", " });
            print(self, item)?;
        }
        self.text.push(brackets[1]);
        Ok(())
    }

    fn compound(&mut self, value: ValueRef<'_>) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        match value.ty() {
            _ if let Unpacked::Optional(Some(inner)) = value.unpack(registry) => self.value(inner),
            Type::Struct(id)
                if let Some(describe) = registry[*id].describe.filter(|_| !self.shows_hidden) =>
            {
                let text = describe(&self.machine.read_value(value)?);
                self.make_room(text.len())?;
                self.write(format_args!("{}({text})", registry[*id].info.name));
                Ok(())
            }
            Type::Struct(_) => {
                let Some(value) = self.head(registry, value) else { return Ok(()) };
                let shows_hidden = self.shows_hidden;
                let shown =
                    value.fields(registry).filter(|(field, _)| shows_hidden || !field.is_hidden());
                self.list(ROUND, shown, |printer, (field, value)| {
                    printer.write(format_args!("{}: ", field.info.name));
                    printer.value(value)
                })
            }
            Type::Array(_) => self.list(SQUARE, value.elements(), Self::value),
            Type::Map(_) | Type::Set(_) => {
                self.list(SQUARE, value.positions().flatten(), |printer, (key, value)| {
                    printer.value(key)?;
                    let Some(value) = value else { return Ok(()) };
                    printer.text.push_str(": ");
                    printer.value(value)
                })
            }
            _ => self.delegate(value.delegate()),
        }
    }

    fn delegate(&mut self, delegate: Option<DelegateRef>) -> Result<()> {
        let Some(delegate) = delegate else {
            self.text.push_str("none");
            return Ok(());
        };
        let function = delegate.function();
        let copies = function.definition.lambda.as_ref().map(|lambda| lambda.copies);
        if function.is_method() && copies.is_none() {
            self.object(delegate.receiver());
            self.text.push('.');
            self.text.push_str(&function.definition.info.name);
        } else {
            self.text.push_str(&function.name);
        }
        let unseen = usize::from(function.is_method()) + copies.unwrap_or(0);
        let mut fixed = delegate.bound_values().skip(unseen).peekable();
        if fixed.peek().is_none() {
            return Ok(());
        }
        self.text.push_str(".With");
        self.list(ROUND, fixed, Self::value)
    }
}
