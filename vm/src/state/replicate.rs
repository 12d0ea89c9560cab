//! The codec's fifth user: replicated properties and the arguments of remote events, as bytes for the network.
//!
//! Both ends have checked that their types are alike, so no schema is sent. A value's bytes depend only on the value, and not
//! on who gets them, so a server encodes each change once. What the bytes are put into is the business of `bpvm-net`.

use std::sync::{Arc, Mutex, PoisonError};

use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::{Class, Obj};
use bpvm_model::registry::{FunctionFlags, PropertyFlags, Registry};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};
use foldhash::HashMap;

use super::codec::{
    Catalog, Decoder, Encoder, Fidelity, Input, Matching, Mismatches, Naming, Output, Policy,
    Property, PropertyPlace, Resolving, Shape, damaged, require,
};
use super::notify::{with_owned, with_value};
use crate::exec::{Machine, RemoteCall, Runtime};
use crate::heap::{ObjectRef, OwnedValue};
use crate::image::Image;

/// The most bytes of one property, or of one call's arguments.
pub const MOST_VALUE_BYTES: usize = 1 << 20;

const POLICY: Policy = Policy { fidelity: Fidelity::Contents, check_size, ..Policy::EVERYTHING };

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MOST_VALUE_BYTES {
        return Err(error!(
            ErrorKind::TooLarge,
            "a value that crosses the network cannot take more than {MOST_VALUE_BYTES} bytes"
        ));
    }
    Ok(())
}

/// What both ends call an actor or one of its components.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NetworkId {
    /// Never zero.
    pub actor: u64,
    /// Zero for the actor itself.
    pub part: u32,
}

/// Gives an object's id, if it has one.
pub type Identify<'a> = &'a dyn Fn(&mut Runtime, Obj) -> Option<NetworkId>;
/// Gives the object with an id, if this end has it.
pub type Find<'a> = &'a dyn Fn(&Runtime, NetworkId) -> Option<Obj>;

/// How a program's replicated members are written and read.
pub struct Wire {
    /// It fills itself as it is used, and a `Wire` is shared.
    catalog: Mutex<Catalog>,
    matching: Matching,
    classes: HashMap<ClassId, Arc<WireClass>>,
}

/// What a class sends, in the order of declaration.
#[derive(Default)]
pub struct WireClass {
    /// Its replicated properties.
    pub properties: Vec<WireProperty>,
    /// Its remote events.
    pub events: Vec<WireEvent>,
}

/// A replicated property of one class.
pub struct WireProperty {
    /// Its definition.
    pub id: PropertyId,
    /// Those say who gets it.
    pub flags: PropertyFlags,
    place: PropertyPlace,
    shape: Shape,
    precision: Option<f64>,
    /// It owns what the place links to.
    image: Arc<Image>,
}

/// A remote event of one class.
pub struct WireEvent {
    /// The class's own override.
    pub function: FunctionId,
    /// Those say where it runs.
    pub flags: FunctionFlags,
    shapes: Vec<Shape>,
}

impl Wire {
    /// For the program that is loaded.
    pub fn new(runtime: &mut Runtime) -> Self {
        let image = runtime.machine.edition.shared_image();
        let catalog = Catalog::new(&image, POLICY);
        let replicating = image.registry.class_ids().filter(|id| image.registry.can_replicate(*id));
        let classes =
            replicating.map(|id| (id, Arc::new(WireClass::new(&image, &catalog, id)))).collect();
        let matching = Matching::new(&mut runtime.machine, catalog.schema(), POLICY);
        Self { catalog: catalog.into(), matching, classes }
    }

    /// Whether nothing has been loaded since it was made. It can be used only for that long.
    pub fn is_current(&self, runtime: &Runtime) -> bool {
        std::ptr::eq(&*self.matching.image, runtime.machine.image())
    }

    /// The definitions that it was made from.
    pub fn registry(&self) -> &Registry {
        &self.matching.image.registry
    }

    /// What a class sends, if it is an actor or a component.
    pub fn class(&self, class: Class) -> Option<&Arc<WireClass>> {
        self.classes.get(&self.registry().class_of_handle(class).ok()?)
    }

    fn write(
        &self,
        machine: &mut Machine,
        writing: Writing<'_>,
        output: &mut Output,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<()>,
    ) -> Result<()> {
        assert!(std::ptr::eq(&*self.matching.image, machine.image()));
        let catalog = self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        let mut encoder = Encoder::new(machine, &catalog, Some(&writing));
        output.0.clear();
        std::mem::swap(&mut encoder.output, output);
        let outcome = write(&mut encoder);
        std::mem::swap(&mut encoder.output, output);
        outcome.and_then(|()| check_size(output.0.len()))
    }

