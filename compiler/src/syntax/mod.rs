//! Parses text to a syntax tree, going on past mistakes so that one run finds them all.
//!
//! The parser is generated. This file bounds its nesting, and turns its lists of expected tokens
//! into sentences.

// Generated from `grammar.lalrpop` and committed, since LALRPOP takes long to build.
#[rustfmt::skip]
#[allow(clippy::all, unused_qualifications, unused_imports)]
mod grammar;
mod context;
pub mod foreign;
pub mod lexer;
pub mod mend;
mod precedence;
pub mod tree;

use std::convert::Infallible;

use lalrpop_util::{ErrorRecovery, ParseError};
use lexer::{Lexer, Token};
use tree::Tree;

use crate::diagnostic::{Diagnostics, MOST_DIAGNOSTICS, Mistake, mistake};
use crate::source::{File, Files, Purpose, Span};

/// A syntax error, and the text that was skipped because of it.
type Recovered<'s> = (ErrorRecovery<u32, Token<'s>, Infallible>, Span);

/// Recovery looks through the parser's stack for each token that it drops, so the stack is kept
/// short: no legal program has nearly this many brackets and prefix operators open at once.
const MOST_OPEN_TOKENS: usize = 8 * bpvm_model::registry::MAX_NESTING;

pub(crate) fn parse<'s>(files: &Files<'s>, diagnostics: &mut Diagnostics) -> Tree<'s> {
    let mut tree = Tree::default();
    for file in files.all() {
        for mistake in parse_file(files, file, &mut tree) {
            _ = diagnostics.error(mistake);
        }
    }
    tree
}

/// Parses a file's headings, and one declaration that ends in a block. `None` if the block's braces do not match, since the rest of the file would then be read differently.
pub(crate) fn parse_declaration<'s>(
    files: &Files<'s>,
    start: u32,
    block: Span,
    diagnostics: &mut Diagnostics,
) -> Option<Tree<'s>> {
    let file = files.at(block);
    let mut depth = 0;
    let (.., end) =
        Lexer::new(files.text(block), block.start).with_values_marked().find(|(_, token, _)| {
            depth += i32::from(*token == Token::OpenCurly) - i32::from(*token == Token::CloseCurly);
            depth == 0
        })?;
    if end != block.end {
        return None;
    }
    let headings_end = Lexer::new(file.text, file.start)
        .take_while(|it| it.1.can_be_in_heading())
        .filter(|it| it.1 == Token::Semicolon)
        .last()
        .map_or(file.start, |it| it.2);
    let mut tree = Tree::default();
    parse_file(files, &file.part(Span::new(file.start, headings_end)), &mut tree);
    let headings = tree.items.len();
    for mistake in parse_file(files, &file.part(Span::new(start, block.end)), &mut tree) {
        diagnostics.error(mistake);
    }
    (tree.items.len() == headings + 1).then_some(tree)
}

/// Parses half-typed code as well as it can, and reports nothing.
pub(crate) fn parse_mended<'s>(
    files: &Files<'s>,
    interest: mend::Interest,
) -> (Tree<'s>, Option<mend::Surroundings<'s>>) {
    let mut tree = Tree::default();
    let mut surroundings = None;
    for file in files.all() {
        tree.file = (file.text, file.start);
        let mut mended = mend::mend(file, interest);
        let mut nesting = Nesting::default();
        let tokens = mended.tokens.into_iter().take_while(|token| nesting.admits(token)).map(Ok);
        let parsed = grammar::FileParser::new().parse(&mut tree, &mut Vec::new(), tokens);
        if tree.too_deep.take().is_none() {
            tree.items.extend(parsed.unwrap_or_default());
        }
        tree.docs.append(&mut mended.docs);
        surroundings = surroundings.or(mended.surroundings);
    }
    (tree, surroundings)
}

