//! Standard output and error. Output is buffered, but stays in order with what goes to error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Stdout, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bpvm::__tooling::Editor;
use bpvm::{Diagnostic, Output};

const KEPT_ERROR_BYTES: usize = 2000;

/// A line of a script's output. One from a mod says so, with its script.
pub fn output_line<'a>(output: &Output<'a>) -> Cow<'a, str> {
    let origin = output.location.as_ref().and_then(|location| {
        let script = Path::new(location.file()).file_name()?;
        Some(format!("[{}: {}] ", location.mod_name()?, script.display()))
    });
    match (origin, output.is_warning) {
        (None, false) => output.text.into(),
        (origin, is_warning) => {
            [if is_warning { "warning: " } else { "" }, &origin.unwrap_or_default(), output.text]
                .concat()
                .into()
        }
    }
}

/// Text with a prefix before each of its lines.
pub fn prefixed<'a>(prefix: &str, text: Cow<'a, str>) -> Cow<'a, str> {
    if prefix.is_empty() {
        text
    } else {
        format!("{prefix}{}", text.replace('\n', &format!("\n{prefix}"))).into()
    }
}

#[derive(Clone)]
pub struct Console {
    output: Arc<Mutex<BufWriter<Stdout>>>,
    ends_with_reader: bool,
    /// Under `bp debug`, all goes here instead.
    editor: Option<Editor>,
    first_errors: Arc<Mutex<String>>,
}

impl Console {
    /// A reader such as `head` may leave early. A script that might print for ever then ends; a
    /// command whose status is a verdict has to go on.
    pub fn new(ends_with_reader: bool) -> Self {
        // Someone who is watching sees each line as it is printed.
        let capacity = if io::stdout().is_terminal() { 0 } else { 8 << 10 };
        let output = Arc::new(Mutex::new(BufWriter::with_capacity(capacity, io::stdout())));
        Self { output, ends_with_reader, editor: None, first_errors: Arc::default() }
    }

    pub fn of_editor(editor: Editor) -> Self {
        Self { editor: Some(editor), ..Self::new(false) }
    }

    /// The start of what has gone to an editor in place of standard error.
    pub fn first_errors(&self) -> String {
        self.first_errors.lock().unwrap_or_else(PoisonError::into_inner).trim_end().to_owned()
    }

    fn with_output(&self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        match write(&mut self.output.lock().unwrap_or_else(PoisonError::into_inner)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                if self.ends_with_reader {
                    std::process::exit(0);
                }
            }
            Err(error) => {
                _ = writeln!(io::stderr(), "error: cannot write the output: {error}");
                std::process::exit(1);
            }
        }
    }

    pub fn print(&self, line: &str) {
        match &self.editor {
            Some(editor) => editor.output("stdout", line, None),
            None => self.with_output(|output| writeln!(output, "{line}")),
        }
    }

    /// `Print` goes to standard output, and `Warn` to standard error.
    pub fn write(&self, output: &Output<'_>) {
        self.write_after("", output);
    }

    /// The same for one of several VMs.
    pub fn write_after(&self, prefix: &str, output: &Output<'_>) {
        let line = prefixed(prefix, output_line(output));
        match &self.editor {
            Some(editor) => editor.output(
                if output.is_warning { "stderr" } else { "stdout" },
                &line,
                output.location.as_ref(),
            ),
            None if output.is_warning => self.say(line),
            None => self.print(&line),
        }
    }

    pub fn flush(&self) {
        self.with_output(Write::flush);
    }

    /// Writes a line to standard error. If that fails, there is nowhere left to say so.
    pub fn say(&self, line: impl Display) {
        if let Some(editor) = &self.editor {
            let line = line.to_string();
            let mut errors = self.first_errors.lock().unwrap_or_else(PoisonError::into_inner);
            if errors.len() < KEPT_ERROR_BYTES {
                errors.extend([&line, "\n"]);
            }
            return editor.output("stderr", &line, None);
        }
        self.flush();
        _ = writeln!(io::stderr(), "{line}");
    }

    pub fn show(&self, diagnostics: &[Diagnostic]) {
        let has_colour = self.editor.is_none()
            && io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        for diagnostic in diagnostics {
            self.say(format_args!(
                "{}\n",
                if has_colour { diagnostic.colored() } else { diagnostic.to_string() }
            ));
        }
    }
}
