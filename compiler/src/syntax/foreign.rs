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
    let begins_with_word =
        |word: &str| rest.strip_prefix(word).is_some_and(|it| it.starts_with([' ', '(']));
    let assigns =
        rest.trim_start_matches(['+', '-', '*', '/', '%', '&', '|', '^', '<']).starts_with('=')
            && !rest.starts_with("=>");
    Some(match first_word {
        "loop" if line == "loop" && rest.starts_with('{') => "write `while true { … }`",
        "match" if line == "match" || rest.starts_with('{') => {
            "write `switch Value { case A { … } case B { … } }`"
        }
        "foreach" | "for" if first_word == "foreach" || line == "for" && rest.starts_with('(') => {
            "write `for Item in Items { … }`, or `for Index in 0..Count { … }`"
        }
        "catch" if rest.starts_with("catch") && expected.contains(&"catch") => {
            "write `catch Trouble { … }`, without brackets or a type"
        }
        "finally" => "put `defer { … }` at the start of the `try` block",
        "throw" | "raise" => "to raise a fault, write `Assert(false, \"why\");`",
        "let" if line == "let mut" => "write `var`",
        "const" if line.is_empty() && expected.contains(&"while") => {
            "inside a function, write `let`"
        }
        "int" | "float" | "bool" | "string" if line == first_word => {
            "write `var Name = Value;`, or `var Name: Type;`"
        }
        "case" | "default" if rest.starts_with(':') && expected.contains(&"{") => {
            "a `case` has a block, and needs no `break`: `case A { … }`"
        }

        "import" | "using" | "require" | "include" if line.is_empty() => {
            "remove this: the scripts that are loaded together see each other already"
        }
        "case" if rest.starts_with("=>") || line.contains("=>") => {
            "a `case` has a block: `case A { … }`"
        }
        _ if line.ends_with(" match")
            || expected.contains(&"int") && begins_with_word("switch") =>
        {
            "`switch` is a statement: declare a `var`, and assign it in each `case`"
        }
        _ if expected.contains(&"int") && begins_with_word("if") => {
            "as a value, write `Condition ? A : B`"
        }
        _ if is_around("::") => "write a dot, as in `Team.Red`",
        _ if line.ends_with("??") && rest.starts_with('=') => "write `Name = Name ?? Value;`",
        _ if rest.starts_with("[]") && expected.contains(&"<") => {
            "the type is written `Array<int>`"
        }
        _ if rest.starts_with('{') && line.ends_with('=') && expected.contains(&"int") => {
            "a map is written `[Key: Value]`, and an array `[A, B]`"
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
