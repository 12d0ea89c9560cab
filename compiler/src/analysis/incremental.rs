//! After an edit inside one body, parsing and checking only that body.
//!
//! All else is taken from the last version that had no syntax errors, and is moved by the length of the edit.

use std::rc::Rc;

use super::index::{Body, Index, Symbol};
use super::{Analysis, Pass, Written};
use crate::diagnostic::Diagnostics;
use crate::source::{Files, Span};
use crate::{check, syntax};

/// Each check leaves its lambdas in the registry, so now and then the whole program is checked afresh.
const MOST_CHECKS_IN_A_ROW: usize = 500;

/// How an edit moves offsets.
#[derive(Clone, Copy)]
struct Shift {
    /// The body's block, before the edit.
    block: Span,
    growth: i32,
}

impl Shift {
    fn offset(self, offset: u32) -> u32 {
        if offset >= self.block.end { offset.wrapping_add_signed(self.growth) } else { offset }
    }

    fn span(self, span: Span) -> Span {
        Span::new(self.offset(span.start), self.offset(span.end))
    }

    fn symbol(self, symbol: &Symbol) -> Symbol {
        if let Symbol::Local(offset) = symbol {
            Symbol::Local(self.offset(*offset))
        } else {
            symbol.clone()
        }
    }

    fn keeps(self, offset: u32) -> bool {
        !(self.block.start..self.block.end).contains(&offset)
    }

    /// All of an index but its uses and its bodies, and without what is in the block.
    fn declarations(self, old: &Index) -> Index {
        let mut index = Index::default();
        index.declarations.reserve(old.declarations.len());
        index.declared_at.reserve(old.declared_at.len());
        index.locals.reserve(old.locals.len());
        index.declarations.extend(
            old.declarations
                .iter()
                .filter(|(_, span)| self.keeps(span.start))
                .map(|(symbol, span)| (self.symbol(symbol), self.span(*span))),
        );
        index.declared_at.extend(
            old.declared_at
                .iter()
                .filter(|(at, _)| self.keeps(**at))
                .map(|(at, symbol)| (self.offset(*at), self.symbol(symbol))),
        );
        index.locals.extend(
            old.locals
                .iter()
                .filter(|(at, _)| self.keeps(**at))
                .map(|(at, local)| (self.offset(*at), local.clone())),
        );
        index
    }
}

fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    const CHUNK: usize = 256;
    let whole = left
        .chunks_exact(CHUNK)
        .zip(right.chunks_exact(CHUNK))
        .take_while(|(left, right)| left == right)
        .count()
        * CHUNK;
    whole
        + left[whole..]
            .iter()
            .zip(&right[whole..])
            .take_while(|(left, right)| left == right)
            .count()
}

impl Analysis {
    /// The number of the one body in which the scripts differ from an earlier version's.
    fn edited_body(&self, earlier: &Written) -> Option<(usize, Shift)> {
        let mut changed = earlier
            .scripts
            .iter()
            .zip(&self.scripts)
            .zip(&self.starts)
            .filter(|((old, new), _)| old != new);
        let ((old, new), &start) = changed.next()?;
        if changed.next().is_some()
            || earlier.scripts.len() != self.scripts.len()
            || old.name != new.name
            || old.mod_name != new.mod_name
        {
            return None;
        }
        let [old, new] = [old, new].map(|script| script.text.as_bytes());
        let first = (start + common_prefix(old, new)) as u32;
        let bodies = &earlier.pass.index.bodies;
        // What is typed just before the closing brace may itself begin with one.
        let number =
            bodies.iter().position(|body| body.block.start < first && first <= body.block.end)?;
        let Body { block, stands_alone, .. } = bodies[number];
        let rest = &old[block.end as usize - 1 - start..];
        let keeps_braces = new[block.start as usize + 1 - start..].ends_with(rest);
        let growth = i32::try_from(new.len() as i64 - old.len() as i64).ok()?;
        (keeps_braces && stands_alone).then_some((number, Shift { block, growth }))
    }

    /// `None` if the whole program has to be checked.
    pub(super) fn check_edited_body(&self) -> Option<Rc<Written>> {
        let earlier = self.earlier.as_ref()?;
        if earlier.scripts == self.scripts {
            return Some(earlier.clone());
        }
        let (number, shift) =
            self.edited_body(earlier).filter(|_| earlier.checks_in_a_row < MOST_CHECKS_IN_A_ROW)?;
        let old = &earlier.pass.index;
        let body = old.bodies[number];
        let block = shift.span(body.block);
        let sources = self.sources();
        let files = Files::new(&sources).ok()?;
        let mut own = Diagnostics::default();
        let tree = syntax::parse_declaration(&files, body.start, block, &mut own)?;
        let has_syntax_errors = !own.errors.is_empty();
        let syntax_errors = own.errors.len();

        let mut index = shift.declarations(old);
        let mut registry = earlier.pass.registry.clone();
        registry.load_count = self.base.load_count;
        let registry = check::check_again(
            registry,
            &earlier.pass.findings,
            body.function,
            &files,
            &tree,
            &mut own,
            &mut index,
        );
        if !matches!(index.bodies[..], [checked] if checked.block == block && checked.stands_alone)
        {
            return None;
        }
        index.sort();
        index.uses.retain(|(span, _)| (block.start..block.end).contains(&span.start));
        let [before, after] = [body.block.start, body.block.end]
            .map(|offset| old.uses.partition_point(|(span, _)| span.start < offset));
        let moved = old.uses[after..]
            .iter()
            .map(|(span, symbol)| (shift.span(*span), shift.symbol(symbol)));
        index.uses = old.uses[..before].iter().cloned().chain(index.uses).chain(moved).collect();
        index.bodies = old
            .bodies
            .iter()
            .map(|it| Body { start: shift.offset(it.start), block: shift.span(it.block), ..*it })
            .collect();

        let mistakes = earlier
            .mistakes
            .with_body_replaced(number, own, syntax_errors, |span| shift.span(span))?;
        let pass = Pass { registry, index, findings: earlier.pass.findings.clone() };
        Some(Rc::new(Written {
            checks_in_a_row: earlier.checks_in_a_row + 1,
            ..self.conclude(&files, pass, mistakes, has_syntax_errors)
        }))
    }
}
