//! The registry made physical: offsets, virtual tables and linked code, at fixed addresses.
//!
//! An image never changes. Loading makes a new one that shares all of the old, so everything in
//! it lives until a reload, and the JIT's thread can read it while scripts run.

mod cell_layout;
mod class;
mod code;
mod divisor;
mod erased;
mod function;
mod interfaces;
mod lookup;
mod machine_code;
mod object_layout;
mod path;
mod plan;
mod route;
mod waiting;

use std::sync::Arc;

use bpvm_model::registry::Registry;
use bpvm_model::types::{ClassId, FunctionId, PropertyId};
use bpvm_model::value::{DelegateValue, Value};
pub(crate) use cell_layout::{
    CELL_HEADER_BYTES, DELEGATE_HEAD_BYTES, INDEX_BYTES_PER_ENTRY, Layouts, TABLE_HEAD_BYTES,
    steps_per_element,
};
pub use cell_layout::{CellKind, CellLayout};
pub use class::{FlatSlice, LinkedClass, VirtualSlot};
pub use code::{CallSite, Code, Link};
pub(crate) use code::{Op, Operands};
pub(crate) use divisor::Divisor;
pub use erased::Linked;
pub(crate) use erased::{
    Copied, GrowingList, HostAccess, HostList, HostMap, InSlot, Keeper, Kept, Opaque, Revive,
    Scalar, Store, Unreflected,
};
pub use erased::{HostForm, HostScalar, NativeClass, NativeInstance, Treatment};
pub use function::Function;
pub(crate) use function::mod_number;
pub use interfaces::InterfaceBlock;
pub(crate) use lookup::{find_global, try_find_global};
pub(crate) use machine_code::MachineCode;
pub(crate) use machine_code::Stage;
pub use machine_code::{NativeBody, Reach};
pub(crate) use object_layout::{
    HostField, NativeStruct, OBJECT_BYTES_PER_STEP, OBJECT_HEADER_BYTES, OWNING_FIELD_BYTES,
};
pub(crate) use path::flatten;
pub use path::{Hop, Path, PathEnd};
pub use plan::Shape;
pub(crate) use plan::{
    LendingPlan, LentPart, ObjectSlot, Packed, Part, Plan, PlannedParameter, Position,
};
pub(crate) use route::Route;
pub use waiting::SavedRegisters;
pub(crate) use waiting::WaitLayout;

/// Everything that one VM has linked.
#[derive(Clone)]
pub struct Image {
    /// The definitions.
    pub registry: Registry,
    pub(crate) classes: Vec<Kept<LinkedClass>>,
    pub(crate) functions: Vec<Kept<Function>>,
    /// Each property's distance in bytes from its object's header.
    pub(crate) offsets: Vec<i32>,
    pub(crate) interface_count: u32,
    /// Its address is the VM's identity: a handle that holds it cannot be mistaken for another's.
    pub(crate) family: Arc<()>,
    /// The same for the images since the last reload, among which ids mean the same.
    pub(crate) identity: Arc<()>,
}

impl Image {
    pub(crate) fn empty() -> Self {
        Self {
            registry: Registry::new(),
            classes: Vec::new(),
            functions: Vec::new(),
            offsets: Vec::new(),
            interface_count: 0,
            family: Arc::default(),
            identity: Arc::default(),
        }
    }

    /// Tells images apart whose ids mean different things, for as long as both are kept.
    pub(crate) fn identity_address(&self) -> usize {
        Arc::as_ptr(&self.identity).addr()
    }

    /// A linked class.
    #[inline]
    pub fn class(&self, id: ClassId) -> &LinkedClass {
        &self.classes[id.index()]
    }

    /// A linked function.
    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    #[inline(always)]
    pub(crate) fn class_link(&self, id: ClassId) -> Linked<LinkedClass> {
        self.classes[id.index()].link()
    }

    #[inline(always)]
    pub(crate) fn function_link(&self, id: FunctionId) -> Linked<Function> {
        self.functions[id.index()].link()
    }

    /// The functions that have bytecode.
    pub fn script_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions
            .iter()
            .map(|function| &**function)
            .filter(|function| function.code().is_some())
    }

    /// Pairs of a function and one that overrides it. A call to any other needs no dispatch.
    pub fn overrides(&self) -> impl Iterator<Item = (FunctionId, FunctionId)> {
        self.functions.iter().flat_map(|function| {
            function.definition.overrides.iter().map(|original| (*original, function.id))
        })
    }

    pub(crate) fn delegate(&self, function: &Function, bound: Vec<Value>) -> DelegateValue {
        let Registry { vm, edition, .. } = &self.registry;
        let is_native = function.definition.info.is_native;
        DelegateValue {
            vm: *vm,
            edition: *edition,
            function: function.id,
            name: function.definition.lambda.as_ref().map_or(&function.name, |it| &it.key).clone(),
            is_native,
            bound,
            copy_number: 0,
        }
    }

    pub(crate) fn offset(&self, property: PropertyId) -> i32 {
        self.offsets[property.index()]
    }
}
