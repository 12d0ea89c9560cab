//! Creating, finding, borrowing and destroying objects.
//!
//! Each method looks its handle up again. A borrow of an object's struct borrows the runtime too,
//! so no script can run while the host holds one.

use std::any::TypeId;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::handle::{Class, Obj};
use bpvm_model::name::{Name, same_name};
use bpvm_model::registry::Global;
use bpvm_model::types::ClassId;
use bpvm_model::value::Value;

use super::import::is_identifier;
use super::reflect::UClass;
use crate::exec::{
    Handle, IntoValue, Machine, Root, Runtime, RustType, Sealed, class_of_rust_type,
};
use crate::heap::ObjectRef;
use crate::image::NativeClass;

/// Anything that names a class: its name, a [`UClass`] or a [`Class`].
pub trait ClassSelector: Sealed {
    /// The class in this VM.
    fn select(self, runtime: &Runtime) -> Result<Class>;
}

impl Sealed for &str {}
impl Sealed for &String {}
impl Sealed for &UClass {}
impl<T> Sealed for Class<T> {}

impl ClassSelector for &str {
    #[inline]
    fn select(self, runtime: &Runtime) -> Result<Class> {
        runtime.machine.edition.class_named(self)
    }
}

impl ClassSelector for &String {
    fn select(self, runtime: &Runtime) -> Result<Class> {
        self.as_str().select(runtime)
    }
}

impl ClassSelector for &UClass {
    fn select(self, runtime: &Runtime) -> Result<Class> {
        runtime.check_family(&self.image, self.name()).map(|()| self.handle())
    }
}

impl<T> ClassSelector for Class<T> {
    fn select(self, _: &Runtime) -> Result<Class> {
        Ok(self.untyped())
    }
}

/// What an object is given before its `Construct` runs.
#[derive(Clone, Debug, Default)]
pub struct CreateOptions {
    name: Option<Name>,
    outer: Option<Obj>,
    properties: Vec<(String, Result<Value>)>,
}

impl CreateOptions {
    /// Nothing but the class's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// A name instead of `Class_0`: letters, digits and `_`, and no other object's.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The object that the new one is a part of. The new one keeps it alive.
    #[must_use]
    pub fn outer(self, outer: impl Handle) -> Self {
        Self { outer: Some(outer.handle().untyped()), ..self }
    }

    /// A value for a property, or for a path such as `Vitals.Max`.
    #[must_use]
    pub fn set(mut self, path: &str, value: impl IntoValue) -> Self {
        self.properties.push((path.to_owned(), value.into_value()));
        self
    }

    /// Gives the outer. The handles in here have to outlast the allocation of the new object.
    fn check_and_pin(&self, machine: &mut Machine) -> Result<Option<ObjectRef>> {
        if let Some(name) = &self.name {
            check_free_name(machine, name)?;
        }
        let outer = self.outer.map(|outer| machine.resolve(outer.key)).transpose()?;
        if let Some(outer) = outer {
            machine.pin(outer);
        }
        for value in self.properties.iter().filter_map(|(_, value)| value.as_ref().ok()) {
            value.each_object(&mut |handle| {
                _ = machine.resolve(handle.key).map(|object| machine.pin(object))
            });
        }
        Ok(outer)
    }

    fn apply(&self, machine: &mut Machine, object: ObjectRef) -> Result<()> {
        let handle: Obj = Obj::from_key(machine.key_of(object));
        for (path, value) in &self.properties {
            Runtime::of(machine).set_property(
                handle,
                path,
                value.as_ref().map_err(Error::clone)?,
            )?;
        }
        if let Some(name) = &self.name {
            machine.population.objects.rename(object, name.clone());
        }
        Ok(())
    }
}

impl Runtime {
    #[inline(always)]
    fn class_id(&self, class: impl ClassSelector) -> Result<ClassId> {
        self.machine.image().registry.class_of_handle(class.select(self)?)
    }

    /// The reflection data of a class.
    pub fn class(&self, class: impl ClassSelector) -> Result<UClass> {
        self.class_id(class).map(|id| UClass { image: self.machine.edition.shared_image(), id })
    }

    /// Creates an object, as `new` does. It lives at least as long as the [`Root`]. A fault in
    /// `Construct` is reported, and the object is still made.
    pub fn create(&mut self, class: impl ClassSelector) -> Result<Root> {
        self.create_with(class, &CreateOptions::new())
    }

