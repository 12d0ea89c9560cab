//! Turns `Text = Text + More` into `Text += More`, which does not copy what is there.
//!
//! People build text that way in loops, where a copy in each pass would take quadratic time.

use bpvm_model::Value;
use bpvm_model::registry::Storage;
use bpvm_model::types::Type;

use super::Checker;
use crate::ir::Format;
use crate::ir::{self, Changes, Kind, Piece};

impl Checker<'_> {
    pub(super) fn assign_or_append(
        &self,
        target: ir::Expression,
        mut value: ir::Expression,
    ) -> ir::Statement {
        let pieces = match &mut value.kind {
            Kind::Format(pieces) if target.ty == Type::String && pieces.len() > 1 => pieces,
            _ => return ir::Statement::Assign { target, value },
        };
        if !matches!(&pieces[0], Piece::Value(first, Format::PLAIN) if self.is_same_place(first, &target))
        {
            return ir::Statement::Assign { target, value };
        }
        pieces.remove(0);
        let is_one_string =
            matches!(&pieces[..], [Piece::Value(it, ir::Format::PLAIN)] if it.ty == Type::String);
        let mut text = match pieces.pop_if(|_| is_one_string) {
            Some(Piece::Value(text, _)) => text,
            _ => value,
        };
        // If the place is not there, that fault has to come before any in the rest. Where the rest
        // may change the place, the old text is read first.
        if self.can_be_missing(&target) {
            text.changes = Changes { locals: true, objects: true };
        }
        ir::Statement::Append { target, text }
    }

    /// Whether two paths lead to one place, and run no code on the way.
    fn is_same_place(&self, left: &ir::Expression, right: &ir::Expression) -> bool {
        bpvm_model::with_stack(|| match (&left.kind, &right.kind) {
            (Kind::Local(left), Kind::Local(right)) => left == right,
            (Kind::Constant(left), Kind::Constant(right)) => {
                matches!(**left, Value::Int(_) | Value::String(_) | Value::Name(_) | Value::Enum(_))
                    && left == right
            }
            (Kind::Field(left, field), Kind::Field(right, other)) => {
                field == other && self.is_same_place(left, right)
            }
            (Kind::Property(left, property), Kind::Property(right, other)) => {
                property == other
                    && !matches!(self.registry[*property].storage, Storage::Accessor { .. })
                    && self.is_same_place(left, right)
            }
            (Kind::Element(left, index), Kind::Element(right, other)) => {
                self.is_same_place(left, right) && self.is_same_place(index, other)
            }
            _ => false,
        })
    }

    fn can_be_missing(&self, place: &ir::Expression) -> bool {
        match &place.kind {
            Kind::Local(_) => false,
            Kind::Field(base, _) => self.can_be_missing(base),
            Kind::Property(object, _) => {
                let is_self = matches!(object.kind, Kind::Local(super::scope::Scope::SELF));
                !(is_self && self.scope.has_self)
            }
            _ => true,
        }
    }
}
