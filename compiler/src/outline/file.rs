//! Writing a game's natives as a declaration file.
//!
//! The order depends only on the names, so the file changes only when the natives do.

use bpvm_model::registry::{
    ClassFlags, Field, FunctionFlags, Global, Info, Member, PropertyFlags, Registry, Storage,
};
use bpvm_model::registry::{NOTIFY_KEY, PRECISION_KEY};
use bpvm_model::types::{ClassId, FunctionId, Type};
use bpvm_model::{Name, Value};
use foldhash::{HashMap, HashSet};

use super::stored::{STORED_AS, stored_type};
use super::{Outline, quoted};
use crate::check::network::{AUDIENCES, REMOTE_ATTRIBUTES};

const HEADER: &str =
    "// The game's natives, for the tools. The game writes this file: do not edit it.\n";
const INDENT: &str = "    ";

impl Outline {
    /// The natives that are not the library's, by crate and then by name.
    pub fn declarations(mut self) -> String {
        let (mut globals, mentioned) = self.games_globals();
        globals.sort_by_cached_key(|global| {
            let info = self.registry.info(*global);
            let is_type = !matches!(global, Global::Function(_) | Global::Constant(_));
            (info.module.clone(), is_type, info.name.clone(), self.global(*global))
        });
        let real_names = self.rename_clashes(&globals, &mentioned);
        let mut text = HEADER.to_owned();
        let mut module = None;
        for global in globals {
            let info = self.registry.info(global);
            let mut attributes = Vec::new();
            if module.replace(&info.module) != Some(&info.module) {
                attributes.push(attribute("Module", &info.module));
            }
            attributes.extend(real_names.get(&global).map(|name| attribute("Name", name)));
            text += "\n";
            text += &self.write_global(global, attributes);
        }
        text
    }

    /// What the file must declare, which includes the hidden classes that the rest mentions; and
    /// every type that it mentions.
    fn games_globals(&self) -> (Vec<Global>, HashSet<Global>) {
        let is_games = |global: &Global| {
            let info = self.registry.info(*global);
            info.is_native && !info.is_library()
        };
        let mut globals: Vec<_> = self.globals().filter(is_games).collect();
        let mut mentioned = HashSet::default();
        let mut next = 0;
        while let Some(global) = globals.get(next).copied() {
            for found in self.mentioned_by(global) {
                let is_hidden = found
                    .class()
                    .is_some_and(|it| self.registry[it].flags.contains(ClassFlags::HIDDEN));
                if mentioned.insert(found) && is_hidden && is_games(&found) {
                    globals.push(found);
                }
            }
            next += 1;
        }
        (globals, mentioned)
    }

    fn mentioned_by(&self, global: Global) -> Vec<Global> {
        let mut mentions = Mentions { registry: &self.registry, found: Vec::new() };
        match global {
            Global::Class(id) => {
                let class = &self.registry[id];
                let parents = class.parent.iter().chain(&class.interfaces);
                mentions.found.extend(parents.copied().map(Global::Class));
                for member in self.visible_members(id) {
                    mentions.member(member);
                }
                for property in
                    self.registry.lineage(id).flat_map(|it| self.registry[it].properties())
                {
                    if let Some(value) = self.defaults.get(&(id, property)) {
                        mentions.ty(&self.registry[property].field.ty);
                        mentions.value(value);
                    }
                }
            }
            Global::Struct(id) => mentions.fields(&self.registry[id].fields),
            Global::Enum(id) => {
                for payload in
                    self.registry[id].variants.iter().flat_map(|it| it.payloads.iter().flatten())
                {
                    mentions.fields(&self.registry[payload.id].fields);
                }
            }
            Global::Function(id) => mentions.member(Member::Function(id)),
            Global::Constant(id) => mentions.member(Member::Constant(id)),
        }
        mentions.found
    }

    /// Where a native hides a type that the file has to name, the file calls it something else.
    /// Gives the real names.
    fn rename_clashes(
        &mut self,
        globals: &[Global],
        mentioned: &HashSet<Global>,
    ) -> HashMap<Global, Name> {
        let is_published = |global: &&Global| {
            global
                .function()
                .is_none_or(|it| !self.registry[it].flags.contains(FunctionFlags::EXTENSION))
        };
        let named: Vec<_> = globals.iter().filter(is_published).copied().collect();
        let mut uses = HashMap::<Name, usize>::default();
        for global in named.iter().chain(mentioned).collect::<HashSet<_>>() {
            *uses.entry(self.registry.info(*global).name.clone()).or_default() += 1;
        }
        let mut real_names = HashMap::default();
        for global in named {
            let info = self.registry.info_mut(global);
            if uses[&info.name] > 1 {
                real_names.insert(global, info.name.clone());
                while uses.contains_key(&info.name) {
                    info.name = format!("{}_", info.name).into();
                }
                uses.insert(info.name.clone(), 1);
            }
        }
        real_names
    }

