//! The reflection data of one VM: plain definitions, with no addresses and no code.
//!
//! A registry only grows, so ids stay valid. The compiler adds to a clone of the VM's registry,
//! and the linker takes the additions over, all or none.

mod definitions;
mod lambdas;
mod mods;
mod naming;
mod relations;
mod renames;
mod replication;
mod saved;
mod sums;
mod values;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use definitions::*;
use indexmap::IndexMap;
pub use lambdas::Lambda;
pub use mods::{CallerUse, ModRules, Permissions};
pub use replication::{NOTIFY_KEY, PRECISION_KEY};
pub use sums::{Payload, StructForm, Variants};

use crate::handle::VmId;
use crate::name::{Name, Spelling};
use crate::types::{ClassId, ConstantId, EnumId, FunctionId, PropertyId, StructId, Type};

/// Values from config files, each with the components that lead to its property.
pub type ConfiguredDefaults = Vec<(Vec<PropertyId>, Arc<crate::Value>)>;

/// The deepest nesting of blocks, expressions, types, parents and components.
pub const MAX_NESTING: usize = 256;

/// The most slots that a struct may fill.
pub const MAX_STRUCT_SLOTS: usize = 1024;

/// Something in the program's one namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    Class(ClassId),
    Struct(StructId),
    Enum(EnumId),
    Function(FunctionId),
    Constant(ConstantId),
}

impl Global {
    /// The class, if it is one.
    pub fn class(self) -> Option<ClassId> {
        if let Self::Class(id) = self { Some(id) } else { None }
    }

    /// The struct, if it is one.
    pub fn structure(self) -> Option<StructId> {
        if let Self::Struct(id) = self { Some(id) } else { None }
    }

    /// The enum, if it is one.
    pub fn enumeration(self) -> Option<EnumId> {
        if let Self::Enum(id) = self { Some(id) } else { None }
    }

    /// The function, if it is one.
    pub fn function(self) -> Option<FunctionId> {
        if let Self::Function(id) = self { Some(id) } else { None }
    }
}

/// Every definition that a VM knows. Cloning shares the definitions.
#[derive(Clone)]
pub struct Registry {
    pub vm: VmId,
    /// Counts reloads. Ids mean the same only within one edition.
    pub edition: u32,
    /// How many loads of scripts there have been.
    pub load_count: u32,
    class_numbers: renames::ClassNumbers,
    pub classes: Vec<Arc<ClassDefinition>>,
    pub structs: Vec<Arc<StructDefinition>>,
    pub enums: Vec<Arc<EnumDefinition>>,
    pub functions: Vec<Arc<FunctionDefinition>>,
    pub properties: Vec<Arc<PropertyDefinition>>,
    pub constants: Vec<Arc<ConstantDefinition>>,
    /// Several to a name, oldest first, since a script's global hides a library's.
    globals: IndexMap<Name, Vec<Global>, foldhash::fast::RandomState>,
    extensions: foldhash::HashMap<Type, Vec<FunctionId>>,
    /// The `static` functions of each type.
    statics: foldhash::HashMap<Global, Vec<FunctionId>>,
    /// The struct that `T?` is, for each `T` that has been asked for.
    optionals: foldhash::HashMap<Type, StructId>,
    lambdas: foldhash::HashMap<Arc<str>, FunctionId>,
    lambda_successors: foldhash::HashMap<Arc<str>, FunctionId>,
    /// The modules that scripts have declared. A global in one is named `Module.Name`.
    pub modules: foldhash::HashSet<Arc<str>>,
    /// Those modules that are mods, in the order in which they were loaded.
    pub mods: IndexMap<Arc<str>, ModRules, foldhash::fast::RandomState>,
    /// The defaults that config files give each class, in order. They come after the class's own.
    pub configured: foldhash::HashMap<ClassId, ConfiguredDefaults>,
    pub rust_types: foldhash::HashMap<std::any::TypeId, Global>,
    /// What has been registered, so that naming an item twice does no harm.
    pub registered: foldhash::HashSet<std::any::TypeId>,
    /// The methods that came with a struct or an enum which was not registered itself.
    pub unasked_methods: foldhash::HashSet<FunctionId>,
}