    /// Creates an object of a registered Rust class.
    pub fn create_native<T: NativeClass>(&mut self) -> Result<Root<T>> {
        let class = class_of_rust_type(&self.machine.image().registry, RustType::of::<T>())?;
        self.create_object(class, &CreateOptions::new(), |_, _| Ok(()))
    }

    /// Creates an object with a name, an outer, or properties that `Construct` will see.
    pub fn create_with(
        &mut self,
        class: impl ClassSelector,
        options: &CreateOptions,
    ) -> Result<Root> {
        self.create_object(self.class_id(class)?, options, |_, _| Ok(()))
    }

    /// Creates an object of `T` or a child of it, which `prepare` may change before `Construct`.
    pub fn create_prepared<T: NativeClass>(
        &mut self,
        class: impl ClassSelector,
        options: &CreateOptions,
        prepare: impl FnOnce(&mut Self, Obj<T>) -> Result<()>,
    ) -> Result<Root<T>> {
        self.create_object(self.child_class::<T>(class)?, options, prepare)
    }

    /// As [`create_prepared`](Self::create_prepared), for a class whose objects root themselves.
    #[doc(hidden)]
    #[inline(always)]
    pub fn create_unrooted<T: NativeClass>(
        &mut self,
        class: impl ClassSelector,
        options: Option<&CreateOptions>,
        prepare: impl FnOnce(&mut Self, Obj<T>) -> Result<()>,
    ) -> Result<Obj<T>> {
        let class = self.child_class::<T>(class)?;
        self.create_kept(class, options, prepare, Machine::handle_of)
    }

    /// The class, typed as a Rust class or interface that it is.
    pub fn cast_class<T: NativeClass>(&self, class: impl ClassSelector) -> Result<Class<T>> {
        let class = self.child_class::<T>(class)?;
        Ok(Class::from_key(self.machine.image().registry.class_handle(class).key))
    }

    #[inline(always)]
    fn child_class<T: NativeClass>(&self, class: impl ClassSelector) -> Result<ClassId> {
        let image = &self.machine.image();
        let class = image.class(self.class_id(class)?);
        if class.has_struct::<T>() {
            return Ok(class.id);
        }
        let wanted = image.class(class_of_rust_type(&image.registry, RustType::of::<T>())?);
        if !class.is_a(wanted) {
            let class = class.name();
            let wanted = wanted.name();
            return Err(error!(ErrorKind::WrongClass, "`{class}` is not a `{wanted}`"));
        }
        Ok(class.id)
    }

    /// The VM's one object of a Rust class. It is created when there is none, and lives until it
    /// is destroyed.
    #[inline]
    pub fn singleton<T: NativeClass>(&mut self) -> Result<Obj<T>> {
        match self.machine.find_singleton::<T>() {
            Some(object) => Ok(Obj::from_key(self.machine.key_of(object))),
            None => self.create_singleton(),
        }
    }

    /// Borrows the [`singleton`](Self::singleton)'s struct, more quickly than by its handle.
    #[inline(always)]
    pub fn singleton_mut<T: NativeClass>(&mut self) -> Result<&mut T> {
        self.machine
            .singleton_struct_mut(|machine| Self::of(machine).create_listed_singleton::<T>())
    }

    /// Borrows the [`singleton`](Self::singleton)'s struct, if it has been created.
    #[inline]
    pub fn get_singleton<T: NativeClass>(&self) -> Option<&T> {
        self.machine.singleton_struct()
    }

    #[cold]
    fn create_listed_singleton<T: NativeClass>(&mut self) -> Result<ObjectRef> {
        let created = self.create_singleton::<T>()?;

        self.machine.peek(created.key)
    }

    #[cold]
    fn create_singleton<T: NativeClass>(&mut self) -> Result<Obj<T>> {
        let class = class_of_rust_type(&self.machine.image().registry, RustType::of::<T>())?;
        let root = self.create_object(class, &CreateOptions::new(), |runtime, object: Obj<T>| {
            let object = runtime.machine.resolve(object.key)?;
            runtime.machine.population.add_singleton(object);
            Ok(())
        });
        root.map(|root| *root)
    }

    fn create_object<T>(
        &mut self,
        class: ClassId,
        options: &CreateOptions,
        prepare: impl FnOnce(&mut Self, Obj<T>) -> Result<()>,
    ) -> Result<Root<T>> {
        self.create_kept(class, Some(options), prepare, Machine::root)
    }

