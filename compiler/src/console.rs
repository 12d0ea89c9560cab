//! Compiling a console's line against a running program.
//!
//! The text is parsed as it was typed, between tokens that make it a function's body. So a message's line and column are the user's own.

use std::ops::Range;

use bpvm_model::registry::{Global, Registry};
use bpvm_model::types::{ClassId, Type};

use crate::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::source::{Files, Purpose, Source};
use crate::syntax::lexer::{Lexer, Token};
use crate::syntax::tree::Tree;
use crate::{Compilation, check, syntax};

/// What messages and a fault's stack call the line.
pub(crate) const NAME: &str = "console";

/// The name of the `out` parameter that gets the line's value. No variable can have it.
pub const RESULT: &str = "the result";

/// What a line can use besides the program.
#[derive(Default)]
pub struct ConsoleScope {
    /// The class of `self`.
    pub class: Option<ClassId>,
    /// The function's first parameters.
    pub inputs: Vec<ConsoleInput>,
    /// Whether the line may change nothing but its own variables.
    pub is_pure: bool,
    /// For a debugger, the type whose function the line stands in. If that is a struct or an enum, an input may be called `self`.
    pub home: Option<Global>,
    /// For a debugger, the file whose module the line is in, and whose `use` lines it has.
    pub file: Option<Source>,
    /// Whether it can use the private members of all objects.
    pub sees_private: bool,
}

/// An object that the line names, or a variable of an earlier line.
pub struct ConsoleInput {
    /// What the line calls it.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Whether the line may change it.
    pub is_variable: bool,
}

/// Adds one function. After the inputs, it has an `out` parameter for [`RESULT`] if the text ends in a value, and for each variable that it declares.
pub fn compile_console(registry: &Registry, text: &str, scope: &ConsoleScope) -> Compilation {
    let sources = Source::all_for(Purpose::Console, [&Source::new(NAME, text)]);
    let files = match Files::new(&sources) {
        Ok(files) => files,
        Err(name) => {
            return Compilation { program: None, diagnostics: vec![Diagnostic::too_large(name)] };
        }
    };
    bpvm_model::with_stack(|| {
        let mut diagnostics = Diagnostics::default();
        let tree = syntax::parse(&files, &mut diagnostics);
        let program = diagnostics.errors.is_empty().then(|| {
            check::check_console(registry.clone(), &files, &tree, &mut diagnostics, scope)
        });
        let program = program.filter(|_| diagnostics.errors.is_empty());
        let mut diagnostics = diagnostics.finish(&files);
        // They are about values that are never used, and here those are shown or kept.
        diagnostics.retain(|diagnostic| diagnostic.severity() == Severity::Error);
        Compilation { program, diagnostics }
    })
}

/// The names that can follow a dot after a value of this type.
pub fn member_names(registry: &Registry, ty: &Type) -> Vec<String> {
    let Ok(files) = Files::new(&[]) else { return Vec::new() };
    check::members_for_console(
        registry.clone(),
        &files,
        &Tree::default(),
        &mut Diagnostics::default(),
        ty,
    )
}

/// A name in a line, which is no member of something else.
pub struct Word {
    /// Where it stands.
    pub range: Range<usize>,
    /// The same with the `.Name` after it, if one follows at once.
    pub path: Option<Range<usize>>,
    /// Whether a `let` or a `var` outside any block declares it.
    pub is_declared: bool,
}

/// Those in a text, which must have no CR.
pub fn words(text: &str) -> Vec<Word> {
    let tokens: Vec<_> = Lexer::new(text, 0).collect();
    let mut depth = 0;
    let mut words = Vec::new();
    for (position, &(start, token, end)) in tokens.iter().enumerate() {
        depth += nesting(token);
        let previous = position.checked_sub(1).map(|it| tokens[it].1);
        if matches!(token, Token::Identifier(_))
            && !matches!(previous, Some(Token::Dot | Token::QuestionDot))
        {
            let path = match tokens[position + 1..] {
                [(_, Token::Dot, _), (next, Token::Identifier(_), last), ..] if next == end + 1 => {
                    Some(start as usize..last as usize)
                }
                _ => None,
            };
            words.push(Word {
                range: start as usize..end as usize,
                path,
                is_declared: depth == 0
                    && previous.is_some_and(|it| matches!(it, Token::Let | Token::Var))
                    && is_at_statement(&tokens[..position - 1]),
            });
        }
    }
    words
}

fn is_at_statement(before: &[(u32, Token<'_>, u32)]) -> bool {
    before.last().is_none_or(|last| matches!(last.1, Token::Semicolon | Token::CloseCurly))
}

fn nesting(token: Token<'_>) -> isize {
    match token {
        Token::OpenCurly | Token::OpenRound | Token::OpenLambda | Token::OpenSquare => 1,
        Token::CloseCurly | Token::CloseRound | Token::CloseSquare => -1,
        _ => 0,
    }
}

/// Whether a bracket or a long string is still open at the end of the text, so that a prompt should ask for more.
pub fn is_unfinished(text: &str) -> bool {
    text.matches(r#"""""#).count() % 2 == 1
        || Lexer::new(text, 0).map(|(_, token, _)| nesting(token)).sum::<isize>() > 0
}
