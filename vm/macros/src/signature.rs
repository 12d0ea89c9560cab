//! Reads a native function's signature, and refuses what could not be made sound.
//!
//! A mistake is reported here, at the parameter, since an error from deep in the macro's output
//! would mean little to its reader.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Error, Expr, ExprLit, FnArg, Ident, Lit, Pat, PatType, ReceiverKind, Result, ReturnType,
    Safety, Type,
};

use crate::attributes::{
    Options, crosses, crosses_borrowed, field_spec, forbid_generics, host_type, is_named,
};

/// One parameter of the Rust function.
pub enum Input {
    /// `&self` or `&mut self`.
    Struct {
        is_mutable: bool,
    },
    /// `this: Obj<Self>`.
    Handle,
    Runtime,
    /// A `Latent<T>`.
    Token(Box<Type>),
    Context(Box<Context>),
    /// One that the script passes.
    Parameter(Box<Parameter>),
}

/// A `#[context]` parameter.
pub struct Context {
    /// Without the reference, and with `'static` for each `'_`.
    pub ty: TokenStream,
    pub is_exclusive: bool,
    pub holds_borrows: bool,
}

impl Context {
    fn new(ty: &Type, passing: Passing) -> Self {
        let ty = match ty {
            Type::Paren(inner) => &inner.elem,
            plain => plain,
        };
        let mut lasting = ty.clone();
        let mut lifetimes = ElidedLifetimes(false);
        lifetimes.visit_type_mut(&mut lasting);
        // A trait object is lent as `'static`, and the reference shortens that.
        let holds_borrows = lifetimes.0 && !matches!(ty, Type::TraitObject(_));
        Self {
            ty: lasting.into_token_stream(),
            is_exclusive: passing == Passing::WrittenBack,
            holds_borrows,
        }
    }

    /// The type that it is found by.
    pub fn key(&self) -> TokenStream {
        let ty = &self.ty;
        match self.holds_borrows {
            true => {
                quote_spanned!(ty.span()=> ::bpvm::__private::WithBorrows<<#ty as ::bpvm::UContext>::Static>)
            }
            false => ty.clone(),
        }
    }
}

/// Makes each `'_` a `'static`, and notes whether there was one.
struct ElidedLifetimes(bool);

impl VisitMut for ElidedLifetimes {
    fn visit_lifetime_mut(&mut self, lifetime: &mut syn::Lifetime) {
        if lifetime.ident == "_" {
            lifetime.ident = Ident::new("static", lifetime.ident.span());
            self.0 = true;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Owned,
    Borrowed,
    WrittenBack,
}

pub struct Parameter {
    pub ident: Ident,
    /// What scripts call it.
    pub name: String,
    /// Without any reference.
    pub ty: Type,
    pub passing: Passing,
    pub options: Options,
}

pub struct Signature {
    pub inputs: Vec<Input>,
    pub output: Type,
}

impl Signature {
    /// Reads the signature, and takes our attributes out of it. If `self_is_value`, the receiver
    /// is an ordinary first parameter.
    pub fn take(signature: &mut syn::Signature, self_is_value: bool) -> Result<Self> {
        forbid_generics(&signature.generics)?;
        if signature.asyncness.is_some() || matches!(signature.safety, Safety::Unsafe(_)) {
            return Err(Error::new_spanned(
                &signature.ident,
                "a native function cannot be `async` or `unsafe`",
            ));
        }
        let mut inputs = Vec::new();
        for (position, argument) in signature.inputs.iter_mut().enumerate() {
            let input = match argument {
                FnArg::Receiver(receiver) => read_receiver(receiver, self_is_value)?,
                FnArg::Typed(typed) => read_parameter(typed, position)?,
            };
            check_beside(&input, &inputs)
                .map_err(|message| Error::new_spanned(&*argument, message))?;
            inputs.push(input);
        }
        let output = match &signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        Ok(Self { inputs, output })
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.inputs.iter().filter_map(|input| {
            if let Input::Parameter(parameter) = input { Some(&**parameter) } else { None }
        })
    }

    pub fn contexts(&self) -> impl Iterator<Item = &Context> {
        self.inputs.iter().filter_map(|input| {
            if let Input::Context(context) = input { Some(&**context) } else { None }
        })
    }

    pub fn takes_object(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Input::Struct { .. } | Input::Handle))
    }

