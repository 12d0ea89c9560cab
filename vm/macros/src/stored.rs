//! `#[derive(Stored)]`, and `#[ustate(…)]` on a class and its fields.
//!
//! Reflection cannot see a field that is no property, so this is how a snapshot gets at it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, Ident, Result, parse_quote};

use crate::attributes::is_named;

/// The word in a `#[ustate(…)]` among these attributes.
pub fn treatment(attributes: &[Attribute]) -> Result<Option<Ident>> {
    let Some(attribute) = attributes.iter().find(|it| is_named(it, "ustate")) else {
        return Ok(None);
    };
    let word = attribute
        .parse_args::<Ident>()
        .ok()
        .filter(|it| it == "stored" || it == "cloned" || it == "kept");
    word.map(Some).ok_or_else(|| {
        Error::new_spanned(
            attribute,
            "expected `#[ustate(stored)]`, `#[ustate(cloned)]` or `#[ustate(kept)]`",
        )
    })
}

/// An `Unreflected`, unless the field is the parent or a property.
pub fn unreflected(field: &Field, usual: Option<&Ident>) -> Result<Option<TokenStream>> {
    let own = treatment(&field.attrs)?;
    if field.attrs.iter().any(|it| is_named(it, "uparent") || is_named(it, "uproperty")) {
        let refuse = |word| {
            Err(Error::new_spanned(word, "a snapshot holds this field anyway: remove `#[ustate]`"))
        };
        return own.map_or(Ok(None), refuse);
    }
    let name = &field.ident;
    let ty = &field.ty;
    let treatment = match own.as_ref().or(usual) {
        None => quote!(::bpvm::__private::Treatment::Undeclared),
        Some(word) if word == "kept" => quote!(::bpvm::__private::Treatment::Kept),
        Some(word) => quote_spanned!(ty.span()=> ::bpvm::__private::Treatment::#word::<#ty>()),
    };
    Ok(Some(quote! {
        (
            ::core::stringify!(#name),
            ::core::mem::offset_of!(Self, #name),
            ::core::mem::size_of::<#ty>(),
            #treatment,
        )
    }))
}

/// An arm that stores a struct or a variant, and an arm that revives it.
fn arms(path: TokenStream, index: Option<usize>, fields: &Fields) -> [TokenStream; 2] {
    let members: Vec<_> = fields.members().collect();
    let bindings: Vec<_> =
        (0..members.len()).map(|index| format_ident!("_field_{index}")).collect();
    let types: Vec<_> = fields
        .iter()
        .map(|it| &it.ty)
        .map(|ty| quote_spanned!(ty.span()=> <#ty as ::bpvm::Stored>))
        .collect();
    let mark = index.map(|index| quote!(_encoder.variant(#index);));
    let index = index.unwrap_or(0);
    [
        quote!(#path { #(#members: #bindings),* } => { #mark #(#types::store(#bindings, _encoder);)* }),
        quote!(#index => #path { #(#members: #types::revive(_decoder)?),* },),
    ]
}

/// For an enum, the methods that take a variant with no fields for its number.
fn as_numbers(data: &Data) -> Option<TokenStream> {
    let Data::Enum(data) = data else { return None };
    let bare = (0_u64..).zip(&data.variants).filter(|(_, variant)| variant.fields.is_empty());
    let (numbers, names): (Vec<_>, Vec<_>) = bare.map(|(number, it)| (number, &it.ident)).unzip();
    (!names.is_empty()).then(|| {
        quote! {
            #[inline(always)]
            #[allow(unreachable_patterns)]
            fn to_number(&self) -> ::core::option::Option<u64> {
                match self {
                    #(Self::#names {} => ::core::option::Option::Some(#numbers),)*
                    _ => ::core::option::Option::None,
                }
            }

            #[inline(always)]
            fn from_number(_number: u64) -> ::core::option::Option<Self> {
                match _number {
                    #(#numbers => ::core::option::Option::Some(Self::#names {}),)*
                    _ => ::core::option::Option::None,
                }
            }
        }
    })
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let (all, count) = match &input.data {
        Data::Struct(data) if !data.fields.is_empty() => {
            (vec![arms(quote!(Self), None, &data.fields)], None)
        }
        // Everything takes at least a byte.
        Data::Struct(data) => (vec![arms(quote!(Self), Some(0), &data.fields)], Some(1)),
        Data::Enum(data) if !data.variants.is_empty() => {
            let variants = data.variants.iter().enumerate().map(|(index, variant)| {
                let name = &variant.ident;
                arms(quote!(Self::#name), Some(index), &variant.fields)
            });
            (variants.collect(), Some(data.variants.len()))
        }
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "`Stored` is for a struct, or an enum with variants",
            ));
        }
    };
    let store = all.iter().map(|it| &it[0]);
    let revive = all.iter().map(|it| &it[1]);
    let index = count.map_or(quote!(0usize), |count| quote!(_decoder.variant(#count)?));
    let name = &input.ident;
    let mut generics = input.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::bpvm::Stored));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let as_numbers = as_numbers(&input.data);
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::bpvm::Stored for #name #arguments #bounds {
            #[inline]
            fn store(&self, _encoder: &mut ::bpvm::__private::Encoder<'_>) {
                match self { #(#store)* }
            }

            #[inline]
            fn revive(_decoder: &mut ::bpvm::__private::Decoder<'_>) -> ::bpvm::Result<Self> {
                ::core::result::Result::Ok(match #index {
                    #(#revive)*
                    _ => ::core::unreachable!("the decoder has checked the variant"),
                })
            }

            #as_numbers
        }
    })
}
