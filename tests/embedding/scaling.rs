//! Texts that are small but ask much of the compiler or the VM. Each would take hours or all memory
//! if it were not refused or counted.

use bpvm::{FaultKind, Gameplay, Limits, Module, Vm};

use crate::{assert_fails, in_every_tier, run};

/// The pattern for each number below `count`, with `#` for the number and `@` for the next.
fn each(pattern: &str, count: usize) -> String {
    let fill =
        |it: usize| pattern.replace('#', &it.to_string()).replace('@', &(it + 1).to_string());
    (0..count).map(fill).collect()
}

#[track_caller]
fn assert_refused(source: &str, words: &str) {
    let mut vm = Vm::builder().with_stdlib().build().unwrap();
    let error = vm.load_source("test.bp", source).expect_err("it was accepted");
    let messages: Vec<_> = error.diagnostics().iter().map(|it| it.message().to_owned()).collect();
    let said = if messages.is_empty() { error.to_string() } else { messages.join("\n") };
    assert!(said.contains(words), "`{words}` is not in: {said}");
}

#[test]
fn constant_maps_and_sets_compare_in_linear_time() -> bpvm::Result<()> {
    let nested = |leaf| format!("{}{leaf}{}", "[1: ".repeat(60), "]".repeat(60));
    let source = format!(
        r#"const Same = {0} == {0}; const Other = {0} == {1};
        const Words: Set<name> = [{2} "a"]; const Again: Set<name> = ["A", {2} "w0"];
        const Flags = [Same, Other, Words == Again, [1: 1, 1: 2] == [1: 2], [1: 2] == [1: 2, 2: 2]];
        function Get() -> Array<bool> {{ return Flags; }}"#,
        nested(1),
        nested(2),
        each("\"W#\",", 20_000)
    );
    let vm = &mut Vm::builder().build()?;
    vm.load_source("test.bp", &source)?;
    assert_eq!(run::<Vec<bool>>(vm, "Get")?, [true, false, true, true, false]);
    Ok(())
}

#[test]
fn defaults_that_multiply_are_refused() {
    let doubling = each("struct A@ { var X = [B#()]; } struct B@ { var P: A@; var Q: A@; }", 60);
    assert_refused(&format!("struct B0 {{ var X = 1; }} {doubling}"), "constants are too large");
    let text = format!("struct S {{ var Text = \"{}\"; }}", "x".repeat(800_000));
    assert_refused(&format!("{text} function F() {{ {} }}", each("var _V#: S;", 99)), "too large");
    let copies = format!(
        "{text} const C = S(); function G(X: S) {{}} function F() {{ {} }}",
        each("G(C);", 99)
    );
    assert_refused(&copies, "code is too large");
    let parameters = each("P#: int = 0,", 2000);
    assert_refused(
        &format!(
            "function G({parameters} Last: int = 0) {{}} function F() {{ {} }}",
            each("G();", 2000)
        ),
        "too large",
    );
}

#[test]
fn code_that_grows_with_the_square_of_its_text_is_refused() {
    let locals = each("let _S# = Text;", 1500);
    let exits = each("if Text == \"#\" { break; }", 1500);
    assert_refused(
        &format!("function F(Text: string) {{ while true {{ {locals} {exits} }} }}"),
        "code is too large",
    );
}

#[test]
fn chains_and_inheritance_are_limited() {
    let chain = |links| format!("{} const C{links} = 1;", each("const C# = C@;", links));
    let on_the_web = cfg!(target_family = "wasm");
    Vm::builder()
        .build()
        .unwrap()
        .load_source("test.bp", &chain(if on_the_web { 50 } else { 1999 }))
        .unwrap();
    assert_refused(
        &chain(2000),
        if on_the_web { "chain of more than" } else { "chain of more than 2000" },
    );
    let interfaces = |count| {
        format!(
            "{} blueprint B : Object {} {{}}",
            each("interface I# {}", count),
            each(", I#", count)
        )
    };
    Vm::builder().build().unwrap().load_source("test.bp", &interfaces(256)).unwrap();
    assert_refused(&interfaces(257), "more than 256 interfaces");
    let family = format!(
        "blueprint P {{ {} }} {}",
        each("event E#();", 4500),
        each("abstract blueprint C# : P {}", 4500)
    );
    assert_refused(&family, "inherit too much");
}

#[test]
fn a_line_of_nothing_but_mistakes_is_refused_quickly() {
    for line in ["„".repeat(30_000), "#".repeat(100_000), "function F() { Print(1) }".repeat(2000)]
    {
        assert_refused(&line, "too many mistakes");
    }
}

