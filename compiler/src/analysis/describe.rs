//! Spells a symbol as its declaration would, for hovers and completions.
//!
//! It reads the registry and not the text, so a native is shown just as a script's own declaration
//! is.

use std::fmt::Write;

use bpvm_model::Value;
use bpvm_model::registry::{
    ClassFlags, Field, FunctionFlags, Info, Member, PropertyFlags, Visibility,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};

use super::Pass;
use super::index::{Symbol, parameters};
use super::intrinsics;

/// Of a longer value only about this much is shown.
const LONGEST_VALUE: usize = 80;
/// A struct or an enum with more parts shows only this many.
const MOST_PARTS: usize = 20;

/// What sort of thing a name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants say it all")]
pub enum Kind {
    Blueprint,
    Interface,
    Struct,
    Enum,
    Entry,
    Constant,
    Function,
    Method,
    Dispatcher,
    Property,
    Field,
    Variable,
    Keyword,
    Test,
}

/// What a name means.
pub struct Description {
    /// The name.
    pub name: String,
    /// Its sort.
    pub kind: Kind,
    /// The type that it belongs to.
    pub owner: Option<String>,
    /// Its declaration, without a body.
    pub declaration: String,
    /// Its doc comment.
    pub documentation: Option<String>,
}

fn tooltip(info: &Info) -> Option<String> {
    info.metadata.iter().find(|(key, _)| key == "Tooltip").map(|(_, text)| text.to_string())
}

pub(super) fn visibility_word(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Private => "private ",
        Visibility::Protected => "protected ",
        _ => "",
    }
}

fn listed(parts: impl Iterator<Item = String>) -> String {
    let mut parts: Vec<_> = parts.take(MOST_PARTS + 1).collect();
    if let Some(last) = parts.get_mut(MOST_PARTS) {
        *last = "…".to_owned();
    }
    parts.iter().fold("{\n".to_owned(), |text, part| text + "    " + part + "\n") + "}"
}

impl Pass {
    /// `None` if a mistake has kept it out of the registry.
    pub(super) fn describe(&self, symbol: &Symbol) -> Option<Description> {
        let registry = &self.registry;
        let class = |id: Option<ClassId>| id.map(|id| &registry[id].info);
        let (info, kind, owner, declaration) = match symbol {
            Symbol::Class(id) => {
                let is_interface = registry[*id].is_interface();
                let kind = if is_interface { Kind::Interface } else { Kind::Blueprint };
                (&registry[*id].info, kind, None, self.class_text(*id))
            }
            Symbol::Struct(id) => {
                let info = &registry[*id].info;
                let fields = registry[*id].fields.iter();
                let fields = fields.filter(|field| !field.is_hidden());
                let fields = listed(fields.map(|field| format!("var {};", self.field_text(field))));
                (info, Kind::Struct, None, format!("struct {} {fields}", info.name))
            }
            Symbol::Enum(id) => {
                let info = &registry[*id].info;
                let entries = registry[*id].entries.keys();
                let entries = listed(entries.map(|entry| {
                    format!(
                        "{},",
                        self.entry(*id, entry).map_or(entry.to_string(), |it| it.signature().label)
                    )
                }));
                (info, Kind::Enum, None, format!("enum {} {entries}", info.name))
            }
            Symbol::Function(id) => return Some(self.describe_function(*id)),
            Symbol::Constant(id) => {
                let constant = &registry[*id];
                let text = format!(
                    "{}const {}: {} = {}",
                    visibility_word(constant.visibility),
                    constant.info.name,
                    registry.type_name(&constant.ty),
                    self.value_text(&constant.value, &constant.ty)
                );
                (&constant.info, Kind::Constant, class(constant.owner), text)
            }
            Symbol::Property(id) => {
                let (kind, text) = self.property_text(*id);
                (&registry[*id].field.info, kind, class(Some(registry[*id].owner)), text)
            }
            Symbol::Field(id, name) => {
                let field = &registry[*id].fields[registry[*id].field_index(name)?];
                let text = format!("var {}", self.field_text(field));
                (&field.info, Kind::Field, Some(&registry[*id].info), text)
            }
            Symbol::Entry(id, name) => {
                let (info, number) = registry[*id].entry(name)?;
                let text = match self.entry(*id, name) {
                    Some(entry) => entry.signature().label,
                    None if registry[*id].variants.is_some() => info.name.to_string(),
                    None => format!("{} = {number}", info.name),
                };
                (info, Kind::Entry, Some(&registry[*id].info), text)
            }
            Symbol::EntryField(id, entry, name) => {
                let payload = &registry[registry.payload(*id, registry[*id].entry(entry)?.1)?.id];
                let field = &payload.fields[payload.field_index(name)?];
                (&field.info, Kind::Field, Some(&payload.info), self.field_text(field))
            }
            Symbol::Parameter(member, position) => {
                // A signature with a mistake is not in the registry, but its body has the names.
                let Some(field) = parameters(*member, registry).get(*position) else {
                    return self
                        .describe(&Symbol::Local(self.index.declarations.get(symbol)?.start));
                };
                (&field.info, Kind::Variable, None, self.field_text(field))
            }
            Symbol::Local(offset) => {
                let local = self.index.locals.get(offset)?;
                let keyword = local.keyword.map(|word| format!("{word} ")).unwrap_or_default();
                let ty = local.ty.as_ref().map(|ty| format!(": {}", registry.type_name(ty)));
                let text = format!("{keyword}{}{}", local.name, ty.unwrap_or_default());
                (&Info { name: local.name.clone(), ..Info::default() }, Kind::Variable, None, text)
            }
            Symbol::Builtin(name) | Symbol::Method(_, name) | Symbol::DispatcherMethod(_, name) => {
                let is_global = matches!(symbol, Symbol::Builtin(_));
                return Some(Description {
                    name: name.to_string(),
                    kind: if is_global { Kind::Function } else { Kind::Method },
                    owner: None,
                    declaration: format!("function {}", self.callable(symbol)?.signature().label),
                    documentation: intrinsics::documentation(symbol).map(str::to_owned),
                });
            }
        };
        let name = info.name.to_string();
        let owner = owner.map(|owner| owner.name.to_string());
        Some(Description { name, kind, owner, declaration, documentation: tooltip(info) })
    }

