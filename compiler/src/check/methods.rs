//! Checks `Value.Method(…)`: objects' functions, containers, dispatchers, and natives that extend a
//! type.
//!
//! The methods of containers work on any element type, which no native can, so the compiler knows
//! them itself.

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, ContainerOperation, Dispatch};
use bpvm_model::registry::{FunctionFlags, MAX_NESTING, Member, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Signature, Type};

use super::Checker;
use super::access::reads_defaults;
use super::arguments::Parameter;
use super::calls::{Called, Site};
use super::method_hints::misplaced_lambda;
use super::queries::Query;
use super::scope::{Binding, Variable};
use crate::analysis::index::Symbol;
use crate::budget::nesting;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Conversion, Kind};
use crate::syntax::tree::{Expression, ExpressionId, Identifier, Passing};

const DISPATCHER_METHODS: [(&str, Option<ContainerOperation>); 5] = [
    ("Bind", Some(ContainerOperation::Bind)),
    ("Unbind", Some(ContainerOperation::Unbind)),
    ("Clear", Some(ContainerOperation::UnbindAll)),
    ("IsBound", Some(ContainerOperation::IsBound)),
    ("Broadcast", None),
];

/// What stands before a method's dot.
pub(super) enum Receiver {
    Value(ir::Expression),
    Dispatcher(ir::Expression, PropertyId),
}

impl<'a> Checker<'a> {
    pub(super) fn call_method(
        &mut self,
        base: ExpressionId,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let node = &self.tree[base];
        if let Expression::Super = node.kind {
            let Ok((function, object)) = self.super_function(node.span, site.name) else {
                return self.give_up(site);
            };
            return self.call_function(
                function,
                Dispatch::Direct,
                Some((object, Passing::Value)),
                site,
            );
        }
        match self.receiver(base) {
            Err(Reported) => self.give_up(site),
            Ok(Receiver::Dispatcher(dispatcher, id)) => self.on_dispatcher(dispatcher, id, site),
            Ok(Receiver::Value(value)) => self.on_value(value, base, site),
        }
    }

    /// A dispatcher is no value, so it is picked out before the usual check would refuse it.
    pub(super) fn receiver(&mut self, base: ExpressionId) -> Checked<Receiver> {
        let node = &self.tree[base];
        let as_dispatcher = |checker: &Self, member: Option<Member>| {
            member.filter(|member| checker.is_dispatcher(*member))?.property()
        };
        let (object, id, span) = match node.kind {
            Expression::Name(text)
                if self.scope.local(text).is_none()
                    && let Some(id) = as_dispatcher(
                        self,
                        self.own_member(Identifier { text, span: node.span }, |_| true),
                    ) =>
            {
                (self.self_value(node.span)?, id, node.span)
            }
            Expression::Member(object, name)
                if self.path_into_module(base).is_none() && self.is_plain_base(object, name) =>
            {
                self.note_base(object, name);
                let object = self.value(object, None)?;
                let member = match object.ty {
                    Type::Object(class) => self.member_of(class, name.text, |_| true),
                    _ => None,
                };
                match as_dispatcher(self, member).filter(|_| !reads_defaults(&object)) {
                    Some(id) => (object, id, name.span),
                    None => return self.member_of_value(object, name).map(Receiver::Value),
                }
            }
            _ => return self.value(base, None).map(Receiver::Value),
        };
        self.check_usable(Member::Property(id), span)?;
        Ok(Receiver::Dispatcher(self.property(object, id, span), id))
    }

    pub(super) fn dispatcher_called<T>(
        &mut self,
        Identifier { text, span }: Identifier<'_>,
    ) -> Checked<T> {
        self.fail(
            mistake!(span, "`{text}` is a dispatcher, and cannot be called")
                .hint(format!("write `{text}.Broadcast(…)`")),
        )
    }

    fn on_dispatcher(
        &mut self,
        target: ir::Expression,
        id: PropertyId,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let Identifier { text, span } = site.name;
        let Some((_, operation)) = DISPATCHER_METHODS.iter().find(|(name, _)| *name == text) else {
            self.report(
                mistake!(span, "a dispatcher has nothing named `{text}`")
                    .suggest(text, DISPATCHER_METHODS.map(|it| it.0)),
            );
            return self.give_up(site);
        };
        self.note_call(site, || Symbol::DispatcherMethod(id, text.into()));
        if operation.is_none_or(ContainerOperation::mutates) {
            self.impure(span, |_| format!("use `{text}`"))?;
        }
        if let Some(operation) = operation {
            return self.container(*operation, target, site);
        }
        let parameters: Vec<_> = self.registry[id].parameters.iter().map(Parameter::of).collect();
        Ok(Called::Statement(ir::Statement::Broadcast {
            target,
            arguments: self.arguments(site.name, &parameters, site.arguments)?,
        }))
    }