    /// Reads values that make up all of the bytes, and says whether any reference among them is unresolved.
    fn read<'a>(
        &'a self,
        machine: &mut Machine,
        reading: Reading<'_>,
        bytes: &[u8],
        shapes: &'a [Shape],
        values: &mut [OwnedValue],
    ) -> Result<bool> {
        assert!(std::ptr::eq(&*self.matching.image, machine.image()));
        let mut mismatches = Mismatches::default();
        let mut decoder = Decoder::new(machine, &self.matching, Input::new(bytes), &mut mismatches);
        decoder.resolving = Some(&reading);
        for (shape, value) in shapes.iter().zip(values) {
            decoder.element(shape, value.get_mut())?;
        }
        decoder.input.finish().map(|()| decoder.unresolved > 0)
    }

    /// Puts a property's value in place of what the output holds. A call must be under way.
    pub fn write_property(
        &self,
        runtime: &mut Runtime,
        object: Obj,
        property: &WireProperty,
        identify: Identify<'_>,
        output: &mut Output,
    ) -> Result<()> {
        let machine = &mut runtime.machine;
        let object = property.holder(machine, object)?;
        with_value(machine, object, &property.place, |machine, value| {
            self.write(
                machine,
                Writing { identify, precision: property.precision },
                output,
                |encoder| encoder.value(value),
            )
        })
    }

    /// Sets a property from such bytes. After an error it is as it was.
    pub fn read_property(
        &self,
        runtime: &mut Runtime,
        object: Obj,
        property: &WireProperty,
        find: Find<'_>,
        bytes: &[u8],
    ) -> Result<()> {
        runtime.machine.scope(|machine| {
            let object = property.holder(machine, object)?;
            let registry = self.registry();
            with_owned(
                machine,
                OwnedValue::zeroed(registry, &property.place.ty),
                |machine, value| {
                    let reading =
                        Reading { find, precision: property.precision, must_be_finite: false };
                    let is_unresolved = self.read(
                        machine,
                        reading,
                        bytes,
                        std::slice::from_ref(&property.shape),
                        std::slice::from_mut(value),
                    )?;
                    machine.before_change(object);
                    match property.place.of(object) {
                        Property::Slots(slots) => {
                            slots.assign(&mut machine.heap, registry, value.get())
                        }
                        // A Rust type may have no `none`. A list then does without those elements, and anything else waits.
                        Property::Rust(field) if is_unresolved => {
                            if field.store(machine, value.get()).is_err()
                                && matches!(&property.place.ty, Type::Array(it) if it.is_nullable())
                            {
                                value.get_mut().remove_none(machine)?;
                                field.store(machine, value.get())?;
                            }
                        }
                        Property::Rust(field) => field.store(machine, value.get())?,
                    }
                    Ok(())
                },
            )
        })
    }

    /// Puts a call's arguments in place of what the output holds.
    pub fn write_arguments(
        &self,
        runtime: &mut Runtime,
        call: &RemoteCall<'_>,
        identify: Identify<'_>,
        output: &mut Output,
    ) -> Result<()> {
        self.write(&mut runtime.machine, Writing { identify, precision: None }, output, |encoder| {
            call.arguments.iter().try_for_each(|value| encoder.value(*value))
        })
    }

    /// Runs an event here, with arguments from such bytes. The outer error is for bytes that are no arguments of it, and the inner one is the event's own.
    pub fn run_event(
        &self,
        runtime: &mut Runtime,
        object: Obj,
        event: &WireEvent,
        find: Find<'_>,
        bytes: &[u8],
    ) -> Result<Result<()>> {
        let mut fault = None;
        let outcome = runtime.machine.with_object(object, |machine, object| {
            let function = self.matching.image.function_link(event.function);
            let types = &function.input_types[1..];
            let mut values: Vec<_> =
                types.iter().map(|ty| OwnedValue::zeroed(self.registry(), ty)).collect();
            let outcome = guarded(|| {
                let reading = Reading {
                    find,
                    precision: None,
                    must_be_finite: event.flags.contains(FunctionFlags::SERVER),
                };
                self.read(machine, reading, bytes, &event.shapes, &mut values)?;
                fault = machine
                    .call_here(
                        function,
                        object,
                        &Vec::from_iter(values.iter().map(OwnedValue::get)),
                    )
                    .err();
                Ok(())
            });
            for value in values {
                value.release(&mut machine.heap);
            }
            outcome
        });
        match (fault, outcome) {
            (Some(fault), _) => Ok(Err(fault)),
            (None, Err(limit)) if limit.is_limit() => Ok(Err(limit)),
            (None, outcome) => outcome.map(Ok),
        }
    }
}

