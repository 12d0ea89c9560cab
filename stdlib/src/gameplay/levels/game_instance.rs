//! `GameInstance`: what outlasts the levels.
//!
//! It is created when it is first asked for, so a game that has no use for one needs no setting for
//! its class.

use bpvm::{Class, ClassFlags, CreateOptions, Obj, Result, Runtime, UClass, ufunctions};

use crate::gameplay::objects::{enclosing, if_of_class, refused, valid};
use crate::gameplay::world::World;

/// The one object that outlives every level, with its waits, its timers, and all that it refers
/// to but actors.
#[derive(UClass, Default)]
#[non_exhaustive]
pub struct GameInstance {}

#[ufunctions]
impl GameInstance {
    /// The game instance, which is created when it is first asked for. With a class, it is typed
    /// as that, or else `none`.
    #[ufunction]
    pub(crate) fn get_game_instance(
        runtime: &mut Runtime,
        #[uparam(types_result, default = None)] class: Option<Class<Self>>,
    ) -> Result<Option<Obj<Self>>> {
        let instance = Self::get_or_create(runtime, class)?;
        if_of_class(runtime, Some(instance), class)
    }
}

impl GameInstance {
    /// `named` is the class that a script has asked for, which settles any doubt about what to create.
    pub(crate) fn get_or_create(
        runtime: &mut Runtime,
        named: Option<Class<Self>>,
    ) -> Result<Obj<Self>> {
        let World { instance, instance_class, .. } = *World::of(runtime)?;
        if let Some(instance) = valid(runtime, instance) {
            return Ok(instance);
        }
        let class = instance_class.map_or_else(|| Self::choose_class(runtime, named), Ok)?;
        let root = runtime.create_prepared(class, &CreateOptions::new(), |runtime, instance| {
            World::of(runtime)?.instance = Some(instance);
            runtime.add_to_root(instance)
        });
        root.map(|root| *root)
    }

    fn choose_class(runtime: &Runtime, named: Option<Class<Self>>) -> Result<Class> {
        let base = runtime.native_class::<Self>()?;
        let only = Self::only_class(runtime, &base);
        let Some(named) = named.filter(|it| only.is_err() && it.untyped() != base.handle()) else {
            return only;
        };
        let named = runtime.class(named)?;
        match Self::only_class(runtime, &named) {
            Err(_) if !named.flags().contains(ClassFlags::ABSTRACT) => Ok(named.handle()),
            only => only,
        }
    }

    /// The one concrete class below `base` that no other inherits from.
    fn only_class(runtime: &Runtime, base: &UClass) -> Result<Class> {
        // A mod does not get to be the game's instance by declaring a class.
        let is_candidate = |class: &UClass| {
            class.is_a(base)
                && !class.flags().contains(ClassFlags::ABSTRACT)
                && class.mod_name().is_none()
        };
        let all: Vec<_> = runtime.classes().filter(is_candidate).collect();
        let mut last =
            all.iter().filter(|class| !all.iter().any(|it| it != *class && it.is_a(class)));
        match (last.next().unwrap_or(base), last.next()) {
            (only, None) => Ok(only.handle()),
            (first, Some(second)) => Err(refused(format!(
                "both `{0}` and `{1}` could be the game instance: name one, as in `GetGameInstance({0})`",
                first.name(),
                second.name()
            ))),
        }
    }

    /// Whether the object is the instance or one of its components.
    pub(crate) fn holds(runtime: &mut Runtime, instance: Option<Obj<Self>>, object: Obj) -> bool {
        instance.is_some() && enclosing(runtime, object).is_ok_and(|found| found == instance)
    }
}
