//! Save slots, over a store that the host chooses.
//!
//! The store is a trait, since many platforms give a game no plain files.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bpvm::{Class, Error, ErrorKind, Obj, Result, Runtime, UClass, ufunctions};

use crate::gameplay::objects::if_of_class;
use crate::gameplay::world::World;
use crate::text::charge_text;

/// So that, with each byte spelled out, it still fits into a file's name.
const LONGEST_SLOT_BYTES: usize = 80;
/// A store may take long whatever the size.
const STEPS_PER_USE: usize = 1000;

/// Where the slots are kept. A slot's name is any text of up to 80 bytes, and comes from scripts.
pub trait SaveStore: Send + 'static {
    /// A slot's bytes; `None` if there is no such slot.
    fn read(&mut self, slot: &str) -> io::Result<Option<Vec<u8>>>;
    /// Replaces a slot: wholly, or not at all.
    fn write(&mut self, slot: &str, bytes: &[u8]) -> io::Result<()>;
    /// Removes a slot, and says whether it was there.
    fn delete(&mut self, slot: &str) -> io::Result<bool>;
    /// Whether there is such a slot.
    fn contains(&mut self, slot: &str) -> io::Result<bool> {
        self.read(slot).map(|bytes| bytes.is_some())
    }
}

/// Keeps scripts from filling a store: checks that one more slot fits beside slots of these sizes.
pub fn check_quota(others: impl Iterator<Item = u64>, bytes: usize) -> io::Result<()> {
    const MOST_SLOTS: usize = 1000;
    const MOST_BYTES: u64 = 256 << 20;
    let (count, total) =
        others.fold((1, bytes as u64), |all, size| (all.0 + 1, size.saturating_add(all.1)));
    if count > MOST_SLOTS || total > MOST_BYTES {
        let message =
            format!("the store holds at most {MOST_SLOTS} slots and {} MiB", MOST_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
    }
    Ok(())
}

/// Slots that last until the process ends. Its clones share them. A VM starts with one of its own.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl MemoryStore {
    /// A store with no slots.
    pub fn new() -> Self {
        Self::default()
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SaveStore for MemoryStore {
    fn read(&mut self, slot: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.slots().get(slot).cloned())
    }

    fn write(&mut self, slot: &str, bytes: &[u8]) -> io::Result<()> {
        let mut slots = self.slots();
        check_quota(
            slots.iter().filter(|it| it.0 != slot).map(|it| it.1.len() as u64),
            bytes.len(),
        )?;
        _ = slots.insert(slot.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn delete(&mut self, slot: &str) -> io::Result<bool> {
        Ok(self.slots().remove(slot).is_some())
    }

    fn contains(&mut self, slot: &str) -> io::Result<bool> {
        Ok(self.slots().contains_key(slot))
    }
}

/// The parent of what a game keeps in a slot.
#[derive(UClass, Default)]
#[non_exhaustive]
pub struct SaveGame {}

#[ufunctions]
impl SaveGame {
    /// Writes an object, with the plain objects that it reaches. If that fails, it warns and gives
    /// false, and the slot is as it was.
    #[ufunction(meta(Caller = "checked"))]
    fn save_game_to_slot(runtime: &mut Runtime, object: Obj<Self>, slot: &str) -> Result<bool> {
        let saved = in_slot(runtime, "save", slot, |runtime, place| {
            let bytes = runtime.save_object(object)?;
            charge_text(runtime, bytes.len())?;
            with_store(runtime, |store| store.write(place, &bytes))
        });
        saved.map(|saved| saved.is_some())
    }

    /// A new object from a slot, or `none`. It warns if the slot is damaged, and of each value that
    /// does not fit the scripts any more. With a class, it is typed as that, or else `none`.
    #[ufunction(meta(Caller = "checked"))]
    fn load_game_from_slot(
        runtime: &mut Runtime,
        slot: &str,
        #[uparam(types_result, default = None)] class: Option<Class<Self>>,
    ) -> Result<Option<Obj<Self>>> {
        let loaded = in_slot(runtime, "load", slot, |runtime, place| {
            let Some(bytes) = with_store(runtime, |store| store.read(place))? else {
                return Ok(None);
            };
            let loaded = runtime.load_object(&bytes)?;
            for mismatch in &loaded.mismatches {
                runtime.warn(&format!("in the slot {slot:?}, {mismatch}"));
            }
            runtime.cast(&loaded.object).map(Some)
        })?;
        if_of_class(runtime, loaded.flatten(), class)
    }

    /// Whether there is such a slot, damaged or not.
    #[ufunction(meta(Caller = "checked"))]
    fn does_save_game_exist(runtime: &mut Runtime, slot: &str) -> Result<bool> {
        Ok(in_slot(runtime, "look for", slot, |it, place| {
            with_store(it, |store| store.contains(place))
        })? == Some(true))
    }

    /// Removes a slot, and says whether it did.
    #[ufunction(meta(Caller = "checked"))]
    fn delete_game_in_slot(runtime: &mut Runtime, slot: &str) -> Result<bool> {
        Ok(in_slot(runtime, "delete", slot, |it, place| {
            with_store(it, |store| store.delete(place))
        })? == Some(true))
    }
}

fn with_store<T>(
    runtime: &mut Runtime,
    work: impl FnOnce(&mut dyn SaveStore) -> io::Result<T>,
) -> Result<T> {
    let store = World::of(runtime)?.store.get_or_insert_with(|| Box::new(MemoryStore::new()));
    work(&mut **store).map_err(|error| Error::new(ErrorKind::Io, error.to_string()))
}

/// What is wrong with a slot or a disk is no fault of the script's, so it is only a warning. `work` gets the
/// slot's name in the store, which for a mod is `Mod/Slot`.
fn in_slot<T>(
    runtime: &mut Runtime,
    action: &str,
    slot: &str,
    work: impl FnOnce(&mut Runtime, &str) -> Result<T>,
) -> Result<Option<T>> {
    let prefix = runtime.calling_mod().map(|name| name + "/").unwrap_or_default();
    runtime.charge_steps(STEPS_PER_USE)?;
    let longest = LONGEST_SLOT_BYTES.saturating_sub(prefix.len());
    let outcome = match slot.len() {
        length if length <= longest => work(runtime, &(prefix + slot)),
        _ => {
            Err(Error::new(ErrorKind::TooLarge, format!("its name is longer than {longest} bytes")))
        }
    };
    match outcome {
        Err(error) if error.fault().is_none() => {
            runtime.warn(&format!(
                "cannot {action} the slot {:?}: {error}",
                &slot[..slot.floor_char_boundary(LONGEST_SLOT_BYTES)]
            ));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
