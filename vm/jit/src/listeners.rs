//! Guessing who listens to each dispatcher, from where the scripts bind to it.
//!
//! Most dispatchers have one or two kinds of listener, which a broadcast can then inline behind a test. A wrong guess costs only that test.

use bpvm_model::bytecode::{ContainerOperation, Instruction, PlaceRoot};
use bpvm_model::types::{FunctionId, PropertyId};
use bpvm_vm::image::Image;
use foldhash::HashMap;

/// For each dispatcher, the functions that are bound to it with no arguments fixed.
pub type Listeners = HashMap<PropertyId, Vec<FunctionId>>;

/// With more kinds than this, each is too rare to be worth its copy.
const MOST_GUESSED: usize = 3;

pub fn find_listeners(image: &Image) -> Listeners {
    let mut listeners = Listeners::default();
    for code in image.script_functions().filter_map(|function| function.code()) {
        for pair in code.bytecode.instructions.windows(2) {
            if let [
                Instruction::Delegate { result, function, .. },
                Instruction::Container {
                    operation: ContainerOperation::Bind,
                    place,
                    arguments,
                    ..
                },
            ] = pair
                && let PlaceRoot::Property(_, dispatcher) = place.root
                && arguments.first() == Some(result)
            {
                let known = listeners.entry(dispatcher).or_default();
                if known.len() <= MOST_GUESSED && !known.contains(function) {
                    known.push(*function);
                }
            }
        }
    }
    listeners.retain(|_, known| known.len() <= MOST_GUESSED);
    listeners
}
