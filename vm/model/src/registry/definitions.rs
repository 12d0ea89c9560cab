//! What is known of each class, struct, enum, function and property, native or script.
//!
//! Native and script definitions have the same form, so the compiler and reflection treat them
//! alike. What only Rust has, such as a thunk, is an opaque `Native`.

use std::any::Any;
use std::sync::Arc;

use bitflags::bitflags;
use indexmap::IndexMap;

use super::{Global, Lambda, StructForm, Variants};
use crate::name::{Name, Spelling};
use crate::types::{ClassId, ConstantId, FunctionId, PropertyId, Type};
use crate::value::Value;

/// What every definition has.
#[derive(Clone, Debug, Default)]
pub struct Info {
    /// The name that scripts use.
    pub name: Name,
    /// The Rust crate, or the script file's name without its folder and ending.
    pub module: Name,
    /// The Rust module's path, or the script file's.
    pub origin: Arc<str>,
    /// `Tooltip`, `Category` and whatever else was attached, in order.
    pub metadata: Vec<(Name, Arc<str>)>,
    /// Whether it was defined in Rust.
    pub is_native: bool,
    /// For a global or a method of a value, how many loads of scripts came before it. A reload
    /// compiles all of them at once, and needs this to keep later names from earlier files.
    pub load: u32,
    /// For a global, whether only its own module may use it.
    pub is_private: bool,
    /// The mod that declares it.
    pub mod_name: Option<Arc<str>>,
}

/// Who may use a member from script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Everyone.
    #[default]
    Public,
    /// The class and its children.
    Protected,
    /// The class alone.
    Private,
}

bitflags! {
    /// What sort of class a class is.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ClassFlags: u32 {
        /// It cannot be created.
        const ABSTRACT = 1;
        /// It is an interface.
        const INTERFACE = 1 << 1;
        /// Scripts create it and its children with `spawn`, not `new`, and not as components.
        const SPAWNED = 1 << 2;
        /// It has no name in scripts.
        const HIDDEN = 1 << 3;
    }

    /// What sort of function a function is.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FunctionFlags: u32 {
        /// It changes nothing but its own locals.
        const PURE = 1;
        /// It is a script `event`, or a native or implementable event.
        const EVENT = 1 << 1;
        /// Child classes may override it.
        const OVERRIDABLE = 1 << 2;
        /// It has no body, and concrete classes must give it one.
        const ABSTRACT = 1 << 3;
        /// Its body does nothing and gives the result type's default.
        const EMPTY_BODY = 1 << 4;
        /// Scripts call it as a method of its first parameter: `Text.Len()`.
        const EXTENSION = 1 << 5;
        /// It may wait, and is called with `await` or `start`.
        const LATENT = 1 << 6;
        /// Only Rust calls and overrides it.
        const HIDDEN = 1 << 7;
        /// Scripts read it as a property of its one parameter: `Target.Health`.
        const GETTER = 1 << 8;
        /// Scripts call it by assigning to the property of its name.
        const SETTER = 1 << 9;
        /// An event that runs on the server, also when the owning client calls it.
        const SERVER = 1 << 10;
        /// An event that runs on the owning client when the server calls it.
        const CLIENT = 1 << 11;
        /// An event that runs on the server, and on each client that has a copy.
        const MULTICAST = 1 << 12;
        /// One of those three whose calls may be lost on the way.
        const UNRELIABLE = 1 << 13;
    }

    /// What sort of property or parameter a property is.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct PropertyFlags: u32 {
        /// In script, only the class itself and its children write it.
        const READ_ONLY = 1;
        /// It is not saved.
        const TRANSIENT = 1 << 1;
        /// It refers to an object that is created with its owner, and never changes.
        const COMPONENT = 1 << 2;
        /// It is a multicast delegate.
        const DISPATCHER = 1 << 3;
        /// A `ref` parameter.
        const REF = 1 << 4;
        /// An `out` parameter.
        const OUT = 1 << 5;
        /// A `string` parameter for which scripts may pass any value, in its printed form.
        const PRINTED = 1 << 6;
        /// Scripts do not see it, and a struct does not print it. It still keeps objects alive.
        const HIDDEN = 1 << 7;
        /// A class parameter from which the objects in the result take their type.
        const TYPES_RESULT = 1 << 8;
        /// A dispatcher that is broadcast as its object ends, so that awaiting it on an object
        /// that is gone returns at once.
        const ANNOUNCES_DESTRUCTION = 1 << 9;
        /// A config file may give it its default.
        const CONFIG = 1 << 10;
        /// The server sends its value to the clients.
        const REPLICATED = 1 << 11;
        /// It is replicated only to the client that owns the actor.
        const TO_OWNER = 1 << 12;
        /// It is replicated to all clients but that one.
        const TO_OTHERS = 1 << 13;
        /// It is replicated only with a new copy.
        const TO_INITIAL = 1 << 14;
    }
}

