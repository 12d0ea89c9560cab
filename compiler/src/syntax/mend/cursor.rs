//! Mending the statement that is being typed, and noting what is around the cursor.
//!
//! The word at the cursor becomes an empty name, which is how the checker knows the place that an
//! editor asks about.

use super::{Mender, Region, Spanned};
use crate::source::Span;
use crate::syntax::lexer::Token;

pub struct Surroundings<'s> {
    /// The word at the cursor, which may be empty.
    pub word: Span,
    /// Whether the cursor is in a comment, a number or a string's text.
    pub is_in_literal: bool,
    pub previous: Option<Token<'s>>,
    /// The name before that, if it is a dot.
    pub qualifier: Option<&'s str>,
    /// The module that the file is in.
    pub module: Option<&'s str>,
    /// The modules that it `use`s as a whole.
    pub used: Vec<&'s str>,
    pub follows_value: bool,
    /// The innermost bracket.
    pub bracket: Region,
    /// The statement's first token that is no modifier or attribute.
    pub head: Option<Token<'s>>,
    pub has_override: bool,
    /// The name of the type around it.
    pub owner: Option<Span>,
    pub call: Option<OpenCall<'s>>,
}

/// The innermost call whose arguments the cursor is among.
pub struct OpenCall<'s> {
    pub callee: Span,
    /// The arguments up to the cursor's, each with its name if it has one.
    pub arguments: Vec<Option<&'s str>>,
    /// Whether nothing of the cursor's argument comes before its word.
    pub is_at_start: bool,
}

