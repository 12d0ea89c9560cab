//! The host's way to a property, and from there into its structs and containers.
//!
//! The host names a value by a path such as `Bags[2].Items["gold"].Count`, which is cut into segments where
//! it passes through an object. Each segment becomes a place as the bytecode has them, so the host gets the
//! same checks, barriers and copy-on-write as a script.

use std::sync::OnceLock;

use bpvm_model::bytecode::{MAX_REGISTERS, Register, Step};
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::{PropertyFlags, Registry, Storage};
use bpvm_model::types::{PropertyId, SlotKind, Type};
use bpvm_model::value::Value;

use super::Machine;
use super::host::{HostType, ShapedType};
use super::places::Access;
use crate::heap::{ObjectRef, ValueMut, ValueRef};
use crate::image::{Image, Path};

/// A property, and the way from it through structs and containers.
pub(crate) struct Segment {
    property: PropertyId,
    pub(super) steps: Vec<Step>,
    /// The indices and keys, each with its register.
    pub(super) operands: Vec<(Register, Type, Value)>,
    /// Register 0 is the object. An accessor's value follows, and then the operands.
    pub(super) kinds: Vec<SlotKind>,
    ty: Type,
    pub(super) path: OnceLock<Path>,
    /// For comparing with the Rust type of a typed handle.
    shape: OnceLock<ShapedType>,
}

pub(super) const SEGMENT_OBJECT: Register = Register(0);

pub(super) const ACCESSOR_VALUE: Register = Register(1);

impl Segment {
    pub fn new(image: &Image, property: PropertyId) -> Self {
        let registry = &image.registry;
        let mut kinds = vec![SlotKind::Bits];
        let ty = registry[property].field.ty.clone();
        if let Storage::Accessor { .. } = registry[property].storage {
            kinds.extend(registry.slot_kinds(&ty));
        }
        Self {
            property,
            steps: Vec::new(),
            operands: Vec::new(),
            kinds,
            ty,
            path: OnceLock::new(),
            shape: OnceLock::new(),
        }
    }

    pub fn property(&self) -> PropertyId {
        self.property
    }

    /// The type at its end.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    fn shaped_type(&self, registry: &Registry) -> &ShapedType {
        self.shape.get_or_init(|| ShapedType::new(registry, &self.ty))
    }

    /// Goes on to a field of the struct at its end.
    pub fn push_field(&mut self, registry: &Registry, index: usize) {
        let Type::Struct(id) = self.ty else { panic!("only a struct has fields") };
        self.ty = registry[id].fields[index].ty.clone();
        self.steps.push(Step::Field(index as u16));
    }

    /// Goes on by an index or a key into the array or the map at its end.
    pub fn push_operand(&mut self, registry: &Registry, operand: Value) -> Result<()> {
        let register = Register(0).plus(self.kinds.len());
        let (step, operand_type, next) = match &self.ty {
            Type::Array(element) => (Step::Index(register), Type::Int, Type::clone(element)),
            Type::Map(entry) => (Step::Key(register), entry.0.clone(), entry.1.clone()),
            _ => panic!("only an array or a map has an index"),
        };
        if self.kinds.len() + registry.width(&operand_type) > MAX_REGISTERS {
            return Err(error!(ErrorKind::Syntax, "the path is too long"));
        }
        self.kinds.extend(registry.slot_kinds(&operand_type));
        self.operands.push((register, operand_type, operand));
        self.steps.push(step);
        self.ty = next;
        Ok(())
    }
}

// Each of these takes an object that is rooted.
impl Machine {
    /// Lends a copy of the value at a segment's end.
    pub(crate) fn with_segment_value<T>(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        read: impl FnOnce(&mut Self, ValueRef<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_scratch(&segment.ty, |machine, value| {
            machine.walk_segment(object, segment, Access::Read, value)?;
            read(machine, value.get())
        })
    }

    pub(crate) fn get_segment(&mut self, object: ObjectRef, segment: &Segment) -> Result<Value> {
        self.check_readable(segment)?;
        self.with_segment_value(object, segment, Self::read_value)
    }

    pub(crate) fn get_typed_segment<T: HostType>(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
    ) -> Result<T> {
        self.check_readable(segment)?;
        let ty = segment.shaped_type(&self.image().registry);
        self.with_segment_value(object, segment, |machine, value| machine.read_typed(value, ty))
    }

    fn check_readable(&self, segment: &Segment) -> Result<()> {
        let field = &self.image().registry[segment.property].field;
        if field.flags.contains(PropertyFlags::DISPATCHER) {
            return Err(error!(
                ErrorKind::WrongType,
                "`{}` is a dispatcher, and has no value", field.info.name
            ));
        }
        Ok(())
    }

    pub(crate) fn set_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        value: &Value,
    ) -> Result<()> {
        self.check_writable(segment)?;
        self.write_segment(object, segment, |machine, slots| machine.write_value(slots, value))
    }

    pub(crate) fn set_typed_segment<T: HostType>(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        value: &T,
    ) -> Result<()> {
        self.check_writable(segment)?;
        let ty = segment.shaped_type(&self.image().registry);
        self.write_segment(object, segment, |machine, slots| machine.write_typed(slots, ty, value))
    }

    /// Sets any stored property, a component too; or with a key, one entry of a map.
    pub(super) fn set_property_or_entry(
        &mut self,
        object: ObjectRef,
        property: PropertyId,
        key: Option<&Value>,
        value: &Value,
    ) -> Result<()> {
        let mut segment = Segment::new(self.image(), property);
        if let Some(key) = key {
            if !matches!(segment.ty(), Type::Map(_)) {
                return Err(error!(ErrorKind::WrongType, "only a map has entries"));
            }
            segment.push_operand(&self.image().registry, key.clone())?;
        }
        self.write_segment(object, &segment, |machine, slots| machine.write_value(slots, value))
    }

    fn check_writable(&self, segment: &Segment) -> Result<()> {
        let property = &self.image().registry[segment.property];
        let reason = match property.storage {
            Storage::Accessor { setter: None, .. } => "has no setter",
            _ if property.field.flags.contains(PropertyFlags::COMPONENT) => "is a component",
            _ if property.field.flags.contains(PropertyFlags::DISPATCHER) => "is a dispatcher",
            _ => return Ok(()),
        };
        Err(error!(
            ErrorKind::ReadOnly,
            "`{}` {reason}, and cannot be set", property.field.info.name
        ))
    }

    fn write_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        write: impl FnOnce(&mut Self, ValueMut<'_>) -> Result<()>,
    ) -> Result<()> {
        let name = &self.linked_image().registry[segment.property].field.info.name;
        self.with_scratch(&segment.ty, |machine, value| {
            write(machine, value).map_err(|error| error.about(format_args!("`{name}`")))?;
            machine.walk_segment(object, segment, Access::Change, value)
        })
    }

    /// The object at the end of a segment that another follows. It is pinned.
    pub(crate) fn follow(&mut self, object: ObjectRef, segment: &Segment) -> Result<ObjectRef> {
        let Some(next) = self.with_segment_value(object, segment, |_, value| Ok(value.object()))?
        else {
            let name = &self.image().registry[segment.property].field.info.name;
            return Err(error!(FaultKind::NoneAccess, "the path leads through none, at `{name}`"));
        };
        self.pin(next);
        Ok(next)
    }
}
