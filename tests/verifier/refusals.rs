//! What the verifier refuses, for each instruction. Each case replaces the body of `Probe`.

use std::sync::Arc;

use bpvm::{FaultKind, Result, Source, Value};
use bpvm_model::bytecode::Instruction::{self, *};
use bpvm_model::bytecode::{
    Alignment, Bytecode, Comparison, Condition, ContainerOperation, Dispatch, FloatOperation,
    GeometryOperation, Handler, IntOperation, Label, Local, Operand, Padding, Part, Place,
    PlaceRoot, Program, Register, Step, UnaryOperation, WaitLandmarks, WaitPoint, verify,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};
use bpvm_vm::Engine;

use crate::mutation::small_engine;

const SCRIPT: &str = "
    struct Pair { var First: int; var Second: int; }
    interface Shape { function Area() -> int; }
    blueprint Hero {
        var Health = 1;
        var Pairs: Array<Pair>;
        dispatcher OnHit();
        function Heal(By: int) {}
    }
    function Grow(ref List: Array<int>, By: Array<int>) {}
    function Probe(Given: Array<int>) -> int { return 0; }";

// The registers of `Probe`, which has one of each kind of type.
const GIVEN: Register = Register(0);
const NUMBER: Register = Register(1);
const LIST: Register = Register(2);
const OBJECT: Register = Register(3);
const HERO: Register = Register(4);
const TEXT: Register = Register(5);
const FLAG: Register = Register(6);
const CLASS: Register = Register(7);
const WEAK: Register = Register(8);
const ACTION: Register = Register(9);
const TABLE: Register = Register(10);
const FLOAT: Register = Register(11);
const MISSING: Register = Register(12);

const PADDING: Padding = Padding { width: 1, alignment: Alignment::Left };
const RETURN: Instruction = Return { value: Some(NUMBER) };

/// The instructions that have no operand to get wrong.
const ALWAYS_ACCEPTED: [Instruction; 7] = [
    Pay { steps: 1 },
    Report {},
    Rethrow {},
    Finish {},
    OpenSelect {},
    CloseSelect {},
    AbandonSelect {},
];

struct Subject {
    engine: Engine,
    program: Program,
}

impl Subject {
    fn new() -> Self {
        let engine = small_engine();
        let compiled = bpvm_compiler::compile(engine.registry(), &[Source::new("test.bp", SCRIPT)]);
        let program = compiled.program.unwrap_or_else(|| panic!("{:?}", compiled.diagnostics));
        Self { engine, program }
    }

    fn function(&self, name: &str) -> FunctionId {
        let mut functions = self.program.registry.functions.iter();
        FunctionId::at(functions.rposition(|it| it.info.name == name).unwrap())
    }

    fn property(&self, name: &str) -> PropertyId {
        let mut properties = self.program.registry.properties.iter();
        PropertyId::at(properties.rposition(|it| it.field.info.name == name).unwrap())
    }

    fn hero(&self) -> ClassId {
        self.program.registry[self.property("Health")].owner
    }

    fn body(&self, instructions: Vec<Instruction>) -> Bytecode {
        let registers = vec![
            Type::array(Type::Int),
            Type::Int,
            Type::array(Type::Int),
            Type::OBJECT,
            Type::Object(self.hero()),
            Type::String,
            Type::Bool,
            Type::Class(ClassId::OBJECT),
            Type::Weak(ClassId::OBJECT),
            Type::delegate(vec![Type::Int], None),
            Type::map(Type::String, Type::Int),
            Type::Float,
        ];
        let positions = vec![(1, 1); instructions.len()];
        Bytecode { registers, instructions, positions, ..Bytecode::default() }
    }

    #[track_caller]
    fn assert_refuses(&self, code: &Bytecode, reason: &str) {
        let registry = &self.program.registry;
        let Err(error) = verify(registry, &registry[self.function("Probe")], code) else {
            panic!("{:?} was accepted", code.instructions);
        };
        assert!(error.contains(reason), "{:?}: `{reason}` is not in: {error}", code.instructions);
    }

    /// Installs the body, and calls it with `[7]`.
    fn run(mut self, code: Bytecode) -> Result<i64> {
        let probe = self.function("Probe");
        self.program.bodies.retain(|(function, _)| *function != probe);
        self.program.bodies.push((probe, code));
        self.engine.install(self.program)?;
        let probe = self.engine.find_function("Probe")?.typed::<(&[i64],), i64>()?;
        probe.call(&mut self.engine, None, (&[7],))
    }
}

