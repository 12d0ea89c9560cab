//! A function's body once it is checked: every name resolved, every conversion spelled out, and
//! every constant folded.
//!
//! So the emitter finds no mistakes but those of size, and an editor can check a program without
//! making bytecode.

use std::rc::Rc;
use std::sync::Arc;

use bpvm_model::FaultKind;
use bpvm_model::Value;
use bpvm_model::bytecode::Padding;
use bpvm_model::bytecode::{
    Comparison, ContainerOperation, Dispatch, FloatOperation, IntOperation, UnaryOperation,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};

use crate::source::Span;

/// A position in [`Body::locals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalId(pub usize);

pub struct Body {
    /// A function and its lambdas share one list.
    pub locals: Rc<[Local]>,
    /// The object and the parameters.
    pub inputs: Vec<LocalId>,
    pub result: Option<Type>,
    pub statements: Block,
    /// Whether it has an `await` or a `select`.
    pub waits: bool,
    /// Where the function is named, and its closing brace.
    pub name: Span,
    pub end: Span,
}

pub struct Local {
    pub name: bpvm_model::Name,
    pub ty: Type,
    /// Whether nothing ever changes it once it has its value.
    pub is_fixed: bool,
    /// If it is the index or the key of a `for ref`, the loop's variable and the text of its container.
    pub alias: Option<(bpvm_model::Name, std::sync::Arc<str>)>,
}

pub type Block = Vec<(Statement, Span)>;

#[derive(Clone)]
pub enum Statement {
    Declare(LocalId, Expression),
    /// Gives a name to a local that never changes, or to a field of one, without a copy.
    Alias(LocalId, Expression),
    Assign {
        target: Expression,
        value: Expression,
    },
    /// `target = target <link>`, with the target evaluated once.
    Update {
        target: Expression,
        link: Link,
    },
    /// `+=` on a string.
    Append {
        target: Expression,
        text: Expression,
    },
    Evaluate(Expression),
    AssertEqual(Expression, Expression),
    /// The target is the dispatcher's property.
    Broadcast {
        target: Expression,
        arguments: Vec<Argument>,
    },
    Block(Block),
    If(Vec<Arm>, Block),
    While(Arm),
    ForRange {
        counter: LocalId,
        first: Expression,
        end: Expression,
        includes_end: bool,
        body: Block,
    },
    /// `position` is an array's or a set's index, or a map's key.
    ForEach {
        position: Option<LocalId>,
        item: LocalId,
        container: Expression,
        body: Block,
    },
    /// The last block is the default. With none left over, that is the last case.
    Switch {
        subject: Expression,
        cases: Vec<(Vec<Expression>, Block)>,
        otherwise: Block,
    },
    Select(Vec<SelectArm>),
    Defer(Rc<Block>),
    Try {
        body: Block,
        caught: Option<LocalId>,
        handler: Block,
    },
    /// Raises a fault with this message.
    Fail(FaultKind, Expression),
    /// Leaves the innermost [`Kind::Inlined`], or else the function.
    Return(Option<Expression>),
    Break,
    Continue,
}

#[derive(Clone)]
pub struct Arm {
    pub clauses: Vec<Clause>,
    pub body: Block,
}

/// One step on the way into an arm, or to a guarded value. What it declares lasts to the end of that.
#[derive(Clone)]
pub enum Clause {
    Declare(LocalId, Expression),
    Run(Block),
    /// If this is false, nothing further is evaluated.
    Test(Expression),
}

/// A value that takes statements or tests to get to. `?.`, `??` and the queries all become this.
#[derive(Clone)]
pub struct Guarded {
    pub clauses: Vec<Clause>,
    pub value: Expression,
    /// For when a test fails.
    pub otherwise: Option<Expression>,
    /// For a `Filter` or a `Map` with no effects, into whose loop the next query may be merged.
    pub stage: Option<Stage>,
}

#[derive(Clone, Copy)]
pub struct Stage {
    /// What each pass adds to the result.
    pub item: LocalId,
    /// Whether a script could tell when its passes run.
    pub can_fault: bool,
    /// Whether each item is an object whose properties have been read without a fault.
    pub is_item_usable: bool,
}

#[derive(Clone)]
pub struct SelectArm {
    pub awaited: Awaited,
    pub result: Option<Type>,
    pub binding: Option<LocalId>,
    pub span: Span,
    pub body: Block,
}

#[derive(Clone)]
pub enum Awaited {
    Call(Expression),
    Task(Expression),
    /// An object, and its dispatcher.
    Dispatcher(Expression, PropertyId),
}

#[derive(Clone)]
pub struct Expression {
    pub kind: Kind,
    /// Means nothing if `has_value` is false.
    pub ty: Type,
    pub has_value: bool,
    /// Where a fault in it is reported.
    pub span: Span,
    pub changes: Changes,
}

/// What evaluating an expression may change, and so what has to be copied before it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub locals: bool,
    pub objects: bool,
}

