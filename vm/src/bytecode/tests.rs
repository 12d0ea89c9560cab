//! The verifier against bytecode that the compiler would never write.

use std::sync::Arc;

use super::Instruction::{self, *};
use super::{
    Bytecode, Condition, ContainerOperation, Dispatch, Handler, Label, Place, PlaceRoot, Program,
    Register, Step,
};
use crate::registry::{Field, FunctionDefinition, Global, Info, PropertyFlags};
use crate::types::{ClassId, Type};
use crate::{Engine, Result, Value};

const GIVEN: Register = Register(0);
const NUMBER: Register = Register(1);
const LIST: Register = Register(2);
const OBJECT: Register = Register(3);

/// Installs `F(Given: Array<int>) -> int` with these instructions, and calls it with `[7]`.
fn run(instructions: Vec<Instruction>, handlers: Vec<Handler>) -> Result<i64> {
    let (mut engine, list) = (Engine::default(), Type::array(Type::Int));
    let (mut registry, info) =
        (engine.registry().clone(), Info { name: "F".into(), ..Info::default() });
    let parameters = vec![Field {
        info: info.clone(),
        ty: list.clone(),
        flags: PropertyFlags::empty(),
        default: None,
    }];
    let id = registry.add_function(FunctionDefinition {
        info,
        parameters,
        result: Some(Type::Int),
        ..Default::default()
    });
    registry.publish(Global::Function(id));
    let (registers, positions) =
        (vec![list.clone(), Type::Int, list, Type::OBJECT], vec![(1, 1); instructions.len()]);
    let code = Bytecode { registers, instructions, handlers, positions, ..Bytecode::default() };
    engine.install(Program { registry, bodies: vec![(id, code)] })?;
    engine.find_function("F")?.typed::<(&[i64],), i64>()?.call(&mut engine, None, (&[7],))
}

fn place(root: Register, steps: &[Step]) -> Place {
    Place { root: PlaceRoot::Register(root), steps: steps.into() }
}

const RETURN: Instruction = Return { value: Some(NUMBER) };

#[test]
fn sound_bytecode_runs() -> Result<()> {
    let load = Load { result: NUMBER, place: place(GIVEN, &[Step::Index(NUMBER)]) };
    assert_eq!(run(vec![Clear { result: NUMBER }, load, RETURN], Vec::new())?, 7);
    Ok(())
}

#[test]
fn each_unsound_instruction_is_refused() {
    let construct = Engine::default().registry()[ClassId::OBJECT].functions().next().unwrap();
    let container = |operation, root, argument| Container {
        operation,
        place: place(root, &[]),
        arguments: [argument].into(),
        result: None,
    };
    let call = |arguments: &[Register]| Call {
        function: construct,
        dispatch: Dispatch::Virtual,
        arguments: arguments.into(),
        result: None,
    };
    let operation = super::GeometryOperation::Dot;
    let dot = |width| Geometry { operation, width, result: NUMBER, left: NUMBER, right: NUMBER };
    for (instruction, reason) in [
        (Clear { result: Register(4) }, "no register r4"),
        (Copy { result: OBJECT, source: NUMBER }, "`int` is used as `Object`"),
        (Constant { result: LIST, value: Arc::new(Value::Int(8)) }, "expected `Array<int>`"),
        (Clear { result: GIVEN }, "the parameter r0 is written"),
        (dot(3), "`int` is used as `float`"),
        (dot(0), "two or three components"),
        (
            Store { place: place(GIVEN, &[Step::Index(NUMBER)]), value: NUMBER },
            "the parameter r0 is written",
        ),
        (
            Load { result: NUMBER, place: place(LIST, &[Step::Key(NUMBER)]) },
            "does not fit its type",
        ),
        (container(ContainerOperation::Append, LIST, LIST), "used while it is being changed"),
        (container(ContainerOperation::AppendText, LIST, GIVEN), "no such operation"),
        (Jump { target: Label(0) }, "not ahead"),
        (Jump { target: Label(2) }, "not ahead"),
        (Loop { target: Label(1) }, "the target is ahead"),
        (
            Branch { condition: Condition::Valid(NUMBER), expected: true, target: Label(1) },
            "`int` is used as `Object`",
        ),
        (call(&[]), "number of arguments"),
        (call(&[LIST]), "is used as `Object`"),
        (Invoke { delegate: LIST, arguments: [].into(), result: None }, "no delegate"),
        (New { result: OBJECT, class: NUMBER }, "no class"),
        (Return { value: None }, "number of arguments"),
    ] {
        let error = run(vec![instruction.clone(), RETURN], Vec::new())
            .expect_err(&format!("{instruction:?} was accepted"));
        assert!(error.message().contains(reason), "{instruction:?}: {error}");
    }
}

#[test]
fn unsound_control_flow_is_refused() {
    let message = |instructions, handlers| run(instructions, handlers).unwrap_err().to_string();
    assert!(message(vec![Clear { result: NUMBER }], Vec::new()).contains("runs off its end"));
    assert!(message(Vec::new(), Vec::new()).contains("empty"));
    // It would make a loop that counts no steps.
    assert!(
        message(vec![Rethrow {}, RETURN], vec![Handler { range: 0..1, target: Label(0) }])
            .contains("lead forward")
    );
}

#[test]
fn a_program_for_another_vm_is_refused() {
    let registry = Engine::default().registry().clone();
    let error = Engine::default().install(Program { registry, bodies: Vec::new() }).unwrap_err();
    assert!(error.message().contains("not compiled for this VM"));
}
