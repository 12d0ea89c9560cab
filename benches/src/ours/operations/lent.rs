//! The natives of `operations.bp` that a game with an ECS would have: contexts, handles, and closures.

use std::hint::black_box;
use std::num::NonZeroU64;

use bpvm::{
    DynamicFunction, DynamicType, Module, UContext, UForeign, UStruct, Value, ufunction, ufunctions,
};

use super::natives::Rules;

#[derive(UStruct, Clone, Copy, Default)]
pub struct Vitals {
    current: i64,
    most: i64,
}

#[derive(UContext)]
pub struct Turn<'a> {
    pub luck: &'a i64,
    /// By the unit's number.
    pub vitals: &'a mut [Vitals],
}

#[derive(UForeign, Clone)]
#[uforeign(opaque, to = NonZeroU64::get, from = NonZeroU64::new)]
struct Unit(NonZeroU64);

#[ufunctions(value)]
impl Unit {
    #[ufunction(getter)]
    fn vitals(&self, #[context] turn: &Turn<'_>) -> Vitals {
        turn.vitals[self.0.get() as usize]
    }

    #[ufunction(setter)]
    fn set_vitals(&self, #[context] turn: &mut Turn<'_>, vitals: Vitals) {
        turn.vitals[self.0.get() as usize] = vitals;
    }
}

#[ufunction(pure)]
fn with_bonus_and_luck(#[context] rules: &Rules, #[context] turn: &Turn<'_>, score: i64) -> i64 {
    score + rules.bonus + turn.luck
}

#[ufunction(pure)]
fn next_unit(last: Option<NonZeroU64>) -> Option<NonZeroU64> {
    last.map_or(Some(NonZeroU64::MIN), |unit| unit.checked_add(1))
}

pub fn module() -> Module {
    let handicap = black_box(2);
    let doubled = DynamicFunction::new("Doubled", |_, arguments| {
        Ok(Value::Int(arguments[0].to::<i64>()? * 2))
    });
    Module::new()
        .register::<with_bonus_and_luck>()
        .register::<next_unit>()
        .function(DynamicFunction::closure("WithHandicap", &["Score"], move |score: i64| {
            score - handicap
        }))
        .function(
            doubled.parameter("Score", DynamicType::of::<i64>()).result(DynamicType::of::<i64>()),
        )
}
