//! The pieces that instructions are made of.
//!
//! Jumps and registers are plain numbers, and mean something only beside their function, against
//! which the verifier checks them.

use super::Comparison;
use crate::types::{ClassId, PropertyId, Type};

/// A slot of the frame; for a struct, the first of its slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u16);

impl Register {
    /// The slot's position in the frame.
    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// The register `slots` further on. Past the last, it is one that no function has.
    pub fn plus(self, slots: usize) -> Self {
        Self(u16::try_from(self.index() + slots).unwrap_or(u16::MAX))
    }
}

/// An instruction's position, as a jump's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

impl Label {
    /// The position in the instruction list.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A number in a register, or in the instruction itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand<T> {
    Register(Register),
    Constant(T),
}

/// A question about registers that cannot fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// The bool is true, or the reference, class or delegate is not `none`.
    Set(Register),
    /// Compares ints or enums.
    Int(Comparison, Register, Operand<i64>),
    /// Compares floats.
    Float(Comparison, Register, Operand<f64>),
    /// The bools, references or classes are the same.
    Same(Register, Register),
    /// The object is neither `none` nor destroyed.
    Valid(Register),
    /// The object is valid and of this class, or the class value is this class or a child of it.
    Is(Register, ClassId),
}

/// How a call finds its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// Exactly the function named, as for `super`.
    Direct,
    /// The override for the object's class, if the function can have one.
    Virtual,
}

/// A path to a value. One instruction walks all of it, so no pointer into an object or a
/// container is ever left in a register.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Where the path begins.
    pub root: PlaceRoot,
    /// The way from there.
    pub steps: Box<[Step]>,
}

/// Where a [`Place`] begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlaceRoot {
    /// A register that holds a container or a string.
    Register(Register),
    /// A property of the object in a register.
    Property(Register, PropertyId),
}

/// One step of a [`Place`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A struct's field, by position.
    Field(u16),
    /// An array's element.
    Index(Register),
    /// A map's value. As the last step of a `Store`, it adds the key.
    Key(Register),
}

/// One piece of a `Format`.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Literal text.
    Text(Box<str>),
    /// A value of this type, in its printed form.
    Value(Register, Type),
    /// A float with this many decimals.
    Decimals(Register, u8),
    /// Another part, filled up to a width.
    Padded(Box<Part>, Padding),
}

/// How text is filled up to a width, which counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Padding {
    pub width: u16,
    pub alignment: Alignment,
}

/// Where the text stands in its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    Left,
    Centre,
    Right,
    /// At the right, with zeros between a number's sign and its digits.
    Zeros,
}

impl Padding {
    /// Fills up the text from `start` on.
    pub fn apply(self, text: &mut String, start: usize) {
        let width = usize::from(self.width);
        let missing = width - text[start..].chars().take(width).count();
        let digits = start + usize::from(text[start..].starts_with('-'));
        let before = match self.alignment {
            Alignment::Left => 0,
            Alignment::Centre => missing / 2,
            // `inf` and `NaN` get spaces.
            Alignment::Zeros if text[digits..].starts_with(|it: char| it.is_ascii_digit()) => {
                return text.insert_str(digits, &"0".repeat(missing));
            }
            Alignment::Right | Alignment::Zeros => missing,
        };
        text.insert_str(start, &" ".repeat(before));
        text.extend(std::iter::repeat_n(' ', missing - before));
    }
}
