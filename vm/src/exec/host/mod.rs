//! Rust types and functions as scripts see them: what the macros implement, and call.
//!
//! All that depends on a Rust type is settled when the game is compiled, by traits. That the
//! script's type is the same is checked once, when a native is registered or a handle is made.

mod arguments;
mod borrowed;
mod contexts;
mod convert;
mod delegate;
mod dynamic;
mod geometry;
mod hidden;
mod in_place;
mod latent;
mod lent_delegate;
mod module;
mod native;
mod object;
mod packed;
mod plan;
mod reader;
mod register;
mod resolve;
mod results;
mod spec;
mod task;
mod thunk;
mod types;
mod writer;

pub use arguments::{Argument, Arguments, Outcome, Ref};
pub use borrowed::{Borrowed, IndexedText};
pub(crate) use contexts::Contexts;
pub use convert::{Footprint, Sink, Source};
pub use delegate::Delegate;
pub(crate) use dynamic::{read_value, write_value};
pub use geometry::{Color, Transform};
pub use hidden::{
    hidden_access_of, hidden_from_script, hidden_from_value, hidden_to_script, hidden_to_value,
};
pub(crate) use in_place::HostEntry;
pub use in_place::{access_of, move_to_smaller_block};
pub(crate) use latent::WaitKey;
pub use latent::{Latent, LatentResult};
pub use lent_delegate::LentDelegate;
pub use module::Module;
pub use native::call_directly;
pub(crate) use object::{Listener, ListenerClosure};
pub(crate) use packed::FlatSink;
pub(crate) use reader::{Reader, ShapedType};
pub(crate) use resolve::{
    Direction, check_signature, check_spec, class_of_rust_type, refuse_latent,
};
pub use results::NativeResult;
pub use spec::{
    ClassSpec, Declared, EnumSpec, FieldSpec, FunctionSpec, InfoSpec, Item, Members, NoMembers,
    Registration, Role, RustType, StructSpec, TypeSpec,
};
pub use task::Task;
pub use thunk::FFrame;
pub(crate) use thunk::about_argument;
pub use types::{HostType, Register};
pub(crate) use writer::Writer;