    /// `keep` roots the new object, at least until the call returns.
    #[inline(always)]
    fn create_kept<T, Kept>(
        &mut self,
        class: ClassId,
        options: Option<&CreateOptions>,
        prepare: impl FnOnce(&mut Self, Obj<T>) -> Result<()>,
        keep: impl FnOnce(&mut Machine, ObjectRef) -> Kept,
    ) -> Result<Kept> {
        self.machine.scope(
            #[inline(always)]
            |machine| {
                let outer = options.map_or(Ok(None), |options| options.check_and_pin(machine))?;
                let object = machine.instantiate(machine.linked_image().class(class), outer)?;
                let kept = keep(machine, object);
                let handle = Obj::from_key(machine.key_of(object));
                if let Some(options) = options {
                    options.apply(machine, object)?;
                }
                prepare(Self::of(machine), handle)?;
                if let Err(limit) = machine.construct(object, None) {
                    machine.destroy(object, Some(limit))?;
                }
                Ok(kept)
            },
        )
    }

    /// Keeps an object alive for as long as the guard.
    pub fn root<H: Handle>(&mut self, object: H) -> Result<Root<H::Class>> {
        self.machine.resolve(object.handle().key).map(|object| self.machine.root(object))
    }

    /// Keeps a valid object alive until it is destroyed, or taken out of the root set again. This
    /// is not counted as a [`Root`] is, and suits great numbers of objects.
    #[inline]
    pub fn add_to_root(&mut self, object: impl Handle) -> Result<()> {
        let object = self.machine.peek(object.handle().key)?;
        self.machine.set_rooted(object, object.is_valid());
        Ok(())
    }

    /// Undoes [`add_to_root`](Self::add_to_root). Does nothing to an object that is gone.
    pub fn remove_from_root(&mut self, object: impl Handle) {
        if let Ok(object) = self.machine.peek(object.handle().key) {
            self.machine.set_rooted(object, false);
        }
    }

    /// A class's default object. New objects start as copies of it, so changing it changes them.
    pub fn default_object(&self, class: impl ClassSelector) -> Result<Obj> {
        let class = self.machine.image().class(self.class_id(class)?);
        Ok(Obj::from_key(self.machine.key_of(self.machine.defaults(class))))
    }

    /// Whether the handle's object is there, and has not been destroyed.
    #[inline]
    pub fn is_valid(&self, object: impl Handle) -> bool {
        self.machine.find(object.handle().key).is_some_and(ObjectRef::is_valid)
    }

    /// Ends an object and its components, as `Destroy()` does. Its members stay usable, and its
    /// Rust struct is not dropped, until the host's outermost call returns.
    pub fn destroy(&mut self, object: impl Handle) -> Result<()> {
        self.machine.scope(|machine| {
            let object = machine.resolve(object.handle().key)?;
            machine.pin(object);
            machine.destroy(object, None)
        })
    }

    /// The object's class.
    pub fn class_of(&self, object: impl Handle) -> Result<UClass> {
        let id = self.machine.peek(object.handle().key)?.class().id;
        Ok(UClass { image: self.machine.edition.shared_image(), id })
    }

    /// The object's class as a plain handle, which is quicker to get.
    #[doc(hidden)]
    #[inline]
    pub fn class_handle_of(&self, object: impl Handle) -> Result<Class> {
        let id = self.machine.peek(object.handle().key)?.class().id;
        Ok(self.machine.image().registry.class_handle(id))
    }

    /// Whether the object is there, and its class declares any components.
    #[doc(hidden)]
    #[inline]
    pub fn has_components(&self, object: impl Handle) -> bool {
        self.machine
            .find(object.handle().key)
            .is_some_and(|it| !it.class().memory.components.is_empty())
    }

    /// The object's name, such as `Door_0`.
    pub fn name_of(&self, object: impl Handle) -> Result<String> {
        self.machine
            .peek(object.handle().key)
            .map(|object| self.machine.population.objects.name(object).to_string())
    }

    /// The object that this one is a part of: for a component, its owner.
    pub fn outer_of(&mut self, object: impl Handle) -> Result<Option<Obj>> {
        Ok(self
            .machine
            .resolve(object.handle().key)?
            .outer()
            .map(|outer| self.machine.handle_of(outer)))
    }

    /// The components that the object's class declares, its parent's first.
    pub fn components_of(&mut self, object: impl Handle) -> Result<Vec<Obj>> {
        let object = self.machine.resolve(object.handle().key)?;
        Ok(object.components().map(|component| self.hand_out(component)).collect())
    }

