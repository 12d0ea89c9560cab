//! The way in for checking any expression, with names and the forms that need no file of their own.
//!
//! The expected type goes down as a hint, since `[]` and `none` have no type by themselves.
//! Converting to it is a separate step.

use bpvm_model::Value;
use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::Global;
use bpvm_model::types::{ClassId, ConstantId, EnumId, Type};

use super::Checker;
use super::builtins::Builtin;
use super::calls::Called;
use super::modules::split_path;
use super::scope::{Context, Scope};
use crate::diagnostic::{Checked, Mistake, Reported, mistake};
use crate::ir::{self, Conversion, Kind, LocalId, Question};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Identifier};

impl<'a> Checker<'a> {
    /// Checks an expression, which may be a call with no value. `hint` is the type that is
    /// expected, which literals take; nothing is converted to it here.
    pub(super) fn expression(
        &mut self,
        id: ExpressionId,
        hint: Option<&Type>,
    ) -> Checked<ir::Expression> {
        self.note_scope(self.tree[id].span, hint);
        let before = self.scope.changes;
        let chain = match self.tree[id].kind {
            Expression::Await(operand) | Expression::Start(operand) => operand,
            _ => id,
        };
        let expression = bpvm_model::with_stack(|| {
            if self.is_optional_chain(chain) {
                self.chained_value(chain, |checker| checker.unmeasured(id, None))
            } else {
                self.unmeasured(id, hint)
            }
        })?;
        Ok(ir::Expression { changes: self.scope.changes.since(before), ..expression })
    }

    /// An expression that has a value.
    pub(super) fn value(
        &mut self,
        id: ExpressionId,
        hint: Option<&Type>,
    ) -> Checked<ir::Expression> {
        let value = self.value_or_template(id, hint)?;
        if self.is_template(&value) {
            return self.only_for_reading(self.tree[id].span);
        }
        Ok(value)
    }

    /// As `value`, for what stands before a property's name.
    pub(super) fn value_or_template(
        &mut self,
        id: ExpressionId,
        hint: Option<&Type>,
    ) -> Checked<ir::Expression> {
        match self.expression(id, hint)? {
            expression if expression.has_value => Ok(expression),
            _ => self.no_value(self.tree[id].span),
        }
    }

    fn no_value<T>(&mut self, span: Span) -> Checked<T> {
        self.fail(mistake!(span, "this call gives no value"))
    }

    /// An expression, converted to a type.
    pub(super) fn typed(&mut self, id: ExpressionId, ty: &Type) -> Checked<ir::Expression> {
        let value = self.value(id, Some(ty))?;
        self.convert(value, ty, self.tree[id].span)
    }

    /// The initial value from which a variable takes its type.
    pub(super) fn inferred(
        &mut self,
        name: Identifier<'_>,
        id: ExpressionId,
    ) -> Checked<ir::Expression> {
        if self.has_no_type_alone(id) && self.written_lambda(id).is_none() {
            self.needs_type(name)
        } else {
            self.value(id, None)
        }
    }

    /// Whether the expression is `none`, `[]`, or a lambda that leaves out a type.
    pub(super) fn has_no_type_alone(&self, id: ExpressionId) -> bool {
        match &self.tree[id].kind {
            Expression::Group(inner) => self.has_no_type_alone(*inner),
            Expression::List(items) => items.is_empty(),
            Expression::Lambda(parameters, _) => parameters.iter().any(|it| it.ty.is_none()),
            other => matches!(other, Expression::None),
        }
    }

    /// Looks for mistakes in expressions whose expected types an earlier mistake has lost.
    pub(super) fn skim<T>(&mut self, ids: impl IntoIterator<Item = ExpressionId>) -> Checked<T> {
        for id in ids {
            match &self.tree[id].kind {
                Expression::List(items) => _ = self.skim::<()>(items.iter().copied()),
                Expression::Map(entries) => {
                    _ = self.skim::<()>(
                        entries.iter().flat_map(|(key, value)| [*key, *value]).collect::<Vec<_>>(),
                    )
                }
                _ if self.written_lambda(id).is_some() => self.scope.excuse_locals(),
                _ => _ = self.expression(id, None),
            }
        }
        Err(Reported)
    }

