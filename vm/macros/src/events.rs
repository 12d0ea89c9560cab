//! The trait through which Rust calls a class's events and broadcasts its dispatchers.
//!
//! It is a trait because its methods are called on `Obj<T>`, which is not the game's own type.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, Result, Type};

use crate::attributes::{crosses, crosses_borrowed, replace};
use crate::signature::{Passing, Signature};

/// One method of the trait.
pub struct Caller {
    declaration: TokenStream,
    body: TokenStream,
}

impl Caller {
    /// `name` is what scripts call the event or dispatcher.
    pub fn new(
        class: &Type,
        ident: &Ident,
        name: &str,
        docs: &[Attribute],
        signature: &Signature,
        broadcasts: bool,
    ) -> Self {
        let mut idents = Vec::new();
        let mut passed = Vec::new();
        let mut markers = Vec::new();
        for parameter in signature.parameters() {
            let ident = &parameter.ident;
            let ty = &parameter.ty;
            let is_unsized =
                matches!(ty, Type::Slice(_)) || ty.to_token_stream().to_string() == "str";
            let crosses = crosses(ty);
            let borrowed = crosses_borrowed(ty);
            let (taken, marker, argument) = match parameter.passing {
                Passing::Owned => {
                    (quote!(#ty), quote!(#crosses::Host), quote!(#crosses::into_host(#ident)))
                }
                Passing::Borrowed if is_unsized => (
                    quote!(&#ty),
                    quote!(&#borrowed::Host),
                    quote!(#borrowed::borrow_as_host(#ident)),
                ),
                Passing::Borrowed => (
                    quote!(&#ty),
                    quote!(#crosses::Host),
                    quote!(::core::clone::Clone::clone(#crosses::as_host(#ident))),
                ),
                Passing::WrittenBack => (
                    quote!(&mut #ty),
                    quote!(::bpvm::Ref<#crosses::Host>),
                    quote!(#crosses::as_host_mut(#ident)),
                ),
            };
            idents.push(quote!(#ident: #taken));
            markers.push(marker);
            passed.push(argument);
        }
        // The script gets an owned value, so no lifetime in the native's result matters here.
        let result = plain_result(&signature.output).unwrap_or_else(|| {
            let output = &signature.output;
            quote_spanned!(output.span()=> <#output as ::bpvm::__private::NativeResult>::Output)
        });
        let result = replace(result, &|token| (token.to_string() == "&").then(|| quote!(&'static)));
        let arguments = quote!((#(#markers,)*));
        let (ident, member) = if broadcasts {
            (format_ident!("broadcast_{ident}"), quote!(NativeDispatcher<Self, #arguments>))
        } else {
            (ident.clone(), quote!(NativeEvent<Self, #arguments, #result>))
        };
        let docs = docs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        // Hygienic, so that a parameter may have this name too.
        let runtime = Ident::new("runtime", Span::mixed_site());
        let declaration = quote! {
            #(#docs)*
            fn #ident(self, #runtime: &mut ::bpvm::Runtime, #(#idents),*) -> ::bpvm::Result<#result>
        };
        // The VM remembers what it has found by this static's address.
        let body = quote! {
            static __NAME: ::bpvm::__private::MemberName = ::bpvm::__private::MemberName(#name);
            unsafe { <::bpvm::__private::#member>::call(&__NAME, #runtime, self.untyped(), (#(#passed,)*)) }
        };
        // Inside the trait, `Self` is the handle.
        let as_class = |tokens| {
            replace(tokens, &|token| (token.to_string() == "Self").then(|| class.to_token_stream()))
        };
        Self { declaration: as_class(declaration), body: as_class(body) }
    }
}

/// What the script gets, where the spelling alone tells. It reads better in the trait's docs.
fn plain_result(output: &Type) -> Option<TokenStream> {
    const SAME: &[&str] =
        &["()", "bool", "i32", "i64", "u32", "u64", "usize", "f32", "f64", "String"];
    let text = output.to_token_stream().to_string().replace(' ', "");
    let inner = text.strip_prefix("Result<").and_then(|it| it.strip_suffix('>')).unwrap_or(&text);
    SAME.contains(&inner).then(|| inner.parse().ok())?
}

/// `TurretEvents`, for handles to a `Turret` or any native child of it.
pub fn events_trait(class: &Type, name: Option<Ident>, callers: &[Caller]) -> Result<TokenStream> {
    if callers.is_empty() {
        return Ok(TokenStream::new());
    }
    let class_name = if let Type::Path(path) = class { path.path.segments.last() } else { None };
    let class_name =
        &class_name.ok_or_else(|| Error::new_spanned(class, "expected a class's name"))?.ident;
    let name = name.unwrap_or_else(|| format_ident!("{class_name}Events"));
    let doc = format!(
        "Calls the events of `{class_name}`, as its children override them, and broadcasts its dispatchers."
    );
    let declarations: Vec<_> = callers.iter().map(|caller| &caller.declaration).collect();
    let bodies = callers.iter().map(|caller| &caller.body);
    Ok(quote! {
        #[doc = #doc]
        #[allow(dead_code, missing_docs, private_interfaces, unreachable_pub, clippy::too_many_arguments)]
        pub trait #name: ::bpvm::__private::Sealed {
            #(#declarations;)*
        }

        #[allow(private_interfaces, clippy::clone_on_copy)]
        impl<__Class: ::bpvm::Extends<#class>> #name for ::bpvm::Obj<__Class> {
            #(#[inline] #declarations { #bodies })*
        }
    })
}
