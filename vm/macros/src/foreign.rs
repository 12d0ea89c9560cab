//! `#[derive(UForeign)]`: how a type from another crate crosses, said once on a wrapper.
//!
//! The wrapper gives the `impl` a type of the game's own, which the orphan rule asks for. It is also a host type itself,
//! for the places where Rust cannot infer how the foreign type crosses.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Result};

use crate::attributes::{Options, forbid_generics};
use crate::values::implement;

const USAGE: &str = "say how it crosses: `#[uforeign(as = HostType, to = …, from = …)]`, \
    or `#[uforeign(opaque, to = …, from = …)]` with a conversion to `u64` and back";

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    forbid_generics(&input.generics)?;
    let wrapper = &input.ident;
    let foreign = match &input.data {
        Data::Struct(syn::DataStruct { fields: Fields::Unnamed(fields), .. })
            if fields.unnamed.len() == 1 =>
        {
            &fields.unnamed[0].ty
        }
        _ => {
            return Err(Error::new_spanned(
                wrapper,
                "`UForeign` is for a wrapper such as `struct Id(other::Id);`",
            ));
        }
    };
    let options = Options::of(&input.attrs, "uforeign", &["opaque", "as", "to", "from"])?;
    let (Some(to), Some(from)) = (&options.to, &options.from) else {
        return Err(Error::new_spanned(wrapper, USAGE));
    };
    let name = options.type_name(wrapper);
    let (given, proxy, wrap, unwrap) = match (&options.proxy, options.has("opaque")) {
        (Some(proxy), false) => {
            (quote!(#proxy), quote!(#proxy), quote!(::core::convert::identity), quote!(proxy))
        }
        (None, true) => (
            quote!(u64),
            quote!(::bpvm::__private::OpaqueBits<#wrapper>),
            quote!(::bpvm::__private::OpaqueBits::new),
            quote!(proxy.0),
        ),
        _ => return Err(Error::new_spanned(wrapper, USAGE)),
    };
    // Through these, the types of a closure's parameters are inferred.
    let to = quote_spanned!(to.span()=> ::bpvm::__private::apply::<#foreign, _>(#to, ::core::clone::Clone::clone(self)));
    let from = quote_spanned!(from.span()=> ::bpvm::__private::apply::<#given, _>(#from, #unwrap));
    let info = options.info(&name);
    let opaque = options.has("opaque").then(|| quote_spanned! {foreign.span()=>
            #[automatically_derived]
            impl ::bpvm::__private::OpaqueWrapper for #wrapper {
                fn info() -> ::bpvm::__private::InfoSpec {
                    #info
                }

                fn describe(bits: u64) -> ::core::option::Option<::std::string::String> {
                    let proxy = ::bpvm::__private::OpaqueBits::new(bits);
                    let value = <#foreign as ::bpvm::__private::Foreign<Self>>::from_proxy(proxy).ok()?;
                    ::core::option::Option::Some(::std::format!("{:?}", value))
                }
            }
        });
    let host_type = implement(wrapper, crate::structs::transparent(foreign));
    Ok(quote! {
        #[automatically_derived]
        #[allow(clippy::useless_conversion)]
        unsafe impl ::bpvm::__private::Foreign<#wrapper> for #foreign {
            type Proxy = #proxy;

            #[inline(always)]
            fn to_proxy(&self) -> Self::Proxy {
                #wrap(::core::convert::Into::<#given>::into(#to))
            }

            #[inline(always)]
            fn from_proxy(proxy: Self::Proxy) -> ::bpvm::Result<Self> {
                ::bpvm::__private::Attempt::<Self>::or_fault(#from, #name)
            }
        }

        #opaque
        #host_type
    })
}
