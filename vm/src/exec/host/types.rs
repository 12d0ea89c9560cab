//! [`HostType`], and its implementations for all but containers.
//!
//! The trait is `unsafe` because the VM reads and writes slots on its word alone. So the implementations are
//! kept together, where they can be checked side by side. Scripts compute in 64 bits: a narrower integer is
//! checked when it is stored, and both widths of glam's vectors stand for the same script type.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::time::Duration;

use bpvm_model::error::Result;
use bpvm_model::from_value::{AXES, FromValue, duration_of, only_character, unexpected_none};
use bpvm_model::handle::{Class, Obj, Object, WeakObj};
use bpvm_model::name::Name;
use bpvm_model::registry::{ClassFlags, PropertyFlags};
use bpvm_model::types::{SLOT_BYTES, Slot};
use bpvm_model::value::Value;
use glam::{DQuat, DVec2, DVec3, IVec2, IVec3, Quat, Vec2, Vec3, Vec3A};

use super::arguments::{Arguments, Outcome};
use super::convert::{Footprint, Sink, Source, Wide};
use super::delegate::Delegate;
use super::geometry::struct_of_floats;
use super::grid::{IntVector, IntVector2};
use super::in_place::access_of;
use super::object::ObjectMembers;
use super::opaque::{OpaqueBits, OpaqueWrapper};
use super::spec::{
    ClassSpec, FieldSpec, InfoSpec, Item, Members, Registration, RustType, StructSpec, TypeSpec,
};
use super::task::Task;
use crate::exec::waits::WaitId;
use crate::image::{HostForm, HostScalar, InSlot, NativeClass, NativeInstance, Scalar, Shape};

/// A Rust type that scripts can hold, take and give.
///
/// It is implemented for `bool`, the integers, `f32`, `f64`, `char`, `String`, [`Name`](crate::Name), `Duration`,
/// `Option`, arrays, `Vec`, the standard maps and sets, `IndexMap` and `IndexSet`, handles,
/// [`Delegate`](crate::Delegate), and glam's vectors and quaternions. Derive `UStruct` or `UEnum` for your own types,
/// and `UForeign` on a wrapper for another crate's; the trait's items are not part of the stable API.
///
/// # Safety
/// `form` must describe `Self`'s memory. It, the footprint, the shapes that fit and the slots that
/// are written and read must all agree with `spec`.
#[diagnostic::on_unimplemented(
    message = "scripts cannot use the type `{Self}`",
    label = "not a host type",
    note = "for a type of your own, derive `UStruct` or `UEnum`, and refer to objects with `Obj<T>`",
    note = "for a type from another crate, declare a wrapper once with `#[derive(UForeign)]`"
)]
pub unsafe trait HostType: FromValue + Clone + Send + 'static {
    #[doc(hidden)]
    type Wide: Wide;
    #[doc(hidden)]
    const FOOTPRINT: Footprint;
    /// What is known of it as an argument of the host's, which may be more.
    #[doc(hidden)]
    const AS_ARGUMENT: Footprint = Self::FOOTPRINT;
    /// Whether its memory is that of an element of a script's array.
    #[doc(hidden)]
    const IS_LIKE_AN_ELEMENT: bool = false;
    /// Whether it is `Copy`, and reading it cannot fail.
    #[doc(hidden)]
    const IS_ALWAYS_READ: bool = false;

    /// Whether its script type can be `none` by itself, so that an `Option` of it needs no flag.
    #[doc(hidden)]
    const IS_NULLABLE: bool = false;

    #[doc(hidden)]
    fn spec() -> TypeSpec;
    /// Whether it can be written and read as a script type of this shape.
    #[doc(hidden)]
    fn fits(shape: &Shape) -> bool;
    #[doc(hidden)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()>;
    #[doc(hidden)]
    fn from_script(source: &mut impl Source) -> Result<Self>;

    /// For a type that `IS_NULLABLE`.
    #[doc(hidden)]
    #[inline(always)]
    fn from_script_or_none(source: &mut impl Source) -> Result<Option<Self>> {
        Self::from_script(source).map(Some)
    }

    /// Writes zero into each of its slots, as an optional or an enum needs in those that it does not use.
    #[doc(hidden)]
    fn write_zero(sink: &mut impl Sink) -> Result<()>;
    #[doc(hidden)]
    fn to_value(&self) -> Result<Value>;

    #[doc(hidden)]
    fn form() -> HostForm {
        HostForm::Whole
    }

    /// Calls `visit` with each object that the value keeps alive.
    #[doc(hidden)]
    fn trace(&self, _visit: &mut dyn FnMut(Obj)) {}

    /// Whether it is sure to be zero in script form: `none`, or an empty string or array.
    #[doc(hidden)]
    fn is_nothing(&self) -> bool {
        false
    }

    /// The memory that it holds outside itself.
    #[doc(hidden)]
    fn owned_bytes(&self) -> usize {
        0
    }
}

