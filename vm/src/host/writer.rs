//! Writing a script value into its slots.

use smallvec::{SmallVec, smallvec};

use super::reader::wrong_type;
use crate::error::{ErrorKind, Result, error};
use crate::fault::FaultKind;
use crate::handle::{Class, Obj};
use crate::heap::{ArrayPlace, ObjectRef};
use crate::image::{Linked, LinkedClass};
use crate::machine::Machine;
use crate::types::{ClassId, Slot, Type};
use crate::value::{DelegateValue, Value};

/// Slots for a script value of a known type. Giving another type is an error, never unsafe.
pub struct Writer<'a> {
    machine: &'a mut Machine,
    slots: *mut Slot,
    ty: &'a Type,
}

impl<'a> Writer<'a> {
    /// # Safety
    /// `slots` must hold a value of this type, or zeroes, and own its counts; nothing else may use
    /// them during `'a`. It must be within a scope, whose pins then root the objects written.
    #[inline(always)]
    pub(crate) unsafe fn new(machine: &'a mut Machine, slots: *mut Slot, ty: &'a Type) -> Self {
        Self { machine, slots, ty }
    }

    /// Writes a `bool`, `int`, `float` or enum.
    #[inline(always)]
    pub fn bits(self, bits: Slot) -> Result<()> {
        if !self.ty.is_scalar() {
            return Err(wrong_type(self.machine, self.ty));
        }
        // SAFETY: no scalar's bits are ever taken for an address.
        unsafe { self.put(bits) }
    }

    /// # Safety
    /// The type must fill one slot, and `slot` be such a value, with a count to give.
    #[inline(always)]
    unsafe fn put(self, slot: Slot) -> Result<()> {
        // SAFETY: the caller's promise, and the one made to `new`.
        unsafe {
            let old = self.slots.replace(slot);
            if self.ty.is_counted() {
                self.machine.heap.release(old);
            }
        }
        Ok(())
    }

    pub(crate) fn text(self, text: &str) -> Result<()> {
        let layout = match self.ty {
            Type::String => self.machine.layouts.string,
            Type::Name => self.machine.layouts.name,
            other => return Err(wrong_type(self.machine, other)),
        };
        let text = self.machine.new_text(layout, text)?;
        // SAFETY: it is new text of this type.
        unsafe { self.put(text) }
    }

    pub(super) fn none(self) -> Result<()> {
        match self.ty {
            // SAFETY: zero is `none`.
            Type::Object(_) | Type::Weak(_) | Type::Class(_) | Type::Delegate(_) => unsafe {
                self.put(0)
            },
            other => Err(wrong_type(self.machine, other)),
        }
    }

    fn check_class(&self, class: &LinkedClass, wanted: ClassId) -> Result<()> {
        let wanted = self.machine.image.class(wanted);
        if class.is_a(wanted) {
            return Ok(());
        }
        Err(error!(ErrorKind::WrongType, "expected `{}`, found `{}`", wanted.name(), class.name()))
    }

    /// Writes a reference, strong or weak. To a weak one, an object that is gone is `none`.
    pub(super) fn object(self, handle: Obj) -> Result<()> {
        let (Type::Object(wanted) | Type::Weak(wanted)) = *self.ty else {
            return Err(wrong_type(self.machine, self.ty));
        };
        let is_weak = matches!(self.ty, Type::Weak(_));
        let object: ObjectRef = match self.machine.peek(handle.key) {
            Err(error) if is_weak && error.kind() == ErrorKind::StaleHandle => return self.none(),
            found => found?,
        };
        self.check_class(&object.class(), wanted)?;
        if !is_weak {
            self.machine.collector.keep(object);
            self.machine.pin(object);
        }
        // SAFETY: the object is of the type's class, and pinned if the reference is strong.
        unsafe { self.put(if is_weak { handle.key.to_weak() } else { object.to_slot() }) }
    }

    pub(super) fn class(self, class: Class) -> Result<()> {
        let Type::Class(wanted) = *self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let image = self.machine.image();
        let class = image.class(image.registry.class_of_handle(class)?);
        self.check_class(class, wanted)?;
        // SAFETY: it is a class of this VM that fits the type.
        unsafe { self.put(Linked::to(class).to_slot()) }
    }

