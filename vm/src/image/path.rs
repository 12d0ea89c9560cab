//! A place with its offsets, strides and host accessors worked out.
//!
//! A place in bytecode is in terms of fields and types. This is the same in bytes, so that both
//! tiers can walk it without the registry.

use bpvm_model::bytecode::{Place, PlaceRoot, Register, Step};
use bpvm_model::types::{SLOT_BYTES, SlotKind, Type};

use super::Image;
use super::cell_layout::{CellLayout, Layouts};
use super::erased::Linked;
use super::erased::{GrowingList, HostAccess, HostForm, HostList, HostMap, HostScalar};

/// A linked [`Place`].
pub struct Path {
    /// Where it begins.
    pub root: PlaceRoot,
    /// The bytes from the object's header, or from the register, to the first hop or the end.
    pub offset: i32,
    /// Each container on the way, and the bytes from its element to the next hop or the end.
    pub hops: Box<[(Hop, i32)]>,
    /// How the value at the end is stored.
    pub end: PathEnd,
    /// The slots of the value at the end.
    pub kinds: Box<[SlotKind]>,
    /// Whether a change must first show the object to the collector.
    pub needs_barrier: bool,
    /// Whether even a change of a number needs it, since the library wants to hear of each.
    pub(crate) is_watched: bool,
    /// Whether the last step is a key, which a store adds if it is missing.
    pub ends_at_key: bool,
    /// The type of the value at the end.
    pub ty: Type,
    /// If that is a host's list of text, the way to search it.
    pub(crate) text_list: Option<&'static dyn GrowingList>,
    /// The layout of the value at the end, if it is a container.
    pub(crate) layout: Option<Linked<CellLayout>>,
    pub(crate) conversion: Option<Box<Conversion>>,
}

/// A host value that a path leads into, although it can only be converted whole. The rest of the path is walked in a copy.
pub(crate) struct Conversion {
    /// How many hops lead to it.
    pub hops: usize,
    pub access: &'static dyn HostAccess,
    pub ty: Type,
}

