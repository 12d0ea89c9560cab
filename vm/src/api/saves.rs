//! Saving an object and loading it again. The format and its rules are in `state`.

use bpvm_model::error::Result;

use crate::exec::{Handle, Runtime};
use crate::heap::text_steps;
use crate::state::{Loaded, check_size, json_to_save, load_game, save_game, save_to_json};

impl Runtime {
    /// Writes an object, with the plain objects that it reaches, as a save game.
    pub fn save_object(&mut self, object: impl Handle) -> Result<Vec<u8>> {
        self.machine.with_object(object, save_game)
    }

    /// The same as [`save_object`](Self::save_object), as JSON for people and tools.
    pub fn save_object_json(&mut self, object: impl Handle) -> Result<String> {
        let text = save_to_json(&self.save_object(object)?)?;
        self.charge_steps(text_steps(text.len()))?;
        check_size(text.len()).map(|()| text)
    }

    /// Makes new objects from a save game, which may be from older scripts. A damaged one is an
    /// error, and changes nothing.
    pub fn load_object(&mut self, bytes: &[u8]) -> Result<Loaded> {
        check_size(bytes.len())?;
        self.machine.scope(|machine| {
            machine.charge(text_steps(bytes.len()))?;
            load_game(machine, bytes)
        })
    }

    /// The same as [`load_object`](Self::load_object), from JSON.
    pub fn load_object_json(&mut self, text: &str) -> Result<Loaded> {
        check_size(text.len())?;
        self.load_object(&json_to_save(text)?)
    }
}
