//! Checks `.Member` and `[Index]`: who may use a member, and what may be assigned to.
//!
//! A place is checked as an ordinary expression first. Whether it can be changed then follows from
//! what its path begins at.

use bpvm_model::Value;
use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::{
    FunctionFlags, Global, Member, PropertyFlags, Storage, StructForm, Visibility,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};

use super::Checker;
use super::builtins::Builtin;
use super::convert::MAY_BE_NONE;
use super::scope::Binding;
use crate::analysis::index::{Base, Symbol};
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Conversion, Kind};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Identifier};

impl<'a> Checker<'a> {
    /// The nearest member of exactly this spelling that `is_wanted`.
    pub(super) fn member_of(
        &self,
        class: ClassId,
        name: &str,
        is_wanted: impl Fn(Member) -> bool,
    ) -> Option<Member> {
        let mut members = self.registry.members_named(class, name);
        members.find(|member| {
            self.registry.member_info(*member).name.as_str() == name
                && !self.registry.is_hidden(*member)
                && is_wanted(*member)
        })
    }

    pub(super) fn no_member<T>(&mut self, class: ClassId, name: Identifier<'_>) -> Checked<T> {
        if self.has_lost_parent(class) {
            return Err(Reported);
        }
        self.refuse_static(&Type::Object(class), name)?;
        self.unknown(name, |checker| {
            mistake!(
                name.span,
                "`{}` has nothing named `{}`",
                checker.registry[class].info.name,
                name.text
            )
            .suggest(name.text, checker.registry.member_names(class))
        })
    }

    /// A member's class, and who may use it.
    pub(super) fn access(&self, member: Member) -> (Option<ClassId>, Visibility) {
        let registry = &self.registry;
        match member {
            Member::Property(id) => (Some(registry[id].owner), registry[id].visibility),
            Member::Function(id) => (
                registry[id].owner.or(registry[id].home.and_then(Global::class)),
                registry[id].visibility,
            ),
            Member::Constant(id) => (registry[id].owner, registry[id].visibility),
        }
    }

    /// The member that a bare name means. A parent's private member hides no global, and neither does one
    /// that the library has added since scripts could have such a global.
    pub(super) fn own_member(
        &self,
        name: Identifier<'_>,
        is_wanted: impl Fn(Member) -> bool,
    ) -> Option<Member> {
        let member = self.member_of(self.scope.class?, name.text, is_wanted)?;
        let (owner, visibility) = self.access(member);
        let is_out_of_reach = visibility == Visibility::Private && owner != self.scope.class
            || self.registry.member_info(member).is_later_addition();
        let is_global = || self.has_global(name) || Builtin::named(name.text).is_some();
        (!is_out_of_reach || !is_global()).then_some(member)
    }

    /// Checks that a member is sound, and that the code being checked may use it.
    pub(super) fn check_usable(&mut self, member: Member, span: Span) -> Checked<()> {
        self.note(span, member);
        self.check_permitted(member, span)?;
        // A member of an object is no constant, whatever its type.
        if !self.scope.is_constant()
            || member.function().is_some_and(|id| self.registry[id].owner.is_none())
        {
            self.resolve(member, span)?;
        }
        let registry = &self.registry;
        let home = member.function().and_then(|id| registry[id].home);
        let (owner, visibility) = self.access(member);
        let (word, users) = match (owner, visibility) {
            _ if self.sees_private => return self.check_sound(member),
            (Some(owner), Visibility::Private) if self.scope.class != Some(owner) => {
                ("private", "")
            }
            (Some(owner), Visibility::Protected) if !self.is_inside(owner) => {
                ("protected", " and its children")
            }
            (None, Visibility::Private) if self.scope.home != home => ("private", ""),
            _ => return self.check_sound(member),
        };
        let name = &registry.member_info(member).name;
        let owner =
            &registry.info(home.unwrap_or(Global::Class(owner.unwrap_or(ClassId::OBJECT)))).name;
        self.fail(
            mistake!(span, "`{name}` is {word}").hint(format!("only `{owner}`{users} can use it")),
        )
    }

    fn is_inside(&self, class: ClassId) -> bool {
        self.scope.class.is_some_and(|own| self.registry.is_a(own, class))
    }

    pub(super) fn property_named(
        &mut self,
        class: ClassId,
        name: Identifier<'_>,
    ) -> Checked<PropertyId> {
        if let Some(focus) = self.focus_on(name) {
            focus.base = Some(Base::Properties(class));
        }
        match self.member_of(class, name.text, |_| true) {
            Some(member @ Member::Property(id)) => {
                self.check_usable(member, name.span).map(|()| id)
            }
            Some(_) => self.fail(mistake!(name.span, "`{}` is not a property", name.text)),
            None => self.no_member(class, name),
        }
    }

