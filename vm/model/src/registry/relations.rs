//! Questions about types: how they are spelled, how they lie in slots, and which fits which.
//!
//! The compiler, the verifier and the linker all ask here, so that they cannot disagree about a
//! type.

use super::{Field, FunctionId, MAX_NESTING, MAX_STRUCT_SLOTS, PropertyFlags, Registry};
use crate::types::{ClassId, SlotKind, StructId, Type};

impl Registry {
    /// Whether an object of `class` is also a `wanted`, be that a class or an interface.
    pub fn is_a(&self, class: ClassId, wanted: ClassId) -> bool {
        self.supertypes(class).any(|supertype| supertype == wanted)
    }

    /// Whether the slots of a `from` are, as they stand, a valid `to`.
    pub fn is_assignable(&self, from: &Type, to: &Type) -> bool {
        match (from, to) {
            (Type::Object(from), Type::Object(to))
            | (Type::Weak(from), Type::Weak(to))
            | (Type::Class(from), Type::Class(to)) => self.is_a(*from, *to),
            // A delegate takes as many of the arguments as its function has parameters left.
            (Type::Delegate(from), Type::Delegate(to)) => {
                let mut parameters = from.parameters.iter().zip(&to.parameters);
                from.parameters.len() <= to.parameters.len()
                    && (to.is_latent || !from.is_latent)
                    && parameters.all(|(taken, given)| self.is_assignable(given, taken))
                    && match (&from.result, &to.result) {
                        (Some(from), Some(to)) => self.is_assignable(from, to),
                        (from, to) => from.is_none() && to.is_none(),
                    }
            }
            _ => from == to,
        }
    }

    /// The type of each slot that a value fills: one, unless it is a struct.
    pub fn leaves<'a>(&'a self, ty: &'a Type) -> &'a [Type] {
        match ty {
            Type::Struct(id) => &self[*id].leaves,
            leaf => std::slice::from_ref(leaf),
        }
    }

    /// How many slots a value fills.
    #[inline]
    pub fn width(&self, ty: &Type) -> usize {
        self.leaves(ty).len()
    }

    /// How many slots come before a struct's field or a function's parameter.
    #[inline]
    pub fn field_offset(&self, fields: &[Field], index: usize) -> usize {
        fields[..index].iter().map(|field| self.width(&field.ty)).sum()
    }

    /// The kind of each slot that a value fills.
    pub fn slot_kinds<'a>(&'a self, ty: &'a Type) -> impl Iterator<Item = SlotKind> + 'a {
        self.leaves(ty).iter().map(|leaf| match leaf {
            Type::Bool => SlotKind::Bool,
            Type::Float => SlotKind::Float,
            Type::Object(_) => SlotKind::Object,
            _ if !leaf.is_counted() => SlotKind::Bits,
            _ if self.is_traced(leaf) => SlotKind::TracedCell,
            _ => SlotKind::Cell,
        })
    }

    /// Whether a value can keep an object alive.
    pub fn is_traced(&self, ty: &Type) -> bool {
        match ty {
            Type::Object(_) | Type::Delegate(_) => true,
            Type::Struct(id) => self[*id].is_traced,
            Type::Array(element) | Type::Set(element) => self.is_traced(element),
            Type::Map(entry) => self.is_traced(&entry.0) || self.is_traced(&entry.1),
            _ => false,
        }
    }

    /// Whether values can be keys of a map or elements of a set.
    pub fn is_key(&self, ty: &Type) -> bool {
        use Type::{Bool, Class, Enum, Int, Name, Object, String, Struct};
        match ty {
            Struct(id) => self[*id].is_key,
            other => matches!(other, Bool | Int | String | Name | Enum(_) | Object(_) | Class(_)),
        }
    }