    /// The type of its `Latent<T>`, if it takes one.
    pub fn token(&self) -> Option<&Type> {
        self.inputs
            .iter()
            .find_map(|input| if let Input::Token(ty) = input { Some(&**ty) } else { None })
    }

    /// The type that the script gets. It can stand only in an expression.
    pub fn result(&self) -> TokenStream {
        if let Some(token) = self.token() {
            return quote_spanned!(token.span()=> <#token as ::bpvm::__private::LatentResult>::Output);
        }
        let output = &self.output;
        let host = quote_spanned!(output.span()=> <#output as ::bpvm::__private::CrossesReturned<_>>::Host);
        quote_spanned!(output.span()=> <#host as ::bpvm::__private::NativeResult>::Output)
    }
}

/// A native either borrows, or can reach the VM. So no script can run while it holds a borrow.
fn check_beside(input: &Input, earlier: &[Input]) -> std::result::Result<(), String> {
    const BORROWS_AND_CALLS: &str = "a native that takes the runtime cannot also borrow `self` or a context, since a script that it calls could \
     use them too: take `this: Obj<Self>`, and borrow with `runtime.get_mut(this)` or `runtime.context()`";
    let borrows = |input: &Input| matches!(input, Input::Struct { .. } | Input::Context(_));
    for other in earlier {
        let problem = match (other, input) {
            (Input::Context(first), Input::Context(second))
                if first.ty.to_string() == second.ty.to_string() =>
            {
                return Err(format!(
                    "the context `{}` is asked for twice: one parameter is enough",
                    first.ty
                ));
            }
            (Input::Token(_), Input::Token(_)) => "a latent native takes one `Latent`",
            (Input::Token(_), Input::Parameter(parameter))
            | (Input::Parameter(parameter), Input::Token(_))
                if parameter.passing == Passing::WrittenBack =>
            {
                "a latent native takes no `ref` or `out` parameters"
            }
            (Input::Runtime, Input::Runtime) => "a native takes the runtime once",
            (Input::Runtime, borrower) | (borrower, Input::Runtime) if borrows(borrower) => {
                BORROWS_AND_CALLS
            }
            _ => continue,
        };
        return Err(problem.to_owned());
    }
    Ok(())
}

fn read_receiver(receiver: &syn::Receiver, self_is_value: bool) -> Result<Input> {
    let passing = match &receiver.kind {
        ReceiverKind::Reference(_, None, None) => Passing::Borrowed,
        ReceiverKind::Reference(_, None, Some(_)) => Passing::WrittenBack,
        ReceiverKind::Value if self_is_value => Passing::Owned,
        _ => {
            return Err(Error::new_spanned(
                receiver,
                "the VM owns the object: take `&self` or `&mut self`",
            ));
        }
    };
    if !self_is_value {
        return Ok(Input::Struct { is_mutable: passing == Passing::WrittenBack });
    }
    let ident = Ident::new("this", receiver.span());
    let name = "Self".to_owned();
    Ok(Input::Parameter(Box::new(Parameter {
        ident,
        name,
        ty: syn::parse_quote!(Self),
        passing,
        options: Options::default(),
    })))
}

fn last_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = ty else { return None };
    path.path.segments.last().map(|segment| segment.ident.to_string())
}

fn names_a_lifetime(tokens: TokenStream) -> bool {
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Group(group) if names_a_lifetime(group.stream()) => return true,
            TokenTree::Punct(mark)
                if mark.as_char() == '\''
                    && tokens.peek().is_some_and(|it| it.to_string() != "_") =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}

fn read_parameter(typed: &mut PatType, position: usize) -> Result<Input> {
    let options =
        Options::of(&typed.attrs, "uparam", &["out", "default", "printed", "types_result"])?;
    let is_context = typed.attrs.iter().any(|attribute| is_named(attribute, "context"));
    typed
        .attrs
        .retain(|attribute| !is_named(attribute, "uparam") && !is_named(attribute, "context"));
    let refuse = |message| Err(Error::new_spanned(&typed.ty, message));
    let mut whole = &*typed.ty;
    while let Type::Group(group) = whole {
        whole = &group.elem;
    }
    let (ty, passing) = match whole {
        Type::Reference(reference) if names_a_lifetime(reference.lifetime.to_token_stream()) => {
            return refuse(
                "a native cannot keep a borrowed argument: leave out the lifetime, or take an owned value",
            );
        }
        Type::Reference(reference) if reference.mutability.is_some() => {
            (&*reference.elem, Passing::WrittenBack)
        }
        Type::Reference(reference) => (&*reference.elem, Passing::Borrowed),
        owned => (owned, Passing::Owned),
    };
    let ident = match &*typed.pat {
        Pat::Ident(pattern) => pattern.ident.clone(),
        _ => quote::format_ident!("argument_{position}"),
    };
    match (last_name(ty).as_deref(), passing) {
        (_, Passing::Owned) if is_context => {
            refuse("the context is lent: take it as `&T` or `&mut T`")
        }
        _ if is_context => Ok(Input::Context(Box::new(Context::new(ty, passing)))),
        (Some("Runtime"), Passing::Borrowed | Passing::WrittenBack) => Ok(Input::Runtime),
        (Some("Latent"), Passing::Owned) => Ok(Input::Token(Box::new(ty.clone()))),
        (Some("Vm"), _) => {
            refuse("a native takes `&mut Runtime`: loading scripts is not possible during a call")
        }
        (Some("Obj"), Passing::Owned) if ident == "this" || ident == "_this" => Ok(Input::Handle),
        (_, Passing::Owned | Passing::Borrowed) if options.has("out") => {
            refuse("an `out` parameter is a `&mut T`")
        }
        (_, Passing::WrittenBack) if options.default.is_some() => {
            refuse("a `ref` or `out` parameter has no default")
        }
        (name, _)
            if options.has("printed")
                && (passing == Passing::WrittenBack || !matches!(name, Some("str" | "String"))) =>
        {
            refuse("a `printed` parameter is a `&str` or a `String`")
        }
        (name, _)
            if options.has("types_result")
                && (passing != Passing::Owned || !matches!(name, Some("Class" | "Option"))) =>
        {
            refuse("a `types_result` parameter is a `Class<T>`")
        }
        _ => {
            let name = options.member_name(&ident.to_string());
            Ok(Input::Parameter(Box::new(Parameter {
                ident,
                name,
                ty: ty.clone(),
                passing,
                options,
            })))
        }
    }
}

impl Parameter {
    /// A `FieldSpec`.
    pub fn spec(&self) -> TokenStream {
        let ty = &self.ty;
        let spec = match self.passing {
            Passing::Borrowed => {
                let crosses = crosses_borrowed(ty);
                quote_spanned!(ty.span()=> <#crosses::Host as ::bpvm::__private::Borrowed>::borrowed_spec())
            }
            _ => {
                let host_type = host_type(ty);
                quote!(#host_type::spec())
            }
        };
        let mut flags =
            self.options.flag_set(quote!(PropertyFlags), &["out", "printed", "types_result"]);
        if self.passing == Passing::WrittenBack && !self.options.has("out") {
            flags.extend(quote!(| ::bpvm::PropertyFlags::REF));
        }
        let default = self.options.default.as_ref().map(|value| match (value, self.passing) {
            (Expr::Lit(ExprLit { lit: Lit::Str(_), .. }), _) | (_, Passing::Borrowed) => {
                quote!(::bpvm::IntoValue::into_value(#value))
            }
            _ => {
                let crosses = crosses(ty);
                quote!(::bpvm::IntoValue::into_value(#crosses::into_host(#value)))
            }
        });
        field_spec(self.options.info(&self.name), spec, flags, default)
    }
}