fn parse_file<'s>(files: &Files<'s>, file: &File<'s>, tree: &mut Tree<'s>) -> Vec<Mistake> {
    tree.file = (file.text, file.start);
    let mut lexer = Lexer::new(file.text, file.start);
    let mut recovered = Vec::new();
    let mut nesting = Nesting::default();
    let [opening, closing] = if files.purpose() == Purpose::Console {
        tokens_around_console(file)
    } else {
        Default::default()
    };
    let tokens = opening.into_iter().chain(lexer.with_values_marked()).chain(closing);
    let tokens = tokens.take_while(|token| nesting.admits(token)).map(Ok);
    let parsed = grammar::FileParser::new().parse(tree, &mut recovered, tokens);
    tree.docs.append(&mut lexer.docs);

    let whole_file = Span::new(file.start, file.start + file.text.len() as u32);
    if let Some(span) = tree.too_deep.take().or(nesting.too_deep) {
        skip(files, tree, whole_file);
        let limit = bpvm_model::registry::MAX_NESTING;
        return vec![
            mistake!(span, "this is nested more than {limit} deep")
                .hint("move a part into a variable or a function"),
        ];
    }
    // What is skipped may hold further errors, which follow from the first.
    recovered.sort_by_key(|(_, span)| (span.start, std::cmp::Reverse(span.end)));
    recovered.dedup_by(|inner, outer| inner.1.start < outer.1.end);
    let mut errors = Vec::new();
    for (recovery, span) in recovered {
        skip(files, tree, span);
        errors.push(recovery.error);
    }
    match parsed {
        Ok(mut items) => tree.items.append(&mut items),
        Err(fatal) => {
            // Blocks may have closed in the wrong places, so only the first error can be trusted.
            skip(files, tree, whole_file);
            errors.push(fatal);
            errors.truncate(1);
        }
    }
    let unclosed = lexer.open_blocks.last().filter(|_| lexer.mistakes.is_empty());
    let mut mistakes: Vec<_> = errors
        .into_iter()
        .filter_map(|error| explain(file, error, unclosed.copied()))
        .take(MOST_DIAGNOSTICS)
        .collect();
    mistakes.append(&mut lexer.mistakes);
    mistakes
}

/// The tokens that make a console's line the body of a function. They take up no text.
fn tokens_around_console(file: &File<'_>) -> [Vec<(u32, Token<'static>, u32)>; 2] {
    use Token::{CloseCurly, CloseRound, Function, Identifier, OpenCurly, OpenRound, Semicolon};
    let last = Lexer::new(file.text, file.start).last();
    let is_ended = last.is_none_or(|(_, token, _)| matches!(token, Semicolon | CloseCurly));
    let at = |offset: u32| move |token| (offset, token, offset);
    let opening = [Function, Identifier(crate::console::NAME), OpenRound, CloseRound, OpenCurly]
        .map(at(file.start));
    let closing = [Semicolon, CloseCurly].map(at(file.start + file.text.len() as u32));
    [opening.into(), closing[usize::from(is_ended)..].into()]
}

fn skip<'s>(files: &Files<'s>, tree: &mut Tree<'s>, span: Span) {
    let span = Span::new(span.start, span.end.max(span.start));
    tree.skipped_words
        .extend(files.text(span).split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
}

/// Counts what the parser has to hold open.
#[derive(Default)]
struct Nesting {
    /// For each open bracket, the count before it.
    outer: Vec<usize>,
    open: usize,
    too_deep: Option<Span>,
}

