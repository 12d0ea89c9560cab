//! What is in scope, and checking a function's body in it.
//!
//! A local cannot hide another, so one table of visible names is enough, and leaving a block only
//! removes names from it.

use std::rc::Rc;

use bpvm_model::registry::{Field, FunctionFlags, Global, Member};
use bpvm_model::types::{ClassId, FunctionId, Type};
use foldhash::HashMap;

use super::Checker;
use super::lambdas::OpenLambda;
use super::lost_changes::Uses;
use super::optionals::OpenChain;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, LocalId};
use crate::source::Span;
use crate::syntax::tree::{BlockId, Function, Identifier, Passing};

pub(super) enum Context<'a> {
    /// An initial value, a default or a `const`.
    Constant,
    Function {
        name: &'a str,
        is_pure: bool,
        may_wait: bool,
        result: Checked<Option<Type>>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    Var,
    Let,
    Parameter,
    /// A `ref` or `out` parameter.
    WrittenBack,
    LoopVariable,
    LambdaParameter,
    /// What `if let` has taken from a reference or an optional.
    Unwrapped,
    /// A field in a pattern, or what `catch` has taken.
    Matched,
}

impl Binding {
    /// Whether nothing changes such a local once it has its value.
    pub fn is_fixed(self) -> bool {
        !matches!(self, Self::Var | Self::WrittenBack)
    }
}

pub(super) struct Variable<'a> {
    pub name: Identifier<'a>,
    /// `Err` after a mistake in its declaration.
    pub ty: Checked<Type>,
    pub binding: Binding,
    pub is_read: bool,
    pub uses: Uses,
    /// For the variable of a `for ref`, the place that it is another name for.
    pub stands_for: Option<ir::Expression>,
    /// For the index or the key of a `for ref`, that variable and the text of its container.
    pub alias: Option<(&'a str, &'a str)>,
}

impl<'a> Variable<'a> {
    pub fn new(name: Identifier<'a>, ty: Checked<Type>, binding: Binding) -> Self {
        Self {
            name,
            ty,
            binding,
            is_read: false,
            uses: Uses::default(),
            stands_for: None,
            alias: None,
        }
    }
}

/// Counts of what may change things, so that an expression's share is a difference.
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeCounts {
    pub locals: usize,
    pub objects: usize,
}

impl ChangeCounts {
    pub fn since(self, before: Self) -> ir::Changes {
        ir::Changes { locals: self.locals > before.locals, objects: self.objects > before.objects }
    }
}

pub(super) struct Scope<'a> {
    pub class: Option<ClassId>,
    /// The struct or the enum that this is inside.
    pub home: Option<Global>,
    pub has_self: bool,
    pub context: Context<'a>,
    /// Every local so far, by id. In a method the first is `self`.
    pub variables: Vec<Variable<'a>>,
    visible: HashMap<&'a str, LocalId>,
    /// The names in `visible`, in the order of their declarations.
    names: Vec<&'a str>,
    /// For each loop around here, whether a `break` leaves it. A `defer` starts with none.
    pub loops: Vec<bool>,
    /// How often a local has been read so far, and what that was as each loop around here began.
    pub read_count: usize,
    pub loop_starts: Vec<usize>,
    pub is_deferred: bool,
    /// Whether this is between a `select`'s `case` and its block.
    pub is_starting_arm: bool,
    /// The name of the call that the innermost `await` or `start` is for.
    pub awaited_callee: Option<Span>,
    /// Whether the body has waited so far.
    pub waits: bool,
    pub changes: ChangeCounts,
    pub chain: Option<OpenChain>,
    pub lambda: Option<OpenLambda>,
    pub was_last_lambda_pure: bool,
    /// The bodies of its lambdas, which share its locals.
    pub closures: Vec<(FunctionId, ir::Body)>,
}

impl<'a> Scope<'a> {
    pub const SELF: LocalId = LocalId(0);

    pub fn new(class: Option<ClassId>, context: Context<'a>) -> Self {
        Self {
            class,
            home: None,
            has_self: false,
            context,
            variables: Vec::new(),
            visible: HashMap::default(),
            names: Vec::new(),
            loops: Vec::new(),
            read_count: 0,
            loop_starts: Vec::new(),
            is_deferred: false,
            is_starting_arm: false,
            awaited_callee: None,
            waits: false,
            changes: ChangeCounts::default(),
            chain: None,
            lambda: None,
            was_last_lambda_pure: false,
            closures: Vec::new(),
        }
    }