    /// A member as a value. `object` is asked for only if it is needed.
    pub(super) fn use_member(
        &mut self,
        member: Member,
        span: Span,
        object: impl FnOnce(&mut Self) -> Checked<ir::Expression>,
    ) -> Checked<ir::Expression> {
        self.check_usable(member, span)?;
        match member {
            Member::Constant(id) => self.use_constant(id, span),
            Member::Function(id) => {
                let object = object(self)?;
                self.delegate(id, Dispatch::Virtual, Some(object), span)
            }
            Member::Property(id) if self.is_dispatcher(member) => {
                let name = &self.registry[id].field.info.name;
                self.fail(
                    mistake!(span, "the dispatcher `{name}` is not a value").hint(format!(
                        "use `{name}.Bind(…)`, `{name}.Broadcast(…)` or `await {name}`"
                    )),
                )
            }
            Member::Property(id) => {
                object(self).map(|object| self.property_as_seen(object, id, span))
            }
        }
    }

    pub(super) fn is_dispatcher(&self, member: Member) -> bool {
        member
            .property()
            .is_some_and(|id| self.registry[id].field.flags.contains(PropertyFlags::DISPATCHER))
    }

    pub(super) fn property(
        &self,
        object: ir::Expression,
        id: PropertyId,
        span: Span,
    ) -> ir::Expression {
        ir::Expression {
            span,
            ..object
                .wrapped(self.registry[id].field.ty.clone(), |object| Kind::Property(object, id))
        }
    }

    pub(super) fn delegate(
        &mut self,
        id: FunctionId,
        dispatch: Dispatch,
        object: Option<ir::Expression>,
        span: Span,
    ) -> Checked<ir::Expression> {
        if self.scope.is_constant() && object.is_some() {
            return self.not_constant(span);
        }
        self.resolve(Member::Function(id), span)?;
        self.check_sound(Member::Function(id))?;
        self.check_mods_delegate(id, span)?;
        let function = &self.registry[id];
        let Some(ty) = function.delegate_type(0) else {
            return self.fail(mistake!(
                span,
                "`{}` cannot be a delegate: it has a `ref` or `out` parameter",
                function.info.name
            ));
        };
        if self.scope.is_constant() {
            return self.constant_delegate(id, span);
        }
        Ok(ir::Expression::new(Kind::Delegate(id, dispatch, object.map(Box::new)), ty, span))
    }

    /// The function that `super.Name` is.
    pub(super) fn super_function(
        &mut self,
        keyword: Span,
        name: Identifier<'_>,
    ) -> Checked<(FunctionId, ir::Expression)> {
        let Some(parent) = self.scope.class.and_then(|class| self.registry[class].parent) else {
            return self.fail(mistake!(keyword, "there is no `super` outside a blueprint"));
        };
        match self.member_of(parent, name.text, |_| true) {
            Some(Member::Function(id))
                if self.registry[id].flags.contains(FunctionFlags::ABSTRACT) =>
            {
                self.fail(mistake!(
                    name.span,
                    "`{}` is abstract, and has no body to call",
                    self.registry.qualified_name(id)
                ))
            }
            Some(member @ Member::Function(id)) => self
                .check_usable(member, name.span)
                .and_then(|()| Ok((id, self.self_value(keyword)?))),
            Some(_) => self.fail(
                mistake!(name.span, "`super` is only for calling a parent's function")
                    .hint("leave out `super.`"),
            ),
            None if self.scope.class.is_some_and(|class| self.has_lost_parent(class)) => {
                Err(Reported)
            }
            None => self.no_member(parent, name),
        }
    }

    /// Whether `base.name` begins with a value, rather than a type, `super` or `Defaults`.
    pub(super) fn is_plain_base(&self, base: ExpressionId, name: Identifier<'_>) -> bool {
        self.enum_before(base, name.text).is_none()
            && self.static_before(base, name.text).is_none()
            && !matches!(
                self.tree[base].kind,
                Expression::Super | Expression::Member(_, Identifier { text: "Defaults", .. })
            )
    }

    pub(super) fn member(
        &mut self,
        base: ExpressionId,
        name: Identifier<'a>,
    ) -> Checked<ir::Expression> {
        let node = &self.tree[base];
        self.note_base(base, name);
        if let Some((home, id)) = self.static_before(base, name.text) {
            self.note(node.span, home);
            self.check_usable(Member::Function(id), name.span)?;
            return self.delegate(id, Dispatch::Direct, None, name.span);
        }
        if let Some(id) = self.enum_before(base, name.text) {
            self.note(node.span, Symbol::Enum(id));
            return self.entry(id, name, node.span.to(name.span));
        }
        match node.kind {
            Expression::Super => {
                let (function, object) = self.super_function(node.span, name)?;
                self.delegate(function, Dispatch::Direct, Some(object), name.span)
            }
            Expression::Member(class, defaults @ Identifier { text: "Defaults", .. }) => {
                let holder = self.value(class, None)?;
                let Type::Class(class) = holder.ty else {
                    let base = self.member_of_value(holder, defaults)?;
                    return self.member_of_value(base, name);
                };
                let property = self.property_named(class, name)?;
                let defaults = holder.converted(Conversion::Defaults, Type::Object(class));
                self.use_member(Member::Property(property), name.span, |_| Ok(defaults))
            }
            _ => {
                let base = self.value_or_template(base, None)?;
                self.member_of_value(base, name)
            }
        }
    }