    fn container(
        &mut self,
        operation: ContainerOperation,
        target: ir::Expression,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let signature = operation.signature(&target.ty).ok_or(Reported)?;
        let parameters: Vec<_> =
            signature.parameters.into_iter().map(|(name, ty)| Parameter::new(name, ty)).collect();
        let kind = Kind::Container(
            operation,
            target.into(),
            self.arguments(site.name, &parameters, site.arguments)?,
        );
        Ok(Called::Expression(ir::Expression::call(kind, signature.result, site.name.span)))
    }

    fn on_value(
        &mut self,
        value: ir::Expression,
        base: ExpressionId,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let Identifier { text, span } = site.name;
        let base_span = self.tree[base].span;
        let operation = ContainerOperation::METHODS
            .iter()
            .find(|(name, it)| *name == text && it.signature(&value.ty).is_some());
        let is_built_in = matches!(
            (&value.ty, text),
            (Type::Array(_) | Type::Map(_) | Type::Set(_), "Len" | "IsEmpty")
                | (Type::Weak(_), "Get")
                | (Type::Delegate(_), "With")
        );
        if is_built_in || operation.is_some() {
            self.note_call(site, || Symbol::Method(value.ty.clone(), text.into()));
        }
        if let Some(&(_, operation)) = operation {
            if operation.mutates() && self.check_changeable(&value, base_span).is_err() {
                return self.give_up(site);
            }
            let lambda =
                site.arguments.first().and_then(|argument| self.written_lambda(argument.value));
            if let Some(mistake) =
                lambda.and_then(|it| misplaced_lambda(operation, it.parameters.len(), span))
            {
                self.report(mistake);
                return self.give_up(site);
            }
            let is_sorted_in_place = operation == ContainerOperation::SortBy && lambda.is_some();
            if matches!(operation, ContainerOperation::Shuffle | ContainerOperation::SortBy)
                && !is_sorted_in_place
            {
                self.impure(span, |_| format!("use `{text}`"))?;
            }
            self.sorting_lambdas += usize::from(is_sorted_in_place);
            let called = self.container(operation, value, site)?;
            if is_sorted_in_place && !self.scope.was_last_lambda_pure {
                self.impure(span, |_| format!("use `{text}` with a lambda that is not"))?;
            }
            return Ok(called);
        }
        let expression = match (value.ty.clone(), text) {
            (Type::Array(_) | Type::Map(_) | Type::Set(_), "Len" | "IsEmpty") => {
                self.arguments(site.name, &[], site.arguments)?;
                let length = ir::Expression { span, ..value.wrapped(Type::Int, Kind::Length) };
                let zero = ir::Expression::constant(Value::Int(0), Type::Int, span).into();
                if text == "Len" {
                    length
                } else {
                    length.wrapped(Type::Bool, |it| Kind::Compare(Comparison::Equal, it, zero))
                }
            }
            (Type::Weak(class), "Get") => {
                self.arguments(site.name, &[], site.arguments)?;
                value.converted(Conversion::Strengthen, Type::Object(class))
            }
            (Type::Delegate(signature), "With") => self.with(value, &signature, site)?,
            (Type::Object(class), _)
                if let Some(member) = self.member_of(class, text, |it| self.is_callable(it)) =>
            {
                if reads_defaults(&value) {
                    return self.only_for_reading(span);
                }
                return self.call_member(value, member, site);
            }
            (ty, _) if let Some(function) = self.extension_named(&ty, site.name) => {
                return self.call_extension(function, value, base_span, site);
            }
            (ty, _) if let Some(query) = Query::named(&ty, text) => {
                self.note_call(site, || Symbol::Method(ty.clone(), text.into()));
                return self.query(query, value, base_span, site);
            }
            (Type::Map(entry), "Find") => {
                self.note_call(site, || Symbol::Method(value.ty.clone(), text.into()));
                let key = self
                    .arguments(
                        site.name,
                        &[Parameter::new("Key", entry.0.clone())],
                        site.arguments,
                    )?
                    .pop()
                    .ok_or(Reported)?;
                self.find(value, key.value)?
            }
            (Type::String, _) if let Some(parser) = self.parser_for(text) => {
                self.note_call(site, || Symbol::Method(Type::String, text.into()));
                self.parse_number(value, parser, site)?
            }
            (Type::Object(class), _)
                if self.member_of(class, text, |it| self.is_dispatcher(it)).is_some() =>
            {
                return self.dispatcher_called(site.name);
            }
            _ => {
                let Ok(delegate) = self.member_of_value(value, site.name) else {
                    return self.give_up(site);
                };
                return self.invoke(delegate, site);
            }
        };
        Ok(Called::Expression(expression))
    }

    /// The natives that are methods of a type, newest first.
    pub(super) fn extensions(&self, ty: &Type) -> std::vec::IntoIter<FunctionId> {
        let ty = if let Type::Class(_) = ty { &Type::Class(ClassId::OBJECT) } else { ty };
        self.registry.extensions(ty).iter().rev().copied().collect::<Vec<_>>().into_iter()
    }

