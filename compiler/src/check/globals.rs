//! Which global a name means, where several have it.
//!
//! A script may hide a native, and a later load an earlier one. A reload compiles all loads at
//! once, so each name remembers its load, and unchanged text keeps its meaning.

use bpvm_model::registry::{Global, Info};

use super::Checker;
use super::builtins::Builtin;
use crate::diagnostic::mistake;
use crate::source::Span;
use crate::syntax::tree::Identifier;

impl Checker<'_> {
    /// The number of the load that the text is a part of.
    pub(super) fn load_at(&self, span: Span) -> u32 {
        self.files.at(span).load.unwrap_or(self.registry.load_count)
    }

    /// The globals of exactly this spelling, newest first.
    pub(super) fn globals_spelled<'s>(
        &'s self,
        name: &'s str,
    ) -> impl Iterator<Item = (Global, &'s Info)> {
        let all = self.registry.globals_named(name);
        all.map(|global| (global, self.registry.info(global)))
            .filter(move |(_, info)| info.name.as_str() == name)
    }

    pub(super) fn has_global(&self, name: Identifier<'_>) -> bool {
        if self.registry.modules.is_empty() {
            return self.globals_spelled(name.text).next().is_some();
        }
        self.globals_in_reach(name, |_| true).map_or(true, |found| !found.is_empty())
    }

    /// The newest global of exactly this spelling that `select` takes. In a reload, one from a later
    /// load than the name's own counts only if the name would otherwise mean nothing.
    pub(super) fn global<T>(
        &self,
        name: Identifier<'_>,
        select: impl Fn(Global) -> Option<T>,
    ) -> Option<T> {
        if self.registry.modules.is_empty() {
            return self.first_of(
                self.globals_spelled(name.text).map(|(global, _)| global),
                name,
                select,
            );
        }
        self.first_of(
            self.globals_in_reach(name, |global| select(global).is_some()).ok()?,
            name,
            select,
        )
    }

    fn first_of<T>(
        &self,
        candidates: impl IntoIterator<Item = Global>,
        name: Identifier<'_>,
        select: impl Fn(Global) -> Option<T>,
    ) -> Option<T> {
        let mut later = None;
        for global in candidates {
            let Some(selected) = select(global) else { continue };
            let info = self.registry.info(global);
            if info.load == 0 || info.load <= self.load_at(name.span) {
                return Some(selected);
            }
            let hides_built_in = matches!(global, Global::Function(_) | Global::Struct(_))
                && Builtin::named(name.text).is_some();
            if !hides_built_in {
                later = Some(selected);
            }
        }
        later
    }

    /// Warns, once, if a call goes to another file's global where the library has a function.
    pub(super) fn warn_of_takeover(&mut self, name: Identifier<'_>, global: Global) {
        let info = self.registry.info(global);
        let is_library_function =
            |(other, info): (Global, &Info)| other.function().is_some() && info.is_library();
        let takes_over = !info.is_native
            && info.split_name().0.is_none()
            && info.origin != self.files.at(name.span).name
            && (self.globals_spelled(name.text).any(is_library_function)
                || Builtin::named(name.text).is_some());
        if !takes_over || !self.findings.takeovers.insert(global) {
            return;
        }
        let text = name.text;
        let caller = &self.files.at(name.span).name;
        let mistake = match self
            .tree
            .items
            .iter()
            .find(|item| item.name.text == text && self.module_at(item.name.span).is_none())
        {
            Some(declaration) => mistake!(
                declaration.name.span,
                "this `{text}` takes the place of the library's, also where {caller} calls it"
            ),
            None => {
                mistake!(name.span, "this is the `{text}` in {}, not the library's", info.origin)
            }
        };
        self.diagnostics.warn(mistake.hint("unless that is meant, give it another name"));
    }
}
