//! What a call takes, and which of that the cursor is at.
//!
//! Functions, delegates, structs and built-in methods all become a `Callable`, so that they are
//! shown in one way.

use std::ops::Range;

use bpvm_model::bytecode::ContainerOperation;
use bpvm_model::registry::{Field, FunctionFlags, Member, PropertyFlags, Storage};
use bpvm_model::types::{ClassId, EnumId, FunctionId, Type};

use super::index::{Symbol, parameters};
use super::{Analysis, Cursor, Pass, intrinsics};
use crate::check::Builtin;
use crate::syntax::mend::Surroundings;

/// What a call takes and gives.
pub struct Signature {
    /// As in `Heal(Amount: float) -> bool`.
    pub label: String,
    /// Where each parameter is in the label, in bytes.
    pub parameters: Vec<Range<usize>>,
    /// The parameter that the cursor's argument is for.
    pub active: Option<usize>,
    /// The callee's doc comment.
    pub documentation: Option<String>,
}

pub(super) struct Callable {
    name: String,
    /// Each one's name, which is empty for a delegate's, and its whole text.
    pub parameters: Vec<(String, String)>,
    result: Option<String>,
    /// Whether it is an object's properties, which are set only by name.
    pub needs_names: bool,
}

impl Callable {
    pub fn signature(&self) -> Signature {
        let mut label = format!("{}(", self.name);
        let mut parameters = Vec::new();
        for (_, text) in &self.parameters {
            label += if parameters.is_empty() { "" } else { ", " };
            parameters.push(label.len()..label.len() + text.len());
            label += text;
        }
        label += &self.result.as_ref().map_or(")".to_owned(), |result| format!(") -> {result}"));
        Signature { label, parameters, active: None, documentation: None }
    }
}

impl Analysis {
    /// The innermost call whose arguments the cursor is among.
    pub fn signature(&self, cursor: Cursor) -> Option<Signature> {
        self.focused(cursor, |pass, surroundings| {
            let (symbol, callable) = pass.callee(surroundings)?;
            let arguments = &surroundings.call.as_ref()?.arguments;
            let active = match arguments.last()? {
                Some(name) => callable.parameters.iter().position(|it| it.0 == *name),
                None if callable.needs_names || arguments.iter().any(Option::is_some) => None,
                None => Some(arguments.len() - 1).filter(|at| *at < callable.parameters.len()),
            };
            let documentation = pass.describe(symbol).and_then(|it| it.documentation);
            Some(Signature { active, documentation, ..callable.signature() })
        })
    }
}

impl Pass {
    pub(super) fn callee(&self, surroundings: &Surroundings<'_>) -> Option<(&Symbol, Callable)> {
        let name = surroundings.call.as_ref()?.callee;
        let (_, symbol) = self.index.at(name.start).filter(|(span, _)| *span == name)?;
        // A container is called only through an index.
        let layers = std::iter::successors(self.type_of(symbol), |ty| match ty {
            Type::Array(element) => Some(element),
            Type::Map(entry) => Some(&entry.1),
            _ => None,
        });
        let callable = match (symbol, layers.last()) {
            (Symbol::Class(class), _) | (_, Some(Type::Class(class))) => {
                self.creation(*class, self.class_around(surroundings))
            }
            (_, Some(Type::Delegate(signature))) => {
                let parameters = signature.parameters.iter().map(|ty| ("", ty.clone()));
                self.with_types(&self.describe(symbol)?.name, parameters, signature.result.as_ref())
            }
            _ => self.callable(symbol)?,
        };
        Some((symbol, callable))
    }

    /// The type of a variable or a constant.
    pub(super) fn type_of(&self, symbol: &Symbol) -> Option<&Type> {
        let registry = &self.registry;
        Some(match symbol {
            Symbol::Local(offset) => self.index.locals.get(offset)?.ty.as_ref()?,
            Symbol::Parameter(member, at) => &parameters(*member, registry).get(*at)?.ty,
            Symbol::Property(id) => &registry[*id].field.ty,
            Symbol::Constant(id) => &registry[*id].ty,
            Symbol::Field(id, name) => &registry[*id].fields[registry[*id].field_index(name)?].ty,
            _ => return None,
        })
    }

    pub(super) fn callable(&self, symbol: &Symbol) -> Option<Callable> {
        let registry = &self.registry;
        Some(match symbol {
            Symbol::Function(id) => self.function(*id),
            Symbol::Struct(id) => {
                self.with_fields(&registry[*id].info.name, &registry[*id].fields, None)
            }
            Symbol::Builtin(name) => {
                let (_, names) = Builtin::named(name)?;
                let (ty, result) = intrinsics::builtin_types(name)?;
                Callable {
                    name: name.to_string(),
                    parameters: names
                        .iter()
                        .map(|it| (it.to_string(), format!("{it}: {ty}")))
                        .collect(),
                    result: result.map(str::to_owned),
                    needs_names: false,
                }
            }
            Symbol::Entry(id, name) => self.entry(*id, name)?,
            Symbol::Method(ty, name) => {
                self.method_with_optionals(ty, name).or_else(|| self.method(ty, name))?
            }
            Symbol::DispatcherMethod(id, name) => match (name.as_str(), &registry[*id].field.ty) {
                ("Broadcast", _) => self.with_fields(name, &registry[*id].parameters, None),
                ("Bind" | "Unbind", Type::Array(listener)) => {
                    self.with_types(name, [("Listener", Type::clone(listener))], None)
                }
                (_, _) => self.with_types(name, [], (name == "IsBound").then_some(&Type::Bool)),
            },
            _ => return None,
        })
    }

