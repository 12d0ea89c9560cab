//! The tokens that depend on what is around them.
//!
//! A word that has become a keyword since the first release is one only where no name could stand, so
//! older scripts keep their meaning. Telling these apart here keeps the grammar free of conflicts, and gives
//! the formatter and the mender the same answer as the parser.

use unicode_ident::is_xid_continue;

use super::lexer::{Lexer, Token};

/// So that brackets inside each other are not each searched to their end.
const LONGEST_PARAMETER_LIST: usize = 4096;

/// What is left after any space and comments.
fn after_space(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|it: char| {
            it.is_whitespace() || matches!(it, '\u{FEFF}' | '\u{200B}')
        });
        let end = match text.get(..2) {
            Some("//") => "\n",
            Some("/*") => "*/",
            _ => return text,
        };
        text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

/// The word that comes next, which may be empty, and what follows it.
fn next_word(text: &str) -> (&str, &str) {
    let text = after_space(text);
    let (word, rest) = text.split_at(text.find(|it| !is_xid_continue(it)).unwrap_or(text.len()));
    (word, after_space(rest))
}

/// Whether the text after a `(` is a list of parameters, its `)`, and `=>`.
fn is_lambda(text: &str) -> bool {
    let mut rest = &text[..text.floor_char_boundary(LONGEST_PARAMETER_LIST)];
    let mut depth = 0;
    loop {
        let (word, after) = next_word(rest);
        let mut letters = after.chars();
        match letters.next() {
            Some(')') if depth == 0 => return after_space(letters.as_str()).starts_with("=>"),
            Some(')') => depth -= 1,
            Some('(') if word == "function" => depth += 1,
            Some(',' | ':' | '.' | '<' | '>' | '-' | '?') => {}
            Some(letter) if is_xid_continue(letter) && word == "latent" => {
                rest = after;
                continue;
            }
            _ => return false,
        }
        rest = letters.as_str();
    }
}

impl<'s> Lexer<'s> {
    /// `rest` is the text after the token.
    pub(super) fn in_context(&mut self, token: Token<'s>, rest: &str) -> Token<'s> {
        use Token::*;
        let follows_value = matches!(
            self.previous,
            Some(Identifier(_) | Int(_) | Float(_) | CloseRound | CloseSquare | EndQuote)
        );
        let is_first =
            matches!(self.previous, Option::None | Some(Semicolon | OpenCurly | CloseCurly));
        let is_before = |signs: &[char]| after_space(rest).starts_with(signs);
        let is_before_name = || !matches!(next_word(rest).0, "" | "as" | "is");
        // The end of the text counts too, so that a line that is being typed is completed.
        let is_heading = || {
            is_first
                && self.open_blocks.is_empty()
                && (is_before_name() || after_space(rest).is_empty())
        };
        match token {
            For | OpenCurly | Semicolon => {
                self.is_in_head_of_for = token == For;
                token
            }
            OpenRound if !follows_value && is_lambda(rest) => OpenLambda,
            Question
                if is_before(&[',', ')', ';', '=', '>', '{', '}'])
                    || after_space(rest).is_empty() =>
            {
                Optional
            }
            Ref if matches!(next_word(rest).0, "function" | "pure" | "latent" | "event") => {
                RefModifier
            }
            Latent if matches!(next_word(rest), ("function", after) if after.starts_with('(')) => {
                LatentType
            }
            Identifier("module") if is_heading() => Module,
            Identifier("use") if is_heading() => Use,
            Identifier("try") if is_first && is_before(&['{']) => Try,
            Identifier("catch")
                if self.previous == Some(CloseCurly) && (is_before(&['{']) || is_before_name()) =>
            {
                Catch
            }
            Identifier("by") if self.is_in_head_of_for && follows_value => By,
            Identifier("static")
                if matches!(
                    next_word(rest).0,
                    "function"
                        | "pure"
                        | "latent"
                        | "ref"
                        | "event"
                        | "var"
                        | "const"
                        | "private"
                        | "protected"
                        | "override"
                        | "abstract"
                ) =>
            {
                Static
            }
            _ => token,
        }
    }
}