    /// How deeply a value's containers and structs nest.
    pub fn depth(&self, ty: &Type) -> usize {
        match ty {
            Type::Struct(id) => self[*id].depth,
            Type::Array(element) | Type::Set(element) => self.depth(element) + 1,
            Type::Map(entry) => self.depth(&entry.0).max(self.depth(&entry.1)) + 1,
            _ => 0,
        }
    }

    /// Gives a struct its fields and works out its slots. The structs that it holds come first.
    /// The error completes the sentence "the struct is…".
    pub fn lay_out_struct(&mut self, id: StructId, fields: Vec<Field>) -> Result<(), String> {
        let types = || fields.iter().map(|field| &field.ty);
        if types().map(|ty| self.width(ty)).sum::<usize>() > MAX_STRUCT_SLOTS {
            return Err(format!("too large: it holds more than {MAX_STRUCT_SLOTS} values"));
        }
        let depth = types().map(|ty| self.depth(ty)).max().unwrap_or(0) + 1;
        if depth > MAX_NESTING {
            return Err(format!("nested more than {MAX_NESTING} deep"));
        }
        let mut leaves: Vec<Type> = types().flat_map(|ty| self.leaves(ty)).cloned().collect();
        if leaves.is_empty() {
            // Every value fills a slot, so that it has a register and a stride.
            leaves.push(Type::Int);
        }
        let is_traced = types().any(|ty| self.is_traced(ty));
        let is_key = types().all(|ty| self.is_key(ty));
        let definition = &mut self[id];
        definition.fields = fields;
        definition.leaves = leaves;
        definition.depth = depth;
        definition.is_traced = is_traced;
        definition.is_key = is_key;
        // A delegate among its own fields may have named its optional already.
        match self.optionals.get(&Type::Struct(id)) {
            Some(optional) => self.lay_out_optional(*optional, &Type::Struct(id)),
            None => Ok(()),
        }
    }

    /// The type as scripts spell it.
    pub fn type_name(&self, ty: &Type) -> String {
        match ty {
            Type::Bool => "bool".to_owned(),
            Type::Int => "int".to_owned(),
            Type::Float => "float".to_owned(),
            Type::String => "string".to_owned(),
            Type::Name => "name".to_owned(),
            Type::Enum(id) => self[*id].info.name.to_string(),
            Type::Struct(id) => self[*id].info.name.to_string(),
            Type::Object(id) => self[*id].info.name.to_string(),
            Type::Weak(id) => format!("Weak<{}>", self[*id].info.name),
            Type::Class(id) => format!("Class<{}>", self[*id].info.name),
            Type::Array(element) => format!("Array<{}>", self.type_name(element)),
            Type::Set(element) => format!("Set<{}>", self.type_name(element)),
            Type::Map(entry) => {
                format!("Map<{}, {}>", self.type_name(&entry.0), self.type_name(&entry.1))
            }
            Type::Delegate(signature) => {
                let parameters: Vec<_> =
                    signature.parameters.iter().map(|ty| self.type_name(ty)).collect();
                let result = self.result_text(signature.result.as_ref());
                let latent = if signature.is_latent { "latent " } else { "" };
                format!("{latent}function({}){result}", parameters.join(", "))
            }
        }
    }

    /// `Name(Parameter: type, …) -> type`.
    pub fn signature_text(&self, function: FunctionId) -> String {
        let function = &self[function];
        let parameter = |field: &Field| {
            let marker = match field.flags {
                flags if flags.contains(PropertyFlags::REF) => "ref ",
                flags if flags.contains(PropertyFlags::OUT) => "out ",
                _ => "",
            };
            format!("{marker}{}: {}", field.info.name, self.type_name(&field.ty))
        };
        let parameters: Vec<_> = function.parameters.iter().map(parameter).collect();
        let result = self.result_text(function.result.as_ref());
        format!("{}({}){result}", function.info.name, parameters.join(", "))
    }

    fn result_text(&self, result: Option<&Type>) -> String {
        result.map(|ty| format!(" -> {}", self.type_name(ty))).unwrap_or_default()
    }
}
