//! Describes each wait, so that code which is waiting can go on in an edited function.
//!
//! Positions in the code change with any edit. So a wait is known by what it awaits, and by hashes
//! of the text around it.

use bpvm_model::Name;
use bpvm_model::bytecode::{KeptValue, Register, WaitLandmarks, WaitPoint};
use bpvm_model::types::Type;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Emitter;
use super::resumption::WaitSite;
use super::scopes::Cleanup;
use crate::ir::{Awaited, Kind};
use crate::source::{File, Span};
use crate::syntax::lexer::{Lexer, Token};

/// A value that has registers at a wait. A temporary has an empty name.
pub(super) type Held = (Name, Register, Type);

/// A function's text, cut at each `;` and each brace of a block. So the head of an `if`, a loop or
/// an arm is a statement of its own.
#[derive(Default)]
pub(crate) struct Statements {
    starts: Vec<u32>,
    /// Of their tokens, so that spacing and comments do not count.
    pub hashes: Vec<u64>,
}

impl Statements {
    /// Those from the first `{` in a stretch of a file.
    pub fn of(file: &File<'_>, Span { start, end }: Span) -> Self {
        let text = |start: u32, end: u32| {
            &file.text[(start - file.start) as usize..(end - file.start) as usize]
        };
        let mut lexer = Lexer::new(text(start, end), start);
        let tokens = lexer.with_values_marked();
        let mut statements = Self::default();
        let mut is_open = false;
        for (start, token, end) in tokens.skip_while(|(_, token, _)| *token != Token::OpenCurly) {
            match token {
                Token::Semicolon | Token::OpenCurly | Token::CloseCurly => is_open = false,
                // These do nothing by themselves.
                Token::Else | Token::Select | Token::Defer | Token::Default => {}
                _ => {
                    if !is_open {
                        statements.starts.push(start);
                        statements.hashes.push(0);
                        is_open = true;
                    }
                    if let Some(hash) = statements.hashes.last_mut() {
                        *hash = xxh3_64_with_seed(text(start, end).as_bytes(), *hash);
                    }
                }
            }
        }
        statements
    }

    /// The position of the one that holds an offset.
    pub fn at(&self, offset: u32) -> usize {
        self.starts.partition_point(|start| *start <= offset).saturating_sub(1)
    }
}

impl Emitter<'_> {
    pub(super) fn awaited_name(&self, awaited: &Awaited) -> &str {
        match awaited {
            Awaited::Call(call) if let Kind::Call(function, ..) = call.kind => {
                &self.registry[function].info.name
            }
            Awaited::Dispatcher(_, dispatcher) => &self.registry[*dispatcher].field.info.name,
            Awaited::Call(_) => "a delegate",
            _ => "a task",
        }
    }

    /// In the order in which they got their registers.
    pub(super) fn held_values(&self) -> Vec<Held> {
        let names = self.cleanups.iter().filter_map(|cleanup| match cleanup {
            Cleanup::Local { id: Some(id), register, .. } => {
                Some((*register, &self.body.locals[id.0].name))
            }
            _ => None,
        });
        let names: HashMap<_, _> = names.collect();
        let unnamed = Name::default();
        let held = |(register, ty): &(Register, Type)| {
            (names.get(register).copied().unwrap_or(&unnamed).clone(), *register, ty.clone())
        };
        self.allocated.iter().map(held).collect()
    }

    /// `saved` is what the wait keeps, and `read` what of that the code after it needs.
    pub(super) fn wait_point(
        &self,
        number: usize,
        saved: &[Register],
        read: &FixedBitSet,
        statements: &Statements,
    ) -> WaitPoint {
        let WaitSite { span: Span { start, end }, arms, awaited, held, .. } = &self.waits[number];
        let before = number.checked_sub(1).map_or(self.body.name.end, |it| self.waits[it].span.end);
        let after = self.waits.get(number + 1).map_or(self.body.end.start, |it| it.span.start);
        let mut unexplained: foldhash::HashSet<_> = saved.iter().copied().collect();
        let mut values = Vec::new();
        let strays =
            saved.iter().map(|it| (Name::default(), *it, self.code.registers[it.index()].clone()));
        for (name, register, ty) in held.iter().cloned().chain(strays) {
            let parts = || (0..self.registry.width(&ty)).map(|part| register.plus(part));
            if parts().filter(|part| unexplained.remove(part)).count() > 0 {
                values.push(KeptValue {
                    name,
                    register,
                    is_read: parts().any(|it| read[it.index()]),
                    ty,
                });
            }
        }
        let stretches = [(before.min(*start), *end), (*start, after.max(*end)), (*start, *end)];
        let landmarks = WaitLandmarks {
            awaited: awaited.clone(),
            likeness: stretches.map(|(start, end)| hash_text(self.file, start, end)),
            statements: arms.iter().map(|arm| statements.at(arm.start)).collect(),
        };
        WaitPoint { landmarks, values }
    }
}

/// Of the text between two offsets, without its spacing.
pub(crate) fn hash_text(file: &File<'_>, start: u32, end: u32) -> u64 {
    let text = &file.text[(start - file.start) as usize..(end - file.start) as usize];
    xxh3_64(&Vec::from_iter(text.bytes().filter(|byte| !byte.is_ascii_whitespace())))
}