    pub(super) fn member_of_value(
        &mut self,
        base: ir::Expression,
        name: Identifier<'_>,
    ) -> Checked<ir::Expression> {
        let Identifier { text, span } = name;
        match base.ty {
            _ if reads_defaults(&base)
                && matches!(base.ty, Type::Object(_))
                && self.is_function_of(&base.ty, text) =>
            {
                self.only_for_reading(span)
            }
            Type::Object(class) => match self.member_of(class, text, |_| true) {
                Some(Member::Constant(_)) if base.changes.objects || base.changes.locals => self
                    .fail(
                        mistake!(span, "`{text}` is a constant")
                            .hint(format!("write `{}.{text}`", self.registry[class].info.name)),
                    ),
                Some(member) => self.use_member(member, span, |_| Ok(base)),
                None => self.no_member(class, name),
            },
            Type::Class(class) => match self.member_of(class, text, |_| true) {
                Some(member @ Member::Constant(_)) => self.use_member(member, span, |_| Ok(base)),
                Some(member) => {
                    let hint = if member.property().is_some() {
                        format!("for its default, write `.Defaults.{text}`")
                    } else {
                        "call it on an object".into()
                    };
                    self.fail(
                        mistake!(span, "`{text}` belongs to objects, and this is a class")
                            .hint(hint),
                    )
                }
                None if text == "Defaults" => self.only_for_reading(span),
                None => self.no_member(class, name),
            },
            Type::Struct(id)
                if self.registry[id].form == StructForm::Plain
                    && let Some(index) = self.registry[id]
                        .fields
                        .iter()
                        .position(|it| it.info.name.as_str() == text && !it.is_hidden()) =>
            {
                let field = &self.registry[id].fields[index];
                let ty = field.ty.clone();
                let symbol = Symbol::Field(id, field.info.name.clone());
                self.note(span, symbol);
                Ok(match base.as_constant() {
                    Some(Value::Struct(fields)) if ty.is_scalar() => {
                        ir::Expression::constant(fields[index].1.clone(), ty, span)
                    }
                    _ => {
                        ir::Expression { span, ..base.wrapped(ty, |base| Kind::Field(base, index)) }
                    }
                })
            }
            _ if let Some(getter) = self.getter_named(&base.ty, name) => {
                self.read_value_property(getter, base, span)
            }
            _ if let Some(id) = self
                .extension_named(&base.ty, name)
                .filter(|id| self.registry[*id].home.is_some()) =>
            {
                self.function_as_value(id, span, |_| Ok(base))
            }
            _ if text != "Count" && self.method_names(&base.ty).contains(&text) => {
                self.fail(mistake!(span, "`{text}` has to be called").hint("add `()`"))
            }
            _ => self.no_method(&base.ty, name),
        }
    }

    /// Whether it is a default object or one of its components. No script may hold such a
    /// reference, or it could change a class.
    pub(super) fn is_template(&self, expression: &ir::Expression) -> bool {
        match &expression.kind {
            Kind::Property(object, id) => {
                self.registry[*id].field.flags.contains(PropertyFlags::COMPONENT)
                    && self.is_template(object)
            }
            Kind::Convert(Conversion::Narrow(_), component) => self.is_template(component),
            other => matches!(other, Kind::Convert(Conversion::Defaults, _)),
        }
    }

    pub(super) fn only_for_reading<T>(&mut self, span: Span) -> Checked<T> {
        self.fail(
            mistake!(span, "`Defaults` is only for reading properties")
                .hint("as in `Kind.Defaults.Cost`"),
        )
    }

    fn is_function_of(&self, ty: &Type, name: &str) -> bool {
        let Type::Object(class) = ty else { return false };
        self.member_of(*class, name, |it| it.function().is_some()).is_some()
    }