    /// Inside a struct, an enum or a class, but with no `self`.
    pub fn inside(home: Option<Global>, context: Context<'a>) -> Self {
        Self {
            home: home.filter(|home| home.class().is_none()),
            ..Self::new(home.and_then(Global::class), context)
        }
    }

    pub fn for_constant_lambda(class: Option<ClassId>, home: Option<Global>) -> Self {
        Self {
            home,
            ..Self::new(
                class,
                Context::Function { name: "", is_pure: false, may_wait: false, result: Ok(None) },
            )
        }
    }

    /// Whether a local is from outside the innermost lambda, which has only a copy of it.
    pub fn is_copied(&self, local: LocalId) -> bool {
        self.lambda.as_ref().is_some_and(|lambda| local.0 < lambda.floor)
    }

    /// After code that could not be checked, and may have read any local.
    pub fn excuse_locals(&mut self) {
        for local in self.visible.values() {
            self.variables[local.0].is_read = true;
        }
    }

    pub fn infers_result(&self) -> bool {
        self.lambda.as_ref().is_some_and(|lambda| lambda.infers_result)
    }

    pub fn infer_result(&mut self, inferred: Checked<Option<Type>>) {
        if let (Some(lambda), Context::Function { result, .. }) =
            (&mut self.lambda, &mut self.context)
        {
            lambda.infers_result = false;
            *result = inferred;
        }
    }

    /// What messages call the function or the lambda that is being checked.
    pub fn subject(&self) -> String {
        match self.context {
            Context::Function { name, .. } if self.lambda.is_none() => format!("`{name}`"),
            _ => "this lambda".to_owned(),
        }
    }

    pub fn local(&self, name: &str) -> Option<LocalId> {
        self.visible.get(name).copied()
    }

