//! Names, types and rules. Declarations go into the registry; bodies become `ir`, then bytecode.
//!
//! A mistake is reported once. Whatever it leaves without a type is marked broken, and using
//! that fails silently, so checking goes on without a cascade.

mod access;
mod again;
mod appending;
mod arguments;
mod attributes;
mod builtins;
mod calls;
mod classes;
mod components;
mod console;
mod constants;
mod convert;
mod declare;
mod defaults;
mod enums;
mod expressions;
mod globals;
mod hazards;
mod lambda_places;
mod lambdas;
mod literals;
mod loops;
mod lost_changes;
mod lowering;
mod members;
mod method_hints;
mod methods;
mod mods;
mod modules;
mod natives;
pub(crate) mod network;
mod observe;
mod operators;
mod optionals;
mod patterns;
mod queries;
mod query_loops;
mod saves;
mod scope;
mod statements;
mod test_blocks;
mod text;
mod type_functions;
mod types;
mod value_properties;
mod waiting;

pub(crate) use again::{Findings, check_again};
use bpvm_model::bytecode::{Bytecode, Program};
use bpvm_model::registry::{FunctionFlags, Global, Member, Registry};
use bpvm_model::types::{ClassId, FunctionId};
pub(crate) use builtins::Builtin;
pub(crate) use console::{check_console, members_for_console};
use foldhash::HashMap;
#[cfg(test)]
pub(crate) use queries::Query;
use scope::{Context, Scope};
pub(crate) use value_properties::value_property;

use crate::analysis::index::Index;
use crate::budget::{self, Budget};
use crate::diagnostic::{Checked, Diagnostics, Mistake, Reported};
use crate::emit::emit;
use crate::ir;
use crate::source::Files;
use crate::syntax::tree::{Declaration, DeclarationKind, Identifier, Tree};

type Declared<'a> = &'a Declaration<'a>;

/// How far a constant, an enum, a struct or a signature is. They are finished on first use, in whatever order.
#[derive(Clone, Copy)]
enum Progress<'a> {
    Waiting(Declared<'a>),
    Started,
}

struct Checker<'a> {
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    unfinished: HashMap<Global, Progress<'a>>,
    /// The program's constants, enums and structs, in order.
    values: Vec<Global>,
    classes: Vec<(ClassId, Declared<'a>)>,
    functions: Vec<(FunctionId, Declared<'a>)>,
    members: HashMap<ClassId, Vec<(Member, Declared<'a>)>>,
    /// The members whose types are not known yet.
    unresolved: HashMap<Member, Progress<'a>>,
    findings: Findings,
    natives: natives::Natives<'a>,
    modules: modules::Modules<'a>,
    lambda_places: lambda_places::LambdaPlaces,
    postponed_lambdas: Vec<lambdas::Postponed<'a>>,
    /// The bodies that have been checked, and not yet emitted.
    checked_bodies: Vec<(FunctionId, ir::Body)>,
    copy_budget: Budget,
    code_budget: Budget,
    /// How many of the unfinished are being finished.
    chain_length: usize,
    /// How many lambdas have been given straight to `SortBy`, which keeps none.
    sorting_lambdas: usize,
    /// Only a debugger's line does.
    sees_private: bool,
    /// What is being checked now.
    scope: Scope<'a>,
    /// Only for an editor, which needs no bytecode.
    index: Option<&'a mut Index>,
}

pub(crate) fn check<'a>(
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
) -> Program {
    run(registry, files, tree, diagnostics, None).0
}

/// Checks for an editor, and gives the registry with the program's definitions.
pub(crate) fn observe<'a>(
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    index: &'a mut Index,
) -> (Registry, Findings) {
    let (program, findings) = run(registry, files, tree, diagnostics, Some(index));
    (program.registry, findings)
}

