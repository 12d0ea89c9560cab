//! Many files as one program, loading in stages, and the compiler's own limits.

use bpvm::{LoadError, Module, Result, Source, Tier, Vm};

use crate::{in_every_tier, run, snapshot};

#[test]
fn files_share_one_namespace_in_any_order() -> Result<()> {
    let mut vm = Vm::builder().build()?;
    vm.load(&[
        Source::new("main.bp", "function Health() -> int { return new Boss().Health; }"),
        Source::new("boss.bp", "blueprint Boss : Enemy { default Health = Base * 3; }"),
        Source::new("enemy.bp", "const Base = 10; blueprint Enemy { var Health = Base; }"),
    ])?;
    assert_eq!(run::<i64>(&mut vm, "Health")?, 30);
    Ok(())
}

#[test]
fn a_later_load_may_override_what_machine_code_has_inlined() {
    in_every_tier(
        &Module::new(),
        "blueprint A { function N() -> int { return 1; } } function Ask(X: A) -> int { return X.N(); }",
        |vm| {
            let ask = vm.find_function("Ask")?.typed::<(bpvm::Obj,), i64>()?;
            let first = vm.create("A")?;
            assert_eq!(ask.call(vm, None, (*first,))?, 1);
            vm.load_source(
                "mod.bp",
                "blueprint B : A { override function N() -> int { return 2; } }",
            )?;
            let second = vm.create("B")?;
            assert_eq!([ask.call(vm, None, (*first,))?, ask.call(vm, None, (*second,))?], [1, 2]);
            Ok(())
        },
    );
}

#[test]
fn a_failed_load_changes_nothing() -> Result<()> {
    let mut vm = Vm::builder().build()?;
    vm.load_source("a.bp", "function One() -> int { return 1; }")?;
    let error = vm.load_source("b.bp", "blueprint Door { }\nfunction one() { }").unwrap_err();
    assert_eq!(error.diagnostics()[0].location().to_string(), "b.bp:2:10");
    assert!(vm.find_class("Door").is_err());
    vm.load_source("b.bp", "blueprint Door { }")?;
    assert_eq!(run::<i64>(&mut vm, "One")?, 1);
    Ok(())
}

#[test]
fn columns_count_characters_whatever_the_line_endings() -> Result<()> {
    for ending in ["\n", "\r\n", "\r"] {
        let source =
            format!("\u{FEFF}function F() {{{ending}\tlet\u{A0}Größe = \"剣\" + Nope;{ending}}}");
        let error = Vm::builder().build()?.load_source("a.bp", &source).unwrap_err();
        assert_eq!(error.diagnostics()[0].location().to_string(), "a.bp:2:20");
        assert!(error.to_string().contains("--> a.bp:2:20"), "{error}");
    }
    Ok(())
}

/// Loads on a small stack, which the compiler's recursion must not rely on.
fn load(source: String) -> std::result::Result<Vm, LoadError> {
    let load = move || {
        let mut vm = Vm::builder().with_stdlib().tier(Tier::Interp).build().unwrap();
        vm.load_source("big.bp", &source).map(|_| vm)
    };
    crate::on_a_small_stack(load)
}

#[track_caller]
fn refusal(source: String, words: &str) -> bpvm::Diagnostic {
    let error = load(source).expect_err("it is past a limit");
    assert!(
        error.diagnostics()[0].message().contains(words) && error.to_string().len() < 2000,
        "{error}"
    );
    error.diagnostics()[0].clone()
}

#[track_caller]
fn assert_refused(source: String, words: &str) {
    let diagnostic = refusal(source, words);
    snapshot(&format!("{words} at {}", diagnostic.location()), &diagnostic);
}

#[test]
fn nesting_is_limited_to_256() {
    let shapes: [fn(usize) -> String; 6] = [
        |depth| {
            format!(
                "function F(X: int) -> int {{ return {}X{}; }}",
                "(".repeat(depth),
                ")".repeat(depth)
            )
        },
        |depth| format!("function F(X: int) -> int {{ return {}X; }}", "- ".repeat(depth)),
        |depth| {
            format!(
                "function F(X: int) -> int {{ return {}X{}; }}",
                "F(".repeat(depth),
                ")".repeat(depth)
            )
        },
        |depth| {
            format!(
                "function F(X: bool) {{ {}{} }}",
                "if X { ".repeat(depth - 1),
                "}".repeat(depth - 1)
            )
        },
        |depth| {
            format!(
                "function F(X: {}int{}) {{ Print(X); }}",
                "Array<".repeat(depth),
                ">".repeat(depth)
            )
        },
        |depth| {
            format!(
                "const C = {}1{}; function F() {{ Print(C); }}",
                "[".repeat(depth),
                "]".repeat(depth)
            )
        },
    ];
    for (index, shape) in shapes.into_iter().enumerate() {
        load(shape(256)).unwrap();
        snapshot(&format!("nesting shape {index}"), &refusal(shape(257), "nested more than 256"));
        refusal(shape(50_000), "nested more than 256");
    }
    let classes = |count: usize| {
        (1..count).fold("blueprint C0 { }".to_owned(), |all, n| {
            all + &format!("\nblueprint C{n} : C{} {{ }}", n - 1)
        })
    };
    load(classes(256)).unwrap();
    assert_refused(classes(257), "more than 256 parents");
}

