//! `#[derive(UStruct)]` and `#[derive(UEnum)]`: conversions for value types.
//!
//! A struct converts field by field, through each field's own `HostType`, so the macro need not
//! know any field's type.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, Result};

use crate::attributes::{Options, field_spec, forbid_generics, host_type, own_members, register};

/// Implements `HostType` with these items, `FromValue` with this body, and `Register`.
fn host_type_impl(input: &DeriveInput, items: TokenStream, from_value: TokenStream) -> TokenStream {
    let name = &input.ident;
    let registration = register(
        name,
        quote!(::bpvm::__private::Item::Value(<Self as ::bpvm::HostType>::spec())),
        None,
    );
    quote! {
        #[automatically_derived]
        unsafe impl ::bpvm::HostType for #name {
            type Wide = u64;

            #[inline(always)]
            fn fits(shape: &::bpvm::__private::Shape) -> bool {
                shape.is::<Self>()
            }

            #items
        }

        #[automatically_derived]
        impl ::bpvm::__private::FromValue for #name {
            fn from_value(value: &::bpvm::Value) -> ::bpvm::Result<Self> {
                #from_value
            }
        }

        #registration
    }
}

pub fn derive_struct(input: &DeriveInput) -> Result<TokenStream> {
    forbid_generics(&input.generics)?;
    let fields = match &input.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "`UStruct` is for a struct with named fields",
            ));
        }
    };
    let options = Options::of(&input.attrs, "ustruct", &[])?;
    let struct_name = options.type_name(&input.ident);
    let info = options.info(&struct_name);

    let idents: Vec<_> = fields.iter().filter_map(|field| field.ident.as_ref()).collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let hosts: Vec<_> = types.iter().map(|ty| host_type(ty)).collect();
    let mut names = Vec::new();
    let mut specs = Vec::new();
    let [mut to_script, mut from_script, mut to_value, mut from_value, mut access] =
        [const { Vec::new() }; 5];
    for ((field, ident), host) in fields.iter().zip(&idents).zip(&hosts) {
        let options = Options::of(&field.attrs, "uproperty", &["transient", "hidden"])?;
        let name = options.member_name(&ident.to_string());
        let flags = options.flag_set(quote!(PropertyFlags), &["transient", "hidden"]);
        let ty = &field.ty;
        let conversion = |name: &str| {
            let plain = format_ident!("{name}");
            let hidden = format_ident!("hidden_{name}");
            if options.has("hidden") {
                quote!(::bpvm::__private::#hidden)
            } else {
                quote!(#host::#plain)
            }
        };
        let as_value = conversion("to_value");
        let default = quote!(#as_value(&_default.#ident));
        to_script.push(conversion("to_script"));
        from_script.push(conversion("from_script"));
        to_value.push(as_value);
        from_value.push(if options.has("hidden") {
            conversion("from_value")
        } else {
            quote!(::bpvm::Value::to::<#ty>)
        });
        access.push(options.access_of(ty));
        specs.push(field_spec(options.info(&name), quote!(#host::spec()), flags, Some(default)));
        names.push(name);
    }
    // A struct with no fields still fills a slot.
    let write_filler = idents.is_empty().then(|| quote!(::bpvm::__private::Sink::bits(_sink, 0);));
    let read_filler = idents.is_empty().then(|| quote!(::bpvm::__private::Source::bits(_source);));
    let members = own_members();
    let items = quote! {
        const FOOTPRINT: ::bpvm::__private::Footprint =
            ::bpvm::__private::Footprint::of_struct(&[#(#hosts::FOOTPRINT),*]);

        fn spec() -> ::bpvm::__private::TypeSpec {
            ::bpvm::__private::TypeSpec::Struct(::bpvm::__private::RustType::of::<Self>(), || {
                let _default = <Self as ::core::default::Default>::default();
                ::bpvm::__private::StructSpec { info: #info, fields: ::std::vec![#(#specs),*], is_vector: false, members: || #members }
            })
        }

        fn form() -> ::bpvm::__private::HostForm {
            ::bpvm::__private::HostForm::Struct(::std::vec![
                #((::core::mem::offset_of!(Self, #idents), #access)),*
            ])
        }

        #[inline]
        fn to_script(&self, _sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            #(#to_script(&self.#idents, _sink)?;)*
            #write_filler
            ::core::result::Result::Ok(())
        }

        #[inline]
        fn from_script(_source: &mut impl ::bpvm::__private::Source) -> ::bpvm::Result<Self> {
            #read_filler
            ::core::result::Result::Ok(Self { #(#idents: #from_script(_source)?),* })
        }

        fn to_value(&self) -> ::bpvm::Result<::bpvm::Value> {
            ::core::result::Result::Ok(::bpvm::Value::Struct(::std::vec![
                #((::bpvm::Name::new(#names), #to_value(&self.#idents)?)),*
            ]))
        }

        fn trace(&self, _visit: &mut dyn ::core::ops::FnMut(::bpvm::Obj)) {
            #(#hosts::trace(&self.#idents, _visit);)*
        }

        fn owned_bytes(&self) -> usize {
            0 #(+ #hosts::owned_bytes(&self.#idents))*
        }
    };
    let from_value = quote! {
        ::bpvm::__private::check_fields(value, #struct_name, &[#(#names),*])?;
        let mut _made = <Self as ::core::default::Default>::default();
        #(if let ::core::option::Option::Some(field) = value.field(#names) {
            _made.#idents = #from_value(field)?;
        })*
        ::core::result::Result::Ok(_made)
    };
    Ok(host_type_impl(input, items, from_value))
}

pub fn derive_enum(input: &DeriveInput) -> Result<TokenStream> {
    forbid_generics(&input.generics)?;
    let variants = match &input.data {
        Data::Enum(data) if !data.variants.is_empty() => &data.variants,
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "`UEnum` is for an enum with at least one entry",
            ));
        }
    };
    let options = Options::of(&input.attrs, "uenum", &[])?;
    let enum_name = options.type_name(&input.ident);
    let info = options.info(&enum_name);

    let idents: Vec<_> = variants.iter().map(|variant| &variant.ident).collect();
    let mut names = Vec::new();
    let mut infos = Vec::new();
    for variant in variants {
        if !matches!(variant.fields, Fields::Unit) {
            return Err(Error::new_spanned(
                &variant.fields,
                "the language's enum entries hold no data",
            ));
        }
        let options = Options::of(&variant.attrs, "uenum", &[])?;
        let name = options.type_name(&variant.ident);
        infos.push(options.info(&name));
        names.push(name);
    }
    let no_entry = format!("the number is no entry of `{enum_name}`");
    let members = own_members();
    let items = quote! {
        const FOOTPRINT: ::bpvm::__private::Footprint = ::bpvm::__private::Footprint::SCALAR;

        fn spec() -> ::bpvm::__private::TypeSpec {
            ::bpvm::__private::TypeSpec::Enum(::bpvm::__private::RustType::of::<Self>(), || {
                ::bpvm::__private::EnumSpec { info: #info, entries: ::std::vec![#((#infos, Self::#idents as i64)),*], members: || #members }
            })
        }

        #[inline]
        fn to_script(&self, sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            ::bpvm::__private::Sink::bits(sink, match self { #(Self::#idents => Self::#idents as i64 as u64),* });
            ::core::result::Result::Ok(())
        }

        #[inline]
        fn from_script(source: &mut impl ::bpvm::__private::Source) -> ::bpvm::Result<Self> {
            match ::bpvm::__private::Source::bits(source) as i64 {
                #(number if number == Self::#idents as i64 => ::core::result::Result::Ok(Self::#idents),)*
                _ => ::core::result::Result::Err(::bpvm::Error::new(::bpvm::FaultKind::OutOfRange, #no_entry)),
            }
        }

        fn to_value(&self) -> ::bpvm::Result<::bpvm::Value> {
            ::core::result::Result::Ok(::bpvm::Value::Enum(::bpvm::Name::new(match self { #(Self::#idents => #names),* })))
        }
    };
    let from_value = quote! {
        let position = ::bpvm::__private::find_enum_entry(value, #enum_name, &[#(#names),*])?;
        ::core::result::Result::Ok(::core::clone::Clone::clone(&[#(Self::#idents),*][position]))
    };
    Ok(host_type_impl(input, items, from_value))
}
