//! Keeping an actor's properties in a value, which a save game can hold.
//!
//! A save game leaves actors out, since it cannot know which of them a level will spawn again. So the script chooses them.

use bpvm::{Class, Obj, Result, Runtime, UStruct, ufunctions};

use crate::gameplay::objects::refused;

/// What `SaveProperties` has taken from an object.
#[derive(UStruct, Clone, Default)]
pub struct SavedProperties {
    /// The object's class, for spawning it again.
    class: Option<Class>,
    /// A save game as JSON, so that it outlasts changes to the scripts as one does.
    #[uproperty(hidden)]
    text: String,
}

pub struct Properties;

#[ufunctions(library)]
impl Properties {
    /// The properties of an actor or another object, and those of its components: all that a save game would hold of it.
    #[ufunction]
    fn save_properties(runtime: &mut Runtime, object: Obj) -> Result<SavedProperties> {
        Ok(SavedProperties {
            class: Some(runtime.class_handle_of(object)?),
            text: runtime.save_object_json(object)?,
        })
    }

    /// Gives them to an object of the same class. It warns of each value that does not fit the scripts any more.
    #[ufunction]
    fn restore_properties(
        runtime: &mut Runtime,
        object: Obj,
        saved: SavedProperties,
    ) -> Result<()> {
        if saved.text.is_empty() {
            return Err(refused("no properties have been saved in this value"));
        }
        for mismatch in runtime.load_object_json_into(object, &saved.text)? {
            runtime.warn(&format!("in the saved properties, {mismatch}"));
        }
        Ok(())
    }
}
