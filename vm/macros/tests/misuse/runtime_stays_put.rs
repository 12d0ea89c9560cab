use bpvm::Runtime;

fn swap(first: &mut Runtime, second: &mut Runtime) {
    *first = *second;
}

fn main() {
    let _ = swap;
}
