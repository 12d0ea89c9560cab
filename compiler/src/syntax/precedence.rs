//! Grouping a row of operands and binary operators by how tightly each binds.
//!
//! The grammar gives a flat row, because a rule for each level would cost every operand a reduction
//! for each.

use std::iter::Peekable;
use std::vec;

use super::tree::{Expression, ExpressionId, Operator, OperatorKind, Tree};

type Row = Peekable<vec::IntoIter<(Operator, ExpressionId)>>;

impl OperatorKind {
    /// Higher binds tighter.
    pub fn precedence(self) -> u8 {
        use OperatorKind::*;
        match self {
            Or => 0,
            And => 1,
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => 2,
            OrElse => 3,
            BitOr => 4,
            BitXor => 5,
            BitAnd => 6,
            ShiftLeft | ShiftRight => 7,
            Add | Subtract => 8,
            Multiply | Divide | Remainder => 9,
        }
    }
}

impl Tree<'_> {
    /// Makes a chain of each run of operators that have one precedence.
    pub(super) fn group(
        &mut self,
        first: ExpressionId,
        rest: Vec<(Operator, ExpressionId)>,
    ) -> ExpressionId {
        self.take_from(&mut rest.into_iter().peekable(), first, 0)
    }

    /// Extends `first` by all that binds at least so tightly. Each recursion is a level tighter.
    fn take_from(&mut self, row: &mut Row, mut first: ExpressionId, loosest: u8) -> ExpressionId {
        let next_level = |row: &mut Row| row.peek().map(|(it, _)| it.kind.precedence());
        while let Some(level) = next_level(row).filter(|level| *level >= loosest) {
            let mut links = Vec::new();
            let mut last = first;
            while let Some((operator, operand)) = row.next_if(|it| it.0.kind.precedence() == level)
            {
                last = self.take_from(row, operand, level + 1);
                links.push((operator, last));
            }
            let start = self[first].span.start;
            let end = self[last].span.end;
            first = self.expression(start, Expression::Chain(first, links), end);
        }
        first
    }
}
