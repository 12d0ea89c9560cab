//! Checks operators, and folds them over constants.
//!
//! Folding uses the very functions that the interpreter does, so a constant cannot differ from the
//! same sum at run time.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, FloatOperation, IntOperation, UnaryOperation};
use bpvm_model::types::Type;
use foldhash::{HashMap, HashSet};

use super::Checker;
use super::convert::MAY_BE_NONE;
use super::lowering::logical;
use super::optionals::is_bare_none;
use super::types::all;
use crate::budget::weight;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::Format;
use crate::ir::{self, Arithmetic, Changes, Kind, Link, Piece};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Operator, OperatorKind, UnaryOperator};

fn operations(kind: OperatorKind) -> Option<(IntOperation, Option<FloatOperation>)> {
    Some(match kind {
        OperatorKind::Add => (IntOperation::Add, Some(FloatOperation::Add)),
        OperatorKind::Subtract => (IntOperation::Subtract, Some(FloatOperation::Subtract)),
        OperatorKind::Multiply => (IntOperation::Multiply, Some(FloatOperation::Multiply)),
        OperatorKind::Divide => (IntOperation::Divide, Some(FloatOperation::Divide)),
        OperatorKind::Remainder => (IntOperation::Remainder, Some(FloatOperation::Remainder)),
        OperatorKind::ShiftLeft => (IntOperation::ShiftLeft, None),
        OperatorKind::ShiftRight => (IntOperation::ShiftRight, None),
        OperatorKind::BitAnd => (IntOperation::And, None),
        OperatorKind::BitXor => (IntOperation::Xor, None),
        OperatorKind::BitOr => (IntOperation::Or, None),
        _ => return None,
    })
}

fn comparison(kind: OperatorKind) -> Option<Comparison> {
    Some(match kind {
        OperatorKind::Equal | OperatorKind::NotEqual => Comparison::Equal,
        OperatorKind::Less => Comparison::Less,
        OperatorKind::LessOrEqual => Comparison::LessOrEqual,
        OperatorKind::Greater => Comparison::Greater,
        OperatorKind::GreaterOrEqual => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

/// `None` for a division by zero. A vector is folded component by component.
fn fold(operation: Arithmetic, left: &Value, right: Option<&Value>) -> Option<Value> {
    let component = |value: &Value, index: usize| {
        if let Value::Struct(fields) = value { fields[index].1.clone() } else { value.clone() }
    };
    Some(match (operation, left, right) {
        (_, Value::Struct(fields), _) | (_, _, Some(Value::Struct(fields))) => {
            let folded = fields.iter().enumerate().map(|(index, (name, _))| {
                Some((
                    name.clone(),
                    fold(
                        operation,
                        &component(left, index),
                        right.map(|it| component(it, index)).as_ref(),
                    )?,
                ))
            });
            Value::Struct(folded.collect::<Option<_>>()?)
        }
        (Arithmetic::Int(operation), Value::Int(left), Some(Value::Int(right))) => {
            Value::Int(operation.apply(*left, *right)?)
        }
        (Arithmetic::Float(operation), Value::Float(left), Some(Value::Float(right))) => {
            Value::Float(operation.apply(*left, *right))
        }
        (Arithmetic::Unary(operation), Value::Int(_) | Value::Float(_), None) => {
            let bits = operation.apply(if let Value::Int(int) = left {
                *int as u64
            } else {
                left.to::<f64>().ok()?.to_bits()
            });
            if operation.types().1 == Type::Int {
                Value::Int(bits as i64)
            } else {
                Value::Float(f64::from_bits(bits))
            }
        }
        _ => return None,
    })
}

/// A map's key, which holds no float and no container.
#[derive(PartialEq)]
pub(super) struct Key<'a>(pub &'a Value);

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.0 {
            Value::Bool(value) => value.hash(hasher),
            Value::Int(value) => value.hash(hasher),
            Value::String(text) => text.hash(hasher),
            Value::Name(name) | Value::Enum(name) => name.hash(hasher),
            Value::Class(class) => class.hash(hasher),
            Value::Struct(fields) | Value::Variant(_, fields) => {
                for (_, value) in fields {
                    Key(value).hash(hasher);
                }
            }
            _ => {}
        }
    }
}

