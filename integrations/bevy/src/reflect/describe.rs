//! From Bevy's description of a type to a [`Shape`], and to the structs and enums that scripts need for it.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use bevy_reflect::enums::{EnumInfo, VariantInfo};
use bevy_reflect::{
    GetTypeRegistration, NamedField, PartialReflect, ReflectFromReflect, TypeInfo, TypeRegistry,
    UnnamedField,
};
use bpvm::{DynamicEnum, DynamicStruct, DynamicType, Module, Name};
use heck::ToUpperCamelCase;

use super::leaves::leaf_of;
use super::{Field, Form, Shape};

/// A shape, or why scripts cannot have its type.
type Described = Result<Arc<Shape>, String>;

/// A field as Bevy lists it: its position, its name if it has one, and its type.
type Declared = (usize, Option<&'static str>, TypeId, &'static str);

#[derive(Default)]
pub struct Shapes {
    pub registry: TypeRegistry,
    known: HashMap<TypeId, Described>,
    /// The structs and enums that the shapes so far have needed.
    pub module: Module,
    /// Why scripts do not see some fields.
    pub notes: Vec<String>,
}

fn named(field: (usize, &NamedField)) -> Declared {
    (field.0, Some(field.1.name()), field.1.type_id(), field.1.type_path())
}

fn unnamed(field: (usize, &UnnamedField)) -> Declared {
    (field.0, None, field.1.type_id(), field.1.type_path())
}

impl Shapes {
    /// What scripts call a type: `Pool<u8>` is `PoolU8`.
    pub fn name_of(info: &TypeInfo) -> String {
        let path = info.type_path_table().short_path();
        if path.contains('<') { path.to_upper_camel_case() } else { path.to_owned() }
    }

    pub fn of<T: GetTypeRegistration>(&mut self) -> Described {
        self.registry.register::<T>();
        self.find(TypeId::of::<T>(), std::any::type_name::<T>())
    }

    /// That of a value whose type has been registered.
    pub fn of_value(&mut self, value: &dyn PartialReflect) -> Described {
        let info = value.get_represented_type_info().ok_or("a dynamic value has no type")?;
        self.find(info.type_id(), info.type_path())
    }

    fn find(&mut self, id: TypeId, path: &str) -> Described {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        self.known.insert(id, Err(format!("`{path}` holds itself")));
        let shape = self
            .describe(id)
            .ok_or_else(|| format!("scripts have no type for `{path}`"))
            .flatten()
            .map(Arc::new);
        self.known.insert(id, shape.clone());
        shape
    }

    /// Only what scripts see all of can be in a container or in a variant, since those are replaced whole.
    fn whole(&mut self, id: TypeId, path: &str) -> Described {
        let shape = self.find(id, path)?;
        if shape.is_whole { Ok(shape) } else { Err(format!("scripts do not see all of `{path}`")) }
    }

    fn describe(&mut self, id: TypeId) -> Option<Result<Shape, String>> {
        let registration = self.registry.get(id)?;
        let info = registration.type_info();
        let from_reflect = registration.data::<ReflectFromReflect>().cloned();
        let described = match leaf_of(id) {
            Some(leaf) => Ok(((leaf.ty)(), Form::Leaf(leaf), true)),
            None if matches!(info, TypeInfo::Opaque(_)) => return None,
            None => self.form(info),
        };
        let can_be_made = from_reflect.is_some() || matches!(info, TypeInfo::Array(_));
        if !can_be_made && !matches!(info, TypeInfo::Struct(_) | TypeInfo::TupleStruct(_)) {
            return Some(Err(format!(
                "`{}` has no `FromReflect` in its registration",
                info.type_path()
            )));
        }
        Some(described.map(|(ty, form, is_whole)| Shape {
            ty,
            is_whole: is_whole && can_be_made,
            form,
            info,
            from_reflect,
        }))
    }

