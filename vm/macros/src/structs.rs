//! `#[derive(UStruct)]`: a struct as a script's struct, and a newtype as what it holds.
//!
//! The output also gives each field's offset, so that scripts can work on a property where it lies.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Fields, Member, Result, Type};

use crate::attributes::{Options, crosses, host, host_type, own_members, wide};
use crate::values::{Conversions, Field, implement_each, own_shape, read_fields};

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(
            &input.ident,
            "`UStruct` is for a struct: for an enum, derive `UEnum`",
        ));
    };
    let options = Options::of(&input.attrs, "ustruct", &["instances"])?;
    let (fields, skipped) = read_fields(&data.fields)?;
    implement_each(input, &options, "ustruct", |name| {
        Ok(match (&data.fields, &fields[..]) {
            (Fields::Unnamed(_), [only]) if skipped.is_empty() && !only.options.is_present => {
                transparent(only.ty)
            }
            _ => by_fields(&options, name, &fields, &skipped),
        })
    })
}

/// For a tuple struct with one field, of this type.
pub fn transparent(ty: &Type) -> Conversions {
    let crosses = crosses(ty);
    let host = host(ty);
    let inner = host_type(ty);
    let wide = wide("takes_float", ty);
    let wrap = quote!(|host| Self(#crosses::from_host(host)));
    let items = quote! {
        type Wide = #wide;
        const FOOTPRINT: ::bpvm::__private::Footprint = ::bpvm::__private::Footprint::converted::<#host>();
        const IS_NULLABLE: bool = #inner::IS_NULLABLE;

        #[inline(always)]
        fn fits(shape: &::bpvm::__private::Shape) -> bool {
            #inner::fits(shape)
        }

        fn spec() -> ::bpvm::__private::TypeSpec {
            #inner::spec()
        }

        fn form() -> ::bpvm::__private::HostForm {
            match ::core::mem::offset_of!(Self, 0) {
                0 => #inner::form(),
                _ => ::bpvm::__private::HostForm::Whole,
            }
        }

        #[inline(always)]
        fn to_script(&self, sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            #inner::to_script(#crosses::as_host(&self.0), sink)
        }

        #[inline(always)]
        fn from_script(source: &mut impl ::bpvm::__private::Source) -> ::bpvm::Result<Self> {
            #inner::from_script(source).map(#wrap)
        }

        #[inline(always)]
        fn from_script_or_none(
            source: &mut impl ::bpvm::__private::Source,
        ) -> ::bpvm::Result<::core::option::Option<Self>> {
            #inner::from_script_or_none(source).map(|found| found.map(#wrap))
        }

        #[inline(always)]
        fn write_zero(sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            #inner::write_zero(sink)
        }

        fn to_value(&self) -> ::bpvm::Result<::bpvm::Value> {
            #inner::to_value(#crosses::as_host(&self.0))
        }

        fn trace(&self, visit: &mut dyn ::core::ops::FnMut(::bpvm::Obj)) {
            #inner::trace(#crosses::as_host(&self.0), visit)
        }

        fn owned_bytes(&self) -> usize {
            #inner::owned_bytes(#crosses::as_host(&self.0))
        }
    };
    Conversions { items, from_value: quote!(value.to::<#host>().map(#wrap)) }
}

fn by_fields(
    options: &Options,
    struct_name: &str,
    fields: &[Field<'_>],
    skipped: &[Member],
) -> Conversions {
    let each = |write: &dyn Fn(&Field<'_>, TokenStream) -> TokenStream| -> Vec<_> {
        fields
            .iter()
            .map(|field| {
                let member = &field.member;
                write(field, quote!(&self.#member))
            })
            .collect()
    };
    let info = options.info(struct_name);
    let members: Vec<_> = fields.iter().map(|field| &field.member).collect();
    let names: Vec<_> = fields.iter().map(|field| &field.name).collect();
    let hosts = each(&|field, _| host_type(field.ty));
    let specs = each(&|field, _| {
        let member = &field.member;
        field.spec(Some(field.value(&quote!(&_default.#member))))
    });
    let accesses = each(&|field, _| field.options.access_of(field.ty));
    let writes = each(&|field, reference| field.write(&reference));
    let reads = each(&|field, _| field.read());
    let values = each(&|field, reference| field.value(&reference));
    let references = each(&|field, reference| field.as_host(&reference));
    let from_values = each(&|field, _| field.read_value(&quote!(field)));
    // A struct with no fields still fills a slot.
    let write_filler = fields.is_empty().then(|| quote!(::bpvm::__private::Sink::bits(_sink, 0);));
    let read_filler = fields.is_empty().then(|| quote!(::bpvm::__private::Source::bits(_source);));
    let (form, read) = match skipped {
        [] => (quote!(Struct), quote!(Self { #(#members: #reads),* })),
        _ => (
            quote!(PartialStruct),
            quote!({
                let mut _made = <Self as ::core::default::Default>::default();
                #(_made.#members = #reads;)*
                _made
            }),
        ),
    };
    let shape = own_shape();
    let own_members = own_members();
    let items = quote! {
        #shape

        const FOOTPRINT: ::bpvm::__private::Footprint =
            ::bpvm::__private::Footprint::of_struct(&[#(#hosts::FOOTPRINT),*]);

        fn spec() -> ::bpvm::__private::TypeSpec {
            ::bpvm::__private::TypeSpec::Struct(::bpvm::__private::RustType::of::<Self>(), || {
                let _default = <Self as ::core::default::Default>::default();
                ::bpvm::__private::StructSpec {
                    info: #info,
                    fields: ::std::vec![#(#specs),*],
                    is_vector: false,
                    describe: ::core::option::Option::None,
                    members: || #own_members,
                }
            })
        }

        fn form() -> ::bpvm::__private::HostForm {
            ::bpvm::__private::HostForm::#form(::std::vec![
                #((::core::mem::offset_of!(Self, #members), #accesses)),*
            ])
        }

        #[inline]
        fn to_script(&self, _sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            #(#writes;)*
            #write_filler
            ::core::result::Result::Ok(())
        }

        #[inline]
        fn from_script(_source: &mut impl ::bpvm::__private::Source) -> ::bpvm::Result<Self> {
            #read_filler
            ::core::result::Result::Ok(#read)
        }

        #[inline]
        fn write_zero(_sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            #(#hosts::write_zero(_sink)?;)*
            #write_filler
            ::core::result::Result::Ok(())
        }

        fn to_value(&self) -> ::bpvm::Result<::bpvm::Value> {
            ::core::result::Result::Ok(::bpvm::Value::Struct(::std::vec![#((::bpvm::Name::new(#names), #values?)),*]))
        }

        fn trace(&self, _visit: &mut dyn ::core::ops::FnMut(::bpvm::Obj)) {
            #(#hosts::trace(#references, _visit);)*
        }

        fn owned_bytes(&self) -> usize {
            0 #(+ #hosts::owned_bytes(#references))*
        }
    };
    let from_value = quote! {
        ::bpvm::__private::check_fields(value, #struct_name, &[#(#names),*])?;
        let mut _made = <Self as ::core::default::Default>::default();
        #(if let ::core::option::Option::Some(field) = value.field(#names) {
            _made.#members = #from_values;
        })*
        ::core::result::Result::Ok(_made)
    };
    Conversions { items, from_value }
}