/// A class or an interface.
#[derive(Clone, Default)]
pub struct ClassDefinition {
    /// Name and metadata.
    pub info: Info,
    /// Abstract, or an interface.
    pub flags: ClassFlags,
    /// `None` only for `Object`. An interface's parent is `Object`.
    pub parent: Option<ClassId>,
    /// The interfaces that it adds to its parent's.
    pub interfaces: Vec<ClassId>,
    /// What it declares itself, in order.
    pub members: IndexMap<Name, Member, foldhash::fast::RandomState>,
    /// Other defaults for inherited properties, each reached through any components before it.
    pub defaults: Vec<(Vec<PropertyId>, Arc<Value>)>,
    /// The same for single entries of maps, each with its key. They come after the other defaults.
    pub default_entries: Vec<(Vec<PropertyId>, [Arc<Value>; 2])>,
    /// The child classes that it has chosen for inherited components.
    pub component_classes: Vec<(PropertyId, ClassId)>,
    /// Its Rust struct, if it declares one.
    pub native: Option<Native>,
}

impl ClassDefinition {
    /// A script class with no members yet.
    pub fn new(info: Info, flags: ClassFlags) -> Self {
        Self { info, flags, parent: Some(ClassId::OBJECT), ..Self::default() }
    }

    /// Whether it is an interface.
    pub fn is_interface(&self) -> bool {
        self.flags.contains(ClassFlags::INTERFACE)
    }

    /// Whether objects of exactly this class can exist.
    pub fn is_concrete(&self) -> bool {
        !self.flags.intersects(ClassFlags::ABSTRACT | ClassFlags::INTERFACE)
    }

    /// The member that it declares under this name, whatever its case, with its spelling.
    pub fn member(&self, name: &str) -> Option<(&Name, Member)> {
        self.members.get_key_value(&Spelling(name)).map(|(name, member)| (name, *member))
    }

    /// The properties that it declares.
    pub fn properties(&self) -> impl Iterator<Item = PropertyId> {
        self.members.values().filter_map(|member| member.property())
    }

    /// The functions that it declares.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.members.values().filter_map(|member| member.function())
    }
}

/// Something that a class declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Property(PropertyId),
    Function(FunctionId),
    Constant(ConstantId),
}

impl Member {
    /// The property, if it is one.
    pub fn property(self) -> Option<PropertyId> {
        if let Self::Property(property) = self { Some(property) } else { None }
    }

    /// The function, if it is one.
    pub fn function(self) -> Option<FunctionId> {
        if let Self::Function(function) = self { Some(function) } else { None }
    }
}

/// A named, typed value: a class's property, a struct's field or a parameter.
#[derive(Clone, Debug)]
pub struct Field {
    /// Name and metadata.
    pub info: Info,
    /// Its type.
    pub ty: Type,
    /// Its flags.
    pub flags: PropertyFlags,
    /// The initial value, or a parameter's default argument.
    pub default: Option<Arc<Value>>,
}

impl Field {
    /// Whether scripts do not see it.
    pub fn is_hidden(&self) -> bool {
        self.flags.contains(PropertyFlags::HIDDEN)
    }

    /// Whether it is a `ref` or an `out` parameter.
    pub fn is_written_back(&self) -> bool {
        self.flags.intersects(PropertyFlags::REF | PropertyFlags::OUT)
    }
}

/// Where a property's value is kept.
#[derive(Clone, Copy)]
pub enum Storage {
    /// In slots after the host's struct.
    Script,
    /// In a field of the host's struct.
    Host(RustField),
    /// Nowhere: natives get and set it.
    Accessor {
        /// Takes the object and gives the value.
        getter: FunctionId,
        /// Takes the object and the value.
        setter: Option<FunctionId>,
    },
}

/// A reflected field of a host struct. Only the VM knows where it lies.
#[derive(Clone, Copy)]
pub struct RustField {
    /// Its position among the reflected fields of its class's struct.
    pub index: usize,
    /// Checks that the field's Rust type can hold a value.
    pub check: fn(&Value) -> crate::Result<()>,
}

/// What the VM keeps with a definition that comes from Rust, such as a layout or an entry. To this
/// crate and to the compiler it is opaque.
#[derive(Clone)]
pub struct Native(Arc<dyn Any + Send + Sync>);

impl Native {
    pub fn new<T: Any + Send + Sync>(data: T) -> Self {
        Self(Arc::new(data))
    }

    /// What it was made from, if that is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl RustField {
    /// Checks that the field's Rust type can hold `value`.
    pub fn accepts(&self, value: &Value) -> crate::Result<()> {
        (self.check)(value)
    }
}

/// A class's property.
#[derive(Clone)]
pub struct PropertyDefinition {
    /// Name, type, flags and initial value. A dispatcher's type is an array of delegates.
    pub field: Field,
    /// The class that declares it.
    pub owner: ClassId,
    /// Who may use it.
    pub visibility: Visibility,
    /// Where its value is.
    pub storage: Storage,
    /// What a dispatcher broadcasts.
    pub parameters: Vec<Field>,
}

