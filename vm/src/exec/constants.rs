//! The text and the containers that loaded code has as constants.
//!
//! Each is built once, when its code is linked, and the edition holds a count of it. So loading a constant
//! is only a new count, and a script that changes what it has loaded gets a copy.

use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::Value;
use foldhash::HashMap;

use super::Machine;
use crate::heap::{Heap, OwnedValue, ValueRef};

#[derive(Default)]
pub(crate) struct Constants {
    cells: Vec<OwnedValue>,
    /// During a load, so that equal text is one cell and compares by address.
    shared: HashMap<(Type, ConstantKey), Slot>,
}

#[derive(PartialEq, Eq, Hash)]
enum ConstantKey {
    Text(String),
    Address(usize),
}

impl Constants {
    pub fn count(&self) -> usize {
        self.cells.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = ValueRef<'_>> {
        self.cells.iter().map(OwnedValue::get)
    }

    /// Comes at the end of a load.
    pub(super) fn stop_sharing(&mut self) {
        self.shared = HashMap::default();
    }

    /// Gives up all but the first so many. Their code must not run again.
    pub(super) fn release_from(&mut self, heap: &mut Heap, first: usize) {
        for constant in self.cells.split_off(first) {
            constant.release(heap);
        }
    }
}

impl Machine {
    /// The bits of a constant. The VM keeps a counted one alive for as long as the code.
    pub(crate) fn constant(&mut self, value: &Arc<Value>, ty: &Type) -> Result<Slot> {
        if let Some(bits) = self.image().registry.scalar_bits(value, ty) {
            return bits;
        }
        // Longer text is known by its address, so that each use does not cost its length.
        const LONGEST_SHARED_TEXT: usize = 256;
        let key = match &**value {
            Value::String(text) if text.len() < LONGEST_SHARED_TEXT => {
                ConstantKey::Text(text.clone())
            }
            Value::Name(name) if name.len() < LONGEST_SHARED_TEXT => {
                ConstantKey::Text(name.to_string())
            }
            _ => ConstantKey::Address(Arc::as_ptr(value).addr()),
        };
        let key = (ty.clone(), key);
        if let Some(slot) = self.edition.constants.shared.get(&key) {
            return Ok(*slot);
        }
        let mut constant = OwnedValue::zeroed(&self.image().registry, ty);
        if let Err(error) = self.write_value(constant.get_mut(), value) {
            constant.release(&mut self.heap);
            return Err(error);
        }
        let slot = constant.get().bits();
        if ty.is_counted() {
            self.edition.constants.cells.push(constant);
        }
        self.edition.constants.shared.insert(key, slot);
        Ok(slot)
    }
}
