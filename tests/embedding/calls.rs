//! Calls in both directions, through buffers and typed handles.

use bpvm::{
    ErrorKind, FaultKind, Module, Obj, Ref, Result, Runtime, UClass, Value, Vm, ufunction,
    ufunctions,
};

use crate::{assert_fails, in_every_mode, in_every_tier, run};

#[derive(UClass, Default)]
struct Calculator {
    #[uproperty]
    total: i32,
}

#[ufunctions]
impl Calculator {
    #[ufunction(pure)]
    fn add(&self, a: i32, b: i32) -> i32 {
        a + b
    }

    #[ufunction]
    fn accumulate(
        &mut self,
        #[uparam(default = 1)] amount: i32,
        #[uparam(default = "+")] sign: &str,
    ) -> i32 {
        self.total += if sign == "+" { amount } else { -amount };
        self.total
    }

    #[ufunction]
    fn earn(&mut self, #[context] game: &mut Game, points: u8) {
        game.score += i64::from(points) + i64::from(self.total);
    }
}

#[ufunction]
fn exchange(a: &mut i32, b: &mut i32) {
    std::mem::swap(a, b);
}

#[ufunction]
fn halve(text: &str, #[uparam(out)] second: &mut String) -> String {
    second.push_str(&text[text.len() / 2..]);
    text[..text.len() / 2].to_owned()
}

struct Game {
    score: i64,
}

#[ufunction(pure)]
fn score(#[context] game: &Game) -> i64 {
    game.score
}

#[ufunction]
fn reset_score(runtime: &mut Runtime) -> Result<()> {
    runtime.context::<Game>()?.score = 0;
    Ok(())
}

#[ufunction]
fn make_calculator(runtime: &mut Runtime, total: i32) -> Result<Obj<Calculator>> {
    let made = *runtime.create_native::<Calculator>()?;
    // What a native creates lives until it returns, even with its root dropped.
    runtime.collect_garbage();
    runtime.get_mut(made)?.total = total;
    Ok(made)
}

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn a_native_is_found_by_name_and_called_through_its_buffer() {
    in_every_mode(&natives(), "", |vm| {
        let calculator = vm.create("calculator")?;
        let add = vm.class_of(&calculator)?.find_function("add")?;
        let mut params = add.params();
        params.set("A", 42)?.set("b", 58)?;
        vm.process_event(&calculator, &add, &mut params)?;
        assert_eq!(params.return_value::<i32>()?, 100);

        vm.process_event(&calculator, &add, params.set("A", 1)?)?;
        assert_eq!(params.result(), Some(Value::Int(59)));
        assert_eq!((add.parms_size(), add.return_value_offset()), (32, Some(24)));
        Ok(())
    });
}

#[test]
fn ref_parameters_change_from_rust_and_from_script() {
    let script = r#"
        function Swapped() -> string { var X = 42; var Y = [58]; Exchange(ref X, ref Y[0]); return "{X} {Y}"; }
        function Grow(ref Items: Array<string>, out Count: int) { Items.Add("{Count}"); Count = Items.Len(); }"#;
    in_every_mode(&natives(), script, |vm| {
        let exchange = vm.find_function("Exchange")?;
        let mut params = exchange.params();
        vm.process_event(None, &exchange, params.set("A", 42)?.set("B", 58)?)?;
        assert_eq!((params.get("A")?, params.get("B")?), (58, 42));

        let mut a = 1;
        let mut b = 2;
        exchange.typed::<(Ref<i32>, Ref<i32>), ()>()?.call(vm, None, (&mut a, &mut b))?;
        assert_eq!((a, b), (2, 1));
        assert_eq!(run::<String>(vm, "Swapped")?, "58 [42]");

        let mut items = vec!["a".to_owned()];
        let mut count = 9;
        vm.find_function("Grow")?.typed::<(Ref<Vec<String>>, Ref<u8>), ()>()?.call(
            vm,
            None,
            (&mut items, &mut count),
        )?;
        assert_eq!((items, count), (vec!["a".to_owned(), "0".to_owned()], 2));
        Ok(())
    });
}