type Refusals = Vec<(Instruction, &'static str)>;

fn place(root: Register, steps: &[Step]) -> Place {
    Place { root: PlaceRoot::Register(root), steps: steps.into() }
}

fn of_values() -> Refusals {
    let int = |result, left, right| Int {
        operation: IntOperation::Add,
        result,
        left,
        right: Operand::Register(right),
    };
    let float = |result, left, right| Float {
        operation: FloatOperation::Add,
        result,
        left,
        right: Operand::Register(right),
    };
    let unary = |result, source| Unary { operation: UnaryOperation::ToFloat, result, source };
    let dot = |width, left| Geometry {
        operation: GeometryOperation::Dot,
        width,
        result: FLOAT,
        left,
        right: left,
    };
    let test = |result, condition| Test { result, condition, expected: true };
    let format = |result, part| Format { result, parts: [part].into() };
    vec![
        (Constant { result: LIST, value: Arc::new(Value::Int(8)) }, "expected `Array<int>`"),
        (Constant { result: MISSING, value: Arc::new(Value::Int(8)) }, "no register r12"),
        (Clear { result: MISSING }, "no register r12"),
        (Clear { result: GIVEN }, "the parameter r0 is written"),
        (Copy { result: OBJECT, source: NUMBER }, "`int` is used as `Object`"),
        (Copy { result: HERO, source: OBJECT }, "`Object` is used as `Hero`"),
        (int(TEXT, NUMBER, NUMBER), "`int` is used as `string`"),
        (int(NUMBER, TEXT, NUMBER), "`string` is used as `int`"),
        (int(NUMBER, NUMBER, FLOAT), "`float` is used as `int`"),
        (float(NUMBER, FLOAT, FLOAT), "`float` is used as `int`"),
        (float(FLOAT, NUMBER, FLOAT), "`int` is used as `float`"),
        (float(FLOAT, FLOAT, TEXT), "`string` is used as `float`"),
        (unary(FLOAT, TEXT), "`string` is used as `int`"),
        (unary(OBJECT, NUMBER), "`float` is used as `Object`"),
        (dot(0, FLOAT), "two or three components"),
        (dot(2, NUMBER), "`int` is used as `float`"),
        (dot(2, FLOAT), "no register r12"),
        (test(TEXT, Condition::Set(FLAG)), "`bool` is used as `string`"),
        (test(FLAG, Condition::Set(FLOAT)), "a float is tested as bits"),
        (test(FLAG, Condition::Same(NUMBER, FLOAT)), "a float is compared as bits"),
        (
            test(FLAG, Condition::Int(Comparison::Less, TEXT, Operand::Constant(0))),
            "`string` is used as `int`",
        ),
        (
            test(FLAG, Condition::Float(Comparison::Less, TEXT, Operand::Constant(0.0))),
            "`string` is used as `float`",
        ),
        (test(FLAG, Condition::Is(TEXT, ClassId::OBJECT)), "neither an object nor a class"),
        (Equal { result: FLAG, left: TEXT, right: LIST, ty: Type::String }, "is used as `string`"),
        (
            Equal { result: TEXT, left: TEXT, right: TEXT, ty: Type::String },
            "`bool` is used as `string`",
        ),
        (Order { result: NUMBER, left: TEXT, right: NUMBER }, "`int` is used as `string`"),
        (Order { result: TEXT, left: TEXT, right: TEXT }, "`int` is used as `string`"),
        (format(NUMBER, Part::Text("a".into())), "`string` is used as `int`"),
        (format(TEXT, Part::Value(NUMBER, Type::String)), "`int` is used as `string`"),
        (format(TEXT, Part::Decimals(NUMBER, 2)), "`int` is used as `float`"),
    ]
}

fn of_control_flow(subject: &Subject) -> Refusals {
    let branch = |condition, target| Branch { condition, expected: true, target: Label(target) };
    let call = |function, dispatch, arguments: &[Register], result| Call {
        function,
        dispatch,
        arguments: arguments.into(),
        result,
    };
    let heal = |arguments: &[Register], result| {
        call(subject.function("Heal"), Dispatch::Virtual, arguments, result)
    };
    let grow = |list, by| call(subject.function("Grow"), Dispatch::Direct, &[list, by], None);
    let invoke =
        |delegate, argument, result| Invoke { delegate, arguments: [argument].into(), result };
    vec![
        (Jump { target: Label(0) }, "not ahead"),
        (Jump { target: Label(2) }, "not ahead"),
        (branch(Condition::Set(FLAG), 0), "not ahead"),
        (branch(Condition::Valid(NUMBER), 1), "`int` is used as `Object`"),
        (Loop { target: Label(1) }, "the target is ahead"),
        (Next { counter: NUMBER, last: NUMBER, target: Label(1) }, "the target is ahead"),
        (Next { counter: TEXT, last: NUMBER, target: Label(0) }, "`string` is used as `int`"),
        (Next { counter: NUMBER, last: FLOAT, target: Label(0) }, "`float` is used as `int`"),
        (call(FunctionId::at(1 << 15), Dispatch::Direct, &[], None), "no such function"),
        (call(subject.function("Area"), Dispatch::Direct, &[OBJECT], Some(NUMBER)), "has no body"),
        (heal(&[HERO], None), "number of arguments"),
        (heal(&[OBJECT, NUMBER], None), "`Object` is used as `Hero`"),
        (heal(&[HERO, NUMBER], Some(NUMBER)), "there should be none"),
        (grow(GIVEN, LIST), "the parameter r0 is written"),
        (grow(LIST, LIST), "used while it is being changed"),
        (invoke(LIST, NUMBER, None), "no delegate"),
        (invoke(ACTION, TEXT, None), "`string` is used as `int`"),
        (invoke(ACTION, NUMBER, Some(NUMBER)), "there should be none"),
        (Return { value: None }, "number of arguments"),
        (Return { value: Some(TEXT) }, "`string` is used as `int`"),
        (Fail { kind: FaultKind::Native, message: NUMBER }, "`int` is used as `string`"),
    ]
}

fn of_places(subject: &Subject) -> Refusals {
    use ContainerOperation::{Add, Append, AppendText, SortBy};
    let property = |object, id, steps: &[Step]| Place {
        root: PlaceRoot::Property(object, id),
        steps: steps.into(),
    };
    let pairs = |steps: &[Step]| property(HERO, subject.property("Pairs"), steps);
    let load = |place| Load { result: NUMBER, place };
    let container = |operation, place, argument| Container {
        operation,
        place,
        arguments: [argument].into(),
        result: None,
    };
    vec![
        (load(place(NUMBER, &[])), "begins at no container"),
        (load(place(LIST, &[Step::Key(NUMBER)])), "does not fit its type"),
        (load(place(LIST, &[Step::Index(TEXT)])), "`string` is used as `int`"),
        (load(place(TABLE, &[Step::Key(NUMBER)])), "`int` is used as `string`"),
        (load(place(LIST, &[])), "`Array<int>` is used as `int`"),
        (load(pairs(&[Step::Index(NUMBER), Step::Field(2)])), "no such field"),
        (load(property(HERO, PropertyId::at(1 << 15), &[])), "no such property"),
        (load(property(OBJECT, subject.property("Health"), &[])), "`Object` is used as `Hero`"),
        (
            Store { place: place(GIVEN, &[Step::Index(NUMBER)]), value: NUMBER },
            "the parameter r0 is written",
        ),
        (
            Store { place: place(LIST, &[Step::Index(NUMBER)]), value: TEXT },
            "`string` is used as `int`",
        ),
        (Length { result: NUMBER, place: place(TEXT, &[]) }, "no container"),
        (Length { result: TEXT, place: place(LIST, &[]) }, "`int` is used as `string`"),
        (container(Add, place(LIST, &[]), TEXT), "`string` is used as `int`"),
        (container(Append, place(LIST, &[]), LIST), "used while it is being changed"),
        (container(AppendText, place(LIST, &[]), TEXT), "no such operation"),
        (container(SortBy, pairs(&[]), ACTION), "a path is sorted"),
        (Collect { result: TEXT, items: [].into() }, "no such container"),
        (Collect { result: TABLE, items: [TEXT].into() }, "no such container"),
        (Collect { result: LIST, items: [TEXT].into() }, "`string` is used as `int`"),
    ]
}

fn of_objects(subject: &Subject) -> Refusals {
    let hero = subject.hero();
    let unknown = ClassId::at(1 << 15);
    let delegate = |result, name, object| Delegate {
        result,
        function: subject.function(name),
        dispatch: Dispatch::Virtual,
        object,
    };
    let with = |arguments: &[Register]| With {
        result: ACTION,
        delegate: ACTION,
        arguments: arguments.into(),
    };
    vec![
        (New { result: OBJECT, class: NUMBER }, "no class"),
        (SkipNew { result: OBJECT, class: NUMBER }, "no class"),
        (New { result: HERO, class: CLASS }, "`Object` is used as `Hero`"),
        (Construct { object: CLASS, creator: None }, "is used as `Object`"),
        (Construct { object: OBJECT, creator: Some(NUMBER) }, "`int` is used as `Object`"),
        (Defaults { result: OBJECT, class: OBJECT }, "no class"),
        (Defaults { result: HERO, class: CLASS }, "`Object` is used as `Hero`"),
        (Cast { result: HERO, source: NUMBER, class: hero }, "neither an object nor a class"),
        (Cast { result: HERO, source: CLASS, class: hero }, "`Class<Hero>` is used as `Hero`"),
        (Cast { result: HERO, source: OBJECT, class: unknown }, "no such class"),
        (Narrow { result: HERO, source: LIST, class: hero }, "no objects"),
        (Narrow { result: HERO, source: OBJECT, class: unknown }, "no such class"),
        (
            Narrow { result: HERO, source: OBJECT, class: ClassId::OBJECT },
            "`Object` is used as `Hero`",
        ),
        (Catch { kind: TEXT, message: TEXT }, "`name` is used as `string`"),
        (IsOfClass { result: FLAG, source: NUMBER, class: CLASS }, "neither an object nor a class"),
        (IsOfClass { result: FLAG, source: OBJECT, class: OBJECT }, "class"),
        (IsOfClass { result: NUMBER, source: OBJECT, class: CLASS }, "`bool` is used as `int`"),
        (Invoked { delegate: NUMBER, task: None }, "delegate"),
        (Invoked { delegate: ACTION, task: Some(TEXT) }, "`int` is used as `string`"),
        (
            Format {
                result: TEXT,
                parts: [Part::Padded(
                    Part::Padded(Part::Text("".into()).into(), PADDING).into(),
                    PADDING,
                )]
                .into(),
            },
            "padded twice",
        ),
        (Weaken { result: WEAK, source: NUMBER }, "no object"),
        (Weaken { result: OBJECT, source: OBJECT }, "is used as `Object`"),
        (Strengthen { result: OBJECT, source: OBJECT }, "not weak"),
        (Strengthen { result: HERO, source: WEAK }, "`Object` is used as `Hero`"),
        (delegate(ACTION, "Heal", None), "number of arguments"),
        (delegate(ACTION, "Heal", Some(OBJECT)), "`Object` is used as `Hero`"),
        (delegate(ACTION, "Grow", None), "cannot be a delegate"),
        (delegate(TEXT, "Heal", Some(HERO)), "is used as `string`"),
        (with(&[NUMBER, NUMBER]), "too many arguments"),
        (with(&[TEXT]), "`string` is used as `int`"),
        (With { result: TEXT, delegate: ACTION, arguments: [].into() }, "is used as `string`"),
    ]
}

fn of_waits(subject: &Subject) -> Refusals {
    let function = subject.function("Heal");
    let started =
        |result, object| Started { result, function, dispatch: Dispatch::Virtual, object };
    vec![
        (Resume { task: TEXT, wait: NUMBER }, "`int` is used as `string`"),
        (Resume { task: NUMBER, wait: OBJECT }, "`int` is used as `Object`"),
        (Suspend { result: NUMBER, task: NUMBER, saved: [].into() }, "not described"),
        (Restore { result: NUMBER, task: TEXT, saved: [].into() }, "`string` is used as `int`"),
        (
            Restore { result: NUMBER, task: NUMBER, saved: [GIVEN].into() },
            "the parameter r0 is written",
        ),
        (
            Restore { result: NUMBER, task: NUMBER, saved: [LIST, LIST].into() },
            "while it is being changed",
        ),
        (Take { result: NUMBER, ty: Type::String }, "`int` is used as `string`"),
        (Take { result: HERO, ty: Type::OBJECT }, "`Object` is used as `Hero`"),
        (started(NUMBER, None), "number of arguments"),
        (started(TEXT, Some(HERO)), "`int` is used as `string`"),
        (Join { task: TEXT }, "`string` is used as `int`"),
        (Listen { object: HERO, dispatcher: subject.property("Health") }, "no such dispatcher"),
        (
            Listen { object: OBJECT, dispatcher: subject.property("OnHit") },
            "`Object` is used as `Hero`",
        ),
        (Orphan { object: OBJECT, function }, "`Object` is used as `Hero`"),
        (AddArm { result: TEXT, arm: 0 }, "`bool` is used as `string`"),
    ]
}

fn all_refusals(subject: &Subject) -> Refusals {
    [
        of_values(),
        of_control_flow(subject),
        of_places(subject),
        of_objects(subject),
        of_waits(subject),
    ]
    .concat()
}

#[test]
fn each_unsound_instruction_is_refused() {
    let subject = Subject::new();
    for (instruction, reason) in all_refusals(&subject) {
        subject.assert_refuses(&subject.body(vec![instruction, RETURN]), reason);
    }
}

#[test]
fn each_instruction_has_a_refusal() {
    let refused = all_refusals(&Subject::new()).into_iter().map(|(instruction, _)| instruction);
    let tested: Vec<_> = refused.chain(ALWAYS_ACCEPTED).map(|it| it.name()).collect();
    for name in Instruction::NAMES {
        assert!(tested.contains(name), "`{name}` has no refusal");
    }
}

#[test]
fn an_instruction_without_operands_is_harmless_where_it_does_not_belong() {
    for instruction in ALWAYS_ACCEPTED {
        let subject = Subject::new();
        let code = subject.body(vec![Clear { result: NUMBER }, instruction.clone(), RETURN]);
        let expected = match instruction {
            Rethrow {} => Err("there is no fault to raise again"),
            CloseSelect {} | AbandonSelect {} => Err("the bytecode's waits are out of order"),
            _ => Ok(0),
        };
        let outcome = subject.run(code);
        assert_eq!(outcome.as_ref().copied().map_err(|error| error.message()), expected);
    }
}

#[test]
fn sound_bytecode_runs() -> Result<()> {
    let subject = Subject::new();
    let load = Load { result: NUMBER, place: place(GIVEN, &[Step::Index(NUMBER)]) };
    let code = subject.body(vec![Clear { result: NUMBER }, load, RETURN]);
    assert_eq!(subject.run(code)?, 7);
    Ok(())
}

#[test]
fn installing_verifies() {
    let subject = Subject::new();
    let code = subject.body(vec![Copy { result: OBJECT, source: NUMBER }, RETURN]);
    assert!(subject.run(code).unwrap_err().message().contains("Copy at 0"));
}

#[test]
fn an_unsound_body_is_refused() {
    let subject = Subject::new();
    subject.assert_refuses(&subject.body(Vec::new()), "empty");
    subject.assert_refuses(&subject.body(vec![Clear { result: NUMBER }]), "runs off its end");
    let resume = Resume { task: NUMBER, wait: NUMBER };
    subject.assert_refuses(&subject.body(vec![Finish {}, resume, RETURN]), "not the first");

    let sound = subject.body(vec![Rethrow {}, RETURN]);
    let handler = |range, target| Handler { range, target: Label(target) };
    // The first would make a loop that counts no steps.
    for handlers in [vec![handler(0..1, 0)], vec![handler(0..1, 2)], vec![handler(0..1, 1); 2]] {
        subject.assert_refuses(&Bytecode { handlers, ..sound.clone() }, "handlers overlap, or");
    }
    subject.assert_refuses(&Bytecode { positions: Vec::new(), ..sound.clone() }, "lacks positions");
    let registers = vec![Type::Int; 2];
    subject.assert_refuses(&Bytecode { registers, ..sound.clone() }, "not the parameters");
    let local = Local { name: "Lost".into(), ty: Type::OBJECT, register: NUMBER, scope: 0..1 };
    subject.assert_refuses(&Bytecode { locals: vec![local], ..sound }, "`Lost` is misplaced");
}

#[test]
fn an_unsound_suspension_is_refused() {
    let subject = Subject::new();
    let landmarks =
        WaitLandmarks { awaited: "Delay".into(), likeness: [0; 3], statements: Vec::new() };
    let wait_points = vec![WaitPoint { landmarks, values: Vec::new() }];
    let resume = Resume { task: NUMBER, wait: NUMBER };
    let suspend = |result, task, saved| Suspend { result, task, saved: [saved].into() };
    for (first, suspend, reason) in [
        (Finish {}, suspend(NUMBER, NUMBER, LIST), "does not begin with `Resume`"),
        (resume.clone(), suspend(TEXT, NUMBER, LIST), "`int` is used as `string`"),
        (resume.clone(), suspend(NUMBER, TEXT, LIST), "`string` is used as `int`"),
        (resume.clone(), suspend(NUMBER, NUMBER, MISSING), "no register r12"),
        (resume.clone(), suspend(NUMBER, NUMBER, LIST), "does not return once it has suspended"),
    ] {
        let code = subject.body(vec![first, suspend, RETURN]);
        subject.assert_refuses(&Bytecode { wait_points: wait_points.clone(), ..code }, reason);
    }
}

#[test]
fn a_program_for_another_vm_is_refused() {
    let error = small_engine().install(Subject::new().program).unwrap_err();
    assert!(error.message().contains("not compiled for this VM"));
}
