//! Where the mender is: what it has just taken, and what is open around that.
//!
//! The mender has no tree, so each question is answered from its stack of open brackets and the
//! last tokens.

use super::tokens::ends_value;
use super::{Frame, Mender, Region};
use crate::syntax::lexer::Token;

impl<'s> Mender<'_, 's> {
    pub(super) fn previous(&self) -> Option<Token<'s>> {
        self.tokens.last().map(|token| token.1)
    }

    pub(super) fn end(&self) -> u32 {
        self.tokens.last().map_or(self.file.start, |token| token.2)
    }

    pub(super) fn text(&self, start: u32, end: u32) -> &'s str {
        &self.file.text[(start - self.file.start) as usize..(end - self.file.start) as usize]
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = &Frame<'s>> {
        [&self.frame].into_iter().chain(self.outer.iter().rev())
    }

    /// The frame of the current statement or declaration.
    pub(super) fn statement(&self) -> &Frame<'s> {
        self.frames().find(|frame| frame.region.holds_items()).unwrap_or(&self.frame)
    }

    pub(super) fn is_in_text(&self) -> bool {
        self.frames().take_while(|it| !it.region.holds_items()).any(|it| it.region == Region::Text)
    }

    /// Whether the innermost bracket is a `(` that begins no list of arguments or parameters.
    pub(super) fn is_in_grouping(&self) -> bool {
        matches!(self.tokens[..self.frame.inside], [.., (_, before, _), (_, Token::OpenRound, _)]
            if !ends_value(before) && before != Token::Function)
    }

    /// Whether the innermost bracket holds the arms of a `switch` or a `select`.
    pub(super) fn is_among_arms(&self) -> bool {
        matches!(self.outer.last().and_then(|it| it.item.head), Some(Token::Switch | Token::Select))
    }

    /// Before a declaration's value nothing is compared, so any name there is a type's, as in `Vec<`.
    pub(super) fn follows_type_name(&self) -> bool {
        use Token::*;
        let Some(Identifier(name)) = self.previous() else { return false };
        if self.tokens[..self.frame.inside].last().is_some_and(|it| it.1 == OpenLambda) {
            return true;
        }
        let nearest = self.frames().find(|it| it.item.has_value || it.region.holds_items());
        let header = nearest.filter(|it| !it.item.has_value).and_then(|it| it.item.head);
        matches!(header, Some(Var | Let | Const | Function | Event | Dispatcher))
            || matches!(name, "Array" | "Set" | "Map" | "Weak" | "Class")
    }

    pub(super) fn follows_value(&self) -> bool {
        self.has_closed_type || self.previous().is_some_and(ends_value)
    }
}
