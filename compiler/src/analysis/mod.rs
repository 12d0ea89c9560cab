//! What an editor asks about a program: its mistakes, what its names mean, and what could be typed.
//!
//! The answers come from the checker itself, which records an `index` as it goes. Code with syntax
//! errors is mended first, so that they hide as little as possible.

mod colours;
mod complete;
mod describe;
mod fixes;
mod incremental;
pub(crate) mod index;
mod intrinsics;
mod outline;
mod rename;
mod signature;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bpvm_model::registry::Registry;
pub use colours::{Colour, colours};
pub use complete::{Completion, Completions};
pub use describe::{Description, Kind};
pub use fixes::Fix;
use index::{Focus, Index, Symbol};
pub use outline::{Heading, outline};
pub use signature::Signature;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{Files, Source, Span, with_line_feeds};
use crate::syntax::mend::{Interest, Surroundings};
use crate::{check, syntax};

/// A file as an editor has it. Cloning shares the text.
#[derive(Clone, PartialEq, Eq)]
pub struct Script {
    name: Arc<str>,
    text: Arc<str>,
    mod_name: Option<Arc<str>>,
}

impl Script {
    /// `name` is what messages call it. CRLF and CR become LF.
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: with_line_feeds(text), mod_name: None }
    }

    /// The same file, as a part of a mod or of none.
    #[must_use]
    pub fn in_mod(&self, mod_name: Option<Arc<str>>) -> Self {
        Self { mod_name, ..self.clone() }
    }

    /// The text in which offsets count.
    pub fn text(&self) -> &str {
        &self.text
    }

    fn source(&self) -> Source {
        // With its byte-order mark, if it has one, so that no offset moves.
        let source = Source::exact(self.name.clone(), self.text.clone());
        self.mod_name.as_ref().map_or_else(|| source.clone(), |name| source.as_part_of_mod(name))
    }
}

/// A place between two characters.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The script's position in the program.
    pub script: usize,
    /// In bytes.
    pub offset: usize,
}

/// A stretch of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The script's position in the program.
    pub script: usize,
    /// In bytes.
    pub range: Range<usize>,
}

/// Where something is declared.
#[derive(Debug, PartialEq, Eq)]
pub enum Definition {
    /// In the program.
    Script(Place),
    /// In the host or the library. These names lead to it, as `Actor` and then `Tick`.
    Native(Vec<String>),
}

/// One version of a program. It is checked when the first question needs that.
pub struct Analysis {
    base: Registry,
    scripts: Vec<Script>,
    /// The offset of each script's first byte.
    starts: Vec<usize>,
    /// The last version that had no syntax errors.
    earlier: Option<Rc<Written>>,
    /// What checking only the edited body has given.
    patched: OnceCell<Option<Rc<Written>>>,
    written: OnceCell<Rc<Written>>,
    mended: OnceCell<Pass>,
}

/// One run of the checker.
struct Pass {
    registry: Registry,
    index: Index,
    findings: check::Findings,
}

/// The program as it stands.
struct Written {
    pass: Pass,
    problems: Vec<(Place, Diagnostic)>,
    has_syntax_errors: bool,
    scripts: Vec<Script>,
    mistakes: Diagnostics,
    /// How many single bodies have been checked since the whole program was.
    checks_in_a_row: usize,
}