    /// The object with this name, whatever its case. Looks through all objects.
    pub fn find_object(&mut self, name: &str) -> Result<Obj> {
        self.machine.object_named(name).map(|object| self.hand_out(object))
    }

    fn hand_out(&mut self, object: ObjectRef) -> Obj {
        self.machine.collector.keep(object);
        self.machine.handle_of(object)
    }

    /// The valid objects of a class and its children, by class and then oldest first. Among them
    /// may be garbage that has not been collected yet.
    pub fn objects_of(&mut self, class: impl ClassSelector) -> Result<Vec<Obj>> {
        let image = self.machine.linked_image();
        let class = image.class(self.class_id(class)?);
        let is_wanted =
            |it: &ObjectRef| it.is_valid() && !it.is_template() && it.class().is_a(class);
        let mut found: Vec<_> = self.machine.live_objects().filter(is_wanted).collect();
        found.sort_unstable_by_key(|object| (object.class().id, object.number()));
        Ok(found.into_iter().map(|object| self.hand_out(object)).collect())
    }

    /// The handle, typed as a Rust class or interface that its object is.
    pub fn cast<T: NativeClass>(&self, object: impl Handle) -> Result<Obj<T>> {
        let key = object.handle().key;
        let image = &self.machine.image();
        let object = self.machine.peek(key)?;
        let wanted = class_of_rust_type(&image.registry, RustType::of::<T>())?;
        if object.class().is_a(image.class(wanted)) {
            Ok(Obj::from_key(key))
        } else {
            Err(self.machine.no_struct::<T>(object))
        }
    }

    /// The same as [`cast`](Self::cast), for where another class is no error.
    pub fn try_cast<T: NativeClass>(&self, object: impl Handle) -> Option<Obj<T>> {
        let key = object.handle().key;
        let image = &self.machine.image();
        let class = self.machine.find(key)?.class();
        let is_one = if T::IS_INTERFACE {
            class.is_a(image.class(image.registry.rust_types.get(&TypeId::of::<T>())?.class()?))
        } else {
            class.has_struct::<T>()
        };
        is_one.then(|| Obj::from_key(key))
    }

    /// Borrows an object's Rust struct.
    #[inline(always)]
    pub fn get<H: Handle<Class: NativeClass>>(&self, object: H) -> Result<&H::Class> {
        let object = self.machine.peek(object.handle().key)?;
        self.machine.host_struct(object).ok_or_else(|| self.machine.no_struct::<H::Class>(object))
    }

    /// Borrows an object's Rust struct, if the object [`is_valid`](Self::is_valid).
    #[inline(always)]
    pub fn get_valid<H: Handle<Class: NativeClass>>(&self, object: H) -> Option<&H::Class> {
        let object = self.machine.find(object.handle().key).filter(|object| object.is_valid())?;
        self.machine.host_struct(object)
    }

    /// Borrows an object's Rust struct, to change it.
    #[inline(always)]
    pub fn get_mut<H: Handle<Class: NativeClass>>(&mut self, object: H) -> Result<&mut H::Class> {
        let object = self.machine.peek(object.handle().key)?;
        self.machine.host_struct_mut(object)
    }
}

impl Runtime {
    /// Has the next change to an object noted: one by Rust, or a script's to a `watched` property.
    /// A call must be under way.
    #[doc(hidden)]
    pub fn watch(&mut self, object: impl Handle) -> Result<()> {
        let object = self.machine.peek(object.handle().key)?;
        self.machine.watch(object);
        Ok(())
    }

    /// The watched objects that have changed since this was last asked. `None` if nothing has been
    /// watched in this outermost call, so that anything may have.
    #[doc(hidden)]
    pub fn take_changed(&mut self) -> Option<Vec<Obj>> {
        self.machine.collector.take_changed()
    }
}

fn check_free_name(machine: &Machine, name: &str) -> Result<()> {
    let is_reserved = same_name(name, "none")
        || name.starts_with("Default__")
        || name.rsplit_once('_').is_some_and(|(class, number)| {
            number.parse::<u64>().is_ok()
                && machine
                    .image()
                    .registry
                    .globals_named(class)
                    .any(|it| matches!(it, Global::Class(_)))
        });
    if !is_identifier(name) || is_reserved {
        return Err(error!(ErrorKind::Syntax, "`{name}` cannot be given to an object as its name"));
    }
    match machine.object_named(name) {
        Ok(other) if other.is_valid() => {
            Err(error!(ErrorKind::Syntax, "another object is named `{name}`"))
        }
        _ => Ok(()),
    }
}
