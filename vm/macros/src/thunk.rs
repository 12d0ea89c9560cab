//! A native's exec thunk, and its direct entry for machine code.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use crate::signature::{Input, Parameter, Passing, Signature, is_scalar_result};

/// The associated functions that lead to `callee`, and a `NativeBody` that names them.
pub fn entries(
    name: &Ident,
    callee: &TokenStream,
    signature: &Signature,
    on_cancel: Option<&syn::Path>,
) -> (TokenStream, TokenStream) {
    let (thunk_name, direct_name) =
        (format_ident!("__bpvm_thunk_{name}"), format_ident!("__bpvm_direct_{name}"));
    let mut functions = thunk(&thunk_name, callee, signature);
    let is_direct = is_scalar_result(&signature.output)
        && signature.inputs.iter().all(|input| match input {
            Input::Parameter(parameter) => parameter.is_scalar(),
            other => matches!(other, Input::Struct { .. } | Input::Context { .. }),
        });
    let direct = if is_direct {
        functions.extend(direct(&direct_name, callee, signature));
        quote!(::core::option::Option::Some((Self::#direct_name as *const ()).expose_provenance()))
    } else {
        quote!(::core::option::Option::None)
    };
    let on_cancel = match on_cancel.zip(signature.token()) {
        Some((path, token)) => quote_spanned! {path.span()=>
            ::core::option::Option::Some(|runtime, key| {
                ::bpvm::__private::NativeResult::into_output(#path(runtime, <#token>::from_key(key)))
            })
        },
        None => quote!(::core::option::Option::None),
    };
    let fields = quote!(thunk: Self::#thunk_name, direct: #direct, on_cancel: #on_cancel);
    (functions, quote!(::bpvm::__private::NativeBody { #fields }))
}

fn local(index: usize) -> Ident {
    format_ident!("__argument_{index}")
}

/// The call itself, which takes its borrows from `__borrows` and its arguments from locals.
fn call(callee: &TokenStream, signature: &Signature) -> TokenStream {
    let mut index = 0;
    let arguments = signature.inputs.iter().map(|input| match input {
        Input::Struct { is_mutable: false } => quote!(__borrows.shared::<Self>()?),
        Input::Struct { is_mutable: true } => quote!(__borrows.exclusive::<Self>()?),
        Input::Handle => quote!(__this),
        Input::Runtime => quote!(__frame.runtime()),
        Input::Token(_) => quote!(__token),
        Input::Context { .. } => quote!(__context),
        Input::Parameter(parameter) => {
            let (local, ty) = (local(index), &parameter.ty);
            index += 1;
            match parameter.passing {
                Passing::Owned => quote!(#local),
                Passing::Borrowed => quote!(::core::borrow::Borrow::<#ty>::borrow(&#local)),
                Passing::WrittenBack => quote!(&mut #local),
            }
        }
    });
    let context = signature.inputs.iter().find_map(|input| match input {
        Input::Context { ty } => Some(quote!(let __context = __borrows.context::<#ty>()?;)),
        _ => None,
    });
    let into_output =
        quote_spanned!(signature.output.span()=> ::bpvm::__private::NativeResult::into_output);
    quote!({
        #context
        #into_output(#callee(#(#arguments),*))
    })
}

fn thunk(name: &Ident, callee: &TokenStream, signature: &Signature) -> TokenStream {
    let read = |(index, Parameter { ty, passing, .. }): (usize, &Parameter)| {
        let local = local(index);
        match passing {
            Passing::Owned => quote!(let #local = __frame.argument::<#ty>(#index)?;),
            Passing::Borrowed => {
                quote!(let #local = <#ty as ::bpvm::__private::Borrowed>::hold(__frame, #index)?;)
            }
            Passing::WrittenBack => quote!(let mut #local = __frame.argument::<#ty>(#index)?;),
        }
    };
    let reads = signature.parameters().enumerate().map(read);
    let written = signature
        .parameters()
        .enumerate()
        .filter(|(_, parameter)| parameter.passing == Passing::WrittenBack);
    let (indices, locals): (Vec<_>, Vec<_>) =
        written.map(|(index, _)| (index, local(index))).unzip();
    let has = |wanted: fn(&Input) -> bool| signature.inputs.iter().any(wanted);
    let this = has(|input| matches!(input, Input::Handle))
        .then(|| quote!(let __this = __frame.object::<Self>()?;));
    let borrows = has(|input| matches!(input, Input::Struct { .. } | Input::Context { .. }))
        .then(|| quote!(let mut __borrows = __frame.borrows();));
    let token = signature.token().map(|ty| quote!(let __token = <#ty>::from_key(__frame.wait());));
    // A latent native gives its result through the token, so what it returns has to be `()`.
    let give = match token {
        Some(_) => quote_spanned!(signature.output.span()=> <() as ::bpvm::Outcome>::give),
        None => quote!(::bpvm::Outcome::give),
    };
    let call = call(callee, signature);
    quote! {
        #[allow(unused_mut, non_snake_case)]
        fn #name(__frame: &mut ::bpvm::__private::FFrame<'_>) -> ::bpvm::Result<()> {
            #token
            #(#reads)*
            #this
            #borrows
            let __result = #call;
            // Also after an error, as a script function's changes to a `ref` stay after a fault.
            #(__frame.write_back(#indices, &#locals)?;)*
            #give(__result?, __frame)
        }
    }
}

fn direct(name: &Ident, callee: &TokenStream, signature: &Signature) -> TokenStream {
    let locals: Vec<_> = (0..signature.parameters().count()).map(local).collect();
    let (types, names): (Vec<_>, Vec<_>) =
        signature.parameters().map(|it| (&it.ty, &it.name)).unzip();
    let (call, result) = (call(callee, signature), signature.result());
    quote! {
        #[allow(unused_mut, non_snake_case, clippy::too_many_arguments)]
        unsafe extern "C" fn #name(
            __machine: &mut ::bpvm::__private::Machine,
            __object: u64,
            #(#locals: <#types as ::bpvm::__private::Direct>::Wide),*
        ) -> <#result as ::bpvm::__private::Direct>::Wide {
            let __native = |mut __borrows: ::bpvm::__private::Borrows<'_>| {
                #(let #locals = <#types as ::bpvm::__private::Direct>::from_wide(#locals)
                    .map_err(|error| ::bpvm::__private::about_argument(error, #names))?;)*
                #call
            };
            unsafe { ::bpvm::__private::call_directly(__machine, __object, __native) }
        }
    }
}
