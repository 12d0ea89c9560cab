//! Save games: one object, and the plain objects that it reaches.
//!
//! Objects are named by their place in the file, so a save game means the same in any VM. Loading
//! makes new objects, and changes none that are there unless it is given one.

use std::cell::RefCell;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::registry::ClassFlags;
use indexmap::IndexSet;

use super::codec::{
    Catalog, Decoder, Encoder, Fidelity, Fields, Format, Input, Matching, Mismatch, MismatchKind,
    Mismatches, Naming, Output, Policy, Role, Schema, require,
};
use crate::exec::{Machine, Root};
use crate::heap::ObjectRef;

pub(super) const FORMAT: Format = Format { name: "save game", mark: *b"BPVMSAVE", version: 2 };

/// A save game outlives the scripts that wrote it, so it holds only contents, and loads whatever still fits.
const POLICY: Policy = Policy {
    fields: Fields::Lasting,
    fidelity: Fidelity::Contents,
    is_sparse: true,
    must_fit: false,
    check_size,
    ..Policy::EVERYTHING
};

/// The largest save game that is written or read, as bytes or as JSON.
pub const MAX_SAVE_BYTES: usize = 64 << 20;

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_SAVE_BYTES {
        return Err(error!(
            ErrorKind::TooLarge,
            "the save game is larger than the limit of {} MiB",
            MAX_SAVE_BYTES >> 20
        ));
    }
    Ok(())
}

/// What a save game has been loaded as.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The new object.
    pub object: Root,
    /// What did not fit the scripts as they are now.
    pub mismatches: Vec<Mismatch>,
}

/// What comes before the properties, for each object. The first is the one that was saved.
pub(super) struct Header {
    pub class: usize,
    /// The earlier object that it is a part of.
    pub outer: Option<usize>,
    /// Which of that one's properties it is, if it is a component.
    pub component: Option<usize>,
}

impl Header {
    pub fn write_all(headers: &[Self], output: &mut Output) {
        output.list(headers, |output, header| {
            output.count(header.class);
            output.optional(header.outer);
            output.optional(header.component);
        });
    }

    pub fn read_all(input: &mut Input<'_>, schema: &Schema) -> Result<Vec<Self>> {
        let mut headers: Vec<Self> = Vec::new();
        for index in 0..input.count()? {
            let class = input.index(schema.classes.len())?;
            let outer = input.optional(index)?;
            let properties =
                outer.map_or(0, |outer| schema.classes[headers[outer].class].properties.len());
            headers.push(Self { class, outer, component: input.optional(properties)? });
        }
        require(!headers.is_empty(), "it holds no object").map(|()| headers)
    }
}

/// The indices of the objects that a save game holds so far. It names each by its place in this list.
#[derive(Default)]
struct Reached(RefCell<IndexSet<u32, foldhash::fast::RandomState>>);

impl Naming for Reached {
    fn object(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        let number = object.and_then(|object| self.add(encoder.machine, object));
        encoder.reference(number);
    }

    fn weak(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        encoder.reference(object.filter(|it| it.is_valid()).and_then(|it| self.place_of(it)));
    }
}

impl Reached {
    fn place_of(&self, object: ObjectRef) -> Option<usize> {
        self.0.borrow().get_index_of(&object.index())
    }

    fn index_at(&self, place: usize) -> Option<u32> {
        self.0.borrow().get_index(place).copied()
    }

    /// The object's place in the save game, if it can have one. An outer comes before its parts.
    fn add(&self, machine: &mut Machine, object: ObjectRef) -> Option<usize> {
        let registry = &machine.linked_image().registry;
        let mut unlisted = Vec::new();
        for next in std::iter::successors(Some(object), |it| it.outer()) {
            if self.place_of(next).is_some() {
                break;
            }
            // What has been added to an actor is the world's, as the actor is.
            let is_added = next.outer().is_some_and(|outer| {
                !registry.is_plain(outer.class().id) && !outer.components().any(|it| it == next)
            });
            if !next.is_valid()
                || next.is_template()
                || is_added
                || !registry.is_plain(next.class().id)
            {
                return None;
            }
            unlisted.push(next);
        }
        for object in unlisted.into_iter().rev() {
            machine.pin(object);
            self.0.borrow_mut().insert(object.index());
        }
        self.place_of(object)
    }

    /// Writes each object's properties, which may add more objects to the list.
    fn write_all(&self, encoder: &mut Encoder<'_>) -> Result<Vec<Header>> {
        let image = encoder.machine.linked_image();
        let mut headers = Vec::new();
        while let Some(object) = self
            .index_at(headers.len())
            .and_then(|index| encoder.machine.population.objects.at(index as usize))
        {
            let outer = object.outer().filter(|_| !headers.is_empty());
            let component = outer.and_then(|outer| {
                let places = &encoder.catalog.class(&image, outer.class().id).places;
                places.iter().position(|it| {
                    it.role == Role::Component && outer.component_at(it.offset) == Some(object)
                })
            });
            let outer = outer.and_then(|outer| self.place_of(outer));
            let entry = encoder.catalog.class(&image, object.class().id);
            headers.push(Header { class: entry.number, outer, component });
            for component in object.components() {
                self.add(encoder.machine, component);
            }
            encoder.machine.charge(1 + entry.places.len())?;
            encoder.members(object, None)?;
            check_size(encoder.output.0.len())?;
        }
        Ok(headers)
    }
}

