//! Saving an object and loading it again. The format and its rules are in `state`.

use bpvm_model::error::Result;

use crate::exec::{Handle, Runtime};
use crate::heap::text_steps;
use crate::state::Mismatch;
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
            load_game(machine, bytes, None)
        })
    }

    /// Gives an object and its components the properties in a save game that was made of an object of its class. What a save game does not
    /// hold stays as it is, and the plain objects that it reaches are made anew. A damaged one is an error, and changes nothing.
    pub fn load_object_into(&mut self, object: impl Handle, bytes: &[u8]) -> Result<Vec<Mismatch>> {
        check_size(bytes.len())?;
        self.machine.with_object(object, |machine, object| {
            if !object.is_valid() {
                return Err(machine.destroyed(object, "the properties"));
            }
            machine.charge(text_steps(bytes.len()))?;
            load_game(machine, bytes, Some(object)).map(|loaded| loaded.mismatches)
        })
    }

    /// The same as [`load_object_into`](Self::load_object_into), from JSON.
    pub fn load_object_json_into(
        &mut self,
        object: impl Handle,
        text: &str,
    ) -> Result<Vec<Mismatch>> {
        check_size(text.len())?;
        self.load_object_into(object, &json_to_save(text)?)
    }

    /// The same as [`load_object`](Self::load_object), from JSON.
    pub fn load_object_json(&mut self, text: &str) -> Result<Loaded> {
        check_size(text.len())?;
        self.load_object(&json_to_save(text)?)
    }
}
