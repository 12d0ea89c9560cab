//! Short arrays, names and borrowed results, which cross without the usual allocation. Each is tried
//! at every length up to well past the longest that takes the short way.

use std::fmt::Debug;

use bpvm::glam::Vec3;
use bpvm::{FaultKind, HostType, Module, Name, Result, UClass, Value, Vm, ufunction, ufunctions};

use crate::{assert_fails, in_every_mode, in_every_tier, limit_steps};

#[derive(UClass, Default)]
struct Shelf {
    #[uproperty]
    label: String,
    #[uproperty]
    weights: Vec<f32>,
    #[uproperty]
    titles: Vec<String>,
}

#[ufunctions]
impl Shelf {
    #[ufunction(pure)]
    fn get_label(&self) -> &str {
        &self.label
    }

    #[ufunction(pure)]
    fn get_weights(&self) -> &[f32] {
        &self.weights
    }

    #[ufunction(pure)]
    fn get_titles(&self) -> &[String] {
        &self.titles
    }
}

#[ufunction(pure)]
fn spelling(tag: Name) -> String {
    tag.to_string()
}

#[ufunction(pure)]
fn total(counts: &[u8]) -> i64 {
    counts.iter().copied().map(i64::from).sum()
}

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

fn keeper_of(element: &str) -> String {
    format!(
        "blueprint Keeper {{
            var Kept: Array<{element}>;
            function Keep(Items: Array<{element}>) {{ Kept = Items; }}
            function Get() -> Array<{element}> {{ return Kept; }}
            function Join(First: Array<{element}>, Second: Array<{element}>) -> Array<{element}> {{
                var All = First;
                All.Append(Second);
                return All;
            }}
        }}"
    )
}

fn check_arrays<T: HostType + PartialEq + Debug>(element: &str, item: fn(usize) -> T) {
    in_every_mode(&natives(), &keeper_of(element), |vm| {
        let keeper = vm.create("Keeper")?;
        let class = vm.class_of(&keeper)?;
        let keep = class.find_function("Keep")?;
        let join = class.find_function("Join")?;
        let typed_keep = keep.typed::<(&[T],), ()>()?;
        let typed_join = join.typed::<(&[T], Vec<T>), Vec<T>>()?;
        let get = class.find_function("Get")?.typed::<(), Vec<T>>()?;
        let mut keep_params = keep.params();
        let mut join_params = join.params();
        vm.collect_garbage();
        let bytes = vm.statistics().heap_bytes;
        for length in (0..30).chain([191, 192, 193, 300, 0]) {
            let kept: Vec<T> = (0..length).map(item).collect();
            let other: Vec<T> = (1..=length).map(item).collect();
            let joined = [&other[..], &kept[..]].concat();
            // The kept cell would be lent again for these, if the script did not have it.
            typed_keep.call(vm, &keeper, (&kept,))?;
            assert_eq!(typed_join.call(vm, &keeper, (&other, kept.clone()))?, joined);
            assert_eq!(get.call(vm, &keeper, ())?, kept);

            vm.process_event(&keeper, &keep, keep_params.set_at(0, &other[..])?)?;
            join_params.set_at(0, &other[..])?.set_at(1, &kept[..])?;
            vm.process_event(&keeper, &join, &mut join_params)?;
            assert_eq!(join_params.return_value::<Vec<T>>()?, joined);
            assert_eq!(get.call(vm, &keeper, ())?, other);
        }
        assert_eq!(vm.statistics().heap_bytes, bytes);
        Ok(())
    });
}

#[test]
fn an_array_that_is_lent_can_be_kept_and_changed_at_any_length() {
    check_arrays("float", |index| index as f32);
    check_arrays("float", |index| index as f64);
    check_arrays("int", |index| index as u16);
    check_arrays("bool", |index| index % 3 == 0);
    check_arrays("Vector", |index| Vec3::new(index as f32, 1.0, 2.0));
}

#[test]
fn an_element_that_does_not_fit_fails_the_call_and_frees_the_cell() {
    in_every_tier(&natives(), &keeper_of("int"), |vm| {
        let keeper = vm.create("Keeper")?;
        let keep = vm.class_of(&keeper)?.find_function("Keep")?.typed::<(&[u64],), ()>()?;
        let bytes = vm.statistics().heap_bytes;
        for length in [2, 2, 100] {
            let mut items = vec![1; length];
            items[length - 1] = u64::MAX;
            assert_fails(keep.call(vm, &keeper, (&items,)), FaultKind::OutOfRange, "`Items`");
            assert_eq!(vm.statistics().heap_bytes, bytes);
        }
        keep.call(vm, &keeper, (&[3, 4],))?;
        assert_eq!(vm.get_property(&keeper, "Kept")?.to::<Vec<u64>>()?, [3, 4]);
        Ok(())
    });
}

