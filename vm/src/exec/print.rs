//! The printed form of every value, and the `Format` instruction.

use std::fmt::Write;
use std::ops::Range;

use bpvm_model::bytecode::Part;
use bpvm_model::error::Result;
use bpvm_model::registry::MAX_NESTING;
use bpvm_model::types::{Slot, Type};
use bpvm_platform::with_stack;
use smallvec::SmallVec;

use super::Machine;
use super::frame::Registers;
use crate::heap::{ArrayPlace, CellRef, ObjectRef, text_of, text_steps};
use crate::image::{CellLayout, Linked, LinkedClass};

/// How much of a value a fault's message shows.
const LONGEST_DESCRIPTION: usize = 200;
/// A larger scratch buffer is not kept between uses.
const LARGEST_SCRATCH: usize = 4096;
const LONGEST_BRIEF_TEXT: usize = 96;

enum Piece<'a> {
    Text(&'a str),
    Printed(Range<usize>),
}

/// Joins text and ints in a buffer, if they fit and there is nothing else.
#[inline(always)]
unsafe fn format_briefly<'a>(
    parts: &[Part],
    registers: Registers,
    buffer: &'a mut [u8],
) -> Option<&'a str> {
    let (mut length, mut digits) = (0, itoa::Buffer::new());
    // SAFETY: the verifier has checked each part's type, and the buffer gets only whole `str`s.
    unsafe {
        for part in parts {
            let text = match part {
                Part::Text(text) => text,
                Part::Value(value, Type::String | Type::Name) => text_of(*registers.at(*value)),
                Part::Value(value, Type::Int) => digits.format(*registers.at(*value) as i64),
                _ => return None,
            };
            copy_text(text, buffer.get_mut(length..length + text.len())?);
            length += text.len();
        }
        Some(str::from_utf8_unchecked(&buffer[..length]))
    }
}

/// Copies short text as two words that may overlap, which beats a call of `memcpy`.
#[inline(always)]
fn copy_text(text: &str, to: &mut [u8]) {
    let from = text.as_bytes();
    // Through integers, or the optimiser merges these copies into one such call.
    macro_rules! both_ends {
        ($word:ident) => {
            if let (Some(first), Some(last)) = (from.first_chunk(), from.last_chunk()) {
                let [first, last] = [first, last].map(|it| $word::from_ne_bytes(*it).to_ne_bytes());
                to.first_chunk_mut().into_iter().for_each(|it| *it = first);
                return to.last_chunk_mut().into_iter().for_each(|it| *it = last);
            }
        };
    }
    if from.len() > 16 {
        return to.copy_from_slice(from);
    }
    both_ends!(u64);
    both_ends!(u32);
    both_ends!(u16);
    both_ends!(u8);
}

// Each of these takes a pointer to a rooted value of the given type. That is why they are unsafe.
impl Machine {
    /// Gives a string or a name, with one count for the caller.
    pub(super) unsafe fn format(
        &mut self,
        parts: &[Part],
        registers: Registers,
        layout: Linked<CellLayout>,
    ) -> Result<Slot> {
        // SAFETY: the caller's promise.
        unsafe {
            match format_briefly(parts, registers, &mut [0; LONGEST_BRIEF_TEXT]) {
                Some(text) => self.new_text(layout, text),
                None => self.format_in_pieces(parts, registers, layout),
            }
        }
    }

