//! Notes where a debugger can stop: at each statement, at each `else if`, and at each pass of a loop.
//!
//! By now the source's statements are mixed with those that lowering has added, so a loop is known by its keyword.

use bpvm_model::bytecode::Stop;

use super::Emitter;
use crate::source::Span;

impl Emitter<'_> {
    /// Emits something that has a stop, unless it takes no instruction.
    pub(super) fn with_stop(&mut self, span: Span, emit: impl FnOnce(&mut Self)) {
        if self.stop_offsets.insert(span.start) {
            self.add_stop(span);
        }
        emit(self);
        // Other ways may lead to whatever comes next.
        let here = self.here();
        self.code.stops.pop_if(|stop| stop.position == here);
    }

    fn add_stop(&mut self, span: Span) {
        let position = self.here();
        let (line, column) = self.file.line_and_column(span.start);
        if self.is_reachable {
            self.code.stops.pop_if(|stop| stop.position == position);
            self.code.stops.push(Stop { position, line, column });
        }
    }

    fn begins_with(&self, span: Span, keyword: &str) -> bool {
        let text = span
            .start
            .checked_sub(self.file.start)
            .and_then(|start| self.file.text.get(start as usize..));
        text.and_then(|text| text.strip_prefix(keyword))
            .is_some_and(|rest| !rest.starts_with(unicode_ident::is_xid_continue))
    }

    /// Moves the stop of a `while` to its test, which each pass comes back to.
    pub(super) fn stop_at_test(&mut self, span: Span) {
        if self.begins_with(span, "while") {
            let place = self.file.line_and_column(span.start);
            self.code.stops.pop_if(|stop| (stop.line, stop.column) == place);
            self.add_stop(span);
        }
    }

    /// Gives a `for` another stop, between its passes.
    pub(super) fn stop_between_passes(&mut self, span: Span) {
        if self.begins_with(span, "for") {
            self.add_stop(span);
        }
    }
}