    pub fn local_names(&self) -> impl Iterator<Item = &'a str> + use<'_, 'a> {
        self.names.iter().copied()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.context, Context::Constant)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn declare_local(
        &mut self,
        name: Identifier<'a>,
        ty: Checked<Type>,
        binding: Binding,
    ) -> LocalId {
        let id = LocalId(self.scope.variables.len());
        let other = self.scope.local(name.text);
        self.scope
            .variables
            .push(Variable { is_read: other.is_some(), ..Variable::new(name, ty, binding) });
        self.note_local(id);
        if let Some(other) = other {
            // Nobody can say which of the two a use means, so neither is called unused.
            self.scope.variables[other.0].is_read = true;
            self.report(
                mistake!(name.span, "there is a local named `{}` already", name.text)
                    .hint("a local cannot hide another: rename one"),
            );
        } else {
            self.scope.visible.insert(name.text, id);
            self.scope.names.push(name.text);
        }
        id
    }

    /// The same, but that `_` declares nothing, and so may stand several times.
    pub(super) fn declare_unless_ignored(
        &mut self,
        name: Identifier<'a>,
        ty: Checked<Type>,
        binding: Binding,
    ) -> Option<LocalId> {
        (name.text != "_").then(|| self.declare_local(name, ty, binding))
    }

    /// The type of the local, the field or the property that a name means, if it means one.
    pub(super) fn type_of_variable(&self, name: Identifier<'_>) -> Option<Checked<&Type>> {
        if let Some(local) = self.scope.local(name.text) {
            return Some(self.scope.variables[local.0].ty.as_ref().map_err(|it| *it));
        }
        let property =
            || self.own_member(name, |_| true)?.property().filter(|_| !self.scope.is_constant());
        self.own_field(name.text)
            .or_else(|| Some(&self.registry[property()?].field))
            .map(|field| Ok(&field.ty))
    }

    /// Forgets, afterwards, the locals that `check` declares.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.names.len();
        let outcome = bpvm_model::with_stack(|| check(self));
        for name in self.scope.names.drain(outer..) {
            self.scope.visible.remove(name);
        }
        outcome
    }

    /// Notes something that a pure function may not do; `what` completes "it cannot…".
    pub(super) fn impure(&mut self, span: Span, what: impl FnOnce(&Self) -> String) -> Checked<()> {
        self.scope.changes.objects += 1;
        match self.scope.context {
            Context::Constant => self.not_constant(span),
            Context::Function { name, is_pure: true, .. } => self.fail(
                mistake!(span, "`{name}` is pure, so it cannot {}", what(self))
                    .hint("a pure function changes only its locals"),
            ),
            Context::Function { .. } => Ok(()),
        }
    }

    pub(super) fn function_body(
        &mut self,
        id: FunctionId,
        name: Identifier<'a>,
        function: &Function<'a>,
        block: BlockId,
    ) -> Checked<ir::Body> {
        let definition = self.registry[id].clone();
        let soundness = self.check_sound(Member::Function(id));
        let is_pure = definition.flags.contains(FunctionFlags::PURE);
        let context = Context::Function {
            name: name.text,
            is_pure,
            may_wait: definition.flags.intersects(FunctionFlags::EVENT | FunctionFlags::LATENT),
            result: soundness.map(|()| definition.result),
        };
        let scope = Scope::inside(definition.owner.map(Global::Class).or(definition.home), context);
        let has_value_as_self = definition.flags.contains(FunctionFlags::EXTENSION);
        let has_self = definition.owner.is_some() || has_value_as_self;
        self.within(Scope { has_self, ..scope }, |checker| {
            if has_self {
                let ty = definition
                    .owner
                    .map(|class| Ok(Type::Object(class)))
                    .unwrap_or_else(|| soundness.map(|()| definition.parameters[0].ty.clone()));
                let is_changed = has_value_as_self
                    && definition.parameters.first().is_none_or(Field::is_written_back);
                checker.declare_local(
                    Identifier { text: "self", ..name },
                    ty,
                    if is_changed { Binding::WrittenBack } else { Binding::Parameter },
                );
            }
            for (index, parameter) in function.parameters.iter().enumerate() {
                let binding = if parameter.passing == Passing::Value {
                    Binding::Parameter
                } else {
                    Binding::WrittenBack
                };
                if checker.scope.local(parameter.name.text).is_none() {
                    checker.declare_local(
                        parameter.name,
                        soundness.map(|()| {
                            definition.parameters[index + usize::from(has_value_as_self)].ty.clone()
                        }),
                        binding,
                    );
                }
            }
            checker.body(name, block)
        })
    }

    /// Checks a body whose inputs have been declared.
    pub(super) fn body(&mut self, name: Identifier<'a>, block: BlockId) -> Checked<ir::Body> {
        let inputs = (0..self.scope.variables.len()).map(LocalId).collect();
        let span = self.tree[block].span;
        let (statements, can_end) = self.block(block);
        let result = self.check_result_is_given(can_end, name.span)?;
        let statements = statements?;
        let locals = self.finish_locals()?;
        Ok(ir::Body {
            locals,
            inputs,
            result,
            statements,
            waits: self.scope.waits,
            name: name.span,
            end: Span::new(span.end - 1, span.end),
        })
    }

    /// Comes after the block of a function or a lambda, and gives the type of its result.
    pub(super) fn check_result_is_given(
        &mut self,
        can_end: bool,
        span: Span,
    ) -> Checked<Option<Type>> {
        let Context::Function { result, .. } = &self.scope.context else { return Err(Reported) };
        match result.clone()? {
            Some(ty) if can_end => {
                let mistake = mistake!(
                    span,
                    "{} can reach its end without giving its `{}`",
                    self.scope.subject(),
                    self.show(&ty)
                );
                self.fail(mistake.hint("every path must `return` a value"))
            }
            result => Ok(result),
        }
    }

    /// Warns of the locals that are not used, and hands the list of all to the function's lambdas.
    pub(super) fn finish_locals(&mut self) -> Checked<Rc<[ir::Local]>> {
        self.warn_of_lost_changes();
        let mut locals = Vec::new();
        for Variable { name, ty, binding, is_read, alias, .. } in
            std::mem::take(&mut self.scope.variables)
        {
            if !is_read
                && matches!(binding, Binding::Var | Binding::Let | Binding::Unwrapped)
                && !name.text.starts_with('_')
            {
                let hint = format!("remove it, or name it `_{}`", name.text);
                self.diagnostics
                    .warn(mistake!(name.span, "`{}` is never read", name.text).hint(hint));
            }
            locals.push(ir::Local {
                name: name.text.into(),
                ty: ty?,
                is_fixed: binding.is_fixed(),
                alias: alias.map(|(name, container)| (name.into(), container.into())),
            });
        }
        let locals: Rc<[_]> = locals.into();
        let closures = self
            .scope
            .closures
            .drain(..)
            .map(|(id, body)| (id, ir::Body { locals: locals.clone(), ..body }));
        self.checked_bodies.extend(closures);
        Ok(locals)
    }
}
