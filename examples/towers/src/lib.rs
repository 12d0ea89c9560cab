//! A tower defence on `hecs`. The enemies are entities, and the towers and the waves are scripts.
//!
//! The game keeps its data. Scripts get their turn in a frame as one more system.

pub mod ecs;
mod natives;

use std::path::{Path, PathBuf};

use bpvm::{
    Contexts, Gameplay, Mod, Permissions, Reloaded, Result, Runtime, Snapshot, Source, Vm,
    VmBuilder,
};
use ecs::{Health, Position, Score, Speed};
use natives::{Battle, Herald};

pub const FRAME_SECONDS: f32 = 0.05;

/// A folder of this example.
pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// All that is not the VM's.
#[derive(Default)]
pub struct Data {
    pub world: hecs::World,
    pub score: Score,
    pub announcements: Vec<String>,
}

impl Data {
    fn with_contexts<T>(&mut self, body: impl FnOnce(&mut Contexts<'_>) -> T) -> T {
        let mut battle = Battle { world: &mut self.world, score: &mut self.score };
        body(
            &mut Contexts::new()
                .with_borrows(&mut battle)
                .with_mut::<dyn Herald>(&mut self.announcements),
        )
    }
}

/// With this, the game's own `bp` runs its scripts' tests.
impl bpvm_cli::Game for Data {
    fn builder() -> VmBuilder {
        Vm::builder().with_stdlib().register_all_in(module_path!())
    }

    fn lend(&mut self, body: &mut dyn FnMut(&mut Contexts<'_>)) {
        self.with_contexts(body);
    }

    fn frame(runtime: &mut Runtime, seconds: f64) -> Result<()> {
        runtime.visit_context::<Battle, _>(|battle| ecs::advance(battle.world, seconds as f32))?;
        runtime.tick(seconds)?;
        runtime
            .visit_context::<Battle, _>(|battle| ecs::remove_finished(battle.world, battle.score))
    }

    fn prepare_mod(given: Mod) -> Mod {
        given.permissions(Permissions::all().deny_category("Waves")).steps(10_000)
    }
}

/// A game between two frames. A real one would write both halves to a file.
pub struct Save {
    scripts: Vec<u8>,
    enemies: Vec<(hecs::Entity, Position, Speed, Health)>,
    score: Score,
}

pub struct Game {
    pub vm: Vm,
    pub data: Data,
}

impl Game {
    /// Loads the scripts, each mod in `mods`, and the config file.
    pub fn new(builder: VmBuilder, scripts: &[Source]) -> Result<Self> {
        let mut vm = builder.build()?;
        vm.load(scripts)?;
        let mods = ["mods/frost", "mods/greedy"]
            .map(|name| Mod::from_folder(folder(name)).map(<Data as bpvm_cli::Game>::prepare_mod));
        for left_out in vm.load_mods(mods.into_iter().collect::<Result<Vec<_>, _>>()?).left_out {
            vm.warn(&left_out.to_string());
        }
        vm.load_config_paths([folder("scripts/config.toml")])?;
        Ok(Self { vm, data: Data::default() })
    }

    pub fn start(&mut self) -> Result<()> {
        self.data.with_contexts(|contexts| {
            self.vm.with_contexts(contexts, |it| it.start_main().map(drop))
        })
    }

    pub fn frame(&mut self) -> Result<()> {
        self.data.with_contexts(|contexts| {
            self.vm.with_contexts(contexts, |it| {
                <Data as bpvm_cli::Game>::frame(it, FRAME_SECONDS.into())
            })
        })
    }

    pub fn reload(&mut self, scripts: &[Source]) -> Result<Reloaded> {
        Ok(self.data.with_contexts(|contexts| self.vm.lending(contexts).reload(scripts))?)
    }

    pub fn save(&mut self) -> Result<Save> {
        let rows = self.data.world.query_mut::<(hecs::Entity, &Position, &Speed, &Health)>();
        let enemies = rows
            .into_iter()
            .map(|(entity, position, speed, health)| (entity, *position, *speed, *health));
        Ok(Save {
            enemies: enemies.collect(),
            scripts: self.vm.snapshot()?.to_bytes()?,
            score: self.data.score,
        })
    }

    /// The scripts may have been patched since the save was made.
    pub fn load(&mut self, save: &Save) -> Result<Reloaded> {
        let snapshot = Snapshot::from_bytes(&save.scripts)?;
        let mut data = Data { score: save.score, ..Data::default() };
        for &(entity, position, speed, health) in &save.enemies {
            data.world.spawn_at(entity, (position, speed, health));
        }
        let report = data.with_contexts(|contexts| self.vm.lending(contexts).migrate(&snapshot))?;
        self.data = data;
        Ok(report)
    }
}
