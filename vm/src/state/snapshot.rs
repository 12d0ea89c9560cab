//! Taking snapshots, and their files.

use std::fmt;
use std::sync::{Arc, Mutex};

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::name::Name;
use bpvm_model::types::{ClassId, Slot, Type};
use indexmap::IndexMap;

use super::Purpose;
use super::catalog::Catalog;
use super::encode::Encoder;
use super::numbering::Numbering;
use super::population::Both;
use super::schema::Schema;
use super::wire::{Format, MOST_NUMBER_BYTES};
use crate::exec::{Listener, Machine};
use crate::heap::{CellRef, ObjectRef, ObjectState};
use crate::image::{Copied, Treatment};

const FORMAT: Format = Format { name: "snapshot", mark: *b"BPVMSNAP", version: 1 };

/// A position here is a tag in files.
pub(super) const STATES: [ObjectState; 3] =
    [ObjectState::Alive, ObjectState::Destroyed, ObjectState::Dead];
const _: () = assert!(STATES[0] as u8 == 0 && STATES[1] as u8 == 1 && STATES[2] as u8 == 2);

/// Every cell in the code's constants, with its type. A value that shares one does so again after
/// a restore, so that the heap is as large as it was.
pub(super) type ConstantCells = IndexMap<Slot, Type, foldhash::fast::RandomState>;

/// All of a VM's state between two calls. Cloning it is cheap.
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<Contents>);

pub(super) struct Contents {
    /// Of the scripts' text.
    pub fingerprint: u64,
    pub schema: Arc<Schema>,
    pub numberings: Both<Numbering>,
    pub body: Vec<u8>,
    /// The VM in which the generations mean something.
    pub family: Option<Arc<()>>,
    /// The fields that are declared `cloned`, by their objects' indices. They need not be `Sync`.
    pub copies: Mutex<Vec<(usize, Name, Copied)>>,
    /// One of those that a file must not be without.
    unwritable: Option<Name>,
}

impl Snapshot {
    /// The snapshot as a file, for another process with the same scripts. Fails if it holds a Rust
    /// field that is declared `cloned`. Closures that the host has bound are left out.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        if let Some(name) = &self.0.unwritable {
            return Err(error!(
                ErrorKind::Unstorable,
                "`{name}` is declared `cloned`, which no file can hold: declare it `stored` or `kept`"
            ));
        }
        Ok(FORMAT.seal(|output| {
            output.bits(self.0.fingerprint);
            self.0.schema.write(output);
            self.0.numberings.iter().for_each(|numbering| numbering.write(output));
            output.0.extend_from_slice(&self.0.body);
        }))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has written. Restoring it makes the remaining checks.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let input = &mut FORMAT.open(bytes)?;
        Ok(Self(Arc::new(Contents {
            fingerprint: input.bits()?,
            schema: Schema::read(input)?.into(),
            numberings: [Numbering::read(input)?, Numbering::read(input)?],
            body: input.rest().to_vec(),
            family: None,
            copies: Mutex::default(),
            unwritable: None,
        })))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Snapshot({} bytes)", self.0.body.len())
    }
}

impl Machine {
    pub(super) fn all_objects(&self) -> Vec<ObjectRef> {
        let mut all = Vec::with_capacity(self.objects.count);
        self.objects.iter().for_each(|object| all.push(object));
        all
    }

