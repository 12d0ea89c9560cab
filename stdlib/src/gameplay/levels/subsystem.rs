//! `Subsystem`: one object for each class, which outlasts the levels.
//!
//! A game has only one game instance, so a mod that needs lasting state declares a subsystem instead.

use bpvm::{Class, CreateOptions, Obj, Result, Runtime, UClass, ufunctions};

use crate::gameplay::objects::{enclosing, valid};

/// The one object of its class, which outlives every level with its waits and its timers.
#[derive(UClass, Default)]
#[uclass(abstract)]
#[non_exhaustive]
pub struct Subsystem {}

/// The subsystems so far. It is apart from `World`, so that a game without any has nothing more in its snapshots.
#[derive(UClass, Default)]
#[uclass(hidden)]
pub struct Subsystems {
    #[uproperty(hidden)]
    all: Vec<Option<Obj<Subsystem>>>,
}

#[ufunctions]
impl Subsystem {
    /// The one object of exactly this class, which is created when it is first asked for.
    #[ufunction]
    fn get_subsystem(
        runtime: &mut Runtime,
        #[uparam(types_result)] class: Class<Self>,
    ) -> Result<Obj<Self>> {
        let list = runtime.singleton::<Subsystems>()?;
        let mut has_ended = false;
        runtime.charge_steps(runtime.get(list)?.all.len() / 8)?;
        for &known in &runtime.get(list)?.all {
            match valid(runtime, known) {
                Some(known) if runtime.class_of(known)?.handle() == class.untyped() => {
                    return Ok(known);
                }
                Some(_) => {}
                None => has_ended = true,
            }
        }
        if has_ended {
            let living = runtime
                .get(list)?
                .all
                .iter()
                .map(|it| valid(runtime, *it))
                .filter(Option::is_some)
                .collect();
            runtime.get_mut(list)?.all = living;
        }
        // It is listed before its `Construct` runs, which may ask for it again.
        let created =
            runtime.create_prepared(class, &CreateOptions::new(), |runtime, subsystem| {
                runtime.get_mut(list)?.all.push(Some(subsystem));
                Ok(())
            });
        created.map(|root| *root)
    }
}

impl Subsystem {
    /// Whether the object is a subsystem, or one of its components.
    pub(super) fn holds(runtime: &mut Runtime, object: Obj) -> bool {
        let found = enclosing::<Self>(runtime, object).ok().flatten();
        found.is_some()
            && runtime.get_singleton::<Subsystems>().is_some_and(|it| it.all.contains(&found))
    }
}
