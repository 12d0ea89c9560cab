//! A linked function: its buffer's layout, and whichever bodies it has.
//!
//! The layout is worked out once, because every call and every collection reads it. What needs the
//! whole image, or is seldom needed, is filled in later.

use std::sync::{Arc, OnceLock};

use bpvm_model::bytecode::{Effect, Flow};
use bpvm_model::fault::{Location, StackEntry};
use bpvm_model::registry::CallerUse;
use bpvm_model::registry::{FunctionDefinition, FunctionFlags, PropertyFlags, Registry};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, SlotKind, Type};

use super::cell_layout::CellLayout;
use super::class::VirtualSlot;
use super::code::Code;
use super::machine_code::{MachineCode, NativeBody};
use super::plan::Plan;
use super::waiting::WaitLayout;

/// A linked function. Its buffer is the object if it has one, the parameters, then the result.
pub struct Function {
    /// Its id in the registry.
    pub id: FunctionId,
    /// Its definition.
    pub definition: Arc<FunctionDefinition>,
    /// `Class.Function`, or a global function's name.
    pub name: Arc<str>,
    /// The slots of the object and the parameters.
    pub inputs: Box<[SlotKind]>,
    /// The slots of the result.
    pub outputs: Box<[SlotKind]>,
    /// Which inputs are `ref` or `out`, in order. They go back to the caller even after a fault.
    pub written: Box<[usize]>,
    /// Whether it may be called on a destroyed object, as `Destroy` may.
    pub accepts_destroyed: bool,
    /// Its entries, if it is a native with a body.
    pub native: Option<NativeBody>,
    /// What the JIT has made of it.
    pub machine_code: MachineCode,
    /// If it has bytecode and is a mod's, that mod's position in the registry.
    pub mod_number: Option<usize>,
    /// If it has no id, the dispatcher whose awaiters or closures it stands behind.
    pub(crate) dispatcher: Option<PropertyId>,
    caller_use: Option<CallerUse>,
    /// Whether it overrides any.
    pub(crate) is_override: bool,
    is_method: bool,
    /// Whether a call of it does nothing at all.
    pub(crate) is_empty: bool,
    /// Whether it is an event whose calls may have to cross the network.
    pub(crate) is_remote: bool,
    /// The types of the object and the parameters.
    pub(crate) input_types: Box<[Type]>,
    /// Each parameter's first slot.
    pub(crate) parameter_slots: Box<[usize]>,
    /// The type of each slot of its parameters and its result.
    pub leaves: Box<[Type]>,
    /// A bit for each of the first 32 parameters that is `out`.
    pub(crate) outs: u32,
    /// Which slots of its buffer are counted.
    pub(crate) counted: Box<[usize]>,
    /// The cells of delegates to it, which hold its leading inputs.
    pub(crate) delegate_layout: CellLayout,
    slot: OnceLock<VirtualSlot>,
    code: OnceLock<Code>,
    wait_layout: OnceLock<WaitLayout>,
    pub(crate) plan: OnceLock<Plan>,
}

impl Function {
    pub(crate) fn new(
        registry: &Registry,
        id: FunctionId,
        definition: Arc<FunctionDefinition>,
        native: Option<NativeBody>,
        machine_code: MachineCode,
    ) -> Self {
        let mut inputs = Vec::new();
        let mut written = Vec::new();
        let mut starts = Vec::new();
        for (ty, is_written_back) in definition.inputs() {
            let start = inputs.len();
            starts.push(start);
            inputs.extend(registry.slot_kinds(&ty));
            written.extend((start..inputs.len()).filter(|_| is_written_back));
        }
        let parameters = definition.parameters.iter().map(|parameter| &parameter.ty);
        let name = registry.qualified_name_of(&definition);
        let outputs: Box<[_]> =
            definition.result.iter().flat_map(|ty| registry.slot_kinds(ty)).collect();
        let buffer = inputs.iter().chain(&outputs).enumerate();
        let counted = buffer.filter(|(_, kind)| kind.is_counted()).map(|(slot, _)| slot).collect();
        let is_out =
            |index: &usize| definition.parameters[*index].flags.contains(PropertyFlags::OUT);
        let outs =
            (0..definition.parameters.len().min(32)).filter(is_out).map(|index| 1 << index).sum();
        let types = parameters.chain(&definition.result);
        Self {
            id,
            leaves: types.flat_map(|ty| registry.leaves(ty)).cloned().collect(),
            input_types: definition.inputs().map(|(ty, _)| ty).collect(),
            mod_number: mod_number(registry, &definition),
            dispatcher: None,
            caller_use: definition.caller_use(),
            is_empty: definition.flags.contains(FunctionFlags::EMPTY_BODY)
                && !definition.is_remote(),
            is_remote: definition.is_remote(),
            is_override: !definition.overrides.is_empty(),
            is_method: definition.owner.is_some(),
            name: name.into(),
            outputs,
            counted,
            outs,
            written: written.into(),
            accepts_destroyed: definition.owner == Some(ClassId::OBJECT)
                && !definition.flags.contains(FunctionFlags::OVERRIDABLE),
            native,
            machine_code,
            parameter_slots: starts[usize::from(definition.owner.is_some())..].into(),
            delegate_layout: CellLayout::delegate(&inputs),
            inputs: inputs.into(),
            slot: OnceLock::new(),
            code: OnceLock::new(),
            wait_layout: OnceLock::new(),
            plan: OnceLock::new(),
            definition,
        }
    }

