//! What could be typed at the cursor.
//!
//! The mender says where the cursor is in the syntax, and the checker what is in scope there. This
//! only turns the two into a list, so it offers nothing that the checker would not find.

use std::ops::Range;

use bpvm_model::registry::{ClassFlags, FunctionFlags, Global, Member, StructForm, Visibility};
use bpvm_model::types::{ClassId, EnumId, FunctionId, StructId, Type};
use foldhash::HashSet;

use super::index::{Base, Focus, Symbol};
use super::{Analysis, Cursor, Kind, Pass, intrinsics};
use crate::check::Builtin;
use crate::syntax::lexer::Token;
use crate::syntax::mend::{Region, Surroundings};

const GLOBAL_WORDS: &str = "blueprint interface struct enum const function event test abstract pure latent private module use";
const MEMBER_WORDS: &str = "var const default component dispatcher function event override private protected abstract static pure latent ref";
const STATEMENT_WORDS: &str =
    "let var if else while for switch case default select defer try catch return break continue";
const VALUE_WORDS: &str = "true false none new spawn await start";
const TYPE_WORDS: &str = "bool int float string name Array Map Set Weak Class function latent";
const ATTRIBUTES: &str = "Category Client Clients Config Meta Multicast ReadOnly RenamedFrom Replicated Server Transient Unreliable";

/// What could be typed at a cursor.
pub struct Completions {
    /// The word that each would replace, in bytes.
    pub word: Range<usize>,
    /// The likeliest sorts first. They are not filtered by the word.
    pub items: Vec<Completion>,
}

/// One thing that could be typed.
pub struct Completion {
    /// What the list shows, and what the word is matched against.
    pub label: String,
    /// What is inserted.
    pub text: String,
    /// Its sort.
    pub kind: Kind,
    /// Its declaration, in one line.
    pub detail: Option<String>,
    /// Its doc comment.
    pub documentation: Option<String>,
}

impl Completion {
    fn plain(label: &str, kind: Kind) -> Self {
        Self { label: label.into(), text: label.into(), kind, detail: None, documentation: None }
    }
}

impl Analysis {
    /// `None` in a comment, a number or a string's text.
    pub fn complete(&self, cursor: Cursor) -> Option<Completions> {
        self.focused(cursor, |pass, around| {
            let focus = pass.index.focus.as_ref()?;
            let class = pass.class_around(around);
            let home = pass.type_around(around);
            let mut offer = Offer { pass, around, focus, class, home, items: Vec::new() };
            (!around.is_in_literal).then(|| offer.fill())?;
            // The nearest of a name comes first, and hides the others.
            let mut seen = HashSet::default();
            offer.items.retain(|item| !item.label.is_empty() && seen.insert(item.label.clone()));
            Some(Completions { word: self.place(around.word).range, items: offer.items })
        })
    }
}

impl Pass {
    fn type_around(&self, around: &Surroundings<'_>) -> Option<Global> {
        match *self.index.declared_at.get(&around.owner?.start)? {
            Symbol::Class(id) => Some(Global::Class(id)),
            Symbol::Struct(id) => Some(Global::Struct(id)),
            Symbol::Enum(id) => Some(Global::Enum(id)),
            _ => None,
        }
    }

    pub(super) fn class_around(&self, around: &Surroundings<'_>) -> Option<ClassId> {
        self.type_around(around)?.class()
    }

    /// The members that code in the class `user` may use, nearest first.
    pub(super) fn members(
        &self,
        class: ClassId,
        user: Option<ClassId>,
    ) -> impl Iterator<Item = Member> {
        let registry = &self.registry;
        registry.supertypes(class).flat_map(move |owner| {
            registry[owner].members.values().copied().filter(move |member| {
                let visibility = match *member {
                    Member::Property(id) => registry[id].visibility,
                    Member::Function(id) => registry[id].visibility,
                    Member::Constant(id) => registry[id].visibility,
                };
                !registry.is_hidden(*member)
                    && match visibility {
                        Visibility::Private => user == Some(owner),
                        Visibility::Protected => user.is_some_and(|it| registry.is_a(it, owner)),
                        _ => true,
                    }
            })
        })
    }
}

