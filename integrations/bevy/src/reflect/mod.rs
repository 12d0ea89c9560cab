//! Script types for reflected Rust types, and the way between their values.
//!
//! A [`Shape`] is worked out once for each type, so that converting a value looks nothing up.

mod convert;
mod describe;
mod flat;
mod leaves;
mod scalars;
mod shallow;

use std::sync::Arc;

use bevy_reflect::{ReflectFromReflect, TypeInfo};
use bpvm::{DynamicType, Name};
pub use describe::Shapes;
pub(crate) use flat::with_layout;
pub use flat::{Flat, Layout};
pub use scalars::first_entity;

/// A Rust type that scripts have.
pub struct Shape {
    pub ty: DynamicType,
    /// Whether scripts see all of it, so that one can be made from a script's value alone.
    pub is_whole: bool,
    form: Form,
    info: &'static TypeInfo,
    from_reflect: Option<ReflectFromReflect>,
}

enum Form {
    Leaf(leaves::Leaf),
    /// A tuple struct with one field, of which scripts see only that.
    Newtype(Arc<Shape>),
    Struct(Vec<Field>),
    /// Each variant's name and fields.
    Enum(Vec<(Name, Vec<Field>)>),
    Optional(Arc<Shape>),
    /// A list or an array.
    Sequence(Arc<Shape>),
    Set(Arc<Shape>),
    Map([Arc<Shape>; 2]),
}

struct Field {
    name: Name,
    /// Its position among the reflected fields.
    index: usize,
    /// There is none in a tuple.
    rust_name: Option<&'static str>,
    shape: Arc<Shape>,
}

impl Shape {
    /// Whether scripts see nothing in it.
    pub fn is_marker(&self) -> bool {
        matches!(&self.form, Form::Struct(fields) if fields.is_empty())
    }
}