impl Analysis {
    /// The scripts are one program, which may use all that `base` has.
    pub fn new(base: &Registry, scripts: Vec<Script>) -> Self {
        let lengths = scripts.iter().map(|script| script.text.len() + 1);
        let starts = lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)));
        Self {
            base: base.clone(),
            starts: starts.collect(),
            scripts,
            earlier: None,
            patched: Default::default(),
            written: Default::default(),
            mended: Default::default(),
        }
    }

    /// The next version, which is checked only where it has to be.
    #[must_use]
    pub fn edited(&self, scripts: Vec<Script>) -> Self {
        let known = self.written.get().or(self.patched.get().and_then(Option::as_ref));
        let earlier = known.filter(|it| !it.has_syntax_errors).or(self.earlier.as_ref()).cloned();
        Self { earlier, ..Self::new(&self.base, scripts) }
    }

    /// Whether the last edit needs only one body checked.
    pub fn is_incremental(&self) -> bool {
        self.patched().is_some()
    }

    /// The errors and warnings of declaration files, as natives that are added to `base`.
    pub fn problems_of_declarations(
        base: &Registry,
        scripts: Vec<Script>,
    ) -> Vec<(Place, Diagnostic)> {
        // The compiler passes over a second copy of a file.
        let distinct: Vec<_> = (0..scripts.len())
            .filter(|it| scripts[..*it].iter().all(|other| other.text != scripts[*it].text))
            .collect();
        let analysis = Self::new(base, distinct.iter().map(|it| scripts[*it].clone()).collect());
        let locate = |problem: Diagnostic| {
            let place = analysis.place(problem.span);
            (Place { script: distinct[place.script], ..place }, problem)
        };
        crate::compile_declarations(base, &analysis.sources())
            .diagnostics
            .into_iter()
            .map(locate)
            .collect()
    }

    /// The errors and warnings of compiling, but for the limits that only making bytecode finds.
    pub fn problems(&self) -> &[(Place, Diagnostic)] {
        &self.written().problems
    }

    /// The name at the cursor, and what it means.
    pub fn describe(&self, cursor: Cursor) -> Option<(Place, Description)> {
        self.about_name(cursor, |pass, span, symbol| {
            Some((self.place(span), pass.describe(symbol)?))
        })
    }

    /// Where the name at the cursor is declared. From an override's own name, that is its original.
    pub fn definition(&self, cursor: Cursor) -> Option<Definition> {
        self.about_name(cursor, |pass, span, symbol| self.definition_of(pass, span, symbol))
    }

    fn definition_of(&self, pass: &Pass, span: Span, symbol: &Symbol) -> Option<Definition> {
        let symbol = match symbol {
            Symbol::Function(id)
                if pass.index.declarations.get(symbol) == Some(&span)
                    && let Some(original) = pass.registry[*id].overrides.first() =>
            {
                &Symbol::Function(*original)
            }
            other => other,
        };
        Some(match pass.index.declarations.get(symbol) {
            Some(span) => Definition::Script(self.place(*span)),
            None => {
                let Description { owner, name, .. } = pass.describe(symbol)?;
                Definition::Native(owner.into_iter().chain([name]).collect())
            }
        })
    }

    /// Every use of the name at the cursor, in order. A function is one with its overrides.
    pub fn references(&self, cursor: Cursor, with_declarations: bool) -> Vec<Place> {
        let Some((_, symbol)) = self.symbol_at(cursor) else { return Vec::new() };
        let pass = self.resolved();
        let family = self.resolved().family(symbol);
        let uses = pass.index.uses.iter().filter(|(span, symbol)| {
            family.contains(symbol)
                && (with_declarations || !pass.index.declared_at.contains_key(&span.start))
        });
        uses.map(|(span, _)| self.place(*span)).collect()
    }

    fn offset(&self, cursor: Cursor) -> Option<u32> {
        let offset = self.scripts.get(cursor.script)?.text.floor_char_boundary(cursor.offset);
        u32::try_from(self.starts[cursor.script] + offset).ok()
    }

    fn place(&self, span: Span) -> Place {
        let script = self.starts.partition_point(|start| *start <= span.start as usize) - 1;
        let start = self.starts[script];
        Place { script, range: span.start as usize - start..span.end as usize - start }
    }

    fn symbol_at(&self, cursor: Cursor) -> Option<&(Span, Symbol)> {
        self.resolved().index.at(self.offset(cursor)?)
    }

    fn sources(&self) -> Vec<Source> {
        self.scripts.iter().map(Script::source).collect()
    }

    fn check(
        &self,
        files: &Files<'_>,
        tree: &syntax::tree::Tree<'_>,
        diagnostics: &mut Diagnostics,
        focus: Option<Focus>,
    ) -> Pass {
        let mut index = Index { focus, ..Index::default() };
        let (registry, findings) =
            check::observe(self.base.clone(), files, tree, diagnostics, &mut index);
        index.sort();
        Pass { registry, index, findings }
    }

    fn empty_pass(&self) -> Pass {
        Pass {
            registry: self.base.clone(),
            index: Index::default(),
            findings: check::Findings::default(),
        }
    }

    fn patched(&self) -> Option<&Rc<Written>> {
        self.patched.get_or_init(|| self.check_edited_body()).as_ref()
    }

    fn conclude(
        &self,
        files: &Files<'_>,
        pass: Pass,
        mistakes: Diagnostics,
        has_syntax_errors: bool,
    ) -> Written {
        let problems = mistakes
            .clone()
            .finish(files)
            .into_iter()
            .map(|it| (self.place(it.span), it))
            .collect();
        Written {
            pass,
            problems,
            has_syntax_errors,
            scripts: self.scripts.clone(),
            mistakes,
            checks_in_a_row: 0,
        }
    }

    fn written(&self) -> &Written {
        self.written.get_or_init(|| {
            if let Some(patched) = self.patched() {
                return patched.clone();
            }
            let sources = self.sources();
            let mut diagnostics = Diagnostics::default();
            let files = match Files::new(&sources) {
                Ok(files) => files,
                Err(name) => {
                    let script = self.scripts.iter().position(|it| it.name == name).unwrap_or(0);
                    let problems =
                        vec![(Place { script, range: 0..0 }, Diagnostic::too_large(name))];
                    return Rc::new(Written {
                        pass: self.empty_pass(),
                        problems,
                        has_syntax_errors: false,
                        scripts: Vec::new(),
                        mistakes: diagnostics,
                        checks_in_a_row: 0,
                    });
                }
            };
            let tree = syntax::parse(&files, &mut diagnostics);
            let has_syntax_errors = !diagnostics.errors.is_empty();
            let pass = self.check(&files, &tree, &mut diagnostics, None);
            Rc::new(self.conclude(&files, pass, diagnostics, has_syntax_errors))
        })
    }

    /// The pass that knows the most names.
    fn resolved(&self) -> &Pass {
        if !self.written().has_syntax_errors {
            return &self.written().pass;
        }
        self.mended.get_or_init(|| self.with_mended(Interest::Everything, |pass, _| pass))
    }

    /// Mends and checks what is of interest. Only typing has surroundings, which borrow the text.
    fn with_mended<T>(
        &self,
        interest: Interest,
        answer: impl FnOnce(Pass, Option<Surroundings<'_>>) -> T,
    ) -> T {
        let sources = self.sources();
        let Ok(files) = Files::new(&sources) else { return answer(self.empty_pass(), None) };
        let (tree, surroundings) = syntax::parse_mended(&files, interest);
        // The emptied bodies would fill the list of errors, and checking stops when that is full.
        let focus = match interest {
            Interest::Everything => None,
            Interest::Reading(at) => Some(at),
            Interest::Typing(_) => surroundings.as_ref().map(|it| it.word.start),
        };
        let pass = self.check(&files, &tree, &mut Diagnostics::default(), focus.map(Focus::new));
        answer(pass, surroundings)
    }

    /// Answers from a whole pass if there is one already, and otherwise checks only one function.
    fn about_name<T>(
        &self,
        cursor: Cursor,
        answer: impl FnOnce(&Pass, Span, &Symbol) -> Option<T>,
    ) -> Option<T> {
        let offset = self.offset(cursor)?;
        let sound = self
            .written
            .get()
            .or_else(|| self.patched())
            .filter(|written| !written.has_syntax_errors);
        let pass = match sound.map(|written| &written.pass).or(self.mended.get()) {
            Some(whole) => whole,
            None => &self.with_mended(Interest::Reading(offset), |pass, _| pass),
        };
        let (span, symbol) = pass.index.at(offset)?;
        answer(pass, *span, symbol)
    }

    /// Checks the declarations, and only the function that the cursor is in.
    fn focused<T>(
        &self,
        cursor: Cursor,
        answer: impl FnOnce(&Pass, &Surroundings<'_>) -> Option<T>,
    ) -> Option<T> {
        let interest = Interest::Typing(self.offset(cursor)?);
        self.with_mended(interest, |pass, surroundings| answer(&pass, &surroundings?))
    }
}
