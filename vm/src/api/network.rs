//! The methods of `Runtime` that only multiplayer needs.
//!
//! They are for the library and for `bpvm-net`, and are no part of the stable API.

use bpvm_model::error::{Error, Result};
use bpvm_model::handle::{Class, Obj};
use bpvm_model::value::Value;

use crate::exec::{Handle, Machine, Router, Runtime};

#[doc(hidden)]
impl Runtime {
    /// Sets what decides where remote events run.
    pub fn set_router(&mut self, router: Option<Router>) {
        self.machine.remote.router = router;
    }

    /// Makes destroying an object do nothing, or undoes that.
    pub fn set_protected(&mut self, object: Obj, is_protected: bool) {
        let protected = &mut self.machine.remote.protected;
        _ = if is_protected { protected.insert(object) } else { protected.remove(&object) };
    }

    /// Has the next change to an object listed in the journal: one by Rust, or a script's to a property that is replicated or watched.
    pub fn track(&mut self, object: Obj) {
        if let Some(object) = self.machine.find(object.key) {
            self.machine.collector.track(object);
        }
    }

    /// Those objects, and perhaps others, since this was last asked.
    pub fn take_journal(&mut self) -> Vec<Obj> {
        self.machine.collector.take_journal()
    }

    /// Tracks nothing more.
    pub fn close_journal(&mut self) {
        self.machine.collector.close_journal();
    }

    /// Does work on steps of its own, and says how many it has used. A limit fault ends only that work, and is in the inner result.
    pub fn on_own_steps<T>(
        &mut self,
        steps: u64,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Result<T>, u64)> {
        self.machine.on_own_steps(steps, |machine| work(Self::of(machine)))
    }

    /// Gives any error to the fault handler, a limit fault too.
    pub fn report_fault(&mut self, error: Error) {
        self.machine.handlers.report(error);
    }

    /// Creates an object and runs its `Construct`, but not what comes after that, until [`finish_creating`](Self::finish_creating).
    /// The object has to root itself, as an actor does.
    pub fn begin_creating(
        &mut self,
        class: Class,
        prepare: impl FnOnce(&mut Self, Obj) -> Result<()>,
    ) -> Result<Obj> {
        self.machine.scope(|machine| {
            let image = machine.linked_image();
            let object =
                machine.instantiate(image.class(image.registry.class_of_handle(class)?), None)?;
            machine.pin(object);
            let handle = Obj::from_key(machine.key_of(object));
            prepare(Self::of(machine), handle)?;
            machine.begin_construction(object, None).map(|()| handle)
        })
    }

    /// Does the rest.
    pub fn finish_creating(&mut self, object: Obj) -> Result<()> {
        self.machine.with_object(object, Machine::finish_construction)
    }

    /// Gives an object any name.
    pub fn rename(&mut self, object: impl Handle, name: &str) -> Result<()> {
        let object = self.machine.peek(object.handle().key)?;
        self.machine.population.objects.rename(object, name.into());
        Ok(())
    }

    /// What the nearest of a class and its parents says of one of the library's settings: with `default`, or in its Rust attribute.
    /// A bool is 0 or 1.
    pub fn class_setting(&self, class: Class, name: &str) -> Option<f64> {
        let registry = &self.machine.image().registry;
        registry.lineage(registry.class_of_handle(class).ok()?).find_map(|class| {
            let class = &registry[class];
            let is_it = |id| registry.is_setting(id) && registry[id].field.info.name == name;
            match class
                .defaults
                .iter()
                .find(|(path, _)| matches!(path[..], [id] if is_it(id)))
                .map(|(_, value)| &**value)
            {
                Some(Value::Bool(flag)) => Some(u8::from(*flag).into()),
                Some(value) => value.to().ok(),
                None => match class.info.meta(name).filter(|_| class.info.is_native)? {
                    "true" => Some(1.0),
                    "false" => Some(0.0),
                    number => number.parse().ok(),
                },
            }
        })
    }
}
