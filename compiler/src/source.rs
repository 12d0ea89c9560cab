//! Source files, and the way from a span to its line and column.
//!
//! Offsets run on from one file to the next, so a span is two numbers and needs no file.

use std::sync::Arc;

/// The largest source file that is compiled.
pub const MAX_SOURCE_BYTES: usize = 16 << 20;

/// One file's name and text.
#[derive(Clone, Debug)]
pub struct Source {
    name: Arc<str>,
    text: Arc<str>,
    purpose: Purpose,
    /// In a reload, the number of the load that it came with.
    load: Option<u32>,
    mod_name: Option<Arc<str>>,
}

/// What a program's files are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Running,
    /// The `test` blocks get code too.
    Tests,
    /// They declare a host's natives.
    Declarations,
    /// It is the body of one function.
    Console,
}

impl Source {
    /// `name` is what messages call it. A byte-order mark is dropped, and CRLF and CR become LF.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        Self::exact(name.into(), with_line_feeds(text))
    }

    /// The text must have no CR.
    pub(crate) fn exact(name: Arc<str>, text: Arc<str>) -> Self {
        Self { name, text, purpose: Purpose::Running, load: None, mod_name: None }
    }

    /// The same file, to be compiled as a part of an earlier load.
    #[doc(hidden)]
    #[must_use]
    pub fn as_part_of_load(&self, load: u32) -> Self {
        Self { load: Some(load), ..self.clone() }
    }

    /// The same file, as a part of a mod. The registry has to have that mod's rules.
    #[doc(hidden)]
    #[must_use]
    pub fn as_part_of_mod(&self, name: &Arc<str>) -> Self {
        Self { mod_name: Some(name.clone()), ..self.clone() }
    }

    pub(crate) fn all_for<'a>(
        purpose: Purpose,
        sources: impl IntoIterator<Item = &'a Self>,
    ) -> Vec<Self> {
        sources.into_iter().map(|source| Self { purpose, ..source.clone() }).collect()
    }

    pub(crate) fn mod_name(&self) -> Option<&str> {
        self.mod_name.as_deref()
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text, as it is compiled.
    pub fn text(&self) -> &str {
        &self.text
    }
}

pub(crate) fn with_line_feeds(text: &str) -> Arc<str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// A stretch of text. Offsets run on from one file to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end }
    }

    pub fn to(self, last: Self) -> Self {
        Self::new(self.start, last.end)
    }
}

pub(crate) struct File<'s> {
    pub name: Arc<str>,
    /// The name without its folder and ending.
    pub module: bpvm_model::Name,
    pub text: &'s str,
    /// The offset of its first byte.
    pub start: u32,
    /// In a reload, the number of the load that it came with.
    pub load: Option<u32>,
    pub mod_name: Option<&'s Arc<str>>,
    line_starts: Vec<u32>,
    /// The offsets of the bytes that continue a character, so that a column takes no scan. The
    /// language server's `line-index` scans the line, which would be quadratic here, where each
    /// instruction has a position.
    continuations: Vec<u32>,
}

impl File<'_> {
    /// A stretch of it, for the parser, which looks up no lines.
    pub fn part(&self, span: Span) -> Self {
        let text = &self.text[(span.start - self.start) as usize..(span.end - self.start) as usize];
        Self {
            name: self.name.clone(),
            module: self.module.clone(),
            text,
            start: span.start,
            line_starts: Vec::new(),
            continuations: Vec::new(),
            ..*self
        }
    }

    /// Both count from 1, and the column counts characters.
    pub fn line_and_column(&self, offset: u32) -> (u32, u32) {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let line_start = self.line_starts[line - 1];
        let before = |offset| self.continuations.partition_point(|at| *at < offset) as u32;
        (line as u32, offset - line_start - (before(offset) - before(line_start)) + 1)
    }

    /// The text of the line that holds an offset, and the offset at which that begins.
    pub fn line_at(&self, offset: u32) -> (&str, u32) {
        let start = self.line_starts[self.line_and_column(offset).0 as usize - 1];
        (self.text[(start - self.start) as usize..].split('\n').next().unwrap_or_default(), start)
    }
}

/// All files of one program.
pub(crate) struct Files<'s>(Vec<File<'s>>, Purpose);

impl<'s> Files<'s> {
    /// `Err` is the name of a file that is too large, alone or with the ones before it.
    pub fn new(sources: &'s [Source]) -> Result<Self, Arc<str>> {
        let mut files = Vec::new();
        let mut start = 0u32;
        for Source { name, text, load, mod_name, .. } in sources {
            let next =
                start.checked_add(text.len() as u32 + 1).filter(|_| text.len() <= MAX_SOURCE_BYTES);
            let next = next.ok_or_else(|| name.clone())?;
            let line_ends = text.match_indices('\n').map(|(at, _)| start + at as u32 + 1);
            let searched = if text.is_ascii() { "" } else { text };
            let continuations = (start..).zip(searched.bytes()).filter(|it| it.1 & 0xC0 == 0x80);
            let file_name = name.rsplit(['/', '\\']).next().unwrap_or(name);
            files.push(File {
                name: name.clone(),
                module: file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem).into(),
                text,
                start,
                load: *load,
                mod_name: mod_name.as_ref(),
                line_starts: [start].into_iter().chain(line_ends).collect(),
                continuations: continuations.map(|(at, _)| at).collect(),
            });
            start = next;
        }
        Ok(Self(files, sources.first().map_or(Purpose::Running, |source| source.purpose)))
    }

    pub fn purpose(&self) -> Purpose {
        self.1
    }

    pub fn all(&self) -> &[File<'s>] {
        &self.0
    }

    pub fn at(&self, span: Span) -> &File<'s> {
        &self.0[self.0.partition_point(|file| file.start <= span.start) - 1]
    }

    pub fn text(&self, span: Span) -> &'s str {
        let file = self.at(span);
        &file.text[(span.start - file.start) as usize..(span.end - file.start) as usize]
    }
}
