//! Rust types and functions as scripts see them: what the macros implement, and call.

mod access;
mod arguments;
mod borrowed;
mod containers;
mod contexts;
mod convert;
mod dynamic;
mod geometry;
mod hidden;
mod into_value;
mod latent;
mod lent_delegate;
mod module;
mod native;
mod object;
mod packed;
mod plan;
mod reader;
mod references;
mod register;
mod resolve;
mod results;
mod scalars;
mod spec;
mod task;
mod thunk;
mod writer;

pub(crate) use access::HostEntry;
pub use access::{HostType, access_of};
pub use arguments::{Argument, Arguments, Outcome, Ref};
pub use borrowed::{Borrowed, IndexedText};
pub use containers::move_to_smaller_block;
pub(crate) use contexts::Contexts;
pub use convert::{Footprint, Sink, Source};
pub(crate) use dynamic::{read_value, write_value};
pub use geometry::{Color, Transform};
pub use hidden::{
    hidden_access_of, hidden_from_script, hidden_from_value, hidden_to_script, hidden_to_value,
};
pub use into_value::IntoValue;
pub(crate) use latent::WaitKey;
pub use latent::{Latent, LatentResult};
pub use lent_delegate::LentDelegate;
pub use module::Module;
pub use native::call_directly;
pub(crate) use object::Listener;
pub(crate) use packed::FlatSink;
pub(crate) use reader::Reader;
pub use references::Delegate;
pub(crate) use resolve::{Direction, check_spec, class_of_rust_type};
pub use results::NativeResult;
pub use spec::{
    ClassSpec, Declared, EnumSpec, FieldSpec, FunctionSpec, InfoSpec, Item, Members, NoMembers,
    Register, Registration, Role, RustType, StructSpec, TypeSpec,
};
pub use thunk::FFrame;
pub(crate) use thunk::about_argument;
pub(crate) use writer::Writer;