    fn unmeasured(&mut self, id: ExpressionId, hint: Option<&Type>) -> Checked<ir::Expression> {
        let node = &self.tree[id];
        let span = node.span;
        match &node.kind {
            Expression::Error => Err(Reported),
            Expression::Bool(value) => {
                Ok(ir::Expression::constant(Value::Bool(*value), Type::Bool, span))
            }
            Expression::Int(digits) => self.int_literal(digits, false, span),
            Expression::Float(digits) => self.float_literal(digits, span),
            Expression::None => Ok(ir::Expression::constant(Value::None, Type::OBJECT, span)),
            Expression::SelfValue => self.self_value(span),
            Expression::Super => self.fail(
                mistake!(span, "`super` is only for calling a parent's function")
                    .hint("as in `super.Heal(1.0)`"),
            ),
            Expression::Name(text) => self.name(Identifier { text, span }),
            Expression::Text(parts) => self.text(parts, span),
            Expression::List(items) => self.list(items, hint, span),
            Expression::Map(entries) => self.map(entries, hint, span),
            Expression::Group(inner) => self.expression(*inner, hint),
            Expression::Member(..) if let Some(path) = self.path_into_module(id) => self.name(path),
            Expression::Member(base, name) => self.member(*base, *name),
            Expression::IfPresent(base) => self.if_present(*base, span),
            Expression::Lambda(..) => self.lambda(self.written_lambda(id).ok_or(Reported)?, hint),
            Expression::Index(base, index) => self.index(*base, *index, span),
            Expression::Call(callee, arguments) => match self.call(*callee, arguments, span)? {
                Called::Expression(expression) => Ok(expression),
                Called::Statement(_) => self.no_value(span),
            },
            Expression::New { is_spawn, class, arguments } => {
                self.new_object(*is_spawn, *class, arguments, span)
            }
            Expression::Await(operand) => self.await_expression(*operand, span),
            Expression::Start(operand) => self.start(*operand, span),
            Expression::Unary(operator, operand) => self.unary(*operator, *operand, span),
            Expression::As(source, name) => self.cast(*source, *name, false),
            Expression::Is(source, name) => self.cast(*source, *name, true),
            Expression::Chain(first, rest) => self.chain(*first, rest, hint, span),
            Expression::Conditional(condition, yes, no) => {
                self.conditional(*condition, [*yes, *no], hint, span)
            }
        }
    }

    pub(super) fn self_value(&mut self, span: Span) -> Checked<ir::Expression> {
        let mistake = match (self.scope.class, self.scope.home, &self.scope.context) {
            _ if self.scope.has_self => return self.read_local(Scope::SELF, span),
            (.., Context::Constant) => return self.not_constant(span),
            (None, None, _) => mistake!(span, "there is no `self` outside a blueprint"),
            (.., Context::Function { name: "", .. }) => {
                mistake!(span, "a lambda that is a constant has no `self`")
                    .hint("pass it what it needs, or assign it in a function")
            }
            (.., Context::Function { name, .. }) => {
                mistake!(span, "`{name}` is static, so it has no `self`")
            }
        };
        self.fail(mistake)
    }

    pub(super) fn read_local(&mut self, local: LocalId, span: Span) -> Checked<ir::Expression> {
        self.scope.note_read(local);
        let is_copied = self.scope.is_copied(local);
        let variable = &self.scope.variables[local.0];
        match (&mut self.scope.lambda, &variable.stands_for) {
            (Some(lambda), _) if is_copied => _ = lambda.copies.insert(local.0),
            (_, Some(place)) => return Ok(ir::Expression { span, ..place.clone() }),
            _ => {}
        }
        Ok(ir::Expression::new(Kind::Local(local), variable.ty.clone()?, span))
    }

