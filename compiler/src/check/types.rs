//! From a type's spelling to the type. Only types are looked up here.

use bpvm_model::registry::{Global, MAX_NESTING};
use bpvm_model::types::{ClassId, Type};

use super::{Checker, Progress};
use crate::diagnostic::{Checked, Reported, mistake};
use crate::source::Span;
use crate::syntax::foreign::NO_GENERICS;
use crate::syntax::tree::{Identifier, TypeId, TypeName};

const SIMPLE: [(&str, Type); 5] = [
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("float", Type::Float),
    ("string", Type::String),
    ("name", Type::Name),
];
const GENERIC: [(&str, &str); 5] = [
    ("Array", "int"),
    ("Set", "int"),
    ("Map", "string, int"),
    ("Weak", "Object"),
    ("Class", "Object"),
];

/// Runs every check, even after one has failed, so that each reports its mistakes.
pub(super) fn all<T>(checks: impl Iterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    let mut passed = Vec::with_capacity(checks.size_hint().0);
    let mut outcome = Ok(());
    for check in checks {
        match check {
            Ok(value) => passed.push(value),
            Err(reported) => outcome = Err(reported),
        }
    }
    outcome.map(|()| passed)
}

impl Checker<'_> {
    pub(super) fn resolve_type(&mut self, id: TypeId) -> Checked<Type> {
        self.type_within(id, false)
    }

    /// A delegate does not hold its parameters, so there a struct may mention itself.
    pub(super) fn type_within(&mut self, id: TypeId, is_in_delegate: bool) -> Checked<Type> {
        let node = &self.tree[id];
        bpvm_model::with_stack(|| match &node.kind {
            TypeName::Error => Err(Reported),
            TypeName::Optional(inner) => {
                let inner = self.type_within(*inner, is_in_delegate)?;
                self.optional(&inner, node.span)
            }
            TypeName::Function { parameters, result, is_latent } => {
                let parameters =
                    all(parameters.iter().map(|parameter| self.type_within(*parameter, true)));
                let result = result.map(|result| self.type_within(result, true)).transpose();
                Ok(Type::any_delegate(parameters?, result?, *is_latent))
            }
            TypeName::Named(name, arguments) if arguments.is_empty() => {
                self.named_type(*name, is_in_delegate)
            }
            TypeName::Named(name, arguments) => {
                let types = all(arguments
                    .iter()
                    .map(|argument| self.type_within(*argument, is_in_delegate)))?;
                let ty = self.generic_type(*name, &types, self.tree[arguments[0]].span)?;
                self.check_depth(ty, node.span)
            }
        })
    }

    fn generic_type(
        &mut self,
        name: Identifier<'_>,
        arguments: &[Type],
        first: Span,
    ) -> Checked<Type> {
        match (name.text, arguments) {
            ("Array", [element]) => Ok(Type::array(element.clone())),
            ("Set", [element]) => {
                self.check_key(element, first).map(|()| Type::set(element.clone()))
            }
            ("Map", [key, value]) => {
                self.check_key(key, first).map(|()| Type::map(key.clone(), value.clone()))
            }
            ("Weak", [Type::Object(class)]) => Ok(Type::Weak(*class)),
            ("Class", [Type::Object(class)]) => Ok(Type::Class(*class)),
            ("Weak" | "Class", [other]) => self.fail(mistake!(
                first,
                "`{}` takes a blueprint or an interface, not `{}`",
                name.text,
                self.show(other)
            )),
            _ if GENERIC.iter().any(|(generic, _)| *generic == name.text) => {
                self.wrong_type_arguments(name)
            }
            ("Option" | "Optional" | "Nullable", [inner]) => self.fail(
                mistake!(name.span, "there is no `{}`", name.text)
                    .hint(format!("write `{}?`", self.show(inner))),
            ),
            (other, _) => self.fail(
                mistake!(name.span, "`{other}` takes no types in `<…>`")
                    .suggest(other, GENERIC.map(|it| it.0)),
            ),
        }
    }

    fn wrong_type_arguments<T>(&mut self, name: Identifier<'_>) -> Checked<T> {
        let example =
            GENERIC.iter().find(|(generic, _)| *generic == name.text).map_or("", |it| it.1);
        let count = if name.text == "Map" { "two types" } else { "one type" };
        self.fail(
            mistake!(name.span, "`{}` takes {count}", name.text)
                .hint(format!("as in `{}<{example}>`", name.text)),
        )
    }

    pub(super) fn check_key(&mut self, ty: &Type, span: Span) -> Checked<()> {
        if self.registry.is_key(ty) {
            return Ok(());
        }
        let hint = "a key holds no floats, containers, `Weak` references or delegates";
        self.fail(
            mistake!(span, "`{}` cannot be a key of a map or an element of a set", self.show(ty))
                .hint(hint),
        )
    }

    pub(super) fn check_depth(&mut self, ty: Type, span: Span) -> Checked<Type> {
        if self.registry.depth(&ty) > MAX_NESTING {
            return self.fail(mistake!(span, "this type is nested more than {MAX_NESTING} deep"));
        }
        Ok(ty)
    }

    pub(super) fn named_type(
        &mut self,
        name: Identifier<'_>,
        is_in_delegate: bool,
    ) -> Checked<Type> {
        if let Some(focus) = self.focus_on(name) {
            focus.is_type = true;
        }
        if let Some((global, ty)) =
            self.global(name, |global| Some((global, self.type_of(global)?)))
        {
            self.note(name.span, global);
            if !(is_in_delegate && matches!(self.unfinished.get(&global), Some(Progress::Started)))
            {
                self.finish(global, Some(name.span))?;
            }
            return Ok(ty);
        }
        if let Some((_, ty)) = SIMPLE.iter().find(|(simple, _)| *simple == name.text) {
            return Ok(ty.clone());
        }
        if GENERIC.iter().any(|(generic, _)| *generic == name.text) {
            return self.wrong_type_arguments(name);
        }
        self.unknown_global(name, |checker| {
            let mistake = mistake!(name.span, "there is no type named `{}`", name.text);
            if matches!(name.text.as_bytes(), [b'A'..=b'Z']) {
                return mistake.hint(NO_GENERICS);
            }
            let declared = checker.registry.globals().filter(|global| {
                checker.type_of(*global).is_some() && checker.may_use(*global, name.span)
            });
            let names = declared.map(|global| checker.registry.info(global).name.as_str());
            mistake.suggest(name.text, names.chain(SIMPLE.map(|it| it.0)))
        })
    }

    pub(super) fn named_class(&mut self, name: Identifier<'_>) -> Checked<ClassId> {
        match self.global(name, Global::class) {
            Some(class) => {
                self.note(name.span, Global::Class(class));
                Ok(class)
            }
            None if self.global(name, Some).is_some() => self.not_a_class(name),
            None => self.named_type(name, false).and_then(|_| self.not_a_class(name)),
        }
    }

    fn not_a_class<T>(&mut self, name: Identifier<'_>) -> Checked<T> {
        self.fail(mistake!(name.span, "`{}` is not a blueprint or an interface", name.text))
    }

    pub(super) fn show(&self, ty: &Type) -> String {
        self.registry.type_name(ty)
    }
}