macro_rules! tables {
    ($($table:ident: $id:ident => $definition:ident, $visibility:vis $add:ident, $ids:ident;)*) => {
        impl Registry {
            #[expect(clippy::new_without_default, reason = "each has an identity of its own")]
            pub fn new() -> Self {
                Self {
                    vm: VmId::random(),
                    edition: 0,
                    load_count: 0,
                    class_numbers: Default::default(),
                    $($table: Vec::new(),)*
                    globals: IndexMap::default(),
                    extensions: foldhash::HashMap::default(),
                    statics: foldhash::HashMap::default(),
                    optionals: foldhash::HashMap::default(),
                    lambdas: foldhash::HashMap::default(),
                    lambda_successors: foldhash::HashMap::default(),
                    modules: foldhash::HashSet::default(),
                    mods: IndexMap::default(),
                    configured: foldhash::HashMap::default(),
                    rust_types: foldhash::HashMap::default(),
                    registered: foldhash::HashSet::default(),
                    unasked_methods: foldhash::HashSet::default(),
                }
            }

            /// Whether this is `base` with nothing but additions.
            pub fn extends(&self, base: &Self) -> bool {
                $(self.$table.len() >= base.$table.len()
                    && self.$table.iter().zip(&base.$table).all(|(a, b)| Arc::ptr_eq(a, b)))&&*
            }

            $(
                /// Adds a definition, without giving it a place in any namespace.
                $visibility fn $add(&mut self, definition: $definition) -> $id {
                    self.$table.push(Arc::new(definition));
                    $id::at(self.$table.len() - 1)
                }

                /// The ids of all definitions of this sort, oldest first.
                pub fn $ids(&self) -> impl ExactSizeIterator<Item = $id> + use<> {
                    (0..self.$table.len()).map($id::at)
                }
            )*
        }

        $(
            impl Index<$id> for Registry {
                type Output = $definition;

                fn index(&self, id: $id) -> &$definition {
                    &self.$table[id.index()]
                }
            }

            impl IndexMut<$id> for Registry {
                fn index_mut(&mut self, id: $id) -> &mut $definition {
                    Arc::make_mut(&mut self.$table[id.index()])
                }
            }
        )*
    };
}

tables! {
    classes: ClassId => ClassDefinition, push_class, class_ids;
    structs: StructId => StructDefinition, pub add_struct, struct_ids;
    enums: EnumId => EnumDefinition, pub add_enum, enum_ids;
    functions: FunctionId => FunctionDefinition, pub add_function, function_ids;
    properties: PropertyId => PropertyDefinition, pub add_property, property_ids;
    constants: ConstantId => ConstantDefinition, pub add_constant, constant_ids;
}

impl Registry {
    /// Gives a definition its place in the namespace, hiding any older one of its name.
    pub fn publish(&mut self, global: Global) {
        let name = self.info(global).name.clone();
        let arrival = |global| (self.info(global).load, !self.info(global).is_native);
        let later = self.globals_named(&name).take_while(|other| arrival(*other) > arrival(global));
        let later = later.count();
        let all = self.globals.entry(name).or_default();
        all.insert(all.len() - later, global);
    }

    /// The same for a native, which comes after all the scripts so far.
    pub fn publish_native(&mut self, global: Global) {
        let load = self.load_count;
        let info = match global {
            Global::Class(id) => &mut self[id].info,
            Global::Struct(id) => &mut self[id].info,
            Global::Enum(id) => &mut self[id].info,
            Global::Function(id) => &mut self[id].info,
            Global::Constant(id) => &mut self[id].info,
        };
        info.load = load;
        self.publish(global);
    }

