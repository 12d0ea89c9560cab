//! Output, assertions, and a few doors into the VM.
//!
//! Text goes to handlers that the host sets, so a script does no IO of its own.

use bpvm::{
    Class, ClassFlags, Error, FaultKind, Name, Result, Runtime, UClass, UStruct, ufunctions,
};

use crate::text::charge_text;

/// A fault that `catch` has taken.
#[derive(UStruct, Clone, Default)]
pub struct Fault {
    /// Its sort, such as `Destroyed` or `OutOfRange`.
    kind: Name,
    /// What has gone wrong.
    message: String,
}

pub struct System;

#[ufunctions(library)]
impl System {
    /// Writes a value, and a line break, to the game's output.
    #[ufunction(pure, meta(Caller = "named"))]
    fn print(runtime: &mut Runtime, #[uparam(printed)] value: &str) -> Result<()> {
        charge_text(runtime, value.len()).map(|()| runtime.print(value))
    }

    /// Writes a value to the game's warnings.
    #[ufunction(pure, meta(Caller = "named"))]
    fn warn(runtime: &mut Runtime, #[uparam(printed)] value: &str) -> Result<()> {
        charge_text(runtime, value.len()).map(|()| runtime.warn(value))
    }

    /// Faults with `AssertFailed` unless the condition is true.
    #[ufunction(pure)]
    fn assert(condition: bool, #[uparam(default = "")] message: &str) -> Result<()> {
        // More than a fault keeps, and little enough to copy at no cost in steps.
        match (condition, &message[..message.floor_char_boundary(4000)]) {
            (true, _) => Ok(()),
            (false, "") => Err(Error::new(FaultKind::AssertFailed, "the condition is false")),
            (false, message) => Err(Error::new(FaultKind::AssertFailed, message)),
        }
    }

    /// Faults with `AssertFailed` unless the two differ by at most the tolerance.
    #[ufunction(pure)]
    fn assert_near(a: f64, b: f64, #[uparam(default = 1e-6)] tolerance: f64) -> Result<()> {
        if a == b || (a - b).abs() <= tolerance {
            return Ok(());
        }
        Err(Error::new(
            FaultKind::AssertFailed,
            format!("{a:?} is not within {tolerance:?} of {b:?}"),
        ))
    }

    /// The classes below this one that can be created, sorted by their full names. They are typed as it is.
    #[ufunction(pure, meta(Caller = "checked"))]
    fn get_child_classes(
        runtime: &mut Runtime,
        #[uparam(types_result)] class: Class,
    ) -> Result<Vec<Class>> {
        let caller = runtime.calling_mod();
        let parent = runtime.class(class)?;
        let all: Vec<_> = runtime.classes().collect();
        runtime.charge_steps(all.len())?;
        let cannot_be_made = ClassFlags::ABSTRACT | ClassFlags::INTERFACE | ClassFlags::HIDDEN;
        let is_child = |it: &&UClass| {
            **it != parent
                && it.is_a(&parent)
                && !it.flags().intersects(cannot_be_made)
                && runtime.is_class_open_to(caller.as_deref(), it.handle())
        };
        let mut children: Vec<_> = all.iter().filter(is_child).collect();
        children.sort_by_key(|child| child.name());
        Ok(children.into_iter().map(UClass::handle).collect())
    }

    /// Frees every object that nothing reaches, now. It costs a step for each object and reference.
    #[ufunction]
    fn collect_garbage(runtime: &mut Runtime) {
        runtime.collect_garbage();
    }

    /// The class with this name, whatever its case, or `none`.
    #[ufunction(pure, meta(Caller = "checked"))]
    fn find_class(runtime: &mut Runtime, #[uparam(printed)] name: &str) -> Result<Option<Class>> {
        let caller = runtime.calling_mod();
        charge_text(runtime, name.len())?;
        let own =
            caller.as_ref().and_then(|caller| runtime.try_find_class(&format!("{caller}.{name}")));
        let class = own.or_else(|| runtime.try_find_class(name)).as_ref().map(UClass::handle);
        Ok(class.filter(|class| runtime.is_class_open_to(caller.as_deref(), *class)))
    }
}