impl<'s> Mender<'_, 's> {
    /// Gives the tokens that are left.
    pub(super) fn take_through_cursor<'t>(
        &mut self,
        written: &'t [Spanned<'s>],
        cursor: u32,
    ) -> (Option<Surroundings<'s>>, &'t [Spanned<'s>]) {
        let is_word = |&(start, token, end): &Spanned<'s>| {
            !matches!(token, Token::Text(_) | Token::Error)
                && self.text(start, end).starts_with(|it: char| it.is_alphanumeric() || it == '_')
        };
        let count = written.partition_point(|token @ &(start, _, end)| {
            start < cursor && (end < cursor || end == cursor && !is_word(token))
        });
        let (before, after) = written.split_at(count);
        let touched = after.first().filter(|token| token.0 <= cursor && is_word(token));
        let word = touched.map_or(Span::new(cursor, cursor), |it| Span::new(it.0, it.2));
        let gap_start = before.last().map_or(self.file.start, |token| token.2);
        let gap_end = after.first().map_or(cursor, |token| token.0.min(cursor));
        let is_in_comment = ends_in_comment(self.text(gap_start, gap_end));

        self.take_all(before);
        // In `A.B.C`, the two dots touch while `B` is being replaced.
        if matches!(after.first(), Some(&(start, Token::Until, _)) if start + 1 == cursor) {
            self.take((cursor - 1, Token::Dot, cursor));
        }
        let name = (word.start, Token::Identifier(""), word.end);
        self.prepare(name, None);
        let is_in_literal = is_in_comment
            || self.frame.region == Region::Text
            || matches!(touched, Some((_, Token::Int(_) | Token::Float(_), _)));
        let surroundings = self.surroundings(word, is_in_literal);
        self.passed_cursor = Some((self.tokens.len(), word.end));
        if !self.follows_value() && self.frame.region != Region::Text {
            self.take(name);
        }

        let rest = self.after_statement(written, count, cursor);
        self.close_until(Region::holds_items);
        if !matches!(rest.first(), Some((_, Token::OpenCurly | Token::Semicolon, _))) {
            self.finish_item();
        }
        (Some(surroundings), rest)
    }

    /// Skips what follows the cursor in its statement and on its line, which may be anything.
    fn after_statement<'t>(
        &self,
        written: &'t [Spanned<'s>],
        first: usize,
        cursor: u32,
    ) -> &'t [Spanned<'s>] {
        let rest = &self.file.text[(cursor - self.file.start) as usize..];
        let line_end = cursor + rest.find('\n').unwrap_or(rest.len()) as u32;
        let mut open_strings = 0usize;
        for (position, &(start, token, end)) in written.iter().enumerate() {
            let is_stop = matches!(token, Token::Semicolon | Token::OpenCurly | Token::CloseCurly);
            if position >= first && open_strings == 0 && (is_stop || start > line_end) {
                return &written[position..];
            }
            open_strings = match token {
                Token::Quote => open_strings + 1,
                Token::EndQuote => open_strings.saturating_sub(1),
                Token::Error if start == end => 0,
                _ => open_strings,
            };
        }
        &[]
    }

    fn surroundings(&self, word: Span, is_in_literal: bool) -> Surroundings<'s> {
        let statement = self.statement();
        let is_in_type = self.frames().any(|frame| frame.region == Region::Members);
        let owner = self.outer.first().filter(|_| is_in_type).and_then(|file| {
            let mut header = self.tokens[file.item.start..].iter();
            header.find(|token| Some(token.1) == file.item.head)?;
            header.next().map(|name| Span::new(name.0, name.2))
        });
        Surroundings {
            word,
            is_in_literal,
            previous: self.previous(),
            qualifier: match self.tokens[..] {
                [.., (_, Token::Identifier(name), _), (_, Token::Dot, _)] => Some(name),
                _ => None,
            },
            module: self.names_after(Token::Module).next(),
            used: self.names_after(Token::Use).collect(),
            follows_value: self.follows_value(),
            bracket: self.frame.region,
            head: statement.item.head,
            has_override: self.tokens[statement.item.start..]
                .iter()
                .any(|it| it.1 == Token::Override),
            owner,
            call: self.open_call(),
        }
    }

    /// The plain names that follow a keyword, up to the cursor.
    fn names_after(&self, keyword: Token<'s>) -> impl Iterator<Item = &'s str> {
        self.tokens.array_windows().filter_map(move |tokens| match *tokens {
            [(_, first, _), (_, Token::Identifier(name), _), (_, Token::Semicolon, _)]
                if first == keyword =>
            {
                Some(name)
            }
            _ => None,
        })
    }

    fn open_call(&self) -> Option<OpenCall<'s>> {
        use Token::*;
        let brackets = self.frames().take_while(|frame| !frame.region.holds_items());
        brackets.filter(|frame| frame.region == Region::Round).find_map(|frame| {
            let callee = match *without_indices(&self.tokens[..frame.inside - 1]) {
                [.., (_, Function | Event | Dispatcher | At, _), _] => return Option::None,
                [.., (start, Identifier(_), end)] => Span::new(start, end),
                _ => return Option::None,
            };
            let mut depth = 0;
            let arguments = self.tokens[frame.inside..].split(|(_, token, _)| {
                depth += i32::from(matches!(token, OpenRound | OpenSquare));
                depth -= i32::from(matches!(token, CloseRound | CloseSquare));
                depth == 0 && *token == Comma
            });
            let names = arguments.map(|argument| match argument {
                [(_, Identifier(name), _), (_, Colon, _), ..] => Some(*name),
                _ => Option::None,
            });
            let is_at_start = frame.item.start == self.tokens.len();
            Some(OpenCall { callee, arguments: names.collect(), is_at_start })
        })
    }
}

/// Takes each `[…]` off the end.
fn without_indices<'t, 's>(tokens: &'t [Spanned<'s>]) -> &'t [Spanned<'s>] {
    let mut depth = 0;
    let last = tokens.iter().rposition(|(_, token, _)| {
        depth += i32::from(*token == Token::CloseSquare);
        let is_outside = depth == 0;
        depth -= i32::from(*token == Token::OpenSquare);
        is_outside
    });
    &tokens[..last.map_or(0, |last| last + 1)]
}

/// `gap` holds only space and comments.
fn ends_in_comment(mut gap: &str) -> bool {
    while let Some((_, comment)) = gap.split_once('/') {
        let end = match comment.strip_prefix('*') {
            Some(inside) => inside.split_once("*/"),
            None => comment.split_once('\n'),
        };
        let Some((_, rest)) = end else { return true };
        gap = rest;
    }
    false
}
