//! The vocabulary in which instructions say what they read and write, checking types as they go.
//!
//! One description serves the verifier, the flow analysis and the JIT. So none of them can believe
//! that an instruction touches other registers than the verifier has checked.

use super::{
    Bytecode, Condition, ContainerOperation, Dispatch, Label, Operand, Part, Place, PlaceRoot,
    Register, Step,
};
use crate::registry::{FunctionDefinition, FunctionFlags, PropertyFlags, Registry, Storage};
use crate::types::{ClassId, FunctionId, PropertyId, Signature, Type};
use crate::value::Value;

/// `Err` says why the bytecode is invalid.
pub type Checked<T = ()> = Result<T, String>;

/// One thing that an instruction does. A struct operand gives one for each of its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Uses the register's value.
    Read(Register),
    /// Replaces the register's value, unless it faults.
    Write(Register),
    /// Uses the register's value and may change it, even if it faults.
    Update(Register),
    /// May go on at the label.
    Jump(Label),
    /// Never goes on at the next instruction.
    Stop,
}

impl Bytecode {
    /// Calls `sink` with each effect of an instruction, or says why the instruction is invalid.
    pub fn effects(
        &self,
        registry: &Registry,
        function: &FunctionDefinition,
        position: usize,
        sink: &mut dyn FnMut(Effect),
    ) -> Checked {
        let mut effects = Effects { registry, function, code: self, position, sink };
        self.instructions[position].describe(&mut effects)
    }
}

pub(super) struct Effects<'a> {
    registry: &'a Registry,
    function: &'a FunctionDefinition,
    code: &'a Bytecode,
    position: usize,
    sink: &'a mut dyn FnMut(Effect),
}

impl<'a> Effects<'a> {
    pub fn refuse<T>(&self, reason: &str) -> Checked<T> {
        Err(reason.to_owned())
    }

    pub fn require(&self, condition: bool, otherwise: &str) -> Checked {
        if condition { Ok(()) } else { self.refuse(otherwise) }
    }