struct Offer<'a> {
    pass: &'a Pass,
    around: &'a Surroundings<'a>,
    focus: &'a Focus,
    class: Option<ClassId>,
    /// The class, the struct or the enum that the cursor is in.
    home: Option<Global>,
    items: Vec<Completion>,
}

impl<'a> Offer<'a> {
    fn fill(&mut self) {
        use Token::{At, Blueprint, Colon, Component, Const, Dispatcher, Dot, Enum, Event, For};
        use Token::{Function, Interface, Let, New, Spawn, Struct, Var};
        let around = self.around;
        let registry = &self.pass.registry;
        let is_parameter_list = around.bracket == Region::Round
            && around.call.is_none()
            && matches!(around.head, Some(Function | Event | Dispatcher));
        match around.previous {
            _ if let Some(base) = &self.focus.base => self.members_of(base),
            _ if let Some(module) =
                around.qualifier.filter(|name| registry.modules.contains(*name)) =>
            {
                let globals = self
                    .visible_globals()
                    .into_iter()
                    .filter(|it| registry.info(*it).split_name().0 == Some(module));
                self.symbols(globals)
            }
            Some(Token::Use) => {
                let mut modules: Vec<_> = registry.modules.iter().collect();
                modules.sort();
                self.items
                    .extend(modules.into_iter().map(|name| Completion::plain(name, Kind::Keyword)));
            }
            Some(At) => self.words(ATTRIBUTES),
            _ if around.has_override && around.head.is_none() => self.overrides(true),
            Some(Function | Event) if around.has_override => self.overrides(false),
            // A new name, or a member of something whose type is not known.
            Some(Dot | Var | Let | For | Const | Function | Event | Dispatcher | Component) => {}
            Some(
                Blueprint
                | Interface
                | Struct
                | Enum
                | Token::Module
                | Token::Catch
                | Token::QuestionDot,
            ) => {}
            Some(Token::OpenRound | Token::Comma) if is_parameter_list && !self.focus.is_type => {
                self.words("ref out")
            }
            Some(keyword @ (New | Spawn)) => {
                let can_create = |symbol: &Symbol| match (symbol, self.pass.type_of(symbol)) {
                    (Symbol::Class(id), _) => {
                        registry[*id].is_concrete()
                            && registry.is_spawned(*id) == (keyword == Spawn)
                    }
                    // The class may be a value, or at the end of a path from one.
                    (_, ty) => ty.is_some_and(|ty| !ty.is_scalar() && *ty != Type::String),
                };
                let classes: Vec<_> = self.in_scope().filter(can_create).collect();
                self.symbols(classes);
            }
            _ if around.head.is_none() && around.bracket == Region::File => {
                self.words(GLOBAL_WORDS)
            }
            _ if around.head.is_none() && around.bracket == Region::Members => {
                self.words(MEMBER_WORDS)
            }
            _ if around.follows_value => {
                self.words(if around.head == Some(For) { "in by" } else { "as is" })
            }
            Some(Token::OpenCurly | Token::Comma) if around.bracket == Region::Entries => {}
            _ if around.call.is_none() && matches!(around.head, Some(Blueprint | Component)) => {
                self.symbols(self.globals().filter(|it| matches!(it, Symbol::Class(_))))
            }
            _ if self.focus.is_type || is_parameter_list && around.previous == Some(Colon) => {
                self.words(TYPE_WORDS);
                self.symbols(self.globals().filter(|symbol| {
                    matches!(symbol, Symbol::Class(_) | Symbol::Struct(_) | Symbol::Enum(_))
                }));
            }
            _ => self.values(),
        }
    }

    fn words(&mut self, words: &str) {
        self.items.extend(words.split(' ').map(|word| Completion::plain(word, Kind::Keyword)));
    }

    fn item(&self, symbol: &Symbol) -> Option<Completion> {
        let described = self.pass.describe(symbol)?;
        let first_line = described.declaration.lines().next()?;
        // A global of a module needs that module's name, unless that has been given.
        let Surroundings { module, used, qualifier, .. } = self.around;
        let is_known = |name| used.contains(&name) || [*module, *qualifier].contains(&Some(name));
        let name = described
            .name
            .split_once('.')
            .filter(|(module, _)| is_known(module))
            .map_or(&*described.name, |(_, name)| name);
        Some(Completion {
            detail: Some(first_line.trim_end_matches(" {").to_owned()),
            documentation: described.documentation.clone(),
            ..Completion::plain(name, described.kind)
        })
    }

