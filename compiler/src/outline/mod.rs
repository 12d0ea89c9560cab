//! From definitions back to the text that declares them, for declaration files and references.
//!
//! Natives have no source text, so this works from the registry, for scripts' definitions too.

mod file;
mod literals;
mod stored;

use bpvm_model::Value;
use bpvm_model::registry::{
    ClassFlags, Field, FunctionFlags, Global, Info, Member, PropertyFlags, Registry, Storage,
    Visibility,
};
use bpvm_model::types::{ClassId, ConstantId, EnumId, FunctionId, PropertyId};
use foldhash::{HashMap, HashSet};
pub(crate) use literals::quoted;
pub(crate) use stored::{STORED_AS, check_stored, is_integer_type};

use crate::source::{Purpose, Source};
use crate::{Compilation, compile};

/// Compiles declaration files to natives without bodies. Whatever `registry` has the real natives
/// of is left out.
pub fn compile_declarations(registry: &Registry, sources: &[Source]) -> Compilation {
    // Each of several script folders may have its copy of one file.
    let mut seen = HashSet::default();
    let distinct = sources.iter().filter(|source| seen.insert(source.text()));
    compile(registry, &Source::all_for(Purpose::Declarations, distinct))
}

/// A VM's definitions and its classes' defaults. It spells each without attributes or a closing `;`.
#[derive(Clone)]
pub struct Outline {
    registry: Registry,
    defaults: HashMap<(ClassId, PropertyId), Value>,
}

impl Outline {
    /// `read` gives a property, by name, of a class's default object.
    pub fn new(registry: Registry, mut read: impl FnMut(ClassId, &str) -> Option<Value>) -> Self {
        let mut defaults = HashMap::default();
        for class in registry.class_ids() {
            for id in registry.lineage(class).flat_map(|class| registry[class].properties()) {
                let Field { info, flags, .. } = &registry[id].field;
                let has_no_value =
                    PropertyFlags::COMPONENT | PropertyFlags::DISPATCHER | PropertyFlags::HIDDEN;
                if !flags.intersects(has_no_value)
                    && !matches!(registry[id].storage, Storage::Accessor { .. })
                    && registry.members_named(class, &info.name).next()
                        == Some(Member::Property(id))
                {
                    defaults.extend(read(class, &info.name).map(|value| ((class, id), value)));
                }
            }
        }
        Self { registry, defaults }
    }

    /// The definitions.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Every global that scripts can name, the methods of values, and the `static` functions.
    pub fn globals(&self) -> impl Iterator<Item = Global> {
        let is_extension = |id: &FunctionId| {
            self.registry[*id].flags.contains(FunctionFlags::EXTENSION)
                || self.registry[*id].home.is_some()
        };
        let extensions = self.registry.function_ids().filter(is_extension);
        self.registry.globals().chain(extensions.map(Global::Function))
    }

    /// A type without its braces, a function or a constant.
    pub fn global(&self, global: Global) -> String {
        let name = &self.registry.info(global).name;
        match global {
            Global::Class(id) => self.class(id),
            Global::Struct(_) => format!("struct {name}"),
            Global::Enum(_) => format!("enum {name}"),
            Global::Function(id) => self.function(id, 0),
            Global::Constant(id) => self.constant(id),
        }
    }

    /// A member of a class.
    pub fn member(&self, member: Member) -> String {
        match member {
            Member::Property(id) => self.property(id),
            Member::Function(id) => self.function(id, 0),
            Member::Constant(id) => self.constant(id),
        }
    }

    /// A struct's field.
    pub fn field(&self, field: &Field) -> String {
        self.variable(field, field.default.as_deref())
    }

    /// An enum's entry, with its fields or its number.
    pub fn entry(&self, id: EnumId, (info, number): &(Info, i64)) -> String {
        match self.registry.payload(id, *number) {
            Some(payload) => {
                format!("{}({})", info.name, self.parameters(&self.registry[payload.id].fields))
            }
            None if self.registry[id].variants.is_some() => info.name.to_string(),
            None => format!("{} = {number}", info.name),
        }
    }