/// Something that can be registered with a VM: a derived class, struct or enum, a
/// `#[ufunction]`, or a `#[ufunctions(library)]` type.
///
/// # Safety
/// The offsets, layouts and entries in the registration must be those of the Rust items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered",
    note = "derive `UClass`, `UStruct` or `UEnum`, or use `#[ufunction]` or `#[ufunctions(library)]`"
)]
pub unsafe trait Register: 'static {
    #[doc(hidden)]
    fn registration() -> Registration;
}

/// [`HostType::write_zero`] for a type that is only bools, numbers and enums.
#[inline(always)]
pub fn write_flat_zero<T: HostType>(sink: &mut impl Sink) -> Result<()> {
    for _ in 0..T::FOOTPRINT.slots {
        sink.bits(0);
    }
    Ok(())
}

const fn by_pointer_width(narrow: HostScalar, wide: HostScalar) -> HostForm {
    match usize::BITS {
        32 => HostForm::Scalar(narrow),
        64 => HostForm::Scalar(wide),
        _ => HostForm::Whole,
    }
}

/// `(true)` marks the types that lie in an array just as they do in Rust.
macro_rules! host_types {
    ($($spec:ident, $wide:ty, $to_value:expr, { $($ty:ident $(($is_like_an_element:literal))? => $form:expr,)* })*) => {$($(
        // SAFETY: each form names its own type, or one of the same size and meaning.
        unsafe impl HostType for $ty {
            type Wide = $wide;
            const FOOTPRINT: Footprint = Footprint::SCALAR;
            const IS_LIKE_AN_ELEMENT: bool = false $(|| $is_like_an_element)?;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::$spec)
            }

            fn spec() -> TypeSpec {
                TypeSpec::$spec
            }

            fn form() -> HostForm {
                #[allow(unused_imports, reason = "the widest integers name no scalar")]
                use {HostForm::*, HostScalar::*};
                $form
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                self.to_wide().map(|wide| sink.bits(InSlot::to_slot(wide)))
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                Self::from_wide(InSlot::from_slot(source.bits()))
            }

                        #[inline(always)]
            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                write_flat_zero::<Self>(sink)
            }

            #[inline]
            fn to_value(&self) -> Result<Value> {
                self.to_wide().map($to_value)
            }

        }
    )*)*};
}

host_types! {
    Bool, Slot, |wide| Value::Bool(wide != 0), { bool (true) => Scalar(Bool), }
    Float, f64, Value::Float, { f32 => Scalar(F32), f64 (true) => Scalar(F64), }
    Int, Slot, Value::Int, {
        i8 => Scalar(I8), i16 => Scalar(I16), i32 => Scalar(I32), i64 (true) => Scalar(I64),
        u8 => Scalar(U8), u16 => Scalar(U16), u32 => Scalar(U32), u64 => Scalar(U64),
        isize => by_pointer_width(I32, I64), usize => by_pointer_width(U32, U64),
        i128 => Whole, u128 => Whole,
    }
}

macro_rules! text_types {
    ($($ty:ident, $form:ident, $shapes:pat, |$source:ident| $read:expr;)*) => {$(
        // SAFETY: only `String` claims to be one.
        unsafe impl HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::TEXT;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, $shapes)
            }

            fn spec() -> TypeSpec {
                TypeSpec::$ty
            }

            fn form() -> HostForm {
                HostForm::$form
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                sink.text(self)
            }

            #[inline(always)]
            fn from_script($source: &mut impl Source) -> Result<Self> {
                $read
            }

            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                sink.text("")
            }

            fn is_nothing(&self) -> bool {
                self.is_empty()
            }

            fn owned_bytes(&self) -> usize {
                self.len()
            }

            fn to_value(&self) -> Result<Value> {
                Ok(Value::$ty(self.clone()))
            }

        }
    )*};
}