    fn visible_members(&self, class: ClassId) -> impl Iterator<Item = Member> {
        self.registry[class].members.values().copied().filter(|it| !self.registry.is_hidden(*it))
    }

    fn write_global(&self, global: Global, mut attributes: Vec<String>) -> String {
        let inside: Option<String> = match global {
            Global::Class(id) => {
                let flags = self.registry[id].flags;
                attributes.extend(marks([
                    ("Spawned", flags.contains(ClassFlags::SPAWNED)),
                    ("Hidden", flags.contains(ClassFlags::HIDDEN)),
                ]));
                let defaults =
                    self.changed_defaults(id).into_iter().map(|it| format!("{INDENT}{it};\n"));
                Some(
                    defaults
                        .chain(self.visible_members(id).map(|it| self.write_member(it)))
                        .collect(),
                )
            }
            Global::Struct(id) => {
                let field = |it: &Field| {
                    described(INDENT, &it.info, field_marks(it), &format!("{};", self.field(it)))
                };
                Some(self.registry[id].fields.iter().map(field).collect())
            }
            Global::Enum(id) => {
                let entry = |entry: &(Info, i64)| {
                    described(INDENT, &entry.0, Vec::new(), &(self.entry(id, entry) + ","))
                };
                Some(self.registry[id].entries.values().map(entry).collect())
            }
            Global::Function(id) => {
                attributes.extend(self.function_marks(id));
                None
            }
            Global::Constant(_) => None,
        };
        let rest = match inside {
            None => ";".to_owned(),
            Some(inside) if inside.is_empty() => " {}".to_owned(),
            Some(inside) => format!(" {{\n{inside}}}"),
        };
        described("", self.registry.info(global), attributes, &(self.global(global) + &rest))
    }

    fn write_member(&self, member: Member) -> String {
        let attributes = match member {
            Member::Function(id) => self.function_marks(id),
            Member::Constant(_) => Vec::new(),
            Member::Property(id) => {
                let property = &self.registry[id];
                let mut attributes = field_marks(&property.field);
                if let Storage::Accessor { setter, .. } = property.storage {
                    attributes.extend(marks([("Getter", true), ("Setter", setter.is_some())]));
                }
                attributes.extend(stored_type(property).map(|name| attribute("Stored", name)));
                attributes
            }
        };
        described(
            INDENT,
            self.registry.member_info(member),
            attributes,
            &(self.member(member) + ";"),
        )
    }

    fn function_marks(&self, id: FunctionId) -> Vec<String> {
        let function = &self.registry[id];
        let has_default = function.flags & (FunctionFlags::EVENT | FunctionFlags::EMPTY_BODY)
            == FunctionFlags::EVENT;
        let mut attributes = marks([
            ("Method", function.flags.contains(FunctionFlags::EXTENSION)),
            ("Getter", function.flags.contains(FunctionFlags::GETTER)),
            ("Setter", function.flags.contains(FunctionFlags::SETTER)),
            ("NativeEvent", has_default && function.overrides.is_empty()),
        ]);
        attributes.extend(marks(
            REMOTE_ATTRIBUTES.map(|(name, flag)| (name, function.flags.contains(flag))),
        ));
        for (name, flag) in
            [("Printed", PropertyFlags::PRINTED), ("TypesResult", PropertyFlags::TYPES_RESULT)]
        {
            let marked = function.parameters.iter().filter(|it| it.flags.contains(flag));
            attributes.extend(marked.map(|parameter| attribute(name, &parameter.info.name)));
        }
        attributes
    }
}

fn attribute(name: &str, text: &str) -> String {
    format!("@{name}({})", quoted(text))
}