    #[inline(never)]
    unsafe fn format_in_pieces(
        &mut self,
        parts: &[Part],
        registers: Registers,
        layout: Linked<CellLayout>,
    ) -> Result<Slot> {
        let mut printer = Printer {
            text: std::mem::take(&mut self.scratch),
            machine: self,
            depth: 0,
            shows_hidden: false,
        };
        let mut pieces = SmallVec::<[Piece<'_>; 8]>::new();
        for part in parts {
            let start = printer.text.len();
            // SAFETY: the verifier has checked each part's type.
            unsafe {
                match part {
                    Part::Text(text) => pieces.push(Piece::Text(text)),
                    Part::Value(value, Type::String | Type::Name) => {
                        pieces.push(Piece::Text(text_of(*registers.at(*value))));
                    }
                    Part::Value(value, ty) => printer.value(registers.at(*value), ty)?,
                    Part::Decimals(value, decimals) => {
                        let (value, decimals) =
                            (f64::from_bits(*registers.at(*value)), usize::from(*decimals));
                        printer.write(format_args!("{value:.decimals$}"));
                    }
                }
            }
            pieces.extend(
                (printer.text.len() > start).then_some(Piece::Printed(start..printer.text.len())),
            );
        }
        let mut printed = printer.text;
        let pieces = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => *text,
            Piece::Printed(range) => &printed[range.clone()],
        });
        let joined = self.join_text(layout, pieces);
        if printed.capacity() <= LARGEST_SCRATCH {
            printed.clear();
            self.scratch = printed;
        }
        joined
    }

    /// A value as it prints inside a container, so with quotes around text. It has the hidden
    /// fields too, without which it could not be read back.
    pub(crate) unsafe fn print_quoted(&mut self, value: *const Slot, ty: &Type) -> Result<String> {
        let mut printer =
            Printer { machine: self, text: String::new(), depth: 0, shows_hidden: true };
        // SAFETY: the caller's promise.
        unsafe { printer.value(value, ty)? };
        Ok(printer.text)
    }

    /// A map's key for a fault's message, cut short if need be. It neither collects nor faults.
    pub(super) unsafe fn describe(&mut self, key: *const Slot, ty: &Type) -> String {
        let mut printer =
            Printer { machine: self, text: String::new(), depth: 0, shows_hidden: false };
        // SAFETY: the caller's promise.
        unsafe { printer.key(key, ty) };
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

    unsafe fn key(&mut self, value: *const Slot, ty: &Type) {
        let registry = &self.machine.image().registry;
        // SAFETY: the caller's promise; a struct's fields lie one after another.
        unsafe {
            match ty {
                _ if self.text.len() > LONGEST_DESCRIPTION => {}
                Type::String | Type::Name => {
                    let text = text_of(*value);
                    self.quote(&text[..text.floor_char_boundary(LONGEST_DESCRIPTION + 4)]);
                }
                Type::Struct(id) => {
                    let fields = &registry[*id].fields;
                    self.write(format_args!("{}(", registry[*id].info.name));
                    for (index, field) in fields.iter().enumerate() {
                        self.write(format_args!(
                            "{}{}: ",
                            if index == 0 { "" } else { ", " },
                            field.info.name
                        ));
                        self.key(value.add(registry.field_offset(fields, index)), &field.ty);
                    }
                    self.text.push(')');
                }
                _ => self.plain(*value, ty),
            }
        }
    }

    /// A value of one slot that is not counted.
    unsafe fn plain(&mut self, slot: Slot, ty: &Type) {
        // SAFETY: the caller's promise.
        unsafe {
            match ty {
                Type::Bool => self.text.push_str(if slot == 0 { "false" } else { "true" }),
                Type::Float => self.write(format_args!("{:?}", f64::from_bits(slot))),
                Type::Enum(id)
                    if let Some(name) = self.machine.image().registry[*id].name_of(slot as i64) =>
                {
                    self.text.push_str(name);
                }
                Type::Object(_) => self.object(ObjectRef::from_slot(slot)),
                Type::Weak(_) => {
                    let object = self.machine.strengthen(slot);
                    self.object(object);
                }
                Type::Class(_) => {
                    self.text.push_str(
                        Linked::<LinkedClass>::from_slot(slot).map_or("none", |it| it.get().name()),
                    );
                }
                _ => self.text.push_str(itoa::Buffer::new().format(slot as i64)),
            }
        }
    }

    fn object(&mut self, object: Option<ObjectRef>) {
        match object {
            Some(object) => _ = write!(self.text, "{}", self.machine.objects.name(object)),
            None => self.text.push_str("none"),
        }
    }

    unsafe fn value(&mut self, value: *const Slot, ty: &Type) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match ty {
                Type::String | Type::Name => {
                    self.make_room(text_of(*value).len())?;
                    self.quote(text_of(*value));
                }
                // Only delegates, fixed as each other's arguments, can nest this deep.
                _ if self.depth > 2 * MAX_NESTING => self.text.push('…'),
                Type::Struct(_)
                | Type::Array(_)
                | Type::Map(_)
                | Type::Set(_)
                | Type::Delegate(_) => {
                    self.depth += 1;
                    with_stack(|| self.compound(value, ty))?;
                    self.depth -= 1;
                }
                _ => self.plain(*value, ty),
            }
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

    unsafe fn compound(&mut self, value: *const Slot, ty: &Type) -> Result<()> {
        const SQUARE: [char; 2] = ['[', ']'];
        const ROUND: [char; 2] = ['(', ')'];
        let registry = &self.machine.image().registry;
        // SAFETY: the caller's promise, and each part is of the type that its whole says.
        unsafe {
            if let Type::Struct(id) = ty {
                self.text.push_str(&registry[*id].info.name);
                let placed = registry[*id].fields.iter().scan(value, |next, field| {
                    Some((std::mem::replace(next, next.add(registry.width(&field.ty))), field))
                });
                let shows_hidden = self.shows_hidden;
                let shown = placed.filter(|(_, field)| shows_hidden || !field.is_hidden());
                return self.list(ROUND, shown, |printer, (slots, field)| {
                    printer.write(format_args!("{}: ", field.info.name));
                    printer.value(slots, &field.ty)
                });
            }
            let Some(cell) = CellRef::from_slot(*value) else {
                self.text.push_str(if matches!(ty, Type::Delegate(_)) { "none" } else { "[]" });
                return Ok(());
            };
            match ty {
                Type::Array(element) => {
                    let array = ArrayPlace::new(value.cast_mut(), cell.layout());
                    self.list(SQUARE, 0..cell.length(), |printer, index| {
                        printer.value(array.lend(index), element)
                    })
                }
                Type::Set(element) => self.list(SQUARE, cell.live_positions(), |printer, at| {
                    printer.value(cell.key_at(at), element)
                }),
                Type::Map(entry) => self.list(SQUARE, cell.live_positions(), |printer, at| {
                    printer.value(cell.key_at(at), &entry.0)?;
                    printer.text.push_str(": ");
                    printer.value(cell.value_at(at), &entry.1)
                }),
                _ => {
                    let (function, bound) = (cell.function().get(), cell.bound());
                    if function.is_method() {
                        self.object(cell.receiver());
                        self.text.push('.');
                    }
                    self.text.push_str(&function.definition.info.name);
                    let parameters =
                        function.definition.parameters.iter().zip(&function.parameter_slots);
                    let mut fixed = parameters.filter(|(_, slot)| **slot < bound.len()).peekable();
                    if fixed.peek().is_none() {
                        return Ok(());
                    }
                    self.text.push_str(".With");
                    self.list(ROUND, fixed, |printer, (parameter, slot)| {
                        printer.value(bound.as_ptr().add(*slot), &parameter.ty)
                    })
                }
            }
        }
    }
}
