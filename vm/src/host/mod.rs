//! Rust types and functions as scripts see them: what the macros implement, and call.
#![expect(unsafe_code, reason = "host values are reached by offset, and slots are untagged")]

mod access;
mod arguments;
mod borrowed;
mod containers;
mod contexts;
mod convert;
mod dynamic;
mod geometry;
mod latent;
mod module;
mod native;
mod object;
mod packed;
mod plan;
mod reader;
mod references;
mod register;
mod resolve;
mod scalars;
mod spec;
mod thunk;
mod writer;

pub use access::{HostAccess, HostEntry, HostForm, HostList, HostMap, HostType, access_of};
pub use arguments::{Argument, Arguments, NativeResult, Outcome, Ref};
pub use borrowed::{Borrowed, HeldSlice, ScannedText};
pub(crate) use contexts::Contexts;
pub use convert::{Footprint, Half, Shape, Sink, Source, Wide};
pub(crate) use dynamic::{read_value, write_value};
pub use geometry::{Color, Transform};
pub use latent::{Latent, LatentResult, WaitKey};
pub use module::Module;
pub use native::{Borrows, NativeCall, Reach, call_directly};
pub(crate) use object::Listener;
pub use object::Object;
pub(crate) use packed::{FlatSink, Packed, Part, Position};
pub(crate) use plan::{ObjectSlot, Plan, PlannedParameter};
pub use reader::Reader;
pub use references::Delegate;
pub use scalars::HostScalar;
pub use spec::*;
pub use thunk::{FFrame, NativeBody, about_argument};
pub use writer::Writer;
