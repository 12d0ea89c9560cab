//! The syntax tree. Nodes lie in arenas, so that dropping a deep tree takes no stack, and runs of
//! operators or of `else if` are lists, so that they add no depth.

use std::ops::Index;

use bpvm_model::registry::MAX_NESTING;

use crate::source::Span;

#[derive(Clone, Copy, Debug)]
pub struct Identifier<'s> {
    pub text: &'s str,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpressionId(u32);
#[derive(Clone, Copy, Debug)]
pub struct BlockId(u32);
#[derive(Clone, Copy, Debug)]
pub struct TypeId(u32);

pub struct Node<Kind> {
    pub kind: Kind,
    pub span: Span,
    depth: usize,
}

pub enum Expression<'s> {
    /// Its mistake has been reported.
    Error,
    Bool(bool),
    Int(&'s str),
    Float(&'s str),
    None,
    SelfValue,
    Super,
    Name(&'s str),
    Text(Vec<TextPart<'s>>),
    List(Vec<ExpressionId>),
    Map(Vec<(ExpressionId, ExpressionId)>),
    Group(ExpressionId),
    Member(ExpressionId, Identifier<'s>),
    Index(ExpressionId, ExpressionId),
    Call(ExpressionId, Vec<Argument<'s>>),
    New {
        is_spawn: bool,
        class: ExpressionId,
        arguments: Vec<Argument<'s>>,
    },
    Await(ExpressionId),
    Start(ExpressionId),
    Unary(UnaryOperator, ExpressionId),
    As(ExpressionId, Identifier<'s>),
    Is(ExpressionId, Identifier<'s>),
    /// Operators of one precedence, applied from the left.
    Chain(ExpressionId, Vec<(Operator, ExpressionId)>),
    Conditional(ExpressionId, ExpressionId, ExpressionId),
    Lambda(Vec<LambdaParameter<'s>>, LambdaBody),
    /// What stands before a `?.`, which is otherwise a `Member` like any other.
    IfPresent(ExpressionId),
}

#[derive(Clone, Copy)]
pub struct LambdaParameter<'s> {
    pub name: Identifier<'s>,
    pub ty: Option<TypeId>,
}

#[derive(Clone, Copy)]
pub enum LambdaBody {
    Expression(ExpressionId),
    Block(BlockId),
}

pub enum TextPart<'s> {
    Literal(Identifier<'s>),
    /// With its format.
    Value(ExpressionId, Option<Identifier<'s>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Value,
    Ref,
    Out,
}

#[derive(Clone, Copy)]
pub struct Argument<'s> {
    pub name: Option<Identifier<'s>>,
    pub passing: Passing,
    pub value: ExpressionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Negate,
    Not,
    Complement,
}

#[derive(Clone, Copy, Debug)]
pub struct Operator {
    pub kind: OperatorKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperatorKind {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitXor,
    BitOr,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    OrElse,
}

pub enum TypeName<'s> {
    Error,
    Named(Identifier<'s>, Vec<TypeId>),
    Optional(TypeId),
    Function { parameters: Vec<TypeId>, result: Option<TypeId>, is_latent: bool },
}

pub type Block<'s> = Vec<(Statement<'s>, Span)>;

pub enum Statement<'s> {
    Error,
    Local {
        is_mutable: bool,
        name: Identifier<'s>,
        ty: Option<TypeId>,
        value: Option<ExpressionId>,
    },
    Assign {
        target: ExpressionId,
        operator: Option<Operator>,
        value: ExpressionId,
    },
    Expression(ExpressionId),
    Block(BlockId),
    If(Vec<IfArm>, Option<BlockId>),
    While(IfArm),
    Try {
        body: BlockId,
        name: Option<Identifier<'s>>,
        handler: BlockId,
    },
    For {
        first: LoopVariable<'s>,
        second: Option<LoopVariable<'s>>,
        source: ForSource,
        body: BlockId,
    },
    Switch(ExpressionId, Vec<Case>),
    Select(Vec<SelectArm<'s>>),
    Defer(BlockId),
    Return(Option<ExpressionId>),
    Break,
    Continue,
}

/// The conditions and the block of an `if` or a `while`.
pub struct IfArm {
    pub conditions: Vec<Condition>,
    pub body: BlockId,
}

#[derive(Clone, Copy)]
pub struct Condition {
    /// What follows `let`.
    pub pattern: Option<ExpressionId>,
    pub value: ExpressionId,
}

#[derive(Clone, Copy)]
pub struct LoopVariable<'s> {
    pub name: Identifier<'s>,
    pub is_ref: bool,
}

#[derive(Clone, Copy)]
pub enum ForSource {
    Range { first: ExpressionId, end: ExpressionId, includes_end: bool, step: Option<ExpressionId> },
    Container(ExpressionId),
}

pub struct SelectArm<'s> {
    /// The name after `case let`.
    pub binding: Option<Identifier<'s>>,
    pub wait: ExpressionId,
    pub body: BlockId,
}

pub struct Case {
    /// Empty for `default`.
    pub values: Vec<ExpressionId>,
    pub keyword: Span,
    pub body: BlockId,
}

/// An item of a file, a member of a type, or an entry of an enum. Which may stand where is for
/// the checker to say, since it can say why.
pub struct Declaration<'s> {
    pub attributes: Vec<Attribute<'s>>,
    pub modifiers: Vec<(Modifier, Span)>,
    /// Where its first token begins.
    pub start: u32,
    pub name: Identifier<'s>,
    pub kind: DeclarationKind<'s>,
}

pub enum DeclarationKind<'s> {
    Constant(Option<TypeId>, ExpressionId),
    Variable(Option<TypeId>, Option<ExpressionId>),
    Function(Function<'s>),
    /// The name is the first of the path; these follow.
    Default {
        rest: Vec<Identifier<'s>>,
        key: Option<ExpressionId>,
        value: ExpressionId,
    },
    Component(Identifier<'s>, Vec<Argument<'s>>),
    Dispatcher(Vec<Parameter<'s>>),
    /// With its value, or its fields.
    Entry(Option<ExpressionId>, Vec<Parameter<'s>>),
    /// With its entries, and what follows them.
    Enum(Vec<Declaration<'s>>, Vec<Declaration<'s>>),
    Struct(Vec<Declaration<'s>>),
    Class {
        is_interface: bool,
        parents: Vec<Identifier<'s>>,
        members: Vec<Declaration<'s>>,
    },
    Test(BlockId),
    Module,
    Use,
}

pub struct Function<'s> {
    pub is_event: bool,
    pub parameters: Vec<Parameter<'s>>,
    pub result: Option<TypeId>,
    pub body: Option<BlockId>,
}

pub struct Parameter<'s> {
    pub passing: Passing,
    pub name: Identifier<'s>,
    pub ty: TypeId,
    pub default: Option<ExpressionId>,
}

pub struct Attribute<'s> {
    pub name: Identifier<'s>,
    pub arguments: Vec<Argument<'s>>,
}

/// In the order in which they must be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    Private,
    Protected,
    Abstract,
    Override,
    Static,
    Pure,
    Latent,
    Ref,
}

impl<'s> Declaration<'s> {
    pub(super) fn plain(start: u32, name: Identifier<'s>, kind: DeclarationKind<'s>) -> Box<Self> {
        Box::new(Self { attributes: Vec::new(), modifiers: Vec::new(), start, name, kind })
    }

    /// The declarations inside it.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Self> {
        let (first, second) = match &self.kind {
            DeclarationKind::Enum(entries, functions) => (&entries[..], &functions[..]),
            DeclarationKind::Struct(members) | DeclarationKind::Class { members, .. } => {
                (&members[..], &[][..])
            }
            _ => Default::default(),
        };
        first.iter().chain(second)
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.iter().any(|(other, _)| *other == modifier)
    }
}

/// All files of a program.
#[derive(Default)]
pub struct Tree<'s> {
    pub items: Vec<Declaration<'s>>,
    /// The lines of `///` comments, each with the offset of the token after it, in order.
    pub docs: Vec<(u32, &'s str)>,
    /// The words in text that syntax errors made the parser skip. They may have been declared
    /// there, so nobody is told that they are unknown.
    pub skipped_words: foldhash::HashSet<&'s str>,
    /// The first place in the current file that is nested too deeply.
    pub(super) too_deep: Option<Span>,
    /// The current file's text, and the offset of its first byte.
    pub(super) file: (&'s str, u32),
    /// Whether there is any `?.`, which the checker would otherwise look for in each call.
    pub has_optional_chains: bool,
    /// Where the last block in a lambda begins.
    last_lambda_block: Option<u32>,
    /// The start and the depth of each expression around such a block, until a block has taken it in.
    around_blocks: Vec<(u32, usize)>,
    expressions: Vec<Node<Expression<'s>>>,
    blocks: Vec<Node<Block<'s>>>,
    types: Vec<Node<TypeName<'s>>>,
}

macro_rules! arenas {
    ($($arena:ident, $add:ident: $id:ident => $kind:ty, $depth:ident, $error:expr;)*) => {$(
        impl<'s> Index<$id> for Tree<'s> {
            type Output = Node<$kind>;

            fn index(&self, id: $id) -> &Self::Output {
                &self.$arena[id.0 as usize]
            }
        }

        impl<'s> Tree<'s> {
            /// A node that is nested too deeply becomes an error, so no tree is deeper than that.
            pub(super) fn $add(&mut self, start: u32, mut kind: $kind, end: u32) -> $id {
                let span = Span::new(start, end);
                let mut depth = self.$depth(&kind, start);
                if depth > MAX_NESTING {
                    self.too_deep.get_or_insert(span);
                    (kind, depth) = ($error, 0);
                }
                self.$arena.push(Node { kind, span, depth });
                $id(self.$arena.len() as u32 - 1)
            }
        }
    )*};
}

arenas! {
    expressions, expression: ExpressionId => Expression<'s>, expression_depth, Expression::Error;
    blocks, block: BlockId => Block<'s>, block_depth, vec![(Statement::Error, Span::default())];
    types, type_name: TypeId => TypeName<'s>, type_depth, TypeName::Error;
}

impl<'s> Tree<'s> {
    /// `Module.Name` as one name. While its last part is being typed, it is only that.
    pub(super) fn path(&self, module: Identifier<'s>, name: Identifier<'s>) -> Identifier<'s> {
        let (text, start) = self.file;
        let span = module.span.to(name.span);
        let whole = text.get((span.start - start) as usize..(span.end - start) as usize);
        whole.filter(|_| !name.text.is_empty()).map_or(name, |text| Identifier { text, span })
    }

    /// Every binary operator, with whether it is part of an assignment, as in `+=`.
    pub fn operators(&self) -> impl Iterator<Item = (Operator, bool)> {
        let chains = self.expressions.iter().flat_map(|node| match &node.kind {
            Expression::Chain(_, rest) => rest.as_slice(),
            _ => &[],
        });
        let statements = self.blocks.iter().flat_map(|node| &node.kind);
        let assignments = statements.filter_map(|(statement, _)| match statement {
            Statement::Assign { operator, .. } => *operator,
            _ => None,
        });
        chains.map(|(operator, _)| (*operator, false)).chain(assignments.map(|it| (it, true)))
    }

    fn below<Id, Kind>(&self, children: impl IntoIterator<Item = Id>) -> usize
    where
        Self: Index<Id, Output = Node<Kind>>,
    {
        children.into_iter().map(|child| self[child].depth + 1).max().unwrap_or(0)
    }

    fn expression_depth(&mut self, expression: &Expression<'s>, start: u32) -> usize {
        match expression {
            Expression::Lambda(_, LambdaBody::Block(block)) => {
                self.last_lambda_block = Some(self[*block].span.start)
            }
            Expression::IfPresent(_) => self.has_optional_chains = true,
            _ => {}
        }
        let depth = self.depth_of_operands(expression);
        if self.last_lambda_block.is_some_and(|block| block >= start) {
            self.around_blocks.push((start, depth));
        }
        depth
    }

    fn depth_of_operands(&self, expression: &Expression<'s>) -> usize {
        use Expression::*;
        match expression {
            Error | Bool(_) | Int(_) | Float(_) | None | SelfValue | Super | Name(_) => 0,
            Text(parts) => self.below(parts.iter().filter_map(|part| match part {
                TextPart::Value(value, _) => Some(*value),
                TextPart::Literal(_) => Option::None,
            })),
            List(items) => self.below(items.iter().copied()),
            Map(entries) => self.below(entries.iter().flat_map(|(key, value)| [*key, *value])),
            Group(inner) | Member(inner, _) | Unary(_, inner) | As(inner, _) | Is(inner, _) => {
                self.below([*inner])
            }
            Index(base, index) => self.below([*base, *index]),
            Await(inner)
            | Start(inner)
            | IfPresent(inner)
            | Lambda(_, LambdaBody::Expression(inner)) => self.below([*inner]),
            Lambda(_, LambdaBody::Block(block)) => self.below([*block]),
            Call(first, rest) | New { class: first, arguments: rest, .. } => {
                self.below(rest.iter().map(|it| it.value).chain([*first]))
            }
            Chain(first, rest) => {
                self.below(rest.iter().map(|(_, operand)| *operand).chain([*first]))
            }
            Conditional(condition, yes, no) => self.below([*condition, *yes, *no]),
        }
    }

    /// Expressions count for themselves, unless they hold blocks. Otherwise the two could nest in turn without end.
    fn block_depth(&mut self, block: &Block<'s>, start: u32) -> usize {
        let mut deepest = 1;
        while let Some((_, depth)) = self.around_blocks.pop_if(|it| it.0 >= start) {
            deepest = deepest.max(depth + 1);
        }
        let depth = |(statement, _): &(Statement<'s>, Span)| match statement {
            Statement::Block(body)
            | Statement::While(IfArm { body, .. })
            | Statement::For { body, .. }
            | Statement::Defer(body) => self.below([*body]),
            Statement::If(arms, otherwise) => {
                self.below(arms.iter().map(|arm| arm.body).chain(*otherwise))
            }
            Statement::Try { body, handler, .. } => self.below([*body, *handler]),
            Statement::Switch(_, cases) => self.below(cases.iter().map(|case| case.body)),
            Statement::Select(arms) => self.below(arms.iter().map(|arm| arm.body)),
            _ => 1,
        };
        block.iter().map(depth).fold(deepest, usize::max)
    }

    fn type_depth(&self, ty: &TypeName<'s>, _start: u32) -> usize {
        match ty {
            TypeName::Error => 0,
            TypeName::Named(_, arguments) => self.below(arguments.iter().copied()),
            TypeName::Optional(inner) => self.below([*inner]),
            TypeName::Function { parameters, result, .. } => {
                self.below(parameters.iter().copied().chain(*result))
            }
        }
    }
}
