use bpvm::{UClass, UEnum, UStruct};

#[derive(UClass, Default)]
struct Base {
    health: i32,
}

#[derive(UClass, Default)]
#[repr(C)]
struct ParentNotFirst {
    speed: f32,
    #[uparent]
    base: Base,
}

#[derive(UClass, Default)]
struct Misspelled {
    #[uproperty(readonly)]
    health: i32,
}

#[derive(UClass, Default)]
struct Generic<T> {
    value: T,
}

#[derive(UStruct, Clone, Default)]
struct Pair(i32, i32);

#[derive(UEnum, Clone)]
enum Shape {
    Circle(f32),
}

fn main() {}