/// A way into a container.
pub enum Hop {
    /// An element of a script array.
    Element {
        /// Holds the index.
        index: Register,
        /// Bytes from one element to the next.
        stride: usize,
        /// The array's.
        layout: Linked<CellLayout>,
    },
    /// A value of a script map, by key and key type.
    Entry(Register, Type, Linked<CellLayout>),
    /// An element of a host's `Vec`.
    HostElement(Register, &'static dyn HostList),
    /// A value of a host's map, by key and key type.
    HostEntry(Register, Type, &'static dyn HostMap),
    /// The copy of the path's conversion.
    Converted,
}

/// How the value at the end of a path is stored.
pub enum PathEnd {
    /// As it is in registers.
    Slots,
    /// As plain numbers and bools of these Rust types, one for each slot, at these offsets.
    Scalars(Box<[(i32, HostScalar)]>),
    /// As any other host type.
    Host(&'static dyn HostAccess),
}

impl Path {
    /// For an array at the end, the bytes from one element to the next, and an element's slots.
    pub fn element_layout(&self) -> Option<(usize, &[SlotKind])> {
        let layout = self.layout().filter(|_| matches!(self.ty, Type::Array(_)))?;
        Some((layout.stride, &layout.slots))
    }

    /// Whether it only indexes script arrays, and ends in something that needs no conversion.
    pub fn is_plain(&self) -> bool {
        !matches!(self.end, PathEnd::Host(_))
            && self.hops.iter().all(|(hop, _)| matches!(hop, Hop::Element { .. }))
    }

    /// As [`is_plain`](Self::is_plain), but it may also look up keys in script maps.
    pub fn is_keyed(&self) -> bool {
        !matches!(self.end, PathEnd::Host(_)) && self.stays_in_script_containers()
    }

    /// Whether it only leads through script containers to a host's list of text.
    pub fn ends_at_host_text(&self) -> bool {
        self.text_list.is_some() && self.stays_in_script_containers()
    }

    fn stays_in_script_containers(&self) -> bool {
        self.hops.iter().all(|(hop, _)| matches!(hop, Hop::Element { .. } | Hop::Entry(..)))
    }

    /// The layout of the container at the end, if it is one.
    pub fn layout(&self) -> Option<&CellLayout> {
        self.layout.as_deref()
    }

    /// `place` must be verified; `root_type` is the type of its root register.
    pub(crate) fn link(
        image: &Image,
        layouts: &mut Layouts,
        place: &Place,
        root_type: &Type,
    ) -> Self {
        let registry = &image.registry;
        let mut ty = root_type;
        let mut offset = 0;
        let mut host = None;
        if let PlaceRoot::Property(_, id) = place.root {
            ty = &registry[id].field.ty;
            offset = image.offset(id);
            host = image.host_field(id).map(|field| field.access);
        }
        let is_watched =
            matches!(place.root, PlaceRoot::Property(_, id) if registry.is_watched(id));
        let needs_barrier =
            is_watched || matches!(place.root, PlaceRoot::Property(..)) && registry.is_traced(ty);
        let mut hops = Vec::<(Hop, i32)>::new();
        let mut is_packed = false;
        let mut conversion = None;
        for step in &place.steps {
            if let Some(access) = host.take_if(|it| matches!(it.form(), HostForm::Whole)) {
                conversion =
                    Some(Box::new(Conversion { hops: hops.len(), access, ty: ty.clone() }));
                hops.push((Hop::Converted, 0));
            }
            let form = host.map(HostAccess::form);
            let last_offset = hops.last_mut().map_or(&mut offset, |(_, offset)| offset);
            match (*step, ty, form) {
                (Step::Field(index), Type::Struct(id), form) => {
                    let fields = &registry[*id].fields;
                    let index = usize::from(index);
                    let mut bytes = registry.field_offset(fields, index) * SLOT_BYTES;
                    if let Some(HostForm::Struct(fields) | HostForm::PartialStruct(fields)) = form {
                        bytes = fields[index].0;
                        host = Some(fields[index].1);
                    }
                    *last_offset += bytes as i32;
                    ty = &fields[index].ty;
                    continue;
                }
                (Step::Index(index), Type::Array(element), None) => {
                    let layout = layouts.of(registry, ty);
                    let stride = layout.stride;
                    hops.push((Hop::Element { index, stride, layout }, 0));
                    ty = element;
                    is_packed = stride == 1;
                }
                (Step::Index(index), Type::Array(element), Some(form))
                    if let Some(list) = form.list() =>
                {
                    hops.push((Hop::HostElement(index, list), 0));
                    ty = element;
                    host = Some(list.element());
                }
                (Step::Key(key), Type::Map(entry), None) => {
                    hops.push((Hop::Entry(key, entry.0.clone(), layouts.of(registry, ty)), 0));
                    ty = &entry.1;
                }
                (Step::Key(key), Type::Map(entry), Some(HostForm::Map(map))) => {
                    hops.push((Hop::HostEntry(key, entry.0.clone(), map), 0));
                    ty = &entry.1;
                    host = Some(map.value());
                }
                _ => unreachable!("the path is verified, and a host type's form follows its type"),
            }
        }
        let mut scalars = Vec::new();
        let end = match host {
            None if is_packed => PathEnd::Scalars([(0, HostScalar::Bool)].into()),
            None => PathEnd::Slots,
            Some(host) if flatten(host, 0, &mut scalars) => {
                let is_slot = |(slot, (offset, scalar)): (usize, &(i32, HostScalar))| {
                    *offset as usize == slot * SLOT_BYTES
                        && matches!(scalar, HostScalar::I64 | HostScalar::F64)
                };
                if scalars.iter().enumerate().all(is_slot) {
                    PathEnd::Slots
                } else {
                    PathEnd::Scalars(scalars.into())
                }
            }
            Some(host) => PathEnd::Host(host),
        };
        let is_container = matches!(ty, Type::Array(_) | Type::Map(_) | Type::Set(_));
        let is_text = |element: &Type| matches!(element, Type::String | Type::Name);
        let text_list = match (&end, ty) {
            (PathEnd::Host(host), Type::Array(element))
                if is_text(element)
                    && let HostForm::List(list) = host.form() =>
            {
                Some(list)
            }
            _ => None,
        };
        Self {
            text_list,
            root: place.root,
            offset,
            hops: hops.into(),
            end,
            kinds: registry.slot_kinds(ty).collect(),
            needs_barrier,
            is_watched,
            ends_at_key: matches!(place.steps.last(), Some(Step::Key(_))),
            layout: is_container.then(|| layouts.of(registry, ty)),
            ty: ty.clone(),
            conversion,
        }
    }
}

/// Lists the scalars that a host value consists of; false if it holds anything else.
pub(crate) fn flatten(
    host: &dyn HostAccess,
    offset: usize,
    scalars: &mut Vec<(i32, HostScalar)>,
) -> bool {
    match host.form() {
        HostForm::Scalar(scalar) => {
            scalars.push((offset as i32, scalar));
            true
        }
        HostForm::Struct(fields) => {
            !fields.is_empty()
                && fields.iter().all(|(inner, field)| flatten(*field, offset + inner, scalars))
        }
        _ => false,
    }
}