text_types! {
    String, Text, Shape::String | Shape::Name, |source| source.text().map(str::to_owned);
    Name, Whole, Shape::Name, |source| source.name();
}

macro_rules! glam_types {
    ($($name:literal, $tooltip:literal, $canonical:ident, $width:literal { $($ty:ident: $float:ident,)* })*) => {$($(
        // SAFETY: glam's types begin with their components in order, also those that use SIMD.
        unsafe impl HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::of_struct(&[Footprint::SCALAR; $width]);
            const IS_LIKE_AN_ELEMENT: bool = <$float>::IS_LIKE_AN_ELEMENT
                && size_of::<Self>() == $width * SLOT_BYTES
                && align_of::<Self>() <= SLOT_BYTES;
            const IS_ALWAYS_READ: bool = true;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                shape.is::<$canonical>()
            }

            fn spec() -> TypeSpec {
                TypeSpec::Struct(RustType::of::<$canonical>(), || {
                    struct_of_floats($name, $tooltip, &$canonical::default().to_array())
                })
            }

            fn form() -> HostForm {
                let axes = 0..Self::default().to_array().len();
                HostForm::Struct(axes.map(|axis| (axis * size_of::<$float>(), access_of::<$float>())).collect())
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                let components: [$float; $width] = self.to_array();
                for component in components {
                    sink.bits(f64::from(component).to_bits());
                }
                Ok(())
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                let mut components = [0.0; $width];
                for component in &mut components {
                    *component = f64::from_bits(source.bits()) as $float;
                }
                Ok(Self::from_array(components))
            }

            #[inline(always)]
            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                write_flat_zero::<Self>(sink)
            }

            fn to_value(&self) -> Result<Value> {
                let fields = AXES.into_iter().zip(self.to_array());
                Ok(Value::Struct(fields.map(|(axis, it)| (axis.into(), Value::Float(it.into()))).collect()))
            }

        }
    )*)*};
}

glam_types! {
    "Vector", "A point or a direction: right-handed, with Y up and -Z forward.", DVec3, 3 {
        DVec3: f64, Vec3: f32, Vec3A: f32,
    }
    "Vector2", "A point or a direction in a plane.", DVec2, 2 { DVec2: f64, Vec2: f32, }
    "Quat", "A rotation. The default turns nothing.", DQuat, 4 { DQuat: f64, Quat: f32, }
}

#[inline(always)]
fn required<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(unexpected_none)
}

macro_rules! references {
    ($(
        [$($generics:tt)*] $ty:ty, $footprint:ident, $shape:ident, |$this:ident, $source:ident| {
            spec: $spec:expr, read: $read:expr, write: |$sink:ident| $write:expr, write_none: $write_none:ident,
            to_value: $to_value:expr,
            $(trace: $trace:expr,)?
            $(owned_bytes: $owned_bytes:expr,)?
        }
    )*) => {$(
        // SAFETY: it claims no form.
        unsafe impl<$($generics)*> HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::$footprint;
            const IS_NULLABLE: bool = true;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::$shape)
            }

            fn spec() -> TypeSpec {
                $spec
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                let $this = self;
                let $sink = sink;
                $write
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                required(Self::from_script_or_none(source)?)
            }

            #[inline(always)]
            fn from_script_or_none($source: &mut impl Source) -> Result<Option<Self>> {
                Ok($read)
            }

            #[inline(always)]
            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                sink.$write_none(None)
            }

            fn to_value(&self) -> Result<Value> {
                let $this = self;
                Ok($to_value)
            }

            $(fn trace(&self, visit: &mut dyn FnMut(Obj)) {
                let $this = self;
                $trace(visit)
            })?

            $(fn owned_bytes(&self) -> usize {
                let $this = self;
                $owned_bytes
            })?
        }
    )*};
}

type Visit<'a> = &'a mut dyn FnMut(Obj);

