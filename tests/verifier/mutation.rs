//! Changes a compiled program at random, and runs it if the verifier accepts it.
//!
//! The seeded test and the fuzz target share this file. They differ only in where the choices come from.

use std::any::Any;
use std::sync::Arc;

use bpvm::{CollectorStress, Gameplay, Limits, Source, Value};
use bpvm_model::bytecode::{
    Bytecode, Condition, ContainerOperation, Dispatch, FloatOperation, GeometryOperation,
    Instruction, IntOperation, Label, Operand, Part, Place, PlaceRoot, Program, Register, Step,
    UnaryOperation, verify,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};
use bpvm_vm::Engine;

/// Gives a number below the one that it is given.
pub type Choose<'a> = &'a mut dyn FnMut(usize) -> usize;

/// What became of the changes to one program.
#[derive(Debug, Default)]
pub struct Trial {
    pub refused: usize,
    /// The changes that the verifier accepted, which ran together.
    pub accepted: Vec<String>,
}

/// A VM with the whole library and small limits, which prints nothing.
pub fn small_engine() -> Engine {
    let mut engine = Engine::default();
    engine.add_module(&bpvm_stdlib::core()).unwrap();
    engine.add_module(&bpvm_stdlib::gameplay::module()).unwrap();
    bpvm_stdlib::gameplay::create_world(&mut engine, None).unwrap();
    let mut limits = Limits::default();
    limits.steps = 5_000;
    limits.call_depth = 100;
    limits.heap_bytes = 4 << 20;
    engine.set_limits(limits);
    engine.on_print(Box::new(|_| {}));
    engine.on_warn(Box::new(|_| {}));
    engine.on_fault(Box::new(|_| {}));
    engine
}

/// Compiles the script, changes its bytecode, and plays the result for some frames. The mutant may
/// do anything but panic, crash or leak. A script with mistakes gives an empty trial.
pub fn try_mutant(script: &str, choose: Choose<'_>) -> Trial {
    let mut engine = small_engine();
    let compiled = bpvm_compiler::compile(engine.registry(), &[Source::new("mutant.bp", script)]);
    let Some(mut program) = compiled.program.filter(|it| !it.bodies.is_empty()) else {
        return Trial::default();
    };
    let trial = mutate(&mut program, choose);
    #[cfg(feature = "jit")]
    if choose(3) == 0 {
        engine.set_tier(bpvm::Tier::Jit, Some(Box::new(bpvm_jit::Cranelift::default())));
    }
    let stresses =
        [CollectorStress::Off, CollectorStress::EveryAllocation, CollectorStress::AlwaysMarking];
    engine.set_collector_stress(stresses[choose(3)]);
    // A crash leaves no other trace.
    println!("{trial:?}");
    if engine.install(program).is_ok() {
        play(&mut engine);
    }
    trial
}

fn play(engine: &mut Engine) {
    _ = engine.start_main();
    for frame in 0..8 {
        _ = engine.tick(1.5);
        // A mutant's waits need not match their description, so a restore may refuse them.
        if frame == 3
            && let Ok(snapshot) = engine.snapshot()
        {
            _ = engine.restore(&snapshot);
        }
    }
    engine.collect_garbage();
}

/// Tries changes until a few have been accepted, and takes back those that are refused.
fn mutate(program: &mut Program, choose: Choose<'_>) -> Trial {
    let bodies = program.bodies.iter();
    let donors: Vec<_> = bodies.flat_map(|(_, code)| code.instructions.clone()).collect();
    let wanted = 1 + choose(4);
    let mut trial = Trial::default();
    while trial.accepted.len() < wanted && trial.refused < 100 {
        let body = choose(program.bodies.len());
        let (function, code) = &mut program.bodies[body];
        let definition = &program.registry[*function];
        let mut changed = code.clone();
        let change = change_body(&mut changed, &donors, choose);
        if verify(&program.registry, definition, &changed).is_ok() {
            trial.accepted.push(format!("{}: {change}", definition.info.name));
            *code = changed;
        } else {
            trial.refused += 1;
        }
    }
    trial
}

