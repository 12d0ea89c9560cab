//! Emits expressions, into registers.
//!
//! A local is used where it lies, unless something that is evaluated later may change it. The
//! checker has noted on each expression what it may change.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::{Instruction, Operand, Part, Register};
use bpvm_model::from_value::FromValue;
use bpvm_model::registry::StructForm;
use bpvm_model::types::Type;

use super::Emitter;
use super::places::Purpose;
use crate::budget::weight;
use crate::ir::{Arithmetic, Changes, Conversion, Expression, Kind, Link, Piece};

impl Emitter<'_> {
    /// The register of a local, or of a field of one.
    pub(super) fn register_of(&self, expression: &Expression) -> Option<Register> {
        match (&expression.kind, &expression.ty) {
            (Kind::Local(local), _) => Some(self.locals[local.0]),
            (Kind::Field(base, index), _) => {
                Some(self.register_of(base)?.plus(self.field_offset(&base.ty, *index)))
            }
            _ => None,
        }
    }

    pub(super) fn field_offset(&self, ty: &Type, index: usize) -> usize {
        let Type::Struct(id) = ty else { return 0 };
        self.registry.field_offset(&self.registry[*id].fields, index)
    }

    /// A register with the value: the local's own, unless what is evaluated before the value is
    /// used `may_change_locals`.
    pub(super) fn value(&mut self, expression: &Expression, may_change_locals: bool) -> Register {
        self.weigh(&expression.ty);
        match &expression.kind {
            // A delegate is called by its register's type, so that has to be the converted one.
            Kind::Convert(Conversion::Retype, source)
                if !matches!(expression.ty, Type::Delegate(_)) =>
            {
                return self.value(source, may_change_locals);
            }
            _ if let Some(register) = self.register_of(expression) => {
                let is_fixed = matches!(expression.root().kind, Kind::Local(local) if self.body.locals[local.0].is_fixed);
                if is_fixed || !may_change_locals {
                    return register;
                }
            }
            _ => {}
        }
        let result = self.temporary(&expression.ty);
        self.into(expression, result);
        result
    }

    /// The values of expressions that are evaluated in order and then used together.
    pub(super) fn values<'e>(
        &mut self,
        expressions: impl Iterator<Item = &'e Expression> + Clone,
    ) -> Vec<Register> {
        let last_change = expressions
            .clone()
            .enumerate()
            .filter(|(_, it)| it.changes.locals)
            .last()
            .map_or(0, |(index, _)| index);
        expressions
            .enumerate()
            .map(|(index, expression)| self.value(expression, index < last_change))
            .collect()
    }

    pub(super) fn text(&mut self, text: &str) -> Register {
        let result = self.temporary(&Type::String);
        self.emit(Instruction::Constant {
            result,
            value: Arc::new(Value::String(text.to_owned())),
        });
        result
    }

    /// Evaluates into registers that the expression does not read, unless it writes them last.
    pub(super) fn into(&mut self, expression: &Expression, result: Register) {
        self.evaluate(expression, Some(result));
    }

    /// `result` is `None` only for a call with no value.
    pub(super) fn evaluate(&mut self, expression: &Expression, result: Option<Register>) {
        self.pay();
        self.weigh(&expression.ty);
        self.with_temporaries(|emitter| match (&expression.kind, result) {
            _ if emitter.budget.is_spent() => {}
            (Kind::Call(function, dispatch, arguments), _) => {
                emitter.call(*function, *dispatch, arguments, result, expression)
            }
            (Kind::Invoke(delegate, arguments), _) => {
                let (delegate, arguments) =
                    emitter.delegate_and_arguments(delegate, arguments, expression.span);
                emitter.emit(Instruction::Invoke { delegate, arguments, result });
            }
            (Kind::Container(operation, target, arguments), _) => {
                emitter.container(*operation, target, arguments, result, expression.span)
            }
            (Kind::Await(awaited), _) => emitter.await_expression(awaited, expression, result),
            (Kind::Guarded(guarded), _) => emitter.guarded(guarded, result),
            (Kind::Inlined(block), _) => emitter.inlined_block(block, result),
            (_, Some(result)) => emitter.compute(expression, result),
            (_, None) => {}
        });
    }

    fn compute(&mut self, expression: &Expression, result: Register) {
        let ty = &expression.ty;
        let span = expression.span;
        let instruction = match &expression.kind {
            Kind::Constant(value) => return self.constant(value, ty, result),
            Kind::Local(_) | Kind::Property(..) | Kind::Field(..) | Kind::Element(..) => {
                let place = self.prepare(expression, Changes::default(), Purpose::Read);
                return self.load(&place, result);
            }
            Kind::Chain(first, links) => return self.chain(first, links, result),
            Kind::Compare(..) | Kind::Check(..) | Kind::Not(_) | Kind::Logical(..) => {
                return self.truth(expression, result);
            }
            Kind::Conditional(condition, yes, no) => {
                return self.either(
                    condition,
                    |emitter| emitter.into(yes, result),
                    |emitter| emitter.into(no, result),
                );
            }
            Kind::Struct(fields) => {
                for field in fields {
                    self.into(&field.value, result.plus(self.field_offset(ty, field.position)));
                }
                return;
            }
            Kind::New(class, properties) => {
                return self.new_object(class, properties, expression, result);
            }
            Kind::Start(call) => return self.start(call, result),
            Kind::Convert(Conversion::Retype, source) => return self.into(source, result),
            Kind::Convert(conversion, source) => {
                let source = self.value(source, false);
                match *conversion {
                    Conversion::Cast(class) => Instruction::Cast { result, source, class },
                    Conversion::Narrow(class) => Instruction::Narrow { result, source, class },
                    Conversion::Weaken => Instruction::Weaken { result, source },
                    Conversion::Strengthen => Instruction::Strengthen { result, source },
                    Conversion::Defaults | Conversion::Retype => {
                        Instruction::Defaults { result, class: source }
                    }
                }
            }
            Kind::Format(pieces) => Instruction::Format { result, parts: self.parts(pieces) },
            Kind::Collect(items) => {
                Instruction::Collect { result, items: self.values(items.iter()).into() }
            }
            Kind::Length(container) => {
                let place = self.prepare(container, Changes::default(), Purpose::Read);
                Instruction::Length { result, place: self.open(&place) }
            }
            &Kind::Delegate(function, dispatch, ref object) => Instruction::Delegate {
                result,
                function,
                dispatch,
                object: object.as_ref().map(|object| self.value(object, false)),
            },
            Kind::With(delegate, arguments) => {
                let (delegate, arguments) = self.delegate_and_arguments(delegate, arguments, span);
                Instruction::With { result, delegate, arguments }
            }
            Kind::Zero => return self.zero(result, ty),
            Kind::IsOfClass(source, class) => {
                let source = self.value(source, class.changes.locals);
                Instruction::IsOfClass { result, source, class: self.value(class, false) }
            }
            Kind::Call(..)
            | Kind::Invoke(..)
            | Kind::Container(..)
            | Kind::Await(_)
            | Kind::Guarded(_)
            | Kind::Inlined(_) => {
                return self.into(expression, result);
            }
        };
        self.at(span);
        self.emit(instruction);
    }

    pub(super) fn constant(&mut self, value: &Arc<Value>, ty: &Type, result: Register) {
        if self.registry.form(ty).is_some_and(|form| form != StructForm::Plain) {
            return bpvm_model::with_stack(|| self.sum_constant(value, ty, result));
        }
        let is_zero = match (&**value, ty) {
            (Value::Struct(values), Type::Struct(id)) if !values.is_empty() => {
                let mut register = result;
                // The fields are copied out of it. Those that hold nothing are paid for as code.
                let holders = values.iter().filter(|(_, it)| !matches!(it, Value::Struct(_)));
                self.budget.spend(holders.map(|(_, value)| weight(value) - 1).sum());
                for ((_, value), field) in values.iter().zip(&self.registry[*id].fields) {
                    bpvm_model::with_stack(|| {
                        self.constant(&Arc::new(value.clone()), &field.ty, register)
                    });
                    register = register.plus(self.registry.width(&field.ty));
                }
                return;
            }
            (Value::None | Value::Struct(_), _) => true,
            (Value::String(text), _) => text.is_empty(),
            (Value::Array(items) | Value::Set(items), _) => items.is_empty(),
            (Value::Map(entries), _) => entries.is_empty(),
            _ => false,
        };
        // An enum's entry may be going into an int's register.
        let value = match (&**value, ty, self.code.registers.get(result.index())) {
            (Value::Enum(entry), Type::Enum(id), Some(Type::Int)) => {
                Arc::new(Value::Int(self.registry[*id].number(entry)))
            }
            _ => value.clone(),
        };
        self.emit(if is_zero {
            Instruction::Clear { result }
        } else {
            Instruction::Constant { result, value }
        });
    }

    /// An optional, or an entry of an enum with data. The slots that it does not use are cleared.
    fn sum_constant(&mut self, value: &Arc<Value>, ty: &Type, result: Register) {
        let registry = self.registry;
        let mut used = 0..0;
        if let Some(inner) = registry.inside_optional(ty).filter(|_| **value != Value::None) {
            self.constant(&Arc::new(Value::Bool(true)), &Type::Bool, result);
            return self.constant(value, inner, result.plus(1));
        }
        let entry =
            registry.enum_of(ty).and_then(|id| Some((id, registry.entry_of(id, value).ok()?)));
        if let Some((id, (number, fields))) = entry {
            let name = registry[id].name_of(number).cloned().unwrap_or_default();
            self.constant(&Arc::new(Value::Enum(name)), &Type::Enum(id), result);
            if let Some(payload) = registry.payload(id, number) {
                let ty = Type::Struct(payload.id);
                self.constant(
                    &Arc::new(Value::Struct(fields.to_vec())),
                    &ty,
                    result.plus(payload.offset),
                );
                used = payload.offset..payload.offset + registry.width(&ty);
            }
        }
        for slot in
            (usize::from(entry.is_some())..registry.width(ty)).filter(|slot| !used.contains(slot))
        {
            self.emit(Instruction::Clear { result: result.plus(slot) });
        }
    }

    fn parts(&mut self, pieces: &[Piece]) -> Box<[Part]> {
        let values = pieces.iter().filter_map(|piece| {
            if let Piece::Value(value, _) = piece { Some(value) } else { None }
        });
        let mut registers = self.values(values).into_iter();
        let mut part = |piece: &Piece| match piece {
            Piece::Text(text) => Some(Part::Text(text.as_str().into())),
            Piece::Value(value, format) => {
                let register = registers.next()?;
                let part = format.decimals.map_or_else(
                    || Part::Value(register, value.ty.clone()),
                    |it| Part::Decimals(register, it),
                );
                Some(match format.padding {
                    Some(padding) => Part::Padded(part.into(), padding),
                    None => part,
                })
            }
        };
        pieces.iter().filter_map(&mut part).collect()
    }

    fn chain(&mut self, first: &Expression, links: &[Link], result: Register) {
        // A constant goes to the right, where it needs no register.
        let commuted = links[0].right.as_ref().filter(|_| {
            let commutes = match links[0].operation {
                Arithmetic::Int(operation) => operation.commutes(),
                Arithmetic::Float(operation) => operation.commutes(),
                Arithmetic::Unary(_) => false,
            };
            commutes && first.as_constant().is_some()
        });
        let (start, mut right) = commuted.map_or((first, None), |right| (right, Some(first)));
        let next = right.or(links[0].right.as_ref());
        let mut left = self.value(start, next.is_some_and(|it| it.changes.locals));
        let mut ty = &start.ty;
        let mut is_own = false;
        for (index, link) in links.iter().enumerate() {
            self.pay();
            let target = if index + 1 == links.len() {
                result
            } else if is_own && link.ty == *ty {
                left
            } else {
                self.temporary(&link.ty)
            };
            self.apply_to(link, (left, ty), right.take().or(link.right.as_ref()), target);
            left = target;
            ty = &link.ty;
            is_own = true;
        }
    }

    pub(super) fn apply(
        &mut self,
        link: &Link,
        left: Register,
        left_type: &Type,
        result: Register,
    ) {
        self.apply_to(link, (left, left_type), link.right.as_ref(), result);
    }

    fn apply_to(
        &mut self,
        link: &Link,
        left: (Register, &Type),
        right: Option<&Expression>,
        result: Register,
    ) {
        self.with_temporaries(|emitter| {
            let width = emitter.registry.width(&link.ty);
            let constant = right
                .and_then(Expression::as_constant)
                .filter(|value| !matches!(value, Value::Struct(_)));
            let right = right
                .filter(|_| constant.is_none())
                .map(|right| (emitter.value(right, false), &right.ty));
            // A number beside a vector is used for each component, so it must outlast the first.
            let mut stepper = |(register, ty): (Register, &Type)| match ty {
                Type::Struct(_) => (register, 1),
                _ if width > 1
                    && (result.index()..result.index() + width).contains(&register.index()) =>
                {
                    (emitter.copied(register, ty), 0)
                }
                _ => (register, 0),
            };
            let (left, left_step) = stepper(left);
            let (right, right_step) = right.map_or((Register(0), 0), stepper);
            emitter.at(link.span);
            for slot in 0..width {
                let result = result.plus(slot);
                let left = left.plus(slot * left_step);
                let right = right.plus(slot * right_step);
                emitter.emit(match link.operation {
                    Arithmetic::Int(operation) => Instruction::Int {
                        operation,
                        result,
                        left,
                        right: operand(constant, right),
                    },
                    Arithmetic::Float(operation) => Instruction::Float {
                        operation,
                        result,
                        left,
                        right: operand(constant, right),
                    },
                    Arithmetic::Unary(operation) => {
                        Instruction::Unary { operation, result, source: left }
                    }
                });
            }
        });
    }
}

fn operand<T: FromValue>(constant: Option<&Value>, register: Register) -> Operand<T> {
    constant
        .and_then(|value| value.to().ok())
        .map_or(Operand::Register(register), Operand::Constant)
}
