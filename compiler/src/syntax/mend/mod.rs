//! Making half-typed code parse, for editors: what is open is closed, and a missing name becomes an
//! empty one. The tokens that are added have no width, so every offset stays true. Sound code passes
//! through unchanged.

mod cursor;
mod position;
mod tokens;

pub use cursor::Surroundings;
use tokens::{Start, is_modifier, opens_block};

use super::MOST_OPEN_TOKENS;
use super::lexer::{Lexer, Token};
use crate::source::File;

pub type Spanned<'s> = (u32, Token<'s>, u32);

/// What a bracket holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    File,
    Members,
    Entries,
    Block,
    Round,
    Square,
    Angle,
    Text,
    Interpolation,
}

impl Region {
    fn holds_items(self) -> bool {
        matches!(self, Self::File | Self::Members | Self::Entries | Self::Block)
    }
}

struct Frame<'s> {
    region: Region,
    /// The position of the first token after its bracket.
    inside: usize,
    /// Whether it is a lambda's block, after which its expression goes on.
    is_lambda: bool,
    item: Item<'s>,
}

/// The statement, declaration or argument so far.
#[derive(Default)]
struct Item<'s> {
    start: usize,
    /// Its first token that is no modifier or attribute.
    head: Option<Token<'s>>,
    has_value: bool,
    /// A `new` or a `spawn` still lacks its `(`.
    is_creating: bool,
    open_questions: usize,
}

/// What an editor asks about. For one place, the other functions' bodies are emptied, in any file,
/// since parsing and checking them would take most of the time.
#[derive(Clone, Copy)]
pub enum Interest {
    Everything,
    /// The code at this offset, as it is written.
    Reading(u32),
    /// The word at this offset becomes an empty name, and its statement ends after it.
    Typing(u32),
}

pub struct Mended<'s> {
    pub tokens: Vec<Spanned<'s>>,
    pub docs: Vec<(u32, &'s str)>,
    pub surroundings: Option<Surroundings<'s>>,
}

struct Mender<'a, 's> {
    file: &'a File<'s>,
    tokens: Vec<Spanned<'s>>,
    /// The innermost bracket, and those around it.
    frame: Frame<'s>,
    outer: Vec<Frame<'s>>,
    lacks_braces: bool,
    /// Whether the last token is a `>` that ends a type.
    has_closed_type: bool,
    interest: Interest,
    /// Once the cursor is passed: the number of tokens before it, and the end of its word.
    passed_cursor: Option<(usize, u32)>,
}

pub fn mend<'s>(file: &File<'s>, interest: Interest) -> Mended<'s> {
    let mut lexer = Lexer::new(file.text, file.start);
    let written: Vec<_> = lexer.by_ref().collect();
    let mut mender = Mender {
        file,
        tokens: Vec::with_capacity(written.len()),
        frame: Frame { region: Region::File, inside: 0, is_lambda: false, item: Item::default() },
        outer: Vec::new(),
        lacks_braces: !lexer.open_blocks.is_empty(),
        has_closed_type: false,
        interest,
        passed_cursor: None,
    };
    let offsets = file.start..=file.start + file.text.len() as u32;
    let (surroundings, rest) = match interest {
        Interest::Typing(at) if offsets.contains(&at) => mender.take_through_cursor(&written, at),
        _ => (None, &written[..]),
    };
    mender.take_all(rest);
    mender.close_until(|region| region == Region::File);
    mender.finish_item();
    Mended { tokens: mender.tokens, docs: lexer.docs, surroundings }
}

