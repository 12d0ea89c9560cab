//! `#[ufunctions]` on an `impl` block, and `#[ufunction]` on a free function.
//!
//! The macro goes on the whole block, since one on a method cannot see which type that belongs to.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::parse::Parser;
use syn::{
    Attribute, Error, ForeignItemFn, Ident, ImplItem, ImplItemConst, ItemFn, ItemImpl, Result, Type,
};

use crate::attributes::{
    Options, crosses, field_spec, forbid_generics, host_type, is_named, register,
};
use crate::events::{Caller, events_trait};
use crate::signature::{Input, Signature};
use crate::thunk;

/// The options that say what a function is. It has at most one.
const ROLES: &[&str] = &[
    "implementable_event",
    "native_event",
    "abstract",
    "override",
    "dispatcher",
    "getter",
    "setter",
    "method",
];
/// The options of an event that crosses the network.
const REMOTE: &[&str] = &["server", "client", "multicast", "unreliable"];
/// The roles that are of use without scripts.
const ROLES_FOR_RUST: &[&str] = &["implementable_event", "native_event", "dispatcher"];
const ROLES_WITHOUT_BODY: &[&str] = &["implementable_event", "abstract", "dispatcher"];

/// What the functions belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Class,
    Value,
    Library,
}

/// What has been written for a type's members so far.
struct Members {
    owner: Owner,
    ty: Type,
    entries: TokenStream,
    functions: Vec<TokenStream>,
    constants: Vec<TokenStream>,
    callers: Vec<Caller>,
}

fn function_options() -> Vec<&'static str> {
    ["pure", "hidden", "on_cancel", "announces_destruction"]
        .iter()
        .chain(REMOTE)
        .chain(ROLES)
        .copied()
        .collect()
}

/// Reads our attribute, if it is there, and takes it away.
fn take_options(
    attributes: &mut Vec<Attribute>,
    name: &str,
    allowed: &[&str],
) -> Result<Option<Options>> {
    let options = Options::of(attributes, name, allowed)?;
    attributes.retain(|attribute| !is_named(attribute, name));
    Ok(options.is_present.then_some(options))
}

