//! Reading a script value out of its slots.

use crate::error::{Error, ErrorKind, Result, error};
use crate::fault::FaultKind;
use crate::handle::{Class, Obj, WeakObj};
use crate::heap::{ArrayPlace, CellRef, ObjectRef, text_of, text_steps};
use crate::image::{Linked, LinkedClass};
use crate::machine::Machine;
use crate::registry::MAX_NESTING;
use crate::types::{Slot, Type};
use crate::value::{DelegateValue, Value};

/// A script value of a known type. Asking for another type is an error, never unsafe.
pub struct Reader<'a> {
    pub(super) machine: &'a mut Machine,
    slots: *const Slot,
    ty: &'a Type,
    depth: usize,
    /// Whether the copy will be kept in a property, and so become a part of the heap.
    is_for_field: bool,
}

/// The error for a conversion that a checked signature should have ruled out.
#[cold]
pub(super) fn wrong_type(machine: &Machine, ty: &Type) -> Error {
    let ty = machine.image.registry.type_name(ty);
    error!(ErrorKind::WrongType, "the Rust type does not match `{ty}`")
}

impl<'a> Reader<'a> {
    /// # Safety
    /// `slots` must hold a value of this type, which stays alive and unchanged during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn new(machine: &'a mut Machine, slots: *const Slot, ty: &'a Type) -> Self {
        if !ty.is_scalar() {
            machine.bytes_copied = 0;
        }
        Self { machine, slots, ty, depth: 0, is_for_field: false }
    }

    /// A reader for use within [`Machine::fill_host_field`].
    ///
    /// # Safety
    /// As for [`new`](Self::new). The value must also be rooted, since reading it may collect.
    pub(crate) unsafe fn for_field(
        machine: &'a mut Machine,
        slots: *const Slot,
        ty: &'a Type,
    ) -> Self {
        Self { machine, slots, ty, depth: 0, is_for_field: true }
    }

    /// The host's copy shares nothing, so it can be far larger than the value is in script.
    pub(super) fn count_copy(&mut self, bytes: usize) -> Result<()> {
        let limit = self.machine.limits.heap_bytes;
        self.machine.bytes_copied = self.machine.bytes_copied.saturating_add(bytes);
        if self.is_for_field && bytes > 0 {
            self.machine.reserve(self.machine.bytes_copied)?;
        }
        if self.machine.bytes_copied > limit {
            return Err(error!(
                FaultKind::OutOfMemory,
                "the host's copy of a value would pass the heap limit of {limit}"
            ));
        }
        Ok(())
    }

    /// A `bool`, `int`, `float` or enum.
    #[inline(always)]
    pub fn bits(&self) -> Slot {
        // SAFETY: every value fills at least one slot.
        unsafe { *self.slots }
    }

    /// Reads a part of this value.
    unsafe fn part<T>(
        &mut self,
        slots: *const Slot,
        ty: &Type,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        // Only delegates, fixed as each other's arguments, can nest this deep.
        if self.depth > 2 * MAX_NESTING {
            return Err(error!(
                FaultKind::OutOfRange,
                "the value is nested too deeply for the host"
            ));
        }
        let reader = Reader {
            machine: self.machine,
            slots,
            ty,
            depth: self.depth + 1,
            is_for_field: self.is_for_field,
        };
        if ty.is_scalar() { read(reader) } else { crate::with_stack(|| read(reader)) }
    }

    /// A string's or a name's text, borrowed at no cost in steps.
    #[inline]
    pub(super) fn borrow_text(&self) -> Result<&'a str> {
        match self.ty {
            // SAFETY: the type says that it is text, and it stays as it is during `'a`.
            Type::String | Type::Name => Ok(unsafe { text_of(self.bits()) }),
            other => Err(wrong_type(self.machine, other)),
        }
    }

    /// A string's or a name's text, to be copied.
    pub(super) fn text(mut self) -> Result<&'a str> {
        let text = self.borrow_text()?;
        self.count_copy(text.len())?;
        self.machine.charge(text_steps(text.len()))?;
        Ok(text)
    }

    pub(super) fn object<T>(self) -> Result<Option<Obj<T>>> {
        let Type::Object(_) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        // SAFETY: the type says that it is an object.
        Ok(unsafe { ObjectRef::from_slot(self.bits()) }
            .map(|object| self.machine.handle_of(object)))
    }

    pub(super) fn weak<T>(self) -> Option<WeakObj<T>> {
        (self.bits() != 0).then(|| WeakObj::from_key(self.machine.weak_key(self.bits())))
    }

    pub(super) fn class<T>(self) -> Result<Option<Class<T>>> {
        let Type::Class(_) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        // SAFETY: the type says that it is a class.
        let class = unsafe { Linked::<LinkedClass>::from_slot(self.bits()) };
        Ok(class
            .map(|class| Class::from_key(self.machine.image.registry.class_handle(class.id).key)))
    }

    /// Reads a struct's field.
    #[inline]
    pub fn field<T>(
        &mut self,
        index: usize,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let Type::Struct(id) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let registry = &self.machine.image().registry;
        let fields = &registry[*id].fields;
        // SAFETY: a struct's fields lie one after another.
        unsafe {
            self.part(self.slots.add(registry.field_offset(fields, index)), &fields[index].ty, read)
        }
    }

    /// The cell of a container or a delegate, with its length charged.
    fn cell(&mut self) -> Result<Option<CellRef>> {
        debug_assert!(self.ty.is_counted());
        // SAFETY: callers have seen that the type is counted.
        let cell = unsafe { CellRef::from_slot(self.bits()) };
        self.count_copy(cell.map_or(0, |cell| cell.layout().cost(cell.length())))?;
        self.machine.charge(cell.map_or(0, CellRef::length))?;
        Ok(cell)
    }

    /// Reads each element of an array or a set.
    pub(super) fn elements<T, All: FromIterator<T>>(
        mut self,
        mut read: impl FnMut(Reader<'_>) -> Result<T>,
    ) -> Result<All> {
        let (Type::Array(element) | Type::Set(element)) = self.ty else {
            return Err(wrong_type(self.machine, self.ty));
        };
        let Some(cell) = self.cell()? else { return Ok(All::from_iter([])) };
        // SAFETY: the elements are of the element type, and are only read.
        unsafe {
            if let Type::Set(_) = self.ty {
                return cell
                    .live_positions()
                    .map(|at| self.part(cell.key_at(at), element, &mut read))
                    .collect();
            }
            let array = ArrayPlace::new(self.slots.cast_mut(), cell.layout());
            (0..cell.length())
                .map(|index| self.part(array.lend(index), element, &mut read))
                .collect()
        }
    }

    /// Reads each entry of a map.
    pub(super) fn entries<K, V, All: FromIterator<(K, V)>>(
        mut self,
        read_key: fn(Reader<'_>) -> Result<K>,
        read_value: fn(Reader<'_>) -> Result<V>,
    ) -> Result<All> {
        let Type::Map(entry) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let Some(cell) = self.cell()? else { return Ok(All::from_iter([])) };
        // SAFETY: the keys and values are of the map's types.
        let read = |at| unsafe {
            Ok((
                self.part(cell.key_at(at), &entry.0, read_key)?,
                self.part(cell.value_at(at), &entry.1, read_value)?,
            ))
        };
        cell.live_positions().map(read).collect()
    }

    pub(super) fn delegate(mut self) -> Result<Option<DelegateValue>> {
        let Type::Delegate(_) = self.ty else { return Err(wrong_type(self.machine, self.ty)) };
        let Some(cell) = self.cell()? else { return Ok(None) };
        let (function, mut rest, mut bound) = (cell.function(), cell.bound(), Vec::new());
        for (ty, _) in function.definition.inputs() {
            let Some((value, after)) =
                rest.split_at_checked(self.machine.image.registry.width(&ty))
            else {
                break;
            };
            // SAFETY: the bound slots are the function's leading inputs.
            bound.push(unsafe { self.part(value.as_ptr(), &ty, |reader| reader.value())? });
            rest = after;
        }
        Ok(Some(self.machine.image.delegate(&function, bound)))
    }

    /// An owned copy, whatever the type.
    pub(crate) fn value(mut self) -> Result<Value> {
        // A bool that is one byte in its array becomes one of these too.
        if self.depth > 0 {
            self.count_copy(size_of::<Value>())?;
        }
        let registry = &self.machine.image().registry;
        Ok(match self.ty {
            Type::String => Value::String(self.text()?.to_owned()),
            Type::Name => Value::Name(self.text()?.into()),
            Type::Struct(id) => {
                let fields = registry[*id].fields.iter().enumerate();
                let fields = fields.map(|(index, field)| {
                    Ok((field.info.name.clone(), self.field(index, |it| it.value())?))
                });
                Value::Struct(fields.collect::<Result<_>>()?)
            }
            Type::Array(_) => Value::Array(self.elements(|element| element.value())?),
            Type::Set(_) => Value::Set(self.elements(|element| element.value())?),
            Type::Map(_) => Value::Map(self.entries(|key| key.value(), |value| value.value())?),
            Type::Object(_) => self.object()?.map_or(Value::None, Value::Object),
            Type::Weak(_) => {
                let object = self.machine.strengthen(self.bits());
                object.map_or(Value::None, |object| Value::Object(self.machine.handle_of(object)))
            }
            Type::Class(_) => self.class()?.map_or(Value::None, Value::Class),
            Type::Delegate(_) => self.delegate()?.map_or(Value::None, Value::Delegate),
            scalar => registry.scalar_value(self.bits(), scalar).unwrap_or(Value::None),
        })
    }
}
