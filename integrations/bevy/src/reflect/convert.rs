//! Reading a reflected value for a script, and writing a script's value over one.
//!
//! A value is compared before it is written. That finds what does not fit while nothing has changed, and keeps Bevy from marking a component that has not.

use bevy_reflect::array::DynamicArray;
use bevy_reflect::enums::{DynamicEnum, DynamicVariant, VariantInfo};
use bevy_reflect::list::DynamicList;
use bevy_reflect::map::DynamicMap;
use bevy_reflect::set::DynamicSet;
use bevy_reflect::structs::DynamicStruct;
use bevy_reflect::tuple::DynamicTuple;
use bevy_reflect::tuple_struct::DynamicTupleStruct;
use bevy_reflect::{PartialReflect, Reflect, ReflectMut, ReflectRef, TypeInfo};
use bpvm::{Error, ErrorKind, FaultKind, Name, Result, Value};

use super::{Field, Form, Shape};

#[cold]
pub fn misfit() -> Error {
    Error::new(ErrorKind::WrongType, "the value is of another type")
}

#[inline(always)]
pub(super) fn part(whole: &dyn PartialReflect, index: usize) -> Result<&dyn PartialReflect> {
    match whole.reflect_ref() {
        ReflectRef::Struct(it) => it.field_at(index),
        ReflectRef::TupleStruct(it) => it.field(index),
        ReflectRef::Enum(it) => it.field_at(index),
        _ => None,
    }
    .ok_or_else(misfit)
}

#[inline(always)]
pub(super) fn part_mut(
    whole: &mut dyn PartialReflect,
    index: usize,
) -> Result<&mut dyn PartialReflect> {
    match whole.reflect_mut() {
        ReflectMut::Struct(it) => it.field_at_mut(index),
        ReflectMut::TupleStruct(it) => it.field_mut(index),
        _ => None,
    }
    .ok_or_else(misfit)
}

fn read_fields(fields: &[Field], whole: &dyn PartialReflect) -> Result<Vec<(Name, Value)>> {
    let mut values = Vec::with_capacity(fields.len());
    for field in fields {
        values.push((field.name.clone(), field.shape.read(part(whole, field.index)?)?));
    }
    Ok(values)
}

/// The VM gives a struct's fields in the order in which they were declared.
fn paired<'a>(
    fields: &'a [Field],
    value: &'a Value,
) -> Result<impl Iterator<Item = (&'a Field, &'a Value)>> {
    let given = match value {
        Value::Struct(given) | Value::Variant(_, given) => &given[..],
        _ => &[],
    };
    if given.len() != fields.len() {
        return Err(misfit());
    }
    Ok(fields.iter().zip(given.iter().map(|(_, value)| value)))
}

fn build_named(fields: &[Field], value: &Value) -> Result<DynamicStruct> {
    let mut built = DynamicStruct::default();
    for (field, value) in paired(fields, value)? {
        built.insert_boxed(field.rust_name.unwrap_or_default(), field.shape.build_part(value)?);
    }
    Ok(built)
}

fn build_unnamed(fields: &[Field], value: &Value) -> Result<DynamicTuple> {
    paired(fields, value)?.map(|(field, value)| field.shape.build_part(value)).collect()
}

fn check_length(length: usize, items: &[Value]) -> Result<()> {
    if items.len() == length {
        return Ok(());
    }
    Err(Error::new(
        FaultKind::OutOfRange,
        format!("the array has to have {length} items, and has {}", items.len()),
    ))
}

/// The order of a hashed container would differ from run to run.
fn in_order<T>(mut items: Vec<T>, key: impl Fn(&T) -> &Value) -> Vec<T> {
    items.sort_by_cached_key(|item| match key(item) {
        Value::Int(number) => (*number, String::new()),
        Value::String(text) => (0, text.clone()),
        other => (0, format!("{other:?}")),
    });
    items
}

impl Shape {
    pub fn read(&self, it: &dyn PartialReflect) -> Result<Value> {
        if let Form::Leaf(leaf) = &self.form {
            return (leaf.read)(it);
        }
        Ok(match (&self.form, it.reflect_ref()) {
            (Form::Newtype(inner), _) => inner.read(part(it, 0)?)?,
            (Form::Struct(fields), _) => Value::Struct(read_fields(fields, it)?),
            (Form::Optional(inner), _) => {
                part(it, 0).map_or(Ok(Value::None), |it| inner.read(it))?
            }
            (Form::Enum(variants), ReflectRef::Enum(chosen)) => {
                match variants.get(chosen.variant_index()).ok_or_else(misfit)? {
                    (name, fields) if fields.is_empty() => Value::Enum(name.clone()),
                    (name, fields) => Value::Variant(name.clone(), read_fields(fields, it)?),
                }
            }
            (Form::Sequence(item), ReflectRef::List(list)) => {
                Value::Array(list.iter().map(|it| item.read(it)).collect::<Result<_>>()?)
            }
            (Form::Sequence(item), ReflectRef::Array(array)) => {
                Value::Array(array.iter().map(|it| item.read(it)).collect::<Result<_>>()?)
            }
            (Form::Set(item), ReflectRef::Set(set)) => Value::Set(in_order(
                set.iter().map(|it| item.read(it)).collect::<Result<_>>()?,
                |it| it,
            )),
            (Form::Map([keys, values]), ReflectRef::Map(map)) => {
                let entries =
                    map.iter().map(|(key, value)| Ok((keys.read(key)?, values.read(value)?)));
                Value::Map(in_order(entries.collect::<Result<_>>()?, |entry| &entry.0))
            }
            _ => return Err(misfit()),
        })
    }