    fn form(&mut self, info: &'static TypeInfo) -> Result<(DynamicType, Form, bool), String> {
        let mut part = |ty: bevy_reflect::Type| self.whole(ty.id(), ty.path());
        let sequence = |item: Arc<Shape>| (item.ty.clone().array(), Form::Sequence(item), true);
        match info {
            TypeInfo::List(list) => part(list.item_ty()).map(sequence),
            TypeInfo::Array(array) => part(array.item_ty()).map(sequence),
            TypeInfo::Set(set) => {
                part(set.value_ty()).map(|item| (item.ty.clone().set(), Form::Set(item), true))
            }
            TypeInfo::Map(map) => {
                let [key, value] = [part(map.key_ty())?, part(map.value_ty())?];
                Ok((
                    DynamicType::map(key.ty.clone(), value.ty.clone()),
                    Form::Map([key, value]),
                    true,
                ))
            }
            TypeInfo::TupleStruct(tuple)
                if let (1, Some(field)) = (tuple.field_len(), tuple.field_at(0)) =>
            {
                let inner = self.find(field.type_id(), field.type_path())?;
                let is_whole = inner.is_whole;
                Ok((inner.ty.clone(), Form::Newtype(inner), is_whole))
            }
            TypeInfo::TupleStruct(tuple) => {
                Ok(self.structure(info, tuple.iter().enumerate().map(unnamed).collect()))
            }
            TypeInfo::Struct(fields) => {
                Ok(self.structure(info, fields.iter().enumerate().map(named).collect()))
            }
            TypeInfo::Enum(variants) => self.enumeration(info, variants),
            _ => Err(format!("scripts have no type for `{}`", info.type_path())),
        }
    }

    /// Fields that scripts cannot have are left out.
    fn structure(&mut self, info: &TypeInfo, declared: Vec<Declared>) -> (DynamicType, Form, bool) {
        let name = Self::name_of(info);
        let mut structure = DynamicStruct::new(&name);
        let mut fields = Vec::new();
        for &(index, rust_name, id, path) in &declared {
            let field_name = field_name(index, rust_name, declared.len());
            match self.find(id, path) {
                Ok(shape) => {
                    structure = structure.field(&field_name, shape.ty.clone());
                    fields.push(Field { name: field_name, index, rust_name, shape });
                }
                Err(reason) => {
                    self.notes.push(format!("`{name}.{field_name}` is left out, since {reason}"))
                }
            }
        }
        self.module = std::mem::take(&mut self.module).structure(structure);
        let is_whole =
            fields.len() == declared.len() && fields.iter().all(|field| field.shape.is_whole);
        (DynamicType::named(&name), Form::Struct(fields), is_whole)
    }

    fn enumeration(
        &mut self,
        info: &TypeInfo,
        declared: &EnumInfo,
    ) -> Result<(DynamicType, Form, bool), String> {
        let mut variants = Vec::new();
        for variant in declared.iter() {
            let all: Vec<_> = match variant {
                VariantInfo::Struct(fields) => fields.iter().enumerate().map(named).collect(),
                VariantInfo::Tuple(fields) => fields.iter().enumerate().map(unnamed).collect(),
                VariantInfo::Unit(_) => Vec::new(),
            };
            let fields = all.iter().map(|&(index, rust_name, id, path)| {
                Ok(Field {
                    name: field_name(index, rust_name, all.len()),
                    index,
                    rust_name,
                    shape: self.whole(id, path)?,
                })
            });
            variants.push((Name::new(variant.name()), fields.collect::<Result<Vec<_>, String>>()?));
        }
        if info.type_path().starts_with("core::option::Option<")
            && let Some(field) = variants.iter().flat_map(|(_, fields)| fields).next()
        {
            if matches!(field.shape.form, Form::Optional(_)) {
                return Err("an optional cannot hold another".to_owned());
            }
            return Ok((
                field.shape.ty.clone().optional(),
                Form::Optional(field.shape.clone()),
                true,
            ));
        }
        let name = Self::name_of(info);
        let mut enumeration = DynamicEnum::new(&name);
        for (variant, fields) in &variants {
            enumeration = enumeration.entry_with_fields(
                variant,
                fields.iter().map(|field| (&*field.name, field.shape.ty.clone())),
            );
        }
        self.module = std::mem::take(&mut self.module).enumeration(enumeration);
        Ok((DynamicType::named(&name), Form::Enum(variants), true))
    }
}

/// As bpvm's own macros name them.
fn field_name(index: usize, rust_name: Option<&str>, count: usize) -> Name {
    Name::new(&match rust_name {
        Some(name) => name.to_upper_camel_case(),
        None if count == 1 => "Value".to_owned(),
        None => format!("Value{}", index + 1),
    })
}
