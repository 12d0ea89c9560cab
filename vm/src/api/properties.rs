//! Getting and setting properties by name, down paths such as `Bags[2].Items["gold"].Count`.
//!
//! A path is cut into segments where it passes through an object. Each segment becomes a place
//! as the bytecode has them, so the host gets the same checks, barriers and copy-on-write.

use std::sync::OnceLock;

use bpvm_model::bytecode::{MAX_REGISTERS, Place, PlaceRoot, Register, Step};
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::{PropertyFlags, Storage};
use bpvm_model::types::{ClassId, PropertyId, Slot, SlotKind, Type};
use bpvm_model::value::Value;
use smallvec::{SmallVec, smallvec};

use super::import::Importer;
use super::runtime::Runtime;
use crate::exec::{Handle, IntoValue, Machine, Reader, Registers, Source, Writer};
use crate::heap::ObjectRef;
use crate::image::{Image, Path};

/// A property, and the way from it through structs and containers.
pub(super) struct Segment {
    pub property: PropertyId,
    steps: Vec<Step>,
    /// The indices and keys, each with its register.
    operands: Vec<(Register, Type, Value)>,
    /// Register 0 is the object. An accessor's value follows, and then the operands.
    kinds: Vec<SlotKind>,
    pub ty: Type,
    path: OnceLock<Path>,
}

const OBJECT: Register = Register(0);
const ACCESSOR_VALUE: Register = Register(1);

impl Segment {
    pub(super) fn new(image: &Image, property: PropertyId) -> Self {
        let (registry, mut kinds) = (&image.registry, vec![SlotKind::Bits]);
        let ty = registry[property].field.ty.clone();
        if let Storage::Accessor { .. } = registry[property].storage {
            kinds.extend(registry.slot_kinds(&ty));
        }
        Self { property, steps: Vec::new(), operands: Vec::new(), kinds, ty, path: OnceLock::new() }
    }

    /// Reads up to the end of the text, or up to a `.` that follows an object.
    fn parse(image: &Image, class: ClassId, importer: &mut Importer<'_>) -> Result<Self> {
        let registry = &image.registry;
        let mut segment =
            Self::new(image, image.find_property(class, importer.word("a property's name")?)?);
        while !importer.is_done() {
            let (ty, register) = (segment.ty.clone(), Register(0).plus(segment.kinds.len()));
            let (step, operand_type, next) = match &ty {
                Type::Object(_) => return importer.need(".").map(|()| segment),
                Type::Struct(id) => {
                    importer.need(".")?;
                    let index = registry.find_field(*id, importer.word("a field's name")?)?;
                    (Step::Field(index as u16), None, &registry[*id].fields[index].ty)
                }
                Type::Array(element) => (Step::Index(register), Some(&Type::Int), &**element),
                Type::Map(entry) => (Step::Key(register), Some(&entry.0), &entry.1),
                other => {
                    return Err(importer.expected(format_args!(
                        "the end after a `{}`",
                        registry.type_name(other)
                    )));
                }
            };
            if let Some(operand_type) = operand_type {
                importer.need("[")?;
                segment.operands.push((
                    register,
                    operand_type.clone(),
                    importer.value(operand_type)?,
                ));
                importer.need("]")?;
                segment.kinds.extend(registry.slot_kinds(operand_type));
            }
            if segment.kinds.len() > MAX_REGISTERS {
                return Err(error!(ErrorKind::Syntax, "the path is too long"));
            }
            segment.steps.push(step);
            segment.ty = next.clone();
        }
        Ok(segment)
    }
}

/// Reads a path's segments one at a time, each for the class that the one before leads to.
pub(super) fn parse_next(
    image: &Image,
    machine: Option<&Machine>,
    class: ClassId,
    text: &mut &str,
) -> Result<(Segment, bool)> {
    let mut importer = Importer::new(image, machine, text);
    let segment = Segment::parse(image, class, &mut importer)?;
    let consumed = text.len() - importer.rest.len();
    let has_more = text[..consumed].ends_with('.');
    *text = &text[consumed..];
    Ok((segment, has_more))
}

