//! Makes a program smaller while it still shows something.

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// One past the last line of the statement or declaration that begins at `first`.
fn end_of(lines: &[&str], first: usize) -> usize {
    let belongs = |line: &&&str| {
        let depth = indentation(line).cmp(&indentation(lines[first]));
        depth.is_gt() || depth.is_eq() && line.trim_start().starts_with('}')
    };
    // What has lost the lines around it keeps its indentation.
    if !lines[first].ends_with('{') {
        return first + 1;
    }
    first + 1 + lines[first + 1..].iter().take_while(belongs).count()
}

/// Drops statements, and the lines around blocks, for as long as `still_shows` holds.
pub fn shrink(source: &str, still_shows: impl Fn(&str) -> bool) -> String {
    let mut lines: Vec<_> = source.lines().collect();
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        for first in (0..lines.len()).rev() {
            if lines[first].trim_start().starts_with('}') {
                continue;
            }
            let end = end_of(&lines, first);
            let inner = lines.get(first + 1..end - 1).unwrap_or_default();
            let candidates =
                [&[], inner].map(|kept| [&lines[..first], kept, &lines[end..]].concat());
            let tried = if inner.is_empty() { 1 } else { 2 };
            if let Some(smaller) =
                candidates.into_iter().take(tried).find(|it| still_shows(&it.join("\n")))
            {
                lines = smaller;
                has_shrunk = true;
            }
        }
    }
    lines.join("\n")
}

#[test]
fn only_what_matters_is_kept() {
    let source = "F {\n  a;\n  if {\n    b;\n    wanted;\n  }\n  c;\n}\nG {\n  d;\n}";
    let shows = |text: &str| text.starts_with("F {") && text.contains("wanted");
    assert_eq!(shrink(source, shows), "F {\n    wanted;\n}");
}
