//! Values and objects in any serde format.
//!
//! The formats' side is in the model. This adds the path in an error, and the way to an object's properties.

use std::sync::Arc;

use bpvm_model::data::{PropertiesSeed, Typed, ValueSeed};
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::registry::PropertyFlags;
use bpvm_model::types::PropertyId;
use bpvm_model::value::Value;
use bpvm_model::with_stack;
use serde::de::{DeserializeSeed, Deserializer};
use serde::ser::{Serialize, Serializer};

use super::UType;
use crate::exec::{Handle, Runtime};
use crate::image::Image;

fn read<'de, S: DeserializeSeed<'de>>(seed: S, input: impl Deserializer<'de>) -> Result<S::Value> {
    let mut track = serde_path_to_error::Track::new();
    let outcome = seed.deserialize(serde_path_to_error::Deserializer::new(input, &mut track));
    outcome.map_err(|cause| match track.path() {
        path if path.iter().next().is_none() => error!(ErrorKind::WrongType, "{cause}"),
        path => error!(ErrorKind::WrongType, "at `{path}`: {cause}"),
    })
}

impl UType {
    /// Reads a value of this type from any serde format. Keys may be in `snake_case`, and a struct's fields that are left out have their defaults.
    /// An error gives the path to the value. It needs the feature `serde`.
    pub fn deserialize<'de>(&self, input: impl Deserializer<'de>) -> Result<Value> {
        let mut value = self.default_value();
        value.overlay(&read(ValueSeed::new(&self.image.registry, &self.ty), input)?);
        Ok(value)
    }

    /// A value of this type, for any serde format to write. It needs the feature `serde`.
    pub fn serializable<'a>(&'a self, value: &'a Value) -> impl Serialize + 'a {
        Typed { registry: &self.image.registry, ty: &self.ty, value }
    }
}

/// A copy of an object's properties, or of one of them.
enum Data {
    Property(Arc<Image>, PropertyId, Value),
    Object(Vec<(String, Data)>),
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Property(image, id, value) => {
                Typed { registry: &image.registry, ty: &image.registry[*id].field.ty, value }
                    .serialize(output)
            }
            Self::Object(members) => {
                with_stack(|| output.collect_map(members.iter().map(|(name, data)| (name, data))))
            }
        }
    }
}

impl Runtime {
    /// A copy of an object's properties and its components', for any serde format to write. What is `@Transient` is left out,
    /// and so are references and delegates. It needs the feature `serde`.
    pub fn serializable_object<H: Handle>(&mut self, object: H) -> Result<impl Serialize + use<H>> {
        self.data_of(object.handle().untyped())
    }

    fn data_of(&mut self, object: Obj) -> Result<Data> {
        let class = self.class_of(object)?;
        let mut members = Vec::new();
        for id in class.image.registry.data_properties(class.id) {
            let field = &class.image.registry[id].field;
            if field.flags.contains(PropertyFlags::TRANSIENT) {
                continue;
            }
            let data = match self.get_property(object, &field.info.name)? {
                Value::Object(component) if self.is_valid(component) => {
                    with_stack(|| self.data_of(component))?
                }
                _ if field.flags.contains(PropertyFlags::COMPONENT) => continue,
                value => Data::Property(class.image.clone(), id, value),
            };
            members.push((field.info.name.to_string(), data));
        }
        Ok(Data::Object(members))
    }

    /// Sets the properties that the input names, on an object and its components, by the rules of [`UType::deserialize`]. The others,
    /// and a struct's fields that are left out, stay as they are. After an error all do. It needs the feature `serde`.
    pub fn deserialize_into<'de>(
        &mut self,
        object: impl Handle,
        input: impl Deserializer<'de>,
    ) -> Result<()> {
        let object = object.handle().untyped();
        let class = self.class_of(object)?;
        let registry = &class.image.registry;
        let mut changes = Vec::new();
        for (path, given) in read(PropertiesSeed(registry, class.id), input)? {
            let path = path
                .iter()
                .map(|id| registry[*id].field.info.name.as_str())
                .collect::<Vec<_>>()
                .join(".");
            changes.push((self.get_property(object, &path)?, path, given));
        }
        for (done, (before, path, given)) in changes.iter().enumerate() {
            let mut after = before.clone();
            after.overlay(given);
            if let Err(error) = self.set_property(object, path, after) {
                for (before, path, _) in &changes[..done] {
                    self.set_property(object, path, before.clone())?;
                }
                return Err(error.about(format_args!("at `{path}`")));
            }
        }
        Ok(())
    }
}
