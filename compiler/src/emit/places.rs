//! Emits the paths to values, such as `Bags[I].Count`.
//!
//! A path's object and indices are evaluated once, and the path is walked at each use. Code that
//! runs in between may resize a container, so no address can be kept.

use bpvm_model::bytecode::{
    ContainerOperation, Dispatch, Instruction, Place, PlaceRoot, Register, Step,
};
use bpvm_model::registry::Storage;
use bpvm_model::types::{FunctionId, PropertyId, Type};

use super::Emitter;
use super::statements::whole;
use crate::check::value_property;
use crate::ir::{Changes, Expression, Kind};
use crate::source::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// What is read is the value at the time of preparing.
    Read,
    Change,
}

/// A path whose operands are in registers.
pub(super) struct Prepared {
    root: PlaceRoot,
    steps: Vec<Step>,
    ty: Type,
    span: Span,
    accessor: Option<Accessor>,
}

/// A property behind a getter and a setter. The path begins at a copy of its value.
struct Accessor {
    /// The object, or the first register of the value, whose property it is.
    object: Register,
    /// If the setter changes that value, where it is kept. `object` then holds a copy.
    owner: Option<Box<Prepared>>,
    copy: Register,
    getter: FunctionId,
    setter: Option<FunctionId>,
    is_whole: bool,
}

impl Prepared {
    fn of_registers(first: Register, expression: &Expression) -> Self {
        Self {
            root: PlaceRoot::Register(first),
            steps: Vec::new(),
            ty: expression.ty.clone(),
            span: expression.span,
            accessor: None,
        }
    }

    pub fn ends_in_key(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Key(_)))
    }

    fn place(&self) -> Place {
        Place { root: self.root, steps: self.steps.as_slice().into() }
    }

    /// The registers that the value is in, if it is in registers.
    fn registers(&self) -> Option<Register> {
        if let (PlaceRoot::Register(first), []) = (self.root, &self.steps[..]) {
            Some(first)
        } else {
            None
        }
    }
}