    /// A struct's field.
    #[inline]
    pub fn field(&mut self, index: usize) -> Result<Writer<'_>> {
        let Type::Struct(id) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let registry = &self.machine.image().registry;
        let fields = &registry[*id].fields;
        let ty = &fields[index].ty;
        // SAFETY: a struct's fields lie one after another.
        Ok(unsafe {
            Writer::new(self.machine, self.slots.add(registry.field_offset(fields, index)), ty)
        })
    }

    /// Writes an array or a set.
    pub(super) fn elements<T>(
        self,
        items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(T, Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let (Type::Array(element) | Type::Set(element)) = self.ty else {
            return Err(wrong_type(self.machine, self.ty));
        };
        let layout = self.machine.layouts.of(&self.machine.image.registry, self.ty);
        // SAFETY: each element is written as the element type, and then copied into a container
        // with this type's layout.
        unsafe {
            let built = self.machine.build(|machine, place| {
                let array =
                    matches!(self.ty, Type::Array(_)).then(|| ArrayPlace::new(place, layout));
                array.map_or(Ok(()), |array| array.reserve(machine, items.len()))?;
                machine.charge(items.len())?;
                machine.with_value(element, |machine, value, _| {
                    items.into_iter().try_for_each(|item| {
                        write(item, Writer::new(machine, value, element))?;
                        match array {
                            Some(array) => array.push(machine, value),
                            None => machine.insert_entry(place, layout, value).map(drop),
                        }
                    })
                })
            })?;
            self.put(built)
        }
    }

    /// Writes a map.
    pub(super) fn entries<K, V>(
        self,
        entries: impl ExactSizeIterator<Item = (K, V)>,
        write_key: impl Fn(K, Writer<'_>) -> Result<()>,
        write_value: impl Fn(V, Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let Type::Map(types) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let layout = self.machine.layouts.of(&self.machine.image.registry, self.ty);
        // SAFETY: as for `elements`. Nothing else can reach the map while a value is written.
        unsafe {
            let built = self.machine.build(|machine, place| {
                machine.charge(entries.len())?;
                machine.with_value(&types.0, |machine, key_slots, _| {
                    entries.into_iter().try_for_each(|(key, value)| {
                        write_key(key, Writer::new(machine, key_slots, &types.0))?;
                        let (value_slots, _) = machine.insert_entry(place, layout, key_slots)?;
                        write_value(value, Writer::new(machine, value_slots, &types.1))
                    })
                })
            })?;
            self.put(built)
        }
    }

    pub(super) fn delegate(self, delegate: &DelegateValue) -> Result<()> {
        let image = self.machine.image();
        let (registry, function) =
            (&image.registry, image.function(image.registry.function_of_delegate(delegate)?));
        let fixed = delegate.bound.len().checked_sub(function.is_method().into());
        let found = fixed.and_then(|fixed| function.definition.delegate_type(fixed));
        if !found.is_some_and(|found| registry.is_assignable(&found, self.ty)) {
            let (wanted, found) =
                (registry.type_name(self.ty), registry.signature_text(function.id));
            return Err(error!(ErrorKind::WrongType, "expected `{wanted}`, found `{found}`"));
        }
        let (mut bound, mut used): (SmallVec<[Slot; 8]>, _) =
            (smallvec![0; function.inputs.len()], 0);
        // SAFETY: the values are written as the function's leading inputs, and released again.
        unsafe {
            let written = delegate.bound.iter().zip(function.definition.inputs()).try_for_each(
                |(value, (ty, _))| {
                    let slots = bound.as_mut_ptr().add(used);
                    used += registry.width(&ty);
                    Writer::new(self.machine, slots, &ty).value(value)
                },
            );
            let made = written.and_then(|()| match bound.first() {
                Some(0) if function.is_method() => {
                    Err(error!(FaultKind::NoneAccess, "the delegate has no object"))
                }
                _ => self.machine.new_delegate(Linked::to(function), bound[..used].iter().copied()),
            });
            self.machine.heap.clear(bound.as_mut_ptr(), &function.inputs);
            self.put(made?)
        }
    }

    /// Writes the type's default.
    pub(crate) fn default(self) -> Result<()> {
        let value = self.machine.image.registry.default_value(self.ty);
        self.value(&value)
    }

    /// Writes an owned value, if it fits the type.
    pub(crate) fn value(self, value: &Value) -> Result<()> {
        match self.machine.image.registry.scalar_bits(value, self.ty) {
            Some(bits) => self.bits(bits?),
            None => crate::with_stack(|| self.compound(value)),
        }
    }

    fn compound(mut self, value: &Value) -> Result<()> {
        let registry = &self.machine.image().registry;
        let write = |value: &Value, writer: Writer<'_>| writer.value(value);
        match (self.ty, value) {
            (Type::String | Type::Name, Value::String(text)) => self.text(text),
            (Type::Name, Value::Name(name)) => self.text(name),
            (Type::Object(_) | Type::Weak(_) | Type::Class(_) | Type::Delegate(_), Value::None) => {
                self.none()
            }
            (Type::Object(_) | Type::Weak(_), Value::Object(object)) => self.object(*object),
            (Type::Class(_), Value::Class(class)) => self.class(*class),
            (Type::Delegate(_), Value::Delegate(delegate)) => self.delegate(delegate),
            (Type::Array(_), Value::Array(values))
            | (Type::Set(_), Value::Set(values) | Value::Array(values)) => {
                self.elements(values.iter(), write)
            }
            (Type::Map(_), Value::Map(entries)) => {
                self.entries(entries.iter().map(|(key, value)| (key, value)), write, write)
            }
            (Type::Struct(id), Value::Struct(given)) => {
                let fields = &registry[*id].fields;
                let mut values = vec![None; fields.len()];
                for (position, (name, value)) in given.iter().enumerate() {
                    let is_in_order =
                        fields.get(position).is_some_and(|field| field.info.name == *name);
                    values
                        [if is_in_order { position } else { registry.find_field(*id, name)? }] =
                        Some(value);
                }
                fields.iter().zip(values).enumerate().try_for_each(|(index, (field, value))| {
                    let written = match value {
                        Some(value) => self.field(index)?.value(value),
                        None => self.field(index)?.value(&registry.initial_value(field)),
                    };
                    written
                        .map_err(|error| error.about(format_args!("field `{}`", field.info.name)))
                })
            }
            (ty, _) => Err(value.mismatch(&registry.type_name(ty))),
        }
    }
}
