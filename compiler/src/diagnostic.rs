//! Errors and warnings: a plain sentence, a marked span, and a hint.
//!
//! The checker makes cheap `Mistake`s that hold only a span. Lines and excerpts are looked up at
//! the end, for the few that are shown.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use bpvm_model::Location;
use bpvm_model::types::FunctionId;

use crate::source::{Files, MAX_SOURCE_BYTES, Span};

/// More mistakes than anyone reads. It also bounds the time that hints take.
pub(crate) const MOST_DIAGNOSTICS: usize = 200;
/// Of a longer line, or a longer message, only about this much is shown.
const LONGEST_TEXT: usize = 400;

/// Whether a diagnostic stops the program from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One mistake in a script. Prints with its line of source.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    severity: Severity,
    message: String,
    hint: Option<String>,
    location: Location,
    line: String,
    marked: Range<usize>,
    pub(crate) span: Span,
    pub(crate) missing: Option<Arc<Missing>>,
}

/// What the block after a mistake lacks, for an editor to add.
#[derive(Debug)]
pub(crate) enum Missing {
    /// Of a `switch`, each as `Enum.Entry`.
    Cases(Vec<String>),
    /// Of a class.
    Bodies(Vec<FunctionId>),
}

impl Diagnostic {
    /// Error or warning.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What might put it right.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Where the marked span begins.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The text that `Display` gives, with a terminal's colours.
    pub fn colored(&self) -> String {
        self.render(&Renderer::styled())
    }

    /// Mistakes in a file that is not a script, each with its severity, its bytes and its message.
    #[doc(hidden)]
    pub fn all_in(
        source: &crate::Source,
        mistakes: Vec<(Severity, Range<usize>, String)>,
    ) -> Vec<Self> {
        let files = match Files::new(std::slice::from_ref(source)) {
            Ok(files) => files,
            Err(name) => return vec![Self::too_large(name)],
        };
        let offset = |at: usize| source.text().floor_char_boundary(at) as u32;
        let place = |(severity, range, message): (_, Range<usize>, String)| {
            let span = Span::new(offset(range.start), offset(range.end.max(range.start)));
            locate(&files, severity, Mistake::new(span, message))
        };
        mistakes.into_iter().take(MOST_DIAGNOSTICS).map(place).collect()
    }

    pub(crate) fn too_large(file: Arc<str>) -> Self {
        let limit = MAX_SOURCE_BYTES >> 20;
        let message = format!("the file is larger than the limit of {limit} MiB");
        let location = Location::new(file, 1, 1);
        Self {
            severity: Severity::Error,
            message,
            hint: None,
            location,
            line: String::new(),
            marked: 0..0,
            span: Span::default(),
            missing: None,
        }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let marked = AnnotationKind::Primary.span(self.marked.clone()).label(self.hint.as_deref());
        let snippet = Snippet::source(&self.line).line_start(self.location.line() as usize);
        let shown_column = self.line[..self.marked.start].chars().count() + 1;
        let report = level
            .primary_title(&self.message)
            .element(snippet.path(self.location.file()).annotation(marked));
        // The renderer counts the column in the excerpt, which may have lost its line's start.
        let shown =
            Location::new(self.location.file().into(), self.location.line(), shown_column as u32);
        renderer.render(&[report]).replacen(&shown.to_string(), &self.location.to_string(), 1)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(&Renderer::plain()))
    }
}

/// Says that a mistake has been reported, so that whatever depends on it stays silent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reported;

pub(crate) type Checked<T> = Result<T, Reported>;

/// A diagnostic before its place has been looked up.
#[derive(Clone)]
pub(crate) struct Mistake {
    pub span: Span,
    message: String,
    hint: Option<String>,
    missing: Option<Arc<Missing>>,
    /// For an editor, the number of the body whose check has found it.
    body: Option<usize>,
}

