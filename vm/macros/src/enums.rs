//! `#[derive(UEnum)]`: an enum as a script's enum, with data or without.
//!
//! One without data is its discriminant. One with data is its variant's position, and then room for the fields of every
//! variant, with zero in those that are not in use.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Ident, Member, Result};

use crate::attributes::{Options, host_type, own_members};
use crate::values::{Conversions, Field, implement_each, own_shape, read_fields};

struct Entry<'a> {
    ident: &'a Ident,
    name: String,
    info: TokenStream,
    fields: Vec<Field<'a>>,
    skipped: Vec<Member>,
}

pub fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let variants = match &input.data {
        Data::Enum(data) if !data.variants.is_empty() => &data.variants,
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "`UEnum` is for an enum with at least one entry",
            ));
        }
    };
    let options = Options::of(&input.attrs, "uenum", &["instances"])?;
    let mut entries = Vec::new();
    for variant in variants {
        let options = Options::of(&variant.attrs, "uenum", &[])?;
        let name = options.type_name(&variant.ident);
        let (fields, skipped) = read_fields(&variant.fields)?;
        if let Some(field) = fields.iter().find(|field| field.options.has("hidden")) {
            return Err(Error::new_spanned(
                field.ty,
                "a pattern names every field of an entry: put a hidden one into a struct",
            ));
        }
        entries.push(Entry {
            ident: &variant.ident,
            info: options.info(&name),
            name,
            fields,
            skipped,
        });
    }
    let is_plain = variants.iter().all(|variant| variant.fields.is_empty());
    implement_each(input, &options, "uenum", |name| {
        Ok(conversions(&options, name, &entries, is_plain))
    })
}

