//! Checks a console's line as the body of a function that is in no namespace.
//!
//! All that the line takes and leaves is a parameter: the objects that it names, the variables of earlier lines, its own
//! variables, and its value. So the VM needs nothing but a call.

use bpvm_model::bytecode::Program;
use bpvm_model::registry::{
    Field, FunctionDefinition, FunctionFlags, Global, PropertyFlags, Registry,
};
use bpvm_model::types::{FunctionId, Type};

use super::Checker;
use super::calls::Called;
use super::lowering::assign;
use super::scope::{Binding, Context, Scope};
use crate::console::{ConsoleScope, RESULT};
use crate::diagnostic::{Checked, Diagnostics, Reported, mistake};
use crate::ir::{self, Kind, LocalId};
use crate::source::{Files, Span};
use crate::syntax::tree::{BlockId, DeclarationKind, Identifier, Statement, Tree};

/// The function is the first that the program adds.
pub(crate) fn check_console<'a>(
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    scope: &'a ConsoleScope,
) -> Program {
    let mut checker = Checker::new(registry, files, tree, diagnostics, None);
    let mut bodies = Vec::new();
    checker.read_headings();
    if let Some(file) = &scope.file {
        checker.borrow_heading(file);
    }
    checker.sees_private = scope.sees_private;
    for id in checker.registry.function_ids() {
        let function = &checker.registry[id];
        if let Some(home) = function.home.filter(|it| Some(*it) == scope.home) {
            checker.findings.type_functions.insert((home, function.info.name.clone()), id);
        }
    }
    checker.check_headings();
    match &tree.items[..] {
        [item]
            if let DeclarationKind::Function(function) = &item.kind
                && let Some(block) = function.body
                && checker.console_function(item.name, block, scope).is_ok() =>
        {
            checker.emit_checked(&mut bodies)
        }
        [_, item, ..] => checker
            .report(mistake!(item.name.span, "the console runs statements, and declares nothing")),
        _ => {}
    }
    Program { registry: checker.registry, bodies }
}

/// The names that can follow a dot after a value of this type.
pub(crate) fn members_for_console<'a>(
    registry: Registry,
    files: &'a Files<'a>,
    tree: &'a Tree<'a>,
    diagnostics: &'a mut Diagnostics,
    ty: &Type,
) -> Vec<String> {
    let checker = Checker::new(registry, files, tree, diagnostics, None);
    let registry = &checker.registry;
    let mut names = checker.method_names(ty);
    match ty {
        Type::Object(class) => names.extend(registry.member_names(*class)),
        Type::Struct(id) => {
            let fields = registry[*id]
                .fields
                .iter()
                .filter(|it| !it.is_hidden() && registry[*id].field_index(&it.info.name).is_some());
            names.extend(fields.map(|field| field.info.name.as_str()));
        }
        _ => {}
    }
    names.into_iter().map(String::from).collect()
}

impl<'a> Checker<'a> {
    fn console_function(
        &mut self,
        name: Identifier<'a>,
        block: BlockId,
        given: &'a ConsoleScope,
    ) -> Checked<()> {
        let definition = FunctionDefinition {
            info: self.info(name),
            owner: given.class,
            flags: FunctionFlags::HIDDEN,
            ..Default::default()
        };
        let id = self.registry.add_function(definition);
        let context = Context::Function {
            name: name.text,
            is_pure: given.is_pure,
            may_wait: false,
            result: Ok(None),
        };
        let mut scope = Scope::inside(given.class.map(Global::Class).or(given.home), context);
        scope.has_self = given.class.is_some() || given.inputs.iter().any(|it| it.name == "self");
        let body = self.within(scope, |checker| checker.console_body(id, name, block, given))?;
        self.checked_bodies.push((id, body));
        self.check_postponed_lambdas();
        if self.registry.functions.len() - id.index() - 1 > self.sorting_lambdas {
            let mistake =
                mistake!(self.tree[block].span, "a lambda cannot outlast the console's line");
            return self.fail(mistake.hint(
                "give it straight to a query or to `SortBy`, or use a function of the scripts",
            ));
        }
        Ok(())
    }

    fn console_body(
        &mut self,
        id: FunctionId,
        name: Identifier<'a>,
        block: BlockId,
        given: &'a ConsoleScope,
    ) -> Checked<ir::Body> {
        let mut inputs = Vec::new();
        if let Some(class) = given.class {
            inputs.push(self.declare_local(
                Identifier { text: "self", ..name },
                Ok(Type::Object(class)),
                Binding::Parameter,
            ));
        }
        for input in &given.inputs {
            let (binding, flags) = if input.is_variable {
                (Binding::WrittenBack, PropertyFlags::REF)
            } else {
                (Binding::Parameter, PropertyFlags::empty())
            };
            let name = Identifier { text: &input.name, ..name };
            inputs.push(self.declare_local(name, Ok(input.ty.clone()), binding));
            self.add_parameter(id, name, input.ty.clone(), flags);
        }
        let mut statements = Vec::new();
        let mut outputs = Vec::new();
        let all = &self.tree[block].kind;
        let mut outcome = Ok(());
        for (position, (statement, span)) in all.iter().enumerate() {
            let checked = match statement {
                &Statement::Expression(last) if position + 1 == all.len() => {
                    self.value_or_statement(last).map(|called| match called {
                        Called::Expression(value) if value.has_value => {
                            outputs.push((Identifier { text: RESULT, span: *span }, value));
                            ir::Statement::Block(Vec::new())
                        }
                        Called::Expression(call) => ir::Statement::Evaluate(call),
                        Called::Statement(statement) => statement,
                    })
                }
                _ => self.statement(statement, *span).0,
            };
            match checked {
                Ok(checked) => statements.push((checked, *span)),
                Err(reported) => outcome = Err(reported),
            }
        }
        outcome?;
        for (statement, span) in all {
            if let Statement::Local { name, .. } = statement {
                let local = self.scope.local(name.text).ok_or(Reported)?;
                outputs.push((
                    *name,
                    ir::Expression::new(
                        Kind::Local(local),
                        self.scope.variables[local.0].ty.clone()?,
                        *span,
                    ),
                ));
            }
        }
        for (name, value) in outputs {
            let (local, target): (LocalId, _) =
                self.hidden_local(value.ty.clone(), Binding::WrittenBack, name.span);
            inputs.push(local);
            self.add_parameter(id, name, value.ty.clone(), PropertyFlags::OUT);
            statements.push(assign(&target, value));
        }
        let locals = self.finish_locals()?;
        let end = self.tree[block].span.end;
        Ok(ir::Body {
            locals,
            inputs,
            result: None,
            statements,
            waits: false,
            name: name.span,
            end: Span::new(end, end),
        })
    }

    fn add_parameter(
        &mut self,
        id: FunctionId,
        name: Identifier<'_>,
        ty: Type,
        flags: PropertyFlags,
    ) {
        let info = self.info(name);
        self.registry[id].parameters.push(Field { info, ty, flags, default: None });
    }
}