/// A function or an event.
#[derive(Clone, Default)]
pub struct FunctionDefinition {
    /// Name and metadata.
    pub info: Info,
    /// The class whose objects it is called on.
    pub owner: Option<ClassId>,
    /// Its flags.
    pub flags: FunctionFlags,
    /// Who may call it.
    pub visibility: Visibility,
    /// Its parameters, not counting the object.
    pub parameters: Vec<Field>,
    /// Its result's type.
    pub result: Option<Type>,
    /// The parent's and the interfaces' functions that it stands in for.
    pub overrides: Vec<FunctionId>,
    /// For a function of a struct or an enum, or a `static` one, the type that it is declared in.
    pub home: Option<Global>,
    /// What it is known by, if it is a lambda.
    pub lambda: Option<Arc<Lambda>>,
    /// Its Rust body, if it has one.
    pub native: Option<Native>,
    /// The closure that this body calls, if it was built at run time.
    pub closure: Option<Native>,
}

impl FunctionDefinition {
    /// The types in its buffer, the object's first, each with whether it is written back.
    pub fn inputs(&self) -> impl Iterator<Item = (Type, bool)> {
        let object = self.owner.map(|owner| (Type::Object(owner), false));
        let parameters = self.parameters.iter();
        object.into_iter().chain(parameters.map(|it| (it.ty.clone(), it.is_written_back())))
    }

    /// Whether it is an event that scripts write as one: it gives nothing back, and so may wait.
    pub fn is_plain_event(&self) -> bool {
        self.flags.contains(FunctionFlags::EVENT)
            && self.result.is_none()
            && !self.parameters.iter().any(Field::is_written_back)
    }

    /// Whether the two take and give exactly the same.
    pub fn has_signature_of(&self, other: &Self) -> bool {
        let passing = PropertyFlags::REF | PropertyFlags::OUT;
        self.result == other.result
            && !(self.flags ^ other.flags).contains(FunctionFlags::LATENT)
            && self.parameters.len() == other.parameters.len()
            && self.parameters.iter().zip(&other.parameters).all(|(left, right)| {
                left.ty == right.ty && left.flags & passing == right.flags & passing
            })
    }

    /// The type of a delegate to it with `skipped` parameters fixed; none if any is written back.
    pub fn delegate_type(&self, skipped: usize) -> Option<Type> {
        if self.parameters.iter().any(Field::is_written_back) {
            return None;
        }
        let parameters = self.parameters.get(skipped..)?.iter().map(|it| it.ty.clone()).collect();
        let is_latent = self.flags.contains(FunctionFlags::LATENT);
        Some(Type::any_delegate(parameters, self.result.clone(), is_latent))
    }
}

/// A struct.
#[derive(Clone, Default)]
pub struct StructDefinition {
    /// Name and metadata.
    pub info: Info,
    /// Its fields, in order.
    pub fields: Vec<Field>,
    /// Whether scripts see it as a struct, an optional or an enum.
    pub form: StructForm,
    /// Whether `+ - * /` work on it field by field.
    pub is_vector: bool,
    /// For an opaque handle, what is printed in place of its hidden field.
    pub describe: Option<fn(&Value) -> String>,
    /// Its fields' types with nested structs flattened: one per slot.
    pub leaves: Vec<Type>,
    pub is_traced: bool,
    pub is_key: bool,
    pub depth: usize,
}

impl StructDefinition {
    /// A struct that has yet to be laid out.
    pub fn named(info: Info) -> Self {
        Self { info, ..Self::default() }
    }

    /// The position of the field with this name, whatever its case.
    pub fn field_index(&self, name: &str) -> Option<usize> {
        // Setting a part of an optional or an entry could make it a value that no script can.
        let position = self.fields.iter().position(|field| field.info.name == name);
        position.filter(|_| self.form == StructForm::Plain)
    }
}

/// An enum.
#[derive(Clone, Default)]
pub struct EnumDefinition {
    /// Name and metadata.
    pub info: Info,
    /// Its entries by name, in order; never empty.
    pub entries: IndexMap<Name, (Info, i64), foldhash::fast::RandomState>,
    /// How its values lie in slots, if any entry has data.
    pub variants: Option<Variants>,
}

impl EnumDefinition {
    /// The entry with this name, whatever its case.
    pub fn entry(&self, name: &str) -> Option<&(Info, i64)> {
        self.entries.get(&Spelling(name))
    }

    /// The value of an entry that is known to be one of its own; 0 for any other name.
    pub fn number(&self, entry: &str) -> i64 {
        self.entry(entry).map_or(0, |(_, number)| *number)
    }

    /// The name of the entry with this value.
    pub fn name_of(&self, value: i64) -> Option<&Name> {
        // Most enums count up from their first entry.
        let position = usize::try_from(value.wrapping_sub(self.entries.first()?.1.1)).ok();
        let likely = position.and_then(|position| self.entries.get_index(position)).map(|it| it.1);
        likely
            .into_iter()
            .chain(self.entries.values())
            .find(|entry| entry.1 == value)
            .map(|entry| &entry.0.name)
    }
}

/// A named constant.
#[derive(Clone)]
pub struct ConstantDefinition {
    /// Name and metadata.
    pub info: Info,
    /// The class that declares it.
    pub owner: Option<ClassId>,
    /// Who may use it.
    pub visibility: Visibility,
    /// Its type.
    pub ty: Type,
    /// Its value.
    pub value: Arc<Value>,
}
