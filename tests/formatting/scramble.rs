//! Taking a script apart without the compiler's lexer, and putting it together untidily.

use bpvm::Random;

const OPERATORS: [&str; 25] = [
    "=>", "??", "?.", "<<=", ">>=", "..=", "<<", ">>", "..", "->", "&&", "||", "==", "!=", "<=",
    ">=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "test \"",
];

/// The length of the string that `text` begins with.
fn string_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let quotes = if text.starts_with("\"\"\"") { "\"\"\"" } else { "\"" };
    let mut at = quotes.len();
    let mut depth = 0;
    loop {
        match bytes[at] {
            b'"' if depth == 0 && text[at..].starts_with(quotes) => return at + quotes.len(),
            b'"' if depth > 0 => at += string_length(&text[at..]) - 1,
            b'\\' if text[at..].starts_with("\\u{") => at += 2,
            b'\\' => at += 1,
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn word_length(text: &str) -> usize {
    let is_number = text.starts_with(|it: char| it.is_ascii_digit());
    let goes_on = |&(at, letter): &(usize, char)| match letter {
        '.' => is_number && text[at + 1..].starts_with(|it: char| it.is_ascii_digit()),
        '+' | '-' => is_number && text[..at].ends_with(['e', 'E']) && !text.starts_with("0x"),
        _ => letter == '_' || letter.is_alphanumeric() || !letter.is_ascii(),
    };
    text.char_indices().find(|it| !goes_on(it)).map_or(text.len(), |(at, _)| at.max(1))
}

/// Tokens and comments. A `test` is one with its title, since only space may part them.
fn split(mut text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    loop {
        text = text.trim_start_matches(|it: char| it.is_whitespace() || it == '\u{FEFF}');
        let length = match OPERATORS.iter().find(|it| text.starts_with(**it)) {
            _ if text.is_empty() => return found,
            _ if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            _ if text.starts_with("/*") => text[2..].find("*/").unwrap() + 4,
            _ if text.starts_with('"') => string_length(text),
            Some(&"test \"") => 5 + string_length(&text[5..]),
            Some(operator) => operator.len(),
            None => word_length(text),
        };
        found.push(text[..length].trim_end());
        text = &text[length..];
    }
}

/// What formatting must keep. A `>` is by itself, since it may end a type before a `>` or a `=`.
pub fn words(text: &str) -> Vec<&str> {
    let parts = split(text).into_iter().map(|word| (word, word.starts_with('>')));
    parts.flat_map(|(word, is_split)| word.split_inclusive(move |_| is_split)).collect()
}

/// The same program with random space and comments between its tokens.
pub fn scramble(text: &str, seed: u64) -> String {
    const GAPS: [&str; 12] = [
        "\n",
        "\n\n\n",
        "\t  ",
        " /* a */ ",
        " /* b */ /* c */\n",
        " // d \n",
        "\n// e\n",
        "\n\n/// f\n\n",
        "\n/* g */ ",
        " /* h\n  i */ ",
        "\n/* j\n */ /* k */ ",
        " /* l */ // m\n/* n */ // o\n",
    ];
    let mut random = Random::new(seed);
    let mut scrambled = String::new();
    // From a mess to one long line.
    let rarity = [2, 10, 40, 400][random.up_to(3) as usize];
    for word in split(text) {
        let gap = GAPS.get(random.up_to(GAPS.len() as u64 * rarity) as usize).unwrap_or(&" ");
        scrambled.extend([word, if word.starts_with("//") { "\n" } else { "" }, gap]);
    }
    scrambled
}
