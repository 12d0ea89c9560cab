//! Other people's text, made safe to stand in Markdown.
//!
//! Names and doc comments come from scripts, which may be a stranger's, so they must not be able to
//! add markup.

/// One line that shows exactly this text.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', letter]);
            }
            _ if letter.is_control() => escaped.push(' '),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// A code span, fenced by more backticks than it holds in a row.
pub fn code(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let padding = if longest > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace(char::is_control, " "))
}

/// A doc comment's paragraphs, each as one line. Of Markdown, only its `code` keeps its meaning.
pub fn paragraphs(comment: &str) -> Vec<String> {
    let lines: Vec<_> = comment.lines().map(str::trim).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| paragraph(&lines.join(" "))).collect()
}

fn paragraph(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('`')
        && let Some((span, after)) = after.split_once('`')
    {
        text += &plain(before);
        // Two spans with nothing between them would be read as one with a longer fence.
        if span.is_empty() || text.ends_with('`') {
            text += &plain(&format!("`{span}`"));
        } else {
            text += &code(span);
        }
        rest = after;
    }
    text += &plain(rest);
    // These would begin a list or a rule.
    let digits = text.len() - text.trim_start_matches(|letter: char| letter.is_ascii_digit()).len();
    if text[digits..].starts_with(if digits == 0 { ['-', '+'] } else { ['.', ')'] }) {
        text.insert(digits, '\\');
    }
    text
}
