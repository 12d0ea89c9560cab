//! Modules: the lines at the top of a file, and which globals a name can reach from there.
//!
//! A global of a module is registered as `Module.Name`. So the VM needs no namespaces, and a program without
//! modules looks its names up as if there were none.

use bpvm_model::Name;
use bpvm_model::registry::{Global, Info};
use foldhash::{HashMap, HashSet};

use super::Checker;
use super::declare::duplicate;
use crate::diagnostic::{Checked, Mistake, mistake};
use crate::source::{Source, Span};
use crate::syntax::lexer::{Lexer, Token};
use crate::syntax::tree::{DeclarationKind, Expression, ExpressionId, Identifier};

#[derive(Default)]
pub(super) struct Modules<'a> {
    /// By where each file begins.
    headings: HashMap<u32, Heading<'a>>,
    /// The globals of all modules, by their names there.
    members: HashMap<Box<str>, Vec<Global>>,
    /// Every module, and whether it came with an earlier load.
    known: HashMap<Name, bool>,
}

#[derive(Default)]
struct Heading<'a> {
    module: Option<&'a str>,
    /// Each `use`: a module, and perhaps one name in it.
    uses: HashSet<(&'a str, Option<&'a str>)>,
}

/// The two words of `A.B`, between which may be spaces and comments.
pub(super) fn split_path(path: Identifier<'_>) -> Option<[Identifier<'_>; 2]> {
    let Identifier { text, span } = path;
    let is_apart = |letter: char| !unicode_ident::is_xid_continue(letter);
    let first = &text[..text.find(is_apart).filter(|_| text.contains('.'))?];
    let last = text.rsplit(is_apart).next()?;
    Some([
        Identifier { text: first, span: Span::new(span.start, span.start + first.len() as u32) },
        Identifier { text: last, span: Span::new(span.end - last.len() as u32, span.end) },
    ])
}

impl<'a> Checker<'a> {
    /// Reads each file's `module` and `use` lines.
    pub(super) fn read_headings(&mut self) {
        self.modules.known =
            self.registry.modules.iter().map(|module| (Name::new(module), true)).collect();
        for file in self.files.all() {
            if let Some(name) = file.mod_name {
                self.declare_module(Identifier {
                    text: name,
                    span: Span::new(file.start, file.start),
                });
                self.modules.headings.entry(file.start).or_default().module = Some(name);
            }
        }
        let mut previous: Option<(u32, bool)> = None;
        for item in &self.tree.items {
            let file = self.files.at(item.name.span).start;
            let is_heading = matches!(item.kind, DeclarationKind::Module | DeclarationKind::Use);
            let is_first = previous.is_none_or(|(other, _)| other != file);
            let is_at_top = is_first || previous.is_some_and(|(_, was_at_top)| was_at_top);
            previous = Some((file, is_heading && is_at_top));
            let span = item.name.span;
            if is_heading && self.is_declaring() {
                self.report(mistake!(span, "natives are in no module of a script's"));
                continue;
            }
            match item.kind {
                DeclarationKind::Module
                    if let Some(name) =
                        self.mod_at(span).filter(|name| *name != item.name.text) =>
                {
                    let mistake = mistake!(span, "this file is a part of the mod `{name}`");
                    self.report(mistake.hint(
                        "a mod is one module, which is named after its folder: remove this line",
                    ));
                }
                DeclarationKind::Module
                    if self.mod_at(span).is_none()
                        && self.registry.mods.contains_key(item.name.text) =>
                {
                    self.report(
                        mistake!(span, "`{}` is the name of a mod", item.name.text)
                            .hint("give this module another"),
                    );
                }
                DeclarationKind::Module => {
                    if !is_first {
                        self.report(
                            mistake!(span, "`module` is the first line of a file")
                                .hint("a file is in one module as a whole"),
                        );
                    }
                    self.declare_module(item.name);
                    self.modules
                        .headings
                        .entry(file)
                        .or_default()
                        .module
                        .get_or_insert(item.name.text);
                }
                DeclarationKind::Use => {
                    if !is_at_top {
                        self.report(
                            mistake!(span, "`use` belongs at the top of a file")
                                .hint("move it before the declarations"),
                        );
                    }
                    let used = split_path(item.name)
                        .map_or((item.name.text, None), |[module, name]| {
                            (module.text, Some(name.text))
                        });
                    self.modules.headings.entry(file).or_default().uses.insert(used);
                }
                _ => {}
            }
        }
    }

    /// Gives the only file, which is a console's line, the `module` and the `use` lines of one that has been loaded.
    pub(super) fn borrow_heading(&mut self, source: &'a Source) {
        let mut heading = Heading { module: source.mod_name(), uses: HashSet::default() };
        let tokens = Lexer::new(source.text(), 0).map(|(_, token, _)| token);
        let tokens: Vec<_> = tokens.take_while(|token| token.can_be_in_heading()).collect();
        for line in tokens.split(|token| *token == Token::Semicolon) {
            match *line {
                [Token::Module, Token::Identifier(module)] => heading.module = Some(module),
                [Token::Use, Token::Identifier(module)] => _ = heading.uses.insert((module, None)),
                [Token::Use, Token::Identifier(module), Token::Dot, Token::Identifier(name)] => {
                    _ = heading.uses.insert((module, Some(name)))
                }
                _ => {}
            }
        }
        self.modules.headings.insert(0, heading);
    }

