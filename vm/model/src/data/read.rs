//! Reading a value of a known type from any serde format.
//!
//! A text format says what comes next, so it may give a struct as a list, or a whole number for a `float`. A binary format is told what to expect.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor};

use super::find_key;
use super::write::is_text_key;
use crate::name::Name;
use crate::registry::{Field, Global, Registry, Storage};
use crate::types::{ClassId, EnumId, PropertyId, StructId, Type};
use crate::value::Value;

/// Reads one value. A struct has only the fields that were given, so that it can be laid over an older one. Inside a container, an
/// optional or an enum there is no older one, and the rest have their defaults.
#[derive(Clone, Copy)]
pub struct ValueSeed<'a> {
    registry: &'a Registry,
    ty: &'a Type,
    /// Text formats write every key as text.
    is_key: bool,
    takes_defaults: bool,
}

impl<'a> ValueSeed<'a> {
    pub fn new(registry: &'a Registry, ty: &'a Type) -> Self {
        Self { registry, ty, is_key: false, takes_defaults: false }
    }

    fn part(self, ty: &'a Type) -> Self {
        Self { takes_defaults: true, ..Self::new(self.registry, ty) }
    }

    fn entry<E: Error>(self, id: EnumId, key: &str) -> Result<i64, E> {
        let definition = &self.registry[id];
        let names = definition.entries.keys().map(Name::as_str);
        let Some(position) = find_key(key, names.clone()) else {
            return Err(not_found(
                format_args!("`{}` has no entry", definition.info.name),
                key,
                names,
            ));
        };
        Ok(definition.entries[position].1)
    }

    fn class<E: Error>(self, wanted: ClassId, name: &str) -> Result<Value, E> {
        let registry = self.registry;
        let is_wanted = |id: &ClassId| registry.is_a(*id, wanted);
        let Some(id) = registry.globals_named(name).filter_map(Global::class).find(is_wanted)
        else {
            let all = registry.globals().filter_map(Global::class).filter(is_wanted);
            let what = format_args!("there is no `{}` class", registry[wanted].info.name);
            return Err(not_found(what, name, all.map(|id| registry[id].info.name.as_str())));
        };
        Ok(Value::Class(registry.class_handle(id)))
    }
}

fn not_found<'a, E: Error>(
    what: impl fmt::Display,
    name: &str,
    names: impl Iterator<Item = &'a str>,
) -> E {
    E::custom(crate::error::Error::not_found(what, name, names).message())
}

impl<'de> DeserializeSeed<'de> for ValueSeed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        if !self.registry.is_data(self.ty) {
            return Err(Error::custom(format_args!(
                "a `{}` is not plain data",
                self.registry.type_name(self.ty)
            )));
        }
        crate::with_stack(|| match self.ty {
            _ if self.registry.can_be_none(self.ty) => input.deserialize_option(self),
            _ => self.present(input),
        })
    }
}

impl ValueSeed<'_> {
    fn present<'de, D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let given = match self.ty {
            _ if input.is_human_readable() => input.deserialize_any(self),
            Type::Bool => input.deserialize_bool(self),
            Type::Int => input.deserialize_i64(self),
            Type::Float => input.deserialize_f64(self),
            Type::Array(_) | Type::Set(_) => input.deserialize_seq(self),
            Type::Map(entry) if !is_text_key(&entry.0) => input.deserialize_seq(self),
            Type::Map(_) | Type::Struct(_) => input.deserialize_map(self),
            _ => input.deserialize_str(self),
        }?;
        if !self.takes_defaults || !matches!(given, Value::Struct(_)) {
            return Ok(given);
        }
        let mut whole = self.registry.default_value(self.ty);
        whole.overlay(&given);
        Ok(whole)
    }
}