#[test]
fn strings_go_in_and_out() {
    let script = r#"function Turn(Text: string) -> string { var Second = "old"; let First = Halve(Text, out Second); return Second + First + "é"; }"#;
    in_every_mode(&natives(), script, |vm| {
        let turn = vm.find_function("Turn")?;
        assert_eq!(turn.typed::<(&str,), String>()?.call(vm, None, ("abcd",))?, "cdabé");
        let mut params = turn.params();
        vm.process_event(None, &turn, params.set("Text", "")?)?;
        assert_eq!(params.return_value::<String>()?, "é");
        Ok(())
    });
}

#[test]
fn default_arguments_apply_on_both_sides() {
    let script = r#"function Use(C: Calculator) -> int { C.Accumulate(); C.Accumulate(10); return C.Accumulate(Sign: "-"); }"#;
    in_every_mode(&natives(), script, |vm| {
        let calculator = vm.create_native::<Calculator>()?;
        assert_eq!(
            vm.find_function("Use")?.typed::<(Obj<Calculator>,), i32>()?.call(
                vm,
                None,
                (*calculator,)
            )?,
            10
        );
        let accumulate = vm.class("Calculator")?.find_function("Accumulate")?;
        vm.process_event(&calculator, &accumulate, &mut accumulate.params())?;
        assert_eq!(vm.get(&calculator)?.total, 11);
        Ok(())
    });
}

#[test]
fn a_script_writes_a_rust_field_in_place() {
    let script = "blueprint Adder : Calculator { default Total = 5; function Bump() { for I in 0..4 { Total += Add(Total, I); } } }";
    in_every_mode(&natives(), script, |vm| {
        let adder = vm.create("Adder")?;
        let adder = vm.cast::<Calculator>(&adder)?;
        let address = std::ptr::from_ref(vm.get(adder)?);
        vm.call_by_name(adder, "Bump")?;
        assert_eq!((vm.get(adder)?.total, std::ptr::from_ref(vm.get(adder)?)), (91, address));
        Ok(())
    });
}

