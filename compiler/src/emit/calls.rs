//! Emits calls, with their `ref` and `out` arguments, and `new`.
//!
//! No register ever points into an object or a container. So a `ref` to such a place is a copy,
//! which is stored back after the call.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::{
    ContainerOperation, Dispatch, GeometryOperation, Instruction, Register,
};
use bpvm_model::registry::{FunctionFlags, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, PropertyId};

use super::Emitter;
use super::places::Purpose;
use crate::ir::{Argument, Changes, Expression, Kind};
use crate::source::Span;
use crate::syntax::tree::Passing;

fn by_position(arguments: &[Argument], evaluated: Vec<Register>) -> Vec<Register> {
    let mut registers = evaluated.clone();
    for (argument, register) in arguments.iter().zip(evaluated) {
        registers[argument.position] = register;
    }
    registers
}

pub(super) fn changes_of(arguments: &[Argument]) -> Changes {
    Changes::of(arguments.iter().map(|argument| &argument.value))
}

impl Emitter<'_> {
    /// Evaluates arguments that are all passed by value, and gives them in their parameters' order.
    pub(super) fn plain_arguments(&mut self, arguments: &[Argument]) -> Vec<Register> {
        by_position(arguments, self.values(arguments.iter().map(|argument| &argument.value)))
    }

    pub(super) fn delegate_and_arguments(
        &mut self,
        delegate: &Expression,
        arguments: &[Argument],
        span: Span,
    ) -> (Register, Box<[Register]>) {
        let delegate = self.value(delegate, changes_of(arguments).locals);
        let arguments = self.plain_arguments(arguments);
        self.at(span);
        (delegate, arguments.into())
    }

    pub(super) fn container(
        &mut self,
        operation: ContainerOperation,
        target: &Expression,
        arguments: &[Argument],
        result: Option<Register>,
        span: Span,
    ) {
        let place = self.prepare(
            target,
            changes_of(arguments),
            if operation.mutates() { Purpose::Change } else { Purpose::Read },
        );
        let arguments = self.plain_arguments(arguments);
        self.operate_at(operation, place, span, arguments, result);
    }

    pub(super) fn call(
        &mut self,
        function: FunctionId,
        dispatch: Dispatch,
        arguments: &[Argument],
        result: Option<Register>,
        call: &Expression,
    ) {
        if arguments.iter().all(|argument| argument.passing == Passing::Value) {
            let arguments: Box<[_]> = self.plain_arguments(arguments).into();
            let instruction = self.geometry(function, &arguments, result);
            self.at(call.span);
            return self.emit(instruction.unwrap_or(Instruction::Call {
                function,
                dispatch,
                arguments,
                result,
            }));
        }
        // A whole local is handed over as it is. Any other place gets a copy, which is stored back.
        let mut evaluated = Vec::new();
        let mut written_back = Vec::new();
        let mut handed_over = None;
        let is_only_change =
            arguments.iter().filter(|it| it.passing != Passing::Value).count() == 1;
        let definition = &self.registry[function];
        let changes_self =
            definition.home.is_some() && definition.flags.contains(FunctionFlags::EXTENSION);
        for Argument { value, passing, position } in arguments {
            let is_self = changes_self && *position == 0;
            evaluated.push(match (passing, &value.kind) {
                (Passing::Value, _) => self.value(value, true),
                (_, Kind::Local(local)) => self.locals[local.0],
                _ if is_self
                    && is_only_change
                    && let Some(register) = self.register_of(value) =>
                {
                    register
                }
                _ => {
                    let place = self.prepare(
                        value,
                        Changes { locals: true, objects: true },
                        Purpose::Change,
                    );
                    let copy = self.temporary(&value.ty);
                    if is_self {
                        handed_over = Some((place, copy, &value.ty));
                    } else {
                        if *passing == Passing::Ref {
                            self.load(&place, copy);
                        }
                        written_back.push((place, copy));
                    }
                    copy
                }
            });
        }
        for (argument, register) in arguments
            .iter()
            .zip(&evaluated)
            .filter(|(argument, _)| argument.passing == Passing::Out)
        {
            self.constant(
                &Arc::new(self.registry.default_value(&argument.value.ty)),
                &argument.value.ty,
                *register,
            );
        }
        // The result may be going where an argument is written back, and comes last.
        let early_result = result.map(|result| {
            if written_back.is_empty() && handed_over.is_none() && !changes_self {
                result
            } else {
                self.temporary(&call.ty)
            }
        });
        self.at(call.span);
        let arguments = by_position(arguments, evaluated).into();
        let instruction = Instruction::Call { function, dispatch, arguments, result: early_result };
        match handed_over {
            Some((place, value, ty)) => self.hand_over(&place, (value, ty), instruction),
            None => self.emit(instruction),
        }
        for (place, copy) in &written_back {
            self.store(place, *copy);
        }
        if let Some((result, early)) = result.zip(early_result) {
            self.copy(result, early, &call.ty);
        }
    }

    /// The instruction that one of the library's vector methods names as its equal.
    fn geometry(
        &self,
        function: FunctionId,
        arguments: &[Register],
        result: Option<Register>,
    ) -> Option<Instruction> {
        let info = &self.registry[function].info;
        let parameters = &self.registry[function].parameters;
        let (_, name) = info.metadata.iter().find(|(key, _)| key.as_str() == "Instruction")?;
        let operation = match &**name {
            _ if !info.is_native || info.module != "bpvm" => return None,
            "Dot" => GeometryOperation::Dot,
            "Cross" => GeometryOperation::Cross,
            "Length" => GeometryOperation::Length,
            "Distance" => GeometryOperation::Distance,
            "Normalize" => GeometryOperation::Normalize,
            _ => return None,
        };
        let width = self.registry.width(&parameters.first()?.ty) as u32;
        let left = *arguments.first()?;
        let right = *arguments.last()?;
        Some(Instruction::Geometry { operation, width, result: result?, left, right })
    }

    pub(super) fn new_object(
        &mut self,
        class: &Expression,
        properties: &[(PropertyId, Expression)],
        whole: &Expression,
        result: Register,
    ) {
        let operands =
            self.values([class].into_iter().chain(properties.iter().map(|(_, value)| value)));
        let is_typed = self.code.registers.get(result.index()) == Some(&whole.ty);
        let object = if is_typed { result } else { self.temporary(&whole.ty) };
        self.at(whole.span);
        self.emit(Instruction::New { result: object, class: operands[0] });
        for ((property, value), register) in properties.iter().zip(&operands[1..]) {
            let place = self.property(object, *property, value.span);
            self.store(&place, *register);
        }
        self.at(whole.span);
        match self.only_constructor(class) {
            Some(function) if self.registry[function].flags.contains(FunctionFlags::EMPTY_BODY) => {
            }
            Some(function) => self.emit_reporting(Instruction::Call {
                function,
                dispatch: Dispatch::Direct,
                arguments: [object].into(),
                result: None,
            }),
            None => {
                let creator = self.definition.owner.map(|_| Register(0));
                self.emit(Instruction::Construct { object, creator })
            }
        }
        self.copy(result, object, &whole.ty);
    }

    /// Whether it is a `new` of a known class, for which neither a script nor Rust does anything.
    pub(super) fn is_silent_new(&self, value: &Expression) -> bool {
        let registry = self.registry;
        let Kind::New(class, _) = &value.kind else { return false };
        let Some(Value::Class(handle)) = class.as_constant() else { return false };
        let Ok(id) = registry.class_of_handle(*handle) else { return false };
        let is_empty =
            |function: FunctionId| registry[function].flags.contains(FunctionFlags::EMPTY_BODY);
        self.only_constructor(class).is_some_and(is_empty)
            && registry[id].is_concrete()
            && registry.lineage(id).all(|it| it == ClassId::OBJECT || registry[it].native.is_none())
    }

    /// The one `Construct` that a new object runs, if its class is known and has neither components
    /// nor native code that hears of its objects.
    fn only_constructor(&self, class: &Expression) -> Option<FunctionId> {
        let (registry, Some(Value::Class(class))) = (self.registry, class.as_constant()) else {
            return None;
        };
        let class = registry.class_of_handle(*class).ok()?;
        let mut properties = registry.lineage(class).flat_map(|class| registry[class].properties());
        if properties
            .any(|property| registry[property].field.flags.contains(PropertyFlags::COMPONENT))
        {
            return None;
        }
        let event = |name| {
            Some(
                registry
                    .implementation(class, registry[ClassId::OBJECT].member(name)?.1.function()?),
            )
        };
        let is_empty = |name| {
            event(name).is_some_and(|it| registry[it].flags.contains(FunctionFlags::EMPTY_BODY))
        };
        event("Construct").filter(|_| is_empty("BeforeConstruct") && is_empty("AfterConstruct"))
    }
}