impl<'de> Visitor<'de> for ValueSeed<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`", self.registry.type_name(self.ty))
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        if self.registry.can_be_none(self.ty) {
            Ok(Value::None)
        } else {
            Err(E::invalid_type(Unexpected::Unit, &self))
        }
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        let ty = self.registry.inside_optional(self.ty).unwrap_or(self.ty);
        Self { ty, takes_defaults: true, ..self }.present(input)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        match self.ty {
            Type::Bool => Ok(Value::Bool(value)),
            _ => Err(E::invalid_type(Unexpected::Bool(value), &self)),
        }
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        match self.ty {
            Type::Int => Ok(Value::Int(value)),
            Type::Float => Ok(Value::Float(value as f64)),
            _ => Err(E::invalid_type(Unexpected::Signed(value), &self)),
        }
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) if *self.ty == Type::Float => Ok(Value::Float(value as f64)),
            Err(_) => Err(E::invalid_value(Unexpected::Unsigned(value), &self)),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        match self.ty {
            Type::Float => Ok(Value::Float(value)),
            _ => Err(E::invalid_type(Unexpected::Float(value), &self)),
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        match self.ty {
            Type::String => Ok(Value::String(text.to_owned())),
            Type::Name => Ok(Value::Name(text.into())),
            Type::Class(wanted) => self.class(*wanted, text),
            Type::Int
                if self.is_key
                    && let Ok(number) = text.parse() =>
            {
                Ok(Value::Int(number))
            }
            Type::Bool
                if self.is_key
                    && let Ok(truth) = text.parse() =>
            {
                Ok(Value::Bool(truth))
            }
            ty if let Some(id) = self.registry.enum_of(ty) => {
                Ok(self.registry.default_entry(id, self.entry(id, text)?))
            }
            _ => Err(E::invalid_type(Unexpected::Str(text), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
        match self.ty {
            Type::Array(element) => elements(list, self.part(element)).map(Value::Array),
            Type::Set(element) => elements(list, self.part(element)).map(Value::Set),
            Type::Map(entry) => {
                elements(list, PairSeed(self.part(&entry.0), self.part(&entry.1))).map(Value::Map)
            }
            Type::Struct(id) if self.registry.enum_of(self.ty).is_none() => {
                FieldsSeed(self.registry, Some(*id)).visit_seq(list).map(Value::Struct)
            }
            _ => Err(Error::invalid_type(Unexpected::Seq, &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        match self.ty {
            Type::Map(entry) => {
                let key = Self { is_key: true, ..self.part(&entry.0) };
                let entries = std::iter::from_fn(|| {
                    map.next_entry_seed(key, self.part(&entry.1)).transpose()
                });
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
            Type::Struct(_) if let Some(id) = self.registry.enum_of(self.ty) => {
                let key: String =
                    map.next_key()?.ok_or_else(|| Error::invalid_length(0, &"one entry"))?;
                let number = self.entry(id, &key)?;
                let payload = self.registry.payload(id, number).map(|it| it.id);
                let fields = map.next_value_seed(FieldsSeed(self.registry, payload))?;
                if let Some(other) = map.next_key::<String>()? {
                    return Err(Error::custom(format_args!(
                        "an enum is one entry, and not both `{key}` and `{other}`"
                    )));
                }
                let mut whole = self.registry.default_entry(id, number);
                if let Value::Variant(_, defaults) = &mut whole {
                    super::overlay_fields(defaults, &fields);
                }
                Ok(whole)
            }
            Type::Struct(id) => {
                FieldsSeed(self.registry, Some(*id)).visit_map(map).map(Value::Struct)
            }
            _ => Err(Error::invalid_type(Unexpected::Map, &self)),
        }
    }
}

fn elements<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de> + Copy>(
    mut list: A,
    seed: S,
) -> Result<Vec<S::Value>, A::Error> {
    std::iter::from_fn(|| list.next_element_seed(seed).transpose()).collect()
}

/// An entry of a map whose keys are not text.
#[derive(Clone, Copy)]
struct PairSeed<'a>(ValueSeed<'a>, ValueSeed<'a>);

impl<'de> DeserializeSeed<'de> for PairSeed<'_> {
    type Value = (Value, Value);

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_tuple(2, self)
    }
}

impl<'de> Visitor<'de> for PairSeed<'_> {
    type Value = (Value, Value);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key and its value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let key = list.next_element_seed(self.0)?.ok_or_else(|| Error::invalid_length(0, &self))?;
        let value =
            list.next_element_seed(self.1)?.ok_or_else(|| Error::invalid_length(1, &self))?;
        expect_end(list, &self).map(|()| (key, value))
    }
}

fn expect_end<'de, A: SeqAccess<'de>>(
    mut list: A,
    expected: &dyn serde::de::Expected,
) -> Result<(), A::Error> {
    match list.next_element::<serde::de::IgnoredAny>()? {
        Some(_) => Err(Error::custom(format_args!("too many values, expected {expected}"))),
        None => Ok(()),
    }
}

/// The fields of a struct or of an enum's entry, which may have none.
struct FieldsSeed<'a>(&'a Registry, Option<StructId>);

impl FieldsSeed<'_> {
    fn fields(&self) -> Vec<&Field> {
        self.1
            .iter()
            .flat_map(|id| &self.0[*id].fields)
            .filter(|field| self.0.is_data(&field.ty))
            .collect()
    }

    fn name(&self) -> &str {
        self.1.map_or("the entry", |id| &self.0[id].info.name)
    }
}

impl<'de> DeserializeSeed<'de> for FieldsSeed<'_> {
    type Value = Vec<(Name, Value)>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        if input.is_human_readable() {
            input.deserialize_any(self)
        } else {
            input.deserialize_map(self)
        }
    }
}

impl<'de> Visitor<'de> for FieldsSeed<'_> {
    type Value = Vec<(Name, Value)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {} fields of `{}`", self.fields().len(), self.name())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut given = Vec::new();
        for field in self.fields() {
            let value = list.next_element_seed(ValueSeed::new(self.0, &field.ty))?;
            given.push((
                field.info.name.clone(),
                value.ok_or_else(|| Error::invalid_length(given.len(), &self))?,
            ));
        }
        expect_end(list, &self).map(|()| given)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let fields = self.fields();
        let names = fields.iter().map(|field| field.info.name.as_str());
        let mut given: Self::Value = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            let Some(position) = find_key(&key, names.clone()) else {
                return Err(not_found(format_args!("`{}` has no field", self.name()), &key, names));
            };
            let Field { info, ty, .. } = fields[position];
            if given.iter().any(|it| it.0 == info.name) {
                return Err(Error::custom(format_args!("`{}` is given twice", info.name)));
            }
            given.push((info.name.clone(), map.next_value_seed(ValueSeed::new(self.0, ty))?));
        }
        Ok(given)
    }
}

/// Reads some properties of an object. Each comes with the components that lead to it.
#[derive(Clone, Copy)]
pub struct PropertiesSeed<'a>(pub &'a Registry, pub ClassId);

impl PropertiesSeed<'_> {
    /// Whether a property that is a Rust field has room for a value.
    pub fn check_range(self, property: PropertyId, value: &Value) -> crate::Result<()> {
        match self.0[property].storage {
            Storage::Host(field) => field.accepts(value),
            _ => Ok(()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for PropertiesSeed<'_> {
    type Value = Vec<(Vec<PropertyId>, Value)>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        crate::with_stack(|| input.deserialize_map(self))
    }
}

impl<'de> Visitor<'de> for PropertiesSeed<'_> {
    type Value = Vec<(Vec<PropertyId>, Value)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the properties of `{}`", self.0[self.1].info.name)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let Self(registry, class) = self;
        let mut given: Self::Value = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            let id = registry
                .data_property(class, &key)
                .map_err(|error| Error::custom(error.message()))?;
            let Field { info, ty, .. } = &registry[id].field;
            if given.iter().any(|it| it.0[0] == id) {
                return Err(Error::custom(format_args!("`{}` is given twice", info.name)));
            }
            let found = match registry.component_class(class, id) {
                Some(component) => map.next_value_seed(Self(registry, component))?,
                None => {
                    let value = map.next_value_seed(ValueSeed::new(registry, ty))?;
                    self.check_range(id, &value).map_err(|error| {
                        Error::custom(format_args!("`{key}`: {}", error.message()))
                    })?;
                    vec![(Vec::new(), value)]
                }
            };
            given.extend(
                found.into_iter().map(|(path, value)| ([&[id], &path[..]].concat(), value)),
            );
        }
        Ok(given)
    }
}
