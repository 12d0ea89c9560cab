//! Calls in both directions.

use std::hint::black_box;

use bpvm::glam::Vec3;
use bpvm::{Actor, Contexts, Delegate, Gameplay, Name, Obj, Ref, Vm};
use bpvm_bench_common::{Failure, Operation, repeated};

use super::lent::{Turn, Vitals};
use super::natives::{Blow, Body, BodyEvents, Element, Rules};

const LINE: &str = "halt, who goes there";

pub fn into_script(mut vm: Vm, name: &str) -> Result<Option<Operation>, Failure> {
    let soldier = vm.spawn("Soldier")?;
    let soldier = vm.cast::<Body>(soldier)?;
    let source = vm.spawn("Actor")?;
    let class = vm.class_of(soldier)?;
    // Hidden from the optimiser, as a game's values are.
    let damage = black_box(2.0_f32);
    let direction = black_box(Vec3::new(1.0, 0.5, 3.0));
    let line = black_box(LINE);
    let operation = match name {
        "ints" => {
            let sum = vm.find_function("Sum")?.typed::<(i64, i64), i64>()?;
            repeated(move |number| sum.call(&mut vm, None, (number, 1)))
        }
        "method" => {
            let hit = class.find_function("TakeHit")?.typed::<(f32, Obj<Actor>, Vec3), bool>()?;
            repeated(move |_| hit.call(&mut vm, soldier, (damage, source, direction)))
        }
        "text" => {
            let hear = class.find_function("Hear")?.typed::<(&str,), i64>()?;
            repeated(move |_| hear.call(&mut vm, soldier, (line,)))
        }
        "by_name" => {
            let hit = class.find_function("TakeHit")?;
            let mut params = hit.params();
            repeated(move |_| {
                params.set("Damage", damage)?.set("Source", source)?.set("Direction", direction)?;
                vm.process_event(soldier, &hit, &mut params)?;
                params.return_value::<bool>()
            })
        }
        "by_position" => {
            let hit = class.find_function("TakeHit")?;
            let mut params = hit.params();
            repeated(move |_| {
                params.set_at(0, damage)?.set_at(1, source)?.set_at(2, direction)?;
                vm.process_event(soldier, &hit, &mut params)?;
                params.return_value::<bool>()
            })
        }
        "text_by_position" => {
            let hear = class.find_function("Hear")?;
            let mut params = hear.params();
            repeated(move |_| {
                vm.process_event(soldier, &hear, params.set_at(0, line)?)?;
                params.return_value::<i64>()
            })
        }
        "slice_by_position" => {
            let weigh = class.find_function("Weigh")?;
            let mut params = weigh.params();
            let loads = black_box([1.0_f32, 2.0, 3.0, 4.0]);
            repeated(move |_| {
                vm.process_event(soldier, &weigh, params.set_at(0, &loads[..])?)?;
                params.return_value::<f32>().map(|weight| weight > 4.0)
            })
        }
        "ref_by_position" => {
            let report = class.find_function("Report")?;
            let mut params = report.params();
            repeated(move |total| {
                vm.process_event(soldier, &report, params.set_at(0, total)?)?;
                params.get::<i64>("Total")
            })
        }
        "struct" => {
            let suffer = class.find_function("Suffer")?.typed::<(Blow,), Vec3>()?;
            let blow = black_box(Blow { damage, push: direction, element: Element::Fire });
            repeated(move |_| suffer.call(&mut vm, soldier, (blow,)).map(|push| push.y > 0.0))
        }
        "name" => {
            let is_called = class.find_function("IsCalled")?.typed::<(Name,), bool>()?;
            let tag = Name::new("Sergeant");
            repeated(move |_| is_called.call(&mut vm, soldier, (tag.clone(),)))
        }
        "slice" => {
            let weigh = class.find_function("Weigh")?.typed::<(&[f32],), f32>()?;
            let loads = black_box(vec![1.0, 2.0, 3.0, 4.0]);
            repeated(move |_| weigh.call(&mut vm, soldier, (&loads,)).map(|weight| weight > 4.0))
        }
        "text_result" => {
            let title = class.find_function("GetTitle")?.typed::<(), String>()?;
            repeated(move |_| title.call(&mut vm, soldier, ()).map(|title| title.len() as i64))
        }
        "ref" => {
            let report = class.find_function("Report")?.typed::<(Ref<i64>, Ref<Vec3>), ()>()?;
            repeated(move |mut total| {
                let mut place = Vec3::ONE;
                report.call(&mut vm, soldier, (&mut total, &mut place))?;
                bpvm::Result::<_>::Ok(total + i64::from(place.x == 0.0))
            })
        }
        "event" => {
            repeated(move |_| soldier.on_touched(&mut vm, damage, source, direction).map(|()| true))
        }
        "delegate" => {
            let counter = class.find_function("Counter")?;
            let counter = counter.typed::<(), Delegate<(f32, Obj<Actor>)>>()?;
            let count = counter.call(&mut vm, soldier, ())?;
            repeated(move |_| count.call(&mut vm, (damage, source)).map(|()| true))
        }
        "broadcast" => {
            repeated(move |_| soldier.broadcast_on_struck(&mut vm, damage, source).map(|()| true))
        }
        _ => return Ok(None),
    };
    Ok(Some(operation))
}

/// The script's loop for the row `native_text_result` is `TextResultNative`.
pub fn into_rust(mut vm: Vm, name: &str) -> Result<Option<Operation>, Failure> {
    let soldier = vm.spawn("Soldier")?;
    let function = format!("{}Native", name.replace('_', ""));
    let Ok(function) = vm.class_of(soldier)?.find_function(&function) else { return Ok(None) };
    let run = function.typed::<(usize,), f64>()?;
    Ok(Some(Box::new(move |count| {
        let mut turn = Turn { luck: &1, vitals: &mut [Vitals::default(); 2] };
        let contexts = &mut Contexts::new().with(&Rules { bonus: 3 }).with_borrows(&mut turn);
        Ok(vm.with_contexts(contexts, |runtime| run.call(runtime, soldier, (count,)))?)
    })))
}
