//! A native's direct entry, and the exec thunk that calls it from a buffer.
//!
//! A macro sees only how types are spelled. So all that depends on a type, such as how many slots
//! it fills, is a constant expression that the Rust compiler works out.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use crate::attributes::{crosses, crosses_borrowed, host, host_type, wide};
use crate::signature::{Context, Input, Parameter, Passing, Signature};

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
            let borrowed = crosses_borrowed(ty);
            let (wide_type, footprint) = match parameter.passing {
                Passing::Owned => (wide("takes_float", ty), quote!(#host::FOOTPRINT)),
                Passing::Borrowed => (
                    wide("borrows_float", ty),
                    quote_spanned!(ty.span()=> <#borrowed::Host as ::bpvm::__private::Borrowed>::BORROWED),
                ),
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
                Passing::Borrowed => {
                    let crosses = crosses_borrowed(ty);
                    let borrow = quote!(::core::borrow::Borrow::<#crosses::Host>::borrow);
                    quote!(#crosses::borrow_from_host(#borrow(&#local)))
                }
                Passing::WrittenBack => quote!(&mut #local),
            }
        });
        let mut lent = (0..).map(context_name);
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
            Input::Context(_) => lent.next().map(ToTokens::into_token_stream),
            Input::Parameter(_) => passed.next(),
        });
        let borrows = self
            .has(|input| matches!(input, Input::Struct { .. } | Input::Context { .. }))
            .then(|| quote!(let mut __borrows = __call.borrows();));
        let contexts = self.signature.contexts().enumerate().map(|(position, context)| {
            let name = context_name(position);
            let ty = &context.ty;
            let method = match context {
                Context { holds_borrows: true, .. } => quote!(context_with_borrows),
                Context { is_exclusive: true, .. } => quote!(exclusive_context),
                _ => quote!(shared_context),
            };
            quote!(let #name = unsafe { __borrows.#method::<#ty>(#name) };)
        });
        let output = &self.signature.output;
        let hold = quote_spanned!(output.span()=> ::bpvm::__private::NativeResult::hold);
        let cross = quote_spanned!(output.span()=> <#output as ::bpvm::__private::CrossesReturned<_>>::return_as_host);
        quote!({ #borrows #(#contexts)* #hold(#cross(#callee(#(#arguments),*))) })
    }

    fn direct(&self, name: &Ident, callee: &TokenStream) -> TokenStream {
        let Self { signature, arguments, slots, result } = self;
        let reads = arguments.iter().map(|Argument { parameter, wide, local, .. }| {
            let Parameter { ty, name, .. } = parameter;
            let host = host(ty);
            let crosses = crosses(ty);
            let borrowed = crosses_borrowed(ty);
            let wide = quote!(::bpvm::__private::same_wide(#wide));
            let read = match parameter.passing {
                Passing::Owned => {
                    let host_type = host_type(ty);
                    quote!(#crosses::from_host(match #host_type::IS_ALWAYS_READ {
                        true => __call.plain_argument::<#host>(#wide),
                        false => __call.argument::<#host>(#wide, #name)?,
                    }))
                }
                Passing::Borrowed => {
                    let holder = quote!(<#borrowed::Host as ::bpvm::__private::Borrowed>);
                    quote!(#holder::hold(__call, #wide, #name)?)
                }
                Passing::WrittenBack => {
                    quote!(#crosses::from_host(__call.reference::<#host>(#wide, #name)?))
                }
            };
            quote!(let mut #local = unsafe { #read };)
        });
        let written = arguments.iter().filter(|it| it.parameter.passing == Passing::WrittenBack);
        let writes = written.map(|Argument { parameter, wide, local, offset, .. }| {
            let name = &parameter.name;
            let crosses = crosses(&parameter.ty);
            let value = quote!(#crosses::as_host(&#local));
            quote!(unsafe { __call.write_back((#wide, #offset), #value, #name) }?;)
        });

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
        let body = quote! {
            ::bpvm::__private::same_wide(unsafe {
                ::bpvm::__private::call_directly::<#result, _>(__machine, #reach, #slots, #[inline(always)] |__call| {
                    #token #(#reads)* #this
                    let __result = #call;
                    // Also after an error, as a script function's changes to a `ref` stay after a fault.
                    #(#writes)*
                    #give
                })
            })
        };
        let (slow_way, if_unready) = self.slow_way(name, &body);
        let header = self.header(name);
        quote!(#header { #if_unready #body } #slow_way)
    }

    /// The direct entry, or another function with its signature, up to the body.
    fn header(&self, name: &Ident) -> TokenStream {
        let object = self.signature.takes_object().then(|| quote!(__object: u64,));
        let wides =
            self.arguments.iter().map(|Argument { wide, wide_type, .. }| quote!(#wide: #wide_type));
        let result = if self.signature.token().is_some() {
            quote!(u64)
        } else {
            wide("returns_float", &self.signature.output)
        };
        quote! {
            #[allow(unused_mut, unused_unsafe, non_snake_case, clippy::too_many_arguments, clippy::needless_question_mark)]
            unsafe extern "C" fn #name(__machine: &mut ::bpvm::__private::Machine, #object #(#wides),*) -> #result
        }
    }

    /// For a native that changes its struct or borrows contexts: a function that sees to what is not ready for that, and the
    /// tests with which the entry leaves for it.
    fn slow_way(&self, direct: &Ident, body: &TokenStream) -> (TokenStream, TokenStream) {
        let name = format_ident!("__bpvm_slow{direct}");
        let object = self.signature.takes_object().then(|| quote!(__object,));
        let wides = self.arguments.iter().map(|argument| &argument.wide);
        let passed = quote!(__machine, #object #(#wides),*);
        let leave = quote!(return unsafe { Self::#name(#passed) };);
        let mut tests = TokenStream::new();
        let mut steps = TokenStream::new();
        if self.has(|input| matches!(input, Input::Struct { is_mutable: true })) {
            tests.extend(quote!(if !unsafe { __machine.is_ready_to_change(__object) } { #leave }));
            steps.extend(quote!(unsafe { __machine.prepare_to_change(__object) };));
        }
        for (position, context) in self.signature.contexts().enumerate() {
            let local = context_name(position);
            let key = context.key();
            let is_exclusive = context.is_exclusive || context.holds_borrows;
            tests.extend(quote! {
                let ::core::option::Option::Some(#local) = __machine.known_context::<#key, #is_exclusive>() else { #leave };
            });
            steps.extend(quote! {
                let #local = match __machine.find_context::<#key, #is_exclusive, _>() {
                    ::core::result::Result::Ok(__found) => __found,
                    ::core::result::Result::Err(__faulted) => return __faulted,
                };
            });
        }
        if tests.is_empty() {
            return Default::default();
        }
        // Two contexts may displace each other in the machine's cache, so with any it cannot simply start over.
        let rest = match self.signature.contexts().next() {
            Some(_) => body.clone(),
            None => quote!(unsafe { Self::#direct(#passed) }),
        };
        let header = self.header(&name);
        (quote!(#[cold] #[inline(never)] #header { #steps #rest }), tests)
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
                    __frame.finish::<#result>(#slots, ::bpvm::__private::same_wide(__given))
                }
            }
        }
    }
}

fn context_name(position: usize) -> Ident {
    format_ident!("__context_{position}")
}