fn marks(all: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<String> {
    all.into_iter().filter(|(_, applies)| *applies).map(|(name, _)| format!("@{name}")).collect()
}

fn field_marks(field: &Field) -> Vec<String> {
    let all = [
        ("ReadOnly", PropertyFlags::READ_ONLY),
        ("Transient", PropertyFlags::TRANSIENT),
        ("Config", PropertyFlags::CONFIG),
        ("Hidden", PropertyFlags::HIDDEN),
        ("AnnouncesDestruction", PropertyFlags::ANNOUNCES_DESTRUCTION),
    ];
    let mut attributes = marks(all.map(|(name, flag)| (name, field.flags.contains(flag))));
    attributes.extend(field.flags.contains(PropertyFlags::REPLICATED).then(|| replicated(field)));
    attributes
}

fn replicated(field: &Field) -> String {
    let audience = AUDIENCES.iter().find(|(_, flag)| field.flags.intersects(*flag));
    let given = [
        field.info.meta(NOTIFY_KEY).map(|name| format!("Notify: {name}")),
        audience.map(|(name, _)| format!("To: {name}")),
        field.precision().map(|step| format!("Precision: {step}")),
    ];
    match Vec::from_iter(given.into_iter().flatten()).join(", ") {
        arguments if arguments.is_empty() => "@Replicated".to_owned(),
        arguments => format!("@Replicated({arguments})"),
    }
}

/// A declaration with its doc comment and its attributes.
fn described(indent: &str, info: &Info, mut attributes: Vec<String>, declaration: &str) -> String {
    let mut text = String::new();
    for (key, value) in &info.metadata {
        match key.as_str() {
            "Tooltip" if text.is_empty() => {
                for line in value.split(['\n', '\r']) {
                    text += format!("{indent}/// {line}").trim_end();
                    text += "\n";
                }
            }
            NOTIFY_KEY | PRECISION_KEY => {}
            "Category" | "RenamedFrom" => attributes.push(attribute(key, value)),
            STORED_AS => {}
            // A key is found whatever its case, and no keyword begins with a capital.
            key => {
                let (first, rest) = key.split_at(key.ceil_char_boundary(1));
                let first = first.to_ascii_uppercase();
                attributes.push(format!("@Meta({first}{rest}: {})", quoted(value)));
            }
        }
    }
    attributes.push(declaration.to_owned());
    format!("{text}{indent}{}\n", attributes.join(" "))
}

/// Collects the types that declarations name.
struct Mentions<'a> {
    registry: &'a Registry,
    found: Vec<Global>,
}

impl Mentions<'_> {
    fn member(&mut self, member: Member) {
        let registry = self.registry;
        match member {
            Member::Property(id) => self.ty(&registry[id].field.ty),
            Member::Function(id) => {
                self.fields(&registry[id].parameters);
                if let Some(ty) = &registry[id].result {
                    self.ty(ty);
                }
            }
            Member::Constant(id) => {
                self.ty(&registry[id].ty);
                self.value(&registry[id].value);
            }
        }
    }

    fn fields(&mut self, fields: &[Field]) {
        for field in fields {
            self.ty(&field.ty);
            if let Some(value) = &field.default {
                self.value(value);
            }
        }
    }

    fn ty(&mut self, ty: &Type) {
        match ty {
            Type::Enum(id) => self.found.push(Global::Enum(*id)),
            _ if let Some(inner) = self.registry.inside_optional(ty) => self.ty(inner),
            _ if let Some(id) = self.registry.enum_of(ty) => self.found.push(Global::Enum(id)),
            Type::Struct(id) if self.found.contains(&Global::Struct(*id)) => {}
            // A value of it is spelled with its fields' types.
            Type::Struct(id) => {
                self.found.push(Global::Struct(*id));
                self.fields(&self.registry[*id].fields);
            }
            Type::Object(id) | Type::Weak(id) | Type::Class(id) => {
                self.found.push(Global::Class(*id))
            }
            Type::Array(element) | Type::Set(element) => self.ty(element),
            Type::Map(entry) => {
                for ty in [&entry.0, &entry.1] {
                    self.ty(ty);
                }
            }
            Type::Delegate(signature) => {
                for ty in signature.parameters.iter().chain(&signature.result) {
                    self.ty(ty);
                }
            }
            Type::Bool | Type::Int | Type::Float | Type::String | Type::Name => {}
        }
    }

    fn value(&mut self, value: &Value) {
        if let Value::Class(class) = value {
            self.found.extend(self.registry.class_of_handle(*class).map(Global::Class));
        }
    }
}
