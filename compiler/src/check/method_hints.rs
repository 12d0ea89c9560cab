//! The errors for a method that is not there.
//!
//! Much of what people try is another language's name for something that we have, so that is looked for before
//! any guess by spelling.

use bpvm_model::bytecode::ContainerOperation;
use bpvm_model::types::Type;

use super::Checker;
use super::convert::MAY_BE_NONE;
use super::queries::Query;
use crate::diagnostic::{Checked, Mistake, mistake};
use crate::source::Span;
use crate::syntax::tree::Identifier;

/// What other languages call a method, which is too far off for a guess by spelling. Each row has
/// those names, the method that a type needs for the hint to fit, and the hint.
const OTHER_NAMES: [(&[&str], &str, &str); 9] = [
    (&["Length", "Count", "Size", "Num"], "Len", "did you mean `Len`?"),
    (&["Push"], "Add", "did you mean `Add`?"),
    (&["Where"], "Filter", "did you mean `Filter`?"),
    (&["Select"], "Map", "did you mean `Map`?"),
    (&["ForEach"], "Map", "write `for Item in Items { … }`"),
    (&["IndexOf"], "IndexBy", "`Find(Item)` gives its index, or -1"),
    (&["Max"], "MaxBy", "write `MaxBy(X => X)`, which gives `none` if there are no items"),
    (&["Min"], "MinBy", "write `MinBy(X => X)`, which gives `none` if there are no items"),
    (&["OrderBy", "Sorted"], "SortByKey", "`SortByKey` sorts in place, so call it on a `var`"),
];

impl Checker<'_> {
    pub(super) fn no_method<T>(&mut self, ty: &Type, name: Identifier<'_>) -> Checked<T> {
        self.refuse_static(ty, name)?;
        self.unknown(name, |checker| checker.missing_method(ty, name))
    }

    fn missing_method(&self, ty: &Type, Identifier { text, span }: Identifier<'_>) -> Mistake {
        let mistake = mistake!(span, "`{}` has nothing named `{text}`", self.show(ty));
        let mut names = self.method_names(ty);
        let elsewhere = OTHER_NAMES
            .iter()
            .find(|(others, needed, _)| others.contains(&text) && names.contains(needed));
        if let Some((.., hint)) = elsewhere {
            return mistake.hint(*hint);
        }
        let hint = match ty {
            Type::Weak(_) => "a `Weak` is read with `.Get()` or `?.`",
            _ if self.registry.inside_optional(ty).is_some() => MAY_BE_NONE,
            Type::Struct(_) if self.registry.enum_of(ty).is_some() => {
                let hint =
                    "the fields of an entry are taken out by a pattern, in `switch` or `if let`";
                return mistake.hint(hint).suggest(text, names);
            }
            Type::Map(_) if matches!(text, "Add" | "Insert" | "Set" | "Put") => {
                "write `Map[Key] = Value;`"
            }
            Type::Map(entry) if Query::named(&Type::array(entry.1.clone()), text).is_some() => {
                "a map's queries are those of its `Keys()` and its `Values()`"
            }
            Type::Array(_) if text == "Sort" => {
                "these have no order of their own: use `SortByKey` or `SortBy`"
            }
            Type::Struct(id) => {
                let fields = self.registry[*id].fields.iter().filter(|field| !field.is_hidden());
                names.extend(fields.map(|field| field.info.name.as_str()));
                return mistake.suggest(text, names);
            }
            _ => return mistake.suggest(text, names),
        };
        mistake.hint(hint)
    }
}

/// For a method that in other languages takes a lambda of this many parameters.
pub(super) fn misplaced_lambda(
    operation: ContainerOperation,
    parameters: usize,
    span: Span,
) -> Option<Mistake> {
    let (message, hint) = match (operation, parameters) {
        (ContainerOperation::Find, _) => (
            "`Find` looks for an equal item",
            "with a lambda, write `FindBy` for the item, or `IndexBy` for its index",
        ),
        (ContainerOperation::Sort, _) => {
            ("`Sort` takes no lambda", "write `SortByKey(X => Key)`, or `SortBy((A, B) => A < B)`")
        }
        (ContainerOperation::SortBy, 1) => {
            ("`SortBy` compares two items", "to sort by a key, write `SortByKey`")
        }
        _ => return None,
    };
    Some(mistake!(span, "{message}").hint(hint))
}
