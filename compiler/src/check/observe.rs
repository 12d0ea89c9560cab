//! Telling an editor what each name means. While compiling there is no index, and this does nothing.

use bpvm_model::registry::{FunctionFlags, Global, Member, Registry};
use bpvm_model::types::Type;

use super::calls::Site;
use super::methods::Receiver;
use super::modules::split_path;
use super::scope::Binding;
use super::{Checker, Declared, Progress};
use crate::analysis::index::{Base, Focus, Local, Symbol};
use crate::ir::LocalId;
use crate::source::Span;
use crate::syntax::tree::{BlockId, DeclarationKind, Expression, ExpressionId, Identifier};

impl<'a> Checker<'a> {
    pub(super) fn note(&mut self, span: Span, symbol: impl Into<Symbol>) {
        if let Some(index) = &mut self.index {
            // Of `Module.Name`, only the last word is the name.
            let span = split_path(Identifier { text: self.files.text(span), span })
                .map_or(span, |[_, last]| last.span);
            index.uses.push((span, symbol.into()));
        }
    }

    /// Notes every declaration. They all have their ids by now, and none has been looked into.
    pub(super) fn note_declarations(&mut self) {
        let Some(index) = &mut self.index else { return };
        let classes = self.classes.iter().map(|(id, it)| (Symbol::Class(*id), *it));
        let functions = self.functions.iter().map(|(id, it)| (Symbol::Function(*id), *it));
        let members = self.members.values().flatten().map(|(id, it)| (Symbol::from(*id), *it));
        let values = self.unfinished.iter().filter_map(|(global, progress)| match progress {
            Progress::Waiting(declaration) => Some((Symbol::from(*global), *declaration)),
            Progress::Started => None,
        });
        for (symbol, declaration) in classes.chain(functions).chain(members).chain(values) {
            for (part, name) in parts(&symbol, declaration, &self.registry) {
                index.declare(part, name.span);
            }
            index.declare(symbol, declaration.name.span);
        }
    }

    pub(super) fn note_local(&mut self, id: LocalId) {
        let (Some(index), variable) = (&mut self.index, &self.scope.variables[id.0]) else {
            return;
        };
        let keyword = match variable.binding {
            Binding::Var => Some("var"),
            Binding::Let
            | Binding::LoopVariable
            | Binding::LambdaParameter
            | Binding::Unwrapped
            | Binding::Matched => Some("let"),
            Binding::Parameter | Binding::WrittenBack => None,
        };
        let Identifier { text, span } = variable.name;
        let local = Local { keyword, name: text.into(), ty: variable.ty.clone().ok() };
        index.locals.insert(span.start, local);
        if keyword.is_some() {
            index.declare(Symbol::Local(span.start), span);
        }
    }

    fn local_symbol(&self, id: LocalId) -> Option<Symbol> {
        let declared = self.scope.variables[id.0].name.span.start;
        self.index.as_ref()?.declared_at.get(&declared).cloned()
    }

    pub(super) fn note_local_use(&mut self, span: Span, id: LocalId) {
        if let Some(symbol) = self.local_symbol(id) {
            self.note(span, symbol);
        }
    }

    /// Notes a callee, and the names of its arguments.
    pub(super) fn note_call(&mut self, site: &Site<'_, 'a>, callee: impl FnOnce() -> Symbol) {
        let Some(index) = &mut self.index else { return };
        let callee = callee();
        for name in site.arguments.iter().filter_map(|argument| argument.name) {
            let parameter = callee.parameter_named(name.text, &self.registry);
            index.uses.extend(parameter.map(|parameter| (name.span, parameter)));
        }
        self.note(site.name.span, callee);
    }

    fn focus(&mut self) -> Option<&mut Focus> {
        self.index.as_mut()?.focus.as_mut()
    }

    /// The focus, if this is the name that is being typed.
    pub(super) fn focus_on(&mut self, name: Identifier<'_>) -> Option<&mut Focus> {
        self.focus().filter(|focus| name.text.is_empty() && focus.at == name.span.start)
    }

    /// An editor that asks about one place needs no other function's body.
    pub(super) fn is_out_of_focus(&mut self, declaration: Declared<'a>, body: BlockId) -> bool {
        let span = Span::new(declaration.start, self.tree[body].span.end);
        self.focus().is_some_and(|focus| !focus.is_in(span))
    }