    /// A local hides a member, a member a global, and a global a built-in function.
    pub(super) fn name(&mut self, name: Identifier<'a>) -> Checked<ir::Expression> {
        let Identifier { text, span } = name;
        if let Some(local) = self.scope.local(text) {
            self.note_local_use(span, local);
            return self.read_local(local, span);
        }
        if self.own_field(text).is_some() {
            let value = self.self_value(span)?;
            return self.member_of_value(value, name);
        }
        if let Some(id) = self.own_function(text).filter(|_| self.is_nearer_than_members(name)) {
            return self.function_as_value(id, span, |checker| checker.self_value(span));
        }
        if let Some(member) = self.own_member(name, |_| true) {
            return self.use_member(member, span, |checker| checker.self_value(span));
        }
        let global = self.global(name, Some);
        if let Some(global) = global {
            self.note(span, global);
        }
        match global {
            Some(Global::Constant(id)) => self.use_constant(id, span),
            Some(Global::Class(id)) => Ok(self.class_value(id, span)),
            Some(Global::Function(id)) => {
                self.warn_of_takeover(name, Global::Function(id));
                self.delegate(id, Dispatch::Direct, None, span)
            }
            Some(Global::Struct(_)) => self.fail(
                mistake!(span, "`{text}` is a struct, not a value")
                    .hint(format!("to make one, write `{text}(…)`")),
            ),
            Some(Global::Enum(_)) => self.fail(
                mistake!(span, "`{text}` is an enum, not a value")
                    .hint(format!("name an entry: `{text}.…`")),
            ),
            None if Builtin::named(text).is_some() => self.fail(
                mistake!(span, "the built-in `{text}` can only be called")
                    .hint("for a delegate, call it from a function of your own"),
            ),
            None => self.unknown_name(name),
        }
    }

    pub(super) fn unknown_name<T>(&mut self, name: Identifier<'_>) -> Checked<T> {
        if self.scope.class.is_some_and(|class| self.has_lost_parent(class)) {
            return Err(Reported);
        }
        self.unknown_global(name, |checker| checker.nothing_named(name))
    }

    fn nothing_named(&self, Identifier { text, span }: Identifier<'_>) -> Mistake {
        let registry = &self.registry;
        let mistake = match self.scope.class.map(Global::Class).or(self.scope.home) {
            Some(home) => {
                mistake!(span, "`{}` has nothing named `{text}`", registry.info(home).name)
            }
            None => mistake!(span, "there is nothing named `{text}`"),
        };
        match text {
            "null" | "nil" | "nullptr" | "NULL" | "undefined" => {
                return mistake.hint("write `none`");
            }
            "this" if self.scope.has_self => return mistake.hint("write `self`"),
            "Math" | "Mathf" | "FMath" | "math" => {
                return mistake.hint("its functions are global, as in `Max(A, B)` and `Sqrt(X)`");
            }
            "Some" => {
                return mistake.hint(
                    "a value is an optional as it stands, and `if let Name = …` takes it out again",
                );
            }
            _ => {}
        }
        let has_entry = |id: &EnumId| {
            registry[*id].entry(text).is_some_and(|(info, _)| info.name.as_str() == text)
        };
        if let Some(id) = registry.enum_ids().find(has_entry) {
            return mistake.hint(format!("did you mean `{}.{text}`?", registry[id].info.name));
        }
        let members = self.scope.class.into_iter().flat_map(|class| registry.member_names(class));
        let fields = self
            .scope
            .home
            .and_then(Global::structure)
            .into_iter()
            .flat_map(|id| &registry[id].fields);
        let members = members.chain(fields.map(|field| field.info.name.as_str()));
        let globals = registry
            .globals()
            .filter(|global| self.may_use(*global, span))
            .map(|global| registry.info(global).name.as_str());
        let words = Builtin::names().chain(["true", "false", "none", "self"]);
        let names: Vec<&str> = self.scope.local_names().collect();
        mistake.suggest(
            text,
            names
                .into_iter()
                .chain(members)
                .chain(globals)
                .chain(words.map(|word| -> &str { word })),
        )
    }

    pub(super) fn use_constant(&mut self, id: ConstantId, span: Span) -> Checked<ir::Expression> {
        self.finish(Global::Constant(id), Some(span))?;
        Ok(ir::Expression::new(
            Kind::Constant(self.registry[id].value.clone()),
            self.registry[id].ty.clone(),
            span,
        ))
    }

    pub(super) fn class_value(&self, class: ClassId, span: Span) -> ir::Expression {
        ir::Expression::constant(
            Value::Class(self.registry.class_handle(class)),
            Type::Class(class),
            span,
        )
    }

