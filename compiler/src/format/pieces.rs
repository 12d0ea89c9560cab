//! A file as the formatter sees it: tokens with their roles, and the comments around each.
//!
//! It works on tokens and not on the tree, so it cannot lose a comment or change a literal.

use foldhash::HashMap;

use crate::syntax::lexer::{Lexer, Token};
use crate::syntax::tree::{OperatorKind, Tree};

/// How tightly an operator binds. A long line breaks at the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Conditional,
    Or,
    And,
    Comparison,
    OrElse,
    Bits,
    Sum,
    Product,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bracket {
    /// Round or square.
    List,
    Angle,
    Block,
    /// The braces of an enum.
    Entries,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Open(Bracket),
    Close(Bracket),
    /// A name or a literal. A string is one piece, with all that is inside it.
    Value,
    Operator(Level),
    /// It clings to what follows: `-`, `!`, `~` and `@`.
    Prefix,
    /// It clings to what it follows: `,`, `;`, a type's `?`, and most of `:`.
    Suffix,
    /// It clings to both: `.`, `?.` and `..`.
    Joint,
    /// Keywords, and whatever else has a space on each side.
    Word,
    /// Stands after the last token, to hold the last comments.
    End,
}

#[derive(Clone, Copy)]
pub struct Comment<'s> {
    pub text: &'s str,
    /// How many line breaks come just before it.
    pub breaks: usize,
}

impl Comment<'_> {
    /// Whether code can follow it on the line on which it begins.
    pub fn is_inline(&self) -> bool {
        self.text.starts_with("/*") && !self.text.contains('\n')
    }
}

pub struct Piece<'s> {
    pub text: &'s str,
    pub role: Role,
    /// For an opening bracket, the position of the closing one; otherwise its own.
    pub partner: usize,
    /// Comments on lines of their own above it.
    pub above: Vec<Comment<'s>>,
    /// Comments before it on its line.
    pub before: Vec<Comment<'s>>,
    /// Comments after it on its line.
    pub after: Vec<Comment<'s>>,
    /// How many line breaks the author left just before it, or before the comments on its line.
    pub breaks: usize,
    /// Whether it has to begin a line.
    pub begins_line: bool,
    /// Whether a space comes before it, unless it begins a line.
    pub has_space: bool,
}

/// Every token and comment, in order.
pub fn words<'s>(pieces: &[Piece<'s>]) -> impl Iterator<Item = &'s str> {
    let text = |comment: &Comment<'s>| comment.text;
    let all = pieces.iter().flat_map(move |piece| {
        let leading = piece.above.iter().chain(&piece.before).map(text);
        leading.chain([piece.text]).chain(piece.after.iter().map(text))
    });
    all.filter(|word| !word.is_empty())
}

/// `tree` is that of `text`, which has no syntax errors.
pub fn read<'s>(text: &'s str, tree: &Tree<'_>) -> Vec<Piece<'s>> {
    // Only the parser can tell an operator from a sign, or from a type's bracket.
    let operators: HashMap<_, _> = tree.operators().map(|it| (it.0.span.start, it)).collect();
    let mut reader = Reader::default();
    let mut tokens = Lexer::new(text, 0);
    let mut last_end = 0;
    while let Some((start, token, mut end)) = tokens.next() {
        let role = if let Some(&(operator, is_assignment)) = operators.get(&start) {
            while end < operator.span.end
                && let Some(next) = tokens.next()
            {
                end = next.2;
            }
            if is_assignment { Role::Word } else { Role::Operator(level(operator.kind)) }
        } else {
            reader.role(token)
        };
        let mut open_strings = usize::from(token == Token::Quote);
        while open_strings > 0
            && let Some((_, inner, inner_end)) = tokens.next()
        {
            open_strings += usize::from(inner == Token::Quote);
            open_strings -= usize::from(inner == Token::EndQuote);
            end = inner_end;
        }
        reader.push(&text[last_end..start as usize], &text[start as usize..end as usize], role);
        last_end = end as usize;
    }
    reader.push(&text[last_end..], "", Role::End);
    keep_attribute_lines(&mut reader.pieces);
    reader.pieces
}

fn level(kind: OperatorKind) -> Level {
    use OperatorKind::*;
    match kind {
        Or => Level::Or,
        OrElse => Level::OrElse,
        And => Level::And,
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => Level::Comparison,
        BitAnd | BitXor | BitOr | ShiftLeft | ShiftRight => Level::Bits,
        Add | Subtract => Level::Sum,
        Multiply | Divide | Remainder => Level::Product,
    }
}