    pub(super) fn function(&self, id: FunctionId) -> Callable {
        let function = &self.registry[id];
        let receivers = usize::from(function.flags.contains(FunctionFlags::EXTENSION));
        let parameters = function.parameters.get(receivers..).unwrap_or_default();
        self.with_fields(&function.info.name, parameters, function.result.as_ref())
    }

    /// An entry that has fields.
    pub(super) fn entry(&self, id: EnumId, name: &str) -> Option<Callable> {
        let payload = self.registry.payload(id, self.registry[id].entry(name)?.1)?;
        Some(self.with_fields(name, &self.registry[payload.id].fields, None))
    }

    /// The methods whose types the registry may not have, since an optional is made only when it is used.
    fn method_with_optionals(&self, ty: &Type, name: &str) -> Option<Callable> {
        let registry = &self.registry;
        let optional =
            |ty| registry.type_name(ty) + if registry.can_be_none(ty) { "" } else { "?" };
        let (parameters, result) = match (ty, name) {
            (Type::String, "ToInt") => (Vec::new(), Some(optional(&Type::Int))),
            (Type::String, "ToFloat") => (Vec::new(), Some(optional(&Type::Float))),
            (Type::Map(entry), "Find") => {
                (vec![format!("Key: {}", registry.type_name(&entry.0))], Some(optional(&entry.1)))
            }
            (Type::Array(item) | Type::Set(item), _) => {
                let (_, parameters, result, _) = intrinsics::query(name)?;
                let spelled = |text: &str| match text {
                    "Self" => registry.type_name(ty),
                    "T" => registry.type_name(item),
                    "T?" => optional(item),
                    _ => text.replace("(T)", &format!("({})", registry.type_name(item))),
                };
                (parameters.iter().map(|text| spelled(text)).collect(), result.map(spelled))
            }
            _ => return None,
        };
        let named = |text: String| (text.split_once(": ").map_or("", |it| it.0).to_owned(), text);
        Some(Callable {
            name: name.to_owned(),
            parameters: parameters.into_iter().map(named).collect(),
            result,
            needs_names: false,
        })
    }

    fn method(&self, ty: &Type, name: &str) -> Option<Callable> {
        let (parameters, result) = match (ty, name) {
            (_, "Len") => (Vec::new(), Some(Type::Int)),
            (_, "IsEmpty") => (Vec::new(), Some(Type::Bool)),
            (Type::Weak(class), _) => (Vec::new(), Some(Type::Object(*class))),
            (Type::Delegate(signature), _) => {
                (signature.parameters.iter().map(|ty| ("", ty.clone())).collect(), None)
            }
            _ => {
                let (_, operation) = ContainerOperation::METHODS.iter().find(|it| it.0 == name)?;
                operation.signature(ty).map(|it| (it.parameters, it.result))?
            }
        };
        Some(self.with_types(name, parameters, result.as_ref()))
    }

    /// The properties that code in the class `user` may set in `new` or `spawn`.
    fn creation(&self, class: ClassId, user: Option<ClassId>) -> Callable {
        let registry = &self.registry;
        let properties = self.members(class, user).filter_map(Member::property);
        let settable = properties.map(|id| &registry[id]).filter(|property| {
            let is_inside = user.is_some_and(|user| registry.is_a(user, property.owner));
            let flags = property.field.flags;
            !flags.intersects(PropertyFlags::COMPONENT | PropertyFlags::DISPATCHER)
                && (is_inside || !flags.contains(PropertyFlags::READ_ONLY))
                && !matches!(property.storage, Storage::Accessor { setter: None, .. })
        });
        let parameters = settable.map(|it| (it.field.info.name.as_str(), it.field.ty.clone()));
        Callable {
            needs_names: true,
            ..self.with_types(&registry[class].info.name, parameters, None)
        }
    }

    pub(super) fn with_fields(
        &self,
        name: &str,
        fields: &[Field],
        result: Option<&Type>,
    ) -> Callable {
        let fields = fields.iter().filter(|field| !field.is_hidden());
        let parameters = fields.map(|field| (field.info.name.to_string(), self.field_text(field)));
        Callable { parameters: parameters.collect(), ..self.with_types(name, [], result) }
    }

    fn with_types<'a>(
        &self,
        name: &str,
        parameters: impl IntoIterator<Item = (&'a str, Type)>,
        result: Option<&Type>,
    ) -> Callable {
        let parameters = parameters.into_iter().map(|(name, ty)| {
            let colon = if name.is_empty() { "" } else { ": " };
            (name.to_owned(), format!("{name}{colon}{}", self.registry.type_name(&ty)))
        });
        Callable {
            name: name.to_owned(),
            parameters: parameters.collect(),
            result: result.map(|ty| self.registry.type_name(ty)),
            needs_names: false,
        }
    }
}
