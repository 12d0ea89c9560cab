//! What the derives for value types share: their fields, their instances, and the `impl` blocks.
//!
//! A value converts field by field, through each field's own `HostType`, so no macro need know any field's type.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{
    DeriveInput, Error, Fields, GenericArgument, GenericParam, Member, PathArguments, Result, Type,
};

use crate::attributes::{Options, crosses, field_spec, host, host_type, register};

/// A field of a struct or of a variant that scripts have.
pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    /// What scripts call it.
    pub name: String,
    pub options: Options,
}

/// The fields that scripts have, and the members of those that are skipped.
pub fn read_fields(fields: &Fields) -> Result<(Vec<Field<'_>>, Vec<Member>)> {
    let mut kept = Vec::new();
    let mut skipped = Vec::new();
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let options = Options::of(&field.attrs, "uproperty", &["transient", "hidden", "skip"])?;
        let rust_name = match &field.ident {
            Some(ident) => ident.to_string(),
            None if fields.len() == 1 => "value".to_owned(),
            None => format!("value{}", position + 1),
        };
        if options.has("skip") {
            skipped.push(member);
        } else {
            kept.push(Field {
                member,
                ty: &field.ty,
                name: options.member_name(&rust_name),
                options,
            });
        }
    }
    Ok((kept, skipped))
}

impl Field<'_> {
    /// The function of this name, such as `to_script`, for its host type.
    fn conversion(&self, name: &str) -> TokenStream {
        let host = host(self.ty);
        let host_type = host_type(self.ty);
        let hidden = format_ident!("hidden_{name}");
        let plain = format_ident!("{name}");
        match name {
            _ if self.options.has("hidden") => quote!(::bpvm::__private::#hidden::<#host>),
            "from_value" => quote!(::bpvm::Value::to::<#host>),
            _ => quote!(#host_type::#plain),
        }
    }

    /// `reference` is an expression that borrows the field.
    pub fn as_host(&self, reference: &impl ToTokens) -> TokenStream {
        let crosses = crosses(self.ty);
        quote!(#crosses::as_host(#reference))
    }

    /// Writes it to `_sink`.
    pub fn write(&self, reference: &impl ToTokens) -> TokenStream {
        let write = self.conversion("to_script");
        let value = self.as_host(reference);
        quote!(#write(#value, _sink)?)
    }

    /// Reads it from `_source`.
    pub fn read(&self) -> TokenStream {
        let crosses = crosses(self.ty);
        let read = self.conversion("from_script");
        quote!(#crosses::from_host(#read(_source)?))
    }

    /// A `Result<Value>`.
    pub fn value(&self, reference: &impl ToTokens) -> TokenStream {
        let convert = self.conversion("to_value");
        let value = self.as_host(reference);
        quote!(#convert(#value))
    }

    /// Converts a `&Value` to it.
    pub fn read_value(&self, value: &TokenStream) -> TokenStream {
        let crosses = crosses(self.ty);
        let convert = self.conversion("from_value");
        quote!(#crosses::from_host(#convert(#value)?))
    }

    /// A `FieldSpec`.
    pub fn spec(&self, default: Option<TokenStream>) -> TokenStream {
        let host_type = host_type(self.ty);
        let flags = self.options.flag_set(quote!(PropertyFlags), &["transient", "hidden"]);
        field_spec(self.options.info(&self.name), quote!(#host_type::spec()), flags, default)
    }
}

/// What a derive has written for one type.
pub struct Conversions {
    /// The items of `HostType`.
    pub items: TokenStream,
    /// The body of `FromValue::from_value`.
    pub from_value: TokenStream,
}

/// The items of a struct or an enum that is a script type of its own.
pub fn own_shape() -> TokenStream {
    quote! {
        type Wide = u64;

        #[inline(always)]
        fn fits(shape: &::bpvm::__private::Shape) -> bool {
            shape.is::<Self>()
        }
    }
}

/// Implements `HostType`, `FromValue` and `Register`.
pub fn implement(
    ty: &impl ToTokens,
    Conversions { items, from_value }: Conversions,
) -> TokenStream {
    let registration = register(
        ty,
        quote!(::bpvm::__private::Item::Value(<Self as ::bpvm::HostType>::spec())),
        None,
    );
    quote! {
        #[automatically_derived]
        unsafe impl ::bpvm::HostType for #ty {
            #items
        }

        #[automatically_derived]
        impl ::bpvm::__private::FromValue for #ty {
            fn from_value(value: &::bpvm::Value) -> ::bpvm::Result<Self> {
                #from_value
            }
        }

        #registration
    }
}

/// The same for the type, or for each instance of a generic one. `convert` is given its name in scripts.
pub fn implement_each(
    input: &DeriveInput,
    options: &Options,
    attribute: &str,
    convert: impl Fn(&str) -> Result<Conversions>,
) -> Result<TokenStream> {
    let ident = &input.ident;
    if input.generics.params.is_empty() && options.instances.is_empty() {
        return Ok(implement(ident, convert(&options.type_name(ident))?));
    }
    if options.instances.is_empty() {
        let message = format!(
            "scripts have no generics: name each instance, as in `#[{attribute}(instances(Int{ident} = {ident}<i32>))]`"
        );
        return Err(Error::new_spanned(&input.generics, message));
    }
    let mut all = TokenStream::new();
    for (name, ty) in &options.instances {
        let arguments = match ty
            .path
            .segments
            .last()
            .filter(|last| last.ident == *ident)
            .map(|last| &last.arguments)
        {
            Some(PathArguments::AngleBracketed(list))
                if list.args.len() == input.generics.params.len() =>
            {
                &list.args
            }
            _ => {
                return Err(Error::new_spanned(
                    ty,
                    format!("expected `{ident}` with all of its arguments"),
                ));
            }
        };
        // The fields' types name the parameters, which these define in the block around the `impl`.
        let aliases = input
            .generics
            .params
            .iter()
            .zip(arguments)
            .map(|(parameter, argument)| alias(parameter, argument));
        let aliases = aliases.collect::<Result<Vec<_>>>()?;
        let implemented = implement(ty, convert(&name.to_string())?);
        all.extend(quote!(const _: () = { #(#aliases)* #implemented };));
    }
    Ok(all)
}

fn alias(parameter: &GenericParam, argument: &GenericArgument) -> Result<TokenStream> {
    match parameter {
        GenericParam::Type(syn::TypeParam { ident, .. }) => Ok(quote!(type #ident = #argument;)),
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
            Ok(quote!(const #ident: #ty = #argument;))
        }
        GenericParam::Lifetime(_) => Err(Error::new_spanned(
            parameter,
            "a script's value holds no borrows: lend it as a `#[context]` instead",
        )),
    }
}
