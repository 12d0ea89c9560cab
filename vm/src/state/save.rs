//! Save games: one object, and the plain objects that it reaches.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::registry::ClassFlags;

use super::Purpose;
use super::catalog::Catalog;
use super::decode::Decoder;
use super::encode::Encoder;
use super::json::{json_to_save, save_to_json};
use super::matching::Matching;
use super::mismatch::{Mismatch, MismatchKind, Mismatches};
use super::schema::{Role, Schema};
use super::wire::{Format, Input, Output, require};
use crate::api::Runtime;
use crate::exec::{Handle, Machine, Root};
use crate::heap::{ObjectRef, text_steps};

pub(super) const FORMAT: Format = Format { name: "save game", mark: *b"BPVMSAVE", version: 1 };

/// The largest save game that is written or read, as bytes or as JSON.
pub const MAX_SAVE_BYTES: usize = 64 << 20;

pub(super) fn check_size(bytes: usize) -> Result<()> {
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
            let (class, outer) = (input.index(schema.classes.len())?, input.optional(index)?);
            let properties =
                outer.map_or(0, |outer| schema.classes[headers[outer].class].properties.len());
            headers.push(Self { class, outer, component: input.optional(properties)? });
        }
        require(!headers.is_empty(), "it holds no object").map(|()| headers)
    }
}

impl Runtime {
    /// Writes an object, with the plain objects that it reaches, as a save game.
    pub fn save_object(&mut self, object: impl Handle) -> Result<Vec<u8>> {
        self.with_object(object, Machine::save)
    }

    /// The same as [`save_object`](Self::save_object), as JSON for people and tools.
    pub fn save_object_json(&mut self, object: impl Handle) -> Result<String> {
        let text = save_to_json(FORMAT.open(&self.save_object(object)?)?)?;
        self.charge_steps(text_steps(text.len()))?;
        check_size(text.len()).map(|()| text)
    }

    /// Makes new objects from a save game, which may be from older scripts. A damaged one is an
    /// error, and changes nothing.
    pub fn load_object(&mut self, bytes: &[u8]) -> Result<Loaded> {
        check_size(bytes.len())?;
        self.machine.scope(|machine| {
            machine.charge(text_steps(bytes.len()))?;
            machine.load_save(FORMAT.open(bytes)?)
        })
    }

    /// The same as [`load_object`](Self::load_object), from JSON.
    pub fn load_object_json(&mut self, text: &str) -> Result<Loaded> {
        check_size(text.len())?;
        self.load_object(&json_to_save(text)?)
    }
}

impl Machine {
    fn save(&mut self, root: ObjectRef) -> Result<Vec<u8>> {
        if !root.is_usable() {
            return Err(self.destroyed(root, "the properties"));
        }
        let mut catalog = Catalog::new(&self.image, Purpose::Save);
        let mut encoder = Encoder::new(self, &mut catalog);
        encoder.reached.insert(root.index());
        // A weak reference is saved only if its object is, which the first pass finds out.
        encoder.saved_objects()?;
        encoder.output.0.clear();
        let headers = encoder.saved_objects()?;
        let body = encoder.output.0;
        let bytes = FORMAT.seal(|output| {
            catalog.schema.write(output);
            Header::write_all(&headers, output);
            output.0.extend(body);
        });
        check_size(bytes.len()).map(|()| bytes)
    }

    fn load_save(&mut self, mut input: Input<'_>) -> Result<Loaded> {
        let schema = Schema::read(&mut input)?;
        require(schema.functions.is_empty(), "it names functions")?;
        let headers = Header::read_all(&mut input, &schema)?;
        self.charge(self.image.classes.len())?;
        let (matching, mut mismatches) =
            (Matching::new(self, schema.into(), Purpose::Save), Mismatches::default());
        let mut decoder = Decoder::new(self, &matching, input, &mut mismatches);
        // All of it is checked before anything is made.
        decoder.objects = vec![None; headers.len()];
        headers.iter().try_for_each(|header| decoder.members(header.class, None))?;
        decoder.input.finish()?;
        decoder.input = input;

        let mut made = Vec::new();
        let outcome = decoder.load_objects(&headers, &mut made);
        let objects = std::mem::take(&mut decoder.objects);
        drop(decoder);
        let outcome = outcome.and_then(|()| self.finish_loading(&made, &objects));
        match (outcome, objects[0]) {
            (Ok(()), Some(root)) => {
                Ok(Loaded { object: self.root(root), mismatches: mismatches.finish() })
            }
            (Err(error), _) => {
                // Half an actor must not stay in the world.
                for object in made {
                    _ = self.destroy(object, Some(error.clone()));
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
}

impl Encoder<'_> {
    /// The object's place in the save game, if it has one. An outer comes before its parts.
    pub(super) fn reach_for_save(&mut self, object: ObjectRef) -> Option<usize> {
        let registry = &self.machine.image().registry;
        let mut unlisted = Vec::new();
        for next in std::iter::successors(Some(object), |it| it.outer()) {
            if self.reached.contains(&next.index()) {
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
            self.machine.pin(object);
            self.reached.insert(object.index());
        }
        self.reached.get_index_of(&object.index())
    }

    fn saved_objects(&mut self) -> Result<Vec<Header>> {
        let (image, mut headers) = (self.machine.image(), Vec::new());
        while let Some(object) = self
            .reached
            .get_index(headers.len())
            .and_then(|it| self.machine.objects.at(*it as usize))
        {
            let outer = object.outer().filter(|_| !headers.is_empty());
            let component = outer.and_then(|outer| {
                let places = &self.catalog.class(image, outer.class().id).places;
                places.iter().position(|it| {
                    it.role == Role::Component && outer.component_at(it.offset) == Some(object)
                })
            });
            let outer = outer.and_then(|outer| self.reached.get_index_of(&outer.index()));
            let entry = self.catalog.class(image, object.class().id);
            headers.push(Header { class: entry.number, outer, component });
            object.components().for_each(|component| _ = self.reach_for_save(component));
            self.machine.charge(1 + entry.places.len())?;
            self.members(object, None)?;
            check_size(self.output.0.len())?;
        }
        Ok(headers)
    }
}

impl Decoder<'_> {
    /// `made` gets the objects that are not components. Does nothing if the first cannot be made.
    fn load_objects(&mut self, headers: &[Header], made: &mut Vec<ObjectRef>) -> Result<()> {
        let registry = &self.machine.image().registry;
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
                    Some(component).filter(|it| Some(it.class()) == class)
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
        made.iter().try_for_each(|object| self.machine.begin_construction(*object, None))?;
        for (index, header) in headers.iter().enumerate() {
            self.members(header.class, self.objects[index])?;
        }
        Ok(())
    }
}