    /// `as`, or `is` if `only_tests`.
    fn cast(
        &mut self,
        source: ExpressionId,
        name: Identifier<'a>,
        only_tests: bool,
    ) -> Checked<ir::Expression> {
        let source = self.value(source, None);
        if only_tests && self.names_no_type_but_a_value(name) {
            return self.is_of_class(source, name);
        }
        if only_tests && let Ok(source) = &source {
            self.refuse_entry_after_is(&source.ty, name)?;
        }
        let target = self.named_type(name, false);
        let source = source?;
        let target = target?;
        match (&source.ty, &target) {
            (Type::Object(_) | Type::Class(_), &Type::Object(class)) if only_tests => {
                Ok(source.wrapped(Type::Bool, |source| Kind::Check(Question::Is(class), source)))
            }
            (Type::Object(_), &Type::Object(class)) => {
                Ok(source.converted(Conversion::Cast(class), target))
            }
            (Type::Class(_), &Type::Object(class)) => {
                Ok(source.converted(Conversion::Cast(class), Type::Class(class)))
            }
            (from, _) if only_tests => {
                let from = self.show(from);
                self.fail(mistake!(
                    name.span,
                    "`is` tests an object or a class for a blueprint, not `{from}` for `{}`",
                    name.text
                ))
            }
            (Type::Int | Type::Float, Type::Float) | (Type::Int, Type::Int) => {
                self.convert(source, &target, name.span)
            }
            (Type::Int | Type::String | Type::Name, _)
                if let Some(id) = self.registry.enum_of(&target) =>
            {
                self.entry_by_key(source, id, name.span)
            }
            (&Type::Enum(id), Type::Int) => Ok(match source.as_constant() {
                Some(Value::Enum(entry)) => ir::Expression::constant(
                    Value::Int(self.registry[id].number(entry)),
                    target,
                    source.span,
                ),
                _ => source.converted(Conversion::Retype, target),
            }),
            (from, to) => {
                let mistake = mistake!(
                    name.span,
                    "`as` cannot turn `{}` into `{}`",
                    self.show(from),
                    name.text
                );
                self.fail(self.with_conversion_hint(mistake, from, to))
            }
        }
    }

    fn refuse_entry_after_is(&mut self, ty: &Type, name: Identifier<'_>) -> Checked<()> {
        let Some(id) = self.registry.enum_of(self.registry.inside_optional(ty).unwrap_or(ty))
        else {
            return Ok(());
        };
        let entry = split_path(name).map_or(name, |[_, last]| last).text;
        let entry = if self.entry_spelled(id, entry).is_some() { entry } else { "Entry" };
        let hint = format!(
            "to test for an entry, write `if let {}.{entry} = …`",
            self.registry[id].info.name
        );
        self.fail(mistake!(name.span, "`is` tests an object or a class, not an enum").hint(hint))
    }

    fn names_no_type_but_a_value(&self, name: Identifier<'_>) -> bool {
        let first = split_path(name).map_or(name, |[first, _]| first);
        let is_constant = |name| {
            self.global(name, |global| matches!(global, Global::Constant(_)).then_some(()))
                .is_some()
        };
        self.global(name, |global| self.type_of(global)).is_none()
            && (self.type_of_variable(first).is_some()
                || self.own_member(first, |_| true).is_some()
                || is_constant(first)
                || is_constant(name))
    }

    /// `is` with a class value, which may be `Name` or `Name.Member`.
    fn is_of_class(
        &mut self,
        source: Checked<ir::Expression>,
        name: Identifier<'a>,
    ) -> Checked<ir::Expression> {
        let class = match split_path(name).filter(|_| !self.has_global(name)) {
            Some([base, member]) => {
                let base = self.name(base)?;
                self.member_of_value(base, member)?
            }
            None => self.name(name)?,
        };
        let source = source?;
        if !matches!((&source.ty, &class.ty), (Type::Object(_) | Type::Class(_), Type::Class(_))) {
            return self.fail(mistake!(
                name.span,
                "`is` tests an object or a class for a class, not `{}` for `{}`",
                self.show(&source.ty),
                self.show(&class.ty)
            ));
        }
        Ok(source.wrapped(Type::Bool, |source| Kind::IsOfClass(source, class.into())))
    }

    fn conditional(
        &mut self,
        condition: ExpressionId,
        branches: [ExpressionId; 2],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let condition = self.typed(condition, &Type::Bool);
        let branches = self.alike(&branches, hint);
        let condition = condition?;
        let (ty, branches) = branches?;
        let Ok([yes, no]) = <[_; 2]>::try_from(branches) else { return Err(Reported) };
        Ok(match condition.as_constant() {
            // Only if all is constant: the other branch may be a place, which this must not become.
            Some(Value::Bool(value)) if yes.as_constant().and(no.as_constant()).is_some() => {
                if *value {
                    yes
                } else {
                    no
                }
            }
            _ => ir::Expression::new(
                Kind::Conditional(condition.into(), yes.into(), no.into()),
                ty,
                span,
            ),
        })
    }
}