#[test]
fn natives_borrow_the_context() {
    let script =
        "function Play() -> int { ResetScore(); MakeCalculator(3).Earn(4); return Score(); }";
    in_every_mode(&natives(), script, |vm| {
        let mut outer = Game { score: 100 };
        let mut inner = Game { score: 200 };
        let play = vm.find_function("Play")?.typed::<(), i64>()?;
        let score = vm.with_context(&mut outer, |runtime| {
            runtime.with_context(&mut inner, |it| play.call(it, None, ()))
        })?;
        assert_eq!((score, inner.score, outer.score), (7, 7, 100));
        assert_fails(play.call(vm, None, ()), bpvm::FaultKind::Native, "with_context");
        Ok(())
    });
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs threads")]
fn a_vm_moves_between_threads_and_shares_nothing() {
    let start = |factor: i64| {
        let mut vm = Vm::builder().tier(bpvm::Tier::Jit).build().unwrap();
        vm.load_source("a.bp", &format!("function Sum() -> int {{ var S = 0; for I in 0..1000 {{ S += I * {factor}; }} return S; }}")).unwrap();
        std::thread::spawn(move || run::<i64>(&mut vm, "Sum").unwrap())
    };
    assert_eq!([start(1), start(2)].map(|thread| thread.join().unwrap()), [499_500, 999_000]);
}

#[test]
#[cfg(feature = "jit")]
fn auto_compiles_only_what_is_hot() -> Result<()> {
    let mut vm = Vm::builder().build()?;
    vm.load_source("a.bp", "function Hot() -> int { return 1; } function Cold() { } function Long() { for I in 0..100_000 { } }")?;
    for _ in 0..1000 {
        run::<i64>(&mut vm, "Hot")?;
    }
    run::<()>(&mut vm, "Cold").and(run::<()>(&mut vm, "Long"))?;
    vm.finish_compiling();
    let reasons: Vec<_> = vm
        .statistics()
        .functions
        .into_iter()
        .map(|function| function.interpreted_because)
        .collect();
    assert_eq!(
        reasons,
        [None, Some("it has not run enough to be worth compiling".to_owned()), None]
    );
    assert_eq!(run::<i64>(&mut vm, "Hot")?, 1);
    Ok(())
}

#[test]
fn a_buffer_of_scalars_is_checked_on_every_call() {
    let script = "function Share(Total: int, Among: int, Bonus: float) -> int { return Total / Among + Floor(Bonus); }";
    in_every_tier(&Module::new(), script, |vm| {
        let share = vm.find_function("Share")?;
        let mut params = share.params();
        params.set_at(0, 12)?.set_at(1, 4)?.set_at(2, 0.5)?;
        vm.process_event(None, &share, params.set_at(2, 200)?)?;
        assert_eq!(params.return_value::<f64>()?, 203.0);
        assert_fails(params.return_value::<i8>(), FaultKind::OutOfRange, "203");
        assert_fails(params.set_at(0, 1.5).map(drop), ErrorKind::WrongType, "Total");
        assert_fails(params.set_at(0, u64::MAX).map(drop), FaultKind::OutOfRange, "Total");
        assert_fails(params.set_at(3, 1).map(drop), ErrorKind::WrongCount, "none at 3");

        let failed = vm.process_event(None, &share, params.set_at(1, 0)?);
        assert_fails(failed, FaultKind::DivideByZero, "12");
        assert_eq!((params.return_value::<i64>()?, params.get::<i64>("Total")?), (203, 12));

        let typed = share.typed::<(u64, i8, f32), u8>()?;
        assert_eq!(typed.call(vm, None, (12, 4, 1.5))?, 4);
        assert_fails(typed.call(vm, None, (u64::MAX, 1, 0.0)), FaultKind::OutOfRange, "Total");
        assert_fails(typed.call(vm, None, (12, -4, 0.0)), FaultKind::OutOfRange, "the result");
        Ok(())
    });
}

#[test]
fn vector_methods_give_the_same_bits_as_instructions_and_as_natives() {
    use bpvm::glam::DVec3;

    let script = "function Measure(A: Vector, B: Vector) -> Array<Vector> {
        return [Vector(A.Length(), A.Dot(B), A.Distance(B)), A.Cross(B), A.Normalized()];
    }
    function Native(A: Vector) -> Vector { return A.ClampLength(1.0); }";
    in_every_tier(&Module::new(), script, |vm| {
        let measure = vm.find_function("Measure")?.typed::<(DVec3, DVec3), Vec<DVec3>>()?;
        let native = vm.find_function("Native")?.typed::<(DVec3,), DVec3>()?;
        for step in 1..60 {
            let size = 1.5f64.powi(step * step / 4 + 1);
            let angle = f64::from(step);
            let a = DVec3::new(angle.sin(), angle.cos(), 0.1 * angle) * size;
            let b = DVec3::new(0.3, -angle, angle.sqrt());
            let numbers = DVec3::new(a.length(), a.dot(b), a.distance(b));
            let expected = [numbers, a.cross(b), native.call(vm, None, (a,))?];
            assert_eq!(measure.call(vm, None, (a, b))?, expected);
        }
        Ok(())
    });
}

#[cfg(feature = "jit")]
#[test]
fn a_loop_that_spends_its_time_in_machine_code_is_compiled_too() -> Result<()> {
    let script = "function Inner() -> int { var Sum = 0; for I in 0..20000 { Sum += I; } return Sum; }
        function Outer() -> int { var Sum = 0; for _Round in 0..200 { Sum += Inner(); } return Sum; }";
    let vm = &mut Vm::builder().build()?;
    vm.load_source("test.bp", script)?;
    let each: i64 = run(vm, "Inner")?;
    vm.finish_compiling();
    assert_eq!(vm.statistics().compiled_functions(), 1);
    assert_eq!(run::<i64>(vm, "Outer")?, 200 * each);
    vm.finish_compiling();
    assert_eq!(vm.statistics().compiled_functions(), 2);
    Ok(())
}

#[test]
fn a_singleton_lives_until_it_is_destroyed_and_is_then_made_anew() {
    in_every_mode(&Module::new().register::<Calculator>(), "", |vm| {
        vm.singleton_mut::<Calculator>()?.total = 5;
        let first = vm.singleton::<Calculator>()?;
        vm.remove_from_root(first);
        vm.collect_garbage();
        assert_eq!(vm.get_valid(first).map(|it| it.total), Some(5));
        vm.destroy(first)?;
        assert!(vm.get_valid(first).is_none());
        vm.collect_garbage();
        assert_eq!(vm.singleton_mut::<Calculator>()?.total, 0);
        Ok(())
    });
}
