//! A native's direct entry, and the exec thunk that calls it from a buffer.
//!
//! A macro sees only how types are spelled. So all that depends on a type, such as how many slots
//! it fills, is a constant expression that the Rust compiler works out.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use crate::attributes::host_type;
use crate::signature::{Input, Parameter, Passing, Signature};

/// A parameter that the script passes, as the two entries handle it.
struct Argument<'a> {
    parameter: &'a Parameter,
    /// What the direct entry is given, and its type.
    wide: Ident,
    wide_type: TokenStream,
    /// The Rust value that is made of that.
    local: Ident,
    footprint: TokenStream,
    /// How many slots the parameters before it fill.
    offset: TokenStream,
}

/// Both entries of one native.
struct Entries<'a> {
    signature: &'a Signature,
    arguments: Vec<Argument<'a>>,
    /// How many slots all the parameters fill.
    slots: TokenStream,
    /// What the direct entry gives. A latent native gives its result through its token instead.
    result: TokenStream,
}

/// The associated functions that lead to `callee`, and a `NativeBody` that names them.
pub fn entries(
    name: &Ident,
    callee: &TokenStream,
    signature: &Signature,
    on_cancel: Option<&syn::Path>,
) -> (TokenStream, TokenStream) {
    let thunk_name = format_ident!("__bpvm_thunk_{name}");
    let direct_name = format_ident!("__bpvm_direct_{name}");
    let entries = Entries::new(signature);
    let mut functions = entries.direct(&direct_name, callee);
    functions.extend(entries.thunk(&thunk_name, &direct_name));
    let on_cancel = match on_cancel.zip(signature.token()) {
        Some((path, token)) => quote_spanned! {path.span()=>
            ::core::option::Option::Some(|runtime, key| {
                ::bpvm::__private::NativeResult::hold(#path(runtime, <#token>::from_key(key)))
            })
        },
        None => quote!(::core::option::Option::None),
    };
    let reach = entries.reach();
    let body = quote! {
        ::bpvm::__private::NativeBody::new(
            Self::#thunk_name,
            (Self::#direct_name as *const ()).expose_provenance(),
            #reach,
            #on_cancel,
        )
    };
    (functions, body)
}

impl<'a> Entries<'a> {
    fn new(signature: &'a Signature) -> Self {
        let mut arguments = Vec::new();
        let mut slots = quote!(0);
        for (index, parameter) in signature.parameters().enumerate() {
            let ty = &parameter.ty;
            let host = host_type(ty);
            let borrowed = quote_spanned!(ty.span()=> <#ty as ::bpvm::__private::Borrowed>);
            let (wide_type, footprint) = match parameter.passing {
                Passing::Owned => {
                    (quote_spanned!(ty.span()=> #host::Wide), quote!(#host::FOOTPRINT))
                }
                Passing::Borrowed => (quote!(#borrowed::Wide), quote!(#borrowed::BORROWED)),
                Passing::WrittenBack => (quote!(u64), quote!(#host::FOOTPRINT)),
            };
            let offset = slots.clone();
            slots.extend(quote!(+ #footprint.slots));
            let wide = format_ident!("__wide_{index}");
            let local = format_ident!("__argument_{index}");
            arguments.push(Argument { parameter, wide, wide_type, local, footprint, offset });
        }
        let result = if signature.token().is_some() { quote!(()) } else { signature.result() };
        Self { signature, arguments, slots, result }
    }

    fn has(&self, wanted: fn(&Input) -> bool) -> bool {
        self.signature.inputs.iter().any(wanted)
    }

    fn reach(&self) -> TokenStream {
        let takes_runtime = self.has(|input| matches!(input, Input::Runtime));
        let footprints = self.arguments.iter().map(|argument| &argument.footprint);
        let written =
            self.arguments.iter().filter(|it| it.parameter.passing == Passing::WrittenBack);
        let written = written.map(|argument| &argument.footprint);
        let result = &self.result;
        quote! {
            const {
                ::bpvm::__private::Reach::of(
                    #takes_runtime,
                    &[#(#footprints,)*],
                    &[#(#written,)* <#result as ::bpvm::Outcome>::GIVEN],
                )
            }
        }
    }

    /// The call itself, which takes its borrows from `__borrows` and its arguments from locals.
    fn call(&self, callee: &TokenStream) -> TokenStream {
        let mut passed = self.arguments.iter().map(|Argument { parameter, local, .. }| {
            let ty = &parameter.ty;
            match parameter.passing {
                Passing::Owned => quote!(#local),
                Passing::Borrowed => quote!(::core::borrow::Borrow::<#ty>::borrow(&#local)),
                Passing::WrittenBack => quote!(&mut #local),
            }
        });
        let arguments = self.signature.inputs.iter().filter_map(|input| match input {
            Input::Struct { is_mutable: false } => {
                Some(quote!(unsafe { __borrows.shared::<Self>(__object) }?))
            }
            Input::Struct { is_mutable: true } => {
                Some(quote!(unsafe { __borrows.exclusive::<Self>(__object) }?))
            }
            Input::Handle => Some(quote!(__this)),
            Input::Runtime => Some(quote!(__call.runtime())),
            Input::Token(_) => Some(quote!(__token)),
            Input::Context { .. } => Some(quote!(__context)),
            Input::Parameter(_) => passed.next(),
        });
        let borrows = self
            .has(|input| matches!(input, Input::Struct { .. } | Input::Context { .. }))
            .then(|| quote!(let mut __borrows = __call.borrows();));
        let context = self.signature.inputs.iter().find_map(|input| match input {
            Input::Context { ty } => {
                Some(quote!(let __context = unsafe { __borrows.context::<#ty>() };))
            }
            _ => None,
        });
        let span = self.signature.output.span();
        let hold = quote_spanned!(span=> ::bpvm::__private::NativeResult::hold);
        quote!({
            #borrows
            #context
            #hold(#callee(#(#arguments),*))
        })
    }

    fn direct(&self, name: &Ident, callee: &TokenStream) -> TokenStream {
        let Self { signature, arguments, slots, result } = self;
        let reads = arguments.iter().map(|Argument { parameter, wide, local, .. }| {
            let Parameter { ty, name, .. } = parameter;
            let read = match parameter.passing {
                Passing::Owned => {
                    let host = host_type(ty);
                    quote!(match #host::IS_ALWAYS_READ {
                        true => __call.plain_argument::<#ty>(#wide),
                        false => __call.argument::<#ty>(#wide, #name)?,
                    })
                }
                Passing::Borrowed => {
                    quote!(<#ty as ::bpvm::__private::Borrowed>::hold(__call, #wide, #name)?)
                }
                Passing::WrittenBack => quote!(__call.reference::<#ty>(#wide, #name)?),
            };
            quote!(let mut #local = unsafe { #read };)
        });
        let written = arguments.iter().filter(|it| it.parameter.passing == Passing::WrittenBack);
        let writes = written.map(|Argument { parameter, wide, local, offset, .. }| {
            let name = &parameter.name;
            quote!(unsafe { __call.write_back((#wide, #offset), &#local, #name) }?;)
        });
        let header = self.header();
        let (restart, if_unready) = self.restart(name);
        let this = self
            .has(|input| matches!(input, Input::Handle))
            .then(|| quote!(let __this = unsafe { __call.handle::<Self>(__object) };));
        let token =
            signature.token().map(|ty| quote!(let __token = <#ty>::from_key(__call.wait());));
        let call = self.call(callee);
        let reach = self.reach();
        // Spanned so that a latent native which returns a value is told there.
        let give = match signature.token() {
            Some(_) => {
                quote_spanned!(signature.output.span()=> ::bpvm::Result::<()>::Ok(__result?))
            }
            None => quote!(__result),
        };
        quote! {
            #[allow(unused_mut, unused_unsafe, non_snake_case, clippy::too_many_arguments, clippy::needless_question_mark)]
            unsafe extern "C" fn #name #header {
                #if_unready
                unsafe { ::bpvm::__private::call_directly::<#result, _>(__machine, #reach, #slots, #[inline(always)] |__call| {
                    #token
                    #(#reads)*
                    #this
                    let __result = #call;
                    // Also after an error, as a script function's changes to a `ref` stay after a fault.
                    #(#writes)*
                    #give
                }) }
            }

            #restart
        }
    }

    /// The parameters and the result of the direct entry.
    fn header(&self) -> TokenStream {
        let object = self.signature.takes_object().then(|| quote!(__object: u64,));
        let wides =
            self.arguments.iter().map(|Argument { wide, wide_type, .. }| quote!(#wide: #wide_type));
        let result = &self.result;
        quote!((__machine: &mut ::bpvm::__private::Machine, #object #(#wides),*) -> <#result as ::bpvm::Outcome>::Returned)
    }

    /// For a native that borrows its struct or a context: a function that makes the machine ready
    /// for that and enters again, and the test with which the entry leaves for it.
    fn restart(&self, direct: &Ident) -> (TokenStream, TokenStream) {
        let mut tests = Vec::new();
        let mut steps = Vec::new();
        for input in &self.signature.inputs {
            match input {
                Input::Struct { is_mutable: true } => {
                    tests.push(quote!(__machine.is_ready_to_change(__object)));
                    steps.push(quote!(__machine.prepare_to_change(__object);));
                }
                Input::Context { ty } => {
                    tests.push(quote!(__machine.is_ready_to_lend::<#ty>()));
                    steps.push(quote! {
                        if let ::core::option::Option::Some(__faulted) = __machine.prepare_to_lend::<#ty, _>() {
                            return __faulted;
                        }
                    });
                }
                _ => {}
            }
        }
        if tests.is_empty() {
            return Default::default();
        }
        let name = format_ident!("__bpvm_again{direct}");
        let header = self.header();
        let object = self.signature.takes_object().then(|| quote!(__object,));
        let wides = self.arguments.iter().map(|argument| &argument.wide);
        let passed = quote!(__machine, #object #(#wides),*);
        let function = quote! {
            #[cold]
            #[inline(never)]
            #[allow(non_snake_case, clippy::too_many_arguments)]
            unsafe extern "C" fn #name #header {
                unsafe {
                    #(#steps)*
                    Self::#direct(#passed)
                }
            }
        };
        let test = quote! {
            unsafe {
                if !(#(#tests)&&*) {
                    return Self::#name(#passed);
                }
            }
        };
        (function, test)
    }

    fn thunk(&self, name: &Ident, direct: &Ident) -> TokenStream {
        let Self { signature, arguments, slots, result } = self;
        let object = signature.takes_object().then(|| format_ident!("__object"));
        let object = object.as_slice();
        let wides: Vec<_> = arguments.iter().map(|argument| &argument.wide).collect();
        let loads = arguments.iter().map(|Argument { parameter, footprint, offset, .. }| {
            match parameter.passing {
                Passing::WrittenBack => quote!(__frame.wide(#offset, true)),
                _ => quote!(__frame.wide(#offset, #footprint.is_struct)),
            }
        });
        quote! {
            #[allow(non_snake_case)]
            unsafe fn #name(__frame: &mut ::bpvm::__private::FFrame<'_>) -> ::bpvm::Result<()> {
                unsafe {
                    #(let #object = __frame.object();)*
                    #(let #wides = #loads;)*
                    let __given = Self::#direct(__frame.machine(), #(#object,)* #(#wides),*);
                    __frame.finish::<#result>(#slots, __given)
                }
            }
        }
    }
}