fn run<'a>(
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    index: Option<&'a mut Index>,
) -> (Program, Findings) {
    let mut checker = Checker::new(registry, files, tree, diagnostics, index);
    checker.read_headings();
    checker.declare_globals();
    checker.check_headings();
    checker.link_parents();
    checker.declare_members();
    checker.note_declarations();
    checker.list_signatures();
    for global in std::mem::take(&mut checker.values) {
        _ = checker.finish(global, None);
    }
    checker.resolve_signatures();
    checker.override_components();
    checker.check_classes();
    checker.check_mods_overrides();
    let bodies = checker.check_bodies();
    if !checker.is_declaring() {
        let loads = files.all().iter().map(|file| file.load.unwrap_or(checker.registry.load_count));
        let count = loads.max().map_or(0, |last| last.saturating_add(1));
        checker.registry.load_count = checker.registry.load_count.max(count);
    }
    (Program { registry: checker.registry, bodies }, checker.findings)
}

impl<'a> Checker<'a> {
    fn new(
        registry: Registry,
        files: &'a Files<'a>,
        tree: &'a Tree<'a>,
        diagnostics: &'a mut Diagnostics,
        index: Option<&'a mut Index>,
    ) -> Self {
        let source_bytes = files.all().iter().map(|file| file.text.len()).sum();
        Self {
            registry,
            files,
            tree,
            diagnostics,
            unfinished: HashMap::default(),
            values: Vec::new(),
            classes: Vec::new(),
            functions: Vec::new(),
            members: HashMap::default(),
            unresolved: HashMap::default(),
            findings: Findings::default(),
            natives: natives::Natives::default(),
            modules: modules::Modules::default(),
            lambda_places: lambda_places::LambdaPlaces::default(),
            postponed_lambdas: Vec::new(),
            checked_bodies: Vec::new(),
            copy_budget: Budget::new(budget::COPIED_VALUES, source_bytes),
            code_budget: Budget::new(budget::CODE, source_bytes),
            chain_length: 0,
            scope: Scope::new(None, Context::Constant),
            index,
            sorting_lambdas: 0,
            sees_private: false,
        }
    }

    fn fail<T>(&mut self, mistake: Mistake) -> Checked<T> {
        Err(self.diagnostics.error(mistake))
    }

    fn report(&mut self, mistake: Mistake) {
        self.diagnostics.error(mistake);
    }

    /// Reports a name that is not known, unless a syntax error may have hidden its declaration.
    fn unknown<T>(
        &mut self,
        name: Identifier<'_>,
        mistake: impl FnOnce(&Self) -> Mistake,
    ) -> Checked<T> {
        if self.tree.skipped_words.contains(name.text) || self.diagnostics.is_full() {
            return Err(Reported);
        }
        self.fail(mistake(self))
    }

    /// Checks something in a scope of its own.
    fn within<T>(&mut self, scope: Scope<'a>, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let outcome = bpvm_model::with_stack(|| check(self));
        self.scope = outer;
        outcome
    }

    /// Emits the bodies that have been checked, unless there is a mistake or only an editor asks.
    fn emit_checked(&mut self, emitted: &mut Vec<(FunctionId, Bytecode)>) {
        for (id, body) in std::mem::take(&mut self.checked_bodies) {
            if self.index.is_some() || !self.diagnostics.errors.is_empty() {
                return;
            }
            match emit(
                &self.registry,
                self.files.at(body.name),
                &self.registry[id],
                &body,
                &mut self.code_budget,
            ) {
                Ok(bytecode) => emitted.push((id, bytecode)),
                Err(mistake) => self.report(mistake),
            }
        }
    }

    fn check_bodies(&mut self) -> Vec<(FunctionId, Bytecode)> {
        let mut bodies = Vec::new();
        self.check_postponed_lambdas();
        for (id, declaration) in std::mem::take(&mut self.functions) {
            let DeclarationKind::Function(function) = &declaration.kind else { continue };
            let Some(block) = function
                .body
                .filter(|_| !self.registry[id].flags.contains(FunctionFlags::ABSTRACT))
            else {
                continue;
            };
            if self.is_out_of_focus(declaration, block) {
                continue;
            }
            if let Ok(body) = self.as_body(declaration, block, Some(id), |it| {
                it.function_body(id, declaration.name, function, block)
            }) {
                self.checked_bodies.push((id, body));
            }
            self.emit_checked(&mut bodies);
        }
        self.check_tests();
        self.emit_checked(&mut bodies);
        bodies
    }
}
