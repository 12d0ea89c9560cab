//! `#[derive(UContext)]`: a struct with borrows in it, which can be lent to natives.
//!
//! Only a type without lifetimes has an id, so the output names the struct with its lifetime replaced.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{DeriveInput, Error, GenericParam, Result, parse_quote};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    if input.generics.lifetimes().next().is_none() {
        return Err(Error::new_spanned(
            name,
            "it holds no borrows, and needs no derive: lend it with `with` or `with_mut`",
        ));
    }
    // Natives see it with one lifetime. Of two, the shorter could then be stored where the longer belongs.
    if let Some(second) = input.generics.lifetimes().nth(1) {
        return Err(Error::new_spanned(
            second,
            "a context has one lifetime: give all its borrows the same",
        ));
    }
    let with_lifetime = |lifetime: TokenStream| {
        let arguments = input.generics.params.iter().map(|parameter| match parameter {
            GenericParam::Lifetime(_) => lifetime.clone(),
            GenericParam::Type(parameter) => parameter.ident.to_token_stream(),
            GenericParam::Const(parameter) => parameter.ident.to_token_stream(),
        });
        quote!(#name<#(#arguments),*>)
    };
    let lasting = with_lifetime(quote!('static));
    let borrowing = with_lifetime(quote!('__borrow));
    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!('static));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::bpvm::UContext for #name #arguments #bounds {
            type Static = #lasting;
            type At<'__borrow> = #borrowing;
        }
    })
}
