//! Types that the host does not own.

use std::collections::HashMap;
use std::ffi::CString;
use std::net::Ipv4Addr;
use std::num::NonZeroU64;

use bpvm::glam::DVec3;
use bpvm::{FaultKind, Module, Obj, UClass, UForeign, UStruct, ufunction};

use crate::{assert_fails, in_every_mode, logged, run};

#[derive(UForeign, Clone)]
#[uforeign(opaque, to = NonZeroU64::get, from = NonZeroU64::new)]
struct Entity(NonZeroU64);

#[derive(UForeign, Clone)]
#[uforeign(as = String, to = |it| it.to_string(), from = |text| text.parse::<Ipv4Addr>())]
struct Address(Ipv4Addr);

mod other_crate {
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Point(pub [f64; 3]);
}
use other_crate::Point;

#[derive(UForeign, Clone)]
#[uforeign(as = DVec3, to = |it| it.0, from = |it| Point(it.to_array()))]
struct Position(Point);

#[derive(UStruct, Clone, Default)]
struct Aim {
    target: Option<NonZeroU64>,
    at: Point,
}

#[derive(UClass, Default)]
struct Turret {
    #[uproperty]
    aim: Aim,
    #[uproperty]
    place: Point,
    #[uproperty]
    seen: Vec<NonZeroU64>,
}

#[ufunction(pure)]
fn entity_numbered(number: u64) -> Option<NonZeroU64> {
    NonZeroU64::new(number)
}

#[ufunction(pure)]
fn number_of(entity: NonZeroU64) -> u64 {
    entity.get()
}

#[ufunction(pure)]
fn heaviest(weights: HashMap<NonZeroU64, i32>) -> Option<NonZeroU64> {
    weights.into_iter().max_by_key(|it| it.1).map(|it| it.0)
}

#[ufunction(pure)]
fn is_private(address: Ipv4Addr) -> bool {
    address.is_private()
}

#[ufunction(pure)]
fn raised(point: Point) -> Point {
    Point([point.0[0], point.0[1], point.0[2] + 1.0])
}

fn natives() -> Module {
    let module =
        Module::new().register::<Turret>().register::<entity_numbered>().register::<number_of>();
    module.register::<heaviest>().register::<is_private>().register::<raised>()
}

#[test]
fn an_opaque_handle_prints_compares_and_is_a_key() {
    let script = r#"
        function Play() -> Turret {
            let T = new Turret();
            var Weights: Map<Entity, int>;
            for I in 0..4 {
                if let Found = EntityNumbered(I) { Weights[Found] = I % 3; T.Seen.Add(Found); }
            }
            T.Aim.Target = Heaviest(Weights);
            T.Place.Y = 2.0;
            T.Aim.At = Raised(T.Place);
            Print("{T.Seen} {T.Aim.Target == EntityNumbered(2)} {IsPrivate("10.0.0.1")}");
            return T;
        }
        function Same(Given: Entity) -> Entity { return Given; }"#;
    logged(&natives(), script, |vm, log| {
        let turret = run::<Obj<Turret>>(vm, "Play")?;
        let turret = vm.root(turret)?;
        log.expect(&["[Entity(1), Entity(2), Entity(3)] true true"]);
        let snapshot = vm.snapshot()?;
        vm.get_mut(&turret)?.aim = Aim::default();
        vm.restore(&snapshot)?;
        let Turret { aim, seen, .. } = vm.get(&turret)?;
        assert_eq!(
            (aim.target, aim.at, seen.len()),
            (NonZeroU64::new(2), Point([0.0, 2.0, 1.0]), 3)
        );
        let same = vm.find_function("Same")?.typed::<(Entity,), Entity>()?;
        assert_eq!(same.call(vm, None, (Entity(NonZeroU64::MAX),))?.0, NonZeroU64::MAX);
        Ok(())
    });
}

#[test]
fn a_value_that_does_not_convert_is_a_fault() {
    let script = r#"
        function Unset() -> int { var Nobody: Entity; return NumberOf(Nobody); }
        function Misspelt() -> bool { return IsPrivate("ten"); }"#;
    in_every_mode(&natives(), script, |vm| {
        assert_fails(run::<i64>(vm, "Unset"), FaultKind::OutOfRange, "Entity");
        assert_fails(run::<bool>(vm, "Misspelt"), FaultKind::OutOfRange, "invalid IPv4");
        assert!(
            vm.load_source("forge.bp", "function Forge() -> Entity { return Entity(1); }").is_err()
        );
        Ok(())
    });
}

#[derive(UForeign, Clone)]
#[uforeign(as = String, to = |it| it.to_str().unwrap().to_owned(), from = |text| CString::new(text).unwrap())]
struct Label(CString);

#[derive(UClass, Default)]
struct Sign {
    #[uproperty]
    label: CString,
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn a_conversion_that_panics_harms_neither_the_collector_nor_a_load() {
    let script = "blueprint Post : Sign { var Next: Post; } function Make() -> Post { return new Post(Next: new Post()); }";
    in_every_mode(&Module::new().register::<Sign>(), script, |vm| {
        let post = run::<Obj<Sign>>(vm, "Make")?;
        let post = vm.root(post)?;
        vm.get_mut(&post)?.label = c"\xFF".into();
        vm.collect_garbage();
        assert_eq!(vm.export_property(&post, "Next")?, "Post_0");
        assert!(
            vm.load_source("b.bp", r#"blueprint Bad : Sign { default Label = "\u{0}"; }"#).is_err()
        );
        Ok(())
    });
}