    /// Whether writing would change anything. It fails where writing would.
    pub fn differs(&self, it: &dyn PartialReflect, value: &Value) -> Result<bool> {
        match &self.form {
            Form::Leaf(leaf) => (leaf.differs)(it, value),
            Form::Newtype(inner) => inner.differs(part(it, 0)?, value),
            Form::Struct(fields) => {
                paired(fields, value)?.try_fold(false, |differs, (field, value)| {
                    Ok(field.shape.differs(part(it, field.index)?, value)? | differs)
                })
            }
            // Bevy cannot make an array from its description alone, so that is changed in place.
            Form::Sequence(item)
                if let (ReflectRef::Array(array), Value::Array(items)) =
                    (it.reflect_ref(), value) =>
            {
                check_length(array.len(), items)?;
                array
                    .iter()
                    .zip(items)
                    .try_fold(false, |differs, (it, value)| Ok(item.differs(it, value)? | differs))
            }
            _ => Ok(self.read(self.build(value)?.as_partial_reflect())? != self.read(it)?),
        }
    }

    /// The fields that scripts do not see stay as they are.
    pub fn write(&self, it: &mut dyn PartialReflect, value: &Value) -> Result<()> {
        match &self.form {
            Form::Leaf(leaf) => (leaf.write)(it, value),
            Form::Newtype(inner) => inner.write(part_mut(it, 0)?, value),
            Form::Struct(fields) => paired(fields, value)?.try_for_each(|(field, value)| {
                field.shape.write(part_mut(it, field.index)?, value)
            }),
            Form::Sequence(item)
                if let (ReflectMut::Array(array), Value::Array(items)) =
                    (it.reflect_mut(), value) =>
            {
                items.iter().enumerate().try_for_each(|(index, value)| {
                    item.write(array.get_mut(index).ok_or_else(misfit)?, value)
                })
            }
            _ => it
                .try_as_reflect_mut()
                .ok_or_else(misfit)?
                .set(self.build(value)?)
                .map_err(|_| misfit()),
        }
    }

    /// A new value of the Rust type, if this shape is whole.
    pub fn build(&self, value: &Value) -> Result<Box<dyn Reflect>> {
        self.concrete(&*self.build_part(value)?)
    }

    fn concrete(&self, described: &dyn PartialReflect) -> Result<Box<dyn Reflect>> {
        self.from_reflect.as_ref().and_then(|it| it.from_reflect(described)).ok_or_else(misfit)
    }

    /// The same as a dynamic value.
    fn build_part(&self, value: &Value) -> Result<Box<dyn PartialReflect>> {
        Ok(match (&self.form, value, self.info) {
            (Form::Leaf(leaf), ..) => (leaf.build)(value)?,
            (Form::Newtype(inner), ..) => {
                Box::new(DynamicTupleStruct::from_iter([inner.build_part(value)?]))
            }
            (Form::Struct(fields), _, TypeInfo::Struct(_)) => Box::new(build_named(fields, value)?),
            (Form::Struct(fields), ..) => {
                Box::new(DynamicTupleStruct::from(build_unnamed(fields, value)?))
            }
            (Form::Optional(_), Value::None, _) => Box::new(DynamicEnum::new("None", ())),
            (Form::Optional(inner), ..) => Box::new(DynamicEnum::new(
                "Some",
                DynamicTuple::from_iter([inner.build_part(value)?]),
            )),
            (
                Form::Enum(variants),
                Value::Enum(name) | Value::Variant(name, _),
                TypeInfo::Enum(info),
            ) => {
                let ((_, fields), declared) = variants
                    .iter()
                    .zip(info.iter())
                    .find(|(variant, _)| variant.0 == *name)
                    .ok_or_else(misfit)?;
                let variant = match declared {
                    VariantInfo::Struct(_) => build_named(fields, value)?.into(),
                    VariantInfo::Tuple(_) => build_unnamed(fields, value)?.into(),
                    VariantInfo::Unit(_) => DynamicVariant::Unit,
                };
                Box::new(DynamicEnum::new(declared.name(), variant))
            }
            (Form::Sequence(item), Value::Array(items), info) => {
                let built = items.iter().map(|it| item.build_part(it));
                match info {
                    TypeInfo::Array(array) => {
                        check_length(array.capacity(), items)?;
                        Box::new(built.collect::<Result<DynamicArray>>()?)
                    }
                    _ => Box::new(built.collect::<Result<DynamicList>>()?),
                }
            }
            (Form::Set(item), Value::Set(items), _) => {
                // A dynamic set or map would panic on a key that has no reflected hash, so the real one is filled.
                let mut made = self.concrete(&DynamicSet::default())?;
                let set = made.reflect_mut().as_set().map_err(|_| misfit())?;
                for it in items {
                    set.insert_boxed(item.build_part(it)?);
                }
                made
            }
            (Form::Map([keys, values]), Value::Map(entries), _) => {
                let mut made = self.concrete(&DynamicMap::default())?;
                let map = made.reflect_mut().as_map().map_err(|_| misfit())?;
                for (key, value) in entries {
                    map.insert_boxed(keys.build_part(key)?, values.build_part(value)?);
                }
                made
            }
            _ => return Err(misfit()),
        })
    }
}
