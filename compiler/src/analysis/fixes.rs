//! Edits that put a mistake right.
//!
//! Most are read off the hint, so that a fix does just what the user has been told. What a block lacks is listed by the checker itself.

use std::ops::Range;

use super::describe::visibility_word;
use super::{Analysis, Place};
use crate::diagnostic::{Diagnostic, Missing};
use crate::source::Span;
use crate::syntax::lexer::{Lexer, Token};

const INDENT: &str = "    ";

/// One way to mend a mistake, in the mistake's own script.
pub struct Fix {
    /// What a menu calls it.
    pub title: String,
    /// The bytes that it replaces.
    pub range: Range<usize>,
    /// What comes in their place.
    pub text: String,
}

/// Where a word last stands on its own, in a stretch of text.
fn find_word(text: &str, within: Range<usize>, word: &str) -> Option<Range<usize>> {
    let tokens = Lexer::new(&text[within.clone()], within.start as u32);
    tokens
        .map(|(start, _, end)| start as usize..end as usize)
        .filter(|range| text[range.clone()] == *word)
        .last()
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |end| end + 1)
}

/// The fixes that a hint spells out, for a mistake at a range. `declaring_word` is the keyword of what may have to be declared otherwise.
fn from_hint(
    text: &str,
    at: Range<usize>,
    hint: &str,
    declaring_word: Option<Range<usize>>,
) -> Option<Vec<Fix>> {
    let parts: Vec<_> = hint.split('`').collect();
    let so_far = line_start(text, at.start)..at.end;
    let fix = |title: String, range, text: &str| Fix { title, range, text: text.to_owned() };
    let replace = |range: Range<usize>, new: &str| fix(format!("Write `{new}`"), range, new);
    let insert =
        |offset: usize, new: &str| fix(format!("Add `{}`", new.trim()), offset..offset, new);
    let before_keyword = || {
        ["pure", "latent", "function", "event", "component"]
            .into_iter()
            .filter_map(|word| Some(find_word(text, so_far.clone(), word)?.start))
            .min()
    };
    Some(vec![match parts[..] {
        ["did you mean ", name, "?"] => replace(
            at.start
                + text[at.clone()]
                    .rfind('.')
                    .filter(|_| !name.contains('.'))
                    .map_or(0, |dot| dot + 1)..at.end,
            name,
        ),
        ["write ", word @ ("none" | "self"), ""] | ["remove it, or name it ", word, ""] => {
            replace(at, word)
        }
        ["write ", new, " instead of ", old, ""] => replace(find_word(text, so_far, old)?, new),
        ["write ", "var", ""] => replace(
            find_word(text, so_far.clone(), "let")?.start..find_word(text, so_far, "mut")?.end,
            "var",
        ),
        ["to set it later, use ", new, ""] => replace(find_word(text, so_far, "let")?, new),
        ["to compare, write ", new, ""] => replace(at, new),
        ["write ", full, ", or put ", _, _] => replace(at, full),
        ["write ", word, " before it"] => insert(at.start, &format!("{word} ")),
        ["add ", ";", " here"] => insert(at.end, ";"),
        ["add " | "to call it, add " | "for a ", ending @ ("()" | ".Get()" | ".Chars()"), ""] => {
            insert(at.end, ending)
        }
        ["add ", "as int", ""] => insert(at.end, " as int"),
        [_, "override" | "override component", ""] if hint.contains("write") => {
            insert(before_keyword()?, "override ")
        }
        ["write ", "override pure function", ""] => insert(before_keyword()?, "pure "),
        ["make it an ", "event", _, "latent function", ..] => {
            let keyword = declaring_word?;
            return Some(vec![replace(keyword.clone(), "event"), insert(keyword.start, "latent ")]);
        }
        ["it is declared with ", "let", _, "var", ""] => replace(declaring_word?, "var"),
        ["remove ", word, ""] => {
            let range = find_word(text, so_far, word)?;
            fix(
                format!("Remove `{word}`"),
                range.start..text.len() - text[range.end..].trim_start().len(),
                "",
            )
        }
        ["write ", "await", _, "start", _] => {
            let callee = start_of_operand(text, at.start);
            return Some(vec![insert(callee, "await "), insert(callee, "start ")]);
        }
        _ => return None,
    }])
}

