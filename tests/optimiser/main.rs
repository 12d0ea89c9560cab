//! What each of the optimiser's passes makes of a small script, without its slow paths.
//!
//! A snapshot shows the form with all passes, and beside it the one without the pass that the script is named after.
#![cfg(feature = "jit")]

use bpvm::{Tier, Vm};

fn listing(source: &str, skipped_pass: Option<&str>) -> String {
    let mut vm = Vm::builder().with_core_library().tier(Tier::Interp).build().unwrap();
    vm.load_source("a.bp", source).unwrap();
    let all = vm.describe_optimised(skipped_pass, false).unwrap();
    all.split("function ")
        .find(|function| function.starts_with("Shown"))
        .unwrap()
        .trim_end()
        .to_owned()
}

fn assert_pass(pass: &str, source: &str) {
    let [with, without] = [None, Some(pass)].map(|skipped| listing(source, skipped));
    assert_ne!(with, without, "`{pass}` has changed nothing");
    insta::assert_snapshot!(pass, format!("{with}\n\nWithout `{pass}`: {without}"), source);
}

macro_rules! passes {
    ($($pass:ident $source:literal)*) => {$(
        #[test]
        fn $pass() {
            assert_pass(stringify!($pass), $source);
        }
    )*};
}

passes! {
    fold "function Scale(N: int, By: int) -> int { return By == 1 ? N : N * By; }
        function Shown(N: int) -> int { return Scale(N, 1); }"
    dead "function Shown(N: int) -> int { let _Unused = N * N; return N; }"
    thread "function IsSmall(N: int) -> bool { if N < 0 { return false; } return N < 9; }
        function Shown(N: int) -> int { if IsSmall(N) { return N * 5; } return N * 7; }"
    reuse "struct Stock { var Count: int; var Sold: int; }
        function Shown(ref Goods: Map<int, Stock>, Key: int) { Goods[Key].Count -= 1; Goods[Key].Sold += 1; }"
    checks "blueprint Foe { var Health = 1; var Armour = 1; }
        function Shown(Target: Foe) -> int { return Target.Health + Target.Armour; }"
    ranges "function Shown(All: Array<int>, N: int) -> int { return N >= 0 && N < All.Len() ? All[N] / (N + 1) : 0; }"
    counts "blueprint Foe { var Title: string; }
        function Shown(Target: Foe) -> bool { return Target.Title == \"boss\"; }"
    hoist "function Shown(Limit: int, A: int, B: int) -> int { var N = 1; while N < Limit { N = N * 2 + A * B; } return N; }"
    version "function Shown(All: Array<int>, N: int) -> int { var Sum = 0; for I in 0..N { if All[I] == 3 { Sum += 1; } } return Sum; }"
    switches "function Shown(N: int) -> int { switch N { case 1 { return 7; } case 2, 3 { return 8; } case 5, 6 { return 9; } } return 0; }"
    selects "function Shown(A: int, B: int) -> int { var Side = 4; if A < B { Side += A; } return Side; }"
    unroll "function Shown(N: int) -> int { var Sum = 0; for I in 0..N { Sum ^= I; } return Sum; }"
    vectors "blueprint Body { var Place: Vector; var Speed: Vector; }
        function Shown(One: Body, Time: float) { One.Place += One.Speed * Time; }"
}

#[test]
fn a_delegate_that_is_made_nearby_is_inlined() {
    let source = "function Add(A: int, B: int) -> int { return A + B; }
        function Shown(N: int) -> int { let Next = Add.With(3); return Next(N); }";
    assert!(!listing(source, None).contains("call delegate"));
}

#[test]
fn a_struct_of_thousands_of_bytes_is_moved_whole() {
    let fields: String = (0..400).map(|number| format!("var F{number}: float; ")).collect();
    let source = format!(
        "struct Wide {{ {fields}}} function Shown(A: Wide) -> Wide {{ var B = A; B.F7 += 1; return B; }}"
    );
    let listing = listing(&source, None);
    assert!(listing.contains("copy_slots") && listing.lines().count() < 80, "{listing}");
}
