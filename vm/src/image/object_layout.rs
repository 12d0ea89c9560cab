//! Where everything lies in the objects of a class.
//!
//! An object is its header, then the host's struct, then the script's slots, parent's first. A native
//! class's dispatchers lie before the header, where no native child's struct can reach. The layout also
//! lists the slots of each kind, so that copying, tracing and freeing an object need not look at types.

use std::alloc::Layout;
use std::any::TypeId;
use std::ops::Range;
use std::sync::Arc;

use bpvm_model::registry::{ClassDefinition, PropertyFlags, RustField, Storage};
use bpvm_model::types::{ClassId, PropertyId, SLOT_BYTES, SlotKind, Type};

use super::Image;
use super::erased::{HostAccess, NativeInstance, Treatment, Unreflected};

/// Also the strictest alignment that a host's struct may have.
pub(crate) const OBJECT_HEADER_BYTES: usize = 32;

/// Creating an object costs a step for each so many bytes, so most cost none.
pub(crate) const OBJECT_BYTES_PER_STEP: usize = 512;

/// What a Rust value that may have pointers counts as: the size of a `Vec` where a pointer has 64 bits.
pub(crate) const OWNING_FIELD_BYTES: usize = 24;
/// A larger field of a game's struct counts as its real size, so that the limit on the heap still means something.
const LARGEST_ESTIMATED_FIELD: usize = 256;

const LARGEST_OBJECT_BYTES: usize = 1 << 24;

/// What is where in an object. Offsets are bytes from the header.
#[derive(Clone)]
pub(crate) struct Memory {
    pub native: NativeInstance,
    /// The Rust types that the host's struct begins with, from `Object` down.
    pub rust_types: Vec<TypeId>,
    pub allocation: Layout,
    /// What an object counts as. A Rust struct is estimated from its fields, since its size depends on the width of a pointer, and when the collector runs must not.
    pub cost: usize,
    /// Whether its objects can be created, and are only a header and a few slots with no components.
    pub is_plain: bool,
    /// Bytes before the header.
    pub prefix: usize,
    pub slots_start: usize,
    pub slots_end: usize,
    pub counted: Vec<i32>,
    pub traced: Vec<(i32, SlotKind)>,
    /// The traced slots that are not counted.
    pub references: Vec<i32>,
    /// Those that lie after the header.
    pub dispatchers: Vec<i32>,
    pub components: Vec<i32>,
    pub host_fields: Vec<HostField>,
    /// Those that are only numbers and bools, as runs of bytes that can be copied as they are.
    pub plain_host_bytes: Vec<Range<usize>>,
    /// All the others.
    pub cloned_host_fields: Vec<HostField>,
    pub traced_host_fields: Vec<HostField>,
    /// Those that can hold memory of their own.
    pub owning_host_fields: Vec<HostField>,
    pub unreflected: Arc<[Unreflected]>,
    /// Whether all of those are declared `stored`.
    pub is_all_stored: bool,
}

impl Memory {
    /// Whether an object is freed just by giving its block back.
    #[inline(always)]
    pub fn holds_nothing(&self) -> bool {
        self.is_plain && self.counted.is_empty()
    }
}

impl Image {
    pub(super) fn lay_out(
        &mut self,
        id: ClassId,
        parent: Option<&Memory>,
    ) -> Result<Memory, String> {
        let registry = &self.registry;
        let definition = &registry[id];
        let own_struct = native_struct(definition);
        let field_cost = |size, estimate| {
            if size > LARGEST_ESTIMATED_FIELD && !definition.info.is_library() {
                size
            } else {
                estimate
            }
        };
        let mut memory = match (parent, own_struct) {
            (Some(parent), _) => parent.clone(),
            (None, native) => Memory::root(native.ok_or("is not native")?.instance),
        };
        if let Some(NativeStruct { instance: native, unreflected, .. }) = own_struct {
            memory.native = *native;
            memory.rust_types.push(native.rust_type);
            memory.slots_start = (OBJECT_HEADER_BYTES + native.size).next_multiple_of(SLOT_BYTES);
            memory.slots_end = memory.slots_start;
            memory.cost +=
                unreflected.iter().map(|it| field_cost(it.size, OWNING_FIELD_BYTES)).sum::<usize>();
            let own = unreflected
                .iter()
                .map(|it| Unreflected { offset: OBJECT_HEADER_BYTES + it.offset, ..it.clone() });
            memory.unreflected = memory.unreflected.iter().cloned().chain(own).collect();
            memory.is_all_stored = memory
                .unreflected
                .iter()
                .all(|field| matches!(field.treatment, Treatment::Stored(..)));
        }
        for property_id in definition.properties() {
            let property = &registry[property_id];
            if property.owner != id || definition.is_interface() {
                return Err(format!("cannot have `{}`", property.field.info.name));
            }
            let ty = &property.field.ty;
            let flags = property.field.flags;
            self.offsets[property_id.index()] = match property.storage {
                Storage::Accessor { .. } => continue,
                Storage::Host(field) => {
                    let field =
                        own_struct.and_then(|it| it.field(field)).ok_or("has no such field")?;
                    memory.add_host_field(field);
                    let estimate = registry
                        .slot_kinds(ty)
                        .map(|kind| if kind.is_counted() { OWNING_FIELD_BYTES } else { SLOT_BYTES })
                        .sum();
                    memory.cost += field_cost(field.access.size(), estimate);
                    memory.traced_host_fields.extend(registry.is_traced(ty).then_some(field));
                    let can_own = registry.slot_kinds(ty).any(SlotKind::is_counted);
                    memory.owning_host_fields.extend(can_own.then_some(field));
                    field.offset as i32
                }
                Storage::Script => {
                    let kinds: Vec<_> = registry.slot_kinds(ty).collect();
                    let offset = memory.add_slots(&kinds, definition.native.is_some())?;
                    memory.cost += kinds.len() * SLOT_BYTES;
                    if flags.contains(PropertyFlags::DISPATCHER) && ty.is_counted() && offset > 0 {
                        memory.dispatchers.push(offset);
                    }
                    if flags.contains(PropertyFlags::COMPONENT) && matches!(ty, Type::Object(_)) {
                        memory.components.push(offset);
                    }
                    offset
                }
            };
        }
        let align = memory.native.align.max(SLOT_BYTES);
        memory.prefix = memory.prefix.next_multiple_of(align);
        memory.allocation = Layout::from_size_align(memory.prefix + memory.slots_end, align)
            .map_err(|error| error.to_string())?;
        memory.is_plain = definition.is_concrete()
            && memory.rust_types.len() == 1
            && memory.prefix == 0
            && memory.slots_start == OBJECT_HEADER_BYTES
            && align == SLOT_BYTES
            && memory.slots_end < OBJECT_BYTES_PER_STEP
            && memory.components.is_empty();
        debug_assert!(!memory.is_plain || memory.cost == memory.slots_end);
        Ok(memory)
    }
}

