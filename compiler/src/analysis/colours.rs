//! What an editor draws in and between the text: a colour for each word, and the types that are not written.

use std::ops::Range;

use bpvm_model::registry::{FunctionFlags, PropertyFlags};

use super::index::Symbol;
use super::{Analysis, Kind, Pass, Place};
use crate::syntax::lexer::{Lexer, Token};

const BUILT_IN_TYPES: [&str; 10] =
    ["bool", "int", "float", "string", "name", "Array", "Map", "Set", "Weak", "Class"];

/// What a stretch of text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants say it all")]
pub enum Colour {
    Comment,
    Text,
    Number,
    Attribute,
    BuiltInType,
    Parameter,
    Word(Kind),
}

/// The colours of a text, in order. `meaning` gives that of the name at an offset.
pub fn colours(
    text: &str,
    meaning: impl Fn(usize) -> Option<Colour>,
) -> Vec<(Range<usize>, Colour)> {
    let mut found = Vec::new();
    let mut done = 0;
    let mut previous = None;
    for (start, token, end) in
        Lexer::new(text, 0).chain([(text.len() as u32, Token::Error, text.len() as u32)])
    {
        let range = (start as usize).max(done)..(end as usize).max(done);
        // The lexer passes over nothing but space and comments.
        let gap = text[done..range.start].trim_start();
        if gap.starts_with('/') {
            found.push((
                range.start - gap.len()..range.start - gap.len() + gap.trim_end().len(),
                Colour::Comment,
            ));
        }
        let colour = match token {
            Token::At => Some(Colour::Attribute),
            Token::Identifier(_) if previous == Some(Token::At) => Some(Colour::Attribute),
            Token::Identifier(word) => meaning(range.start)
                .or(BUILT_IN_TYPES.contains(&word).then_some(Colour::BuiltInType)),
            Token::Int(_) | Token::Float(_) => Some(Colour::Number),
            Token::Quote | Token::EndQuote | Token::Text(_) | Token::Format(_) => {
                Some(Colour::Text)
            }
            Token::Error => None,
            _ => text[range.clone()]
                .starts_with(char::is_alphabetic)
                .then_some(Colour::Word(Kind::Keyword)),
        };
        done = range.end;
        previous = Some(token);
        found.extend(colour.filter(|_| !range.is_empty()).map(|colour| (range, colour)));
    }
    found
}

impl Pass {
    fn colour(&self, symbol: &Symbol) -> Colour {
        let registry = &self.registry;
        Colour::Word(match symbol {
            Symbol::Parameter(..) => return Colour::Parameter,
            Symbol::Class(id) if registry[*id].is_interface() => Kind::Interface,
            Symbol::Class(_) => Kind::Blueprint,
            Symbol::Struct(_) => Kind::Struct,
            Symbol::Enum(_) => Kind::Enum,
            Symbol::Entry(..) => Kind::Entry,
            Symbol::Constant(_) => Kind::Constant,
            Symbol::Function(id)
                if registry[*id]
                    .flags
                    .intersects(FunctionFlags::GETTER | FunctionFlags::SETTER) =>
            {
                Kind::Property
            }
            Symbol::Function(id)
                if registry[*id].owner.is_none()
                    && !registry[*id].flags.contains(FunctionFlags::EXTENSION) =>
            {
                Kind::Function
            }
            Symbol::Builtin(_) => Kind::Function,
            Symbol::Function(_) | Symbol::Method(..) | Symbol::DispatcherMethod(..) => Kind::Method,
            Symbol::Property(id)
                if registry[*id].field.flags.contains(PropertyFlags::DISPATCHER) =>
            {
                Kind::Dispatcher
            }
            Symbol::Property(_) => Kind::Property,
            Symbol::Field(..) | Symbol::EntryField(..) => Kind::Field,
            Symbol::Local(_) => Kind::Variable,
        })
    }
}

impl Analysis {
    /// The colours of a script, in order.
    pub fn colours(&self, script: usize) -> Vec<(Range<usize>, Colour)> {
        let pass = &self.written().pass;
        colours(self.scripts[script].text(), |offset| {
            let offset = (self.starts[script] + offset) as u32;
            pass.index
                .at(offset)
                .filter(|(span, _)| span.start == offset)
                .map(|(_, symbol)| pass.colour(symbol))
        })
    }

    /// The locals and the properties in a place whose types are not written, each as the offset after its name and its type.
    pub fn inferred_types(&self, within: &Place) -> Vec<(usize, String)> {
        let Pass { registry, index, .. } = &self.written().pass;
        let text = self.scripts[within.script].text();
        let [first, last] = [within.range.start, within.range.end].map(|offset| {
            index.uses.partition_point(|(span, _)| {
                (span.end as usize) < self.starts[within.script] + offset
            })
        });
        let declared = index
            .uses
            .iter()
            .take(last.max(first) + 1)
            .skip(first)
            .filter(|(span, _)| index.declared_at.contains_key(&span.start));
        let hints = declared.filter_map(|(span, symbol)| {
            let ty = match symbol {
                Symbol::Local(offset) => index.locals.get(offset)?.ty.as_ref()?,
                Symbol::Property(id) => &registry[*id].field.ty,
                Symbol::Constant(id) => &registry[*id].ty,
                Symbol::Field(id, name) => {
                    &registry[*id].fields[registry[*id].field_index(name)?].ty
                }
                _ => return None,
            };
            let Place { range, .. } = Some(self.place(*span))
                .filter(|it| it.script == within.script && it.range.end <= within.range.end)?;
            let is_written = text[range.end..].trim_start().starts_with([':', '(']);
            // One with a mistake has any type.
            let is_sound = self.problems().iter().all(|(place, problem)| {
                matches!(symbol, Symbol::Local(_))
                    || place.script != within.script
                    || problem.severity() != crate::Severity::Error
                    || text
                        .get(range.start..place.range.start)
                        .is_none_or(|between| between.contains(';'))
            });
            (!is_written && is_sound && &text[range.clone()] != "_")
                .then(|| (range.end, registry.type_name(ty)))
        });
        hints.collect()
    }
}
