//! A linked class: its lineage and its dispatch tables.
//!
//! Each class has its own copy of all that it inherits, so that a virtual call and a test of an
//! object's class each take constant time, however deep the hierarchy is.

use std::any::TypeId;
use std::ops::Deref;
use std::sync::Arc;

use bpvm_model::registry::{ClassDefinition, FunctionFlags, MAX_NESTING};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, SLOT_BYTES};

use super::Image;
use super::erased::{Keeper, Kept, Linked, NativeClass};
use super::function::Function;
use super::interfaces::{InterfaceBlock, InterfaceBlocks};
use super::object_layout::Memory;

/// Each class has its own copy of what it inherits, so a little text can ask for a great many.
const MOST_TABLE_ENTRIES: usize = 1 << 24;
const SUPERTYPE_PLACES: usize = 256;

/// A boxed slice whose address and length machine code can load.
#[repr(C)]
pub struct FlatSlice<T> {
    address: usize,
    length: usize,
    items: Vec<T>,
}

impl<T> FlatSlice<T> {
    /// Where the length lies; the address comes first.
    pub const LENGTH_OFFSET: usize = size_of::<usize>();

    pub(super) fn new(items: Vec<T>) -> Self {
        Self { address: items.as_ptr().expose_provenance(), length: items.len(), items }
    }
}

impl<T> Deref for FlatSlice<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

/// Where a class keeps its override of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualSlot {
    /// For an interface's function, the interface's number; the index is then within its block.
    pub interface: Option<u32>,
    /// The position in the virtual table.
    pub index: u32,
}

/// A linked class. A slot that holds a class value points to one.
pub struct LinkedClass {
    /// The class's definition.
    pub id: ClassId,
    /// For an interface, its number among the VM's interfaces.
    pub interface: Option<u32>,
    /// Its lineage from `Object` down, so that is-a is one comparison at the parent's depth.
    pub(crate) ancestors: FlatSlice<ClassId>,
    pub(crate) interface_blocks: InterfaceBlocks,
    pub(crate) virtual_table: FlatSlice<Linked<Function>>,
    /// Its classes and interfaces, each at its id modulo the length. Where two meet, one is left
    /// out; a place that none takes has `Object`.
    supertypes: [ClassId; SUPERTYPE_PLACES],
    pub(crate) definition: Arc<ClassDefinition>,
    pub(crate) memory: Memory,
}

impl LinkedClass {
    /// Whether its objects are only a header and slots, with no Rust struct and no components.
    pub fn is_plain(&self) -> bool {
        self.memory.rust_types.len() == 1 && self.memory.components.is_empty()
    }

    /// How many parents it has.
    pub fn depth(&self) -> usize {
        self.ancestors.len() - 1
    }

    /// Whether it is, inherits or implements `wanted`, in constant time.
    #[inline(always)]
    pub fn is_a(&self, wanted: &Self) -> bool {
        match wanted.interface {
            None => self.ancestors.get(wanted.depth()) == Some(&wanted.id),
            Some(interface) => self.interface_blocks.start_of(interface).is_some(),
        }
    }

    /// As [`is_a`](Self::is_a), with only an id at hand. A `false` may be wrong, though seldom.
    #[inline(always)]
    pub(crate) fn is_surely_a(&self, wanted: ClassId) -> bool {
        self.supertypes[wanted.index() % SUPERTYPE_PLACES] == wanted
    }

    /// Whether its objects' Rust struct is, or begins with, a `T`.
    #[inline(always)]
    pub(crate) fn has_struct<T: NativeClass>(&self) -> bool {
        self.memory.rust_types.get(T::DEPTH) == Some(&TypeId::of::<T>())
    }

    /// The class must be a child of the one that declares the slot.
    #[inline(always)]
    pub(crate) fn dispatch(&self, slot: VirtualSlot) -> Linked<Function> {
        let block = slot.interface.map_or(0, |interface| {
            self.interface_blocks.start_of(interface).expect("the class has the interface")
        });
        self.virtual_table[(block + slot.index) as usize]
    }

    pub(crate) fn name(&self) -> &str {
        &self.definition.info.name
    }
}

impl Image {
    /// Links the registry's new classes, parents first. Their functions are linked already.
    pub(crate) fn link_classes(&mut self, keeper: &Keeper) -> Result<(), String> {
        let registry = &self.registry;
        let first = self.classes.len();
        let mut order = Vec::new();
        for id in registry.class_ids().skip(first) {
            let depth = registry.lineage(id).take(MAX_NESTING + 2).count();
            if depth > MAX_NESTING + 1 {
                return Err(format!("`{}` has too many parents", registry[id].info.name));
            }
            order.push((!registry[id].is_interface(), depth, id));
        }
        // `Object` is every interface's parent, and interfaces come before what implements them.
        order.sort_by_key(|&(is_class, depth, id)| (depth > 1, is_class, depth, id));

        self.offsets.resize(registry.properties.len(), 0);
        let mut linked: Vec<_> = self.classes.iter().cloned().map(Some).collect();
        linked.resize(registry.classes.len(), None);
        let mut entries = 0;
        for (.., id) in order {
            let class = self.link_class(id, &linked);
            let name = &self.registry[id].info.name;
            let class = class.map_err(|it| format!("`{name}` {it}"))?;
            entries += class.virtual_table.len()
                + class.interface_blocks.places()
                + class.memory.slots_end / SLOT_BYTES;
            if entries > MOST_TABLE_ENTRIES {
                return Err(format!("the classes up to `{name}` inherit too much in all"));
            }
            linked[id.index()] = Some(keeper.keep(class));
        }
        self.classes = linked.into_iter().flatten().collect();

        let registry = &self.registry;
        let is_declared = |id: PropertyId| {
            let member = registry[registry[id].owner].member(&registry[id].field.info.name);
            member.and_then(|(_, member)| member.property()) == Some(id)
        };
        match registry.property_ids().find(|id| !is_declared(*id)) {
            Some(id) => Err(format!("`{}` is in no class", registry[id].field.info.name)),
            None => Ok(()),
        }
    }

