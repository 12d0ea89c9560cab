//! Checks calls of functions and delegates, structs' constructors, `new` and `spawn`.
//!
//! A call looks past whatever cannot be called, so a variable may share its name with a function.
//! If the callee is unknown, the arguments are still checked for mistakes of their own.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::{FunctionFlags, Global, Member, PropertyFlags};
use bpvm_model::types::{ClassId, ConstantId, FunctionId, StructId, Type};

use super::Checker;
use super::arguments::Parameter;
use super::builtins::Builtin;
use super::types::all;
use crate::analysis::index::Symbol;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Conversion, Kind};
use crate::source::Span;
use crate::syntax::tree::{Argument, Expression, ExpressionId, Identifier, Passing};

/// A few calls can only be statements.
pub(super) enum Called {
    Expression(ir::Expression),
    Statement(ir::Statement),
}

/// A call as it is written, once its callee has been worked out.
pub(super) struct Site<'s, 'a> {
    pub name: Identifier<'a>,
    pub arguments: &'s [Argument<'a>],
}

impl<'a> Checker<'a> {
    pub(super) fn call(
        &mut self,
        callee: ExpressionId,
        arguments: &[Argument<'a>],
        span: Span,
    ) -> Checked<Called> {
        let node = &self.tree[callee];
        match node.kind {
            _ if let Some(name) = self.path(callee) => {
                self.call_by_name(&Site { name, arguments }, span)
            }
            Expression::Member(base, name)
                if let Some((home, id)) = self.static_before(base, name.text) =>
            {
                self.note(self.tree[base].span, home);
                self.call_own(id, &Site { name, arguments }, span)
            }
            Expression::Member(base, name) if let Some(id) = self.enum_before(base, name.text) => {
                self.note(self.tree[base].span, Global::Enum(id));
                self.construct_entry(id, &Site { name, arguments }, span).map(Called::Expression)
            }
            Expression::Member(base, name) if !self.scope.is_constant() || name.text == "With" => {
                self.call_method(base, &Site { name, arguments })
            }
            _ if self.scope.is_constant() => self.not_constant(span),
            _ => {
                let site =
                    Site { name: Identifier { text: "the delegate", span: node.span }, arguments };
                let Ok(delegate) = self.value(callee, None) else { return self.give_up(&site) };
                self.invoke(delegate, &site)
            }
        }
    }

    /// Looks for mistakes in the arguments of a call whose callee is not known.
    pub(super) fn give_up<T>(&mut self, site: &Site<'_, 'a>) -> Checked<T> {
        self.skim(site.arguments.iter().map(|argument| argument.value))
    }

    pub(super) fn is_callable(&self, member: Member) -> bool {
        match member {
            Member::Property(id) => {
                matches!(self.registry[id].field.ty, Type::Delegate(_))
                    || self.check_sound(member).is_err()
            }
            Member::Constant(id) => self.holds_delegate(id),
            Member::Function(_) => true,
        }
    }

    fn holds_delegate(&self, constant: ConstantId) -> bool {
        matches!(*self.registry[constant].value, Value::Delegate(_))
            || self.findings.broken_globals.contains(&Global::Constant(constant))
    }

    /// Calls a `static` function, or one of the struct or the enum that `self` is.
    fn call_own(&mut self, id: FunctionId, site: &Site<'_, 'a>, whole: Span) -> Checked<Called> {
        if self.scope.is_constant() {
            return self.not_constant(whole);
        }
        if self.registry[id].flags.contains(FunctionFlags::EXTENSION) {
            let Ok(value) = self.self_value(site.name.span) else { return self.give_up(site) };
            return self.call_extension(id, value, site.name.span, site);
        }
        if self.check_usable(Member::Function(id), site.name.span).is_err() {
            return self.give_up(site);
        }
        self.call_function(id, Dispatch::Direct, None, site)
    }

    /// A call looks past whatever cannot be called.
    fn call_by_name(&mut self, site: &Site<'_, 'a>, whole: Span) -> Checked<Called> {
        let Identifier { text, span } = site.name;
        let local = self.scope.local(text);
        if let Some(local) = local.filter(|local| {
            matches!(self.scope.variables[local.0].ty, Ok(Type::Delegate(_)) | Err(_))
        }) {
            self.note_local_use(span, local);
            let Ok(delegate) = self.read_local(local, span) else { return self.give_up(site) };
            return self.invoke(delegate, site);
        }
        if self.own_field(text).is_some_and(|field| matches!(field.ty, Type::Delegate(_))) {
            let Ok(delegate) =
                self.self_value(span).and_then(|value| self.member_of_value(value, site.name))
            else {
                return self.give_up(site);
            };
            return self.invoke(delegate, site);
        }
        if let Some(id) = self.own_function(text).filter(|_| self.is_nearer_than_members(site.name))
        {
            return self.call_own(id, site, whole);
        }
        if let Some(member) = self.own_member(site.name, |it| self.is_callable(it)) {
            if let Member::Constant(id) = member {
                return self.call_constant(id, site);
            }
            let object = self.self_value(whole)?;
            return self.call_member(object, member, site);
        }
        let callable = self.global(site.name, |global| match global {
            Global::Function(_) | Global::Struct(_) => Some(global),
            Global::Constant(id) => self.holds_delegate(id).then_some(global),
            _ => None,
        });
        if let Some(global) = callable {
            self.warn_of_takeover(site.name, global);
        }
        let is_ambiguous = callable.is_none()
            && !self.registry.modules.is_empty()
            && self.globals_in_reach(site.name, |_| true).is_err();
        match (callable, Builtin::named(text).filter(|_| !is_ambiguous)) {
            (Some(Global::Struct(id)), _) => {
                self.note_call(site, || Symbol::Struct(id));
                return self.construct(id, site, whole).map(Called::Expression);
            }
            (Some(_), _) | (_, Some(_)) if self.scope.is_constant() => {
                return self.not_constant(whole);
            }
            (Some(Global::Function(id)), _) => {
                return self.call_function(id, Dispatch::Direct, None, site);
            }
            (Some(Global::Constant(id)), _) => return self.call_constant(id, site),
            (_, Some(builtin)) => {
                self.note_call(site, || Symbol::Builtin(text.into()));
                return self.builtin(builtin, site);
            }
            _ => {}
        }
        let member = self.own_member(site.name, |_| true);
        let local = local.map(drop).or(self.own_field(text).map(drop));
        _ = match (local, member, self.global(site.name, Some)) {
            // The lambda in a constant may call one that has yet to be worked out.
            (None, Some(Member::Constant(id)), _) | (None, None, Some(Global::Constant(id)))
                if self.unfinished.contains_key(&Global::Constant(id)) =>
            {
                return self.call_constant(id, site);
            }
            (None, None, None) if matches!(text, "int" | "float" | "string") => self.fail(
                mistake!(span, "`{text}` is a type, and cannot be called")
                    .hint("use `Floor(…)`, `as float` or `ToString(…)`"),
            ),
            (None, None, None) => self.unknown_name::<()>(site.name),
            (None, None, Some(Global::Class(class))) => {
                self.fail(mistake!(span, "`{text}` is a blueprint, and cannot be called").hint(
                    format!("to create one, write `{} {text}(…)`", self.creating_keyword(class)),
                ))
            }
            (None, Some(member), _) if self.is_dispatcher(member) => {
                self.dispatcher_called(site.name)
            }
            _ => self.fail(mistake!(span, "`{text}` is not a function")),
        };
        self.give_up(site)
    }

    fn call_constant(&mut self, id: ConstantId, site: &Site<'_, 'a>) -> Checked<Called> {
        let span = site.name.span;
        let delegate = self
            .check_usable(Member::Constant(id), span)
            .and_then(|()| self.use_constant(id, span));
        let Ok(delegate) = delegate else { return self.give_up(site) };
        self.invoke(delegate, site)
    }

    /// Calls a function of an object, or a delegate in one of its properties.
    pub(super) fn call_member(
        &mut self,
        object: ir::Expression,
        member: Member,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        if self.check_usable(member, site.name.span).is_err() {
            return self.give_up(site);
        }
        match member {
            Member::Function(id) => {
                self.call_function(id, Dispatch::Virtual, Some((object, Passing::Value)), site)
            }
            _ => {
                let delegate = self.use_member(member, site.name.span, |_| Ok(object))?;
                self.invoke(delegate, site)
            }
        }
    }

    /// `receiver` is the object, or an extension's first argument.
    pub(super) fn call_function(
        &mut self,
        id: FunctionId,
        dispatch: Dispatch,
        receiver: Option<(ir::Expression, Passing)>,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        self.note_call(site, || Symbol::Function(id));
        if self
            .resolve(Member::Function(id), site.name.span)
            .and_then(|()| self.check_sound(Member::Function(id)))
            .is_err()
        {
            return self.give_up(site);
        }
        let function = &self.registry[id];
        let span = site.name.span;
        let flags = function.flags;
        let result = function.result.clone();
        let is_get_class = function.owner == Some(ClassId::OBJECT) && site.name.text == "GetClass";
        let parameters: Vec<_> = function
            .parameters
            .iter()
            .skip(flags.contains(FunctionFlags::EXTENSION).into())
            .map(Parameter::of)
            .collect();
        let arguments = self.arguments(site.name, &parameters, site.arguments);
        if !flags.contains(FunctionFlags::PURE) {
            self.impure(span, |_| format!("call `{}`, which is not", site.name.text))?;
        }
        if flags.contains(FunctionFlags::LATENT) {
            self.check_awaited(site.name)?;
        }
        let mut arguments = arguments?;
        let mut object_class = None;
        let narrowed = self.narrowed_result(id, &arguments)?;
        if let Some((value, passing)) = receiver {
            object_class = if let Type::Object(class) = value.ty { Some(class) } else { None };
            for argument in &mut arguments {
                argument.position += 1;
            }
            arguments.insert(0, ir::Argument { position: 0, value, passing });
            self.check_passed_once(&arguments)?;
        }
        let call = ir::Expression::call(Kind::Call(id, dispatch, arguments), result, span);
        // No native's signature can say that its result is of its own object's class.
        Ok(Called::Expression(match (object_class.filter(|_| is_get_class), narrowed) {
            (Some(class), _) => call.converted(Conversion::Cast(class), Type::Class(class)),
            (_, Some((class, ty))) => call.converted(Conversion::Narrow(class), ty),
            _ => call,
        }))
    }

    /// For a native whose result takes its type from a class argument, that class and that type.
    fn narrowed_result(
        &mut self,
        id: FunctionId,
        arguments: &[ir::Argument],
    ) -> Checked<Option<(ClassId, Type)>> {
        let function = &self.registry[id];
        let skipped = usize::from(function.flags.contains(FunctionFlags::EXTENSION));
        let argument = arguments.iter().find(|argument| {
            function.parameters[argument.position + skipped]
                .flags
                .contains(PropertyFlags::TYPES_RESULT)
        });
        let (Some(ir::Argument { value, .. }), Some(result), false) =
            (argument, &function.result, function.flags.contains(FunctionFlags::LATENT))
        else {
            return Ok(None);
        };
        // By now the argument has been converted to its parameter's type.
        let class = match (&value.kind, value.as_constant()) {
            (_, Some(Value::Class(class))) => self.registry.class_of_handle(*class).ok(),
            (Kind::Convert(Conversion::Retype, source), _)
                if let Type::Class(class) = source.ty =>
            {
                Some(class)
            }
            _ => None,
        };
        let (class, declared, ty) = match (class, result) {
            (Some(class), Type::Object(declared)) => (class, *declared, Type::Object(class)),
            (Some(class), Type::Array(element)) if let Type::Object(declared) = **element => {
                (class, declared, Type::array(Type::Object(class)))
            }
            (Some(class), Type::Array(element)) if let Type::Class(declared) = **element => {
                (class, declared, Type::array(Type::Class(class)))
            }
            _ => return Ok(None),
        };
        if self.registry.is_a(class, declared) || self.registry[class].is_interface() {
            return Ok(Some((class, ty)));
        }
        self.mismatch(value.span, &Type::Class(class), &Type::Class(declared))
    }

    fn creating_keyword(&self, class: ClassId) -> &'static str {
        if self.registry.is_spawned(class) { "spawn" } else { "new" }
    }