#[derive(PartialEq)]
pub(super) struct OwnedKey(pub Arc<Value>);

impl Eq for OwnedKey {}

impl Hash for OwnedKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Key(&self.0).hash(hasher);
    }
}

/// Whether two constants of one type are equal. Of a repeated key, the last counts.
fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| equal(a, b))
        }
        (Value::Struct(left), Value::Struct(right)) => {
            left.iter().zip(right).all(|(a, b)| equal(&a.1, &b.1))
        }
        (Value::Variant(entry, left), Value::Variant(other, right)) => {
            entry == other && left.iter().zip(right).all(|(a, b)| equal(&a.1, &b.1))
        }
        (Value::Set(left), Value::Set(right)) => {
            HashSet::from_iter(left.iter().map(Key)) == right.iter().map(Key).collect()
        }
        (Value::Map(left), Value::Map(right)) => {
            let [left, right] = [left, right]
                .map(|map| HashMap::from_iter(map.iter().map(|(key, value)| (Key(key), value))));
            left.len() == right.len()
                && left.iter().all(|(key, ours)| right.get(key).is_some_and(|it| equal(ours, it)))
        }
        _ => left == right,
    }
}

pub(super) fn not(operand: ir::Expression) -> ir::Expression {
    match operand.as_constant() {
        Some(Value::Bool(value)) => {
            ir::Expression::constant(Value::Bool(!value), Type::Bool, operand.span)
        }
        _ => operand.wrapped(Type::Bool, Kind::Not),
    }
}