impl Nesting {
    fn admits(&mut self, &(start, token, end): &(u32, Token<'_>, u32)) -> bool {
        match token {
            Token::OpenRound
            | Token::OpenLambda
            | Token::OpenSquare
            | Token::OpenCurly
            | Token::OpenValue => {
                self.outer.push(self.open);
                self.open += 1;
            }
            Token::CloseRound | Token::CloseSquare | Token::CloseCurly | Token::CloseValue => {
                self.open = self.outer.pop().unwrap_or(0)
            }
            Token::Semicolon | Token::Comma => {
                self.open = self.outer.last().map_or(0, |open| open + 1)
            }
            Token::Question | Token::FatArrow => self.open += 1,
            _ => {}
        }
        if self.open > MOST_OPEN_TOKENS {
            self.too_deep = Some(Span::new(start, end));
        }
        self.too_deep.is_none()
    }
}

/// `None` if the lexer has said it already. `unclosed` is the offset of a `{` without its `}`.
fn explain(
    file: &File<'_>,
    error: ParseError<u32, Token<'_>, Infallible>,
    unclosed: Option<u32>,
) -> Option<Mistake> {
    let (span, token, expected) = match error {
        ParseError::UnrecognizedToken { token: (_, Token::Error, _), .. } => return None,
        ParseError::UnrecognizedToken { token: (start, token, end), expected } => {
            (Span::new(start, end), Some(token), expected)
        }
        ParseError::ExtraToken { token: (start, token, end) } => {
            (Span::new(start, end), Some(token), Vec::new())
        }
        ParseError::UnrecognizedEof { location, expected } => {
            if let Some(open) = unclosed {
                return Some(
                    mistake!(Span::new(open, open + 1), "a `}}` is missing")
                        .hint("this block is still open at the end of the file"),
                );
            }
            let location = location.max(file.start);
            (Span::new(location, location), None, expected)
        }
        ParseError::InvalidToken { .. } | ParseError::User { .. } => return None,
    };
    let (before, rest) = file.text.split_at((span.start - file.start) as usize);
    let found = &rest[..(span.end - span.start) as usize];
    let expected: Vec<_> = (expected.iter())
        .filter_map(|name| name.strip_prefix('"')?.strip_suffix('"'))
        .map(|name| name.trim_end_matches(" in text"))
        // What only continues a name, a type or a list of modifiers is no help.
        .filter(|name| !name.contains(' ') || *name == "closing quote")
        .collect();
    let wanted = summarise(&expected);
    let mistake = match token {
        None => mistake!(span, "expected {wanted}, but the file ends here"),
        Some(_) if found.is_empty() => mistake!(span, "expected {wanted}, but the line ends here"),
        Some(Token::Identifier("catch")) if expected.contains(&"catch") => {
            mistake!(span, "expected a name or `{{` after this")
        }
        Some(_) => mistake!(span, "expected {wanted}, found `{found}`"),
    };
    let is_new_line = before[before.trim_end().len()..].contains('\n');
    let is_keyword = found.starts_with(|it: char| it.is_ascii_lowercase())
        && !matches!(token, Some(Token::Identifier(_)));
    let begins_declaration =
        matches!(token, Some(Token::Function | Token::Event | Token::Blueprint | Token::Override));
    Some(match token {
        _ if let Some(hint) = foreign::hint(before, rest, &expected) => mistake.hint(hint),
        _ if expected.contains(&";")
            && !expected.contains(&"name")
            && (is_new_line || token == Some(Token::CloseCurly)) =>
        {
            let end = end_of_code(file, before);
            mistake!(Span::new(end, end), "a `;` is missing").hint("add `;` here")
        }
        _ if begins_declaration && unclosed.is_some() => {
            mistake.hint("is a `}` missing before this?")
        }
        _ if is_keyword && expected.contains(&"name") && !expected.contains(&"int") => {
            mistake.hint(format!("`{found}` is a reserved word"))
        }
        Some(Token::Assign) if expected.contains(&"{") || expected.contains(&")") => {
            mistake.hint("to compare, write `==`")
        }
        Some(Token::Dot) if rest[1..].starts_with(|it: char| it.is_ascii_digit()) => {
            mistake.hint(DOT_HINT)
        }
        _ if before
            .strip_suffix('.')
            .is_some_and(|it| it.ends_with(|it: char| it.is_ascii_digit())) =>
        {
            mistake.hint(DOT_HINT)
        }
        Some(Token::Identifier(word)) if expected.len() > 1 => mistake.suggest(
            word,
            expected.iter().copied().filter(|it| !matches!(*it, "name" | "int" | "float" | "text")),
        ),
        _ => mistake,
    })
}

const DOT_HINT: &str = "a float has digits on both sides of its dot, as in `0.5` and `1.0`";

/// The offset after the last token of `before`, which may end in comments.
fn end_of_code(file: &File<'_>, before: &str) -> u32 {
    let limit = file.start + before.len() as u32;
    let mut line_start = before.len();
    // Further back than this, the place is no help and finding it is slow.
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(10_000))..];
    // Lexed again line by line from the end, as a `//` may be inside a string.
    for line in before.split_inclusive('\n').rev() {
        line_start -= line.len();
        if let Some((_, _, end)) = Lexer::new(line, file.start + line_start as u32).last() {
            return end;
        }
    }
    limit
}

fn summarise(expected: &[&str]) -> String {
    const SHOWN_AFTER_A_VALUE: &[&str] = &[";", ",", ")", "]", "{", "}", ":"];
    let has = |name| expected.contains(&name);
    let names: Vec<_> = if has("while") {
        return "a statement".to_owned();
    } else if has("int") {
        return "a value".to_owned();
    } else if has("blueprint") || expected.is_empty() {
        return "a declaration such as `blueprint` or `function`".to_owned();
    } else if has("dispatcher") {
        return "a member such as `var` or `function`".to_owned();
    } else if has("function") && has("name") {
        return "a type".to_owned();
    } else if has("name") {
        return "a name".to_owned();
    } else if has("text") {
        return "the string's closing `\"`".to_owned();
    } else if has("+") {
        SHOWN_AFTER_A_VALUE.iter().filter(|name| has(name)).collect()
    } else {
        expected.iter().filter(|name| !matches!(**name, ">=" | ">>" | ">>=")).collect()
    };
    let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}