    fn link_class(
        &mut self,
        id: ClassId,
        linked: &[Option<Kept<LinkedClass>>],
    ) -> Result<LinkedClass, String> {
        let definition = self.registry.classes[id.index()].clone();
        let parent = definition.parent.and_then(|parent| linked[parent.index()].as_deref());
        if parent.map_or(id != ClassId::OBJECT, |parent| parent.interface.is_some()) {
            return Err("has no class for a parent".to_owned());
        }
        let mut tables = Tables {
            functions: parent.map(|it| it.virtual_table.to_vec()).unwrap_or_default(),
            blocks: parent.map(|it| it.interface_blocks.to_vec()).unwrap_or_default(),
        };
        let interface = definition.is_interface().then_some(self.interface_count);
        self.interface_count += u32::from(interface.is_some());
        match interface {
            Some(interface) => self.open_interface(id, interface, &mut tables)?,
            None => self.fill_tables(id, linked, &mut tables)?,
        }
        let mut ancestors = parent.map(|parent| parent.ancestors.to_vec()).unwrap_or_default();
        ancestors.push(id);
        let mut supertypes = parent.map_or([ClassId::OBJECT; _], |parent| parent.supertypes);
        for supertype in definition.interfaces.iter().chain([&id]) {
            // Rust names native classes, so those are the ones that the host's calls ask about.
            let place = &mut supertypes[supertype.index() % SUPERTYPE_PLACES];
            let is_free = *place == ClassId::OBJECT && supertype.index() % SUPERTYPE_PLACES != 0;
            if is_free || !self.registry[*place].info.is_native {
                *place = *supertype;
            }
        }
        Ok(LinkedClass {
            id,
            supertypes,
            interface,
            ancestors: FlatSlice::new(ancestors),
            interface_blocks: InterfaceBlocks::new(&tables.blocks),
            virtual_table: FlatSlice::new(tables.functions),
            memory: self.lay_out(id, parent.map(|parent| &parent.memory))?,
            definition,
        })
    }

    /// An interface implements itself, so that is-a and its default object need no special case.
    fn open_interface(&self, id: ClassId, number: u32, tables: &mut Tables) -> Result<(), String> {
        let definition = &self.registry[id];
        if definition.parent != Some(ClassId::OBJECT) || !definition.interfaces.is_empty() {
            return Err("is an interface with a parent".to_owned());
        }
        for (index, function) in definition.functions().enumerate() {
            self.own_function(id, function)?
                .give_slot(VirtualSlot { interface: Some(number), index: index as u32 });
        }
        self.add_interface_block(id, number, tables);
        Ok(())
    }

    fn add_interface_block(&self, interface: ClassId, number: u32, tables: &mut Tables) {
        if tables.start_of(number).is_none() {
            tables
                .blocks
                .push(InterfaceBlock { interface: number, start: tables.functions.len() as u32 });
            let functions = self.registry[interface].functions();
            tables.functions.extend(functions.map(|id| self.function_link(id)));
        }
    }

    fn own_function(&self, class: ClassId, id: FunctionId) -> Result<Linked<Function>, String> {
        let function = self.function_link(id);
        if function.definition.owner != Some(class) || function.virtual_slot().is_some() {
            return Err(format!("lists `{}`, which is not its own", function.name));
        }
        Ok(function)
    }

    fn fill_tables(
        &self,
        id: ClassId,
        linked: &[Option<Kept<LinkedClass>>],
        tables: &mut Tables,
    ) -> Result<(), String> {
        let registry = &self.registry;
        for interface in &registry[id].interfaces {
            let number = linked[interface.index()].as_ref().and_then(|class| class.interface);
            self.add_interface_block(*interface, number.ok_or("implements a class")?, tables);
        }
        for function in registry[id].functions() {
            let function = self.own_function(id, function)?;
            let mut own_slot = None;
            for original in &function.definition.overrides {
                let original = self.function(*original);
                let is_inherited =
                    original.definition.owner.is_some_and(|it| registry.is_a(id, it));
                let fits = function.definition.has_signature_of(&original.definition);
                let slot = original.virtual_slot().filter(|_| is_inherited && fits);
                let slot = slot.ok_or_else(|| format!("cannot override `{}`", original.name))?;
                own_slot = own_slot.or(slot.interface.is_none().then_some(slot));
                // The original may also be standing in for interfaces' functions.
                let block = slot.interface.and_then(|number| tables.start_of(number)).unwrap_or(0);
                let replaced = tables.functions[(block + slot.index) as usize];
                let places = if tables.blocks.is_empty() {
                    slot.index as usize..slot.index as usize + 1
                } else {
                    0..tables.functions.len()
                };
                for entry in tables.functions[places].iter_mut().filter(|entry| **entry == replaced)
                {
                    *entry = function;
                }
            }
            if function.definition.flags.contains(FunctionFlags::OVERRIDABLE) {
                function.give_slot(own_slot.unwrap_or_else(|| {
                    tables.functions.push(function);
                    VirtualSlot { interface: None, index: tables.functions.len() as u32 - 1 }
                }));
            }
        }
        Ok(())
    }
}

struct Tables {
    functions: Vec<Linked<Function>>,
    blocks: Vec<InterfaceBlock>,
}

impl Tables {
    fn start_of(&self, interface: u32) -> Option<u32> {
        self.blocks.iter().find(|block| block.interface == interface).map(|block| block.start)
    }
}