impl Checker<'_> {
    /// Folds the link, or adds it to the left side's chain.
    pub(super) fn link(&self, left: ir::Expression, link: Link) -> ir::Expression {
        let right = link.right.as_ref().map(ir::Expression::as_constant);
        if let (Some(value), None | Some(Some(_))) = (left.as_constant(), right)
            && let Some(folded) = fold(link.operation, value, right.flatten())
        {
            return ir::Expression::constant(folded, link.ty, left.span);
        }
        let ty = link.ty.clone();
        let span = left.span;
        let changes = left.changes.and(Changes::of(&link.right));
        let kind = match left.kind {
            Kind::Chain(first, mut links) => {
                links.push(link);
                Kind::Chain(first, links)
            }
            _ => Kind::Chain(Box::new(left), vec![link]),
        };
        ir::Expression { changes, ..ir::Expression::new(kind, ty, span) }
    }

    pub(super) fn apply_unary(
        &self,
        operation: UnaryOperation,
        operand: ir::Expression,
        ty: Type,
    ) -> ir::Expression {
        let span = operand.span;
        self.link(operand, Link { operation: Arithmetic::Unary(operation), right: None, ty, span })
    }

    /// The type of a vector's axes.
    fn axis_of(&self, ty: &Type) -> Option<&Type> {
        match ty {
            Type::Struct(id) if self.registry[*id].is_vector => self.registry[*id].leaves.first(),
            _ => None,
        }
    }

    /// What `+` does on a number or a vector.
    pub(super) fn addition_of(&self, ty: &Type) -> Option<Arithmetic> {
        match self.axis_of(ty).unwrap_or(ty) {
            Type::Int => Some(Arithmetic::Int(IntOperation::Add)),
            Type::Float => Some(Arithmetic::Float(FloatOperation::Add)),
            _ => None,
        }
    }

    pub(super) fn unary(
        &mut self,
        operator: UnaryOperator,
        operand: ExpressionId,
        span: Span,
    ) -> Checked<ir::Expression> {
        let operation = match (operator, &self.tree[operand].kind) {
            (UnaryOperator::Negate, Expression::Int(digits)) => {
                return self.int_literal(digits, true, span);
            }
            (UnaryOperator::Not, _) => return self.typed(operand, &Type::Bool).map(not),
            (UnaryOperator::Complement, _) => UnaryOperation::Complement,
            (UnaryOperator::Negate, _) => UnaryOperation::NegateInt,
        };
        let operand = self.value(operand, None)?;
        let ty = operand.ty.clone();
        match operator {
            _ if ty == Type::Int => Ok(self.apply_unary(operation, operand, ty)),
            UnaryOperator::Negate if self.axis_of(&ty) == Some(&Type::Int) => {
                Ok(self.apply_unary(operation, operand, ty))
            }
            UnaryOperator::Negate if ty == Type::Float || self.axis_of(&ty).is_some() => {
                Ok(self.apply_unary(UnaryOperation::NegateFloat, operand, ty))
            }
            _ => self.fail(mistake!(
                span,
                "`{}` cannot be used on `{}`",
                &self.files.text(span)[..1],
                self.show(&ty)
            )),
        }
    }

    pub(super) fn chain(
        &mut self,
        first: ExpressionId,
        rest: &[(Operator, ExpressionId)],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let (operator, second) = rest[0];
        let operands = || [first].into_iter().chain(rest.iter().map(|(_, operand)| *operand));
        let combined = match (operator.kind, comparison(operator.kind), rest.get(1)) {
            (OperatorKind::And | OperatorKind::Or, ..) => {
                let operands = all(operands().map(|operand| self.typed(operand, &Type::Bool)))?;
                logical(operator.kind == OperatorKind::And, operands, span)
            }
            (OperatorKind::OrElse, ..) => {
                self.or_else(&operands().collect::<Vec<_>>(), hint, span)?
            }
            (_, Some(_), Some((again, _))) => {
                return self.fail(
                    mistake!(again.span, "comparisons cannot be chained")
                        .hint("write `A < B && B < C`"),
                );
            }
            (_, Some(comparison), None) => self.compare(first, operator, comparison, second)?,
            _ => {
                let mut operands =
                    all(operands().map(|operand| self.value(operand, None)))?.into_iter();
                let first = operands.next().ok_or(Reported)?;
                rest.iter().zip(operands).try_fold(first, |left, ((operator, _), right)| {
                    self.arithmetic(left, *operator, right)
                })?
            }
        };
        Ok(ir::Expression { span, ..combined })
    }

    pub(super) fn arithmetic(
        &mut self,
        left: ir::Expression,
        operator: Operator,
        right: ir::Expression,
    ) -> Checked<ir::Expression> {
        use OperatorKind::{Add, Divide, Multiply, Subtract};
        let (int_operation, float_operation) = operations(operator.kind).ok_or(Reported)?;
        let is_number = |ty: &Type| matches!(ty, Type::Int | Type::Float);
        let (operation, ty) =
            match (&left.ty, &right.ty, operator.kind, float_operation.map(Arithmetic::Float)) {
                (Type::String, Type::String, Add, _) => {
                    return self.join(left, Piece::Value(right, Format::PLAIN));
                }
                (Type::Int, Type::Int, ..) => (Arithmetic::Int(int_operation), Type::Int),
                (a, b, _, Some(operation)) if is_number(a) && is_number(b) => {
                    (operation, Type::Float)
                }
                (vector, other, Add | Subtract | Multiply, Some(operation))
                    if let Some(axis) = self.axis_of(vector)
                        && vector == other =>
                {
                    (
                        if *axis == Type::Int { Arithmetic::Int(int_operation) } else { operation },
                        vector.clone(),
                    )
                }
                (vector, Type::Int, Multiply | Divide, _) | (Type::Int, vector, Multiply, _)
                    if self.axis_of(vector) == Some(&Type::Int) =>
                {
                    (Arithmetic::Int(int_operation), vector.clone())
                }
                (vector, number, Multiply | Divide, Some(operation))
                | (number, vector, Multiply, Some(operation))
                    if self.axis_of(vector) == Some(&Type::Float) && is_number(number) =>
                {
                    (operation, vector.clone())
                }
                _ => return self.wrong_operands(operator, &left.ty, &right.ty),
            };
        let widen = |operand: ir::Expression| match operand.ty {
            Type::Int if matches!(operation, Arithmetic::Float(_)) => {
                self.apply_unary(UnaryOperation::ToFloat, operand, Type::Float)
            }
            _ => operand,
        };
        let left = widen(left);
        let right = widen(right);
        let must_fold =
            self.scope.is_constant() && left.as_constant().and(right.as_constant()).is_some();
        let combined =
            self.link(left, Link { operation, right: Some(right), ty, span: operator.span });
        if must_fold && combined.as_constant().is_none() {
            return self.fail(mistake!(operator.span, "this constant divides by zero"));
        }
        Ok(combined)
    }

    fn wrong_operands<T>(&mut self, operator: Operator, left: &Type, right: &Type) -> Checked<T> {
        let sign = self.files.text(operator.span);
        let mistake = mistake!(
            operator.span,
            "`{sign}` cannot be used on `{}` and `{}`",
            self.show(left),
            self.show(right)
        );
        let is_optional = |ty| self.registry.inside_optional(ty).is_some();
        let is_equality = matches!(operator.kind, OperatorKind::Equal | OperatorKind::NotEqual);
        self.fail(match (left, right, operator.kind) {
            _ if !is_equality && (is_optional(left) || is_optional(right)) => {
                mistake.hint(MAY_BE_NONE)
            }
            (Type::String, _, OperatorKind::Add) | (_, Type::String, OperatorKind::Add) => {
                mistake.hint("put the value in the string: `\"{…}\"`")
            }
            (Type::Bool, Type::Bool, OperatorKind::BitAnd | OperatorKind::BitOr) => {
                mistake.hint("for bools, write `&&` or `||`")
            }
            (Type::Array(_), _, OperatorKind::Add) => mistake.hint("use `.Add(…)` or `.Append(…)`"),
            (Type::Enum(_), ..) | (_, Type::Enum(_), _) => {
                mistake.hint("an enum becomes a number with `as int`")
            }
            (Type::String, Type::Name, _) | (Type::Name, Type::String, _) => {
                mistake.hint("turn the string into a name with `ToName(…)`")
            }
            _ => mistake,
        })
    }

    /// Two operands for a comparison, converted to one type; or their types, if they have none.
    pub(super) fn comparable(
        &mut self,
        left: ExpressionId,
        right: ExpressionId,
    ) -> Checked<Result<[ir::Expression; 2], [Type; 2]>> {
        // A literal takes its type from the other side.
        let is_swapped =
            self.has_no_type_alone(left) || self.takes_a_hint(left) && !self.takes_a_hint(right);
        let ids = if is_swapped { [right, left] } else { [left, right] };
        let Ok(first) = self.value(ids[0], None) else { return self.skim([ids[1]]) };
        self.note_scope(self.tree[ids[1]].span, Some(&first.ty));
        let second = self.value(ids[1], self.takes_a_hint(ids[1]).then_some(&first.ty))?;
        // What cannot be `none` is not compared with it, since the answer would always be the same.
        let ty = if is_bare_none(&second) {
            first.ty.clone()
        } else {
            self.common_type(first.ty.clone(), &second)
        };
        let mut operands = [first, second];
        operands.rotate_left(usize::from(is_swapped));
        if !operands.iter().all(|operand| self.converts(operand, &ty)) {
            return Ok(Err(operands.map(|operand| operand.ty)));
        }
        let [left, right] = operands.map(|operand| {
            let span = operand.span;
            self.convert(operand, &ty, span)
        });
        Ok(Ok([left?, right?]))
    }

    fn is_written_none(&self, id: ExpressionId) -> bool {
        matches!(self.tree[id].kind, Expression::None)
    }

    fn compared_with_none<T>(&mut self, operator: Operator, ty: &Type) -> Checked<T> {
        let mistake = mistake!(operator.span, "`{}` cannot be compared with `none`", self.show(ty));
        self.fail(match ty {
            Type::Int => mistake.hint("only an `int?` may be `none`; an array's `Find` gives -1"),
            _ => mistake,
        })
    }

    /// Whether the result of `IndexBy` is compared with what `Find` gives for no item.
    fn is_missing_index(&self, left: ExpressionId, right: &ir::Expression) -> bool {
        let Expression::Call(callee, _) = self.tree[left].kind else { return false };
        self.registry.inside_optional(&right.ty).is_some()
            && right.as_constant() == Some(&Value::Int(-1))
            && matches!(self.tree[callee].kind, Expression::Member(_, name) if name.text == "IndexBy")
    }

    fn compare(
        &mut self,
        left: ExpressionId,
        operator: Operator,
        comparison: Comparison,
        right: ExpressionId,
    ) -> Checked<ir::Expression> {
        let written = left;
        let [left, right] = match self.comparable(left, right)? {
            Ok(operands) => operands,
            Err([ty, _]) if self.is_written_none(right) => {
                return self.compared_with_none(operator, &ty);
            }
            Err([_, ty]) if self.is_written_none(left) => {
                return self.compared_with_none(operator, &ty);
            }
            Err([left, right]) => return self.wrong_operands(operator, &left, &right),
        };
        if self.is_missing_index(written, &right) {
            let mistake = mistake!(operator.span, "`IndexBy` never gives -1");
            self.diagnostics.warn(mistake.hint("it gives `none` if there is no such item"));
        }
        // A weak reference is `none` once its object is gone, as it prints.
        let [left, right] = match left.ty {
            Type::Weak(class) if left.as_constant().is_some() != right.as_constant().is_some() => {
                [left, right].map(|weak| match weak.as_constant() {
                    Some(_) => ir::Expression { ty: Type::Object(class), ..weak },
                    None => weak.converted(ir::Conversion::Strengthen, Type::Object(class)),
                })
            }
            _ => [left, right],
        };
        let has_order = matches!(left.ty, Type::Int | Type::Float | Type::String | Type::Enum(_));
        if comparison != Comparison::Equal && !has_order {
            return self.wrong_operands(operator, &left.ty, &right.ty);
        }
        let folded = match (left.as_constant(), right.as_constant()) {
            (Some(Value::Int(left)), Some(Value::Int(right))) => {
                Some(comparison.holds(left, right))
            }
            (Some(Value::Float(left)), Some(Value::Float(right))) => {
                Some(comparison.holds(left, right))
            }
            (Some(Value::String(left)), Some(Value::String(right))) => {
                Some(comparison.holds(left, right))
            }
            (Some(Value::Enum(a)), Some(Value::Enum(b))) if let Type::Enum(id) = left.ty => {
                Some(comparison.holds(self.registry[id].number(a), self.registry[id].number(b)))
            }
            // Large containers compare faster at run time, so only a constant waits for this.
            (Some(a), Some(b)) if self.scope.is_constant() || left.ty.is_scalar() => {
                self.spend(|| weight(a) + weight(b) - 2, operator.span)?;
                Some(equal(a, b))
            }
            _ => None,
        };
        let outcome = match folded {
            Some(value) => ir::Expression::constant(Value::Bool(value), Type::Bool, operator.span),
            None if let Some(test) =
                [(&left, &right), (&right, &left)].into_iter().find_map(|(value, constant)| {
                    self.equals_optional(value, constant)
                        .or_else(|| self.equals_entry(value, constant))
                }) =>
            {
                test
            }
            None => ir::Expression::new(
                Kind::Compare(comparison, left.into(), right.into()),
                Type::Bool,
                operator.span,
            ),
        };
        Ok(if operator.kind == OperatorKind::NotEqual { not(outcome) } else { outcome })
    }
}