    pub(super) fn index(
        &mut self,
        base: ExpressionId,
        index: ExpressionId,
        span: Span,
    ) -> Checked<ir::Expression> {
        let Ok(base) = self.value(base, None) else { return self.skim([index]) };
        let (index, ty) = match &base.ty {
            Type::Array(element) => (self.typed(index, &Type::Int)?, Type::clone(element)),
            Type::Map(entry) => (self.typed(index, &entry.0)?, entry.1.clone()),
            Type::String => {
                return self.fail(
                    mistake!(span, "a `string` cannot be indexed")
                        .hint("use `.Substring(Start, Count)` or `.Chars()`"),
                );
            }
            other if self.registry.inside_optional(other).is_some() => {
                return self.fail(
                    mistake!(span, "`{}` cannot be indexed", self.show(other)).hint(MAY_BE_NONE),
                );
            }
            other => return self.fail(mistake!(span, "`{}` cannot be indexed", self.show(other))),
        };
        Ok(ir::Expression::new(Kind::Element(base.into(), index.into()), ty, span))
    }

    /// An expression that is about to be changed.
    pub(super) fn place(&mut self, id: ExpressionId) -> Checked<ir::Expression> {
        let place = self.value(id, None)?;
        self.check_changeable(&place, self.tree[id].span).map(|()| place)
    }

    pub(super) fn check_changeable(&mut self, place: &ir::Expression, span: Span) -> Checked<()> {
        let root = place.root();
        match &root.kind {
            Kind::Local(local) => {
                self.scope.changes.locals += 1;
                let variable = &self.scope.variables[local.0];
                let is_self = variable.name.text == "self";
                let hint = match variable.binding {
                    _ if is_self && self.scope.class.is_some() => {
                        return self.fail(mistake!(span, "`self` cannot be changed"));
                    }
                    _ if self.scope.is_copied(*local) => {
                        "a lambda has its own read-only copy: keep what it has to change in a property"
                    }
                    Binding::Var | Binding::WrittenBack => return Ok(()),
                    Binding::Parameter if is_self => "only a `ref function` may change its `self`",
                    Binding::Let => "it is declared with `let`: use `var`",
                    Binding::Parameter => {
                        "parameters are read-only: copy it to a `var`, or make it `ref`"
                    }
                    Binding::LambdaParameter => {
                        "it is a read-only copy: to change the items of an array, write `for ref`"
                    }
                    Binding::Unwrapped | Binding::Matched => {
                        "it is a read-only copy: change a `var` copy of it, and assign that to the original"
                    }
                    Binding::LoopVariable => {
                        "a loop's variable is a read-only copy: to change an array's items, write `for ref`"
                    }
                };
                self.fail(mistake!(span, "`{}` cannot be changed", variable.name.text).hint(hint))
            }
            Kind::Property(..) if reads_defaults(root) => self.only_for_reading(span),
            Kind::Property(_, id) => {
                self.check_writable(*id, root.span)?;
                self.impure(span, |checker| {
                    format!("change `{}`", checker.registry[*id].field.info.name)
                })
            }
            _ if let Some((getter, owner)) = super::value_property(&self.registry, root) => {
                self.check_value_property_changeable(getter, owner, span)
            }
            Kind::Constant(_) => self.fail(mistake!(span, "a constant cannot be changed")),
            Kind::Convert(Conversion::Narrow(_), component)
                if let Kind::Property(_, id) = component.kind =>
            {
                self.check_writable(id, root.span)
            }
            Kind::Convert(Conversion::Retype, _) if self.scope.chain.is_some() => self.fail(
                mistake!(
                    span,
                    "`?.` gives a copy of an optional's value, so a change to it would be lost"
                )
                .hint(
                    "take it with `if let`, change a `var` copy, and assign that to the optional",
                ),
            ),
            _ => self.fail(
                mistake!(span, "this is a temporary value, so a change to it would be lost")
                    .hint("put it in a `var` first"),
            ),
        }
    }

    pub(super) fn check_writable(&mut self, id: PropertyId, span: Span) -> Checked<()> {
        let property = &self.registry[id];
        let flags = property.field.flags;
        let owner = &self.registry[property.owner].info.name;
        let hint = match property.storage {
            Storage::Accessor { setter: None, .. } => "it is computed by the game".to_owned(),
            _ if flags.contains(PropertyFlags::COMPONENT) => {
                "it is a component: change its properties instead".to_owned()
            }
            _ if flags.contains(PropertyFlags::DISPATCHER) => {
                "it is a dispatcher: use `.Bind(…)`".to_owned()
            }
            _ if flags.contains(PropertyFlags::READ_ONLY) && !self.is_inside(property.owner) => {
                format!("only `{owner}` and its children can change it")
            }
            _ => return Ok(()),
        };
        self.fail(mistake!(span, "`{}` is read-only", property.field.info.name).hint(hint))
    }
}

/// Whether a path leads through a class's default object.
pub(super) fn reads_defaults(expression: &ir::Expression) -> bool {
    match &expression.root().kind {
        Kind::Property(object, _) | Kind::Convert(Conversion::Narrow(_), object) => {
            reads_defaults(object)
        }
        other => matches!(other, Kind::Convert(Conversion::Defaults, _)),
    }
}
