//! Hints for what people type who come from other languages.
//!
//! None of it parses, so it is recognised in the text around a syntax error. A hint has to lead to code that
//! means what its author did, so these come before the guesses by spelling.

pub const NO_GENERICS: &str = "there are no generics: name a real type, such as `int` or `Actor`";

/// `before` is the text up to the token that the parser has refused, and `rest` begins with that token.
pub(super) fn hint(before: &str, rest: &str, expected: &[&str]) -> Option<&'static str> {
    let line = before.rsplit(['\n', ';', '{', '}']).next().unwrap_or(before).trim();
    let words = if line.is_empty() { rest } else { line };
    let first_word = words.split(|it: char| !it.is_alphanumeric() && it != '_').next()?;
    let is_around = |twice: &str| {
        rest.starts_with(twice)
            || line.ends_with(twice)
            || before.ends_with(&twice[1..]) && rest.starts_with(&twice[1..])
    };
    let assigns =
        rest.trim_start_matches(['+', '-', '*', '/', '%', '&', '|', '^', '<']).starts_with('=')
            && !rest.starts_with("=>");
    Some(match first_word {
        "loop" if line == "loop" && rest.starts_with('{') => "write `while true { … }`",
        "match" if line == "match" || rest.starts_with('{') => {
            "write `switch Value { case A { … } case B { … } }`"
        }
        "foreach" => "write `for Item in Items { … }`",
        "import" | "using" | "require" | "include" if line.is_empty() => {
            "remove this: the scripts that are loaded together see each other already"
        }
        "case" if rest.starts_with("=>") || line.contains("=>") => {
            "a `case` has a block: `case A { … }`"
        }
        _ if is_around("++") => "as a statement of its own, write `Count += 1;`",
        _ if is_around("--") => "as a statement of its own, write `Count -= 1;`",
        _ if rest.starts_with('|') && expected.contains(&"int") => {
            "a lambda is written `X => X * 2`, or `(A, B) => A + B`"
        }
        _ if assigns && line.contains("=>") => {
            "a lambda that assigns needs braces: `() => { Count += 1; }`"
        }
        _ if rest.starts_with('<')
            && line.split(' ').any(|word| matches!(word, "function" | "struct" | "blueprint")) =>
        {
            NO_GENERICS
        }
        _ => return None,
    })
}
