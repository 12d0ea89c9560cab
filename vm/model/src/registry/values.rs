//! Where owned values meet types: defaults, checks, and the scalars' bits.
//!
//! None of this needs a heap, so the compiler can check a constant just as the VM will.

use super::StructForm;
use super::{Field, Registry};
use crate::error::{Error, ErrorKind, Result, error};
use crate::name::Name;
use crate::types::{EnumId, FunctionId, Slot, StructId, Type};
use crate::value::{DelegateValue, TaskValue, Value};

impl Registry {
    /// What a variable of this type holds when it is given nothing.
    pub fn default_value(&self, ty: &Type) -> Value {
        match ty {
            Type::Bool => Value::Bool(false),
            Type::Int => Value::Int(0),
            Type::Float => Value::Float(0.0),
            Type::String => Value::String(String::new()),
            Type::Name => Value::Name(Name::default()),
            Type::Enum(id) => {
                Value::Enum(self[*id].entries.keys().next().cloned().unwrap_or_default())
            }
            Type::Struct(id) if self[*id].form == StructForm::Optional => Value::None,
            Type::Struct(id) if let StructForm::Variants(id) = self[*id].form => {
                self.default_entry(id, 0)
            }
            Type::Struct(id) => {
                let entry = |field: &Field| (field.info.name.clone(), self.initial_value(field));
                Value::Struct(self[*id].fields.iter().map(entry).collect())
            }
            Type::Array(_) => Value::Array(Vec::new()),
            Type::Map(_) => Value::Map(Vec::new()),
            Type::Set(_) => Value::Set(Vec::new()),
            Type::Object(_) | Type::Weak(_) | Type::Class(_) | Type::Delegate(_) => Value::None,
        }
    }

    /// A field's own default, or else its type's.
    pub fn initial_value(&self, field: &Field) -> Value {
        field.default.as_deref().cloned().unwrap_or_else(|| self.default_value(&field.ty))
    }

    pub fn function_of_delegate(&self, delegate: &DelegateValue) -> Result<FunctionId> {
        if delegate.vm == self.vm && delegate.edition != self.edition {
            return self.function_once_called(&delegate.name, delegate.is_native);
        }
        if delegate.vm != self.vm || delegate.function.index() >= self.functions.len() {
            return Err(error!(ErrorKind::ForeignHandle, "the delegate belongs to another VM"));
        }
        Ok(delegate.function)
    }

    /// The bits of a `bool`, `int`, `float` or enum; `None` for a value of any other type.
    #[inline]
    pub fn scalar_bits(&self, value: &Value, ty: &Type) -> Option<Result<Slot>> {
        Some(Ok(match (ty, value) {
            (Type::Bool, Value::Bool(value)) => Slot::from(*value),
            (Type::Int, Value::Int(value)) => *value as Slot,
            (Type::Float, Value::Float(value)) => value.to_bits(),
            (Type::Float, Value::Int(value)) => (*value as f64).to_bits(),
            (Type::Enum(id), Value::Enum(entry)) => return Some(self.entry_bits(*id, entry)),
            (Type::Bool | Type::Int | Type::Float | Type::Enum(_), _) => {
                return Some(Err(value.mismatch(&self.type_name(ty))));
            }
            _ => return None,
        }))
    }

    /// The `bool`, `int`, `float` or enum with these bits; `None` for any other type.
    #[inline]
    pub fn scalar_value(&self, bits: Slot, ty: &Type) -> Option<Value> {
        Some(match ty {
            Type::Bool => Value::Bool(bits != 0),
            Type::Int => Value::Int(bits as i64),
            Type::Float => Value::Float(f64::from_bits(bits)),
            Type::Enum(id) => {
                Value::Enum(self[*id].name_of(bits as i64).cloned().unwrap_or_default())
            }
            _ => return None,
        })
    }

    pub fn entry_bits(&self, id: EnumId, entry: &str) -> Result<Slot> {
        let definition = &self[id];
        definition.entry(entry).map(|(_, value)| *value as Slot).ok_or_else(|| {
            let names = definition.entries.keys().map(Name::as_str);
            Error::not_found(format_args!("`{}` has no entry", definition.info.name), entry, names)
        })
    }

    pub fn find_field(&self, id: StructId, name: &str) -> Result<usize> {
        let definition = &self[id];
        definition.field_index(name).ok_or_else(|| {
            let names = definition.fields.iter().map(|field| field.info.name.as_str());
            Error::not_found(format_args!("`{}` has no field", definition.info.name), name, names)
        })
    }

    fn check_fields(&self, id: StructId, fields: &[(Name, Value)]) -> Result<()> {
        for (name, value) in fields {
            let checked = self.check_value(value, &self[id].fields[self.find_field(id, name)?].ty);
            checked.map_err(|error| error.about(format_args!("field `{name}`")))?;
        }
        Ok(())
    }

    /// A delegate to a function, with its object and its first arguments.
    pub fn delegate_value(&self, function: FunctionId, bound: Vec<Value>) -> DelegateValue {
        let definition = &self[function];
        let name = definition
            .lambda
            .as_ref()
            .map_or_else(|| self.qualified_name(function).into(), |it| it.key.clone());
        let is_native = definition.info.is_native;
        DelegateValue {
            vm: self.vm,
            edition: self.edition,
            function,
            name,
            is_native,
            bound,
            copy_number: 0,
        }
    }

    /// Checks a value's shape against a type. Whether its handles fit takes a VM to tell.
    pub fn check_value(&self, value: &Value, ty: &Type) -> Result<()> {
        if let Some(bits) = self.scalar_bits(value, ty) {
            return bits.map(drop);
        }
        match (ty, value) {
            (Type::String, Value::String(_))
            | (Type::Name, Value::Name(_) | Value::String(_))
            | (Type::Object(_) | Type::Weak(_), Value::Object(_) | Value::None)
            | (Type::Class(_), Value::Class(_) | Value::None)
            | (Type::Delegate(_), Value::Delegate(_) | Value::None) => Ok(()),
            (Type::Struct(id), _) if self.is_task(*id) => {
                value.to::<TaskValue>()?.check_owner(Some(self.vm))
            }
            _ if let Some(inner) = self.inside_optional(ty) => {
                if *value == Value::None {
                    Ok(())
                } else {
                    self.check_value(value, inner)
                }
            }
            _ if let Some(id) = self.enum_of(ty) => {
                let (number, fields) = self.entry_of(id, value)?;
                self.payload(id, number)
                    .map_or(Ok(()), |payload| self.check_fields(payload.id, fields))
            }
            (Type::Struct(id), Value::Struct(fields)) => self.check_fields(*id, fields),
            (Type::Array(element), Value::Array(values))
            | (Type::Set(element), Value::Set(values) | Value::Array(values)) => {
                values.iter().try_for_each(|value| self.check_value(value, element))
            }
            (Type::Map(entry), Value::Map(entries)) => {
                entries.iter().try_for_each(|(key, value)| {
                    self.check_value(key, &entry.0)?;
                    self.check_value(value, &entry.1)
                })
            }
            _ => Err(value.mismatch(&self.type_name(ty))),
        }
    }
}
