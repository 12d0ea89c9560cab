//! `#[cfg]` and `#[cfg_attr]` on the items of a `#[ufunctions]` block.
//!
//! The compiler leaves those for a macro to see, and only the compiler knows whether they hold. So
//! the block is written out for either case of its first condition, and the macro runs again on the
//! one that stays.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, ForeignItemFn, ImplItem, ItemImpl, Result};

use crate::attributes::is_named;

/// `None` if the block has no condition left.
pub fn split(options: &TokenStream, block: &ItemImpl) -> Result<Option<TokenStream>> {
    let mut first = None;
    for mut item in block.items.iter().cloned() {
        with_attributes(&mut item, |attributes| {
            first = first.take().or_else(|| attributes.iter().find_map(parts).map(|it| it.0));
        })?;
    }
    let Some(condition) = first else { return Ok(None) };
    let [yes, no] = [true, false].map(|holds| settled(block, &condition, holds));
    let yes = yes?;
    let no = no?;
    Ok(Some(quote! {
        #[cfg(#condition)]
        #[::bpvm::ufunctions(#options)]
        #yes

        #[cfg(not(#condition))]
        #[::bpvm::ufunctions(#options)]
        #no
    }))
}

/// Lends the attributes of a function or a constant. Those of other items are not ours to settle.
fn with_attributes(item: &mut ImplItem, change: impl FnOnce(&mut Vec<Attribute>)) -> Result<()> {
    match item {
        ImplItem::Fn(function) => change(&mut function.attrs),
        ImplItem::Const(constant) => change(&mut constant.attrs),
        ImplItem::Verbatim(tokens) => {
            let mut declared: ForeignItemFn = syn::parse2(tokens.clone())?;
            change(&mut declared.attrs);
            *tokens = declared.into_token_stream();
        }
        _ => {}
    }
    Ok(())
}

/// The condition of a `cfg` or a `cfg_attr`, and the attributes that follow it.
fn parts(attribute: &Attribute) -> Option<(TokenStream, Vec<TokenStream>)> {
    if !is_named(attribute, "cfg") && !is_named(attribute, "cfg_attr") {
        return None;
    }
    let tokens: Vec<_> = attribute.meta.require_list().ok()?.tokens.clone().into_iter().collect();
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ',');
    let mut parts = tokens.split(is_comma).filter(|part| !part.is_empty());
    let stream = |part: &[TokenTree]| part.iter().cloned().collect();
    Some((stream(parts.next()?), parts.map(stream).collect()))
}

/// The block as it is if the condition holds, or if it does not.
fn settled(block: &ItemImpl, condition: &TokenStream, holds: bool) -> Result<ItemImpl> {
    let mut block = block.clone();
    for mut item in std::mem::take(&mut block.items) {
        let mut stays = true;
        with_attributes(&mut item, |attributes| {
            for attribute in std::mem::take(attributes) {
                match parts(&attribute).filter(|it| it.0.to_string() == condition.to_string()) {
                    None => attributes.push(attribute),
                    Some((_, added)) if holds => {
                        attributes.extend(added.iter().map(|it| syn::parse_quote!(#[#it])));
                    }
                    Some(_) => stays &= !is_named(&attribute, "cfg"),
                }
            }
        })?;
        block.items.extend(stays.then_some(item));
    }
    Ok(block)
}
