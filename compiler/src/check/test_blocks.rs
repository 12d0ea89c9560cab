//! `test` blocks. Each is checked like an event, so that it cannot rot, but has code only in a
//! program that is compiled for its tests.

use bpvm_model::registry::{FunctionDefinition, FunctionFlags};

use super::scope::{Context, Scope};
use super::{Checker, Declared};
use crate::diagnostic::Checked;
use crate::source::{Purpose, Span};
use crate::syntax::tree::{BlockId, DeclarationKind, Identifier};
use crate::testing;

impl<'a> Checker<'a> {
    pub(super) fn check_tests(&mut self) {
        for item in &self.tree.items {
            if let DeclarationKind::Test(block) = item.kind {
                _ = self.as_body(item, block, None, |it| it.check_test(item, block));
            }
        }
    }

    fn check_test(&mut self, item: Declared<'a>, block: BlockId) -> Checked<()> {
        let context =
            Context::Function { name: "test", is_pure: false, may_wait: true, result: Ok(None) };
        let title = self.unescape(self.title_after(item.name));
        let clients = self.clients_of_test(item);
        let body = self.within(Scope::new(None, context), |it| it.body(item.name, block))?;
        if self.files.purpose() != Purpose::Tests || !self.diagnostics.errors.is_empty() {
            return Ok(());
        }
        let file = self.files.at(item.name.span);
        let mut info = self.info(item.name);
        testing::describe(&mut info, &title?, file.line_and_column(item.name.span.start), clients?);
        let flags = FunctionFlags::EVENT | FunctionFlags::HIDDEN;
        let id =
            self.registry.add_function(FunctionDefinition { info, flags, ..Default::default() });
        self.checked_bodies.push((id, body));
        Ok(())
    }

    /// The text of the string that follows the word `test`, with its escapes as written.
    fn title_after(&self, keyword: Identifier<'_>) -> Identifier<'a> {
        let file = self.files.at(keyword.span);
        let rest = &file.text[(keyword.span.end - file.start) as usize..];
        let rest = rest.split_once('"').map_or("", |(_, rest)| rest);
        let mut is_escaped = false;
        let length = rest.find(|letter| {
            let is_end = letter == '"' && !is_escaped;
            is_escaped = letter == '\\' && !is_escaped;
            is_end
        });
        let text = &rest[..length.unwrap_or(0)];
        let start = file.start + (file.text.len() - rest.len()) as u32;
        Identifier { text, span: Span::new(start, start + text.len() as u32) }
    }
}
