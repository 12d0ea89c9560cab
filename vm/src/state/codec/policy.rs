//! What a user of the codec decides: which fields are written, how exactly, how references are
//! named, and what a value that does not fit costs.
//!
//! The codec asks this and never who its user is, so a new user changes nothing in it.

use bpvm_model::error::Result;
use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::ClassId;
use bpvm_model::types::FunctionId;

use super::encode::Encoder;
use super::wire::Input;
use crate::exec::{Machine, WaitId};
use crate::heap::ObjectRef;

/// The choices that differ between the codec's users. The writer and the reader must have the same.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub fields: Fields,
    pub fidelity: Fidelity,
    /// Whether each property has a flag before it, so that it can be left out.
    pub is_sparse: bool,
    /// Whether a value that does not fit the program is an error. Otherwise it is reported, and a default
    /// takes its place.
    pub must_fit: bool,
    /// Whether the bytes have never left this process. Only then may the reader go back any number of times for a shared value
    /// that it has passed over, since a file could make it read the same bytes again and again.
    pub is_trusted: bool,
    /// Finds what a class is now, by its old name and whether it was native.
    pub find_class: fn(&Registry, &str, bool) -> Option<ClassId>,
    /// Finds what a lambda is now, by its old key.
    pub find_lambda: fn(&Registry, &str) -> Option<FunctionId>,
    /// Refuses output that has grown to so many bytes. It is asked only with [`Fidelity::Contents`].
    pub check_size: fn(usize) -> Result<()>,
}

impl Policy {
    /// Everything, exactly as it is. Other policies are written as their differences from this.
    pub const EVERYTHING: Self = Self {
        fields: Fields::All,
        fidelity: Fidelity::Exact,
        is_sparse: false,
        must_fit: true,
        is_trusted: false,
        find_class: Registry::class_once_named,
        find_lambda: Registry::lambda_with_key,
        check_size: |_| Ok(()),
    };

    /// Whether a property, or a struct's field, is written.
    pub fn writes(&self, registry: &Registry, field: &Field) -> bool {
        self.fields != Fields::Lasting || registry.is_saved(field)
    }
}

/// Which properties and fields are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fields {
    /// Those that mean something in another run of the game: nothing transient, and no delegate or task.
    /// A component is found through its owner, and is never set.
    Lasting,
    /// All that lie in script slots, and nothing of the Rust structs.
    Script,
    /// All properties, and the Rust fields that are declared `stored`.
    All,
}

/// How much of a value is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fidelity {
    /// Only what a script can see. A shared container is written each time, which costs steps.
    Contents,
    /// Also what steps and the collector's pace depend on: sharing, spare room, and gaps.
    Exact,
    /// A digest, which cannot be read back. It is the same wherever things lie in memory, and in any tier.
    Digest,
}

/// Another way to write references. Without one, an object or a wait is written as its index in the VM's
/// table, and a class or a function as its number in the schema.
pub(crate) trait Naming {
    /// Writes a reference that keeps its object alive.
    fn object(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>);

    /// Writes a weak reference or a handle, whose object is `None` if it is gone.
    fn weak(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>);

    fn class(&self, encoder: &mut Encoder<'_>, class: Option<ClassId>) {
        encoder.class_by_number(class);
    }

    fn float(&self, encoder: &mut Encoder<'_>, bits: u64) {
        encoder.float(bits);
    }

    fn wait(&self, encoder: &mut Encoder<'_>, id: WaitId) {
        encoder.wait_by_index(id);
    }
}

/// Reads what a [`Naming`] has written in a way of its own. The input is a stranger's, so nothing that does not fit is let pass.
pub(crate) trait Resolving {
    /// The inner `None` is for an object that is named but not at hand. An entry that it is in the key of is left out.
    fn object(
        &self,
        machine: &mut Machine,
        input: &mut Input<'_>,
    ) -> Result<Option<Option<ObjectRef>>>;

    fn class(&self, machine: &Machine, input: &mut Input<'_>) -> Result<Option<ClassId>>;

    fn float(&self, input: &mut Input<'_>) -> Result<u64>;
}
