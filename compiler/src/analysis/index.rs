//! What the checker records for an editor: the meaning of each name, and what is around a cursor.
//!
//! The checker fills it in as it goes. So an editor cannot disagree with the compiler about what a
//! name means.

use bpvm_model::Name;
use bpvm_model::registry::{Field, Global, Member, Registry};
use bpvm_model::types::{ClassId, ConstantId, EnumId, FunctionId, PropertyId, StructId, Type};
use foldhash::HashMap;

use crate::source::Span;

/// Anything that a name can mean.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Symbol {
    Class(ClassId),
    Struct(StructId),
    Enum(EnumId),
    Function(FunctionId),
    Constant(ConstantId),
    Property(PropertyId),
    Field(StructId, Name),
    Entry(EnumId, Name),
    /// By the names of the entry and of the field.
    EntryField(EnumId, Name, Name),
    /// Of a function or a dispatcher, by position.
    Parameter(Member, usize),
    /// By the offset of its declaration.
    Local(u32),
    /// A function that the compiler itself knows.
    Builtin(Name),
    /// A method that the compiler itself knows.
    Method(Type, Name),
    DispatcherMethod(PropertyId, Name),
}

impl From<Global> for Symbol {
    fn from(global: Global) -> Self {
        match global {
            Global::Class(id) => Self::Class(id),
            Global::Struct(id) => Self::Struct(id),
            Global::Enum(id) => Self::Enum(id),
            Global::Function(id) => Self::Function(id),
            Global::Constant(id) => Self::Constant(id),
        }
    }
}

impl From<Member> for Symbol {
    fn from(member: Member) -> Self {
        match member {
            Member::Property(id) => Self::Property(id),
            Member::Function(id) => Self::Function(id),
            Member::Constant(id) => Self::Constant(id),
        }
    }
}

impl Symbol {
    /// What an argument of this name sets, in a call of this.
    pub fn parameter_named(&self, name: &str, registry: &Registry) -> Option<Self> {
        let member = match self {
            Self::Struct(id) => return Some(Self::Field(*id, name.into())),
            Self::Entry(id, entry) => {
                return Some(Self::EntryField(*id, entry.clone(), name.into()));
            }
            Self::Function(id) => Member::Function(*id),
            Self::DispatcherMethod(id, method) if method == "Broadcast" => Member::Property(*id),
            _ => return None,
        };
        let position =
            parameters(member, registry).iter().position(|it| it.info.name.as_str() == name);
        Some(Self::Parameter(member, position?))
    }
}

/// Those of a function or a dispatcher. There are none if one of them has a mistake.
pub fn parameters(member: Member, registry: &Registry) -> &[Field] {
    match member {
        Member::Function(id) => &registry[id].parameters,
        Member::Property(id) => &registry[id].parameters,
        Member::Constant(_) => &[],
    }
}

/// A function's body, or a test's.
#[derive(Clone, Copy)]
pub struct Body {
    /// Where its declaration begins.
    pub start: u32,
    pub block: Span,
    pub function: Option<FunctionId>,
    /// False if it has been given a warning that only the first body with the cause gets.
    pub stands_alone: bool,
}

#[derive(Clone)]
pub struct Local {
    /// `None` for a parameter.
    pub keyword: Option<&'static str>,
    pub name: Name,
    pub ty: Option<Type>,
}

#[derive(Default)]
pub struct Index {
    /// Every name whose meaning is known, declarations included.
    pub uses: Vec<(Span, Symbol)>,
    pub declarations: HashMap<Symbol, Span>,
    pub declared_at: HashMap<u32, Symbol>,
    pub locals: HashMap<u32, Local>,
    pub bodies: Vec<Body>,
    pub focus: Option<Focus>,
}

impl Index {
    pub fn declare(&mut self, symbol: Symbol, span: Span) {
        self.uses.push((span, symbol.clone()));
        self.declared_at.insert(span.start, symbol.clone());
        self.declarations.entry(symbol).or_insert(span);
    }

    /// Puts the uses in the order of the source, each once, without the names that mending made up.
    pub fn sort(&mut self) {
        self.uses.retain(|(span, _)| span.start < span.end);
        // The keys are sorted apart, as the entries are large.
        self.uses.sort_by_cached_key(|(span, _)| span.start);
        self.uses.dedup_by_key(|(span, _)| span.start);
    }

    /// The name that an offset is in, or just after.
    pub fn at(&self, offset: u32) -> Option<&(Span, Symbol)> {
        let before = &self.uses[..self.uses.partition_point(|(span, _)| span.start <= offset)];
        before.last().filter(|(span, _)| offset <= span.end)
    }
}

/// What the checker found at the name that is being typed.
pub struct Focus {
    pub at: u32,
    /// The length of the statement or expression for which `locals` and `expected` hold.
    pub size: u32,
    pub locals: Vec<Symbol>,
    pub expected: Option<Type>,
    pub base: Option<Base>,
    pub is_type: bool,
}

impl Focus {
    pub fn new(at: u32) -> Self {
        Self { at, size: u32::MAX, locals: Vec::new(), expected: None, base: None, is_type: false }
    }

    pub fn is_in(&self, span: Span) -> bool {
        (span.start..=span.end).contains(&self.at)
    }
}

/// What the name that is being typed is looked up in.
#[derive(Clone)]
pub enum Base {
    /// With its methods.
    Value(Type, Vec<Symbol>),
    Enum(EnumId),
    Struct(StructId),
    Super(ClassId),
    Properties(ClassId),
    Dispatcher(PropertyId),
}
