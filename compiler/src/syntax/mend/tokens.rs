//! What a token says about where it can stand.
//!
//! This is a rough copy of the grammar. It only has to be good enough to guess where a half-typed
//! statement ends.

use super::Region;
use crate::syntax::lexer::Token::{self, *};

/// What a token begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Global,
    /// A member, or a global of the same sort.
    Member,
    Statement,
    /// A statement, unless it goes on with an expression.
    Perhaps,
}

impl Start {
    pub fn of(token: Token<'_>, last: Option<Token<'_>>, next: Option<Token<'_>>) -> Option<Self> {
        Some(match token {
            Blueprint | Interface | Struct | Enum | Test | Module | Use => Self::Global,
            Event | Dispatcher | Component | Const | At => Self::Member,
            Function if matches!(next, Some(Identifier(_))) => Self::Member,
            _ if is_modifier(token) => Self::Member,
            If if last == Some(Else) => return Option::None,
            Let if matches!(last, Some(If | While | Case | Comma)) => return Option::None,
            Var | Let | If | While | For | Switch | Select | Case | Default | Defer | Return
            | Break | Continue | Try | Catch => Self::Statement,
            Identifier(_) | SelfValue | Super | Await | Token::Start | New | Spawn => Self::Perhaps,
            _ => return Option::None,
        })
    }
}

pub fn is_modifier(token: Token<'_>) -> bool {
    matches!(
        token,
        Private | Protected | Abstract | Override | Pure | Latent | Static | RefModifier
    )
}

pub fn is_greater(token: Token<'_>) -> bool {
    matches!(token, Greater | GreaterBeforeEqual | GreaterBeforeGreater | GreaterBeforeGreaterEqual)
}

pub fn fits_in_type(token: Token<'_>) -> bool {
    is_greater(token)
        || matches!(
            token,
            Identifier(_)
                | Comma
                | Less
                | Function
                | OpenRound
                | Arrow
                | Dot
                | Optional
                | LatentType
        )
}

pub fn ends_value(token: Token<'_>) -> bool {
    matches!(token, Identifier(_) | Int(_) | Float(_) | True | False | None | SelfValue | Super)
        || matches!(
            token,
            CloseRound | CloseSquare | EndQuote | Format(_) | Optional | Break | Continue
        )
}

/// Whether a name has to follow a token that ends no value.
pub fn needs_more(token: Token<'_>) -> bool {
    !matches!(token, Comma | Return | Else | Defer | Select | Default | Try | Catch | CloseCurly)
}

/// Whether what begins with `head` has to end with a block.
pub fn opens_block(head: Token<'_>, region: Region) -> bool {
    matches!(head, If | Else | While | For | Switch | Select | Case | Defer | Try | Catch)
        || matches!(head, Blueprint | Interface | Struct | Enum | Test)
        || head == Default && region == Region::Block
}