    fn describe_function(&self, id: FunctionId) -> Description {
        let registry = &self.registry;
        let function = &self.registry[id];
        let is_extension = function.flags.contains(FunctionFlags::EXTENSION);
        let owner = match (function.owner, function.parameters.first()) {
            (Some(class), _) => Some(registry[class].info.name.to_string()),
            (None, _) if let Some(home) = function.home => {
                Some(registry.info(home).name.to_string())
            }
            (None, first) => first.filter(|_| is_extension).map(|it| registry.type_name(&it.ty)),
        };
        if let Some(declaration) = registry.property_behind(id) {
            let name = function.info.name.to_string();
            return Description {
                name,
                kind: Kind::Property,
                owner,
                declaration,
                documentation: tooltip(&function.info),
            };
        }
        let modifier = if function.flags.contains(FunctionFlags::ABSTRACT) {
            "abstract "
        } else if !function.overrides.is_empty() {
            "override "
        } else if function.home.is_some() && !is_extension {
            "static "
        } else {
            ""
        };
        let declaration = format!(
            "{}{modifier}{} {}",
            visibility_word(function.visibility),
            self.function_keywords(id),
            self.function(id).signature().label
        );
        // An override that says nothing means what its original says.
        let originals =
            std::iter::successors(Some(id), |id| registry[*id].overrides.first().copied());
        Description {
            name: function.info.name.to_string(),
            kind: if owner.is_some() { Kind::Method } else { Kind::Function },
            owner,
            declaration,
            documentation: { originals }.find_map(|id| tooltip(&registry[id].info)),
        }
    }

