//! What editors show of the functions that the compiler itself knows, which have no reflection
//! data.
//!
//! Their descriptions are tables here, and a test fails if a function or a method is missing from
//! them.

use bpvm_model::types::Type;

use super::index::Symbol;

/// A built-in function's name, the type of its parameters and of its result, and what it does.
const BUILTINS: &[(&str, &str, Option<&str>, &str)] = &[
    ("Abs", "number", Some("number"), "The value without its sign."),
    ("Sign", "number", Some("number"), "-1, 0 or 1."),
    ("Floor", "float", Some("int"), "Rounds down."),
    ("Ceil", "float", Some("int"), "Rounds up."),
    ("Round", "float", Some("int"), "Rounds to the nearest, and halves away from zero."),
    ("Trunc", "float", Some("int"), "Rounds towards zero."),
    ("Sqrt", "float", Some("float"), "The square root."),
    ("Min", "number", Some("number"), "The smaller; a float if either is one."),
    ("Max", "number", Some("number"), "The larger; a float if either is one."),
    ("Clamp", "number", Some("number"), "The value, kept between the two bounds."),
    ("IsValid", "Object", Some("bool"), "Whether it is neither `none` nor destroyed."),
    ("ToString", "any", Some("string"), "The value in its printed form."),
    ("ToName", "string", Some("name"), "The text as a name."),
    ("AssertEqual", "any", None, "Faults with `AssertFailed` unless the two are equal."),
];

const METHODS: &[(&str, &str)] = &[
    ("Add", "Adds an element at the end. A set says whether it was new."),
    ("AddUnique", "Adds the item unless it is there, and says whether it did."),
    ("Append", "Adds all of the other's elements at the end."),
    ("Clear", "Removes everything."),
    ("Contains", "Whether it is there."),
    ("Difference", "The elements that are not in the other."),
    ("Find", "The index of the first match, or -1."),
    ("Get", "The key's value, or the default if it has none."),
    ("Insert", "Puts the item at the index, and moves the rest up."),
    ("Intersection", "The elements that are in both."),
    ("IsEmpty", "Whether it has no elements."),
    ("IsValidIndex", "Whether there is an element at the index."),
    ("Keys", "The keys, in the order of insertion."),
    ("Last", "The last element."),
    ("Len", "The number of elements."),
    ("Pop", "Removes the last element, and gives it."),
    ("Remove", "Removes every match, and says whether there was one."),
    ("RemoveAt", "Removes an element, and moves the rest down."),
    ("RemoveAtSwap", "Removes an element, and puts the last in its place."),
    ("Resize", "Cuts the array to a length, or fills it up to that."),
    ("Reverse", "Turns the order around."),
    ("Shuffle", "Puts the elements in a random order."),
    ("Sort", "Sorts, smallest first. It is stable."),
    ("SortBy", "Sorts by a function that says whether one element comes before another."),
    ("Swap", "Exchanges two elements."),
    ("ToFloat", "The number that the text is, or `none`."),
    ("ToInt", "The whole number that the text is, or `none`."),
    ("ToArray", "The elements, in the order of insertion."),
    ("Union", "The elements that are in either."),
    ("Values", "The values, in the order of insertion."),
    ("With", "A delegate with these leading arguments fixed."),
];

/// A query's name, its parameters, its result, and what it does. `T` is an item, and `Self` the container.
type QueryText = (&'static str, &'static [&'static str], Option<&'static str>, &'static str);

const TEST: &[&str] = &["function(T) -> bool"];
const KEY: &[&str] = &["function(T) -> key"];

const QUERIES: &[QueryText] = &[
    ("All", TEST, Some("bool"), "Whether every item passes."),
    ("Any", TEST, Some("bool"), "Whether some item passes."),
    ("Count", TEST, Some("int"), "How many items pass."),
    ("Filter", TEST, Some("Self"), "The items that pass."),
    ("FindBy", TEST, Some("T?"), "The first item that passes, or `none`."),
    ("First", &[], Some("T"), "The first item. It faults if there is none."),
    ("IndexBy", TEST, Some("int?"), "The index of the first item that passes, or `none`."),
    (
        "Join",
        &["Separator: string"],
        Some("string"),
        "The printed items, with the separator between them.",
    ),
    ("Map", &["function(T) -> any"], Some("Array<any>"), "What the function gives for each item."),
    (
        "MaxBy",
        KEY,
        Some("T?"),
        "The first item with the largest key, or `none` if there is no item.",
    ),
    (
        "MinBy",
        KEY,
        Some("T?"),
        "The first item with the smallest key, or `none` if there is no item.",
    ),
    ("RemoveAll", TEST, Some("int"), "Removes the items that pass, and says how many they were."),
    ("Reversed", &[], Some("Self"), "The items in the opposite order."),
    (
        "Slice",
        &["Start: int", "Count: int"],
        Some("Self"),
        "Count items from Start on, or as many as there are.",
    ),
    ("SortByKey", KEY, None, "Sorts by each item's key, smallest first. It is stable."),
    (
        "Sum",
        &["function(T) -> number"],
        Some("number"),
        "The sum of what the function gives, or without one of the items.",
    ),
];

pub fn query(name: &str) -> Option<&'static QueryText> {
    QUERIES.iter().find(|query| query.0 == name)
}

pub const DISPATCHER_METHODS: &[(&str, &str)] = &[
    ("Bind", "Adds a listener. Binding twice binds once."),
    ("Unbind", "Removes a listener."),
    ("Clear", "Removes every listener."),
    ("IsBound", "Whether it has a listener."),
    ("Broadcast", "Calls the listeners, in the order of binding."),
];

/// The type of a built-in function's parameters, and of its result.
pub fn builtin_types(name: &str) -> Option<(&'static str, Option<&'static str>)> {
    BUILTINS.iter().find(|builtin| builtin.0 == name).map(|builtin| (builtin.1, builtin.2))
}

pub fn documentation(symbol: &Symbol) -> Option<&'static str> {
    let (table, name) = match symbol {
        Symbol::Builtin(name) => return BUILTINS.iter().find(|it| name == it.0).map(|it| it.3),
        Symbol::Method(Type::Weak(_), _) => return Some("The object, or `none` once it is gone."),
        Symbol::Method(Type::Map(_), name) if name == "Find" => {
            return Some("The key's value, or `none`.");
        }
        Symbol::Method(_, name) if let Some(query) = query(name) => return Some(query.3),
        Symbol::Method(_, name) => (METHODS, name),
        Symbol::DispatcherMethod(_, name) => (DISPATCHER_METHODS, name),
        _ => return None,
    };
    table.iter().find(|method| name == method.0).map(|method| method.1)
}

#[cfg(test)]
mod tests {
    use bpvm_model::bytecode::ContainerOperation;

    use super::*;
    use crate::check::{Builtin, Query};

    #[test]
    fn every_built_in_function_and_method_is_described() {
        let functions = Builtin::names().map(|name| (name, Symbol::Builtin(name.into())));
        let array = Type::array(Type::Int);
        let methods = ContainerOperation::METHODS
            .iter()
            .map(|it| it.0)
            .chain(Query::of(&array).map(|it| it.0));
        let methods = methods.map(|name| (name, Symbol::Method(Type::Int, name.into())));
        for (name, symbol) in functions.chain(methods) {
            assert!(documentation(&symbol).is_some(), "{name}");
        }
    }
}
