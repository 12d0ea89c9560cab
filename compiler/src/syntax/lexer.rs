//! Text to tokens. Code is lexed by logos; strings, which nest through `{…}`, by a mode stack.

use logos::Logos;
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::diagnostic::{MOST_DIAGNOSTICS, Mistake, mistake};
use crate::source::Span;

#[rustfmt::skip]
#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[\s\u{FEFF}\u{200B}]+")]
pub enum Token<'s> {
    /// Other alphabets are added in `whole_word`: in the pattern, they would give the unoptimised
    /// lexer a frame of several hundred KiB.
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Identifier(&'s str),
    /// With any letters that follow, so that `12ab` is one bad number.
    #[regex(r"[0-9][0-9A-Za-z_]*", priority = 1)]
    Int(&'s str),
    #[regex(r"[0-9][0-9_]*(\.[0-9][0-9_]*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")]
    Float(&'s str),

    #[token("abstract")] Abstract,
    #[token("as")] As,
    #[token("await")] Await,
    #[token("blueprint")] Blueprint,
    #[token("break")] Break,
    #[token("case")] Case,
    #[token("component")] Component,
    #[token("const")] Const,
    #[token("continue")] Continue,
    #[token("default")] Default,
    #[token("defer")] Defer,
    #[token("dispatcher")] Dispatcher,
    #[token("else")] Else,
    #[token("enum")] Enum,
    #[token("event")] Event,
    #[token("false")] False,
    #[token("for")] For,
    #[token("function")] Function,
    #[token("if")] If,
    #[token("in")] In,
    #[token("interface")] Interface,
    #[token("is")] Is,
    #[token("latent")] Latent,
    #[token("let")] Let,
    #[token("new")] New,
    #[token("none")] None,
    #[token("out")] Out,
    #[token("override")] Override,
    #[token("private")] Private,
    #[token("protected")] Protected,
    #[token("pure")] Pure,
    #[token("ref")] Ref,
    #[token("return")] Return,
    #[token("select")] Select,
    #[token("self")] SelfValue,
    #[token("spawn")] Spawn,
    #[token("start")] Start,
    #[token("struct")] Struct,
    #[token("super")] Super,
    #[token("switch")] Switch,
    #[token("true")] True,
    #[token("var")] Var,
    #[token("while")] While,

    #[token("(")] OpenRound,
    #[token(")")] CloseRound,
    #[token("[")] OpenSquare,
    #[token("]")] CloseSquare,
    #[token("{")] OpenCurly,
    #[token("}")] CloseCurly,
    #[token(",")] Comma,
    #[token(";")] Semicolon,
    #[token(":")] Colon,
    #[token(".")] Dot,
    #[token("..")] Until,
    #[token("..=")] Through,
    #[token("->")] Arrow,
    #[token("?")] Question,
    #[token("@")] At,
    #[token("!")] Not,
    #[token("~")] Tilde,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("%")] Percent,
    #[token("&")] Ampersand,
    #[token("|")] Bar,
    #[token("^")] Caret,
    #[token("<<")] ShiftLeft,
    #[token("&&")] And,
    #[token("||")] Or,
    #[token("==")] Equal,
    #[token("!=")] NotEqual,
    #[token("<")] Less,
    #[token("<=")] LessOrEqual,
    #[token("=")] Assign,
    #[token("+=")] PlusAssign,
    #[token("-=")] MinusAssign,
    #[token("*=")] StarAssign,
    #[token("/=")] SlashAssign,
    #[token("%=")] PercentAssign,
    #[token("&=")] AmpersandAssign,
    #[token("|=")] BarAssign,
    #[token("^=")] CaretAssign,
    #[token("<<=")] ShiftLeftAssign,
    #[token("=>")] FatArrow, #[token("??")] OrElse, #[token("?.")] QuestionDot,
    // A `>` is always a token of its own, since it may close a type's arguments. These three
    // say what it would begin if it were an operator.
    #[token(">")] Greater,
    GreaterBeforeEqual,
    GreaterBeforeGreater,
    GreaterBeforeGreaterEqual,

    #[token("//")] LineComment,
    #[token("/*")] BlockComment,
    #[token("\"")] Quote,
    EndQuote,
    /// Within a string, with its escapes as written.
    Text(&'s str),
    /// The braces of a value in a string. Only [`Lexer::with_values_marked`] gives these.
    OpenValue,
    CloseValue,
    /// What follows the `:` after a value in a string, such as `>8.2`.
    Format(&'s str),
    // These are keywords only where no name could stand, so older scripts may use them as names.
    Test, Module, Use, Static, Try, Catch, By,
    /// The `(` of a lambda's parameters.
    OpenLambda,
    /// The `?` after a type.
    Optional,
    /// `ref` before a function, and `latent` before a function's type.
    RefModifier, LatentType,
    /// Something that has been reported. The parser can recover from it, as from no lexer error.
    Error,
}

impl Token<'_> {
    /// Whether a `module` or a `use` line may have it. Every declaration has one that such a line does not.
    pub fn can_be_in_heading(self) -> bool {
        matches!(self, Self::Module | Self::Use | Self::Identifier(_) | Self::Dot | Self::Semicolon)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// In a string that began at this offset. A long one has three quotes, and may have several lines.
    Text { start: u32, is_long: bool },
    /// In a value in a string, with what is open in that.
    Interpolation { brackets: u32, blocks: u32, questions: u32 },
}

pub struct Lexer<'s> {
    code: logos::Lexer<'s, Token<'s>>,
    start: u32,
    modes: Vec<Mode>,
    pub mistakes: Vec<Mistake>,
    /// The lines of `///` comments, each with the offset of the token after it.
    pub docs: Vec<(u32, &'s str)>,
    /// The offsets of the `{` that are not closed yet.
    pub open_blocks: Vec<u32>,
    pub(super) previous: Option<Token<'s>>,
    pub(super) is_in_head_of_for: bool,
}

impl<'s> Lexer<'s> {
    /// `start` is the offset of the text's first byte.
    pub fn new(text: &'s str, start: u32) -> Self {
        Self {
            code: Token::lexer(text),
            start,
            modes: Vec::new(),
            mistakes: Vec::new(),
            docs: Vec::new(),
            open_blocks: Vec::new(),
            previous: None,
            is_in_head_of_for: false,
        }
    }

    /// The next token, where nothing inside a string looks like the start or the end of a block or
    /// a statement. Those are what the parser looks for after a mistake.
    fn next_with_values_marked(&mut self) -> Option<(u32, Token<'s>, u32)> {
        let is_in_block =
            |modes: &[Mode]| matches!(modes.last(), Some(Mode::Interpolation { blocks: 1.., .. }));
        let was_in_text = !self.modes.is_empty() && !is_in_block(&self.modes);
        let (start, token, end) = self.next()?;
        let is_in_text = was_in_text && !(token == Token::OpenCurly && is_in_block(&self.modes));
        let token = match token {
            Token::OpenCurly | Token::Semicolon if is_in_text => Token::OpenValue,
            Token::CloseCurly if is_in_text => Token::CloseValue,
            other => other,
        };
        Some((start, token, end))
    }

    /// All that [`next_with_values_marked`](Self::next_with_values_marked) gives.
    pub fn with_values_marked(&mut self) -> impl Iterator<Item = (u32, Token<'s>, u32)> {
        std::iter::from_fn(|| self.next_with_values_marked())
    }

    fn offset(&self) -> u32 {
        self.start + self.code.span().end as u32
    }

    /// Takes bytes from the front of what is left.
    fn take(&mut self, bytes: usize) -> &'s str {
        let taken = &self.code.remainder()[..bytes];
        self.code.bump(bytes);
        taken
    }

    fn take_line(&mut self) -> &'s str {
        let rest = self.code.remainder();
        self.take(rest.find('\n').unwrap_or(rest.len()))
    }

    fn fail(&mut self, mistake: Mistake) -> Token<'s> {
        self.mistakes.extend((self.mistakes.len() < MOST_DIAGNOSTICS).then_some(mistake));
        Token::Error
    }

    fn unclosed_string(&mut self) -> Token<'s> {
        let Some(Mode::Text { start, is_long }) = self.modes.first().copied() else {
            return Token::Error;
        };
        let hint = if self.modes.len() > 1 {
            "a `{` begins a value, which ends with `}`; for a plain brace, write `\\{`"
        } else if is_long {
            "it ends with `\"\"\"`"
        } else {
            "a string ends with `\"` on the same line; for a line break, write `\\n`"
        };
        self.modes.clear();
        self.fail(mistake!(Span::new(start, start + 1), "this string is never closed").hint(hint))
    }

    fn in_text(&mut self, is_long: bool) -> Token<'s> {
        let quotes = if is_long { LONG_QUOTE } else { "\"" };
        let rest = self.code.remainder();
        let mut letters = rest.char_indices().peekable();
        let length = loop {
            match letters.next() {
                None => break rest.len(),
                Some((at, '"')) if rest[at..].starts_with(quotes) => break at,
                Some((at, '{')) => break at,
                Some((at, '\n')) if !is_long => break at,
                // The brace of `\u{…}` begins no value.
                Some((_, '\\'))
                    if letters.next_if(|it| it.1 != '\n').is_some_and(|it| it.1 == 'u') =>
                {
                    letters.next_if(|it| it.1 == '{');
                }
                Some(_) => {}
            }
        };
        let token = match rest.chars().next() {
            _ if length > 0 => return Token::Text(self.take(length)),
            Some('"') => {
                self.modes.pop();
                self.take(quotes.len() - 1);
                Token::EndQuote
            }
            Some('{') => {
                self.modes.push(Mode::Interpolation { brackets: 0, blocks: 0, questions: 0 });
                Token::OpenCurly
            }
            _ => return self.unclosed_string(),
        };
        self.take(1);
        token
    }

    /// The next token of code and its start; `None` at the end.
    fn in_code(&mut self) -> Option<(u32, Token<'s>)> {
        loop {
            let before = self.code.remainder();
            let is_in_text = !self.modes.is_empty();
            if is_in_text
                && before
                    .trim_start_matches(|it: char| it != '\n' && it.is_whitespace())
                    .starts_with('\n')
            {
                return Some((self.offset(), self.unclosed_string()));
            }
            let Some(token) = self.code.next() else {
                return is_in_text.then(|| (self.offset(), self.unclosed_string()));
            };
            let token = self.whole_word().map_or(token, Ok);
            let span = Span::new(self.start + self.code.span().start as u32, self.offset());
            match token {
                Ok(Token::LineComment) => {
                    let doc =
                        self.take_line().strip_prefix('/').filter(|text| !text.starts_with('/'));
                    self.docs.extend(doc.map(|text| (span.start, text)));
                }
                Ok(Token::BlockComment) => match self.code.remainder().find("*/") {
                    Some(length) => _ = self.take(length + 2),
                    None => {
                        self.take(self.code.remainder().len());
                        self.mistakes.push(
                            mistake!(span, "this comment is never closed").hint("end it with `*/`"),
                        );
                    }
                },
                Ok(token) => return Some((span.start, self.refine(token, span))),
                Err(()) => return Some((span.start, self.stray_character(span))),
            }
        }
    }

    /// The identifier that the last token begins, if that has letters beyond ASCII.
    fn whole_word(&mut self) -> Option<Token<'s>> {
        let word = self.code.slice();
        let rest = self.code.remainder();
        if !word.starts_with(|first| first == '_' || is_xid_start(first)) {
            return None;
        }
        self.take(rest.find(|letter| !is_xid_continue(letter)).unwrap_or(rest.len()));
        Some(self.code.slice()).filter(|word| !word.is_ascii()).map(Token::Identifier)
    }

    /// What a token is, given what is around it and whether it is in a string.
    fn refine(&mut self, token: Token<'s>, span: Span) -> Token<'s> {
        let rest = self.code.remainder();
        let token = self.in_context(token, rest);
        match token {
            Token::Quote => {
                let is_long = rest.starts_with(&LONG_QUOTE[1..]);
                self.take(if is_long { LONG_QUOTE.len() - 1 } else { 0 });
                self.modes.push(Mode::Text { start: span.start, is_long });
            }
            Token::Greater if rest.starts_with(">=") => return Token::GreaterBeforeGreaterEqual,
            Token::Greater if rest.starts_with('>') => return Token::GreaterBeforeGreater,
            Token::Greater if rest.starts_with('=') => return Token::GreaterBeforeEqual,
            _ if !self.modes.is_empty() => return self.in_value(token),
            Token::CloseCurly => _ = self.open_blocks.pop(),
            Token::OpenCurly => self.open_blocks.push(span.start),
            Token::Identifier("test") if rest.trim_start().starts_with('"') => return Token::Test,
            _ => {}
        }
        token
    }

    /// Follows a value in a string, to tell its closing brace and its format from those of the code in it.
    fn in_value(&mut self, token: Token<'s>) -> Token<'s> {
        let rest = self.code.remainder();
        let Some(Mode::Interpolation { brackets, blocks, questions }) = self.modes.last_mut()
        else {
            return token;
        };
        let is_outermost = *brackets == 0 && *blocks == 0;
        match token {
            Token::OpenRound | Token::OpenSquare | Token::OpenLambda => *brackets += 1,
            Token::CloseRound | Token::CloseSquare => *brackets = brackets.saturating_sub(1),
            Token::OpenCurly if *blocks > 0 || self.previous == Some(Token::FatArrow) => {
                *blocks += 1
            }
            Token::CloseCurly if *blocks > 0 => *blocks -= 1,
            Token::CloseCurly => _ = self.modes.pop(),
            Token::Question if is_outermost => *questions += 1,
            Token::Colon if rest.starts_with('.') => {
                let digits =
                    rest[1..].find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len() - 1);
                return Token::Format(self.take(digits + 1));
            }
            Token::Colon if is_outermost && *questions > 0 => *questions -= 1,
            Token::Colon if is_outermost => {
                return Token::Format(self.take(rest.find(['}', '"', '\n']).unwrap_or(rest.len())));
            }
            _ => {}
        }
        token
    }

    fn stray_character(&mut self, span: Span) -> Token<'s> {
        let letter = self.code.slice().chars().next().unwrap_or_default();
        let mistake = match letter {
            '“' | '”' | '„' | '‘' | '’' | '«' | '»' | '\'' => {
                // What it quotes would only give more errors.
                let rest = self.code.remainder();
                let end = rest[..rest.floor_char_boundary(LONGEST_QUOTATION)]
                    .find(['“', '”', '‘', '’', '«', '»', '\'', '"', '\n'])
                    .filter(|at| !rest[*at..].starts_with('\n'));
                self.take(end.map_or(0, |at| rest.ceil_char_boundary(at + 1)));
                let kind = if letter == '\'' { "single" } else { "curly" };
                mistake!(span, "a string cannot be in {kind} quotes")
                    .hint("use straight double quotes: `\"`")
            }
            '$' if self.code.remainder().starts_with('"') => {
                mistake!(span, "`$` has no meaning here")
                    .hint("leave it out: every string takes `{…}`")
            }
            '#' => mistake!(span, "`#` has no meaning here").hint("a comment begins with `//`"),
            _ => mistake!(
                span,
                "`{}` (U+{:04X}) has no meaning here",
                letter.escape_debug(),
                u32::from(letter)
            ),
        };
        self.fail(mistake)
    }
}

pub const LONG_QUOTE: &str = "\"\"\"";

/// How far a closing quote of the wrong sort is looked for.
const LONGEST_QUOTATION: usize = 400;

impl<'s> Iterator for Lexer<'s> {
    type Item = (u32, Token<'s>, u32);

    fn next(&mut self) -> Option<Self::Item> {
        let docs = self.docs.len();
        let (start, token) = match self.modes.last() {
            Some(&Mode::Text { is_long, .. }) => (self.offset(), self.in_text(is_long)),
            _ => self.in_code()?,
        };
        for doc in &mut self.docs[docs..] {
            doc.0 = start;
        }
        self.previous = Some(token);
        Some((start, token, self.offset()))
    }
}