impl Memory {
    fn root(native: NativeInstance) -> Self {
        Self {
            native,
            rust_types: Vec::new(),
            allocation: Layout::new::<()>(),
            cost: OBJECT_HEADER_BYTES,
            is_plain: false,
            prefix: 0,
            slots_start: 0,
            slots_end: 0,
            counted: Vec::new(),
            traced: Vec::new(),
            references: Vec::new(),
            dispatchers: Vec::new(),
            components: Vec::new(),
            host_fields: Vec::new(),
            plain_host_bytes: Vec::new(),
            cloned_host_fields: Vec::new(),
            traced_host_fields: Vec::new(),
            owning_host_fields: Vec::new(),
            unreflected: Arc::default(),
            is_all_stored: true,
        }
    }

    fn add_host_field(&mut self, field: HostField) {
        self.host_fields.push(field);
        if !field.access.is_copy() {
            return self.cloned_host_fields.push(field);
        }
        let size = field.access.size();
        match self.plain_host_bytes.last_mut() {
            Some(run) if run.end == field.offset => run.end += size,
            _ => self.plain_host_bytes.push(field.offset..field.offset + size),
        }
    }

    fn add_slots(&mut self, kinds: &[SlotKind], before_header: bool) -> Result<i32, String> {
        let bytes = kinds.len() * SLOT_BYTES;
        if self.prefix + self.slots_end + bytes > LARGEST_OBJECT_BYTES {
            return Err("is too large".to_owned());
        }
        let first = if before_header {
            self.prefix += bytes;
            -(self.prefix as i32)
        } else {
            self.slots_end += bytes;
            (self.slots_end - bytes) as i32
        };
        for (offset, kind) in (first..).step_by(SLOT_BYTES).zip(kinds) {
            self.counted.extend(kind.is_counted().then_some(offset));
            self.references.extend((*kind == SlotKind::Object).then_some(offset));
            self.traced.extend(kind.is_traced().then_some((offset, *kind)));
        }
        Ok(first)
    }
}

/// The Rust struct that a class declares itself, as registration has attached it.
pub(crate) struct NativeStruct {
    pub instance: NativeInstance,
    /// Its properties, with their offsets in the struct.
    pub fields: Vec<HostField>,
    pub unreflected: Vec<Unreflected>,
}

/// A reflected field of a host's struct.
#[derive(Clone, Copy)]
pub(crate) struct HostField {
    pub offset: usize,
    pub access: &'static dyn HostAccess,
}

impl NativeStruct {
    /// One of its properties, with the offset counted from the object's header.
    fn field(&self, field: RustField) -> Option<HostField> {
        let field = self.fields.get(field.index)?;
        Some(HostField { offset: OBJECT_HEADER_BYTES + field.offset, ..*field })
    }
}

fn native_struct(definition: &ClassDefinition) -> Option<&NativeStruct> {
    definition.native.as_ref()?.get()
}

impl Image {
    /// Where a property lies in its object's Rust struct, if it does.
    pub(crate) fn host_field(&self, property: PropertyId) -> Option<HostField> {
        let definition = &self.registry[property];
        let Storage::Host(field) = definition.storage else { return None };
        native_struct(&self.registry[definition.owner])?.field(field)
    }
}