    fn declare_module(&mut self, name: Identifier<'_>) {
        if self.registry.modules.contains(name.text) {
            return;
        }
        match self.modules.known.get_key_value(&Name::new(name.text)) {
            Some((other, _)) => self.report(duplicate(name, other, "")),
            None => {
                self.modules.known.insert(name.text.into(), false);
                self.registry.modules.insert(name.text.into());
            }
        }
    }

    pub(super) fn is_module_of_earlier_load(&self, name: &Name) -> bool {
        self.modules.known.get(name) == Some(&true)
    }

    pub(super) fn list_members_of_modules(&mut self) {
        if !self.registry.modules.is_empty() {
            for global in self.registry.globals() {
                if let (Some(_), name) = self.registry.info(global).split_name() {
                    self.modules.members.entry(name.into()).or_default().push(global);
                }
            }
        }
    }

    /// Comes once all globals are declared.
    pub(super) fn check_headings(&mut self) {
        self.list_members_of_modules();
        for item in self.tree.items.iter().filter(|_| !self.is_declaring()).collect::<Vec<_>>() {
            let name = item.name;
            match item.kind {
                DeclarationKind::Module => {
                    let other = self
                        .registry
                        .globals_named(name.text)
                        .map(|it| self.registry.info(it))
                        .find(|info| !info.is_native);
                    if let Some(Info { name: other, origin, .. }) = other {
                        self.report(
                            mistake!(
                                name.span,
                                "a module cannot share its name with `{other}` in {origin}"
                            )
                            .hint("rename one"),
                        );
                    }
                }
                DeclarationKind::Use if split_path(name).is_none() => _ = self.check_module(name),
                DeclarationKind::Use => match self.global(name, Some) {
                    Some(global) => self.note(name.span, global),
                    None => {
                        _ = self.unknown_global::<()>(name, |_| {
                            mistake!(name.span, "there is nothing named `{}`", name.text)
                        })
                    }
                },
                _ => {}
            }
        }
    }

    fn check_module(&mut self, name: Identifier<'_>) -> Checked<()> {
        if self.registry.modules.contains(name.text) {
            return Ok(());
        }
        self.unknown(name, |checker| {
            let mut modules: Vec<_> =
                checker.registry.modules.iter().map(|module| &**module).collect();
            modules.sort_unstable();
            mistake!(name.span, "there is no module named `{}`", name.text)
                .suggest(name.text, modules)
        })
    }

