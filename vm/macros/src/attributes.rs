//! The options that all of the attributes share, and the code that all of the macros share.
//!
//! So a name, a doc comment or a category means the same on a class, a property and a function.

use heck::ToUpperCamelCase;
use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Attribute, Expr, Generics, Ident, LitStr, Meta, Path, Result};

/// What one attribute, such as `#[uproperty(read_only, category = "Combat")]`, says.
#[derive(Default)]
pub struct Options {
    pub is_present: bool,
    pub name: Option<String>,
    pub default: Option<Expr>,
    pub on_cancel: Option<Path>,
    /// For a foreign type: what it is converted to, and the two functions.
    pub proxy: Option<syn::Type>,
    pub to: Option<Expr>,
    pub from: Option<Expr>,
    pub implements: Vec<Path>,
    /// For a generic type, the name and the type of each instance.
    pub instances: Vec<(Ident, syn::TypePath)>,
    flags: Vec<String>,
    metadata: Vec<(String, String)>,
}

impl Options {
    /// How the VM reaches a field of this type that has these options.
    pub fn access_of(&self, ty: &syn::Type) -> TokenStream {
        let host = host(ty);
        if self.has("hidden") {
            quote!(::bpvm::__private::hidden_access_of::<#host>())
        } else {
            quote!(::bpvm::__private::access_of::<#host>())
        }
    }

    /// Reads the doc comments and the attribute called `name`, which may hold these options too.
    pub fn of(attributes: &[Attribute], name: &str, allowed: &[&str]) -> Result<Self> {
        let mut options = Self::default();
        options.metadata.extend(tooltip(attributes).map(|text| ("Tooltip".to_owned(), text)));
        for attribute in attributes.iter().filter(|attribute| is_named(attribute, name)) {
            options.is_present = true;
            if !matches!(attribute.meta, Meta::Path(_)) {
                attribute.parse_nested_meta(|option| options.read(&option, allowed))?;
            }
        }
        Ok(options)
    }

    /// Reads the options that an attribute macro was given.
    pub fn read_all(&mut self, tokens: TokenStream, allowed: &[&str]) -> Result<()> {
        syn::meta::parser(|option| self.read(&option, allowed)).parse2(tokens)
    }

    fn read(&mut self, option: &ParseNestedMeta<'_>, allowed: &[&str]) -> Result<()> {
        let text = |option: &ParseNestedMeta<'_>| {
            Ok::<_, syn::Error>(option.value()?.parse::<LitStr>()?.value())
        };
        let word = option.path.to_token_stream().to_string();
        match word.as_str() {
            "name" => {
                let name = text(option)?;
                if Ident::parse_any.parse_str(&name).is_err() {
                    return Err(option.error(format!("`{name}` cannot be a name in a script")));
                }
                self.name = Some(name);
            }
            "category" => self.metadata.push(("Category".to_owned(), text(option)?)),
            "meta" => option.parse_nested_meta(|entry| {
                self.metadata
                    .push((entry.path.require_ident()?.unraw().to_string(), text(&entry)?));
                Ok(())
            })?,
            _ if !allowed.contains(&word.as_str()) => {
                let known: Vec<_> = allowed
                    .iter()
                    .chain(&["name", "category", "meta"])
                    .map(|it| format!("`{it}`"))
                    .collect();
                return Err(option.error(format!(
                    "unknown option `{word}`; expected one of {}",
                    known.join(", ")
                )));
            }
            "replicated" => {
                self.flags.push(word);
                if option.input.peek(syn::token::Paren) {
                    option.parse_nested_meta(|it| self.read_replicated(&it))?;
                }
            }
            "replicates" | "replicates_movement" | "only_relevant_to_owner" => {
                self.metadata.push((word.to_upper_camel_case(), "true".to_owned()))
            }
            "net_cull_distance" | "net_update_rate" | "net_priority" => {
                self.metadata.push((word.to_upper_camel_case(), number(option)?))
            }
            "default" => self.default = Some(option.value()?.parse()?),
            "as" => self.proxy = Some(option.value()?.parse()?),
            "to" => self.to = Some(option.value()?.parse()?),
            "from" => self.from = Some(option.value()?.parse()?),
            "on_cancel" => self.on_cancel = Some(option.value()?.parse()?),
            "implements" => option.parse_nested_meta(|interface| {
                self.implements.push(interface.path);
                Ok(())
            })?,
            "instances" => option.parse_nested_meta(|instance| {
                self.instances
                    .push((instance.path.require_ident()?.clone(), instance.value()?.parse()?));
                Ok(())
            })?,
            _ => self.flags.push(word),
        }
        Ok(())
    }

    fn read_replicated(&mut self, option: &ParseNestedMeta<'_>) -> Result<()> {
        match option.path.to_token_stream().to_string().as_str() {
            "notify" => {
                let function =
                    option.value()?.parse::<Ident>()?.unraw().to_string().to_upper_camel_case();
                self.metadata.push(("ReplicatedNotify".to_owned(), function));
            }
            "precision" => self.metadata.push(("ReplicatedPrecision".to_owned(), number(option)?)),
            "to" => match option.value()?.parse::<Ident>()?.to_string().as_str() {
                "everyone" => {}
                audience @ ("owner" | "others" | "initial") => {
                    self.flags.push(format!("to_{audience}"))
                }
                _ => {
                    return Err(option.error("expected `everyone`, `owner`, `others` or `initial`"));
                }
            },
            _ => return Err(option.error("expected `notify`, `to` or `precision`")),
        }
        Ok(())
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|other| other == flag)
    }