    /// A function, without its first `skipped` parameters.
    pub fn function(&self, id: FunctionId, skipped: usize) -> String {
        let function = &self.registry[id];
        let word = |flag, word| if function.flags.contains(flag) { word } else { "" };
        let has_self = function.flags.contains(FunctionFlags::EXTENSION);
        let changes_self = function.home.is_some()
            && has_self
            && function.parameters.first().is_some_and(Field::is_written_back);
        format!(
            "{}{}{}{}{}{}{} {}({}){}",
            visibility(function.visibility),
            if function.home.is_some() && !has_self { "static " } else { "" },
            if function.overrides.is_empty() {
                word(FunctionFlags::ABSTRACT, "abstract ")
            } else {
                "override "
            },
            word(FunctionFlags::PURE, "pure "),
            word(FunctionFlags::LATENT, "latent "),
            if changes_self { "ref " } else { "" },
            if function.flags.contains(FunctionFlags::EVENT) { "event" } else { "function" },
            function.info.name,
            self.parameters(function.parameters.get(skipped..).unwrap_or_default()),
            function
                .result
                .as_ref()
                .map(|ty| format!(" -> {}", self.registry.type_name(ty)))
                .unwrap_or_default(),
        )
    }

    /// A `default` for each inherited property that starts otherwise than in the class's parent, and
    /// each `override component`.
    pub fn changed_defaults(&self, class: ClassId) -> Vec<String> {
        let Some(parent) = self.registry[class].parent else { return Vec::new() };
        let changed = |id: PropertyId| {
            let field = &self.registry[id].field;
            let [own, inherited] = [class, parent]
                .map(|class| Some(self.literal(self.defaults.get(&(class, id))?, &field.ty)));
            let own = own.filter(|own| Some(own) != inherited.as_ref())?;
            Some(format!("default {} = {own}", field.info.name))
        };
        let inherited = self.registry.lineage(parent).flat_map(|it| self.registry[it].properties());
        let components = self.registry[class].component_classes.iter().map(|(id, class)| {
            format!(
                "override component {}: {}",
                self.registry[*id].field.info.name, self.registry[*class].info.name
            )
        });
        inherited.filter_map(changed).chain(components).collect()
    }

    fn class(&self, id: ClassId) -> String {
        let class = &self.registry[id];
        let keyword = match class.flags {
            _ if class.is_interface() => "interface",
            flags if flags.contains(ClassFlags::ABSTRACT) => "abstract blueprint",
            _ => "blueprint",
        };
        let parent = class.parent.filter(|parent| *parent != ClassId::OBJECT);
        let parents = parent.iter().chain(&class.interfaces);
        let parents: Vec<_> = parents.map(|it| self.registry[*it].info.name.as_str()).collect();
        let colon = if parents.is_empty() { "" } else { " : " };
        format!("{keyword} {}{colon}{}", class.info.name, parents.join(", "))
    }

    fn constant(&self, id: ConstantId) -> String {
        let constant = &self.registry[id];
        format!(
            "{}const {}: {} = {}",
            visibility(constant.visibility),
            constant.info.name,
            self.registry.type_name(&constant.ty),
            self.literal(&constant.value, &constant.ty)
        )
    }

    fn property(&self, id: PropertyId) -> String {
        let property = &self.registry[id];
        let Field { info, ty, flags, .. } = &property.field;
        let text = if flags.contains(PropertyFlags::DISPATCHER) {
            format!("dispatcher {}({})", info.name, self.parameters(&property.parameters))
        } else if flags.contains(PropertyFlags::COMPONENT) {
            format!("component {}: {}", info.name, self.registry.type_name(ty))
        } else {
            self.variable(&property.field, self.defaults.get(&(property.owner, id)))
        };
        format!("{}{text}", visibility(property.visibility))
    }

    fn variable(&self, Field { info, ty, .. }: &Field, value: Option<&Value>) -> String {
        let usual = self.literal(&self.registry.default_value(ty), ty);
        let value = value.map(|value| self.literal(value, ty)).filter(|value| *value != usual);
        let value = value.map(|value| format!(" = {value}")).unwrap_or_default();
        format!("var {}: {}{value}", info.name, self.registry.type_name(ty))
    }

    fn parameters(&self, parameters: &[Field]) -> String {
        let parameter = |field: &Field| {
            let marker = match field.flags {
                flags if flags.contains(PropertyFlags::OUT) => "out ",
                flags if flags.contains(PropertyFlags::REF) => "ref ",
                _ => "",
            };
            let default = field.default.as_ref().filter(|_| marker.is_empty());
            let default = default.map(|value| format!(" = {}", self.literal(value, &field.ty)));
            let name = &field.info.name;
            let ty = self.registry.type_name(&field.ty);
            format!("{marker}{name}: {ty}{}", default.unwrap_or_default())
        };
        parameters.iter().map(parameter).collect::<Vec<_>>().join(", ")
    }
}

fn visibility(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Private => "private ",
        Visibility::Protected => "protected ",
        _ => "",
    }
}