impl Mistake {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), hint: None, missing: None, body: None }
    }

    pub fn lacking(self, missing: Arc<Missing>) -> Self {
        Self { missing: Some(missing), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the candidate that `wanted` is closest to, if one is close.
    pub fn suggest<'a>(self, wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match bpvm_model::closest_name(wanted, candidates) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

/// Builds a [`Mistake`] from a span and a format string.
macro_rules! mistake {
    ($span:expr, $($message:tt)*) => { $crate::diagnostic::Mistake::new($span, format!($($message)*)) };
}
pub(crate) use mistake;

#[derive(Clone, Default)]
pub(crate) struct Diagnostics {
    /// For an editor, the number of the body that is being checked.
    pub body: Option<usize>,
    pub errors: Vec<Mistake>,
    warnings: Vec<Mistake>,
}

impl Diagnostics {
    pub fn error(&mut self, mistake: Mistake) -> Reported {
        if self.errors.len() + 1 == MOST_DIAGNOSTICS {
            self.errors
                .push(mistake!(mistake.span, "there are too many mistakes to list them all"));
        } else if !self.is_full() {
            self.errors.push(Mistake { body: self.body, ..mistake });
        }
        Reported
    }

    pub fn warn(&mut self, mistake: Mistake) {
        if self.warnings.len() < MOST_DIAGNOSTICS {
            self.warnings.push(Mistake { body: self.body, ..mistake });
        }
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() >= MOST_DIAGNOSTICS
    }

    /// These with one body's own replaced, and the others moved. The new ones begin with the syntax errors, and what they say of the file's headings is known already.
    /// `None` if any may have been left out for being too many.
    pub fn with_body_replaced(
        &self,
        body: usize,
        new: Self,
        syntax_errors: usize,
        moved: impl Fn(Span) -> Span,
    ) -> Option<Self> {
        let merged = |old: &[Mistake], new: Vec<Mistake>, kept: usize| {
            let others = old
                .iter()
                .filter(|it| it.body != Some(body))
                .map(|it| Mistake { span: moved(it.span), ..it.clone() });
            let own = new
                .into_iter()
                .enumerate()
                .filter(|(position, it)| *position < kept || it.body.is_some());
            let all: Vec<_> =
                others.chain(own.map(|(_, it)| Mistake { body: Some(body), ..it })).collect();
            (old.len().max(all.len()) < MOST_DIAGNOSTICS).then_some(all)
        };
        Some(Self {
            body: None,
            errors: merged(&self.errors, new.errors, syntax_errors)?,
            warnings: merged(&self.warnings, new.warnings, 0)?,
        })
    }

    /// Everything, in the order of the source.
    pub fn finish(self, files: &Files<'_>) -> Vec<Diagnostic> {
        let errors = self.errors.into_iter().map(|mistake| (Severity::Error, mistake));
        let mut all: Vec<_> =
            errors.chain(self.warnings.into_iter().map(|it| (Severity::Warning, it))).collect();
        all.sort_by_key(|(_, mistake)| mistake.span.start);
        all.into_iter().map(|(severity, mistake)| locate(files, severity, mistake)).collect()
    }
}

fn locate(
    files: &Files<'_>,
    severity: Severity,
    Mistake { span, message, hint, missing, .. }: Mistake,
) -> Diagnostic {
    let file = files.at(span);
    let (line, column) = file.line_and_column(span.start);
    let (text, line_start) = file.line_at(span.start);
    let start = (span.start - line_start) as usize;
    let first = text.floor_char_boundary(start.saturating_sub(LONGEST_TEXT / 2));
    let excerpt = &text[first..text.floor_char_boundary(first + LONGEST_TEXT)];
    Diagnostic {
        severity,
        message: shortened(message),
        hint: hint.map(shortened),
        location: Location::new(file.name.clone(), line, column).in_mod(file.mod_name.cloned()),
        line: excerpt.to_owned(),
        marked: start - first..((span.end - line_start) as usize - first).min(excerpt.len()),
        span,
        missing,
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push('…');
    }
    text
}