impl Entry<'_> {
    fn locals(&self) -> Vec<Ident> {
        (0..self.fields.len()).map(|position| format_ident!("_field_{position}")).collect()
    }

    /// An arm that borrows its fields as those locals.
    fn arm(&self, body: &TokenStream) -> TokenStream {
        let ident = self.ident;
        let members = self.fields.iter().map(|field| &field.member);
        let locals = self.locals();
        quote!(Self::#ident { #(#members: #locals,)* .. } => { #body })
    }

    /// `each` applied to its fields and their locals.
    fn each(&self, each: impl Fn(&Field<'_>, &Ident) -> TokenStream) -> Vec<TokenStream> {
        self.fields.iter().zip(self.locals()).map(|(field, local)| each(field, &local)).collect()
    }

    fn construct(&self, value_of: impl Fn(&Field<'_>) -> TokenStream) -> TokenStream {
        let Self { ident, fields, skipped, .. } = self;
        let members = fields.iter().map(|field| &field.member);
        let values = fields.iter().map(value_of);
        quote!(Self::#ident { #(#members: #values,)* #(#skipped: ::core::default::Default::default(),)* })
    }

    fn value(&self) -> TokenStream {
        let name = &self.name;
        let fields = self.each(|field, local| {
            let name = &field.name;
            let value = field.value(local);
            quote!((::bpvm::Name::new(#name), #value?))
        });
        match fields[..] {
            [] => quote!(::bpvm::Value::Enum(::bpvm::Name::new(#name))),
            _ => {
                quote!(::bpvm::Value::Variant(::bpvm::Name::new(#name), ::std::vec![#(#fields),*]))
            }
        }
    }
}

/// The host types of the fields of these entries, in the order of their slots.
fn hosts(entries: &[Entry<'_>]) -> Vec<TokenStream> {
    entries.iter().flat_map(|entry| &entry.fields).map(|field| host_type(field.ty)).collect()
}

fn conversions(
    options: &Options,
    enum_name: &str,
    entries: &[Entry<'_>],
    is_plain: bool,
) -> Conversions {
    let number_of = |(position, Entry { ident, .. }): (i64, &Entry<'_>)| {
        if is_plain { quote!(Self::#ident as i64) } else { quote!(#position) }
    };
    let numbers: Vec<_> = (0..).zip(entries).map(number_of).collect();
    let all_hosts = hosts(entries);
    let scalar = quote!(::bpvm::__private::Footprint::SCALAR);
    let footprint = match all_hosts[..] {
        [] => scalar,
        _ => {
            quote!(::bpvm::__private::Footprint::of_struct(&[#scalar, #(#all_hosts::FOOTPRINT),*]))
        }
    };
    let [
        mut specs,
        mut writes,
        mut reads,
        mut values,
        mut traces,
        mut bytes,
        mut names,
        mut from_values,
    ] = [const { Vec::new() }; 8];
    for (position, (entry, number)) in entries.iter().zip(&numbers).enumerate() {
        let Entry { info, name, fields, .. } = entry;
        let field_specs = fields.iter().map(|field| field.spec(None));
        specs.push(quote!((#info, #number, ::std::vec![#(#field_specs),*])));
        let before = hosts(&entries[..position]);
        let after = hosts(&entries[position + 1..]);
        let own = entry.each(|field, local| field.write(local));
        writes.push(entry.arm(&quote! {
            ::bpvm::__private::Sink::bits(_sink, (#number) as u64);
            #(#before::write_zero(_sink)?;)* #(#own;)* #(#after::write_zero(_sink)?;)*
        }));
        let made = entry.construct(|field| field.read());
        reads.push(quote! {
            number if number == #number => {
                #(::bpvm::__private::Source::skip(_source, #before::FOOTPRINT);)*
                let made = #made;
                #(::bpvm::__private::Source::skip(_source, #after::FOOTPRINT);)*
                ::core::result::Result::Ok(made)
            }
        });
        values.push(entry.arm(&entry.value()));
        let own = hosts(std::slice::from_ref(entry));
        let references = entry.each(|field, local| field.as_host(local));
        traces.push(entry.arm(&quote!(#(#own::trace(#references, _visit);)*)));
        bytes.push(entry.arm(&quote!(0 #(+ #own::owned_bytes(#references))*)));
        let field_names = fields.iter().map(|field| &field.name);
        names.push(quote!((#name, &[#(#field_names),*])));
        let made = entry.construct(|field| {
            let name = &field.name;
            field.read_value(&quote!(::bpvm::__private::variant_field(value, #name)?))
        });
        from_values.push(quote!(#position => #made,));
    }
    let info = options.info(enum_name);
    let no_entry = format!("the number is no entry of `{enum_name}`");
    let shape = own_shape();
    let members = own_members();
    let items = quote! {
        #shape

        const FOOTPRINT: ::bpvm::__private::Footprint = #footprint;

        fn spec() -> ::bpvm::__private::TypeSpec {
            ::bpvm::__private::TypeSpec::Enum(::bpvm::__private::RustType::of::<Self>(), || {
                ::bpvm::__private::EnumSpec { info: #info, entries: ::std::vec![#(#specs),*], members: || #members }
            })
        }

        #[inline]
        fn to_script(&self, _sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            match self { #(#writes)* }
            ::core::result::Result::Ok(())
        }

        #[inline]
        fn from_script(_source: &mut impl ::bpvm::__private::Source) -> ::bpvm::Result<Self> {
            match ::bpvm::__private::Source::bits(_source) as i64 {
                #(#reads)*
                _ => ::core::result::Result::Err(::bpvm::Error::new(::bpvm::FaultKind::OutOfRange, #no_entry)),
            }
        }

        #[inline]
        fn write_zero(_sink: &mut impl ::bpvm::__private::Sink) -> ::bpvm::Result<()> {
            ::bpvm::__private::Sink::bits(_sink, 0);
            #(#all_hosts::write_zero(_sink)?;)*
            ::core::result::Result::Ok(())
        }

        fn to_value(&self) -> ::bpvm::Result<::bpvm::Value> {
            ::core::result::Result::Ok(match self { #(#values)* })
        }

        fn trace(&self, _visit: &mut dyn ::core::ops::FnMut(::bpvm::Obj)) {
            match self { #(#traces)* }
        }

        fn owned_bytes(&self) -> usize {
            match self { #(#bytes)* }
        }
    };
    let from_value = quote! {
        ::core::result::Result::Ok(match ::bpvm::__private::find_variant(value, #enum_name, &[#(#names),*])? {
            #(#from_values)*
            _ => ::core::unreachable!("the position is that of an entry"),
        })
    };
    Conversions { items, from_value }
}