    fn symbols(&mut self, symbols: impl IntoIterator<Item = impl Into<Symbol>>) {
        for symbol in symbols {
            self.items.extend(self.item(&symbol.into()));
        }
    }

    /// The program's own first.
    fn visible_globals(&self) -> Vec<Global> {
        let registry = &self.pass.registry;
        let is_hidden = |global: &Global| match *global {
            Global::Class(id) => registry[id].flags.contains(ClassFlags::HIDDEN),
            Global::Function(id) => registry.is_hidden(Member::Function(id)),
            _ => false,
        };
        let mut globals: Vec<_> = registry.globals().filter(|it| !is_hidden(it)).collect();
        globals.retain(|it| {
            !registry.info(*it).is_private
                || registry.info(*it).split_name().0 == self.around.module
        });
        globals.sort_by_key(|global| registry.info(*global).is_native);
        globals
    }

    fn globals(&self) -> impl Iterator<Item = Symbol> + use<> {
        self.visible_globals().into_iter().map(Symbol::from)
    }

    /// Whether the code at the cursor may call a function of a struct or an enum, or a `static` one.
    fn may_call(&self, id: FunctionId) -> bool {
        let registry = &self.pass.registry;
        match (registry[id].visibility, registry[id].home) {
            (Visibility::Protected, Some(Global::Class(owner))) => {
                self.class.is_some_and(|class| registry.is_a(class, owner))
            }
            (Visibility::Private, home) => home == self.home,
            _ => true,
        }
    }

    /// The `static` functions that a type declares or inherits.
    fn statics(&self, home: Global) -> Vec<Symbol> {
        let registry = &self.pass.registry;
        let homes: Vec<_> = match home {
            Global::Class(id) => registry.lineage(id).map(Global::Class).collect(),
            _ => vec![home],
        };
        homes
            .into_iter()
            .flat_map(|home| registry.statics(home))
            .copied()
            .filter(|id| self.may_call(*id))
            .map(Symbol::Function)
            .collect()
    }

    fn fields(&self, id: StructId) -> Vec<Symbol> {
        let definition = &self.pass.registry[id];
        let fields = definition
            .fields
            .iter()
            .filter(|it| !it.is_hidden() && definition.form == StructForm::Plain);
        fields.map(|it| Symbol::Field(id, it.info.name.clone())).collect()
    }

    /// What a bare name can mean inside a type, beside the members of an object.
    fn own_parts(&self) -> Vec<Symbol> {
        let registry = &self.pass.registry;
        let (mut parts, ty) = match self.home {
            None => return Vec::new(),
            Some(Global::Struct(id)) => (self.fields(id), Some(Type::Struct(id))),
            Some(Global::Enum(id)) => (Vec::new(), Some(registry.enum_type(id))),
            Some(_) => (Vec::new(), None),
        };
        parts.extend(
            ty.iter()
                .flat_map(|ty| registry.extensions(ty))
                .copied()
                .filter(|id| {
                    !registry[*id].flags.contains(bpvm_model::registry::FunctionFlags::SETTER)
                })
                .map(Symbol::Function),
        );
        parts.extend(self.home.into_iter().flat_map(|home| self.statics(home)));
        parts
    }

