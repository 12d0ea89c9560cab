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
use super::scope::Scope;
use crate::diagnostic::{Checked, Mistake, Reported, mistake};
use crate::ir::{self, Changes, Conversion, Kind, LocalId, Question};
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
        let mut expression = bpvm_model::with_stack(|| self.unmeasured(id, hint))?;
        let after = self.scope.changes;
        expression.changes = Changes {
            locals: after.locals > before.locals,
            objects: after.objects > before.objects,
        };
        Ok(expression)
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
        if self.has_no_type_alone(id) { self.needs_type(name) } else { self.value(id, None) }
    }

    /// Whether the expression is `none` or `[]`.
    pub(super) fn has_no_type_alone(&self, id: ExpressionId) -> bool {
        match &self.tree[id].kind {
            Expression::Group(inner) => self.has_no_type_alone(*inner),
            Expression::List(items) => items.is_empty(),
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
            Expression::Member(base, name) => self.member(*base, *name),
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
            Expression::Chain(first, rest) => self.chain(*first, rest, span),
            Expression::Conditional(condition, yes, no) => {
                self.conditional(*condition, [*yes, *no], hint, span)
            }
        }
    }

    pub(super) fn self_value(&mut self, span: Span) -> Checked<ir::Expression> {
        match self.scope.class {
            _ if self.scope.is_constant() => self.not_constant(span),
            Some(_) => self.read_local(Scope::SELF, span),
            None => self.fail(mistake!(span, "there is no `self` outside a blueprint")),
        }
    }

    pub(super) fn read_local(&mut self, local: LocalId, span: Span) -> Checked<ir::Expression> {
        self.scope.note_read(local);
        let variable = &self.scope.variables[local.0];
        Ok(ir::Expression::new(Kind::Local(local), variable.ty.clone()?, span))
    }

    /// A local hides a member, a member a global, and a global a built-in function.
    fn name(&mut self, name: Identifier<'a>) -> Checked<ir::Expression> {
        let Identifier { text, span } = name;
        if let Some(local) = self.scope.local(text) {
            self.note_local_use(span, local);
            return self.read_local(local, span);
        }
        if let Some(member) = self.own_member(text, |_| true) {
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
        self.unknown(name, |checker| checker.nothing_named(name))
    }

    fn nothing_named(&self, Identifier { text, span }: Identifier<'_>) -> Mistake {
        let registry = &self.registry;
        let mistake = match self.scope.class {
            Some(class) => {
                mistake!(span, "`{}` has nothing named `{text}`", registry[class].info.name)
            }
            None => mistake!(span, "there is nothing named `{text}`"),
        };
        let has_entry = |id: &EnumId| {
            registry[*id].entry(text).is_some_and(|(info, _)| info.name.as_str() == text)
        };
        if let Some(id) = registry.enum_ids().find(has_entry) {
            return mistake.hint(format!("did you mean `{}.{text}`?", registry[id].info.name));
        }
        let members = self.scope.class.into_iter().flat_map(|class| registry.member_names(class));
        let globals = registry.globals().map(|global| registry.info(global).name.as_str());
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
        name: Identifier<'_>,
        only_tests: bool,
    ) -> Checked<ir::Expression> {
        let source = self.value(source, None);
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