references! {
    [T: NativeClass] Obj<T>, OBJECT, Object, |this, source| {
        spec: TypeSpec::Object(RustType::of::<T>()),
        read: source.object().map(|object| Obj::from_key(object.key)),
        write: |sink| sink.some_object(this.untyped()),
        write_none: object,
        to_value: Value::Object(this.untyped()),
        trace: |visit: Visit<'_>| visit(this.untyped()),
    }
    [T: NativeClass] WeakObj<T>, HANDLE, Weak, |this, source| {
        spec: TypeSpec::Weak(RustType::of::<T>()),
        read: source.weak().map(|object| WeakObj::from_key(object.key)),
        write: |sink| sink.weak(Some(Obj::from_key(this.key))),
        write_none: weak,
        to_value: Value::Object(Obj::from_key(this.key)),
    }
    [T: NativeClass] Class<T>, HANDLE, Class, |this, source| {
        spec: TypeSpec::Class(RustType::of::<T>()),
        read: source.class().map(|class| Class::from_key(class.key)),
        write: |sink| sink.class(Some(this.untyped())),
        write_none: class,
        to_value: Value::Class(this.untyped()),
    }
    [A: Arguments + 'static, R: Outcome + 'static] Delegate<A, R>, CELL, Delegate, |this, source| {
        spec: TypeSpec::Delegate(A::specs().into_iter().map(|(spec, _)| spec).collect(), R::spec().map(Box::new)),
        read: source.delegate()?.map(Delegate::new),
        write: |sink| sink.delegate(Some(&this.value)),
        write_none: delegate,
        to_value: Value::Delegate(this.value.clone()),
        trace: |visit: Visit<'_>| {
        for value in &this.value.bound {
            value.each_object(visit);
        }
    },
        owned_bytes: this.value.bound.iter().map(Value::bytes).sum(),
    }
}

const TASK_TOOLTIP: &str = "An event or a latent call that runs beside the code that started it. The default has ended.\nIt means something only to the VM that it came from.";

// SAFETY: it is written and read as one int, which is its struct's only field, and its memory is
// never reached in any other way.
unsafe impl HostType for Task {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::of_struct(&[Footprint::SCALAR]);

    fn spec() -> TypeSpec {
        TypeSpec::Struct(RustType::of::<Self>(), || StructSpec {
            info: InfoSpec::new("Task", module_path!(), vec![("Tooltip", TASK_TOOLTIP)]),
            fields: vec![FieldSpec {
                info: InfoSpec::new("Id", module_path!(), Vec::new()),
                spec: TypeSpec::Int,
                flags: PropertyFlags::HIDDEN | PropertyFlags::TRANSIENT,
                default: Some(Ok(Value::Int(0))),
            }],
            is_vector: false,
            describe: None,
            members: Members::default,
        })
    }

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        shape.is::<Self>()
    }

    #[inline]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        let id = self.id_in(sink.vm())?;
        sink.bits(id.0);
        Ok(())
    }

    #[inline]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        let id = WaitId(source.bits());
        Ok(source.vm().map_or_else(Self::default, |vm| Self::of(vm, id)))
    }

    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        write_flat_zero::<Self>(sink)
    }

    fn to_value(&self) -> Result<Value> {
        let id = ("Id".into(), Value::Int(self.id.0 as i64));
        let vm = self.vm.map(|vm| ("Vm".into(), Value::Int(vm.number().into())));
        Ok(Value::Struct([id].into_iter().chain(vm).collect()))
    }
}

// SAFETY: it has no offsets, and the macro has made the entries of its functions.
unsafe impl Register for Task {
    fn registration() -> Registration {
        Registration {
            rust_type: RustType::of::<Self>(),
            item: Item::Value(<Self as HostType>::spec()),
            members: Members::of::<Self>(),
        }
    }
}

// SAFETY: it has no parent, and every struct begins with nothing.
unsafe impl NativeClass for Object {
    const DEPTH: usize = 0;
}

// SAFETY: it has no fields.
unsafe impl Register for Object {
    fn registration() -> Registration {
        let tooltip = ("Tooltip", "The class that every other inherits from.");
        let class = ClassSpec {
            info: InfoSpec::new("Object", module_path!(), vec![tooltip]),
            flags: ClassFlags::empty(),
            parent: None,
            interfaces: Vec::new(),
            instance: NativeInstance::of::<Self>(),
            properties: Vec::new(),
            unreflected: Vec::new(),
        };
        Registration {
            rust_type: RustType::of::<Self>(),
            item: Item::Class(class),
            members: Members::of::<ObjectMembers>(),
        }
    }
}

