//! Lists the declarations of one file, from its syntax alone.
//!
//! It needs no checking, so it is quick, and works for a file whose program is broken.

use std::ops::Range;

use super::{Kind, Script};
use crate::source::Files;
use crate::syntax::lexer::Token;
use crate::syntax::mend::{Interest, Spanned, mend};
use crate::syntax::tree::{Declaration, DeclarationKind};

/// A declaration, and those inside it.
pub struct Heading {
    /// Its name, or a test's title.
    pub name: String,
    /// Its sort.
    pub kind: Kind,
    /// What stands between its name and its body or value.
    pub detail: String,
    /// All of it, in bytes.
    pub range: Range<usize>,
    /// Its name, in bytes.
    pub name_range: Range<usize>,
    /// Its members, fields or entries.
    pub children: Vec<Heading>,
}

/// A script's declarations, as far as its syntax errors let them be seen.
pub fn outline(script: &Script) -> Vec<Heading> {
    let sources = [script.source()];
    let Ok(files) = Files::new(&sources) else { return Vec::new() };
    let (tree, _) = crate::syntax::parse_mended(&files, Interest::Everything);
    Outliner { text: script.text(), tokens: mend(&files.all()[0], Interest::Everything).tokens }
        .headings(tree.items.iter(), None)
}

struct Outliner<'s> {
    text: &'s str,
    tokens: Vec<Spanned<'s>>,
}

impl Outliner<'_> {
    fn headings<'d>(
        &self,
        declarations: impl Iterator<Item = &'d Declaration<'d>>,
        owner: Option<Kind>,
    ) -> Vec<Heading> {
        let named = declarations.filter(|declaration| !declaration.name.text.is_empty());
        named.filter_map(|declaration| self.heading(declaration, owner)).collect()
    }

    fn heading(&self, declaration: &Declaration<'_>, owner: Option<Kind>) -> Option<Heading> {
        let kind = match &declaration.kind {
            DeclarationKind::Class { is_interface: true, .. } => Kind::Interface,
            DeclarationKind::Class { .. } => Kind::Blueprint,
            DeclarationKind::Struct(_) => Kind::Struct,
            DeclarationKind::Enum(..) => Kind::Enum,
            other => leaf_kind(other, owner)?,
        };
        let name_range = declaration.name.span.start as usize..declaration.name.span.end as usize;
        let (header_end, end) = self.ends(declaration.name.span.end, kind == Kind::Entry);
        let words: Vec<_> = self.text[name_range.end..header_end].split_whitespace().collect();
        let (name, detail) = match kind {
            Kind::Test => (format!("test {}", words.join(" ")), String::new()),
            _ => (declaration.name.text.into(), words.join(" ").trim_start_matches(": ").into()),
        };
        let range = declaration.start as usize..end;
        let children = self.headings(declaration.parts(), Some(kind));
        Some(Heading { name, kind, detail, range, name_range, children })
    }

    /// Where the header ends, and the whole declaration. The tree keeps neither.
    fn ends(&self, name_end: u32, is_entry: bool) -> (usize, usize) {
        use Token::*;
        let rest = &self.tokens[self.tokens.partition_point(|token| token.0 < name_end)..];
        let mut header_end = Option::None;
        let mut end = name_end as usize;
        let mut depth = 0usize;
        for &(_, token, token_end) in rest {
            if depth == 0 && (token == CloseCurly || is_entry && matches!(token, Comma | Semicolon))
            {
                break;
            }
            if depth == 0 && matches!(token, OpenCurly | Assign | Semicolon) {
                header_end.get_or_insert(end);
            }
            end = token_end as usize;
            match token {
                OpenCurly | OpenRound | OpenLambda | OpenSquare | Quote => depth += 1,
                CloseCurly | CloseRound | CloseSquare | EndQuote => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth == 0 && matches!(token, CloseCurly | Semicolon) {
                break;
            }
        }
        (header_end.unwrap_or(end), end)
    }
}

/// `None` for what declares nothing, such as a `default`.
fn leaf_kind(declaration: &DeclarationKind<'_>, owner: Option<Kind>) -> Option<Kind> {
    Some(match declaration {
        DeclarationKind::Constant(..) => Kind::Constant,
        DeclarationKind::Variable(..) if owner == Some(Kind::Struct) => Kind::Field,
        DeclarationKind::Variable(..) | DeclarationKind::Component(..) => Kind::Property,
        DeclarationKind::Function(_) if owner.is_some() => Kind::Method,
        DeclarationKind::Function(_) => Kind::Function,
        DeclarationKind::Dispatcher(_) => Kind::Dispatcher,
        DeclarationKind::Entry(..) => Kind::Entry,
        DeclarationKind::Test(..) => Kind::Test,
        _ => return None,
    })
}