    fn heading_at(&self, span: Span) -> Option<&Heading<'a>> {
        self.modules.headings.get(&self.files.at(span).start)
    }

    pub(super) fn module_at(&self, span: Span) -> Option<&'a str> {
        self.heading_at(span)?.module
    }

    /// The full name of a top-level declaration.
    pub(super) fn name_in_module(&self, name: Identifier<'_>) -> Name {
        self.module_at(name.span)
            .map_or_else(|| name.text.into(), |module| format!("{module}.{}", name.text).into())
    }

    /// Whether the code at a span may use a global.
    pub(super) fn may_use(&self, global: Global, span: Span) -> bool {
        let info = self.registry.info(global);
        (!info.is_private || info.split_name().0 == self.module_at(span))
            && self.is_open_to(global, span)
    }

    fn members_of_modules(&self, name: &str) -> impl Iterator<Item = (&str, Global)> {
        let all = self.modules.members.get(name).into_iter().flatten();
        all.filter_map(|global| Some((self.registry.info(*global).split_name().0?, *global)))
    }

    /// The globals that a name may mean, nearest first. The error holds two that `use` has brought.
    pub(super) fn globals_in_reach(
        &self,
        name: Identifier<'_>,
        is_wanted: impl Fn(Global) -> bool,
    ) -> Result<Vec<Global>, [Global; 2]> {
        let fits = |global: &Global| is_wanted(*global) && self.may_use(*global, name.span);
        let within = |module: Option<&str>, name| {
            self.members_of_modules(name)
                .filter(|it| Some(it.0) == module)
                .map(|it| it.1)
                .filter(fits)
                .collect::<Vec<_>>()
        };
        if let Some([module, name]) = split_path(name) {
            return Ok(within(Some(module.text), name.text));
        }
        let module = self.module_at(name.span);
        let root = || self.globals_spelled(name.text).map(|(global, _)| global).filter(fits);
        let mut found = match module {
            Some(_) => within(module, name.text),
            None => root().take_while(|global| !self.registry.info(*global).is_native).collect(),
        };
        let is_used = |module| {
            self.heading_at(name.span).is_some_and(|heading| {
                heading.uses.contains(&(module, None))
                    || heading.uses.contains(&(module, Some(name.text)))
            })
        };
        let used = self
            .members_of_modules(name.text)
            .filter(|it| is_used(it.0))
            .map(|it| it.1)
            .filter(fits);
        // In a reload, what a later load has added to a module makes no earlier file ambiguous.
        let (later, used): (Vec<_>, Vec<_>) =
            used.partition(|global| self.registry.info(*global).load > self.load_at(name.span));
        if let ([], [first, second, ..]) = (&found[..], &used[..]) {
            return Err([*first, *second]);
        }
        found.extend(used.into_iter().chain(later).chain(root()));
        Ok(found)
    }

    pub(super) fn bare_name(&self, id: ExpressionId) -> Option<Identifier<'a>> {
        let node = &self.tree[id];
        if let Expression::Name(text) = node.kind {
            Some(Identifier { text, span: node.span })
        } else {
            None
        }
    }

    /// The module that an expression names, unless a variable hides that.
    pub(super) fn module_named(&self, id: ExpressionId) -> Option<Identifier<'a>> {
        self.bare_name(id).filter(|name| {
            self.registry.modules.contains(name.text) && self.type_of_variable(*name).is_none()
        })
    }

    /// `Module.Name` as one name. A global that is named as the module is second to it.
    pub(super) fn path_into_module(&self, id: ExpressionId) -> Option<Identifier<'a>> {
        let Expression::Member(base, name) = self.tree[id].kind else { return None };
        let module = self.module_named(base).filter(|_| !name.text.is_empty())?;
        let is_there = self.members_of_modules(name.text).any(|it| it.0 == module.text);
        let span = module.span.to(name.span);
        (is_there || !self.has_global(module))
            .then(|| Identifier { text: self.files.text(span), span })
    }

    /// The name that an expression is, with a module or without.
    pub(super) fn path(&self, id: ExpressionId) -> Option<Identifier<'a>> {
        self.bare_name(id).or_else(|| self.path_into_module(id))
    }

    /// Reports a global that is not known. `mistake` is for when modules have nothing to do with that.
    pub(super) fn unknown_global<T>(
        &mut self,
        name: Identifier<'_>,
        mistake: impl FnOnce(&Self) -> Mistake,
    ) -> Checked<T> {
        let path = split_path(name);
        if let Some([module, _]) = path {
            self.check_module(module)?;
        }
        self.unknown(path.map_or(name, |[_, last]| last), |checker| {
            checker.mistake_about_modules(name).unwrap_or_else(|| mistake(checker))
        })
    }

    fn mistake_about_modules(&self, name: Identifier<'_>) -> Option<Mistake> {
        let Identifier { text, span } = name;
        let full_name = |global| &self.registry.info(global).name;
        let private = |global| {
            if !self.is_open_to(global, span) {
                return self.not_open(global, span);
            }
            let place = self
                .registry
                .info(global)
                .split_name()
                .0
                .map_or("files without a module".to_owned(), |module| {
                    format!("the module `{module}`")
                });
            mistake!(span, "`{}` is private", full_name(global))
                .hint(format!("only {place} can use it"))
        };
        if let Some([module, last]) = split_path(name) {
            let found = self.members_of_modules(last.text).find(|it| it.0 == module.text);
            if let Some((_, global)) = found {
                return (!self.may_use(global, span)).then(|| private(global));
            }
            let names = self
                .registry
                .globals()
                .filter(|it| self.may_use(*it, span))
                .map(|it| self.registry.info(it).split_name());
            let names = names.filter(|it| it.0 == Some(module.text)).map(|it| it.1);
            return Some(
                mistake!(
                    last.span,
                    "the module `{}` has nothing named `{}`",
                    module.text,
                    last.text
                )
                .suggest(last.text, names),
            );
        }
        match self.globals_in_reach(name, |_| true) {
            Err([first, second]) => {
                return Some(
                    mistake!(
                        span,
                        "`{text}` could be `{}` or `{}`",
                        full_name(first),
                        full_name(second)
                    )
                    .hint("write its module before it"),
                );
            }
            Ok(found) if !found.is_empty() => return None,
            Ok(_) => {}
        }
        if self.registry.modules.contains(text) {
            return Some(
                mistake!(span, "`{text}` is a module")
                    .hint(format!("name something in it: `{text}.…`")),
            );
        }
        let elsewhere = self
            .members_of_modules(text)
            .map(|it| it.1)
            .chain(self.globals_spelled(text).map(|it| it.0));
        let global = elsewhere.min_by_key(|global| !self.may_use(*global, span))?;
        let full = full_name(global);
        let mut usable: Vec<_> = self
            .members_of_modules(text)
            .filter(|it| self.may_use(it.1, span))
            .map(|it| format!("`{}`", full_name(it.1)))
            .collect();
        if usable.len() > 1 {
            usable.sort_unstable();
            return Some(
                mistake!(span, "`{text}` is in several modules")
                    .hint(format!("write one of {}", usable.join(", "))),
            );
        }
        Some(if self.may_use(global, span) {
            mistake!(span, "`{text}` is in a module")
                .hint(format!("write `{full}`, or put `use {full};` at the top of the file"))
        } else {
            private(global)
        })
    }
}