/// The position after the attribute that begins at `at`, if one does.
pub fn after_attribute(pieces: &[Piece<'_>], at: usize) -> Option<usize> {
    let next = pieces.get(at + 2).filter(|_| pieces[at].text == "@")?;
    Some(if next.text == "(" { next.partner + 1 } else { at + 2 })
}

fn keep_attribute_lines(pieces: &mut [Piece<'_>]) {
    for at in 0..pieces.len() {
        if let Some(next) = after_attribute(pieces, at) {
            pieces[next].begins_line |= pieces[next].breaks > 0;
        }
    }
}

#[derive(Default)]
struct Reader<'s> {
    pieces: Vec<Piece<'s>>,
    /// The positions of the open brackets.
    open: Vec<usize>,
    /// For each `?` that lacks its `:`, how many brackets were open.
    questions: Vec<usize>,
}

impl<'s> Reader<'s> {
    /// The role of a token that is no binary operator.
    fn role(&mut self, token: Token<'_>) -> Role {
        use Token::*;
        let keyword = self.pieces.iter().nth_back(1).map_or("", |piece| piece.text);
        match token {
            OpenRound | OpenLambda | OpenSquare => Role::Open(Bracket::List),
            Less => Role::Open(Bracket::Angle),
            OpenCurly if keyword == "enum" => Role::Open(Bracket::Entries),
            OpenCurly => Role::Open(Bracket::Block),
            CloseRound
            | CloseSquare
            | CloseCurly
            | Greater
            | GreaterBeforeEqual
            | GreaterBeforeGreater
            | GreaterBeforeGreaterEqual => match self.open.last().map(|at| self.pieces[*at].role) {
                Some(Role::Open(bracket)) => Role::Close(bracket),
                _ => Role::Word,
            },
            Question => {
                self.questions.push(self.open.len());
                Role::Operator(Level::Conditional)
            }
            Colon if self.questions.pop_if(|depth| *depth == self.open.len()).is_some() => {
                Role::Operator(Level::Conditional)
            }
            Colon if matches!(keyword, "blueprint" | "interface") => Role::Word,
            Colon | Comma | Semicolon | Optional => Role::Suffix,
            Minus | Not | Tilde | At => Role::Prefix,
            Dot | QuestionDot | Until | Through => Role::Joint,
            Identifier(_) | Int(_) | Float(_) | Quote | True | False | None | SelfValue | Super => {
                Role::Value
            }
            _ => Role::Word,
        }
    }

    /// Adds a token, and shares out the comments in the gap before it.
    fn push(&mut self, gap: &'s str, text: &'s str, role: Role) {
        let (mut above, mut breaks) = comments(gap);
        let mut before = Vec::new();
        if breaks == 0 && !matches!(role, Role::Close(_) | Role::Suffix | Role::End) {
            while breaks == 0
                && let Some(comment) = above.pop_if(|comment| comment.is_inline())
            {
                breaks = comment.breaks;
                before.push(comment);
            }
            before.reverse();
        }
        let position = self.pieces.len();
        let mut begins_line = false;
        let mut has_space = false;
        if let Some(previous) = self.pieces.last_mut() {
            let count = above.iter().take_while(|comment| comment.breaks == 0).count();
            previous.after = above.drain(..count).collect();
            begins_line = !above.is_empty()
                || previous.after.iter().any(|comment| breaks > 0 || !comment.is_inline());
            has_space = needs_space(previous, role, !before.is_empty());
        }
        match role {
            Role::Open(_) => self.open.push(position),
            Role::Close(_) if let Some(open) = self.open.pop() => {
                self.pieces[open].partner = position
            }
            _ => {}
        }
        self.pieces.push(Piece {
            text,
            role,
            partner: position,
            above,
            before,
            after: Vec::new(),
            breaks,
            begins_line,
            has_space,
        });
    }
}

fn needs_space(previous: &Piece<'_>, next: Role, has_comment: bool) -> bool {
    use Bracket::{Angle, Block, Entries, List};
    match (previous.role, next) {
        (Role::Open(List | Angle), _) => false,
        _ if has_comment => true,
        (Role::Open(Block | Entries), Role::Close(_)) => !previous.after.is_empty(),
        (Role::Prefix | Role::Joint, _) => false,
        (_, Role::Close(List | Angle) | Role::Open(Angle) | Role::Suffix | Role::Joint) => false,
        (Role::Value | Role::Close(List), Role::Open(List)) => false,
        (_, Role::Open(List)) => previous.text != "function",
        _ => true,
    }
}

/// The comments between two tokens, and the number of line breaks after the last.
fn comments(mut gap: &str) -> (Vec<Comment<'_>>, usize) {
    let mut found = Vec::new();
    loop {
        let (space, rest) = gap.split_at(gap.find('/').unwrap_or(gap.len()));
        let breaks = space.matches('\n').count();
        let length = match rest.strip_prefix("/*") {
            _ if rest.is_empty() => return (found, breaks),
            Some(inside) => inside.find("*/").map(|length| length + "/**/".len()),
            None => rest.find('\n'),
        };
        let (text, after) = rest.split_at(length.unwrap_or(rest.len()));
        found.push(Comment { text: text.trim_end(), breaks });
        gap = after;
    }
}
