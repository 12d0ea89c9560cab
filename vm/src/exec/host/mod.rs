//! Rust types and functions as scripts see them: what the macros implement, and call.
//!
//! All that depends on a Rust type is settled when the game is compiled, by traits. That the
//! script's type is the same is checked once, when a native is registered or a handle is made.

mod arguments;
mod borrowed;
mod built;
mod closures;
mod contexts;
mod convert;
mod delegate;
mod dynamic;
mod foreign;
mod geometry;
mod grid;
mod hidden;
mod in_place;
mod latent;
mod lent_delegate;
mod module;
mod native;
mod object;
mod opaque;
mod packed;
mod plan;
mod reader;
mod register;
mod register_built;
mod register_types;
mod resolve;
mod results;
mod scalar;
mod spec;
mod task;
mod thunk;
mod types;
mod writer;

pub use arguments::{Argument, Arguments, Outcome, Ref};
pub use borrowed::{Borrowed, IndexedText};
pub use built::{DynamicEnum, DynamicFunction, DynamicStruct, DynamicType};
pub use closures::NativeClosure;
pub(crate) use contexts::ContextStack;
pub use contexts::{Contexts, UContext, WithBorrows};
pub use convert::{Footprint, Sink, Source, WideIf, same_wide};
pub use delegate::Delegate;
pub(crate) use dynamic::{read_value, write_value};
pub use foreign::{
    Attempt, Crosses, CrossesBorrowed, CrossesReturned, Foreign, Own, apply, borrows_float,
    returns_float, takes_float,
};
pub use geometry::{Color, Transform};
pub use grid::{IntVector, IntVector2};
pub use hidden::{
    hidden_access_of, hidden_from_script, hidden_from_value, hidden_to_script, hidden_to_value,
};
pub(crate) use in_place::HostEntry;
pub use in_place::{access_of, move_to_smaller_block};
pub(crate) use latent::WaitKey;
pub use latent::{DynamicLatent, Latent, LatentResult};
pub use lent_delegate::LentDelegate;
pub use module::Module;
pub use native::call_directly;
pub(crate) use object::{Listener, ListenerClosure};
pub use opaque::{OpaqueBits, OpaqueWrapper};
pub(crate) use packed::FlatSink;
pub(crate) use reader::{Reader, ShapedType};
pub(crate) use resolve::{
    Direction, check_signature, check_spec, class_of_rust_type, refuse_latent,
};
pub use results::NativeResult;
pub use scalar::Scalar;
pub(crate) use scalar::is_made_of_scalars;
pub use spec::{
    Block, ClassSpec, Declared, EnumSpec, FieldSpec, FunctionSpec, InfoSpec, Item, Members,
    Registration, Role, RustType, StructSpec, TypeSpec,
};
pub use task::Task;
pub use thunk::FFrame;
pub(crate) use thunk::about_argument;
pub use types::{HostType, Register, write_flat_zero};
pub(crate) use writer::Writer;