    pub(super) fn invoke(
        &mut self,
        delegate: ir::Expression,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let Type::Delegate(signature) = delegate.ty.clone() else {
            self.report(mistake!(site.name.span, "`{}` cannot be called", self.show(&delegate.ty)));
            return self.give_up(site);
        };
        let arguments =
            self.arguments(site.name, &Parameter::numbered(&signature.parameters), site.arguments);
        self.impure(site.name.span, |_| "call a delegate".to_owned())?;
        if signature.is_latent {
            self.check_awaited(site.name)?;
        }
        let kind = Kind::Invoke(delegate.into(), arguments?);
        Ok(Called::Expression(ir::Expression::call(kind, signature.result.clone(), site.name.span)))
    }

    pub(super) fn construct(
        &mut self,
        id: StructId,
        site: &Site<'_, 'a>,
        span: Span,
    ) -> Checked<ir::Expression> {
        if self.finish(Global::Struct(id), Some(site.name.span)).is_err() {
            return self.give_up(site);
        }
        let is_handle = self.registry[id].fields.iter().any(|field| field.is_hidden());
        if is_handle && !site.arguments.is_empty() {
            self.report(mistake!(
                site.name.span,
                "a `{}` cannot be made from values",
                site.name.text
            ));
            return self.give_up(site);
        }
        let mut parameters: Vec<_> = self.registry[id].fields.iter().map(Parameter::of).collect();
        for parameter in parameters.iter_mut().filter(|parameter| parameter.default.is_none()) {
            parameter.default = Some(Arc::new(self.default_of(&parameter.ty, span)?));
        }
        let mut fields = self.arguments(site.name, &parameters, site.arguments)?;
        if fields.iter().any(|field| field.value.as_constant().is_none()) {
            return Ok(ir::Expression::new(Kind::Struct(fields), Type::Struct(id), span));
        }
        fields.sort_by_key(|field| field.position);
        let names: Vec<_> = parameters.into_iter().map(|parameter| parameter.name).collect();
        let values = names
            .into_iter()
            .zip(fields)
            .map(|(name, field)| Ok((name, self.owned_constant(field.value)?)));
        Ok(ir::Expression::constant(
            Value::Struct(values.collect::<Checked<_>>()?),
            Type::Struct(id),
            span,
        ))
    }