/// Makes one change, and says what it was.
fn change_body(code: &mut Bytecode, donors: &[Instruction], choose: Choose<'_>) -> String {
    let length = code.instructions.len();
    let position = choose(length);
    let registers = code.registers.len();
    let before = format!("{:?}", code.instructions[position]);
    match choose(12) {
        0 => code.instructions[position] = Instruction::Pay { steps: 0 },
        1 => code.instructions[position] = donors[choose(donors.len())].clone(),
        2 => code.instructions[position] = code.instructions[choose(length)].clone(),
        3 => code.instructions.swap(position, choose(length)),
        4 if registers > 0 => {
            let register = choose(registers);
            code.registers[register] = code.registers[choose(registers)].clone();
            return format!("r{register} is a {:?}", code.registers[register]);
        }
        5 if !code.handlers.is_empty() => {
            let index = choose(code.handlers.len());
            let handler = &mut code.handlers[index];
            let bounds = [&mut handler.range.start, &mut handler.range.end, &mut handler.target.0];
            *bounds[choose(3)] = choose(length + 1) as u32;
            return format!("{handler:?}");
        }
        6 => {
            code.locals.clear();
            return "it has no named locals".to_owned();
        }
        _ => {
            let mut operands = code.instructions[position].operands_mut();
            if !operands.is_empty() {
                let operand = operands.swap_remove(choose(operands.len()));
                if choose(3) == 0 {
                    borrow_operand(operand, donors, choose);
                } else {
                    change_operand(operand, registers, length, choose);
                }
            }
        }
    }
    format!("at {position}, {before} is now {:?}", code.instructions[position])
}

/// Changes one number in an operand, to one that is at most just out of range.
fn change_operand(operand: &mut dyn Any, registers: usize, length: usize, choose: Choose<'_>) {
    if let Some(label) = operand.downcast_mut::<Label>() {
        *label = Label(choose(length + 1) as u32);
    } else if let Some(number) = operand.downcast_mut::<u32>() {
        *number = [0, 1, 2, 3, u32::MAX][choose(5)];
    } else if let Some(flag) = operand.downcast_mut::<bool>() {
        *flag = !*flag;
    } else if let Some(dispatch) = operand.downcast_mut::<Dispatch>() {
        *dispatch = [Dispatch::Direct, Dispatch::Virtual][choose(2)];
    } else if let Some(Operand::Constant(number)) = operand.downcast_mut::<Operand<i64>>() {
        *number = [0, -1, 64, i64::MIN, i64::MAX][choose(5)];
    } else {
        let mut found = registers_in(operand);
        if !found.is_empty() {
            *found.swap_remove(choose(found.len())) = Register(choose(registers + 1) as u16);
        }
    }
}

fn registers_in(operand: &mut dyn Any) -> Vec<&mut Register> {
    if operand.is::<Register>() {
        Vec::from_iter(operand.downcast_mut())
    } else if operand.is::<Option<Register>>() {
        operand.downcast_mut::<Option<Register>>().unwrap().iter_mut().collect()
    } else if operand.is::<Box<[Register]>>() {
        operand.downcast_mut::<Box<[Register]>>().unwrap().iter_mut().collect()
    } else if operand.is::<Place>() {
        let Place { root, steps } = operand.downcast_mut().unwrap();
        let (PlaceRoot::Register(root) | PlaceRoot::Property(root, _)) = root;
        let indices = steps.iter_mut().filter_map(|step| match step {
            Step::Index(register) | Step::Key(register) => Some(register),
            Step::Field(_) => None,
        });
        indices.chain([root]).collect()
    } else {
        match operand.downcast_mut() {
            Some(Condition::Same(left, right)) => vec![left, right],
            Some(
                Condition::Set(source)
                | Condition::Valid(source)
                | Condition::Is(source, _)
                | Condition::Int(_, source, _)
                | Condition::Float(_, source, _),
            ) => vec![source],
            None => Vec::new(),
        }
    }
}

/// Replaces an operand by one of the same Rust type from elsewhere in the program.
fn borrow_operand(operand: &mut dyn Any, donors: &[Instruction], choose: Choose<'_>) {
    fn swap<T: Any>(ours: &mut dyn Any, theirs: &mut dyn Any) -> bool {
        let pair = ours.downcast_mut::<T>().zip(theirs.downcast_mut());
        pair.map(|(ours, theirs)| std::mem::swap(ours, theirs)).is_some()
    }
    let swaps = [
        swap::<Arc<Value>>,
        swap::<Box<[Part]>>,
        swap::<Box<[Register]>>,
        swap::<ClassId>,
        swap::<Condition>,
        swap::<ContainerOperation>,
        swap::<FloatOperation>,
        swap::<FunctionId>,
        swap::<GeometryOperation>,
        swap::<IntOperation>,
        swap::<Operand<f64>>,
        swap::<Operand<i64>>,
        swap::<Option<Register>>,
        swap::<Place>,
        swap::<PropertyId>,
        swap::<Type>,
        swap::<UnaryOperation>,
    ];
    let (earlier, later) = donors.split_at(choose(donors.len()));
    for mut donor in later.iter().chain(earlier).cloned() {
        for theirs in donor.operands_mut() {
            if swaps.iter().any(|swap| swap(operand, theirs)) {
                return;
            }
        }
    }
}
