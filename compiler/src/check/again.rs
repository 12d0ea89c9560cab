//! Checking one body again, for an editor, with what an earlier run has made of the declarations.
//!
//! A body adds nothing that another could use, so the others' mistakes stand.

use bpvm_model::Name;
use bpvm_model::registry::{Global, Member, Registry};
use bpvm_model::types::{ClassId, FunctionId};
use foldhash::{HashMap, HashSet};

use super::{Checker, Declared};
use crate::analysis::index::{Body, Index};
use crate::diagnostic::Diagnostics;
use crate::source::Files;
use crate::syntax::tree::{BlockId, DeclarationKind, Tree};

/// What checking a body needs to know of the declarations, besides the registry.
#[derive(Clone, Default)]
pub(crate) struct Findings {
    /// The functions of structs and enums, and the `static` ones, by their types and their names.
    pub(super) type_functions: HashMap<(Global, Name), FunctionId>,
    pub(super) broken_globals: HashSet<Global>,
    pub(super) broken_members: HashSet<Member>,
    pub(super) broken_classes: HashSet<ClassId>,
    /// The globals that have been warned of for taking a library function's place.
    pub(super) takeovers: HashSet<Global>,
}

/// The tree has the file's headings, and then the declaration of the function, or of a test. Gives the registry with that one's lambdas and optionals.
pub(crate) fn check_again<'a>(
    registry: Registry,
    findings: &Findings,
    function: Option<FunctionId>,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    index: &'a mut Index,
) -> Registry {
    let mut checker = Checker::new(registry, files, tree, diagnostics, Some(index));
    checker.findings = findings.clone();
    checker.read_headings();
    checker.list_members_of_modules();
    if let (Some(id), Some(declaration)) = (function, tree.items.last()) {
        checker.functions.push((id, declaration));
    }
    checker.check_bodies();
    checker.registry
}

impl<'a> Checker<'a> {
    /// Checks a function's body or a test's, and notes for an editor where it is and which mistakes are its own.
    pub(super) fn as_body<T>(
        &mut self,
        declaration: Declared<'a>,
        block: BlockId,
        function: Option<FunctionId>,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        debug_assert!(function.is_some() != matches!(declaration.kind, DeclarationKind::Test(_)));
        let takeovers = self.findings.takeovers.len();
        self.diagnostics.body = self.index.as_ref().map(|index| index.bodies.len());
        let outcome = check(self);
        self.diagnostics.body = None;
        if let Some(index) = &mut self.index {
            index.bodies.push(Body {
                start: declaration.start,
                block: self.tree[block].span,
                function,
                stands_alone: self.findings.takeovers.len() == takeovers,
            });
        }
        outcome
    }
}
