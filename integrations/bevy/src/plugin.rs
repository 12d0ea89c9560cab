//! The plugin: what a game chooses, and where the systems go.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use bevy_app::{App, Plugin, PreUpdate, Update};
use bevy_asset::{AssetApp, AssetServer};
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{InternedScheduleLabel, ScheduleLabel};
use bevy_input::InputSystems;
use bevy_reflect::{GetTypeRegistration, Reflect, Typed};
use bpvm::{Error, ErrorKind, Result, Vm, VmBuilder};

use crate::assets::{Folder, Loader, ScriptSource, compile_if_stale, notice_changes};
use crate::bound::Bindings;
use crate::expose::Exposed;
use crate::frame::{Host, HostSlot, ScriptError, ScriptsLoaded, play_frame};
use crate::input::feed_input;
use crate::links::Links;
use crate::transforms::{Syncer, note_orphan};

/// The scripts' frame. Put your systems before it or after it.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScriptSystems;

/// Runs a folder of scripts. Add it after Bevy's `AssetPlugin`, which is among the default ones.
#[must_use]
pub struct ScriptPlugin {
    folder: String,
    schedule: InternedScheduleLabel,
    types: Vec<fn(&mut Exposed)>,
    configure: Box<dyn Fn(VmBuilder) -> VmBuilder + Send + Sync>,
    declarations: Option<PathBuf>,
    #[cfg(feature = "debug")]
    debugger_port: Option<u16>,
}

impl ScriptPlugin {
    /// The `.bp` files in this folder of the assets, and in the folders inside it, are the program.
    pub fn new(folder: impl Into<String>) -> Self {
        Self {
            folder: folder.into(),
            schedule: Update.intern(),
            types: Vec::new(),
            configure: Box::new(|builder| builder),
            declarations: None,
            #[cfg(feature = "debug")]
            debugger_port: None,
        }
    }

    /// Runs the scripts' frames in another schedule than `Update`, such as `FixedUpdate`.
    pub fn in_schedule(self, schedule: impl ScheduleLabel) -> Self {
        Self { schedule: schedule.intern(), ..self }
    }

    /// For `Health`, scripts get `Entity.Health`, `HasHealth()`, `InsertHealth(…)`, `RemoveHealth()` and `QueryHealth()`.
    pub fn with_component<
        T: Component<Mutability = Mutable> + Reflect + Typed + GetTypeRegistration,
    >(
        mut self,
    ) -> Self {
        self.types.push(Exposed::component::<T>);
        self
    }

    /// For `Score`, scripts get `GetScore()`, `SetScore(…)` and `HasScore()`.
    pub fn with_resource<
        T: Resource<Mutability = Mutable> + Reflect + Typed + GetTypeRegistration,
    >(
        mut self,
    ) -> Self {
        self.types.push(Exposed::resource::<T>);
        self
    }

    /// For `Hit`, scripts get `SendHit(…)` and `await NextHit()`.
    pub fn with_message<T: Message + Reflect + Typed + GetTypeRegistration>(mut self) -> Self {
        self.types.push(Exposed::message::<T>);
        self
    }

    /// Changes how the VM is built: with your own natives, limits, seed or save store. It is called after those that were given before it.
    pub fn with_vm(
        self,
        configure: impl Fn(VmBuilder) -> VmBuilder + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.configure;
        Self { configure: Box::new(move |builder| configure(earlier(builder))), ..self }
    }

    /// Keeps the [`declarations`](Self::declarations) in a file, from which `bp` and editors know them. Give it the ending `.bpi`, and put it among the scripts.
    pub fn with_declarations_in(self, path: impl Into<PathBuf>) -> Self {
        Self { declarations: Some(path.into()), ..self }
    }

    /// Lets an editor attach on a port of 127.0.0.1. It cannot go back in time, since no snapshot holds Bevy's world.
    #[cfg(feature = "debug")]
    pub fn with_debugger(self, port: u16) -> Self {
        Self { debugger_port: Some(port), ..self }
    }

    /// All that scripts get from this plugin and from your natives, as the text of a `.bpi` file.
    pub fn declarations(&self) -> Result<String> {
        self.build_vm(Vm::builder()).map(|(mut vm, _)| vm.export_declarations())
    }

    fn build_vm(&self, builder: VmBuilder) -> Result<(Vm, Exposed)> {
        let mut exposed = Exposed::default();
        for expose in &self.types {
            expose(&mut exposed);
        }
        if !exposed.mistakes.is_empty() {
            return Err(Error::new(ErrorKind::WrongType, exposed.mistakes.join("\n")));
        }
        let natives = crate::entity::natives()
            .merge(exposed.shapes.module.clone())
            .merge(exposed.natives.clone());
        Ok(((self.configure)(builder.with_stdlib().module(natives)).build()?, exposed))
    }

    fn write_declarations(&self, vm: &mut Vm) {
        let Some(path) = &self.declarations else { return };
        let text = vm.export_declarations();
        // Writing what is there already would wake whatever watches the folder.
        if std::fs::read(path).ok().as_deref() != Some(text.as_bytes())
            && let Err(error) = std::fs::write(path, text)
        {
            bevy_log::warn!("cannot write {}: {error}", path.display());
        }
    }
}

impl Plugin for ScriptPlugin {
    /// Like Bevy's own plugins, it panics if the game's Rust code has set it up wrongly.
    fn build(&self, app: &mut App) {
        let (reporter, faults) = channel();
        let builder = Vm::builder()
            .on_print(|line| bevy_log::info!("{line}"))
            .on_warn(|line| bevy_log::warn!("{line}"))
            .on_fault(move |fault| _ = reporter.send(fault.to_string()));
        let (mut vm, exposed) = self
            .build_vm(builder)
            .unwrap_or_else(|error| panic!("the scripts' natives cannot be registered: {error}"));
        self.write_declarations(&mut vm);
        let Exposed { shapes, columns, deliveries, setups, .. } = exposed;
        for note in &shapes.notes {
            bevy_log::debug!("{note}");
        }
        for setup in setups {
            setup(app);
        }
        assert!(
            app.world().contains_resource::<AssetServer>(),
            "`ScriptPlugin` has to come after `AssetPlugin`"
        );
        let host = Host {
            vm,
            faults,
            shapes,
            deliveries,
            syncer: Syncer::new(app.world_mut()),
            is_loaded: false,
            #[cfg(feature = "debug")]
            debugger: self.debugger_port.and_then(|port| {
                bpvm::Debugger::listen(port).inspect_err(|error| bevy_log::warn!("{error}")).ok()
            }),
        };
        app.init_asset::<ScriptSource>()
            .init_asset_loader::<Loader>()
            .add_message::<ScriptError>()
            .add_message::<ScriptsLoaded>()
            .init_resource::<Links>()
            .insert_resource(Bindings::new(columns))
            .add_observer(note_orphan)
            .insert_resource(HostSlot {
                host: Mutex::new(Some(Box::new(host))),
                put_off: Vec::new(),
            })
            .insert_resource(Folder::new(self.folder.clone().into()))
            .add_systems(
                PreUpdate,
                (notice_changes, compile_if_stale, feed_input).chain().after(InputSystems),
            )
            .add_systems(self.schedule, play_frame.in_set(ScriptSystems));
    }
}

impl std::fmt::Debug for ScriptPlugin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ScriptPlugin").field("folder", &self.folder).finish_non_exhaustive()
    }
}