impl<'s> Mender<'_, 's> {
    fn take_all(&mut self, tokens: &[Spanned<'s>]) {
        for (position, token) in tokens.iter().enumerate() {
            // The parser refuses such a file, and searching the open brackets would be slow.
            if self.outer.len() > MOST_OPEN_TOKENS {
                return;
            }
            self.prepare(*token, tokens.get(position + 1).map(|next| next.1));
            self.take(*token);
        }
    }

    fn add(&mut self, tokens: &[Token<'s>]) {
        // What is closed for the cursor has to reach it.
        let at = self.end().max(self.passed_cursor.map_or(0, |(_, end)| end));
        self.tokens.extend(tokens.iter().map(|token| (at, *token, at)));
        self.has_closed_type = false;
    }

    /// Ends whatever cannot go on with this token.
    fn prepare(&mut self, (start, token, _): Spanned<'s>, next: Option<Token<'s>>) {
        if self.frame.region == Region::Angle && !tokens::fits_in_type(token) {
            // It was a comparison.
            while self.frame.region == Region::Angle {
                self.leave();
            }
        }
        let Some(sort) = Start::of(token, self.previous(), next) else { return };
        let gap = self.text(self.end(), start);
        let is_new = sort != Start::Perhaps || gap.contains('\n') && self.follows_value();
        let is_in_enum = || self.statement().region == Region::Entries;
        if !is_new
            || self.is_in_text()
            || (sort == Start::Perhaps || token == Token::At) && is_in_enum()
        {
            return;
        }
        // Only its indentation tells a global function from a member.
        let is_global = sort == Start::Global
            || sort == Start::Member && self.lacks_braces && gap.ends_with('\n');
        self.close_until(|region| match region {
            Region::Members => !is_global,
            Region::Block => matches!(sort, Start::Statement | Start::Perhaps),
            other => other == Region::File,
        });
        if self.frame.item.head.is_some() {
            self.finish_item();
        }
    }

    fn take(&mut self, spanned @ (start, token, end): Spanned<'s>) {
        use Token::*;
        match token {
            // A string that its line's end cuts off.
            Error if start == end => {
                while self.is_in_text() {
                    self.close();
                }
            }
            Error => {}
            OpenCurly if self.frame.region == Region::Text => {
                self.enter(Region::Interpolation, spanned)
            }
            OpenCurly if self.previous() == Some(FatArrow) => self.enter(Region::Block, spanned),
            OpenCurly if self.is_in_text() => {}
            // With space before it, it is a conditional whose rest has yet to be typed.
            Optional if start > self.end() => self.push((start, Question, end)),
            OpenLambda => self.enter(Region::Round, spanned),
            Semicolon if self.frame.region == Region::Entries => {
                self.push(spanned);
                self.frame.region = Region::Members;
                self.begin_item();
            }
            OpenCurly => self.open_block(spanned),
            OpenRound => {
                self.frame.item.is_creating = false;
                self.enter(Region::Round, spanned)
            }
            OpenSquare => self.enter(Region::Square, spanned),
            Quote => self.enter(Region::Text, spanned),
            Less if self.follows_type_name() => self.enter(Region::Angle, spanned),
            _ if self.frame.region == Region::Angle && tokens::is_greater(token) => {
                self.push(spanned);
                self.leave();
                self.has_closed_type = true;
            }
            CloseRound => self.close_with(spanned, Region::Round),
            CloseSquare => self.close_with(spanned, Region::Square),
            EndQuote => self.close_with(spanned, Region::Text),
            CloseCurly if self.is_in_text() => self.close_with(spanned, Region::Interpolation),
            CloseCurly => self.close_with(spanned, self.statement().region),
            Semicolon if self.is_in_text() => {}
            Semicolon => {
                self.close_until(Region::holds_items);
                self.finish_item();
                if let Some(added @ (_, Semicolon, _)) = self.tokens.last_mut() {
                    *added = spanned;
                }
            }
            Comma => {
                self.finish_expression();
                self.push(spanned);
                if !self.frame.region.holds_items() {
                    self.begin_item();
                }
            }
            _ => self.push(spanned),
        }
    }

    fn push(&mut self, spanned @ (_, token, _): Spanned<'s>) {
        let is_attribute = token == Token::At || self.previous() == Some(Token::At);
        let item = &mut self.frame.item;
        let is_argument_list = token == Token::OpenRound && self.frame.region != Region::Block;
        if !is_attribute && !is_argument_list && !is_modifier(token) {
            item.head.get_or_insert(token);
        }
        match token {
            Token::Assign => item.has_value = true,
            Token::New | Token::Spawn => item.is_creating = true,
            Token::Question => item.open_questions += 1,
            Token::Colon => item.open_questions = item.open_questions.saturating_sub(1),
            _ => {}
        }
        self.tokens.push(spanned);
        self.has_closed_type = false;
    }

    fn begin_item(&mut self) {
        self.frame.item = Item { start: self.tokens.len(), ..Item::default() };
    }

    fn enter(&mut self, region: Region, bracket: Spanned<'s>) {
        let is_lambda = region == Region::Block && self.previous() == Some(Token::FatArrow);
        self.push(bracket);
        let inner = Frame { region, is_lambda, inside: self.tokens.len(), item: Item::default() };
        self.outer.push(std::mem::replace(&mut self.frame, inner));
        self.begin_item();
    }

    fn leave(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let Frame { region, inside, is_lambda, .. } = std::mem::replace(&mut self.frame, outer);
        if is_lambda {
            return;
        }
        let is_body = region == Region::Block && self.frame.region != Region::Block;
        let is_wanted = || match self.interest {
            Interest::Everything => true,
            Interest::Reading(at) => (self.tokens[inside - 1].0..=self.end()).contains(&at),
            Interest::Typing(_) => self.passed_cursor.is_some_and(|(count, _)| inside <= count),
        };
        if is_body && !is_wanted() {
            self.tokens.drain(inside..self.tokens.len() - 1);
        }
        if region.holds_items() {
            self.begin_item();
        }
    }

    fn open_block(&mut self, brace: Spanned<'s>) {
        self.close_until(Region::holds_items);
        let head = self.frame.item.head;
        match head {
            Some(head) if opens_block(head, self.frame.region) => self.finish_expression(),
            Some(Token::Function | Token::Event) => self.finish_expression(),
            _ => self.finish_item(),
        }
        let region = match head {
            Some(Token::Blueprint | Token::Interface | Token::Struct) => Region::Members,
            Some(Token::Enum) => Region::Entries,
            _ => Region::Block,
        };
        self.enter(region, brace);
    }

    /// Takes a closing bracket, or drops it if it has nothing to close in this statement.
    fn close_with(&mut self, bracket: Spanned<'s>, region: Region) {
        let nearest =
            self.frames().map(|it| it.region).find(|it| *it == region || it.holds_items());
        if nearest == Some(region) && region != Region::File {
            self.close_until(|other| other == region);
            self.close();
            self.tokens.pop();
            self.tokens.push(bracket);
        }
    }

    fn close_until(&mut self, is_wanted: impl Fn(Region) -> bool) {
        while !is_wanted(self.frame.region) && !self.outer.is_empty() {
            self.close();
        }
    }

    fn close(&mut self) {
        let region = self.frame.region;
        match region {
            Region::Text => {}
            Region::Block | Region::Members => self.finish_item(),
            _ => self.finish_expression(),
        }
        self.add(&[match region {
            Region::Round => Token::CloseRound,
            Region::Square => Token::CloseSquare,
            Region::Angle => Token::Greater,
            Region::Text => Token::EndQuote,
            _ => Token::CloseCurly,
        }]);
        self.has_closed_type = region == Region::Angle;
        self.leave();
    }

    fn finish_expression(&mut self) {
        let is_empty = self.frame.item.start == self.tokens.len();
        let lacks_name = if is_empty {
            self.frame.region == Region::Interpolation || self.is_in_grouping()
        } else {
            !self.follows_value() && self.previous().is_some_and(tokens::needs_more)
        };
        if lacks_name {
            self.add(&[Token::Identifier("")]);
        }
        if std::mem::take(&mut self.frame.item.is_creating) {
            self.add(&[Token::OpenRound, Token::CloseRound]);
        }
        for _ in 0..std::mem::take(&mut self.frame.item.open_questions) {
            self.add(&[Token::Colon, Token::Identifier("")]);
        }
    }

    fn finish_item(&mut self) {
        use Token::*;
        self.finish_expression();
        let region = self.frame.region;
        let item = &self.frame.item;
        match item.head {
            _ if region == Region::Entries => {}
            // A half-typed `case` would cost the parser its place among the braces.
            head if self.is_among_arms() && !matches!(head, Some(Case | Default)) => {
                self.tokens.truncate(item.start)
            }
            Some(Module | Use) => self.add(&[Semicolon]),
            Some(head) if opens_block(head, region) => self.add(&[OpenCurly, CloseCurly]),
            Some(Const | Default) if !item.has_value => {
                self.add(&[Assign, Identifier(""), Semicolon])
            }
            Some(Const | Default | Var | Component | Dispatcher | Function | Event) => {
                self.add(&[Semicolon])
            }
            Some(_) if region == Region::Block => self.add(&[Semicolon]),
            // It is no declaration, and would cost the parser the next one.
            _ => self.tokens.truncate(item.start),
        }
        self.begin_item();
    }
}
