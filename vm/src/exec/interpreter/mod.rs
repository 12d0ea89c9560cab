//! The interpreter. Each instruction is lowered to one `Op`, specialised for its operands, whose
//! handler runs it and calls the next. Script-to-script calls use none of the thread's stack.

mod dispatch;
mod lower;
mod run;
mod steps;

pub(crate) use lower::{INLINE_ARGUMENTS, lower, set_traps};