impl Emitter<'_> {
    /// `later` is what may change between now and the path's use.
    pub(super) fn prepare(
        &mut self,
        expression: &Expression,
        later: Changes,
        purpose: Purpose,
    ) -> Prepared {
        let (base, step) = match &expression.kind {
            Kind::Local(local) if purpose == Purpose::Change || !later.locals => {
                return Prepared::of_registers(self.locals[local.0], expression);
            }
            Kind::Property(object, property) => {
                let object = self.value(object, later.locals);
                let place = self.property(object, *property, expression.span);
                // The host's containers are indexed in place, since a copy would cost O(n).
                if purpose == Purpose::Change
                    || !later.objects
                    || matches!(self.registry[*property].storage, Storage::Host(_))
                {
                    return place;
                }
                let copy = self.temporary(&expression.ty);
                self.load(&place, copy);
                return Prepared::of_registers(copy, expression);
            }
            Kind::Field(base, index) => {
                let mut place = bpvm_model::with_stack(|| self.prepare(base, later, purpose));
                let first =
                    place.registers().map(|first| first.plus(self.field_offset(&base.ty, *index)));
                place.root = first.map_or(place.root, PlaceRoot::Register);
                (place, first.is_none().then_some(Step::Field(*index as u16)))
            }
            Kind::Element(base, index) => {
                let place = bpvm_model::with_stack(|| {
                    self.prepare(base, later.and(index.changes), purpose)
                });
                let index = self.value(index, later.locals);
                (
                    place,
                    Some(if let Type::Map(_) = base.ty {
                        Step::Key(index)
                    } else {
                        Step::Index(index)
                    }),
                )
            }
            _ if purpose == Purpose::Change
                && let Some((getter, owner)) = value_property(self.registry, expression) =>
            {
                return bpvm_model::with_stack(|| {
                    self.property_of_value(expression, getter, owner, later)
                });
            }
            _ => return Prepared::of_registers(self.value(expression, later.locals), expression),
        };
        let Prepared { root, mut steps, accessor, .. } = base;
        steps.extend(step);
        let accessor = accessor.map(|accessor| Accessor { is_whole: false, ..accessor });
        Prepared { root, steps, accessor, ty: expression.ty.clone(), span: expression.span }
    }

    pub(super) fn property(
        &mut self,
        object: Register,
        property: PropertyId,
        span: Span,
    ) -> Prepared {
        let ty = self.registry[property].field.ty.clone();
        let accessor = match self.registry[property].storage {
            Storage::Accessor { getter, setter } => Some(Accessor {
                object,
                owner: None,
                copy: self.temporary(&ty),
                getter,
                setter,
                is_whole: true,
            }),
            _ => None,
        };
        let root = accessor.as_ref().map_or(PlaceRoot::Property(object, property), |accessor| {
            PlaceRoot::Register(accessor.copy)
        });
        Prepared { root, steps: Vec::new(), ty, span, accessor }
    }

    fn property_of_value(
        &mut self,
        property: &Expression,
        getter: FunctionId,
        owner: &Expression,
        later: Changes,
    ) -> Prepared {
        let setter = self.registry.setter_of(getter);
        let (object, owner) = if setter
            .is_some_and(|it| self.registry[it].parameters[0].is_written_back())
        {
            (self.temporary(&owner.ty), Some(Box::new(self.prepare(owner, later, Purpose::Change))))
        } else {
            (self.value(owner, later.locals), None)
        };
        let copy = self.temporary(&property.ty);
        let accessor = Some(Accessor { object, owner, copy, getter, setter, is_whole: true });
        Prepared { accessor, ..Prepared::of_registers(copy, property) }
    }

    fn load_owner(&mut self, place: &Prepared) {
        if let Some(Accessor { object, owner: Some(owner), .. }) = &place.accessor {
            self.load(owner, *object);
        }
    }

    /// The place, ready for one instruction.
    pub(super) fn open(&mut self, place: &Prepared) -> Place {
        self.at(place.span);
        self.load_owner(place);
        if let Some(Accessor { object, copy, getter, .. }) = place.accessor {
            self.emit(Instruction::Call {
                function: getter,
                dispatch: Dispatch::Direct,
                arguments: [object].into(),
                result: Some(copy),
            });
        }
        place.place()
    }

    /// After a change.
    fn close(&mut self, place: &Prepared) {
        if let Some(Accessor { object, copy, setter: Some(function), .. }) = place.accessor {
            self.emit(Instruction::Call {
                function,
                dispatch: Dispatch::Direct,
                arguments: [object, copy].into(),
                result: None,
            });
        }
        if let Some(Accessor { object, owner: Some(owner), .. }) = &place.accessor {
            self.store(owner, *object);
        }
    }

    pub(super) fn load(&mut self, prepared: &Prepared, result: Register) {
        let place = self.open(prepared);
        match prepared.registers() {
            Some(source) => self.copy(result, source, &prepared.ty),
            None => self.emit(Instruction::Load { result, place }),
        }
    }

    pub(super) fn store(&mut self, prepared: &Prepared, value: Register) {
        self.at(prepared.span);
        let is_whole = prepared.accessor.as_ref().is_some_and(|accessor| accessor.is_whole);
        if is_whole {
            self.load_owner(prepared);
        }
        let place = (!is_whole).then(|| self.open(prepared));
        match (prepared.registers(), place) {
            (Some(result), _) => self.copy(result, value, &prepared.ty),
            (None, place) => {
                if let Some(place) = place {
                    self.emit(Instruction::Store { place, value });
                }
            }
        }
        self.close(prepared);
    }

    /// As [`store`](Self::store), when nothing has changed since the place was loaded. A value's getter need not run again.
    pub(super) fn store_after_load(&mut self, prepared: &Prepared, value: Register) {
        let is_of_value = |accessor: &Accessor| self.registry[accessor.getter].owner.is_none();
        if !prepared.accessor.as_ref().is_some_and(is_of_value) {
            return self.store(prepared, value);
        }
        self.at(prepared.span);
        match prepared.registers() {
            Some(result) => self.copy(result, value, &prepared.ty),
            None => self.emit(Instruction::Store { place: prepared.place(), value }),
        }
        self.close(prepared);
    }

    pub(super) fn operate(
        &mut self,
        operation: ContainerOperation,
        prepared: &Prepared,
        mut arguments: Vec<Register>,
        result: Option<Register>,
    ) {
        if let Type::Array(element) = &prepared.ty {
            self.weigh(element);
        }
        // The comparison is script code, which could reach any other place while it is sorted.
        if operation == ContainerOperation::SortBy && prepared.registers().is_none() {
            let copy = self.temporary(&prepared.ty);
            self.load(prepared, copy);
            self.emit(Instruction::Container {
                operation,
                place: whole(copy),
                arguments: arguments.into(),
                result,
            });
            return self.store(prepared, copy);
        }
        // An argument needs a count of its own if it is what is being changed.
        for argument in arguments
            .iter_mut()
            .filter(|it| operation.mutates() && prepared.root == PlaceRoot::Register(**it))
        {
            *argument = self.copied(*argument, &prepared.ty);
        }
        let place = self.open(prepared);
        self.emit(Instruction::Container { operation, place, arguments: arguments.into(), result });
        if operation.mutates() {
            self.close(prepared);
        }
    }

    pub(super) fn operate_at(
        &mut self,
        operation: ContainerOperation,
        prepared: Prepared,
        span: Span,
        arguments: Vec<Register>,
        result: Option<Register>,
    ) {
        self.operate(operation, &Prepared { span, ..prepared }, arguments, result);
    }
}
