//! The interpreter. Each instruction is lowered to one `Op`, specialised for its operands, and a
//! loop runs those. Script-to-script calls stay in that loop and use none of the thread's stack.
#![expect(unsafe_code, reason = "dispatch checks no types or bounds: the verifier has")]

mod lower;
mod op;
mod run;

pub(crate) use lower::lower;
pub(crate) use op::Op;