impl WireClass {
    fn new(image: &Arc<Image>, catalog: &Catalog, class: ClassId) -> Self {
        let registry = &image.registry;
        let mut wire = Self::default();
        for place in PropertyPlace::all(image, class, POLICY) {
            let field = &registry[place.id].field;
            if field.flags.contains(PropertyFlags::REPLICATED) {
                let shape = catalog.shape(registry, &place.ty);
                wire.properties.push(WireProperty {
                    id: place.id,
                    flags: field.flags,
                    place,
                    shape,
                    precision: field.precision(),
                    image: image.clone(),
                });
            }
        }
        let lineage: Vec<_> = registry.lineage(class).collect();
        for original in lineage.iter().rev().flat_map(|class| registry[*class].functions()) {
            let slot =
                image.function(original).virtual_slot().filter(|_| registry[original].is_remote());
            let Some(function) = slot.map(|slot| image.class(class).dispatch(slot)) else {
                continue;
            };
            if wire.events.iter().all(|event| event.function != function.id) {
                let shapes = function.input_types[1..]
                    .iter()
                    .map(|ty| catalog.shape(registry, ty))
                    .collect();
                wire.events.push(WireEvent {
                    function: function.id,
                    flags: function.definition.flags,
                    shapes,
                });
            }
        }
        wire
    }
}

impl WireProperty {
    fn holder(&self, machine: &mut Machine, object: Obj) -> Result<ObjectRef> {
        assert!(std::ptr::eq(&*self.image, machine.image()));
        let object = machine.resolve(object.key)?;
        if object.is_usable() {
            Ok(object)
        } else {
            Err(machine.destroyed(object, "a replicated property"))
        }
    }
}

/// The largest number of steps of a precision that is written as such. Any other float is written whole.
const MOST_STEPS: f64 = (1u64 << 52) as f64;

/// Stands for an object that does not replicate. It is read as `none`, but unlike that, it is no key.
const WITHOUT_ID: u64 = 1;

struct Writing<'a> {
    identify: Identify<'a>,
    precision: Option<f64>,
}

impl Naming for Writing<'_> {
    fn object(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        let object = object.map(|object| Obj::from_key(encoder.machine.key_of(object)));
        match object.map(|object| (self.identify)(Runtime::of(encoder.machine), object)) {
            Some(Some(NetworkId { actor, part })) => {
                encoder.output.number(actor + WITHOUT_ID);
                encoder.output.number(part.into());
            }
            Some(None) => encoder.output.number(WITHOUT_ID),
            None => encoder.output.number(0),
        }
    }

    fn weak(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        self.object(encoder, object);
    }

    fn class(&self, encoder: &mut Encoder<'_>, class: Option<ClassId>) {
        encoder.output.text(class.map_or("", |class| encoder.machine.image().class(class).name()));
    }

    fn float(&self, encoder: &mut Encoder<'_>, bits: u64) {
        let Some(precision) = self.precision else { return encoder.output.bits(bits) };
        let steps = (f64::from_bits(bits) / precision).round();
        if steps.abs() <= MOST_STEPS {
            encoder.output.int(steps as i64);
        } else {
            encoder.output.int(i64::MIN);
            encoder.output.bits(bits);
        }
    }
}

struct Reading<'a> {
    find: Find<'a>,
    precision: Option<f64>,
    must_be_finite: bool,
}

impl Resolving for Reading<'_> {
    fn object(
        &self,
        machine: &mut Machine,
        input: &mut Input<'_>,
    ) -> Result<Option<Option<ObjectRef>>> {
        let actor = match input.number()? {
            0 => return Ok(None),
            WITHOUT_ID => return Ok(Some(None)),
            number => number - WITHOUT_ID,
        };
        let id = NetworkId { actor, part: input.narrow()? };
        let object = (self.find)(Runtime::of(machine), id)
            .and_then(|object| machine.resolve(object.key).ok());
        Ok(Some(object.inspect(|object| machine.pin(*object))))
    }

    fn class(&self, machine: &Machine, input: &mut Input<'_>) -> Result<Option<ClassId>> {
        // One that only the other end has is `none`, as is an actor that this end has no copy of.
        let name = input.text()?;
        require(name.len() <= 1024, "a class's name is too long")?;
        Ok(machine
            .edition
            .class_named(name)
            .and_then(|class| machine.image().registry.class_of_handle(class))
            .ok())
    }

    fn float(&self, input: &mut Input<'_>) -> Result<u64> {
        let bits = match self
            .precision
            .map(|precision| input.int().map(|steps| (steps, precision)))
            .transpose()?
        {
            None | Some((i64::MIN, _)) => input.bits()?,
            // Dividing by 100 gives the float that is nearest to 0.07, and multiplying by 0.01 does not.
            Some((steps, precision)) if (1.0 / precision).round().recip() == precision => {
                (steps as f64 / (1.0 / precision).round()).to_bits()
            }
            Some((steps, precision)) => (steps as f64 * precision).to_bits(),
        };
        if self.must_be_finite && !f64::from_bits(bits).is_finite() {
            return Err(damaged("a float is not finite"));
        }
        Ok(bits)
    }
}
