//! How to write and read a class's properties, or what a frame keeps at a wait, without a walk of
//! their types. A game may do that for every object in every frame, so it is worked out once.
//!
//! The bytes are those of the general walk, which also takes any value that a step cannot.

use std::mem::{Discriminant, discriminant};

use bpvm_model::registry::Registry;
use bpvm_model::registry::StructForm;
use bpvm_model::types::{ClassId, SLOT_BYTES, Type};
use bpvm_platform::with_stack;

use super::place::{Home, PropertyPlace};
use crate::image::{Function, HostAccess, HostScalar, Linked};

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub kind: StepKind,
    /// Bytes from the object's header, or from the frame's first slot.
    pub offset: i32,
    /// Which property or value it belongs to.
    pub part: u32,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum StepKind {
    Float,
    /// So many `f64` in a row.
    Floats(u32),
    Int,
    BoolSlot,
    RustBool,
    /// Any other Rust number.
    Scalar(HostScalar),
    Object(ClassId),
    /// A string or a name, which is often shared with one that came before.
    Text(Discriminant<Type>),
    /// Any other counted slot, which is often zero.
    Cell,
    /// A Rust field that is often empty.
    Host(&'static dyn HostAccess),
    Other,
}

#[derive(Default)]
pub(crate) struct Steps {
    pub all: Vec<Step>,
    /// The most that they write themselves.
    pub most_bytes: usize,
}

/// Two numbers of ten bytes each.
const MOST_BYTES_OF_A_STEP: usize = 20;

/// Whether a type is written as its slots, which are all bools, ints and floats.
pub(crate) fn is_numeric(registry: &Registry, ty: &Type) -> bool {
    match ty {
        Type::Bool | Type::Int | Type::Float => true,
        Type::Struct(id) => {
            let fields = &registry[*id].fields;
            let are_numeric = || fields.iter().all(|field| is_numeric(registry, &field.ty));
            registry[*id].form == StructForm::Plain
                && *ty != registry.task_type()
                && !fields.is_empty()
                && with_stack(are_numeric)
        }
        _ => false,
    }
}

impl Steps {
    fn push(&mut self, kind: StepKind, offset: i32, part: usize) {
        self.most_bytes += MOST_BYTES_OF_A_STEP;
        if let (StepKind::Float, Some(last)) = (kind, self.all.last_mut()) {
            let count = match last.kind {
                StepKind::Float => 1,
                StepKind::Floats(count) => count,
                _ => 0,
            };
            if count > 0 && last.offset + (count as usize * SLOT_BYTES) as i32 == offset {
                last.kind = StepKind::Floats(count + 1);
                return;
            }
        }
        self.all.push(Step { kind, offset, part: part as u32 });
    }

    /// Leaves a part to the general walk.
    pub fn add_other(&mut self, part: usize) {
        self.push(StepKind::Other, 0, part);
    }

    /// Adds a value that lies in slots.
    pub fn add_slots(&mut self, registry: &Registry, ty: &Type, offset: i32, part: usize) {
        match ty {
            Type::Object(class) => self.push(StepKind::Object(*class), offset, part),
            Type::String | Type::Name => self.push(StepKind::Text(discriminant(ty)), offset, part),
            _ if ty.is_counted() => self.push(StepKind::Cell, offset, part),
            _ if is_numeric(registry, ty) => {
                for (leaf, offset) in registry.leaves(ty).iter().zip((offset..).step_by(SLOT_BYTES))
                {
                    let kind = match leaf {
                        Type::Bool => StepKind::BoolSlot,
                        Type::Int => StepKind::Int,
                        _ => StepKind::Float,
                    };
                    self.push(kind, offset, part);
                }
            }
            _ => self.add_other(part),
        }
    }

    pub fn add_property(&mut self, registry: &Registry, place: &PropertyPlace, part: usize) {
        match &place.home {
            Home::Slots => self.add_slots(registry, &place.ty, place.offset, part),
            Home::Host(access) => self.push(StepKind::Host(*access), place.offset, part),
            Home::Scalars(scalars) => {
                for (offset, scalar) in scalars {
                    let kind = match scalar {
                        HostScalar::F64 => StepKind::Float,
                        HostScalar::I64 => StepKind::Int,
                        HostScalar::Bool => StepKind::RustBool,
                        _ => StepKind::Scalar(*scalar),
                    };
                    self.push(kind, place.offset + offset, part);
                }
            }
        }
    }
}

/// The steps for a frame at one of its waits.
pub(crate) struct FrameSteps {
    pub function: Linked<Function>,
    pub steps: Steps,
    /// The inputs and then the kept values, each with its first slot.
    pub parts: Vec<(usize, Type)>,
}

impl FrameSteps {
    /// `None` if the wait keeps only a part of some value. `is_as_written` says whether a part is
    /// written as just its type.
    pub fn new(
        registry: &Registry,
        function: Linked<Function>,
        wait: u32,
        is_as_written: impl Fn(usize, &Type) -> bool,
    ) -> Option<Self> {
        let mut parts = Vec::new();
        let mut next = 0;
        for (ty, _) in function.definition.inputs() {
            let width = registry.width(&ty);
            parts.push((next, ty));
            next += width;
        }
        for value in function.values_at_wait(wait) {
            let slot_of = |leaf| function.slot_at_wait(wait, value.register.plus(leaf));
            let first = slot_of(0)?;
            if (1..registry.width(&value.ty)).any(|leaf| slot_of(leaf) != Some(first + leaf)) {
                return None;
            }
            parts.push((first, value.ty.clone()));
        }
        let mut steps = Steps::default();
        for (part, (slot, ty)) in parts.iter().enumerate() {
            if is_as_written(part, ty) {
                steps.add_slots(registry, ty, (slot * SLOT_BYTES) as i32, part);
            } else {
                steps.add_other(part);
            }
        }
        Some(Self { function, steps, parts })
    }
}
