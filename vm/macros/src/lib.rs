//! The macros that write bpvm's reflection data and exec thunks. Use them through `bpvm`.

mod attributes;
mod class;
mod conditions;
mod context;
mod enums;
mod events;
mod foreign;
mod functions;
mod signature;
mod stored;
mod structs;
mod thunk;
mod values;

use proc_macro::TokenStream;
use syn::parse_macro_input;

fn finish(output: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    output.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a struct a class that scripts can create and inherit from. It must implement `Default`.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[uparent]` on the first field | the parent class; the struct must be `#[repr(C)]` |
/// | `#[uproperty]` on a field | scripts see it; options `read_only`, `transient`, `config`, and `hidden`, for a field that only has to keep objects alive |
/// | `#[uclass(abstract)]` | it cannot be created itself |
/// | `#[uclass(spawned)]` | scripts create it and its children with `spawn` |
/// | `#[uclass(hidden)]` | scripts cannot name it |
/// | `#[uclass(interface)]` on a unit struct | an interface, whose functions are those of its `#[ufunctions]` block |
/// | `#[uclass(implements(A, B))]` | the interfaces that it implements |
/// | `#[ustate(stored)]` on any other field | snapshots, their files and the state hash hold it; its type is `Stored` |
/// | `#[ustate(cloned)]` | snapshots hold a clone of it, and cannot be written to a file |
/// | `#[ustate(kept)]` | restoring leaves it as it is |
///
/// On the struct, `#[ustate(…)]` stands for each such field that has none. Every other attribute also takes `name = "…"`, `category = "…"` and `meta(Key = "…")`. Doc comments
/// become tooltips.
#[proc_macro_derive(UClass, attributes(uclass, uparent, uproperty, ustate))]
pub fn derive_class(input: TokenStream) -> TokenStream {
    finish(class::derive(&parse_macro_input!(input)))
}

/// Makes a struct a value type of the language, with all its fields. It must implement `Clone` and `Default`.
///
/// A tuple struct with one plain field is a newtype: scripts see only what it holds, and it needs no `Default`. The fields of any other tuple struct are
/// `Value`, or `Value1`, `Value2` and so on.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[uproperty(hidden)]` | the struct is a handle: scripts neither see that field nor set any |
/// | `#[uproperty(skip)]` | scripts do not have the field, which may be of any type. It is as in `Default` in each value that comes from a script, a save or a snapshot |
/// | `#[uproperty(transient)]` | a save game leaves the field out |
/// | `#[ustruct(instances(IntRange = Range<i32>, …))]` | for a generic struct, the instances that scripts have, each under its name |
///
/// Both attributes also take `name`, `category` and `meta`.
#[proc_macro_derive(UStruct, attributes(ustruct, uproperty))]
pub fn derive_struct(input: TokenStream) -> TokenStream {
    finish(structs::derive(&parse_macro_input!(input)))
}

/// Makes an enum an enum of the language, with the data in its variants. It must implement `Clone`.
///
/// `#[uenum(…)]`, on it or on a variant, takes `name`, `category` and `meta`. `instances`, `skip` and the names of a tuple's fields are as for
/// [`UStruct`](derive@UStruct). The default in scripts is the first variant.
#[proc_macro_derive(UEnum, attributes(uenum, uproperty))]
pub fn derive_enum(input: TokenStream) -> TokenStream {
    finish(enums::derive(&parse_macro_input!(input)))
}

/// Says how a type from another crate crosses into scripts. It goes on a wrapper such as `struct Id(other::Id);`, which must implement `Clone`.
///
/// | `#[uforeign(…)]` | Scripts see |
/// |---|---|
/// | `as = HostType, to = …, from = …` | that host type |
/// | `opaque, to = …, from = …` | a handle with the wrapper's name, which compares and is a key by a `u64`, and prints as `Debug` does |
///
/// `to` takes the foreign value, and gives what converts `Into` the other type. `from` goes back, and may give an `Option` or a `Result`.
///
/// Natives, properties and the fields of derived types then name the foreign type itself, also in an `Option`, an array, a `Vec`, a map or a set.
/// Everywhere else Rust names the wrapper: in typed handles, `Params`, `Delegate`, `Latent`, and the result of an event. A type can have only one wrapper.
#[proc_macro_derive(UForeign, attributes(uforeign))]
pub fn derive_foreign(input: TokenStream) -> TokenStream {
    finish(foreign::derive(&parse_macro_input!(input)))
}

/// Lets a struct that holds borrows, all with one lifetime, be lent with `Contexts::with_borrows`. Natives take it as `#[context] frame: &mut Frame<'_>`.
#[proc_macro_derive(UContext)]
pub fn derive_context(input: TokenStream) -> TokenStream {
    finish(context::derive(&parse_macro_input!(input)))
}

/// Lets a struct or an enum be in a field that is declared `#[ustate(stored)]`. Its fields are
/// written in order and without names, so changing them makes older snapshot files unreadable.
#[proc_macro_derive(Stored)]
pub fn derive_stored(input: TokenStream) -> TokenStream {
    finish(stored::derive(&parse_macro_input!(input)))
}

/// Exposes the `#[ufunction]` and `#[uconstant]` items of an `impl` block. A class or a value may have several such blocks.
///
/// The type is a class, unless the block is `#[ufunctions(value)]`, for a derived struct or enum,
/// or `#[ufunctions(library)]`, for any type that only groups global functions and constants.
///
/// A function is a method if it takes `&self`, `&mut self`, or `this: Obj<Self>` after
/// `&mut Runtime`; otherwise it is global. For a class `Turret` with events or dispatchers, this
/// also writes the trait `TurretEvents`, whose methods on `Obj<Turret>` reach scripts' overrides.
/// A second block with events gives its trait another name, by `#[ufunctions(events = TurretAimEvents)]`.
///
/// | `#[ufunction(…)]` | Meaning |
/// |---|---|
/// | `pure` | pure script functions may call it |
/// | `implementable_event` | declared without a body or `self`; does nothing until a script overrides it |
/// | `native_event` | named `x_implementation`; the default for the event `X`, which scripts may override |
/// | `abstract` | declared without a body; concrete classes must override it |
/// | `override` | stands in for a native parent's event or an interface's function |
/// | `dispatcher` | declared without a body; scripts bind to it, and `broadcast_x` broadcasts it |
/// | `getter`, `setter` | `x` and `set_x` are the property `X`, of a class or a value. A value's setter takes `&mut self` if it changes the value, and `&self` if that is a handle |
/// | `method` | scripts call it as a method of its first parameter |
/// | `hidden` | with an event or a dispatcher: only Rust sees it |
/// | `announces_destruction` | with `dispatcher`: awaiting it on a destroyed object returns at once |
/// | `on_cancel = path` | for a latent native: `fn(&mut Runtime, Latent<T>)`, which hears of a cancelled wait |
///
/// A native that takes a `Latent<T>` is latent: scripts `await` it, and it gives its `T` through that token.
///
/// A `&mut T` parameter is `ref`. `#[uparam(out)]` makes it `out`, `#[uparam(default = …)]` gives
/// a default argument, and `#[uparam(printed)]` on a `&str` accepts any value in its printed
/// form. `#[context]` on a reference takes what the host lends with `with_context` or `with_contexts`; a native may have several.
/// `#[uparam(types_result)]` on a `Class<T>` types the objects in the result as the class that is passed.
#[proc_macro_attribute]
pub fn ufunctions(options: TokenStream, input: TokenStream) -> TokenStream {
    finish(functions::expand_block(options.into(), parse_macro_input!(input)))
}

/// Exposes a free function as a global. Register it by its name: `register::<my_function>()`.
/// See [`macro@ufunctions`] for the options.
#[proc_macro_attribute]
pub fn ufunction(options: TokenStream, input: TokenStream) -> TokenStream {
    finish(functions::expand_free(options.into(), parse_macro_input!(input)))
}
