//! A folder of `.bp` files as assets, and as one program.
//!
//! Whenever one of them has changed, and all have been read, the whole program is compiled again.

use std::path::PathBuf;
use std::time::Duration;

use bevy_asset::io::Reader;
use bevy_asset::prelude::*;
use bevy_asset::{AssetLoadFailedEvent, AssetLoader, AssetPath, LoadContext, LoadState};
use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use bevy_reflect::TypePath;
use bevy_tasks::futures::check_ready;
use bevy_tasks::futures_lite::StreamExt;
use bevy_tasks::{IoTaskPool, Task};
use bpvm::{Contexts, Source};

use crate::bound::Bindings;
use crate::frame::{Host, ScriptsLoaded, report, with_host};
use crate::links::Links;
use crate::stretch::Stretch;

/// The text of a `.bp` file. Changing one reloads the scripts.
#[derive(Asset, TypePath, Clone, Debug)]
#[non_exhaustive]
pub struct ScriptSource {
    /// The text.
    pub text: String,
}

#[derive(Default, TypePath)]
pub struct Loader;

impl AssetLoader for Loader {
    type Asset = ScriptSource;
    type Settings = ();
    type Error = std::io::Error;

    async fn load(
        &self,
        reader: &mut dyn Reader,
        _: &(),
        _: &mut LoadContext<'_>,
    ) -> std::io::Result<ScriptSource> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).await?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(ScriptSource { text: text.into_owned() }),
            _ => Err(std::io::Error::new(
                std::io::ErrorKind::InvalidData,
                "it is neither UTF-8, nor UTF-16 with a byte-order mark",
            )),
        }
    }

    fn extensions(&self) -> &[&str] {
        &["bp"]
    }
}

/// How often the folder is looked into for new files, while Bevy watches the assets.
const LISTING_INTERVAL: Duration = Duration::from_millis(500);

/// Each script's path and text, or why they cannot be read.
type Texts = Result<Vec<(String, String)>, String>;

#[derive(Resource)]
pub struct Folder {
    path: AssetPath<'static>,
    listing: Option<Task<Result<Vec<PathBuf>, String>>>,
    listed_at: Option<Instant>,
    scripts: Option<Result<Vec<Handle<ScriptSource>>, String>>,
    is_stale: bool,
    /// What was last compiled.
    last: Option<Texts>,
}

/// Bevy's own `load_folder` fails on any file that has no loader, such as an editor's backup.
async fn list(server: AssetServer, folder: AssetPath<'static>) -> Result<Vec<PathBuf>, BevyError> {
    let reader = server.get_source(folder.source())?.reader();
    let mut folders = vec![folder.path().to_owned()];
    let mut scripts = Vec::new();
    while let Some(folder) = folders.pop() {
        let mut entries = reader.read_directory(&folder).await?;
        while let Some(path) = entries.next().await {
            if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
                continue;
            }
            if reader.is_directory(&path).await.unwrap_or(false) {
                folders.push(path);
            } else if path.extension().is_some_and(|ending| ending == "bp") {
                scripts.push(path);
            }
        }
    }
    scripts.sort();
    Ok(scripts)
}

impl Folder {
    pub fn new(path: AssetPath<'static>) -> Self {
        Self { path, listing: None, listed_at: None, scripts: None, is_stale: false, last: None }
    }

    /// `None` while some are being read.
    fn read(&self, server: &AssetServer, sources: &Assets<ScriptSource>) -> Option<Texts> {
        let text = |handle: &Handle<ScriptSource>| match server.load_state(handle) {
            LoadState::Failed(error) => Some(Err(error.to_string())),
            _ => Some(Ok((
                handle.path()?.path().to_string_lossy().into_owned(),
                sources.get(handle)?.text.clone(),
            ))),
        };
        match self.scripts.as_ref()? {
            Ok(scripts) => scripts.iter().map(text).collect(),
            Err(reason) => Some(Err(reason.clone())),
        }
    }
}

pub fn notice_changes(
    mut folder: ResMut<Folder>,
    server: Res<AssetServer>,
    mut changes: MessageReader<AssetEvent<ScriptSource>>,
    mut failures: MessageReader<AssetLoadFailedEvent<ScriptSource>>,
) {
    folder.is_stale |= changes.read().count() + failures.read().count() > 0;
    if let Some(listed) = folder.listing.as_mut().and_then(check_ready) {
        let load = |path| {
            server.load(
                AssetPath::from_path_buf(path).with_source(folder.path.source().clone_owned()),
            )
        };
        let scripts = Some(listed.map(|paths| paths.into_iter().map(load).collect()));
        folder.is_stale |= scripts != folder.scripts;
        folder.scripts = scripts;
        folder.listing = None;
    }
    if folder.listing.is_none()
        && folder
            .listed_at
            .is_none_or(|then| server.watching_for_changes() && then.elapsed() > LISTING_INTERVAL)
    {
        let listing = list(server.clone(), folder.path.clone());
        folder.listing = Some(
            IoTaskPool::get().spawn(async { listing.await.map_err(|error| error.to_string()) }),
        );
        folder.listed_at = Some(Instant::now());
    }
}

pub fn compile_if_stale(world: &mut World) {
    let folder = world.resource::<Folder>();
    let Some(read) =
        folder.is_stale.then(|| folder.read(world.resource(), world.resource())).flatten()
    else {
        return;
    };
    let mut folder = world.resource_mut::<Folder>();
    folder.is_stale = false;
    if folder.last.replace(read.clone()).as_ref() == Some(&read) {
        return;
    }
    match read {
        Ok(texts) => {
            let sources: Vec<_> =
                texts.iter().map(|(path, text)| Source::new(path, text)).collect();
            _ = with_host(world, |host, world| {
                host.load(world, &sources);
                Ok(())
            });
        }
        Err(reason) => report(world, format!("the scripts cannot be read: {reason}")),
    }
}

impl Host {
    fn load(&mut self, world: &mut World, sources: &[Source]) {
        Bindings::exchange_all(world, &mut self.vm, [Stretch::WHOLE], |_, _, _| {});
        let classes = std::mem::take(&mut world.resource_mut::<Bindings>().classes);
        let outcome = self.vm.lending(&mut Contexts::new().with_mut(&mut *world)).reload(sources);
        world.resource_mut::<Bindings>().classes = classes;
        let reloaded = match outcome {
            Ok(reloaded) => reloaded,
            Err(error) if self.is_loaded => {
                return report(world, format!("{error}\nthe old scripts run on"));
            }
            Err(error) => return report(world, error.to_string()),
        };
        for warning in reloaded
            .warnings
            .iter()
            .map(ToString::to_string)
            .chain(reloaded.mismatches.iter().map(ToString::to_string))
        {
            bevy_log::warn!("{warning}");
        }
        self.run(world, Bindings::renew);
        world.resource_mut::<Links>().retry_failed();
        world.write_message(ScriptsLoaded);
        if std::mem::replace(&mut self.is_loaded, true) {
            return bevy_log::info!("the scripts have been reloaded");
        }
        self.catch_up(world);
        // It is not started as `bp run` starts it, since the app outlasts it.
        if let Ok(main) = self.vm.find_function("Main") {
            self.run(world, |runtime| runtime.start(None, &main, &mut main.params()).map(drop));
        }
    }
}
