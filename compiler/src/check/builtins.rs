//! The functions that become instructions, or whose types no native's signature could express.
//!
//! They are looked for last, so a script's own function of the same name hides one.

use bpvm_model::bytecode::{FloatOperation, IntOperation, UnaryOperation};
use bpvm_model::types::Type;

use super::Checker;
use super::calls::{Called, Site};
use super::types::all;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::Format;
use crate::ir::{self, Arithmetic, Kind, Link, Piece, Question};
use crate::syntax::tree::{Argument, ExpressionId, Passing};

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    /// One operation for an int, and one for a float.
    Numeric(UnaryOperation, UnaryOperation),
    OfFloat(UnaryOperation),
    /// `Min`, `Max` and `Clamp`: each further argument is applied with the next operation.
    Bounded(&'static [(IntOperation, FloatOperation)]),
    IsValid,
    ToString,
    ToName,
    AssertEqual,
}

const MIN: (IntOperation, FloatOperation) = (IntOperation::Min, FloatOperation::Min);
const MAX: (IntOperation, FloatOperation) = (IntOperation::Max, FloatOperation::Max);
const VALUE: &[&str] = &["Value"];

const BUILTINS: &[(&str, &[&str], Builtin)] = &[
    ("Abs", VALUE, Builtin::Numeric(UnaryOperation::AbsInt, UnaryOperation::AbsFloat)),
    ("Sign", VALUE, Builtin::Numeric(UnaryOperation::SignInt, UnaryOperation::SignFloat)),
    ("Floor", VALUE, Builtin::OfFloat(UnaryOperation::Floor)),
    ("Ceil", VALUE, Builtin::OfFloat(UnaryOperation::Ceil)),
    ("Round", VALUE, Builtin::OfFloat(UnaryOperation::Round)),
    ("Trunc", VALUE, Builtin::OfFloat(UnaryOperation::Trunc)),
    ("Sqrt", VALUE, Builtin::OfFloat(UnaryOperation::Sqrt)),
    ("Min", &["A", "B"], Builtin::Bounded(&[MIN])),
    ("Max", &["A", "B"], Builtin::Bounded(&[MAX])),
    ("Clamp", &["Value", "Min", "Max"], Builtin::Bounded(&[MAX, MIN])),
    ("IsValid", &["Object"], Builtin::IsValid),
    ("ToString", VALUE, Builtin::ToString),
    ("ToName", &["Text"], Builtin::ToName),
    ("AssertEqual", &["A", "B"], Builtin::AssertEqual),
];

impl Builtin {
    pub fn named(name: &str) -> Option<(Self, &'static [&'static str])> {
        BUILTINS
            .iter()
            .find(|(other, ..)| *other == name)
            .map(|(_, parameters, builtin)| (*builtin, *parameters))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILTINS.iter().map(|(name, ..)| *name)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn builtin(
        &mut self,
        (builtin, parameters): (Builtin, &[&str]),
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let span = site.name.span;
        let fits = |(argument, parameter): (&Argument<'_>, &&str)| {
            argument.passing == Passing::Value
                && argument.name.is_none_or(|name| name.text == *parameter)
        };
        if site.arguments.len() != parameters.len()
            || !site.arguments.iter().zip(parameters).all(fits)
        {
            self.report(mistake!(
                span,
                "`{0}` is called as `{0}({1})`",
                site.name.text,
                parameters.join(", ")
            ));
            return self.give_up(site);
        }
        let ids: Vec<_> = site.arguments.iter().map(|argument| argument.value).collect();
        let expression = match builtin {
            Builtin::Numeric(of_int, of_float) => {
                let value = self.numbers(&ids)?.pop().ok_or(Reported)?;
                let ty = value.ty.clone();
                self.apply_unary(if ty == Type::Int { of_int } else { of_float }, value, ty)
            }
            Builtin::OfFloat(operation) => match self.numbers(&ids)?.pop().ok_or(Reported)? {
                // An int is whole already, and a float could not hold all of its digits.
                int if int.ty == Type::Int && operation != UnaryOperation::Sqrt => {
                    int.converted(ir::Conversion::Retype, Type::Int)
                }
                number => {
                    let float = self.convert(number, &Type::Float, span)?;
                    self.apply_unary(operation, float, operation.types().1)
                }
            },
            Builtin::Bounded(operations) => {
                let mut numbers = self.numbers(&ids)?.into_iter();
                let first = numbers.next().ok_or(Reported)?;
                numbers.zip(operations).fold(first, |left, (right, (of_int, of_float))| {
                    let ty = left.ty.clone();
                    let operation = if ty == Type::Int {
                        Arithmetic::Int(*of_int)
                    } else {
                        Arithmetic::Float(*of_float)
                    };
                    self.link(left, Link { operation, right: Some(right), ty, span })
                })
            }
            Builtin::IsValid => self.is_valid(ids[0])?,
            Builtin::ToString => {
                let value = self.value(ids[0], None)?;
                self.printed(value)?.converted(ir::Conversion::Retype, Type::String)
            }
            Builtin::ToName => match self.value(ids[0], None)? {
                text if text.ty == Type::Name || text.as_constant().is_some() => self
                    .convert(text, &Type::Name, span)?
                    .converted(ir::Conversion::Retype, Type::Name),
                text => {
                    let text = self.convert(text, &Type::String, self.tree[ids[0]].span)?;
                    text.wrapped(Type::Name, |text| {
                        Kind::Format(vec![Piece::Value(*text, Format::PLAIN)])
                    })
                }
            },
            Builtin::AssertEqual => {
                return match self.comparable(ids[0], ids[1])? {
                    Ok([left, right]) => {
                        Ok(Called::Statement(ir::Statement::AssertEqual(left, right)))
                    }
                    Err([left, right]) => self.mismatch(self.tree[ids[1]].span, &right, &left),
                };
            }
        };
        Ok(Called::Expression(ir::Expression { span, ..expression }))
    }

    /// All ints, or all floats if any is one.
    fn numbers(&mut self, ids: &[ExpressionId]) -> Checked<Vec<ir::Expression>> {
        let values = all(ids.iter().map(|id| self.value(*id, None)))?;
        let ty =
            if values.iter().all(|value| value.ty == Type::Int) { Type::Int } else { Type::Float };
        all(values
            .into_iter()
            .zip(ids)
            .map(|(value, id)| self.convert(value, &ty, self.tree[*id].span)))
    }

    fn is_valid(&mut self, id: ExpressionId) -> Checked<ir::Expression> {
        let reference = match self.value(id, None)? {
            weak @ ir::Expression { ty: Type::Weak(class), .. } => {
                weak.converted(ir::Conversion::Strengthen, Type::Object(class))
            }
            other @ ir::Expression {
                ty: Type::Object(_) | Type::Class(_) | Type::Delegate(_),
                ..
            } => other,
            other if self.registry.inside_optional(&other.ty).is_some() => {
                return self.fail(
                    mistake!(
                        other.span,
                        "`IsValid` takes a reference, not `{}`",
                        self.show(&other.ty)
                    )
                    .hint("compare it with `none`"),
                );
            }
            other => return self.mismatch(self.tree[id].span, &other.ty, &Type::OBJECT),
        };
        Ok(reference.wrapped(Type::Bool, |reference| Kind::Check(Question::IsValid, reference)))
    }
}
