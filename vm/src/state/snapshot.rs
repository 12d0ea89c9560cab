//! Taking snapshots, and their files.
//!
//! A snapshot is bytes even in memory, so that a rollback and a file take the same way. Values
//! refer to objects by index, with the generations apart, so the same bytes serve any VM.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::name::Name;
use bpvm_model::types::ClassId;

use super::codec::{
    Both, Catalog, ConstantCells, Encoder, Format, Matching, Numbering, Policy, Schema,
    reference_number,
};
use super::structs::clone_fields;
use crate::exec::{Listener, Machine};
use crate::heap::{ObjectRef, ObjectState};
use crate::image::{Copied, Image, Treatment};

const FORMAT: Format = Format { name: "snapshot", mark: *b"BPVMSNAP", version: 2 };

/// A snapshot is for the same scripts, and what follows a restore has to be what would have followed.
pub(super) const SNAPSHOT_POLICY: Policy = Policy::EVERYTHING;

/// A position here is a tag in files.
pub(super) const STATES: [ObjectState; 3] =
    [ObjectState::Alive, ObjectState::Destroyed, ObjectState::Dead];
const _: () = assert!(STATES[0] as u8 == 0 && STATES[1] as u8 == 1 && STATES[2] as u8 == 2);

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
            self.0.schema.write_statements(output);
            for numbering in &self.0.numberings {
                numbering.write(output);
            }
            output.0.extend_from_slice(&self.0.body);
        }))
    }

    /// About how much memory it takes.
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        // The numberings have a few bytes for each object and wait, which the body has many of.
        size_of::<Contents>() + self.0.body.capacity() + self.0.body.len() / 4
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has written. Restoring it makes the remaining checks.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let input = &mut FORMAT.open(bytes)?;
        let fingerprint = input.bits()?;
        let mut schema = Schema::read(input)?;
        if Format::version_of(bytes) > 1 {
            schema.read_statements(input)?;
        }
        Ok(Self(Arc::new(Contents {
            fingerprint,
            schema: schema.into(),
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

/// What a VM keeps for taking, restoring and hashing its state.
#[derive(Default)]
pub(crate) struct Snapshots {
    /// Of the scripts' text.
    pub(super) fingerprint: u64,
    cache: Cache,
}

/// What the snapshots of one image have in common, since a game may take one in every frame.
#[derive(Default)]
pub(crate) struct Cache {
    image: Weak<Image>,
    catalog: Option<Catalog>,
    pub hash_catalog: Option<Catalog>,
    pub matching: Option<Arc<Matching>>,
    /// The length of the last snapshot's body.
    body_bytes: usize,
    constants: Option<Arc<ConstantCells>>,
}

impl Cache {
    pub fn constants(&mut self, machine: &Machine) -> Arc<ConstantCells> {
        self.constants.get_or_insert_with(|| Arc::new(ConstantCells::of(machine))).clone()
    }
}

impl Snapshots {
    pub fn set_fingerprint(&mut self, fingerprint: u64) {
        self.fingerprint = fingerprint;
    }

    /// The cache, which is emptied first if anything has been loaded since it was filled.
    pub(super) fn cache(&mut self, machine: &Machine) -> &mut Cache {
        if !std::ptr::eq(self.cache.image.as_ptr(), machine.image()) {
            self.cache = Cache {
                image: Arc::downgrade(&machine.edition.shared_image()),
                ..Cache::default()
            };
        }
        &mut self.cache
    }

    /// No call may be under way.
    pub fn take(&mut self, machine: &mut Machine) -> Result<Snapshot> {
        // What marking has seen so far could not be checked in a file.
        machine.finish_collection();
        let fingerprint = self.fingerprint;
        let cache = self.cache(machine);
        let constants = cache.constants(machine);
        let pace = machine.pace();
        let limit_faults = machine.budget.limit_fault_count();
        let catalog =
            cache.catalog.take().unwrap_or_else(|| Catalog::new(machine.image(), SNAPSHOT_POLICY));
        let outcome = machine.with_collector_suspended(usize::MAX, |machine| {
            let objects = machine.population.objects.to_vec();
            let mut contents = copy_fields(machine, &objects)?;
            let mut encoder = Encoder::new(machine, &catalog, None);
            encoder.constants = constants;
            // A little more than last time, so that the bytes seldom have to move.
            encoder.output.0.reserve(cache.body_bytes + cache.body_bytes / 16 + 1024);
            encoder.headers(&objects);
            encoder.all_waits()?;
            encoder.usable_objects(&objects)?;
            encoder.machine_state();
            for count in [pace.threshold, pace.since_slice, pace.halvings as usize, pace.host_bytes]
            {
                encoder.output.count(count);
            }
            encoder.output.number(limit_faults);
            // The first format ends here, and so does the second if no mod has been stopped.
            for name in &encoder.machine.shares.stopped {
                encoder.output.text(name);
            }
            (contents.body, contents.numberings) = encoder.finish();
            cache.body_bytes = contents.body.len();
            Ok(contents)
        });
        let schema = cache.catalog.insert(catalog).schema();
        outcome.map(|contents| Snapshot(Arc::new(Contents { fingerprint, schema, ..contents })))
    }
}

/// A snapshot with only the fields that are declared `cloned`.
fn copy_fields(machine: &Machine, objects: &[ObjectRef]) -> Result<Contents> {
    let mut copies = Vec::new();
    let mut unwritable = None;
    // Nothing is ever copied out of a default object's unreflected fields.
    let has_others =
        |it: &&ObjectRef| !it.class().memory.is_all_stored && it.is_usable() && !it.is_template();
    for object in objects.iter().filter(has_others) {
        clone_fields(*object, |field, copy| {
            if let Treatment::Undeclared = field.treatment {
                return Err(error!(
                    ErrorKind::Unstorable,
                    "`{}` is not a property: say what a snapshot does with it, by `#[ustate(stored)]`, `#[ustate(cloned)]` or `#[ustate(kept)]`",
                    field.name
                ));
            }
            if let Some(copy) = copy {
                copies.push((object.index() as usize, field.name.clone(), copy));
                if unwritable.is_none() && object.host::<Listener>().is_none() {
                    unwritable = Some(field.name.clone());
                }
            }
            Ok(())
        })?;
    }
    Ok(Contents {
        fingerprint: 0,
        schema: Arc::default(),
        numberings: Both::default(),
        body: Vec::new(),
        family: Some(machine.image().family.clone()),
        copies: copies.into(),
        unwritable,
    })
}

impl Encoder<'_> {
    fn headers(&mut self, objects: &[ObjectRef]) {
        for &object in objects {
            let class = self.catalog.class(self.machine.image(), object.class().id).number;
            let objects = &self.machine.population.objects;
            let name = objects.given_name(object);
            self.output.row(
                6,
                #[inline(always)]
                |row| {
                    row.count(class + 1);
                    row.tag(object.state() as u8);
                    // A default object's number comes round to zero.
                    row.number(object.number().wrapping_add(1));
                    row.count(reference_number(object.outer().map(|outer| outer.index() as usize)));
                    row.flag(objects.is_rooted(object));
                    row.flag(name.is_some());
                },
            );
            if let Some(name) = name {
                self.output.text(name);
            }
        }
        let held: Vec<_> = self.machine.roots.held().collect();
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
        for object in objects {
            self.object(Some(object));
        }
    }

    /// What a hash covers too.
    pub(super) fn machine_state(&mut self) {
        self.output.bits(self.machine.random.state());
        self.output.number(self.machine.population.waits.count.into());
        self.output.flag(self.machine.population.holds_destroyed());
        self.object_list(
            self.machine.population.singletons().iter().map(|(_, object)| *object).collect(),
        );
        self.object_list(self.machine.population.destroyed().to_vec());
        let image = self.machine.linked_image();
        let is_counted = |id: &ClassId| {
            let is_hosts =
                image.class(*id).memory.native.rust_type == std::any::TypeId::of::<Listener>();
            self.machine.population.next_number(*id) > 0 && !(is_hosts && self.is_hashing())
        };
        let counted: Vec<_> = image.registry.class_ids().filter(is_counted).collect();
        self.output.count(counted.len());
        for id in counted {
            self.class(Some(id));
            self.output.number(self.machine.population.next_number(id));
        }
    }
}
