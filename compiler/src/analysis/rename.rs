//! Renaming, which is refused unless the program means the same afterwards.
//!
//! No rules predict a clash. The renamed text is checked again, and each name must still lead to
//! the same declaration.

use bpvm_model::registry::Member;
use bpvm_model::types::FunctionId;
use foldhash::{HashMap, HashSet};

use super::index::{Symbol, parameters};
use super::{Analysis, Cursor, Pass, Place, Script};
use crate::diagnostic::{Diagnostic, Severity};
use crate::syntax::lexer::{Lexer, Token};

impl Pass {
    /// A function with all that it overrides or is overridden by, at any remove.
    fn related(&self, function: FunctionId) -> HashSet<FunctionId> {
        let mut neighbours = HashMap::<_, Vec<_>>::default();
        for id in self.registry.function_ids() {
            for original in &self.registry[id].overrides {
                neighbours.entry(id).or_default().push(*original);
                neighbours.entry(*original).or_default().push(id);
            }
        }
        let mut found = HashSet::default();
        let mut waiting = vec![function];
        while let Some(id) = waiting.pop() {
            found.insert(id);
            waiting.extend(neighbours.remove(&id).unwrap_or_default());
        }
        found
    }

    /// The symbols that share this one's name, and so are renamed with it.
    pub(super) fn family(&self, symbol: &Symbol) -> HashSet<Symbol> {
        let mut family = HashSet::from_iter([symbol.clone()]);
        match *symbol {
            Symbol::Function(id) => {
                family.extend(self.related(id).into_iter().map(Symbol::Function))
            }
            // An override may name a parameter as it likes, so a native's has no say.
            Symbol::Parameter(own @ Member::Function(id), position) => {
                let name =
                    |member| Some(&parameters(member, &self.registry).get(position)?.info.name);
                let others = self.related(id).into_iter().map(Member::Function);
                let others = others.filter(|other| name(*other) == name(own));
                let others = others.map(|other| Symbol::Parameter(other, position));
                family.extend(others.filter(|other| self.index.declarations.contains_key(other)));
            }
            _ => {}
        }
        family
    }

    /// What each name means, in terms that a rename does not change: a native, or the number of
    /// its declaration among the names.
    fn meanings(&self) -> impl Iterator<Item = Result<usize, &Symbol>> {
        let uses = &self.index.uses;
        uses.iter().map(|(_, symbol)| {
            let declared = self.index.declarations.get(symbol).ok_or(symbol)?;
            Ok(uses.partition_point(|(span, _)| span.start < declared.start))
        })
    }
}

impl Analysis {
    /// The name at the cursor, or the reason why it cannot be renamed.
    pub fn renamable(&self, cursor: Cursor) -> Result<Place, String> {
        let (span, symbol) = self.symbol_at(cursor).ok_or("there is nothing to rename here")?;
        let pass = self.resolved();
        let place = self.place(*span);
        let name = self.text(&place);
        let is_declared = |it: &_| pass.index.declarations.contains_key(it);
        if !is_declared(symbol) {
            return Err(format!(
                "`{name}` is not declared in the scripts, so it cannot be renamed"
            ));
        }
        if !pass.family(symbol).iter().all(is_declared) {
            return Err(format!("`{name}` overrides a native, so it cannot be renamed"));
        }
        match self.unresolved(name) {
            Some(script) => {
                Err(format!("a mistake in {script} hides what `{name}` means there; fix it first"))
            }
            None => Ok(place),
        }
    }

    /// The places, in order, whose text has to become `name`; or the reason why that is refused.
    pub fn rename(&self, cursor: Cursor, name: &str) -> Result<Vec<Place>, String> {
        self.renamable(cursor)?;
        match Lexer::new(name, 0).next() {
            Some((_, Token::Identifier(word), _)) if word == name => {}
            Some((0, token, end))
                if end as usize == name.len()
                    && name.starts_with(|first: char| first.is_ascii_lowercase())
                    && token != Token::Error =>
            {
                return Err(format!("`{name}` is a reserved word"));
            }
            _ => return Err(format!("`{name}` is not a name")),
        }
        let places = self.references(cursor, true);
        let renamed = self.with_replaced(&places, name);
        if renamed.errors().count() > self.errors().count() {
            let is_new =
                |new: &&Diagnostic| self.errors().all(|old| old.message() != new.message());
            // A clash is reported at a declaration, and the other errors follow from it.
            let declarations = &renamed.resolved().index.declared_at;
            let is_at_use = |error: &&Diagnostic| !declarations.contains_key(&error.span.start);
            let cause = renamed.errors().filter(is_new).min_by_key(is_at_use);
            let reason = cause.map_or("it is taken", Diagnostic::message);
            return Err(format!("`{name}` would be a mistake: {reason}"));
        }
        if !self.resolved().meanings().eq(renamed.resolved().meanings()) {
            return Err(format!("`{name}` is in use, and one would hide the other"));
        }
        Ok(places)
    }

    fn text(&self, place: &Place) -> &str {
        &self.scripts[place.script].text[place.range.clone()]
    }

    fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.problems().iter().map(|(_, it)| it).filter(|it| it.severity() == Severity::Error)
    }

    /// A script in which a mistake has kept this word from being looked up.
    fn unresolved(&self, word: &str) -> Option<&str> {
        self.errors().next()?;
        let is_unresolved = |(start, token, _)| {
            token == Token::Identifier(word) && self.resolved().index.at(start).is_none()
        };
        let mut scripts = self.scripts.iter().zip(&self.starts);
        let found =
            scripts.find(|(it, start)| Lexer::new(&it.text, **start as u32).any(is_unresolved));
        found.map(|(script, _)| &*script.name)
    }

    fn with_replaced(&self, places: &[Place], name: &str) -> Self {
        let mut scripts = self.scripts.clone();
        for places in places.chunk_by(|left, right| left.script == right.script) {
            let script = &mut scripts[places[0].script];
            let mut text = String::new();
            let mut done = 0;
            for Place { range, .. } in places {
                text.extend([&script.text[done..range.start], name]);
                done = range.end;
            }
            *script = Script::new(&script.name, &(text + &script.text[done..]))
                .in_mod(script.mod_name.clone());
        }
        Self::new(&self.base, scripts)
    }
}
