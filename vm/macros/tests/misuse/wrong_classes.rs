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
struct Pair<T>(T, T);

#[derive(UEnum, Clone)]
enum Never {}

#[derive(bpvm::UForeign, Clone)]
#[uforeign(opaque)]
struct Id(std::num::NonZeroU64);

#[derive(bpvm::UForeign, Clone)]
#[uforeign(as = String, to = |it| it.to_string(), from = |text| text.parse())]
struct Address {
    host: std::net::Ipv4Addr,
    port: u16,
}

#[derive(bpvm::UContext)]
struct Two<'long, 'short>(&'long str, &'short str);

fn main() {}