impl Machine {
    /// Lends a segment's path and its registers for a rooted object. If `changes`, an accessor's
    /// setter is called afterwards.
    fn at_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        changes: bool,
        body: impl FnOnce(&mut Self, &Path, Registers) -> Result<()>,
    ) -> Result<()> {
        let image = self.image();
        let property = &image.registry[segment.property];
        if !object.class().is_a(image.class(property.owner)) {
            let (name, owner) = (self.objects.name(object), image.class(property.owner).name());
            return Err(error!(
                ErrorKind::WrongClass,
                "{name} has no `{owner}.{}`", property.field.info.name
            ));
        }
        let (root, getter, setter) = match property.storage {
            Storage::Accessor { getter, setter } => {
                (PlaceRoot::Register(ACCESSOR_VALUE), Some(getter), setter)
            }
            _ => (PlaceRoot::Property(OBJECT, segment.property), None, None),
        };
        let path = segment.path.get_or_init(|| {
            Path::link(
                image,
                &mut self.layouts,
                &Place { root, steps: segment.steps.as_slice().into() },
                &property.field.ty,
            )
        });
        let mut slots: SmallVec<[Slot; 8]> = smallvec![0; segment.kinds.len()];
        let registers = Registers(slots.as_mut_ptr());
        // SAFETY: each register is written as the type that the path takes it for, and released
        // at the end. The object and the accessor's value are the getter's and the setter's buffer.
        unsafe {
            *registers.at(OBJECT) = object.to_slot();
            let outcome = guarded(|| {
                for (register, ty, value) in &segment.operands {
                    Writer::new(self, registers.at(*register), ty).value(ty, value)?;
                }
                if let Some(getter) = getter {
                    self.usable(object.to_slot(), &property.field.info.name)?;
                    self.enter(image.function(getter), registers.0)?;
                    // Reading the value pins the objects in it.
                    if image.registry.is_traced(&property.field.ty) {
                        Reader::new(self, registers.at(ACCESSOR_VALUE))
                            .value(&property.field.ty)?;
                    }
                }
                body(self, path, registers)?;
                setter
                    .filter(|_| changes)
                    .map_or(Ok(()), |setter| self.enter(image.function(setter), registers.0))
            });
            self.heap.clear(registers.0, &segment.kinds);
            outcome
        }
    }

    fn read_segment<T>(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        read: impl FnOnce(&mut Self, *const Slot) -> Result<T>,
    ) -> Result<T> {
        self.with_value(&segment.ty, |machine, value, _| {
            // SAFETY: the slots are for the path's type.
            let load = |machine: &mut Self, path: &Path, registers| unsafe {
                machine.load(path, registers, value)
            };
            machine.at_segment(object, segment, false, load)?;
            read(machine, value)
        })
    }

    pub(super) fn get_segment<T>(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let field = &self.image().registry[segment.property].field;
        if field.flags.contains(PropertyFlags::DISPATCHER) {
            return Err(error!(
                ErrorKind::WrongType,
                "`{}` is a dispatcher, and has no value", field.info.name
            ));
        }
        self.read_segment(object, segment, |machine, value| {
            // SAFETY: `read_segment` gives a value of the segment's type.
            read(&mut unsafe { Reader::new(machine, value) })
        })
    }

    fn write_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let name = &self.image().registry[segment.property].field.info.name;
        // SAFETY: the slots are for the path's type.
        self.with_value(&segment.ty, |machine, value, _| unsafe {
            write(&mut Writer::new(machine, value, &segment.ty))
                .map_err(|error| error.about(format_args!("`{name}`")))?;
            machine.at_segment(object, segment, true, |machine, path, registers| {
                machine.store(path, registers, value)
            })
        })
    }

    pub(super) fn set_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let property = &self.image.registry[segment.property];
        let reason = match property.storage {
            Storage::Accessor { setter: None, .. } => "has no setter",
            _ if property.field.flags.contains(PropertyFlags::COMPONENT) => "is a component",
            _ if property.field.flags.contains(PropertyFlags::DISPATCHER) => "is a dispatcher",
            _ => return self.write_segment(object, segment, write),
        };
        Err(error!(
            ErrorKind::ReadOnly,
            "`{}` {reason}, and cannot be set", property.field.info.name
        ))
    }

    /// Sets any stored property of a rooted object, a component too.
    pub(crate) fn set_whole_property(
        &mut self,
        object: ObjectRef,
        property: PropertyId,
        value: &Value,
    ) -> Result<()> {
        let segment = Segment::new(&self.image, property);
        self.write_segment(object, &segment, |writer| writer.value(&segment.ty, value))
    }

    /// The object at the end of a segment that another follows.
    pub(super) fn follow(&mut self, object: ObjectRef, segment: &Segment) -> Result<ObjectRef> {
        let next =
            self.get_segment(object, segment, |reader| Ok(reader.object()))?.ok_or_else(|| {
                let name = &self.image.registry[segment.property].field.info.name;
                error!(FaultKind::NoneAccess, "the path leads through none, at `{name}`")
            })?;
        self.peek(next.key)
    }
}