    /// The globals with this name whatever its case, newest first.
    pub fn globals_named(&self, name: &str) -> impl Iterator<Item = Global> + use<'_> {
        self.globals.get(&Spelling(name)).into_iter().flatten().rev().copied()
    }

    /// Every global.
    pub fn globals(&self) -> impl Iterator<Item = Global> {
        self.globals.values().flatten().copied()
    }

    /// A global's name and metadata.
    pub fn info(&self, global: Global) -> &Info {
        match global {
            Global::Class(id) => &self[id].info,
            Global::Struct(id) => &self[id].info,
            Global::Enum(id) => &self[id].info,
            Global::Function(id) => &self[id].info,
            Global::Constant(id) => &self[id].info,
        }
    }

    /// A member's name and metadata.
    pub fn member_info(&self, member: Member) -> &Info {
        match member {
            Member::Property(id) => &self[id].field.info,
            Member::Function(id) => &self[id].info,
            Member::Constant(id) => &self[id].info,
        }
    }

    /// Whether scripts do not see the member.
    pub fn is_hidden(&self, member: Member) -> bool {
        match member {
            Member::Property(id) => self[id].field.is_hidden(),
            Member::Function(id) => self[id].flags.contains(FunctionFlags::HIDDEN),
            Member::Constant(_) => false,
        }
    }

    /// Whether the library wants to hear of changes to a property, as it does of any that is replicated. See `Runtime::watch`.
    pub fn is_watched(&self, property: PropertyId) -> bool {
        let info = &self[property].field.info;
        self[property].field.flags.contains(PropertyFlags::REPLICATED)
            || info.is_native && info.meta("Watched").is_some()
    }

    /// Whether scripts create the class with `spawn`.
    pub fn is_spawned(&self, class: ClassId) -> bool {
        self.lineage(class).any(|class| self[class].flags.contains(ClassFlags::SPAWNED))
    }

    /// `Task`, which every VM has. It is one int.
    pub fn task_type(&self) -> Type {
        let mut structs = self.globals_named("Task").filter_map(Global::structure);
        structs.find(|id| self.is_task(*id)).map_or(Type::Int, Type::Struct)
    }

    pub fn is_task(&self, id: StructId) -> bool {
        let info = &self[id].info;
        info.name.as_str() == "Task" && info.is_library() && self[id].leaves == [Type::Int]
    }

    pub fn remove_extension(&mut self, receiver: &Type, function: FunctionId) {
        if let Some(all) = self.extensions.get_mut(receiver) {
            all.retain(|it| *it != function);
        }
    }

    pub fn add_extension(&mut self, receiver: Type, function: FunctionId) {
        self[function].info.load = self.load_count;
        self.extensions.entry(receiver).or_default().push(function);
    }

    /// The natives that scripts call as methods of a value of this type.
    pub fn extensions(&self, receiver: &Type) -> &[FunctionId] {
        self.extensions.get(receiver).map_or(&[], Vec::as_slice)
    }

    /// If a function is a value's getter, its property as scripts would declare it.
    pub fn property_behind(&self, getter: FunctionId) -> Option<String> {
        let function = &self[getter];
        let ty =
            function.result.as_ref().filter(|_| function.flags.contains(FunctionFlags::GETTER))?;
        let mark = if self.setter_of(getter).is_some() { "" } else { "@ReadOnly " };
        Some(format!("{mark}var {}: {}", function.info.name, self.type_name(ty)))
    }

    /// The setter that goes with a getter of a value's property.
    pub fn setter_of(&self, getter: FunctionId) -> Option<FunctionId> {
        let getter = &self[getter];
        let receiver = &getter.parameters.first()?.ty;
        self.extensions(receiver).iter().copied().rfind(|id| {
            let FunctionDefinition { info, flags, parameters, result, .. } = &self[*id];
            let takes_value = match &parameters[..] {
                [_, value] => !value.is_written_back() && Some(&value.ty) == getter.result.as_ref(),
                _ => false,
            };
            flags.contains(FunctionFlags::SETTER)
                && info.name == getter.info.name
                && takes_value
                && result.is_none()
        })
    }

    pub fn add_static(&mut self, home: Global, function: FunctionId) {
        self.statics.entry(home).or_default().push(function);
    }

    /// The `static` functions that a type declares itself.
    pub fn statics(&self, home: Global) -> &[FunctionId] {
        self.statics.get(&home).map_or(&[], Vec::as_slice)
    }

    /// The class that a component has in objects of this class, unless the property is no component.
    pub fn component_class(&self, class: ClassId, property: PropertyId) -> Option<ClassId> {
        let field = &self[property].field;
        let Type::Object(declared) = field.ty else { return None };
        if !field.flags.contains(PropertyFlags::COMPONENT) {
            return None;
        }
        let mut chosen = self.lineage(class).flat_map(|class| &self[class].component_classes);
        Some(chosen.find(|it| it.0 == property).map_or(declared, |it| it.1))
    }

    /// The class, its parent, and so on up to `Object`.
    pub fn lineage(&self, class: ClassId) -> impl Iterator<Item = ClassId> + use<'_> {
        std::iter::successors(Some(class), |class| self[*class].parent)
    }

    /// Where a member of the class is looked for: its lineage, then the interfaces.
    pub fn supertypes(&self, class: ClassId) -> impl Iterator<Item = ClassId> + use<'_> {
        let interfaces = self.lineage(class).flat_map(|class| &self[class].interfaces).copied();
        self.lineage(class).chain(interfaces)
    }

    /// The members with this name whatever its case, nearest first. One that the library has added
    /// since the first release comes last, so that it hides no interface's.
    pub fn members_named(&self, class: ClassId, name: &str) -> impl Iterator<Item = Member> {
        let is_contested = Info::is_name_of_later_addition(name);
        let all = move || {
            self.supertypes(class).filter_map(move |class| Some(self[class].member(name)?.1))
        };
        let is_later =
            move |member: &Member| is_contested && self.member_info(*member).is_later_addition();
        let later = is_contested.then(all).into_iter().flatten().filter(is_later);
        all().filter(move |member| !is_later(member)).chain(later)
    }

    /// The names of the members that the class declares or inherits, and scripts see.
    pub fn member_names(&self, class: ClassId) -> impl Iterator<Item = &str> {
        let members = self.supertypes(class).flat_map(|class| &self[class].members);
        members.filter(|(_, member)| !self.is_hidden(**member)).map(|(name, _)| name.as_str())
    }

    /// Whether `function` is `original`, or overrides it at any remove.
    pub fn stands_in_for(&self, function: FunctionId, original: FunctionId) -> bool {
        function == original
            || self[function].overrides.iter().any(|parent| self.stands_in_for(*parent, original))
    }

    /// What a new function of this name in `class` would have to override: the nearest inherited
    /// function, if it allows that, and the interfaces' functions that this one does not cover.
    pub fn overridable_named(&self, class: ClassId, name: &str) -> Vec<FunctionId> {
        let declared = |class: ClassId| self[class].member(name).map(|(_, member)| member);
        let nearest = self.lineage(class).skip(1).find_map(declared);
        let interfaces =
            self.supertypes(class).filter(|it| *it != class && self[*it].is_interface());
        let mut found: Vec<FunctionId> = Vec::new();
        for function in
            nearest.into_iter().chain(interfaces.filter_map(declared)).filter_map(Member::function)
        {
            let is_covered = found.iter().any(|other| self.stands_in_for(*other, function));
            if self[function].flags.contains(FunctionFlags::OVERRIDABLE) && !is_covered {
                found.push(function);
            }
        }
        // An override that fits an interface's member is only that.
        if found.len() > 1 {
            found.retain(|function| !self[*function].info.is_later_addition());
        }
        found
    }

    /// What runs when `function` is called on an object of exactly this class.
    pub fn implementation(&self, class: ClassId, function: FunctionId) -> FunctionId {
        self.members_named(class, &self[function].info.name)
            .filter_map(Member::function)
            .find(|candidate| self.stands_in_for(*candidate, function))
            .unwrap_or(function)
    }

    /// The abstract functions to which the class has given no body.
    pub fn missing_bodies(&self, class: ClassId) -> impl Iterator<Item = FunctionId> {
        let is_abstract = |id: FunctionId| self[id].flags.contains(FunctionFlags::ABSTRACT);
        self.supertypes(class)
            .flat_map(|class| self[class].functions())
            .filter(move |id| is_abstract(*id) && self.implementation(class, *id) == *id)
    }

    /// `Class.Function`, or a global function's name.
    pub fn qualified_name(&self, function: FunctionId) -> String {
        self.qualified_name_of(&self[function])
    }

    /// The same for a definition that need not be in the registry.
    pub fn qualified_name_of(
        &self,
        FunctionDefinition { info, owner, home, lambda, .. }: &FunctionDefinition,
    ) -> String {
        match (lambda, owner.map(Global::Class).or(*home)) {
            (Some(lambda), _) => format!("lambda in {}", lambda.within),
            (None, Some(home)) => format!("{}.{}", self.info(home).name, info.name),
            (None, None) => info.name.to_string(),
        }
    }
}