/// Where the path that ends in the name at an offset begins, as in `Team[0].Leader.Walk`.
fn start_of_operand(text: &str, name: usize) -> usize {
    let line = line_start(text, name);
    let tokens: Vec<_> = Lexer::new(&text[line..name], line as u32).collect();
    let mut start = name;
    let mut depth = 0;
    let mut wants_operand = false;
    for (offset, token, _) in tokens.into_iter().rev() {
        match token {
            Token::CloseRound | Token::CloseSquare if wants_operand => depth += 1,
            Token::OpenRound | Token::OpenSquare if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            Token::Dot | Token::QuestionDot => wants_operand = true,
            Token::Identifier(_) | Token::SelfValue | Token::Super if wants_operand => {
                wants_operand = false
            }
            _ => break,
        }
        start = offset as usize;
    }
    start
}

/// Adds lines at the end of the first block after an offset.
fn add_to_block(text: &str, after: usize, title: String, lines: &[String]) -> Option<Fix> {
    let mut depth = 0;
    let mut lexer = Lexer::new(&text[after..], after as u32);
    let (close, ..) = lexer.with_values_marked().find(|(_, token, _)| {
        depth += i32::from(*token == Token::OpenCurly) - i32::from(*token == Token::CloseCurly);
        depth == 0 && *token == Token::CloseCurly
    })?;
    let line = &text[line_start(text, after)..after];
    let margin = &line[..line.len() - line.trim_start().len()];
    let added: String = lines.iter().map(|line| format!("\n{margin}{INDENT}{line}")).collect();
    Some(Fix {
        title,
        range: text[..close as usize].trim_end().len()..close as usize,
        text: format!("{added}\n{margin}"),
    })
}

impl Analysis {
    /// The `let` of the local at a place, or the `function` around it, whichever a hint is about.
    fn declaring_word(&self, place: &Place, hint: &str) -> Option<Range<usize>> {
        let text = self.scripts[place.script].text();
        let index = &self.written().pass.index;
        let offset = (self.starts[place.script] + place.range.start) as u32;
        if hint.contains("`let`") {
            let name = self.place(*index.declarations.get(&index.at(offset)?.1)?).range;
            let before = text.get(..name.start)?.trim_end().strip_suffix("let")?;
            return Some(before.len()..before.len() + "let".len());
        }
        let body = index
            .bodies
            .iter()
            .find(|body| (body.block.start..body.block.end).contains(&offset))?;
        let header = self.place(Span::new(body.start, body.block.start)).range;
        let (start, _, end) = Lexer::new(&text[header.clone()], header.start as u32)
            .find(|it| it.1 == Token::Function)?;
        Some(start as usize..end as usize)
    }

    /// The ways to mend one of the [`problems`](Self::problems).
    pub fn fixes(&self, place: &Place, problem: &Diagnostic) -> Vec<Fix> {
        let text = self.scripts[place.script].text();
        let pass = &self.written().pass;
        let fix = match problem.missing.as_deref() {
            None => {
                return problem
                    .hint()
                    .and_then(|hint| {
                        from_hint(text, place.range.clone(), hint, self.declaring_word(place, hint))
                    })
                    .unwrap_or_default();
            }
            Some(Missing::Cases(entries)) => {
                let lines: Vec<_> =
                    entries.iter().map(|entry| format!("case {entry} {{}}")).collect();
                add_to_block(text, place.range.end, "Add the missing cases".to_owned(), &lines)
            }
            Some(Missing::Bodies(functions)) => {
                let registry = &pass.registry;
                let lines = functions.iter().map(|id| {
                    let result = registry[*id].result.as_ref().map(|ty| {
                        format!(" return {}; ", pass.literal(&registry.default_value(ty), ty))
                    });
                    format!(
                        "{}override {} {} {{{}}}",
                        visibility_word(registry[*id].visibility),
                        pass.function_keywords(*id),
                        registry.signature_text(*id),
                        result.unwrap_or_default()
                    )
                });
                add_to_block(
                    text,
                    place.range.end,
                    "Add the missing overrides".to_owned(),
                    &lines.collect::<Vec<_>>(),
                )
            }
        };
        fix.into_iter().collect()
    }
}