impl Runtime {
    /// Opens a scope with the handle's object pinned.
    pub(crate) fn with_object<T>(
        &mut self,
        object: impl Handle,
        body: impl FnOnce(&mut Machine, ObjectRef) -> Result<T>,
    ) -> Result<T> {
        self.machine.scope(|machine| {
            let object = machine.resolve(object.handle().key)?;
            machine.pin(object);
            body(machine, object)
        })
    }

    /// Follows a path by each object's own class, and gives `body` the last object and segment.
    fn at_path<T>(
        &mut self,
        object: impl Handle,
        mut path: &str,
        body: impl FnOnce(&mut Machine, ObjectRef, &Segment) -> Result<T>,
    ) -> Result<T> {
        self.with_object(object, |machine, mut object| {
            loop {
                let (segment, has_more) =
                    parse_next(machine.image(), Some(machine), object.class().id, &mut path)?;
                if !has_more {
                    return body(machine, object, &segment);
                }
                object = machine.follow(object, &segment)?;
            }
        })
    }

    /// The value of a property, or at the end of a path such as `Bags[2].Items["gold"].Count`.
    pub fn get_property(&mut self, object: impl Handle, path: &str) -> Result<Value> {
        self.at_path(object, path, |machine, object, segment| {
            machine.get_segment(object, segment, |reader| reader.value(&segment.ty))
        })
    }

    /// Sets a property, or the value at the end of a path. A map's last key is added if it is
    /// missing. `private` and `@ReadOnly` bind scripts, not the host.
    pub fn set_property(
        &mut self,
        object: impl Handle,
        path: &str,
        value: impl IntoValue,
    ) -> Result<()> {
        let value = value.into_value()?;
        self.at_path(object, path, |machine, object, segment| {
            machine.set_segment(object, segment, |writer| writer.value(&segment.ty, &value))
        })
    }

    /// The value at the end of a path, in its printed form.
    pub fn export_property(&mut self, object: impl Handle, path: &str) -> Result<String> {
        self.at_path(object, path, |machine, object, segment| {
            // SAFETY: `read_segment` gives a value of the segment's type, which the object roots.
            machine.read_segment(object, segment, |machine, value| unsafe {
                machine.export(value, &segment.ty)
            })
        })
    }

    /// Sets the value at the end of a path from its printed form.
    pub fn import_property(&mut self, object: impl Handle, path: &str, text: &str) -> Result<()> {
        self.at_path(object, path, |machine, object, segment| {
            let value = machine
                .import(text, &segment.ty)
                .map_err(|error| error.about(format_args!("`{path}`")))?;
            machine.set_segment(object, segment, |writer| writer.value(&segment.ty, &value))
        })
    }
}
