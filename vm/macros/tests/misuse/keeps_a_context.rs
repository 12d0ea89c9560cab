use bpvm::{Contexts, UContext, Vm};

#[derive(UContext)]
struct Frame<'a> {
    spare: Option<&'a mut i64>,
}

fn lends_what_is_gone(vm: &mut Vm) {
    let mut contexts = {
        let score = 0;
        Contexts::new().with(&score)
    };
    vm.with_contexts(&mut contexts, |_| ());
}

fn takes_a_borrow_out(vm: &mut Vm) {
    let _spare = vm.visit_context::<Frame<'static>, _>(|frame| frame.spare.take());
}

fn main() {}