pub fn expand_block(options: TokenStream, mut block: ItemImpl) -> Result<TokenStream> {
    forbid_generics(&block.generics)?;
    if let Some((path, _)) = &block.trait_ {
        return Err(Error::new_spanned(
            path,
            "`#[ufunctions]` goes on a type's own `impl` block, not on a trait's",
        ));
    }
    if let Some(cases) = crate::conditions::split(&options, &block)? {
        return Ok(cases);
    }
    let mut owner = Owner::Class;
    let mut events = None;
    let read_option = |option: syn::meta::ParseNestedMeta<'_>| {
        match option.path.to_token_stream().to_string().as_str() {
            "value" => owner = Owner::Value,
            "library" => owner = Owner::Library,
            "events" => events = Some(option.value()?.parse()?),
            _ => {
                return Err(option.error(
                    "expected `value`, `library`, `events = Trait`, or nothing for a class",
                ));
            }
        }
        Ok(())
    };
    syn::meta::parser(read_option).parse2(options)?;
    let mut members = Members::new(owner, (*block.self_ty).clone());
    for mut item in std::mem::take(&mut block.items) {
        match &mut item {
            ImplItem::Fn(function) => {
                if let Some(options) =
                    take_options(&mut function.attrs, "ufunction", &function_options())?
                {
                    let name = function.sig.ident.clone();
                    members.add_function(
                        &options,
                        &function.attrs,
                        &mut function.sig,
                        Some(quote!(Self::#name)),
                    )?;
                }
            }
            ImplItem::Const(constant) => members.add_constant(constant)?,
            // A function without a body is no Rust item, so it is left out of the block.
            ImplItem::Verbatim(tokens) => {
                let mut declared: ForeignItemFn = syn::parse2(tokens.clone())?;
                let options = take_options(&mut declared.attrs, "ufunction", &function_options())?;
                members.add_function(
                    &options.unwrap_or_default(),
                    &declared.attrs,
                    &mut declared.sig,
                    None,
                )?;
                continue;
            }
            _ => {}
        }
        block.items.push(item);
    }
    let generated = members.finish(events)?;
    Ok(quote!(#block #generated))
}

pub fn expand_free(given: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "put `#[ufunctions]` on the `impl` block around this method",
        ));
    }
    let mut options = Options::of(&function.attrs, "ufunction", &[])?;
    options.read_all(given, &["pure", "method", "on_cancel"])?;
    let name = function.sig.ident.clone();
    let visibility = function.vis.clone();
    let mut members = Members::new(Owner::Library, syn::parse_quote!(#name));
    members.add_function(&options, &function.attrs, &mut function.sig, Some(quote!(#name)))?;
    let generated = members.finish(None)?;
    // Types and functions have separate namespaces, so this type can have the function's name.
    Ok(quote! {
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        #generated
    })
}

impl Members {
    fn new(owner: Owner, ty: Type) -> Self {
        Self {
            owner,
            ty,
            entries: TokenStream::new(),
            functions: Vec::new(),
            constants: Vec::new(),
            callers: Vec::new(),
        }
    }

    fn add_constant(&mut self, constant: &mut ImplItemConst) -> Result<()> {
        let Some(options) = take_options(&mut constant.attrs, "uconstant", &[])? else {
            return Ok(());
        };
        let name = &constant.ident;
        let host_type = host_type(&constant.ty);
        let info = options.info(&options.member_name(&name.to_string()));
        let crosses = crosses(&constant.ty);
        let value = quote!(#host_type::to_value(#crosses::as_host(&Self::#name)));
        self.constants.push(field_spec(
            info,
            quote!(#host_type::spec()),
            quote!(::bpvm::PropertyFlags::empty()),
            Some(value),
        ));
        Ok(())
    }

    /// `callee` is the path of the Rust function, if it has a body.
    fn add_function(
        &mut self,
        options: &Options,
        docs: &[Attribute],
        rust: &mut syn::Signature,
        callee: Option<TokenStream>,
    ) -> Result<()> {
        let has_self = rust.receiver().is_some();
        let signature = Signature::take(rust, self.owner == Owner::Value)?;
        let role = self.role(options, &rust.ident, &signature, callee.is_some(), has_self)?;
        let ident = short_name(&rust.ident, role)?;
        let name = options.member_name(&ident.to_string());

        let (role_name, flags): (_, &[&str]) = match role {
            "implementable_event" => ("Method", &["EVENT", "OVERRIDABLE", "EMPTY_BODY"]),
            "native_event" => ("Method", &["EVENT", "OVERRIDABLE"]),
            "abstract" => ("Method", &["OVERRIDABLE", "ABSTRACT"]),
            "override" => ("Override", &[]),
            "dispatcher" => ("Dispatcher", &[]),
            "getter" if self.owner == Owner::Value => ("Extension", &["PURE", "GETTER"]),
            "setter" if self.owner == Owner::Value => ("Extension", &["SETTER"]),
            "getter" => ("Getter", &["PURE"]),
            "setter" => ("Setter", &[]),
            _ if role == "method" || has_self && self.owner == Owner::Value => ("Extension", &[]),
            _ if signature.takes_object() => ("Method", &[]),
            _ => ("Global", &[]),
        };
        if role_name == "Dispatcher" || flags.contains(&"OVERRIDABLE") {
            self.callers.push(Caller::new(
                &self.ty,
                &ident,
                &name,
                docs,
                &signature,
                role == "dispatcher",
            ));
        }
        let body = match callee.map(|callee| {
            thunk::entries(&rust.ident, &callee, &signature, options.on_cancel.as_ref())
        }) {
            Some((functions, body)) => {
                self.entries.extend(functions);
                quote!(::core::option::Option::Some(#body))
            }
            None => quote!(::core::option::Option::None),
        };
        let info = options.info(&name);
        let pure = options.flag_set(quote!(FunctionFlags), &[&["pure", "hidden"], REMOTE].concat());
        let latent = signature.token().map(|_| quote!(| ::bpvm::FunctionFlags::LATENT));
        let dispatcher_flags = (role == "dispatcher").then(|| {
            let flags =
                options.flag_set(quote!(PropertyFlags), &["hidden", "announces_destruction"]);
            quote!((#flags))
        });
        let role = format_ident!("{role_name}");
        let flags = flags.iter().map(|flag| format_ident!("{flag}"));
        let parameters = signature.parameters().map(|parameter| parameter.spec());
        let result = signature.result();
        let contexts = signature.contexts().map(|context| context.key());
        self.functions.push(quote! {
            ::bpvm::__private::FunctionSpec {
                info: #info,
                role: ::bpvm::__private::Role::#role #dispatcher_flags,
                flags: #pure #latent #(| ::bpvm::FunctionFlags::#flags)*,
                parameters: ::std::vec![#(#parameters),*],
                result: <#result as ::bpvm::Outcome>::spec(),
                body: #body,
                contexts: ::std::vec![#(::bpvm::__private::RustType::of::<#contexts>()),*],
                closure: ::core::option::Option::None,
            }
        });
        Ok(())
    }

    /// The function's role, or `""`, checked against its shape.
    fn role(
        &self,
        options: &Options,
        name: &Ident,
        signature: &Signature,
        has_body: bool,
        has_self: bool,
    ) -> Result<&'static str> {
        let mut roles = ROLES.iter().copied().filter(|role| options.has(role));
        // A remote function is an event without having to say so.
        let implied = REMOTE.iter().any(|side| options.has(side)).then_some(if has_body {
            "native_event"
        } else {
            "implementable_event"
        });
        let role = roles.next().or(implied).unwrap_or_default();
        let second = roles.next();
        let is_declaration = ROLES_WITHOUT_BODY.contains(&role);
        let is_of_value = self.owner == Owner::Value && matches!(role, "getter" | "setter");
        let needs_object = !matches!(role, "" | "method") && !is_of_value;
        let is_plain = signature.inputs.iter().all(|input| matches!(input, Input::Parameter(_)));
        let problem = match second {
            Some(second) => format!("a function cannot be both `{role}` and `{second}`"),
            None if is_of_value && (!has_self || signature.token().is_some()) => format!("a value's `{role}` takes `self`, and cannot wait"),
None if self.owner != Owner::Class && (needs_object || signature.takes_object()) => {
                "only a class's functions can take an object or be events".to_owned()
            }
            None if signature.token().is_some() && (needs_object || options.has("pure")) => {
                "a latent native is a plain function or method, and is not `pure`".to_owned()
            }
            None if signature.token().is_none() && options.on_cancel.is_some() => {
                "`on_cancel` is for a native that takes a `Latent`".to_owned()
            }
            None if options.has("announces_destruction") && (role != "dispatcher" || !signature.inputs.is_empty()) => {
                "`announces_destruction` is for a dispatcher with no parameters".to_owned()
            }
            None if options.has("hidden") && !ROLES_FOR_RUST.contains(&role) => {
                "only an event or a dispatcher can be `hidden`: any other function needs no attribute".to_owned()
            }
            None if is_declaration && has_body => {
                format!("`{role}` is declared with `;` and no body; for a default in Rust, use `native_event`")
            }
            None if !is_declaration && !has_body => {
                "a function without a body is an `implementable_event`, a `dispatcher` or `abstract`".to_owned()
            }
            None if is_declaration && !is_plain => format!("`{role}` lists only what scripts see: no `self`, runtime or context"),
            None if role == "dispatcher" && !matches!(&signature.output, Type::Tuple(unit) if unit.elems.is_empty()) => "a dispatcher has no result".to_owned(),
            None if needs_object && has_body && !signature.takes_object() => {
                format!("`{role}` takes `&self`, `&mut self`, or the runtime and `this: Obj<Self>`")
            }
            None if role == "method" && signature.takes_object() => "it takes its object, so it is a method already".to_owned(),
            None => return Ok(role),
        };
        Err(Error::new_spanned(name, problem))
    }

    fn finish(self, events: Option<Ident>) -> Result<TokenStream> {
        let Self { owner, ty, entries, functions, constants, callers } = self;
        let events = events_trait(&ty, events, &callers)?;
        let members = quote! {
            ::bpvm::__private::Members {
                functions: ::std::vec![#(#functions),*],
                constants: ::std::vec![#(#constants),*],
            }
        };
        let listed = match owner {
            Owner::Class => list_block(
                &ty,
                &members,
                &quote!(const _: usize = <#ty as ::bpvm::NativeClass>::DEPTH;),
            ),
            Owner::Value => list_block(
                &ty,
                &members,
                &quote!(const _: fn() -> ::bpvm::__private::TypeSpec = <#ty as ::bpvm::HostType>::spec;),
            ),
            Owner::Library => {
                register(&ty, quote!(::bpvm::__private::Item::Library), Some(members))
            }
        };
        Ok(quote!(#[doc(hidden)] impl #ty { #entries } #events #listed))
    }
}

/// Adds a block to those of its type. `check` makes sure that the type is of the right sort.
fn list_block(ty: &Type, members: &TokenStream, check: &TokenStream) -> TokenStream {
    quote! {
        const _: () = {
            #check
            // Inside an `impl`, the members can name their entries by `Self`.
            trait __Block {
                fn __members() -> ::bpvm::__private::Members;
            }
            impl __Block for #ty {
                fn __members() -> ::bpvm::__private::Members { #members }
            }
            ::bpvm::__private::inventory::submit! {
                ::bpvm::__private::Block {
                    owner: ::bpvm::__private::RustType::of::<#ty>,
                    place: (::core::module_path!(), ::core::line!()),
                    members: <#ty as __Block>::__members,
                }
            }
        };
    }
}

/// The Rust name without the part that only says what the function's role is.
fn short_name(name: &Ident, role: &str) -> Result<Ident> {
    let text = name.to_string();
    let short = match role {
        "native_event" => text.strip_suffix("_implementation").ok_or(
            "a native event's default is named `…_implementation`, so that the plain name can call the override",
        ),
        "setter" => text.strip_prefix("set_").ok_or("a setter is named `set_…`, after its getter"),
        "override" => Ok(text.strip_suffix("_implementation").unwrap_or(&text)),
        _ => return Ok(name.clone()),
    };
    short
        .map(|short| format_ident!("{short}", span = name.span()))
        .map_err(|message| Error::new_spanned(name, message))
}