    /// The name that scripts use for a field, function or parameter: `take_damage` is `TakeDamage`.
    pub fn member_name(&self, rust_name: &str) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| rust_name.trim_start_matches("r#").to_upper_camel_case())
    }

    /// The name that scripts use for a type or an enum's entry.
    pub fn type_name(&self, rust_name: &Ident) -> String {
        self.name.clone().unwrap_or_else(|| rust_name.unraw().to_string())
    }

    /// An `InfoSpec`.
    pub fn info(&self, name: &str) -> TokenStream {
        let entries = self.metadata.iter().map(|(key, value)| quote!((#key, #value)));
        quote!(::bpvm::__private::InfoSpec::new(#name, ::core::module_path!(), ::std::vec![#(#entries),*]))
    }

    /// The flags of type `ty` for those of these options that were given.
    pub fn flag_set(&self, ty: TokenStream, options: &[&str]) -> TokenStream {
        let given = options.iter().filter(|option| self.has(option));
        let constants = given.map(|option| quote::format_ident!("{}", option.to_uppercase()));
        quote!(::bpvm::#ty::empty() #(| ::bpvm::#ty::#constants)*)
    }
}

/// The digits of an option's number.
fn number(option: &ParseNestedMeta<'_>) -> Result<String> {
    match option.value()?.parse()? {
        syn::Lit::Float(number) => Ok(number.base10_digits().to_owned()),
        syn::Lit::Int(number) => Ok(number.base10_digits().to_owned()),
        _ => Err(option.error("expected a number")),
    }
}

/// Whether the attribute is `name`, by any path.
pub fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

fn tooltip(attributes: &[Attribute]) -> Option<String> {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let texts = docs.filter_map(|doc| {
        syn::parse2::<LitStr>(doc.meta.require_name_value().ok()?.value.to_token_stream()).ok()
    });
    let lines: Vec<_> = texts.map(|text| text.value()).collect();
    let lines: Vec<_> =
        lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end()).collect();
    Some(lines.join("\n").trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn forbid_generics(generics: &Generics) -> Result<()> {
    if generics.params.is_empty() {
        return Ok(());
    }
    Err(syn::Error::new_spanned(
        generics,
        "scripts have no generics: what they use needs concrete types",
    ))
}

/// A `FieldSpec`.
pub fn field_spec(
    info: TokenStream,
    spec: TokenStream,
    flags: TokenStream,
    default: Option<TokenStream>,
) -> TokenStream {
    let default = match default {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    };
    quote!(::bpvm::__private::FieldSpec { info: #info, spec: #spec, flags: #flags, default: #default })
}

/// `<T as Crosses<_>>`, such that an unsupported type is reported where it is written. It can stand only in an expression.
pub fn crosses(ty: &syn::Type) -> TokenStream {
    quote::quote_spanned!(syn::spanned::Spanned::span(ty)=> <#ty as ::bpvm::__private::Crosses<_>>)
}

/// The host type that a type is seen as: itself, unless it is foreign.
pub fn host(ty: &syn::Type) -> TokenStream {
    let crosses = crosses(ty);
    quote::quote_spanned!(syn::spanned::Spanned::span(ty)=> #crosses::Host)
}

/// That host type, `as HostType`.
pub fn host_type(ty: &syn::Type) -> TokenStream {
    let host = host(ty);
    quote::quote_spanned!(syn::spanned::Spanned::span(ty)=> <#host as ::bpvm::HostType>)
}

/// As [`crosses`], for what a native takes by shared reference.
pub fn crosses_borrowed(ty: &syn::Type) -> TokenStream {
    quote::quote_spanned!(syn::spanned::Spanned::span(ty)=> <#ty as ::bpvm::__private::CrossesBorrowed<_>>)
}

/// The type in which a value travels, for a signature. `question` is one of the functions such as `takes_float`.
pub fn wide(question: &str, ty: &syn::Type) -> TokenStream {
    let span = syn::spanned::Spanned::span(ty);
    let question = Ident::new(question, span);
    quote::quote_spanned!(span=> ::bpvm::__private::WideIf<{ ::bpvm::__private::#question::<#ty, _>() }>)
}

/// The tokens, with each that `replacement` has another for replaced.
pub fn replace(
    tokens: TokenStream,
    replacement: &dyn Fn(&TokenTree) -> Option<TokenStream>,
) -> TokenStream {
    let each = |token: TokenTree| match token {
        TokenTree::Group(group) => {
            Group::new(group.delimiter(), replace(group.stream(), replacement)).to_token_stream()
        }
        other => replacement(&other).unwrap_or_else(|| other.into()),
    };
    tokens.into_iter().flat_map(each).collect()
}

/// Implements `Register` for a type, and lists it among the program's declarations.
pub fn register(
    ty: &impl ToTokens,
    item: TokenStream,
    members: Option<TokenStream>,
) -> TokenStream {
    let members = members.unwrap_or_else(own_members);
    quote! {
        #[automatically_derived]
        unsafe impl ::bpvm::Register for #ty {
            fn registration() -> ::bpvm::__private::Registration {
                ::bpvm::__private::Registration {
                    rust_type: ::bpvm::__private::RustType::of::<Self>(),
                    item: #item,
                    members: #members,
                }
            }
        }

        ::bpvm::__private::inventory::submit! {
            ::bpvm::__private::Declared {
                module_path: ::core::module_path!(),
                registration: <#ty as ::bpvm::Register>::registration,
            }
        }
    }
}

/// An expression for what the `#[ufunctions]` blocks of `Self` declare.
pub fn own_members() -> TokenStream {
    quote!(::bpvm::__private::Members::of::<Self>())
}
