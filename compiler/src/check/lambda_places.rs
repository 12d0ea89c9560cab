//! Gives each lambda what snapshots and reloads know it by.
//!
//! A lambda has no name, and its line changes with any edit above it. So it is known by the declaration that
//! it stands in, and by hashes of its text and of the text beside it.

use std::sync::Arc;

use bpvm_model::Name;
use bpvm_model::bytecode::WaitLandmarks;
use bpvm_model::registry::Lambda;
use bpvm_model::types::FunctionId;
use foldhash::HashMap;

use super::Checker;
use crate::emit::{Statements, hash_text};
use crate::source::Span;
use crate::syntax::tree::{Declaration, DeclarationKind};

/// How much of its line, on each side, tells a lambda from others with the same text.
const BYTES_BESIDE: usize = 200;

#[derive(Default)]
pub(super) struct LambdaPlaces {
    /// The statements of each declaration that has lambdas, by where that begins.
    statements: HashMap<u32, (Statements, Arc<[u64]>)>,
    /// How many lambdas there are so far with each declaration's name and each text.
    counts: HashMap<(Name, u64), usize>,
}

/// The declaration that an offset is in, and where the next one begins.
fn around<'d, 's>(
    declarations: &'d [Declaration<'s>],
    offset: u32,
) -> Option<(&'d Declaration<'s>, u32)> {
    let after = declarations.partition_point(|it| it.start <= offset);
    Some((
        declarations[..after].last()?,
        declarations.get(after).map_or(u32::MAX, |next| next.start),
    ))
}

impl Checker<'_> {
    /// The name of the innermost declaration around an offset, and its text after that name.
    fn declaration_around(&self, offset: u32) -> Option<(Name, Span)> {
        let (item, end) = around(&self.tree.items, offset)?;
        let file = self.files.at(item.name.span);
        let end = end.min(file.start + file.text.len() as u32);
        let name = self.name_in_module(item.name);
        let part = match &item.kind {
            DeclarationKind::Enum(entries, functions) => {
                around(functions, offset).or_else(|| around(entries, offset))
            }
            DeclarationKind::Struct(members) | DeclarationKind::Class { members, .. } => {
                around(members, offset)
            }
            _ => None,
        };
        Some(match part {
            Some((part, next)) => (
                format!("{name}.{}", part.name.text).into(),
                Span::new(part.name.span.end, next.min(end)),
            ),
            None => (name, Span::new(item.name.span.end, end)),
        })
    }

    pub(super) fn place_lambda(&mut self, id: FunctionId, span: Span, copies: usize) {
        let (within, text) = self.declaration_around(span.start).unwrap_or((Name::default(), span));
        let file = self.files.at(span);
        let (statements, hashes) =
            self.lambda_places.statements.entry(text.start).or_insert_with(|| {
                let statements = Statements::of(file, text);
                let hashes = statements.hashes.as_slice().into();
                (statements, hashes)
            });
        let before = &file.text[..(span.start - file.start) as usize];
        let before = before[before.ceil_char_boundary(before.len().saturating_sub(BYTES_BESIDE))..]
            .rsplit('\n')
            .next()
            .unwrap_or_default();
        let after = &file.text[(span.end - file.start) as usize..];
        let after =
            after[..after.floor_char_boundary(BYTES_BESIDE)].split('\n').next().unwrap_or_default();
        let own = hash_text(file, span.start, span.end);
        let likeness = [
            hash_text(file, span.start - before.len() as u32, span.end),
            hash_text(file, span.start, span.end + after.len() as u32),
            own,
        ];
        let ty = self.registry[id].delegate_type(copies).map(|ty| self.registry.type_name(&ty));
        let landmarks = WaitLandmarks {
            awaited: ty.unwrap_or_default().into(),
            likeness,
            statements: vec![statements.at(span.start)],
        };
        let count = self.lambda_places.counts.entry((within.clone(), own)).or_default();
        let key = loop {
            *count += 1;
            let key = format!("lambda in {within} {}{own:x}-{count}", Lambda::MARK);
            // The tests of an earlier load have the same name as this one's.
            if self.registry.lambda_with_key(&key).is_none() {
                break key.into();
            }
        };
        self.registry.describe_lambda(
            id,
            Lambda { within, key, copies, landmarks, statement_hashes: hashes.clone() },
        );
    }
}
