//! Natives that are built at run time, such as those that a game generates from its registry of components.
//!
//! Each builder only fills in the description that a macro would have written. Nothing is checked until it is registered.

use bpvm_model::error::{Error, Result};
use bpvm_model::registry::{FunctionFlags, Native, PropertyFlags};
use bpvm_model::value::Value;

use super::closures::{
    LatentClosure, NativeClosure, ValueClosure, call_with_values, flat_body, start_with_values,
};
use super::register::refused;
use super::{
    DynamicLatent, EnumSpec, FieldSpec, FunctionSpec, HostType, InfoSpec, Members, Role, Scalar,
    StructSpec, TypeSpec,
};
use crate::exec::{IntoValue, Runtime};
use crate::image::NativeBody;

/// The module of what is not given one.
const GAME: &str = "game";

#[derive(Clone)]
pub(super) enum Built {
    Function(FunctionSpec),
    Struct(StructSpec),
    Enum(EnumSpec),
    Mistake(Error),
}

/// A script type, in a signature or a field that is built at run time.
#[derive(Clone)]
pub struct DynamicType(TypeSpec);

impl DynamicType {
    /// The type that a Rust type stands for.
    pub fn of<T: HostType>() -> Self {
        Self(T::spec())
    }

    /// A native struct, enum or class by its name in scripts. It may be one that is added later to the same module.
    pub fn named(name: &str) -> Self {
        Self(TypeSpec::Named(name.into()))
    }

    /// `T?`, for a type that cannot be `none` already.
    #[must_use]
    pub fn optional(self) -> Self {
        Self(TypeSpec::Optional(Box::new(self.0)))
    }

    /// `Array<T>`.
    #[must_use]
    pub fn array(self) -> Self {
        Self(TypeSpec::Array(Box::new(self.0)))
    }

    /// `Set<T>`.
    #[must_use]
    pub fn set(self) -> Self {
        Self(TypeSpec::Set(Box::new(self.0)))
    }

    /// `Map<K, V>`.
    pub fn map(key: Self, value: Self) -> Self {
        Self(TypeSpec::Map(Box::new((key.0, value.0))))
    }

    fn field(self, owner: &InfoSpec, name: &str, default: Option<Result<Value>>) -> FieldSpec {
        FieldSpec {
            info: owner.for_part(name),
            spec: self.0,
            flags: PropertyFlags::empty(),
            default,
        }
    }
}

/// A native that is built at run time, for [`Module::function`](crate::Module::function).
///
/// Its closure is shared by all VMs that get the module, and a script that it calls may call it again. So it is an `Fn`,
/// and keeps what it changes in a context, an atomic or a `Mutex`.
#[derive(Clone)]
#[must_use]
pub struct DynamicFunction {
    spec: FunctionSpec,
    mistake: Option<Error>,
}

impl DynamicFunction {
    /// A native whose signature is that of a closure, and which costs what one from a macro does. The closure may take
    /// `&mut Runtime` first, and then up to eight host types, foreign types or `&str`. `parameters` names those.
    pub fn closure<Signature>(
        name: &str,
        parameters: &[&str],
        closure: impl NativeClosure<Signature>,
    ) -> Self {
        let mut function = Self::named(name);
        let typed = closure.into_native(parameters);
        if typed.parameters.len() != parameters.len() {
            let (taken, named) = (typed.parameters.len(), parameters.len());
            function.refuse(format_args!(
                "its closure takes {taken} parameters, and {named} are named"
            ));
        }
        let spec = &mut function.spec;
        spec.parameters = typed
            .parameters
            .into_iter()
            .zip(parameters)
            .map(|(ty, name)| DynamicType(ty).field(&spec.info, name, None))
            .collect();
        spec.result = typed.result;
        spec.body = Some(typed.body);
        spec.closure = Some(typed.closure);
        function
    }

