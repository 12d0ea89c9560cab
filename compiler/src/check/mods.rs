//! What a mod may use, and what may use a mod.
//!
//! The game cannot name a mod's declarations, so it compiles the same with any mods or none. A mod can name only the
//! natives that the host has allowed it.

use bpvm_model::registry::{CallerUse, Global, Member};
use bpvm_model::types::FunctionId;

use super::Checker;
use crate::diagnostic::{Checked, Mistake, mistake};
use crate::source::{Purpose, Span};

fn denied(what: &str, mod_name: &str, span: Span) -> Mistake {
    mistake!(span, "the mod `{mod_name}` may not use `{what}`")
        .hint("the game decides which natives are open to a mod")
}

impl<'a> Checker<'a> {
    pub(super) fn mod_at(&self, span: Span) -> Option<&'a str> {
        if self.registry.mods.is_empty() {
            return None;
        }
        self.files.at(span).mod_name.map(|name| &**name)
    }

    pub(super) fn is_open_to(&self, global: Global, span: Span) -> bool {
        match self.mod_at(span) {
            Some(name) => self.registry.permits_global(name, global),
            None => {
                self.registry.info(global).mod_name.is_none()
                    || self.files.purpose() == Purpose::Console
            }
        }
    }

    pub(super) fn not_open(&self, global: Global, span: Span) -> Mistake {
        let name = &self.registry.info(global).name;
        match self.mod_at(span) {
            Some(mod_name) => denied(name, mod_name, span),
            None => mistake!(span, "`{name}` is in a mod, which the game cannot depend on")
                .hint("find a mod's classes with `GetChildClasses`"),
        }
    }

    pub(super) fn check_permitted(&mut self, member: Member, span: Span) -> Checked<()> {
        match self.mod_at(span).filter(|name| !self.registry.permits_member(name, member)) {
            Some(name) => {
                self.fail(denied(&self.registry.member_info(member).name.clone(), name, span))
            }
            None => Ok(()),
        }
    }

    /// Whoever called the delegate would be taken for its caller.
    pub(super) fn check_mods_delegate(&mut self, function: FunctionId, span: Span) -> Checked<()> {
        if self.mod_at(span).is_none()
            || self.registry[function].caller_use() != Some(CallerUse::Checked)
        {
            return Ok(());
        }
        let name = &self.registry[function].info.name;
        self.fail(
            mistake!(span, "in a mod, `{name}` cannot be a delegate").hint("call it from a lambda"),
        )
    }

    /// To override a native is to use it.
    pub(super) fn check_mods_overrides(&mut self) {
        if self.registry.mods.is_empty() {
            return;
        }
        for (id, declaration) in self.functions.clone() {
            for original in self.registry[id].overrides.clone() {
                _ = self.check_permitted(Member::Function(original), declaration.name.span);
            }
        }
    }
}
