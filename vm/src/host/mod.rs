//! Rust types and functions as scripts see them: what the macros implement, and call.
#![expect(unsafe_code, reason = "host values are reached by offset, and slots are untagged")]

mod access;
mod arguments;
mod containers;
mod geometry;
mod latent;
mod module;
mod object;
mod reader;
mod references;
mod register;
mod resolve;
mod scalars;
mod spec;
mod thunk;
mod writer;

pub use access::{HostAccess, HostEntry, HostForm, HostList, HostMap, HostType, access_of};
pub(crate) use arguments::ScalarBuffer;
pub use arguments::{Argument, Arguments, Borrowed, NativeResult, Outcome, Ref};
pub use geometry::{Color, Transform};
pub use latent::{Latent, LatentResult, WaitKey};
pub use module::Module;
pub(crate) use object::Listener;
pub use object::Object;
pub use reader::Reader;
pub use references::Delegate;
pub use scalars::{Direct, HostScalar, ScalarType};
pub use spec::*;
pub use thunk::{Borrows, FFrame, NativeBody, about_argument, call_directly};
pub use writer::Writer;