    pub(super) fn extension_named(&self, ty: &Type, name: Identifier<'_>) -> Option<FunctionId> {
        self.extension_of_sort(ty, name, FunctionFlags::empty())
    }

    pub(super) fn getter_named(&self, ty: &Type, name: Identifier<'_>) -> Option<FunctionId> {
        self.extension_of_sort(ty, name, FunctionFlags::GETTER)
    }

    /// As with a global, one that came after the name's own load is the last choice.
    fn extension_of_sort(
        &self,
        ty: &Type,
        name: Identifier<'_>,
        sort: FunctionFlags,
    ) -> Option<FunctionId> {
        let named = self.extensions(ty).filter(|id| {
            let function = &self.registry[*id];
            function.info.name.as_str() == name.text
                && function.flags & (FunctionFlags::GETTER | FunctionFlags::SETTER) == sort
        });
        named.min_by_key(|it| self.registry[*it].info.load > self.load_at(name.span))
    }

    pub(super) fn call_extension(
        &mut self,
        function: FunctionId,
        value: ir::Expression,
        span: crate::source::Span,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        if self.check_usable(Member::Function(function), site.name.span).is_err() {
            return self.give_up(site);
        }
        let first = self.registry[function].parameters[0].clone();
        let receiver = if first.flags.contains(PropertyFlags::REF) {
            self.check_receiver(&value, span, site.name).map(|()| (value, Passing::Ref))
        } else {
            self.convert(value, &first.ty, span).map(|value| (value, Passing::Value))
        };
        let Ok(receiver) = receiver else { return self.give_up(site) };
        self.call_function(function, Dispatch::Direct, Some(receiver), site)
    }

    /// Checks the value of a method that changes it. The usual advice, to change a copy, would have
    /// a `RandomStream` give the same numbers at every call.
    fn check_receiver(
        &mut self,
        value: &ir::Expression,
        span: crate::source::Span,
        method: Identifier<'_>,
    ) -> Checked<()> {
        if let Kind::Local(local) = value.root().kind
            && let Variable { name, binding: Binding::Parameter, .. } =
                self.scope.variables[local.0]
            && name.text != "self"
            && !self.scope.is_copied(local)
        {
            let name = name.text;
            let method = method.text;
            return self.fail(
                mistake!(span, "`{name}` cannot be changed, and `{method}` changes it").hint(
                    format!("make the parameter `ref {name}`, so that the caller's changes too"),
                ),
            );
        }
        self.check_changeable(value, span)
    }

    fn with(
        &mut self,
        delegate: ir::Expression,
        signature: &Signature,
        site: &Site<'_, 'a>,
    ) -> Checked<ir::Expression> {
        let (fixed, rest) =
            signature.parameters.split_at(site.arguments.len().min(signature.parameters.len()));
        let arguments = self.arguments(site.name, &Parameter::numbered(fixed), site.arguments)?;
        let ty = Type::any_delegate(rest.to_vec(), signature.result.clone(), signature.is_latent);
        let span = site.name.span;
        if !self.scope.is_constant() {
            return Ok(ir::Expression::new(Kind::With(delegate.into(), arguments), ty, span));
        }
        let Value::Delegate(mut fixed) = self.owned_constant(delegate)? else {
            return self.not_constant(span);
        };
        for argument in arguments {
            fixed.bound.push(self.owned_constant(argument.value)?);
        }
        // A function ignores the arguments that it has no parameters for.
        fixed.bound.truncate(self.registry[fixed.function].parameters.len());
        let constant = Value::Delegate(fixed);
        if nesting(&constant) > MAX_NESTING {
            return self
                .fail(mistake!(span, "this constant is nested more than {MAX_NESTING} deep"));
        }
        Ok(ir::Expression::constant(constant, ty, span))
    }

    pub(super) fn method_names(&self, ty: &Type) -> Vec<&str> {
        let mut names = match ty {
            Type::Array(_) | Type::Map(_) | Type::Set(_) => vec!["Len", "IsEmpty"],
            Type::Weak(_) => vec!["Get"],
            Type::Delegate(_) => vec!["With"],
            Type::String => ["ToInt", "ToFloat"]
                .into_iter()
                .filter(|name| self.parser_for(name).is_some())
                .collect(),
            _ => Vec::new(),
        };
        names.extend(
            ContainerOperation::METHODS
                .iter()
                .filter(|(_, it)| it.signature(ty).is_some())
                .map(|(name, _)| *name),
        );
        names.extend(Query::of(ty).map(|(name, _)| name));
        names.extend(matches!(ty, Type::Map(_)).then_some("Find"));
        names
            .extend(self.extensions(ty).map(|function| self.registry[function].info.name.as_str()));
        names
    }
}