    pub(super) fn new_object(
        &mut self,
        is_spawn: bool,
        class: ExpressionId,
        arguments: &[Argument<'a>],
        span: Span,
    ) -> Checked<ir::Expression> {
        let Ok((class, class_value)) =
            self.class_to_create(if is_spawn { "spawn" } else { "new" }, class)
        else {
            return self.skim(arguments.iter().map(|argument| argument.value));
        };
        let mut seen = foldhash::HashSet::default();
        let properties = all(arguments.iter().map(|argument| {
            let name = self.property_name(argument)?;
            let id = self.property_named(class, name)?;
            self.check_writable(id, name.span)?;
            if !seen.insert(id) {
                return self.fail(mistake!(name.span, "`{}` is given twice", name.text));
            }
            Ok((id, self.typed(argument.value, &self.registry[id].field.ty.clone())?))
        }));
        self.impure(span, |_| "create an object".to_owned())?;
        Ok(ir::Expression::new(
            Kind::New(class_value.into(), properties?),
            Type::Object(class),
            span,
        ))
    }

    fn class_to_create(
        &mut self,
        keyword: &str,
        id: ExpressionId,
    ) -> Checked<(ClassId, ir::Expression)> {
        let span = self.tree[id].span;
        let value = match self.path(id) {
            // `new` looks past a variable that cannot hold a class, such as `var Bag: Bag`.
            Some(name @ Identifier { text, .. }) if !self.names_a_class_variable(name) => {
                if self.global(name, Global::structure).is_some() {
                    return self.fail(
                        mistake!(span, "`{text}` is a struct")
                            .hint(format!("make one without `{keyword}`")),
                    );
                }
                let class = self.named_class(name)?;
                self.class_value(class, span)
            }
            _ => self.value(id, None)?,
        };
        let Type::Class(class) = value.ty else {
            return self.fail(mistake!(
                span,
                "`{keyword}` takes a class, not `{}`",
                self.show(&value.ty)
            ));
        };
        if let Some(Value::Class(exact)) = value.as_constant() {
            self.check_creatable(
                self.registry.class_of_handle(*exact).map_err(|_| Reported)?,
                span,
            )?;
        }
        // Behind an interface may be either sort, and each is then made as it has to be.
        let wanted = self.creating_keyword(class);
        let definition = &self.registry[class];
        if keyword != wanted && !definition.is_interface() {
            let sort = if wanted == "spawn" { "an actor" } else { "not an actor" };
            return self.fail(
                mistake!(span, "`{}` is {sort}", definition.info.name)
                    .hint(format!("write `{wanted}` instead of `{keyword}`")),
            );
        }
        Ok((class, value))
    }

    fn names_a_class_variable(&self, name: Identifier<'_>) -> bool {
        let is_class = self
            .global(name, |global| {
                matches!(global, Global::Class(_) | Global::Struct(_)).then_some(())
            })
            .is_some();
        let member = self.own_member(name, |_| true);
        let ty = match (self.scope.local(name.text), member) {
            (Some(local), _) => self.scope.variables[local.0].ty.as_ref().ok(),
            (None, Some(Member::Property(id))) => Some(&self.registry[id].field.ty),
            (None, Some(Member::Constant(id))) => Some(&self.registry[id].ty),
            _ if let Some(field) = self.own_field(name.text) => Some(&field.ty),
            _ => return !is_class && self.global(name, Some).is_some(),
        };
        !is_class || matches!(ty, Some(Type::Class(_)))
    }
}