#[test]
fn an_array_is_paid_for_whether_or_not_a_cell_is_at_hand() {
    let script = "function Count(Items: Array<int>) -> int { return Items.Len(); }";
    in_every_tier(&natives(), script, |vm| {
        let count = vm.find_function("Count")?.typed::<(&[i32],), i64>()?;
        for _ in 0..3 {
            count.call(vm, None, (&[7; 20],))?;
            assert_eq!(vm.statistics().steps, 21);
        }
        limit_steps(vm, 19);
        assert_fails(count.call(vm, None, (&[7; 20],)), FaultKind::BudgetExceeded, "steps");
        limit_steps(vm, 21);
        assert_eq!(count.call(vm, None, (&[7; 20],))?, 20);
        Ok(())
    });
}

const READER: &str = "
    blueprint Reader : Shelf {
        function Agrees() -> bool {
            return GetLabel() == Label && GetWeights() == Weights && GetTitles() == Titles;
        }
    }
    function Sum(Counts: Array<int>) -> int { return Total(Counts); }
    function Spell(Tag: name) -> string { return Spelling(Tag); }
    function SameName(Left: name, Right: name) -> bool { return Left == Right; }
    function SameText(Left: string, Right: string) -> bool { return Left == Right; }";

#[test]
fn a_native_may_return_what_it_borrows_at_any_length() {
    in_every_mode(&natives(), READER, |vm| {
        let reader = vm.create("Reader")?;
        let shelf = vm.cast::<Shelf>(&reader)?;
        let agrees = vm.class_of(shelf)?.find_function("Agrees")?.typed::<(), bool>()?;
        for length in (0..70).chain([255, 256, 1000]) {
            *vm.get_mut(shelf)? = Shelf {
                label: ('a'..='z').cycle().take(length).collect(),
                weights: (0..length).map(|index| index as f32).collect(),
                titles: (0..length).map(|index| index.to_string()).collect(),
            };
            assert!(agrees.call(vm, shelf, ())?, "at the length {length}");
        }
        Ok(())
    });
}

#[test]
fn a_native_gets_a_converted_slice_at_any_length_or_a_fault() {
    in_every_tier(&natives(), READER, |vm| {
        let sum = vm.find_function("Sum")?.typed::<(&[i64],), i64>()?;
        for length in 0..40 {
            let mut counts: Vec<i64> = (0..length).collect();
            assert_eq!(sum.call(vm, None, (&counts,))?, counts.iter().sum::<i64>());
            counts.push(256);
            assert_fails(sum.call(vm, None, (&counts,)), FaultKind::OutOfRange, "`Counts`");
        }
        Ok(())
    });
}

/// The answer, and the steps that it took.
fn compare(vm: &mut Vm, function: &str, left: &str, right: &str) -> Result<(bool, u64)> {
    let function = vm.find_function(function)?;
    let mut params = function.params();
    vm.process_event(None, &function, params.set_at(0, left)?.set_at(1, right)?)?;
    Ok((params.result() == Some(Value::Bool(true)), vm.statistics().steps))
}

#[test]
fn short_text_is_compared_at_every_position_and_for_the_same_steps_in_each_tier() {
    let all_steps = std::sync::Mutex::new(Vec::new());
    in_every_tier(&natives(), READER, |vm| {
        let spell = vm.find_function("Spell")?.typed::<(Name,), String>()?;
        let mut steps = Vec::new();
        for length in 0..20 {
            let text = "s".repeat(length);
            let mut others = vec![(text.clone(), true), (format!("{text}s"), false)];
            for position in 0..length {
                for (letter, is_same_name) in
                    [("S", true), ("ſ", true), ("t", false), ("\u{13}", false)]
                {
                    let mut other = text.clone();
                    other.replace_range(position..=position, letter);
                    others.push((other, is_same_name));
                }
            }
            for (other, is_same_name) in others {
                let as_names = compare(vm, "SameName", &text, &other)?;
                let as_text = compare(vm, "SameText", &text, &other)?;
                assert_eq!((as_names.0, as_text.0), (is_same_name, text == other), "{other}");
                steps.push((as_names.1, as_text.1));
                assert_eq!(spell.call(vm, None, (Name::new(&other),))?, other);
            }
        }
        all_steps.lock().unwrap().push(steps);
        Ok(())
    });
    let all_steps = all_steps.into_inner().unwrap();
    assert!(all_steps.iter().all(|steps| *steps == all_steps[0]));
}
