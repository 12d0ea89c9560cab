//! What the host gives generated programs: fields in Rust's forms, and each sort of native.

use bpvm::glam::{DVec3, Vec3};
use bpvm::{Delegate, Module, Obj, Result, Runtime, UClass, ufunction, ufunctions};

#[derive(UClass, Default)]
struct Gadget {
    #[uproperty]
    narrow: i32,
    #[uproperty]
    wide: i64,
    #[uproperty]
    single: f32,
    #[uproperty]
    switch_on: bool,
    #[uproperty]
    short_aim: Vec3,
    #[uproperty]
    long_aim: DVec3,
    #[uproperty]
    caption: String,
    #[uproperty]
    readings: Vec<i64>,
    #[uproperty]
    spare: Option<Obj>,
}

/// The properties of `Gadget` that programs use, with the generator's names for their types.
pub const GADGET_FIELDS: [(&str, &str); 8] = [
    ("Narrow", "int"),
    ("Wide", "int"),
    ("Single", "float"),
    ("SwitchOn", "bool"),
    ("ShortAim", "vector"),
    ("LongAim", "vector"),
    ("Caption", "text"),
    ("Readings", "ints"),
];

#[ufunctions]
impl Gadget {
    #[ufunction]
    fn turn(&mut self, by: i32) -> i32 {
        self.narrow = self.narrow.wrapping_add(by);
        self.narrow
    }
}

#[ufunction(pure)]
fn blend(whole: i64, part: f32, is_negative: bool) -> f64 {
    whole as f64 + f64::from(if is_negative { -part } else { part })
}

#[ufunction]
fn grow(items: &mut Vec<i64>, by: i64) -> usize {
    items.push(by);
    items.len()
}

#[ufunction]
fn call_back(runtime: &mut Runtime, action: Delegate<(i64,), i64>, with: i64) -> Result<i64> {
    action.call(runtime, (with,))
}

/// Takes a constant as the compiler has folded it, and as it was worked out at run time.
#[ufunction]
fn folded(runtime: &mut Runtime, early: &str, late: &str) {
    runtime.print(&if early == late {
        early.to_owned()
    } else {
        format!("{MISFOLDED} {early} {late}")
    });
}

pub const MISFOLDED: &str = "folding differs:";

pub fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}