#[derive(Clone)]
pub enum Kind {
    Constant(Arc<Value>),
    Local(LocalId),
    Property(Box<Expression>, PropertyId),
    Field(Box<Expression>, usize),
    /// An array's element or a map's value.
    Element(Box<Expression>, Box<Expression>),
    /// Arithmetic, applied from the left. A list, so that a long sum is not a deep tree.
    Chain(Box<Expression>, Vec<Link>),
    /// Only numbers and strings have an order. Any two values of one type may be equal.
    Compare(Comparison, Box<Expression>, Box<Expression>),
    Check(Question, Box<Expression>),
    Not(Box<Expression>),
    /// `&&` if the flag is true, and `||` otherwise.
    Logical(bool, Vec<Expression>),
    Conditional(Box<Expression>, Box<Expression>, Box<Expression>),
    /// Makes a string or a name.
    Format(Vec<Piece>),
    /// Every field once, in the order of evaluation.
    Struct(Vec<Argument>),
    /// Elements, or keys and values in turn.
    Collect(Vec<Expression>),
    Convert(Conversion, Box<Expression>),
    /// The object is input 0.
    Call(FunctionId, Dispatch, Vec<Argument>),
    Invoke(Box<Expression>, Vec<Argument>),
    With(Box<Expression>, Vec<Argument>),
    Delegate(FunctionId, Dispatch, Option<Box<Expression>>),
    Container(ContainerOperation, Box<Expression>, Vec<Argument>),
    Length(Box<Expression>),
    New(Box<Expression>, Vec<(PropertyId, Expression)>),
    Await(Box<Awaited>),
    /// A call of an event or a latent function, which gives a task instead of its result.
    Start(Box<Expression>),
    Guarded(Box<Guarded>),
    /// The block of a lambda, in the place of its call.
    Inlined(Block),
    /// Zero in every slot, for those that an enum's entry does not use.
    Zero,
    /// Whether an object or a class is of the class in a value.
    IsOfClass(Box<Expression>, Box<Expression>),
}

/// One step of a [`Kind::Chain`].
#[derive(Clone)]
pub struct Link {
    pub operation: Arithmetic,
    pub right: Option<Expression>,
    /// The type after this step.
    pub ty: Type,
    pub span: Span,
}

/// On a vector, an operation applies to each component.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Int(IntOperation),
    Float(FloatOperation),
    Unary(UnaryOperation),
}

#[derive(Clone, Copy)]
pub enum Question {
    /// An object is not destroyed; anything is not `none`.
    IsValid,
    Is(ClassId),
}

#[derive(Clone, Copy)]
pub enum Conversion {
    /// The slots stay as they are.
    Retype,
    Cast(ClassId),
    /// Of a native's result, whose objects are known to be of this class.
    Narrow(ClassId),
    Weaken,
    Strengthen,
    Defaults,
}

#[derive(Clone)]
pub enum Piece {
    Text(String),
    Value(Expression, Format),
}

/// How a value is written in a string.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Format {
    pub decimals: Option<u8>,
    pub padding: Option<Padding>,
}

impl Format {
    pub const PLAIN: Self = Self { decimals: None, padding: None };
}

/// Arguments are listed in the order of evaluation.
#[derive(Clone)]
pub struct Argument {
    pub position: usize,
    pub value: Expression,
    pub passing: crate::syntax::tree::Passing,
}

impl Expression {
    pub fn new(kind: Kind, ty: Type, span: Span) -> Self {
        Self { kind, ty, has_value: true, span, changes: Changes::default() }
    }

    /// A call, which may have no value.
    pub fn call(kind: Kind, result: Option<Type>, span: Span) -> Self {
        Self { has_value: result.is_some(), ..Self::new(kind, result.unwrap_or(Type::Bool), span) }
    }

    pub fn constant(value: Value, ty: Type, span: Span) -> Self {
        Self::new(Kind::Constant(Arc::new(value)), ty, span)
    }

    /// An expression around this one, which changes what this one changes.
    pub fn wrapped(self, ty: Type, kind: impl FnOnce(Box<Self>) -> Kind) -> Self {
        let span = self.span;
        let changes = self.changes;
        Self { changes, ..Self::new(kind(Box::new(self)), ty, span) }
    }

    pub fn converted(self, conversion: Conversion, ty: Type) -> Self {
        self.wrapped(ty, |source| Kind::Convert(conversion, source))
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Kind::Constant(value) = &self.kind { Some(value) } else { None }
    }

    /// The local or property that a path begins at, or whatever else it begins at.
    pub fn root(&self) -> &Self {
        match &self.kind {
            Kind::Field(base, _) | Kind::Element(base, _) => base.root(),
            _ => self,
        }
    }
}

impl Changes {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Expression>) -> Self {
        expressions.into_iter().fold(Self::default(), |all, expression| all.and(expression.changes))
    }

    pub fn and(self, other: Self) -> Self {
        Self { locals: self.locals || other.locals, objects: self.objects || other.objects }
    }
}
