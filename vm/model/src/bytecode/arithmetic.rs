//! What each scalar operation means. Constant folding and the interpreter both call these.
//!
//! Machine code has its own translation of each, and the differential tests hold it to what is
//! written here.

use crate::types::{Slot, Type};

/// An operation on two ints. All wrap on overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
}

impl IntOperation {
    /// Each one, at the position of its number.
    pub const ALL: [Self; 12] = {
        use IntOperation::*;
        [Add, Subtract, Multiply, Divide, Remainder, And, Or, Xor, ShiftLeft, ShiftRight, Min, Max]
    };

    /// The result; `None` for a division by zero.
    #[inline(always)]
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        Some(match self {
            Self::Divide | Self::Remainder if right == 0 => return None,
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide => left.wrapping_div(right),
            Self::Remainder => left.wrapping_rem(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRight => left.wrapping_shr(right as u32),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        })
    }

    /// Whether the operands may change places.
    pub fn commutes(self) -> bool {
        use IntOperation::{Add, And, Max, Min, Multiply, Or, Xor};
        matches!(self, Add | Multiply | And | Or | Xor | Min | Max)
    }
}

/// An operation on two floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOperation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

impl FloatOperation {
    /// Each one, at the position of its number.
    pub const ALL: [Self; 7] = {
        use FloatOperation::*;
        [Add, Subtract, Multiply, Divide, Remainder, Min, Max]
    };

    /// The result. `Min` and `Max` pass over a NaN, and keep the left of two equal values.
    #[inline(always)]
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => libm::fmod(left, right),
            // Spelled out, since `f64::min` may give either zero of 0.0 and -0.0.
            Self::Min if right < left || left.is_nan() => right,
            Self::Max if right > left || left.is_nan() => right,
            Self::Min | Self::Max => left,
        }
    }

    /// Whether the operands may change places.
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Multiply)
    }
}

/// An operation on one scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperation {
    NegateInt,
    Complement,
    AbsInt,
    SignInt,
    ToFloat,
    NegateFloat,
    AbsFloat,
    SignFloat,
    Sqrt,
    Floor,
    Ceil,
    Round,
    Trunc,
}

impl UnaryOperation {
    /// The operand's type and the result's.
    pub fn types(self) -> (Type, Type) {
        match self {
            Self::NegateInt | Self::Complement | Self::AbsInt | Self::SignInt => {
                (Type::Int, Type::Int)
            }
            Self::ToFloat => (Type::Int, Type::Float),
            Self::NegateFloat | Self::AbsFloat | Self::SignFloat | Self::Sqrt => {
                (Type::Float, Type::Float)
            }
            Self::Floor | Self::Ceil | Self::Round | Self::Trunc => (Type::Float, Type::Int),
        }
    }

    /// The result's bits from the operand's. Conversions to `int` saturate, and NaN gives 0.
    #[inline(always)]
    pub fn apply(self, bits: Slot) -> Slot {
        let int = bits as i64;
        let float = f64::from_bits(bits);
        match self {
            Self::NegateInt => int.wrapping_neg() as Slot,
            Self::Complement => !bits,
            Self::AbsInt => int.wrapping_abs() as Slot,
            Self::SignInt => int.signum() as Slot,
            Self::ToFloat => (int as f64).to_bits(),
            Self::NegateFloat => (-float).to_bits(),
            Self::AbsFloat => float.abs().to_bits(),
            Self::SignFloat => f64::from(i8::from(float > 0.0) - i8::from(float < 0.0)).to_bits(),
            Self::Sqrt => float.sqrt().to_bits(),
            Self::Floor => float.floor() as i64 as Slot,
            Self::Ceil => float.ceil() as i64 as Slot,
            // The one in some C libraries of Windows is wrong just below a half.
            Self::Round => libm::round(float) as i64 as Slot,
            Self::Trunc => float as i64 as Slot,
        }
    }
}

/// How two numbers are compared. `!=` is `Equal`, expected to be false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// The comparison's outcome.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }

    /// The comparison that gives the same once the operands have changed places.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal => Self::Equal,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }
}