    pub(super) fn function_keywords(&self, id: FunctionId) -> &'static str {
        let definition = &self.registry[id];
        let changes_self = definition.home.is_some()
            && definition.flags.contains(FunctionFlags::EXTENSION)
            && definition.parameters.first().is_some_and(Field::is_written_back);
        match definition {
            function if changes_self => {
                if function.flags.contains(FunctionFlags::PURE) {
                    "pure ref function"
                } else {
                    "ref function"
                }
            }
            function if function.is_plain_event() => "event",
            function if function.flags.contains(FunctionFlags::LATENT) => "latent function",
            function if function.flags.contains(FunctionFlags::PURE) => "pure function",
            _ => "function",
        }
    }

    fn class_text(&self, id: ClassId) -> String {
        let class = &self.registry[id];
        let keywords = if class.is_interface() {
            return format!("interface {}", class.info.name);
        } else if class.flags.contains(ClassFlags::ABSTRACT) {
            "abstract blueprint"
        } else {
            "blueprint"
        };
        let parents = class.parent.iter().chain(&class.interfaces);
        let parents: Vec<_> = parents.map(|id| self.registry[*id].info.name.as_str()).collect();
        let colon = if parents.is_empty() { "" } else { " : " };
        format!("{keywords} {}{colon}{}", class.info.name, parents.join(", "))
    }

    fn property_text(&self, id: PropertyId) -> (Kind, String) {
        let field = &self.registry[id].field;
        let word = visibility_word(self.registry[id].visibility);
        if field.flags.contains(PropertyFlags::DISPATCHER) {
            let parameters = parameters(Member::Property(id), &self.registry);
            let label = self.with_fields(&field.info.name, parameters, None).signature().label;
            return (Kind::Dispatcher, format!("{word}dispatcher {label}"));
        }
        let (attribute, keyword) = match field.flags {
            flags if flags.contains(PropertyFlags::COMPONENT) => ("", "component"),
            flags if flags.contains(PropertyFlags::READ_ONLY) => ("@ReadOnly ", "var"),
            _ => ("", "var"),
        };
        (Kind::Property, format!("{attribute}{word}{keyword} {}", self.field_text(field)))
    }

    /// `ref Name: type = default`.
    pub(super) fn field_text(&self, field: &Field) -> String {
        let passing = match field.flags {
            flags if flags.contains(PropertyFlags::REF) => "ref ",
            flags if flags.contains(PropertyFlags::OUT) => "out ",
            _ => "",
        };
        let ty = if field.flags.contains(PropertyFlags::PRINTED) {
            "any".to_owned()
        } else {
            self.registry.type_name(&field.ty)
        };
        let default =
            field.default.as_ref().map(|it| format!(" = {}", self.value_text(it, &field.ty)));
        format!("{passing}{}: {ty}{}", field.info.name, default.unwrap_or_default())
    }

    /// A default as a script can write it.
    pub(super) fn literal(&self, value: &Value, ty: &Type) -> String {
        match value {
            Value::Struct(_) => format!("{}()", self.registry.type_name(ty)),
            _ => self.value_text(value, ty),
        }
    }

    fn value_text(&self, value: &Value, ty: &Type) -> String {
        let mut text = String::new();
        self.write_value(value, Some(ty), &mut text);
        if text.len() > LONGEST_VALUE {
            text.truncate(text.floor_char_boundary(LONGEST_VALUE));
            text.push('…');
        }
        text
    }

    /// Stops once the text is too long, which also bounds how deep it goes.
    fn write_value(&self, value: &Value, ty: Option<&Type>, text: &mut String) {
        let registry = &self.registry;
        let ty = ty.map(|ty| registry.inside_optional(ty).unwrap_or(ty));
        let name = || ty.map(|ty| registry.type_name(ty)).unwrap_or_default();
        let quoted = |text: &str| format!("{:?}", &text[..text.floor_char_boundary(LONGEST_VALUE)]);
        let (key, element) = match ty {
            Some(Type::Array(element) | Type::Set(element)) => (None, Some(&**element)),
            Some(Type::Map(entry)) => (Some(&entry.0), Some(&entry.1)),
            _ => (None, None),
        };
        let mut list = |open: &str, count, close, write: &dyn Fn(usize, &mut String)| {
            text.push_str(open);
            for position in 0..count {
                if text.len() > LONGEST_VALUE {
                    break;
                }
                text.push_str(if position > 0 { ", " } else { "" });
                write(position, text);
            }
            text.write_char(close)
        };
        _ = match value {
            Value::Array(items) | Value::Set(items) => {
                list("[", items.len(), ']', &|at, text| self.write_value(&items[at], element, text))
            }
            Value::Map(entries) => list("[", entries.len(), ']', &|at, text| {
                self.write_value(&entries[at].0, key, text);
                text.push_str(": ");
                self.write_value(&entries[at].1, element, text);
            }),
            Value::Struct(fields) => list(&(name() + "("), fields.len(), ')', &|at, text| {
                let field = if let Some(Type::Struct(id)) = ty {
                    registry[*id].fields.get(at)
                } else {
                    None
                };
                self.write_value(&fields[at].1, field.map(|field| &field.ty), text);
            }),
            Value::Variant(entry, fields) => {
                list(&format!("{}.{entry}(", name()), fields.len(), ')', &|at, text| {
                    let payload = ty
                        .and_then(|ty| registry.enum_of(ty))
                        .and_then(|id| registry.payload(id, registry[id].number(entry)));
                    self.write_value(
                        &fields[at].1,
                        payload.and_then(|it| Some(&registry[it.id].fields.get(at)?.ty)),
                        text,
                    );
                })
            }
            Value::Delegate(delegate) if registry[delegate.function].lambda.is_some() => {
                text.write_str("… => …")
            }
            Value::Delegate(delegate) => write!(
                text,
                "{}{}",
                delegate.name,
                if delegate.bound.is_empty() { "" } else { ".With(…)" }
            ),
            Value::Bool(truth) => write!(text, "{truth}"),
            Value::Int(number) => write!(text, "{number}"),
            Value::Float(number) => write!(text, "{number:?}"),
            Value::String(inner) => text.write_str(&quoted(inner)),
            Value::Name(inner) => text.write_str(&quoted(inner)),
            Value::Enum(entry) => write!(text, "{}.{entry}", name()),
            Value::Class(class) if let Ok(id) = registry.class_of_handle(*class) => {
                text.write_str(&registry[id].info.name)
            }
            _ => text.write_str("none"),
        };
    }
}
