//! Getting and setting properties by name, down paths such as `Bags[2].Items["gold"].Count`.
//!
//! A path is cut into segments where it passes through an object. Each segment becomes a place
//! as the bytecode has them, so the host gets the same checks, barriers and copy-on-write.

use bpvm_model::error::Result;
use bpvm_model::registry::StructForm;
use bpvm_model::types::{ClassId, Type};
use bpvm_model::value::Value;

use super::import::{Importer, import_value};
use crate::exec::{Handle, IntoValue, Machine, Runtime, Segment};
use crate::heap::ObjectRef;
use crate::image::Image;

/// Reads up to the end of the text, or up to a `.` that follows an object.
fn parse_segment(image: &Image, class: ClassId, importer: &mut Importer<'_>) -> Result<Segment> {
    let registry = &image.registry;
    let mut segment =
        Segment::new(image, image.find_property(class, importer.word("a property's name")?)?);
    while !importer.is_done() {
        let operand_type = match segment.ty() {
            Type::Object(_) => return importer.need(".").map(|()| segment),
            &Type::Struct(id) if registry[id].form == StructForm::Plain => {
                importer.need(".")?;
                segment.push_field(
                    registry,
                    registry.find_field(id, importer.word("a field's name")?)?,
                );
                continue;
            }
            Type::Array(_) => &Type::Int,
            Type::Map(entry) => &entry.0,
            other => {
                return Err(importer
                    .expected(format_args!("the end after a `{}`", registry.type_name(other))));
            }
        };
        importer.need("[")?;
        let operand = importer.value(operand_type)?;
        importer.need("]")?;
        segment.push_operand(registry, operand)?;
    }
    Ok(segment)
}

/// Reads a path's segments one at a time, each for the class that the one before leads to.
pub(super) fn parse_next(
    image: &Image,
    machine: Option<&Machine>,
    class: ClassId,
    text: &mut &str,
) -> Result<(Segment, bool)> {
    let mut importer = Importer::new(image, machine, text);
    let segment = parse_segment(image, class, &mut importer)?;
    let consumed = text.len() - importer.rest.len();
    let has_more = text[..consumed].ends_with('.');
    *text = &text[consumed..];
    Ok((segment, has_more))
}

impl Runtime {
    /// Follows a path by each object's own class, and gives `body` the last object and segment.
    fn at_path<T>(
        &mut self,
        object: impl Handle,
        mut path: &str,
        body: impl FnOnce(&mut Machine, ObjectRef, &Segment) -> Result<T>,
    ) -> Result<T> {
        self.machine.with_object(object, |machine, mut object| {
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
        self.at_path(object, path, |machine, object, segment| machine.get_segment(object, segment))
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
            machine.set_segment(object, segment, &value)
        })
    }

    /// The value at the end of a path, in its printed form.
    pub fn export_property(&mut self, object: impl Handle, path: &str) -> Result<String> {
        self.at_path(object, path, |machine, object, segment| {
            machine.with_segment_value(object, segment, Machine::export)
        })
    }

    /// Sets the value at the end of a path from its printed form.
    pub fn import_property(&mut self, object: impl Handle, path: &str, text: &str) -> Result<()> {
        self.at_path(object, path, |machine, object, segment| {
            let value = import_value(machine, text, segment.ty())
                .map_err(|error| error.about(format_args!("`{path}`")))?;
            machine.set_segment(object, segment, &value)
        })
    }
}