    pub fn type_of(&self, register: Register) -> Checked<&'a Type> {
        let ty = self.code.registers.get(register.index());
        ty.ok_or_else(|| format!("there is no register r{}", register.0))
    }

    fn fits(&self, from: &Type, to: &Type) -> Checked {
        if matches!((from, to), (Type::Enum(_), Type::Int)) || self.registry.is_assignable(from, to)
        {
            return Ok(());
        }
        let from = self.registry.type_name(from);
        let to = self.registry.type_name(to);
        Err(format!("`{from}` is used as `{to}`"))
    }

    fn touch(&mut self, first: Register, ty: &Type, effect: fn(Register) -> Effect) -> Checked {
        for (offset, leaf) in self.registry.leaves(ty).iter().enumerate() {
            let register = first.plus(offset);
            let held = self.type_of(register)?;
            let effect = effect(register);
            if !matches!(effect, Effect::Write(_)) {
                self.fits(held, leaf)?;
            }
            if !matches!(effect, Effect::Read(_)) {
                self.fits(leaf, held)?;
            }
            (self.sink)(effect);
        }
        Ok(())
    }

    pub fn read(&mut self, first: Register, ty: &Type) -> Checked {
        self.touch(first, ty, Effect::Read)
    }

    pub fn write(&mut self, first: Register, ty: &Type) -> Checked {
        self.touch(first, ty, Effect::Write)
    }

    pub fn update(&mut self, first: Register, ty: &Type) -> Checked {
        self.touch(first, ty, Effect::Update)
    }

    /// Reads one register, whatever its type.
    pub fn operand(&mut self, register: Register) -> Checked<&'a Type> {
        (self.sink)(Effect::Read(register));
        self.type_of(register)
    }

    pub fn jump(&mut self, target: Label) -> Checked {
        (self.sink)(Effect::Jump(target));
        let ahead = self.position + 1..self.code.instructions.len();
        self.require(ahead.contains(&target.index()), "the target is not ahead in the function")
    }

    pub fn jump_back(&mut self, target: Label) -> Checked {
        (self.sink)(Effect::Jump(target));
        self.require(target.index() <= self.position, "the target is ahead")
    }

    pub fn stop(&mut self) -> Checked {
        (self.sink)(Effect::Stop);
        Ok(())
    }

    pub fn constant(&self, value: &Value, ty: &Type) -> Checked {
        // Nothing would root an object that only the code refers to.
        let mut has_object = false;
        value.each_object(&mut |_| has_object = true);
        self.require(!has_object, "a constant holds an object")?;
        self.registry.check_value(value, ty).map_err(|error| error.to_string())
    }

    pub fn numbers<T>(&mut self, left: Register, right: &Operand<T>, ty: &Type) -> Checked {
        self.read(left, ty)?;
        match right {
            Operand::Register(right) => self.read(*right, ty),
            Operand::Constant(_) => Ok(()),
        }
    }

    pub fn condition(&mut self, condition: &Condition) -> Checked {
        match *condition {
            Condition::Int(_, left, right) => self.numbers(left, &right, &Type::Int),
            Condition::Float(_, left, right) => self.numbers(left, &right, &Type::Float),
            Condition::Valid(object) => self.read(object, &Type::OBJECT),
            Condition::Is(source, class) => self.instance_or_class(source, class).map(drop),
            Condition::Set(source) => {
                let ty = self.operand(source)?;
                self.require(*ty != Type::Float, "a float is tested as bits")
            }
            Condition::Same(left, right) => {
                let types = [self.operand(left)?, self.operand(right)?];
                self.require(!types.contains(&&Type::Float), "a float is compared as bits")
            }
        }
    }

    /// Reads the operand of a class test, and says whether it is a class value.
    pub fn instance_or_class(&mut self, source: Register, class: ClassId) -> Checked<bool> {
        self.require(class.index() < self.registry.classes.len(), "there is no such class")?;
        match self.operand(source)? {
            Type::Object(_) => Ok(false),
            Type::Class(_) => Ok(true),
            _ => self.refuse("neither an object nor a class"),
        }
    }

    pub fn class_value(&mut self, register: Register) -> Checked<ClassId> {
        let Type::Class(class) = self.operand(register)? else { return self.refuse("no class") };
        Ok(*class)
    }

    pub fn delegate(&mut self, register: Register) -> Checked<&'a Signature> {
        match self.operand(register)? {
            Type::Delegate(signature) => Ok(signature),
            _ => self.refuse("no delegate"),
        }
    }

    pub fn arguments<'t>(
        &mut self,
        arguments: &[Register],
        types: impl ExactSizeIterator<Item = &'t Type>,
    ) -> Checked {
        self.require(arguments.len() == types.len(), "the number of arguments is wrong")?;
        for (argument, ty) in arguments.iter().zip(types) {
            self.read(*argument, ty)?;
        }
        Ok(())
    }

    pub fn result(&mut self, register: Option<Register>, ty: Option<&Type>) -> Checked {
        match (register, ty) {
            (Some(register), Some(ty)) => self.write(register, ty),
            (None, None) => Ok(()),
            _ => self.refuse("the result is missing, or there should be none"),
        }
    }

    fn callee(&self, function: FunctionId, dispatch: Dispatch) -> Checked<&'a FunctionDefinition> {
        let callee = self.registry.functions.get(function.index());
        let callee = callee.ok_or("there is no such function")?;
        let has_body = !callee.flags.contains(FunctionFlags::ABSTRACT);
        self.require(has_body || dispatch == Dispatch::Virtual, "the function has no body")?;
        Ok(callee)
    }

    pub fn call(
        &mut self,
        function: FunctionId,
        dispatch: Dispatch,
        arguments: &[Register],
        result: Option<Register>,
    ) -> Checked {
        let callee = self.callee(function, dispatch)?;
        self.require(callee.inputs().count() == arguments.len(), "wrong number of arguments")?;
        for (argument, (ty, is_written_back)) in arguments.iter().zip(callee.inputs()) {
            self.touch(
                *argument,
                &ty,
                if is_written_back { Effect::Update } else { Effect::Read },
            )?;
        }
        self.result(result, callee.result.as_ref())
    }

    pub fn new_delegate(
        &mut self,
        result: Register,
        function: FunctionId,
        dispatch: Dispatch,
        object: Option<Register>,
    ) -> Checked {
        let callee = self.named_callee(function, dispatch, object)?;
        self.write(result, &callee.delegate_type(0).ok_or("it cannot be a delegate")?)
    }

    /// Reads the object that a function is named on, if it has one.
    pub fn named_callee(
        &mut self,
        function: FunctionId,
        dispatch: Dispatch,
        object: Option<Register>,
    ) -> Checked<&'a FunctionDefinition> {
        let callee = self.callee(function, dispatch)?;
        self.arguments(object.as_slice(), callee.owner.map(Type::Object).iter())?;
        Ok(callee)
    }

    pub fn narrow(&mut self, result: Register, source: Register, class: ClassId) -> Checked {
        self.require(class.index() < self.registry.classes.len(), "there is no such class")?;
        match self.operand(source)? {
            Type::Object(_) => self.write(result, &Type::Object(class)),
            Type::Array(element) if matches!(**element, Type::Object(_)) => {
                self.write(result, &Type::array(Type::Object(class)))
            }
            Type::Array(element) if matches!(**element, Type::Class(_)) => {
                self.write(result, &Type::array(Type::Class(class)))
            }
            _ => self.refuse("no objects"),
        }
    }

    pub fn resume(&mut self, task: Register, wait: Register) -> Checked {
        self.require(self.position == 0, "it is not the first instruction")?;
        let is_written_back = self.function.parameters.iter().any(|it| it.is_written_back());
        self.require(!is_written_back, "a parameter is written back")?;
        self.write(task, &Type::Int)?;
        self.write(wait, &Type::Int)
    }

    pub fn suspend(&mut self, task: Register, saved: &[Register]) -> Checked {
        self.require(self.code.is_resumable(), "the function cannot be resumed")?;
        let inputs: usize = self.function.inputs().map(|(ty, _)| self.registry.width(&ty)).sum();
        let inputs = (0..inputs).map(|slot| Register(0).plus(slot));
        for it in inputs.chain(saved.iter().copied()) {
            self.operand(it).map(drop)?;
        }
        self.read(task, &Type::Int)
    }

    pub fn dispatcher(&mut self, object: Register, dispatcher: PropertyId) -> Checked {
        let property = self.registry.properties.get(dispatcher.index());
        let property = property.filter(|it| it.field.flags.contains(PropertyFlags::DISPATCHER));
        self.read(object, &Type::Object(property.ok_or("there is no such dispatcher")?.owner))
    }

    pub fn leave(&mut self, value: Option<Register>) -> Checked {
        self.arguments(value.as_slice(), self.function.result.iter())?;
        self.stop()
    }

    /// Checks a path, and gives the type at its end.
    pub fn place(&mut self, place: &Place, changes: bool) -> Checked<&'a Type> {
        let mut ty = match place.root {
            PlaceRoot::Register(register) => {
                let ty = self.type_of(register)?;
                self.require(ty.is_counted(), "the path begins at no container")?;
                self.touch(register, ty, if changes { Effect::Update } else { Effect::Read })?;
                ty
            }
            PlaceRoot::Property(object, property) => {
                let property = self.registry.properties.get(property.index());
                let property = property.ok_or("there is no such property")?;
                let is_stored = !matches!(property.storage, Storage::Accessor { .. });
                self.require(is_stored, "the property has no storage")?;
                self.read(object, &Type::Object(property.owner))?;
                &property.field.ty
            }
        };
        for step in &place.steps {
            ty = match (*step, ty) {
                (Step::Field(index), Type::Struct(id)) => {
                    &self.registry[*id].fields.get(usize::from(index)).ok_or("no such field")?.ty
                }
                (Step::Index(index), Type::Array(element)) => {
                    self.read(index, &Type::Int)?;
                    element
                }
                (Step::Key(key), Type::Map(entry)) => {
                    self.read(key, &entry.0)?;
                    &entry.1
                }
                _ => return self.refuse("a step of the path does not fit its type"),
            };
        }
        Ok(ty)
    }

    pub fn container(
        &mut self,
        operation: ContainerOperation,
        place: &Place,
        arguments: &[Register],
        result: Option<Register>,
    ) -> Checked {
        // Script code runs during a sort, and could reach any place but the caller's register.
        let is_private = matches!(place.root, PlaceRoot::Register(_)) && place.steps.is_empty();
        self.require(operation != ContainerOperation::SortBy || is_private, "a path is sorted")?;
        let container = self.place(place, operation.mutates())?;
        let signature = operation.signature(container).ok_or("no such operation on this type")?;
        self.arguments(arguments, signature.parameters.iter().map(|(_, ty)| ty))?;
        self.result(result, signature.result.as_ref())
    }

    pub fn collect(&mut self, result: Register, items: &[Register]) -> Checked {
        let container = self.type_of(result)?;
        let types = match container {
            Type::Array(element) | Type::Set(element) => [&**element; 2],
            Type::Map(entry) if items.len().is_multiple_of(2) => [&entry.0, &entry.1],
            _ => return self.refuse("the items make no such container"),
        };
        for (item, ty) in items.iter().zip(types.iter().cycle()) {
            self.read(*item, ty)?;
        }
        self.write(result, container)
    }

    pub fn format(&mut self, result: Register, parts: &[Part]) -> Checked {
        for mut part in parts {
            if let Part::Padded(padded, _) = part {
                part = padded;
            }
            match part {
                Part::Padded(..) => return self.refuse("a part is padded twice"),
                Part::Text(_) => {}
                Part::Value(register, ty) => self.read(*register, ty)?,
                Part::Decimals(register, _) => self.read(*register, &Type::Float)?,
            }
        }
        let is_name = *self.type_of(result)? == Type::Name;
        self.write(result, if is_name { &Type::Name } else { &Type::String })
    }
}