    /// A native whose signature is data: add to it with [`parameter`](Self::parameter) and [`result`](Self::result). `body` gets one
    /// value for each parameter, and gives the result, or any value if there is none.
    pub fn new(
        name: &str,
        body: impl Fn(&mut Runtime, &[Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        let closure = Native::new::<ValueClosure>(Box::new(body));
        Self::with_body(name, NativeBody::of_thunk(call_with_values), closure)
    }

    /// As [`new`](Self::new), but several times as fast, for a native whose parameters and result are `int`s, `float`s, `bool`s and structs of those.
    ///
    /// `body` gets the scalars of all arguments in a row, with each struct's fields in their order, and fills in those of the result. An opaque type is one `int`, its bits.
    pub fn flat(
        name: &str,
        body: impl Fn(&mut Runtime, &[Scalar], &mut [Scalar]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (body, closure) = flat_body(body);
        Self::with_body(name, body, closure)
    }

    /// As [`new`](Self::new), for a native that scripts `await`. `body` keeps the token, and gives the result through that, then or later.
    pub fn latent(
        name: &str,
        body: impl Fn(&mut Runtime, &[Value], DynamicLatent) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let closure = Native::new::<LatentClosure>(Box::new(body));
        let mut function = Self::with_body(name, NativeBody::of_thunk(start_with_values), closure);
        function.spec.flags = FunctionFlags::LATENT;
        function
    }

    fn with_body(name: &str, body: NativeBody, closure: Native) -> Self {
        let mut function = Self::named(name);
        function.spec.body = Some(body);
        function.spec.closure = Some(closure);
        function
    }

    fn named(name: &str) -> Self {
        let spec = FunctionSpec {
            info: InfoSpec::new(name, GAME, Vec::new()),
            role: Role::Global,
            flags: FunctionFlags::empty(),
            parameters: Vec::new(),
            result: None,
            body: None,
            contexts: Vec::new(),
            closure: None,
        };
        Self { spec, mistake: None }
    }

    fn refuse(&mut self, reason: impl std::fmt::Display) {
        self.mistake = Some(refused(format_args!("`{}`: {reason}", self.spec.info.name)));
    }

    /// The direct entry of a typed closure trusts the signature that came with it.
    fn change_signature(mut self, change: impl FnOnce(&mut FunctionSpec)) -> Self {
        match self.spec.body.is_some_and(|body| body.direct.is_some() && !body.takes_row) {
            true => self.refuse("its signature is that of its closure, and cannot be added to"),
            false => change(&mut self.spec),
        }
        self
    }

    /// Adds a parameter.
    pub fn parameter(self, name: &str, ty: DynamicType) -> Self {
        self.change_signature(|spec| spec.parameters.push(ty.field(&spec.info, name, None)))
    }

    /// Gives it a result.
    pub fn result(self, ty: DynamicType) -> Self {
        self.change_signature(|spec| spec.result = Some(ty.0))
    }

    /// Gives one of its parameters a default argument.
    pub fn default_argument(mut self, parameter: &str, value: impl IntoValue) -> Self {
        match self.spec.parameters.iter_mut().find(|it| it.info.name == parameter) {
            Some(parameter) => parameter.default = Some(value.into_value()),
            None => self.refuse(format_args!("it has no parameter named `{parameter}`")),
        }
        self
    }

    /// Lets pure script functions call it.
    pub fn pure(mut self) -> Self {
        self.spec.flags |= FunctionFlags::PURE;
        self.check_is_plain()
    }

    fn check_is_plain(mut self) -> Self {
        if self.spec.flags.contains(FunctionFlags::LATENT) {
            self.refuse("a latent native is neither pure nor a property");
        }
        self
    }

    /// Makes it a method of its first parameter: a value, or an object of a class that is registered with the same module.
    pub fn method(mut self) -> Self {
        self.spec.role = Role::Extension;
        self
    }

    /// Makes it a property of its one parameter, as for a [`method`](Self::method).
    pub fn getter(mut self) -> Self {
        self.spec.flags |= FunctionFlags::GETTER;
        self.pure().method()
    }

    /// Has assigning to the property of its name call it, with the new value as its second parameter.
    pub fn setter(mut self) -> Self {
        self.spec.flags |= FunctionFlags::SETTER;
        self.check_is_plain().method()
    }
}

impl From<DynamicFunction> for Built {
    fn from(DynamicFunction { spec, mistake }: DynamicFunction) -> Self {
        mistake.map_or(Self::Function(spec), Self::Mistake)
    }
}

/// A struct that is built at run time, for [`Module::structure`](crate::Module::structure). Rust sees one as a [`Value::Struct`].
#[derive(Clone)]
#[must_use]
pub struct DynamicStruct(pub(super) StructSpec);

impl DynamicStruct {
    /// A struct with no fields yet.
    pub fn new(name: &str) -> Self {
        Self(StructSpec {
            info: InfoSpec::new(name, GAME, Vec::new()),
            fields: Vec::new(),
            is_vector: false,
            describe: None,
            members: Members::default,
        })
    }

    /// Adds a field, which starts as its type's default.
    pub fn field(mut self, name: &str, ty: DynamicType) -> Self {
        self.0.fields.push(ty.field(&self.0.info, name, None));
        self
    }

    /// Adds a field with a default of its own.
    pub fn field_with_default(
        mut self,
        name: &str,
        ty: DynamicType,
        default: impl IntoValue,
    ) -> Self {
        self.0.fields.push(ty.field(&self.0.info, name, Some(default.into_value())));
        self
    }

    /// Adds a field that scripts do not see, which makes the struct a handle.
    pub fn hidden_field(mut self, name: &str, ty: DynamicType) -> Self {
        self.0
            .fields
            .push(FieldSpec { flags: PropertyFlags::HIDDEN, ..ty.field(&self.0.info, name, None) });
        self
    }
}

/// An enum that is built at run time, for [`Module::enumeration`](crate::Module::enumeration). Rust sees an entry as a
/// [`Value::Enum`], or with fields as a [`Value::Variant`].
#[derive(Clone)]
#[must_use]
pub struct DynamicEnum(pub(super) EnumSpec);

impl DynamicEnum {
    /// An enum with no entries yet.
    pub fn new(name: &str) -> Self {
        Self(EnumSpec {
            info: InfoSpec::new(name, GAME, Vec::new()),
            entries: Vec::new(),
            members: Members::default,
        })
    }

    /// Adds an entry. They are numbered from 0.
    pub fn entry(self, name: &str) -> Self {
        self.entry_with_fields(name, [])
    }

    /// Adds an entry with data.
    pub fn entry_with_fields<'a>(
        mut self,
        name: &str,
        fields: impl IntoIterator<Item = (&'a str, DynamicType)>,
    ) -> Self {
        let info = self.0.info.for_part(name);
        let fields = fields.into_iter().map(|(name, ty)| ty.field(&info, name, None)).collect();
        self.0.entries.push((info, self.0.entries.len() as i64, fields));
        self
    }
}

macro_rules! described {
    ($($builder:ident: $spec:tt),*) => {$(
        impl $builder {
            /// Gives it what a doc comment would.
            pub fn tooltip(mut self, text: &str) -> Self {
                self.$spec.info.metadata.insert(0, ("Tooltip".into(), text.into()));
                self
            }

            /// Puts it into a category.
            pub fn category(mut self, category: &str) -> Self {
                self.$spec.info.metadata.push(("Category".into(), category.into()));
                self
            }

            /// Says which module it belongs to, as a macro's native does to its crate. The default is `game`.
            pub fn in_module(mut self, module: &str) -> Self {
                self.$spec.info.module_path = module.into();
                self
            }
        }
    )*};
}

described!(DynamicFunction: spec, DynamicStruct: 0, DynamicEnum: 0);
