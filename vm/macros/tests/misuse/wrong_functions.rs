use bpvm::{UClass, ufunction, ufunctions};

#[derive(UClass, Default)]
struct Turret;

#[ufunctions]
impl Turret {
    #[ufunction]
    fn borrows_and_calls_back(&mut self, runtime: &mut bpvm::Runtime) {}
}

#[ufunctions]
impl Turret {
    #[ufunction(implementable_event)]
    fn has_a_body() {}
}

#[ufunctions]
impl Turret {
    #[ufunction(native_event)]
    fn damage(&self) {}
}

#[ufunctions]
impl Turret {
    #[ufunction]
    fn consumes(self) {}
}

impl Turret {
    #[ufunction]
    fn outside_a_block(&self) {}
}

#[ufunction]
fn out_by_value(#[uparam(out)] count: i32) {}

#[ufunction]
fn two_contexts(#[context] first: &mut u8, #[context] second: &mut u8) {}

fn main() {}
