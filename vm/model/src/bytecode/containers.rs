//! The generic operations on arrays, maps, sets, strings and dispatchers, with their signatures.
//!
//! They are one instruction with an operation, so that a path leads to any of them in the same way.
//! Each gives its signature for a container's type, which both the compiler and the verifier use.

use crate::types::Type;

macro_rules! operations {
    (methods { $($method:ident)* } internal { $($(#[$doc:meta])* $internal:ident,)* }) => {
        /// What a `Container` instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ContainerOperation {
            $(#[doc = concat!("The method `", stringify!($method), "`.")] $method,)*
            $($(#[$doc])* $internal,)*
        }

        impl ContainerOperation {
            /// The operations that scripts call as methods of a container, by name.
            pub const METHODS: &[(&str, Self)] = &[$((stringify!($method), Self::$method),)*];
        }
    };
}

operations! {
    methods {
        Add AddUnique Append Clear Contains Difference Find Get Insert Intersection IsValidIndex
        Keys Last Pop Remove RemoveAt RemoveAtSwap Resize Reverse Shuffle Sort SortBy Swap ToArray
        Union Values
    }
    internal {
        /// `+=` on a string.
        AppendText,
        /// The first position from this one on that holds an entry of a map or set, or -1.
        NextEntry,
        /// The key at a position that `NextEntry` gave.
        KeyAt,
        /// The value at a position that `NextEntry` gave.
        ValueAt,
        /// The indices of an array's elements, in the order that `Sort` would put those in.
        SortedOrder,
        /// A dispatcher's `Bind`.
        Bind,
        /// A dispatcher's `Unbind`.
        Unbind,
        /// A dispatcher's `Clear`.
        UnbindAll,
        /// Drops a dispatcher's listeners that can hear no more.
        RemoveDeadListeners,
        /// A dispatcher's `IsBound`.
        IsBound,
        /// The listener at an index, or `none` if it has been unbound or destroyed.
        Listener,
    }
}

/// What an operation takes and gives on one type of container.
#[derive(Clone, Debug)]
pub struct ContainerSignature {
    /// Its parameters' names and types.
    pub parameters: Vec<(&'static str, Type)>,
    /// Its result's type.
    pub result: Option<Type>,
}

impl ContainerOperation {
    /// Whether it changes the container.
    pub fn mutates(self) -> bool {
        use ContainerOperation::*;
        !matches!(
            self,
            Contains
                | Difference
                | Find
                | Get
                | Intersection
                | IsValidIndex
                | Keys
                | Last
                | ToArray
                | Union
                | Values
                | SortedOrder
                | NextEntry
                | KeyAt
                | ValueAt
                | IsBound
                | Listener
        )
    }

    /// Its signature on this type; `None` if the type does not have it.
    pub fn signature(self, container: &Type) -> Option<ContainerSignature> {
        use ContainerOperation::*;
        let int = Type::Int;
        let bool = Some(Type::Bool);
        let (parameters, result) = match container {
            Type::Array(element) => {
                let element = Type::clone(element);
                let is_ordered = matches!(
                    element,
                    Type::Bool
                        | Type::Int
                        | Type::Float
                        | Type::String
                        | Type::Name
                        | Type::Enum(_)
                );
                let is_dispatcher = matches!(element, Type::Delegate(_));
                match self {
                    Add => (vec![("Item", element)], None),
                    AddUnique | Contains | Remove => (vec![("Item", element)], bool),
                    Append => (vec![("Other", container.clone())], None),
                    Clear | Reverse | Shuffle => (vec![], None),
                    Find => (vec![("Item", element)], Some(int)),
                    Insert => (vec![("Index", int), ("Item", element)], None),
                    IsValidIndex => (vec![("Index", int)], bool),
                    Last | Pop => (vec![], Some(element)),
                    RemoveAt | RemoveAtSwap => (vec![("Index", int)], None),
                    Resize => (vec![("Count", int), ("Fill", element)], None),
                    Sort if is_ordered => (vec![], None),
                    SortedOrder if is_ordered => (vec![], Some(Type::array(int))),
                    SortBy => (vec![("Less", Type::delegate(vec![element; 2], bool))], None),
                    Swap => (vec![("First", int.clone()), ("Second", int)], None),
                    Bind | Unbind if is_dispatcher => (vec![("Listener", element)], None),
                    UnbindAll | RemoveDeadListeners if is_dispatcher => (vec![], None),
                    IsBound if is_dispatcher => (vec![], bool),
                    Listener if is_dispatcher => (vec![("Index", int)], Some(element)),
                    _ => return None,
                }
            }
            Type::Map(entry) => {
                let key = entry.0.clone();
                let value = entry.1.clone();
                match self {
                    Clear => (vec![], None),
                    Contains | Remove => (vec![("Key", key)], bool),
                    Get => (vec![("Key", key), ("Default", value.clone())], Some(value)),
                    Keys => (vec![], Some(Type::array(key))),
                    Values => (vec![], Some(Type::array(value))),
                    NextEntry => (vec![("Position", int.clone())], Some(int)),
                    KeyAt => (vec![("Position", int)], Some(key)),
                    ValueAt => (vec![("Position", int)], Some(value)),
                    _ => return None,
                }
            }
            Type::Set(element) => {
                let element = Type::clone(element);
                match self {
                    Add | Contains | Remove => (vec![("Item", element)], bool),
                    Clear => (vec![], None),
                    Difference | Intersection | Union => {
                        (vec![("Other", container.clone())], Some(container.clone()))
                    }
                    ToArray => (vec![], Some(Type::array(element))),
                    NextEntry => (vec![("Position", int.clone())], Some(int)),
                    KeyAt => (vec![("Position", int)], Some(element)),
                    _ => return None,
                }
            }
            Type::String if self == AppendText => (vec![("Text", Type::String)], None),
            _ => return None,
        };
        Some(ContainerSignature { parameters, result })
    }
}