impl Decoder<'_> {
    /// `made` gets the objects that are not components. A `target` stands for the first, and nothing is done if that cannot be made.
    fn load_objects(
        &mut self,
        headers: &[Header],
        target: Option<ObjectRef>,
        made: &mut Vec<ObjectRef>,
    ) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        for (index, header) in headers.iter().enumerate() {
            let name = &self.matching.schema.classes[header.class].label.name;
            let class = self.matching.classes[header.class].as_ref().map(|found| found.class);
            let class = class.filter(|class| {
                let is_hidden = class.definition.flags.contains(ClassFlags::HIDDEN);
                class.definition.is_concrete()
                    && !is_hidden
                    && (index == 0 || registry.is_plain(class.id))
            });
            let outer = header.outer.and_then(|outer| self.objects[outer]);
            self.objects[index] = match (class, header.outer.zip(header.component)) {
                _ if index == 0
                    && let Some(target) = target =>
                {
                    if class != Some(target.class()) {
                        let wanted = target.class();
                        return Err(error!(
                            ErrorKind::WrongClass,
                            "the properties were saved from a `{name:.200}`, and this is a `{}`",
                            wanted.name()
                        ));
                    }
                    Some(target)
                }
                (_, Some((owner, property))) => {
                    let place = self.matching.classes[headers[owner].class]
                        .as_ref()
                        .and_then(|it| it.places[property].as_ref());
                    // As with any other member, one that has been removed is passed over.
                    let Some(component) =
                        outer.zip(place).and_then(|(outer, it)| outer.component_at(it.offset))
                    else {
                        self.removed_components.insert(index);
                        continue;
                    };
                    Some(component).filter(|it| Some(it.class()) == class && it.is_valid())
                }
                (Some(class), None) => {
                    self.machine.charge(1)?;
                    let object = self.machine.instantiate(&class, outer)?;
                    self.machine.pin(object);
                    made.push(object);
                    Some(object)
                }
                (None, None) => None,
            };
            if self.objects[index].is_none() {
                self.mismatches.add(
                    MismatchKind::Object,
                    format_args!("{name:.150}"),
                    "its objects cannot be loaded any more",
                );
            }
            if self.objects[0].is_none() {
                return Ok(());
            }
        }
        // `Construct` comes first, or it could overwrite what was saved.
        for object in made.iter() {
            self.machine.begin_construction(*object, None)?;
        }
        for (index, header) in headers.iter().enumerate() {
            self.members(header.class, self.objects[index])?;
        }
        Ok(())
    }
}

pub(crate) fn save_game(machine: &mut Machine, root: ObjectRef) -> Result<Vec<u8>> {
    if !root.is_usable() {
        return Err(machine.destroyed(root, "the properties"));
    }
    let catalog = Catalog::new(machine.image(), POLICY);
    let reached = Reached::default();
    reached.0.borrow_mut().insert(root.index());
    let mut encoder = Encoder::new(machine, &catalog, Some(&reached));
    // A weak reference is saved only if its object is, which the first pass finds out.
    reached.write_all(&mut encoder)?;
    encoder.output.0.clear();
    let headers = reached.write_all(&mut encoder)?;
    let body = encoder.output.0;
    let bytes = FORMAT.seal(|output| {
        catalog.schema().write(output);
        Header::write_all(&headers, output);
        output.0.extend(body);
    });
    check_size(bytes.len()).map(|()| bytes)
}

/// With a `target`, which must be rooted and valid, the first object is read into that.
pub(crate) fn load_game(
    machine: &mut Machine,
    bytes: &[u8],
    target: Option<ObjectRef>,
) -> Result<Loaded> {
    let mut input = FORMAT.open(bytes)?;
    let schema = Schema::read(&mut input)?;
    require(schema.functions.is_empty(), "it names functions")?;
    let headers = Header::read_all(&mut input, &schema)?;
    machine.charge(machine.image().classes.len())?;
    let matching = Matching::new(machine, schema.into(), POLICY);
    let mut mismatches = Mismatches::default();
    let mut decoder = Decoder::new(machine, &matching, input, &mut mismatches);
    // All of it is checked before anything is made.
    decoder.objects = vec![None; headers.len()];
    for header in &headers {
        decoder.members(header.class, None)?;
    }
    decoder.input.finish()?;
    decoder.input = input;

    let mut made = Vec::new();
    let outcome = decoder.load_objects(&headers, target, &mut made);
    let objects = std::mem::take(&mut decoder.objects);
    drop(decoder);
    let outcome = outcome.and_then(|()| machine.finish_loading(&made, &objects));
    match (outcome, objects[0]) {
        (Ok(()), Some(root)) => {
            Ok(Loaded { object: machine.root(root), mismatches: mismatches.finish() })
        }
        (Err(error), _) => {
            // Half an actor must not stay in the world.
            for object in made {
                _ = machine.destroy(object, Some(error.clone()));
            }
            Err(error)
        }
        (Ok(()), None) => {
            let name = &matching.schema.classes[headers[0].class].label.name;
            Err(error!(
                ErrorKind::Incompatible,
                "the save game is of a `{name:.200}`, which cannot be created any more"
            ))
        }
    }
}
