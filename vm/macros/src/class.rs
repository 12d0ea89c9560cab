//! `#[derive(UClass)]`: reflection data for a struct that is a class of objects.
//!
//! Scripts reach its fields by their offsets, so the output also makes the Rust compiler check that
//! the parent comes first.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, Result};

use crate::attributes::{Options, field_spec, forbid_generics, host_type, is_named, register};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let class = &input.ident;
    forbid_generics(&input.generics)?;
    let fields = match &input.data {
        Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => &data.fields,
        _ => {
            return Err(Error::new_spanned(
                class,
                "a class is a struct with named fields, or a unit struct",
            ));
        }
    };
    let options = Options::of(
        &input.attrs,
        "uclass",
        &[
            "abstract",
            "interface",
            "spawned",
            "hidden",
            "implements",
            "replicates",
            "replicates_movement",
            "only_relevant_to_owner",
            "net_cull_distance",
            "net_update_rate",
            "net_priority",
        ],
    )?;
    if options.has("interface") && (!fields.is_empty() || !options.implements.is_empty()) {
        return Err(Error::new_spanned(
            class,
            "an interface has no fields, no parent and no interfaces",
        ));
    }

    let parent_field = parent_field(fields)?;
    let parent = parent_field.map_or(quote!(::bpvm::Object), |field| field.ty.to_token_stream());
    let parent_is_first = parent_field.map(|field| {
        let name = &field.ident;
        quote_spanned! {field.span()=>
            const _: () = ::core::assert!(
                ::core::mem::offset_of!(#class, #name) == 0,
                "the `#[uparent]` field must be at offset 0: put it first, and add `#[repr(C)]`",
            );
        }
    });
    let properties = fields
        .iter()
        .filter_map(|field| property(field).transpose())
        .collect::<Result<Vec<_>>>()?;
    let usual = crate::stored::treatment(&input.attrs)?;
    let unreflected =
        fields.iter().filter_map(|it| crate::stored::unreflected(it, usual.as_ref()).transpose());
    let unreflected = unreflected.collect::<Result<Vec<_>>>()?;
    let field_names = fields.iter().map(|field| &field.ident);
    let info = options.info(&options.type_name(class));
    let interfaces = &options.implements;
    let flags =
        options.flag_set(quote!(ClassFlags), &["abstract", "interface", "spawned", "hidden"]);
    let item = quote! {
        ::bpvm::__private::Item::Class(::bpvm::__private::ClassSpec {
            info: #info,
            flags: #flags,
            parent: ::core::option::Option::Some(::bpvm::__private::RustType::of::<#parent>()),
            interfaces: ::std::vec![#(::bpvm::__private::RustType::of::<#interfaces>()),*],
            instance: ::bpvm::__private::NativeInstance::of::<Self>(),
            properties: ::std::vec![#(#properties),*],
            unreflected: ::std::vec![#(#unreflected),*],
        })
    };
    let registration = register(class, item, None);
    let is_interface = options.has("interface");
    Ok(quote! {
        #parent_is_first
        // A packed struct's fields cannot be borrowed, and neither could they be used in place.
        const _: fn(&#class) = |_class| { #(let _ = &_class.#field_names;)* };

        #[automatically_derived]
        unsafe impl ::bpvm::NativeClass for #class {
            const DEPTH: usize = <#parent as ::bpvm::NativeClass>::DEPTH + 1;
            const IS_INTERFACE: bool = #is_interface;
        }

        impl ::bpvm::Extends<#class> for #class {}
        impl<Ancestor> ::bpvm::Extends<Ancestor> for #class where #parent: ::bpvm::Extends<Ancestor> {}
        #(impl ::bpvm::Extends<#interfaces> for #class {})*

        #registration
    })
}

fn parent_field(fields: &Fields) -> Result<Option<&Field>> {
    let has = |field: &Field, name| field.attrs.iter().any(|attribute| is_named(attribute, name));
    let mut parents = fields.iter().filter(|field| has(field, "uparent"));
    match (parents.next(), parents.next()) {
        (_, Some(second)) => {
            Err(Error::new_spanned(&second.ident, "a class has only one `#[uparent]`"))
        }
        (Some(parent), _) if has(parent, "uproperty") => Err(Error::new_spanned(
            &parent.ident,
            "the parent's properties are inherited: remove `#[uproperty]`",
        )),
        (parent, None) => Ok(parent),
    }
}

fn property(field: &Field) -> Result<Option<TokenStream>> {
    const FLAGS: &[&str] = &["read_only", "transient", "hidden", "config", "replicated"];
    let options = Options::of(&field.attrs, "uproperty", FLAGS)?;
    let Some(name) = field.ident.as_ref().filter(|_| options.is_present) else { return Ok(None) };
    let ty = &field.ty;
    let host_type = host_type(&field.ty);
    let info = options.info(&options.member_name(&name.to_string()));
    let spec = field_spec(
        info,
        quote!(#host_type::spec()),
        options.flag_set(
            quote!(PropertyFlags),
            &[FLAGS, &["to_owner", "to_others", "to_initial"]].concat(),
        ),
        None,
    );
    let access = options.access_of(ty);
    Ok(Some(quote!((#spec, ::core::mem::offset_of!(Self, #name), #access))))
}
