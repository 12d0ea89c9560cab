//! Handles to a property, or to a path from one, that are looked up once.
//!
//! A handle remembers the text that it was made from, so that it can look itself up again after a
//! reload.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Class;
use bpvm_model::registry::Info;
use bpvm_model::types::{PropertyId, Type};
use bpvm_model::value::Value;

use super::properties::parse_next;
use super::reflect::{FProperty, UClass, UType};
use crate::exec::{
    BoundProperty, Direction, Handle, HostType, IntoValue, Machine, Runtime, Segment, check_spec,
};
use crate::heap::ObjectRef;
use crate::image::Image;

/// A path from the objects of one class, looked up once.
#[derive(Clone)]
pub struct PropertyPath {
    image: Arc<Image>,
    /// Never empty.
    segments: Arc<[Segment]>,
    origin: Arc<Origin>,
}

/// What a path is looked up by again, after a reload.
struct Origin {
    class: Class,
    text: String,
    latest: Mutex<Option<PropertyPath>>,
}

impl Origin {
    fn new(class: Class, text: &str) -> Arc<Self> {
        Arc::new(Self { class, text: text.to_owned(), latest: Mutex::default() })
    }
}

impl UClass {
    /// Looks up a property's name, or a path such as `Bags[2].Items["gold"].Count`. It passes
    /// through references by their declared classes.
    pub fn find_path(&self, mut path: &str) -> Result<PropertyPath> {
        let mut segments = Vec::new();
        let mut class = Some(self.id);
        let origin = Origin::new(self.handle(), path);
        while let Some(current) = class {
            let (segment, has_more) = parse_next(&self.image, None, current, &mut path)?;
            class = if let (Type::Object(next), true) = (segment.ty(), has_more) {
                Some(*next)
            } else {
                None
            };
            segments.push(segment);
        }
        Ok(PropertyPath { image: self.image.clone(), segments: segments.into(), origin })
    }
}

impl FProperty {
    /// A handle that gets and sets this property of a class as a Rust type.
    pub fn typed<T: HostType>(&self) -> Result<TypedProperty<T>> {
        let id = self.id_in_class()?;
        let registry = &self.image.registry;
        let origin = Origin::new(registry.class_handle(registry[id].owner), self.name());
        PropertyPath {
            image: self.image.clone(),
            segments: [Segment::new(&self.image, id)].into(),
            origin,
        }
        .typed()
    }

    /// Joins it to an object that has it, for a host that copies it in or out in each frame. It has to be
    /// declared in a script, and be an `int`, a `float`, a `bool` or a struct of those.
    pub fn bind_flat(&self, runtime: &mut Runtime, object: impl Handle) -> Result<BoundProperty> {
        BoundProperty::new(runtime, &self.image, self.id_in_class()?, object.handle().untyped())
    }

    fn id_in_class(&self) -> Result<PropertyId> {
        self.id.ok_or_else(|| {
            error!(ErrorKind::WrongClass, "`{}` is not a class's property", self.name())
        })
    }
}

impl PropertyPath {
    fn last(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    fn name(&self) -> &str {
        &self.image.registry[self.last().property()].field.info.name
    }

    /// The type at its end.
    pub fn ty(&self) -> UType {
        UType { image: self.image.clone(), ty: self.last().ty().clone() }
    }

    /// A handle that gets and sets the value at its end as a Rust type.
    pub fn typed<T: HostType>(&self) -> Result<TypedProperty<T>> {
        let checked =
            check_spec(&self.image.registry, &T::spec(), self.last().ty(), Direction::FromScript);
        checked.map_err(|error| error.about(format_args!("`{}`", self.name())))?;
        Ok(TypedProperty { path: self.clone(), ty: PhantomData })
    }

    /// The same path in the scripts that a reload has brought, if it still ends in the same type.
    #[cold]
    fn renewed(&self, runtime: &Runtime) -> Result<Self> {
        runtime.check_family(&self.image, self.name())?;
        let mut latest = self.origin.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = latest.as_ref().filter(|path| runtime.owns(&path.image)) {
            return Ok(path.clone());
        }
        let Origin { class, text, .. } = &*self.origin;
        let old = &self.image.registry;
        let class = runtime.class(*class)?;
        let (first, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let properties = class
            .image
            .registry
            .lineage(class.id)
            .flat_map(|it| class.image.registry[it].properties());
        let infos = properties
            .map(|id| &class.image.registry[id].field.info)
            .map(|info| (info.name.as_str(), info));
        let is_native = old[self.segments[0].property()].field.info.is_native;
        let first = Info::find_renamed(infos, first.trim(), is_native).unwrap_or(first);
        let stale = |problem: &str| {
            error!(ErrorKind::StaleHandle, "a reload has changed `{text}`: {problem}")
        };
        let path =
            class.find_path(&format!("{first}{rest}")).map_err(|error| stale(error.message()))?;
        if !path.image.registry.is_still(path.last().ty(), (old, self.last().ty())) {
            return Err(stale(&format!("it was `{}`, and is `{}` now", self.ty(), path.ty())));
        }
        Ok(latest.insert(path).clone())
    }

    fn at_end<T>(
        &self,
        runtime: &mut Runtime,
        object: impl Handle,
        body: impl FnOnce(&mut Machine, ObjectRef, &Segment) -> Result<T>,
    ) -> Result<T> {
        if !runtime.owns(&self.image) {
            return self.renewed(runtime)?.at_end(runtime, object, body);
        }
        runtime.machine.with_object(object, |machine, object| {
            let mut leading = self.segments[..self.segments.len() - 1].iter();
            let object =
                leading.try_fold(object, |object, segment| machine.follow(object, segment))?;
            body(machine, object, self.last())
        })
    }

    /// The value at its end.
    pub fn get(&self, runtime: &mut Runtime, object: impl Handle) -> Result<Value> {
        self.at_end(runtime, object, |machine, object, segment| {
            machine.get_segment(object, segment)
        })
    }

    /// Sets the value at its end.
    pub fn set(
        &self,
        runtime: &mut Runtime,
        object: impl Handle,
        value: impl IntoValue,
    ) -> Result<()> {
        let value = value.into_value()?;
        self.at_end(runtime, object, |machine, object, segment| {
            machine.set_segment(object, segment, &value)
        })
    }
}

impl std::fmt::Debug for PropertyPath {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "PropertyPath({}: {})", self.name(), self.ty())
    }
}

/// A property or a path whose type has been checked, once, against a Rust type.
#[derive(Clone, Debug)]
pub struct TypedProperty<T> {
    path: PropertyPath,
    ty: PhantomData<fn(T) -> T>,
}

impl<T: HostType> TypedProperty<T> {
    /// Its value in an object.
    pub fn get(&self, runtime: &mut Runtime, object: impl Handle) -> Result<T> {
        self.path.at_end(runtime, object, |machine, object, segment| {
            machine.get_typed_segment(object, segment)
        })
    }

    /// Sets it in an object.
    pub fn set(&self, runtime: &mut Runtime, object: impl Handle, value: T) -> Result<()> {
        self.path.at_end(runtime, object, |machine, object, segment| {
            machine.set_typed_segment(object, segment, &value)
        })
    }
}