    /// Keeps what is in scope for the smallest statement or expression around the cursor.
    pub(super) fn note_scope(&mut self, span: Span, expected: Option<&Type>) {
        let size = span.end - span.start;
        if !self.focus().is_some_and(|focus| focus.is_in(span) && size < focus.size) {
            return;
        }
        let names = self.scope.local_names().filter(|name| *name != "self");
        let locals = names.filter_map(|name| self.local_symbol(self.scope.local(name)?)).collect();
        if let Some(focus) = self.focus() {
            focus.size = size;
            focus.locals = locals;
            focus.expected = expected.cloned();
        }
    }

    /// If `name` is being typed after `base` and a dot, works out what `base` is.
    pub(super) fn note_base(&mut self, base: ExpressionId, name: Identifier<'_>) {
        if self.focus_on(name).is_some() {
            let base = self.base(base);
            if let Some(focus) = self.focus() {
                focus.base = base.clone();
            }
        }
    }

    fn base(&mut self, id: ExpressionId) -> Option<Base> {
        if self.module_named(id).is_some() {
            return None;
        }
        let named_type = self
            .path(id)
            .filter(|name| self.type_of_variable(*name).is_none())
            .and_then(|name| self.global(name, Global::structure));
        if let Some(id) = named_type {
            return Some(Base::Struct(id));
        }
        let enumeration = match self.tree[id].kind {
            Expression::Super => return self.registry[self.scope.class?].parent.map(Base::Super),
            Expression::Member(class, Identifier { text: "Defaults", .. })
                if let Type::Class(class) = self.value(class, None).ok()?.ty =>
            {
                return Some(Base::Properties(class));
            }
            _ => self.path(id).and_then(|name| self.global(name, Global::enumeration)),
        };
        let ty = match (self.receiver(id), enumeration) {
            (Ok(Receiver::Dispatcher(_, id)), _) => return Some(Base::Dispatcher(id)),
            (Ok(Receiver::Value(value)), _) => value.ty,
            (Err(_), Some(enumeration)) => self.registry.enum_type(enumeration),
            (Err(_), None) => match self.value_or_template(id, None).ok()?.ty {
                Type::Object(component) => return Some(Base::Properties(component)),
                _ => return None,
            },
        };
        if let Some(id) = enumeration.filter(|id| ty == self.registry.enum_type(*id)) {
            return Some(Base::Enum(id));
        }
        let extensions: Vec<_> = self.extensions(&ty).collect();
        let methods = self.method_names(&ty).into_iter().map(|name| {
            let native =
                extensions.iter().find(|id| self.registry[**id].info.name.as_str() == name);
            native
                .map_or_else(|| Symbol::Method(ty.clone(), name.into()), |id| Symbol::Function(*id))
        });
        let methods = methods.collect();
        Some(Base::Value(ty, methods))
    }
}

/// A declaration's parameters, fields or entries.
fn parts<'a>(
    owner: &Symbol,
    declaration: Declared<'a>,
    registry: &Registry,
) -> Vec<(Symbol, Identifier<'a>)> {
    let (member, parameters) = match (owner, &declaration.kind) {
        (Symbol::Function(id), DeclarationKind::Function(function)) => {
            (Member::Function(*id), &function.parameters)
        }
        (Symbol::Property(id), DeclarationKind::Dispatcher(parameters)) => {
            (Member::Property(*id), parameters)
        }
        (Symbol::Struct(id), DeclarationKind::Struct(fields)) => {
            return fields
                .iter()
                .filter(|it| matches!(it.kind, DeclarationKind::Variable(..)))
                .map(|it| (Symbol::Field(*id, it.name.text.into()), it.name))
                .collect();
        }
        (Symbol::Enum(id), DeclarationKind::Enum(entries, _)) => {
            let mut parts = Vec::new();
            for entry in entries {
                parts.push((Symbol::Entry(*id, entry.name.text.into()), entry.name));
                if let DeclarationKind::Entry(_, fields) = &entry.kind {
                    parts.extend(fields.iter().map(|it| {
                        (
                            Symbol::EntryField(*id, entry.name.text.into(), it.name.text.into()),
                            it.name,
                        )
                    }));
                }
            }
            return parts;
        }
        _ => return Vec::new(),
    };
    let has_self = member.function().is_some_and(|id| {
        registry[id].home.is_some() && registry[id].flags.contains(FunctionFlags::EXTENSION)
    });
    let parameters = (usize::from(has_self)..).zip(parameters);
    parameters.map(|(position, it)| (Symbol::Parameter(member, position), it.name)).collect()
}
