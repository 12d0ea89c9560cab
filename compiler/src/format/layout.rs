//! Deciding which pieces begin a line, and how far in.
//!
//! The author has a say in two things: a block that spans lines stays open, and so does a list that
//! breaks after its bracket. What is opened here for its length looks just like that, which is why
//! a second pass changes nothing.

use std::ops::Range;

use super::pieces::{Bracket, Level, Piece, Role, after_attribute};

const LINE_WIDTH: usize = 120;
pub const INDENT: &str = "    ";

/// For each piece that begins a line, its depth of indentation.
pub fn lay_out(pieces: &[Piece<'_>]) -> Vec<Option<usize>> {
    let mut layout = Layout::new(pieces);
    let end = pieces.len() - 1;
    layout.statements(0..end, 0);
    layout.begin_line(end, 0);
    layout.depths
}

struct Layout<'a> {
    pieces: &'a [Piece<'a>],
    depths: Vec<Option<usize>>,
    /// Running totals up to each position, so that asking whether a range fits takes no scan.
    widths: Vec<usize>,
    forced_breaks: Vec<usize>,
    column: usize,
    /// The first piece of the current line.
    line_start: usize,
}

fn width(piece: &Piece<'_>) -> usize {
    let comments = piece.before.iter().chain(&piece.after).filter(|comment| comment.is_inline());
    let comments: usize = comments.map(|comment| comment.text.chars().count() + 1).sum();
    usize::from(piece.has_space)
        + piece.text.chars().take_while(|letter| *letter != '\n').count()
        + comments
}