    fn in_scope(&self) -> impl Iterator<Item = Symbol> + use<'a> {
        let pass = self.pass;
        let class = self.class;
        let members = class.into_iter().flat_map(move |it| pass.members(it, class));
        let locals = self.focus.locals.iter().rev().cloned();
        locals.chain(self.own_parts()).chain(members.map(Symbol::from)).chain(self.globals())
    }

    fn entries(&self, id: EnumId) -> impl Iterator<Item = Symbol> + use<'a> {
        self.pass.registry[id].entries.keys().map(move |name| Symbol::Entry(id, name.clone()))
    }

    fn values(&mut self) {
        let around = self.around;
        if let Some(call) = around.call.as_ref().filter(|call| call.is_at_start)
            && let Some((_, callable)) = self.pass.callee(around)
        {
            let positional = call.arguments.iter().take_while(|name| name.is_none()).count();
            let given = positional.min(call.arguments.len() - 1);
            for (name, text) in callable.parameters.into_iter().skip(given) {
                if !name.is_empty() && !call.arguments.contains(&Some(&name)) {
                    let item = Completion::plain(&format!("{name}:"), Kind::Field);
                    self.items.push(Completion { text: name + ": ", detail: Some(text), ..item });
                }
            }
            if callable.needs_names {
                return;
            }
        }
        let registry = &self.pass.registry;
        let expected =
            self.focus.expected.as_ref().map(|ty| registry.inside_optional(ty).unwrap_or(ty));
        if let Some(id) = expected.and_then(|ty| registry.enum_of(ty)) {
            for entry in self.entries(id) {
                self.items.extend(self.item(&entry).map(|item| {
                    let text = format!("{}.{}", self.pass.registry[id].info.name, item.label);
                    Completion { label: text.clone(), text, ..item }
                }));
            }
        }
        self.symbols(self.in_scope());
        self.symbols(Builtin::names().map(|name| Symbol::Builtin(name.into())));
        self.words(VALUE_WORDS);
        if self.home.is_some() {
            self.words(if self.class.is_some() { "self super" } else { "self" });
        }
        match around.head {
            None | Some(Token::Else) => self.words(STATEMENT_WORDS),
            _ if around.call.as_ref().is_some_and(|it| it.is_at_start) => self.words("ref out"),
            _ if matches!(around.previous, Some(Token::If | Token::While | Token::Case)) => {
                self.words("let")
            }
            _ => {}
        }
    }

    fn members_of(&mut self, base: &Base) {
        let pass = self.pass;
        let user = self.class;
        match *base {
            Base::Enum(id) => self.symbols(self.entries(id).chain(self.statics(Global::Enum(id)))),
            Base::Struct(id) => self.symbols(self.statics(Global::Struct(id))),
            Base::Super(class) => {
                self.symbols(pass.members(class, user).filter(|it| it.function().is_some()))
            }
            Base::Properties(class) => {
                self.symbols(pass.members(class, user).filter(|it| it.property().is_some()));
                self.items.retain(|item| item.kind != Kind::Dispatcher);
            }
            Base::Dispatcher(id) => {
                let names = intrinsics::DISPATCHER_METHODS.iter().map(|method| method.0.into());
                self.symbols(names.map(|name| Symbol::DispatcherMethod(id, name)));
            }
            Base::Value(ref ty, ref methods) => {
                match *ty {
                    Type::Object(class) => self.symbols(pass.members(class, user)),
                    Type::Class(class) => {
                        self.symbols(
                            pass.members(class, user)
                                .filter(|it| matches!(it, Member::Constant(_))),
                        );
                        self.symbols(self.statics(Global::Class(class)));
                        self.items.push(Completion::plain("Defaults", Kind::Property));
                    }
                    Type::Struct(id) => self.symbols(self.fields(id)),
                    _ => {}
                }
                let may_call = |method: &&Symbol| match method {
                    Symbol::Function(id) => self.may_call(*id),
                    _ => true,
                };
                self.symbols(methods.iter().filter(may_call).cloned().collect::<Vec<_>>());
            }
        }
    }

    /// The headers of what the class could still override.
    fn overrides(&mut self, with_keywords: bool) {
        let (pass, registry, Some(class)) = (self.pass, &self.pass.registry, self.class) else {
            return;
        };
        for id in pass.members(class, self.class).filter_map(Member::function) {
            let function = &registry[id];
            let keywords = pass.function_keywords(id);
            let is_event = self.around.previous == Some(Token::Event);
            if function.flags.contains(FunctionFlags::OVERRIDABLE)
                && registry[class].member(&function.info.name).is_none()
                && (with_keywords || is_event == function.is_plain_event())
            {
                let header = registry.signature_text(id);
                let text = if with_keywords { format!("{keywords} {header}") } else { header };
                let item = self.item(&Symbol::Function(id));
                self.items.extend(item.map(|item| Completion { text, ..item }));
            }
        }
        if with_keywords {
            self.words("event function pure latent");
        }
    }
}