#[test]
fn flat_chains_are_not_nesting() -> Result<()> {
    let sum = vec!["X"; 10_000].join(" + ");
    let arms = (0..10_000).map(|n| format!("if X == {n} {{ return {n}; }}"));
    let arms = arms.collect::<Vec<_>>().join(" else ");
    let mut vm = load(format!(
        "function Sum(X: int) -> int {{ return {sum}; }} function Find(X: int) -> int {{ {arms} return -1; }}"
    ))?;
    vm.set_tier(Tier::Jit);
    assert_eq!(vm.call_by_name(None, "Sum 2")?.return_value::<i64>()?, 20_000);
    assert_eq!(vm.call_by_name(None, "Find 9999")?.return_value::<i64>()?, 9999);
    let reason = if cfg!(feature = "jit") { "too large" } else { "no `jit` feature" };
    assert!(vm.statistics().to_string().contains(reason), "{}", vm.statistics());
    Ok(())
}

#[test]
fn what_doubles_at_each_step_is_refused() {
    let doubling = |first: &str, line: fn(usize, usize) -> String| {
        (1..60).fold(first.to_owned(), |all, n| all + "\n" + &line(n, n - 1))
    };
    assert_refused(
        doubling("const C0 = \"12345678\";", |n, last| format!("const C{n} = C{last} + C{last};")),
        "constants are too large",
    );
    assert_refused(
        doubling("const C0 = [1];", |n, last| format!("const C{n} = [C{last}, C{last}];")),
        "constants are too large",
    );
    assert_refused(
        doubling("struct S0 { var A: int; }", |n, last| {
            format!("struct S{n} {{ var A: S{last}; var B: S{last}; }}")
        }),
        "too large",
    );
    let components = doubling("blueprint B0 { }", |n, last| {
        format!("blueprint B{n} {{ component A: B{last}; component B: B{last}; }}")
    });
    assert_refused(components, "components in all");
}

#[test]
fn sizes_are_limited() {
    let locals: String = (0..70).map(|n| format!("var _V{n}: S9;")).collect();
    let structs: String =
        (1..10).map(|n| format!("struct S{n} {{ var A: S{0}; var B: S{0}; }}", n - 1)).collect();
    assert_refused(
        format!("struct S0 {{ var A: int; var B: int; }} {structs} function F() {{ {locals} }}"),
        "more than 65535 values",
    );
    assert_refused(" ".repeat((16 << 20) + 1), "larger than the limit of 16 MiB");
    let deep: String = (1..300).map(|n| format!("let A{n} = [A{}];", n - 1)).collect();
    assert_refused(format!("function F(A0: int) {{ {deep} }}"), "type is nested more than 256");
    let error = load((0..1000).map(|n| format!("const C{n} = Nope;\n")).collect()).unwrap_err();
    assert_eq!(error.diagnostics().len(), 200);
    snapshot("too many mistakes", &error.diagnostics()[199]);
}

#[test]
fn a_file_cut_off_anywhere_gives_errors_and_no_panic() {
    let source = concat!(
        include_str!("../../scripts/quest/dialogue.bp"),
        include_str!("../../scripts/quest/fighters.bp")
    );
    let mut vm = Vm::builder().with_stdlib().build().unwrap();
    for (end, _) in source.char_indices().step_by(3) {
        // The mistake at the end keeps even a whole program from being loaded.
        let error = vm
            .load(&[
                Source::new("cut.bp", &source[..end]),
                Source::new("bad.bp", "const Bad = Nope;"),
            ])
            .unwrap_err();
        assert!(!error.diagnostics().is_empty() && error.to_string().contains("-->"), "{error}");
    }
}

#[test]
fn waiting_code_calls_an_override_that_was_loaded_while_it_waited() {
    let script = "blueprint Base { function Size() -> int { return 1; } }
        blueprint Box {
            var It: Base;
            var Seen = 0;
            event Wait() { await NextFrame(); for _I in 0..3 { Seen += It.Size(); } }
        }";
    crate::in_every_mode(&bpvm::Module::new(), script, |vm| {
        let holder = vm.create("Box")?;
        vm.call_by_name(&holder, "Wait")?;
        assert!(vm.load_source("bad.bp", "blueprint Bad : Nothing {}").is_err());
        let more = "blueprint Big : Base { override function Size() -> int { return 10; } }";
        vm.load_source("more.bp", more)?;
        let big = vm.create("Big")?;
        vm.set_property(&holder, "It", *big)?;
        bpvm::Gameplay::tick(&mut **vm, 0.1)?;
        assert_eq!(vm.get_property(&holder, "Seen")?, bpvm::Value::Int(30));
        Ok(())
    });
}