impl<'a> Layout<'a> {
    fn new(pieces: &'a [Piece<'a>]) -> Self {
        let mut widths = vec![0];
        let mut forced_breaks = vec![0];
        let mut open_braces = 0;
        for (at, piece) in pieces.iter().enumerate() {
            let follows_bracket = at > 0 && matches!(pieces[at - 1].role, Role::Open(_));
            let is_kept = match piece.role {
                Role::Close(_) if follows_bracket => false,
                _ if at > 0 && pieces[at - 1].role == Role::Open(Bracket::Angle) => false,
                Role::Close(Bracket::Block | Bracket::Entries) => true,
                _ if follows_bracket => true,
                // Between the statements of a block, but not before its `else`.
                _ => open_braces > 0 && begins_statement(pieces, at),
            };
            match piece.role {
                Role::Open(Bracket::Block) => open_braces += 1,
                Role::Close(Bracket::Block) => open_braces -= 1,
                _ => {}
            }
            let is_forced = piece.begins_line || is_kept && piece.breaks > 0;
            widths.push(widths[at] + width(piece));
            forced_breaks.push(forced_breaks[at] + usize::from(is_forced));
        }
        let depths = vec![None; pieces.len()];
        Self { pieces, depths, widths, forced_breaks, column: 0, line_start: 0 }
    }

    fn begin_line(&mut self, at: usize, depth: usize) {
        self.depths[at] = Some(depth);
        self.column = depth * INDENT.len();
        self.line_start = at;
    }

    fn width(&self, range: Range<usize>) -> usize {
        let dropped = self.depths[range.start].is_some() && self.pieces[range.start].has_space;
        self.widths[range.end] - self.widths[range.start] - usize::from(dropped)
    }

    fn has_forced_break(&self, range: Range<usize>) -> bool {
        self.forced_breaks[range.end] > self.forced_breaks[range.start + 1]
    }

    /// Whether the pieces can go on the rest of the current line.
    fn fits(&self, range: Range<usize>) -> bool {
        !self.has_forced_break(range.clone()) && self.column + self.width(range) <= LINE_WIDTH
    }

    /// Begins a line if a comment leaves no choice.
    fn make_way(&mut self, at: usize, depth: usize) {
        if self.pieces[at].begins_line && self.depths[at].is_none() {
            self.begin_line(at, depth);
        }
    }

    fn place(&mut self, range: Range<usize>) {
        self.column += self.width(range);
    }

    /// The positions in a range that no bracket inside it encloses.
    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> + use<'a> {
        let pieces = self.pieces;
        std::iter::successors(Some(range.start), |at| Some(pieces.get(*at)?.partner + 1))
            .take_while(move |at| *at < range.end)
    }

    /// Cuts a range before each outermost position that `is_start`.
    fn split(&self, range: Range<usize>, is_start: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let starts = self.outermost(range.clone()).filter(|at| *at == range.start || is_start(*at));
        let starts: Vec<_> = starts.chain([range.end]).collect();
        starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    fn is_empty(&self, open: usize) -> bool {
        self.pieces[open].partner == open + 1 && !self.pieces[open + 1].begins_line
    }

    fn statements(&mut self, range: Range<usize>, depth: usize) {
        for statement in self.split(range, |at| begins_statement(self.pieces, at)) {
            self.begin_line(statement.start, depth);
            bpvm_model::with_stack(|| self.item(statement, depth));
        }
    }

    /// A statement, a declaration or an element of a list. Its blocks open all, or none.
    fn item(&mut self, mut range: Range<usize>, depth: usize) {
        while let Some(next) = after_attribute(self.pieces, range.start) {
            self.operand(range.start..next, depth + 1);
            self.make_way(next, depth);
            range.start = next;
        }
        if self.fits(range.clone()) {
            return self.place(range);
        }
        let mut start = range.start;
        for open in self.outermost(range.clone()) {
            let Role::Open(bracket @ (Bracket::Block | Bracket::Entries)) = self.pieces[open].role
            else {
                continue;
            };
            let close = self.pieces[open].partner;
            self.make_way(start, depth);
            if self.pieces[open].begins_line && self.depths[open].is_none() {
                self.expression(start..open, depth + 1);
                self.begin_line(open, depth);
                start = open;
            }
            if self.is_empty(open) {
                self.expression(start..close + 1, depth + 1);
            } else {
                self.expression(start..open + 1, depth + 1);
                match bracket {
                    Bracket::Block => self.statements(open + 1..close, depth + 1),
                    _ => {
                        let semicolon =
                            self.outermost(open + 1..close).find(|at| self.pieces[*at].text == ";");
                        let functions = semicolon.map_or(close, |at| at + 1);
                        self.elements(open + 1..functions, depth + 1);
                        self.statements(functions..close, depth + 1);
                    }
                }
                self.begin_line(close, depth);
                self.place(close..close + 1);
            }
            start = close + 1;
        }
        if start < range.end {
            self.make_way(start, depth + 1);
        }
        self.expression(start..range.end, depth + 1);
    }

    /// Code without blocks. `depth` is that of the lines on which it goes on.
    fn expression(&mut self, range: Range<usize>, depth: usize) {
        if range.is_empty() {
            return;
        }
        if self.fits(range.clone()) {
            return self.place(range);
        }
        let pieces = self.pieces;
        let level = |at: usize| match pieces[at].role {
            Role::Operator(level) => Some(level),
            _ => None,
        };
        let loosest = self.outermost(range.clone()).skip(1).filter_map(level).min();
        let values = match pieces[range.start].text {
            "case" => self.split(range.clone(), |at| pieces[at - 1].text == ","),
            _ => Vec::new(),
        };
        let (parts, shares_lines) = match loosest {
            _ if values.len() > 1 => (values, true),
            Some(loosest) => {
                (self.split(range, |at| level(at) == Some(loosest)), loosest > Level::And)
            }
            None => match self.queries(range.clone()) {
                links if links.len() > 1 => (links, false),
                _ => return self.operand(range, depth),
            },
        };
        for (position, part) in parts.into_iter().enumerate() {
            let stays = shares_lines && !pieces[part.start].begins_line && self.fits(part.clone());
            if position > 0 && !stays {
                self.begin_line(part.start, depth);
            }
            self.expression(part, depth + usize::from(position > 0));
        }
    }

    /// Cuts a chain after each call, if at least two of them take a lambda and none has a block in it.
    fn queries(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let pieces = self.pieces;
        let arrows = |open: usize| {
            self.outermost(open + 1..pieces[open].partner).filter(|at| pieces[*at].text == "=>")
        };
        let calls = self.outermost(range.clone()).filter(|at| pieces[*at].text == "(");
        let lambdas: Vec<_> = calls.filter_map(|open| arrows(open).last()).collect();
        if lambdas.len() < 2 || lambdas.iter().any(|arrow| pieces[arrow + 1].text == "{") {
            return Vec::new();
        }
        self.split(range, |at| matches!(pieces[at].text, "." | "?.") && pieces[at - 1].text == ")")
    }

    /// The `{` of a lambda that ends a list, if all before it can stay on this line.
    fn hugged_block(&self, open: usize) -> Option<usize> {
        let close = self.pieces[open].partner;
        let block = self.outermost(open + 1..close).last()?;
        let is_last = self.pieces[block].role == Role::Open(Bracket::Block)
            && !self.is_empty(block)
            && !self.pieces[close].begins_line;
        (is_last && self.fits(open..block + 1)).then_some(block)
    }

    /// Code that can break only inside its lists.
    fn operand(&mut self, range: Range<usize>, depth: usize) {
        let mut at = range.start;
        while at < range.end {
            self.make_way(at, depth);
            let close = self.pieces[at].partner;
            if !self.can_open(at) {
                self.place(at..at + 1);
                at += 1;
                continue;
            }
            // What follows has to fit too, up to the next place where the line could break.
            let next_list = (close + 1..range.end).find(|next| self.can_open(*next));
            let reach = next_list.map_or(range.end, |next| next + 1);
            if self.has_forced_break(at..close + 1)
                || self.column + self.width(at..reach) > LINE_WIDTH
            {
                let outer = self.depths[self.line_start].unwrap_or(0);
                let last_line = match self.hugged_block(at) {
                    Some(block) => {
                        self.place(at..block + 1);
                        self.statements(block + 1..close - 1, outer + 1);
                        close - 1
                    }
                    None => {
                        bpvm_model::with_stack(|| self.elements(at + 1..close, outer + 1));
                        close
                    }
                };
                self.begin_line(last_line, outer);
                self.place(last_line..close + 1);
            } else {
                self.place(at..close + 1);
            }
            at = close + 1;
        }
    }

    /// Whether this is a list that gains by having its elements on lines of their own.
    fn can_open(&self, open: usize) -> bool {
        let close = self.pieces[open].partner;
        let first = open + 1;
        if self.pieces[open].role != Role::Open(Bracket::List) || self.is_empty(open) {
            return false;
        }
        // One token is no shorter on a line of its own, and in `([…])` the inner list opens.
        let holds_one_thing = self.pieces[first].partner + 1 == close;
        !holds_one_thing || self.has_forced_break(open..first + 1) || self.pieces[close].begins_line
    }

    /// One element to a line, but for the rows that the author made, and for plain values.
    fn elements(&mut self, inside: Range<usize>, depth: usize) {
        let pieces = self.pieces;
        let open = inside.start - 1;
        let has_rows = pieces[inside.start].breaks > 0 || pieces[inside.start].begins_line;
        let is_plain = pieces[open].text == "["
            && self.outermost(inside.clone()).all(|at| {
                matches!(pieces[at].role, Role::Value | Role::Prefix | Role::Joint)
                    || pieces[at].text == ","
            });
        let mut row = None;
        for element in self.split(inside, |at| pieces[at - 1].text == ",") {
            let first = &pieces[element.start];
            let stays = row == Some(self.line_start)
                && !first.begins_line
                && if has_rows { first.breaks == 0 } else { is_plain }
                && self.fits(element.clone());
            if !stays {
                self.begin_line(element.start, depth);
                row = Some(element.start);
            }
            self.item(element, depth);
        }
    }
}

fn begins_statement(pieces: &[Piece<'_>], at: usize) -> bool {
    let previous = &pieces[at - 1];
    // After the block of a lambda, its expression goes on.
    let goes_on = matches!(
        (pieces[at].role, pieces[at].text),
        (Role::Word, "else" | "catch")
            | (Role::Close(Bracket::List) | Role::Suffix | Role::Operator(_), _)
    );
    matches!(previous.text, ";" | "}") && !goes_on
}