#[test]
fn loading_costs_no_steps() -> bpvm::Result<()> {
    let mut limits = Limits::default();
    limits.steps = 10;
    let vm = &mut Vm::builder().limits(limits).build()?;
    vm.load_source(
        "test.bp",
        &format!(
            "const Table = [{}]; function Last() -> int {{ return Table.Last(); }}",
            each("#,", 5000)
        ),
    )?;
    assert_eq!(run::<i64>(vm, "Last")?, 4999);
    Ok(())
}

#[cfg(feature = "jit")]
#[test]
fn a_short_function_with_much_alive_at_once_stays_interpreted() -> bpvm::Result<()> {
    let source = format!(
        "function G(X: string) -> string {{ return X; }} function F() -> string {{ let X = \"a\"; {} return _V999; }}",
        each("let _V# = G(X);", 1000)
    );
    let vm = &mut Vm::builder().tier(bpvm::Tier::Jit).build()?;
    vm.load_source("test.bp", &source)?;
    assert!(
        vm.statistics().to_string().contains("1 (F), because it is too large"),
        "{}",
        vm.statistics()
    );
    assert_eq!(run::<String>(vm, "F")?, "a");
    Ok(())
}

const HOARDS: &str = r#"
    function Long() -> string { var Text = "0123456789"; for _Doubling in 0..13 { Text += Text; } return Text; }
    function Fail() { Assert(false, Long()); }

    function Sorts() { var Big: Array<int>; Big.Resize(15000, 0); Big.SortBy(Wait.With(Big)); }
    function Wait(Big: Array<int>, A: int, B: int) -> bool { var Copy = Big; Copy.SortBy(Done); return true; }
    function Done(A: int, B: int) -> bool { Assert(false); return true; }
    function Keys() { let Curve = new Timeline(); for _Key in 0..100000 { Curve.AddKey(0.0, 0.0); } }
    function Tags() { let It = spawn Actor(); let Tag = ToName(Long()); for _Tag in 0..100 { It.Tags.Add(Tag); } }

    function Collects() { var All: Array<Object>; All.Resize(40000, none); for _Round in 0..20 { CollectGarbage(); } }
    function Players() { for _Player in 0..257 { AddPlayer(); } }
    function Named() { AddPlayer(Long()); }
    function Pressed() { AddPlayer().PressAction(ToName(Long())); }"#;

#[test]
fn what_the_library_keeps_or_does_is_counted_or_capped() {
    for (function, kind, words) in [
        ("Sorts", FaultKind::OutOfMemory, "past its limit"),
        ("Keys", FaultKind::OutOfMemory, "past its limit"),
        ("Tags", FaultKind::OutOfMemory, "past its limit"),
        ("Collects", FaultKind::BudgetExceeded, "in Collects"),
        ("Players", FaultKind::OutOfRange, "more than 256 players"),
        ("Named", FaultKind::OutOfRange, "longer than 128 bytes"),
        ("Pressed", FaultKind::OutOfRange, "longer than 128 bytes"),
    ] {
        println!("{function}");
        in_every_tier(&Module::new(), HOARDS, |vm| {
            let mut limits = Limits::default();
            limits.steps = 500_000;
            limits.heap_bytes = 700_000;
            vm.set_limits(limits);
            assert_fails(run::<()>(vm, function), kind, words);
            vm.tick(0.1)
        });
    }
}

#[test]
fn a_faults_message_is_cut_short() {
    in_every_tier(&Module::new(), HOARDS, |vm| {
        let error = run::<()>(vm, "Fail").unwrap_err();
        assert_eq!(error.message(), format!("{}…", "0123456789".repeat(200)));
        Ok(())
    });
}

#[test]
fn a_large_object_costs_steps() {
    let script = format!(
        "blueprint Big {{ {} }} function Make() {{ new Big(); }}",
        each("var V#: int;", 640)
    );
    in_every_tier(&Module::new(), &script, |vm| {
        run::<()>(vm, "Make").map(|()| assert_eq!(vm.statistics().steps, 11))
    });
}

#[bpvm::ufunction]
fn take(_callback: bpvm::Delegate<()>) {}

#[test]
fn the_hosts_copy_of_a_value_is_held_to_the_heap_limit() {
    let script = "function Ring(Flags: Array<bool>) {}
        function Give() { var Flags: Array<bool>; Flags.Resize(100000, true); Take(Ring.With(Flags)); }";
    in_every_tier(&Module::new().register::<take>(), script, |vm| {
        let mut limits = Limits::default();
        limits.heap_bytes = 700_000;
        vm.set_limits(limits);
        assert_fails(run::<()>(vm, "Give"), FaultKind::OutOfMemory, "the host's copy");
        Ok(())
    });
}