    /// The objects that the host holds a `Root` of.
    pub(super) fn held_objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.roots
            .iter()
            .filter(|(guard, _)| Arc::strong_count(guard) > 1)
            .map(|(_, object)| *object)
    }

    pub(super) fn constant_cells(&mut self) -> Arc<ConstantCells> {
        if let Some(cells) = &self.state_cache.constants {
            return cells.clone();
        }
        let registry = &self.image.registry;
        let (mut cells, mut next): (ConstantCells, _) =
            (self.constants.cells.iter().cloned().collect(), 0);
        while let Some((slot, ty)) = cells.get_index(next).map(|(slot, ty)| (*slot, ty.clone())) {
            next += 1;
            // SAFETY: the code holds a count of each constant, and that one of its parts.
            let Some(cell) = (unsafe { CellRef::from_slot(slot) }) else { continue };
            let (rows, first, parts) = match &ty {
                Type::Array(element) => (cell.length(), 0, vec![&**element]),
                Type::Set(element) => (cell.positions(), 1, vec![&**element]),
                Type::Map(entry) => (cell.positions(), 1, vec![&entry.0, &entry.1]),
                _ => continue,
            };
            let leaves = (first..).zip(parts.into_iter().flat_map(|ty| registry.leaves(ty)));
            for (offset, leaf) in leaves.filter(|(_, leaf)| leaf.is_counted()) {
                // SAFETY: each row has these slots, after a table's hash.
                cells.extend(
                    (0..rows).map(|row| (unsafe { *cell.element(row).add(offset) }, leaf.clone())),
                );
            }
        }
        self.state_cache.constants.insert(cells.into()).clone()
    }

    /// No call may be under way.
    pub(crate) fn snapshot(&mut self) -> Result<Snapshot> {
        // What marking has seen so far could not be checked in a file.
        self.finish_collection();
        let (constants, pace, limit_faults) =
            (self.constant_cells(), self.pace(), self.limit_fault_count);
        let mut catalog = (self.state_cache.catalog.take())
            .unwrap_or_else(|| Catalog::new(&self.image, Purpose::Snapshot));
        let outcome = self.quietly(usize::MAX, |machine| {
            let objects = machine.all_objects();
            let mut contents = machine.copy_fields(&objects)?;
            let mut encoder = Encoder::new(machine, &mut catalog);
            encoder.constants = constants;
            // A little more than last time, so that the bytes seldom have to move.
            let last = encoder.machine.state_cache.body_bytes;
            encoder.output.0.reserve(last + last / 16 + 1024);
            encoder.headers(&objects);
            encoder.all_waits()?;
            encoder.usable_objects(&objects)?;
            encoder.machine_state();
            let counts =
                [pace.threshold, pace.since_slice, pace.halvings as usize, pace.host_bytes];
            counts.into_iter().for_each(|count| encoder.output.count(count));
            encoder.output.number(limit_faults);
            (contents.body, contents.numberings) = encoder.finish();
            machine.state_cache.body_bytes = contents.body.len();
            Ok(contents)
        });
        let schema = self.state_cache.catalog.insert(catalog).schema.clone();
        outcome.map(|contents| Snapshot(Arc::new(Contents { schema, ..contents })))
    }

    /// A snapshot with only the fields that are declared `cloned`.
    fn copy_fields(&self, objects: &[ObjectRef]) -> Result<Contents> {
        let (mut copies, mut unwritable) = (Vec::new(), None);
        // Nothing is ever copied out of a default object's unreflected fields.
        let has_others = |it: &&ObjectRef| {
            !it.class().memory.is_all_stored && it.is_usable() && !it.is_template()
        };
        for object in objects.iter().filter(has_others) {
            for field in &*object.class().get().memory.unreflected {
                match field.treatment {
                    Treatment::Undeclared => {
                        return Err(error!(
                            ErrorKind::Unstorable,
                            "`{}` is not a property: say what a snapshot does with it, by `#[ustate(stored)]`, `#[ustate(cloned)]` or `#[ustate(kept)]`",
                            field.name
                        ));
                    }
                    Treatment::Cloned(take, _) => {
                        // SAFETY: the treatment is for this field, and no call is under way.
                        let copy = unsafe { take(object.at(field.offset as i32)) };
                        copies.push((object.index() as usize, field.name.clone(), copy));
                        unwritable = unwritable.or_else(|| {
                            object.host::<Listener>().is_none().then(|| field.name.clone())
                        });
                    }
                    Treatment::Kept | Treatment::Stored(..) => {}
                }
            }
        }
        let (schema, numberings, body) = Default::default();
        let (fingerprint, family) = (self.fingerprint, Some(self.image.family.clone()));
        Ok(Contents {
            fingerprint,
            schema,
            numberings,
            body,
            family,
            copies: copies.into(),
            unwritable,
        })
    }
}

impl Encoder<'_> {
    fn headers(&mut self, objects: &[ObjectRef]) {
        for &object in objects {
            let class = self.catalog.class(self.machine.image(), object.class().id).number;
            let mut cursor = self.output.open(7 * MOST_NUMBER_BYTES);
            // SAFETY: no more than seven numbers are written.
            unsafe {
                cursor.count(class + 1);
                cursor.tag(object.state() as u8);
                // A default object's number comes round to zero.
                cursor.number(object.number().wrapping_add(1));
                self.object_at::<false>(&mut cursor, object.outer());
                cursor.flag(self.machine.objects.is_rooted(object));
                let name = self.machine.objects.given_name(object);
                cursor.flag(name.is_some());
                self.output.close(cursor);
                if let Some(name) = name {
                    self.output.text(name);
                }
            }
        }
        let held: Vec<_> = self.machine.held_objects().collect();
        self.object_list(held);
    }

    // Inlined, its loops would have too few registers.
    #[inline(never)]
    fn usable_objects(&mut self, objects: &[ObjectRef]) -> Result<()> {
        for &object in objects {
            if object.is_usable() {
                self.whole_object::<false>(object)?;
            }
        }
        Ok(())
    }

    fn object_list(&mut self, objects: Vec<ObjectRef>) {
        self.output.count(objects.len());
        objects.into_iter().for_each(|object| self.object(Some(object)));
    }

    /// What a hash covers too.
    pub(super) fn machine_state(&mut self) {
        self.output.bits(self.machine.random.state());
        self.output.number(self.machine.waits.count.into());
        self.output.flag(self.machine.holds_destroyed);
        self.object_list(self.machine.singletons.iter().map(|(_, object)| *object).collect());
        self.object_list(self.machine.destroyed.clone());
        let image = self.machine.image();
        let is_counted = |id: &ClassId| {
            let is_hosts =
                image.class(*id).memory.native.rust_type == std::any::TypeId::of::<Listener>();
            self.machine.classes[id.index()].next_number > 0
                && !(is_hosts && self.purpose() == Purpose::Hash)
        };
        let counted: Vec<_> = image.registry.class_ids().filter(is_counted).collect();
        self.output.count(counted.len());
        for id in counted {
            self.class(Some(id));
            self.output.number(self.machine.classes[id.index()].next_number);
        }
    }
}