// SAFETY: a reference is its own optional. Any other is a flag and then `T`'s slots. Registration refuses an
// optional of an optional, and no shape fits one.
unsafe impl<T: HostType> HostType for Option<T> {
    type Wide = Slot;
    const FOOTPRINT: Footprint = if T::IS_NULLABLE {
        T::FOOTPRINT
    } else {
        Footprint::of_struct(&[Footprint::SCALAR, T::FOOTPRINT])
    };

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        match shape {
            _ if T::IS_NULLABLE => T::fits(shape),
            Shape::Optional(inner) => T::fits(inner),
            _ => false,
        }
    }

    fn spec() -> TypeSpec {
        if T::IS_NULLABLE { T::spec() } else { TypeSpec::Optional(Box::new(T::spec())) }
    }

    #[inline(always)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        let Some(value) = self else { return Self::write_zero(sink) };
        if !T::IS_NULLABLE {
            sink.bits(1);
        }
        value.to_script(sink)
    }

    #[inline(always)]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        if T::IS_NULLABLE {
            return T::from_script_or_none(source);
        }
        if source.bits() == 0 {
            source.skip(T::FOOTPRINT);
            return Ok(None);
        }
        T::from_script(source).map(Some)
    }

    #[inline(always)]
    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        if !T::IS_NULLABLE {
            sink.bits(0);
        }
        T::write_zero(sink)
    }

    fn to_value(&self) -> Result<Value> {
        self.as_ref().map_or(Ok(Value::None), T::to_value)
    }

    fn is_nothing(&self) -> bool {
        T::IS_NULLABLE && self.is_none()
    }

    fn trace(&self, visit: &mut dyn FnMut(Obj)) {
        if let Some(value) = self {
            value.trace(visit);
        }
    }

    fn owned_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::owned_bytes)
    }
}

// SAFETY: it is one float, and is only ever converted whole.
unsafe impl HostType for Duration {
    type Wide = f64;
    const FOOTPRINT: Footprint = Footprint::SCALAR;

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        f64::fits(shape)
    }

    fn spec() -> TypeSpec {
        TypeSpec::Float
    }

    #[inline(always)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        self.as_secs_f64().to_script(sink)
    }

    #[inline(always)]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        duration_of(f64::from_script(source)?)
    }

    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        write_flat_zero::<Self>(sink)
    }

    fn to_value(&self) -> Result<Value> {
        Ok(Value::Float(self.as_secs_f64()))
    }
}

// SAFETY: it is one string, and is only ever converted whole.
unsafe impl HostType for char {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::TEXT;

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        String::fits(shape)
    }

    fn spec() -> TypeSpec {
        TypeSpec::String
    }

    #[inline]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        sink.text(self.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        only_character(source.text()?)
    }

    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        sink.text("")
    }

    fn to_value(&self) -> Result<Value> {
        Ok(Value::String(self.to_string()))
    }
}

macro_rules! int_vectors {
    ($($ty:ident as $script:ident { $($axis:ident)* })*) => {$(
        // SAFETY: it has one int for each axis, as the script's struct has.
        unsafe impl HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = $script::FOOTPRINT;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                $script::fits(shape)
            }

            fn spec() -> TypeSpec {
                <$script as HostType>::spec()
            }

            fn form() -> HostForm {
                HostForm::Struct(vec![$((std::mem::offset_of!(Self, $axis), access_of::<i32>())),*])
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                $script { $($axis: self.$axis.into()),* }.to_script(sink)
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                Ok(Self { $($axis: i32::from_script(source)?),* })
            }

            #[inline(always)]
            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                write_flat_zero::<Self>(sink)
            }

            fn to_value(&self) -> Result<Value> {
                $script { $($axis: self.$axis.into()),* }.to_value()
            }
        }
    )*};
}

int_vectors! {
    IVec2 as IntVector2 { x y }
    IVec3 as IntVector { x y z }
}

// SAFETY: it is a struct of one int, and is only ever converted whole.
unsafe impl<W: OpaqueWrapper> HostType for OpaqueBits<W> {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::of_struct(&[Footprint::SCALAR]);

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        shape.is::<W>()
    }

    fn spec() -> TypeSpec {
        Self::struct_spec()
    }

    #[inline(always)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        (self.0 as i64).to_script(sink)
    }

    #[inline(always)]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        Ok(Self::new(source.bits()))
    }

    #[inline(always)]
    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        write_flat_zero::<Self>(sink)
    }

    fn to_value(&self) -> Result<Value> {
        Ok(self.as_struct())
    }
}