    pub(crate) fn for_dispatcher(self, dispatcher: PropertyId) -> Self {
        Self { dispatcher: Some(dispatcher), ..self }
    }

    /// Its bytecode, linked; `None` for a native, an abstract or an empty function.
    #[inline(always)]
    pub fn code(&self) -> Option<&Code> {
        self.code.get()
    }

    pub(crate) fn give_code(&self, code: Code) {
        self.code.get_or_init(|| code);
    }

    #[inline]
    pub(crate) fn wait_layout(&self) -> &WaitLayout {
        self.wait_layout.get_or_init(|| WaitLayout::of_native(self))
    }

    /// Comes before any call of it.
    pub(crate) fn give_wait_layout(&self, layout: WaitLayout) {
        self.wait_layout.get_or_init(|| layout);
    }

    /// The types of the slots of its parameters and its result, as a native's direct entry
    /// needs them in the machine; `None` if it can do without.
    pub fn leaves_for_direct_entry(&self) -> Option<&[Type]> {
        let first = usize::from(self.is_method);
        let mut given_back =
            self.written.iter().copied().chain(self.inputs.len()..self.buffer_slots());
        // A closure cannot tell an object from a parameter, so it is given only the result's.
        let skipped = if self.native.is_some_and(|it| it.state.is_some()) {
            self.inputs.len() - first
        } else {
            0
        };
        given_back
            .any(|slot| !self.leaves[slot - first].is_scalar())
            .then_some(&self.leaves[skipped..])
    }

    /// Where overrides of it are found, if it can have any.
    #[inline(always)]
    pub fn virtual_slot(&self) -> Option<VirtualSlot> {
        self.slot.get().copied()
    }

    pub(super) fn give_slot(&self, slot: VirtualSlot) {
        self.slot.get_or_init(|| slot);
    }

    /// Whether it is called on an object.
    #[inline(always)]
    pub fn is_method(&self) -> bool {
        self.is_method
    }

    /// Whether its call of a native has to go through shared code, which tells the native where it is called from.
    /// So has a call of a remote event, of which shared code knows whether it is through `super`.
    pub fn is_made_known_to(&self, callee: &Self) -> bool {
        callee.is_remote
            || callee
                .caller_use
                .is_some_and(|usage| usage == CallerUse::Named || self.mod_number.is_some())
    }

    /// Whether its call of another function enters a mod or is routed, and so has to take that function's entry.
    pub fn needs_gate_of(&self, callee: &Self) -> bool {
        callee.is_remote || callee.mod_number.is_some() && callee.mod_number != self.mod_number
    }

    /// How many slots its buffer has.
    #[inline(always)]
    pub fn buffer_slots(&self) -> usize {
        self.inputs.len() + self.outputs.len()
    }

    /// Whether the register is a by-value parameter, which the caller keeps alive.
    pub fn is_lent(&self, register: usize) -> bool {
        register < self.inputs.len() && self.written.binary_search(&register).is_err()
    }

    fn expect_code(&self) -> &Code {
        self.code().expect("only script functions have instructions")
    }

    /// Calls `sink` with each effect of one of its instructions.
    pub fn each_effect(&self, registry: &Registry, position: usize, mut sink: impl FnMut(Effect)) {
        let bytecode = &self.expect_code().bytecode;
        let outcome = bytecode.effects(registry, &self.definition, position, &mut sink);
        debug_assert_eq!(outcome, Ok(()), "linked code has been verified");
    }

    /// The flow analysis of its code, made when the collector or the JIT first needs it.
    pub fn flow(&self, registry: &Registry) -> &Flow {
        let code = self.expect_code();
        code.flow.get_or_init(|| Flow::analyse(registry, &self.definition, &code.bytecode))
    }

    /// Its entry in a fault's stack; natives have no position.
    pub(crate) fn stack_entry(&self, position: usize) -> StackEntry {
        let location = self.code().map(|code| {
            let (line, column) = code.bytecode.positions[position];
            Location::new(code.bytecode.file.clone(), line, column)
                .in_mod(self.definition.info.mod_name.clone())
        });
        StackEntry { function: self.name.clone(), location }
    }
}

pub(crate) fn mod_number(registry: &Registry, definition: &FunctionDefinition) -> Option<usize> {
    let has_body =
        !definition.flags.intersects(FunctionFlags::ABSTRACT | FunctionFlags::EMPTY_BODY);
    registry.mods.get_index_of(definition.info.mod_name.as_ref().filter(|_| has_body)?)
}
