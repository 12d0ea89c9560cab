//! The library's geometry, against matrices and against the functions for floats.

use std::cell::RefCell;

use bpvm::glam::{DAffine3, DQuat, DVec3};
use bpvm::{Arguments, Outcome, Transform, Vm};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

const SCRIPT: &str = r#"
    blueprint Node : Actor { component Place: SceneComponent; }
    function Chain(Base: Transform, Links: Array<Transform>) -> SceneComponent {
        var Last: SceneComponent;
        for Link in Links {
            let Next = spawn Node(Location: Base.Location, Rotation: Base.Rotation, Scale: Base.Scale).Place;
            Next.RelativeTransform = Link;
            if Last != none { Next.AttachTo(Last); }
            Last = Next;
        }
        return Last;
    }
    function Located(Base: Transform, Links: Array<Transform>) -> Vector { return Chain(Base, Links).WorldLocation; }
    function Moved(Base: Transform, Links: Array<Transform>, To: Vector) -> Vector {
        let Last = Chain(Base, Links);
        Last.WorldLocation = To;
        Last.Detach();
        return Last.WorldLocation;
    }
    function Then(Child: Transform, Parent: Transform) -> Transform { return Child.Then(Parent); }
    function Look(Forward: Vector, Up: Vector) -> Quat { return LookRotation(Forward, Up); }
    function Twins(A: float, B: float, Amount: float) -> Array<float> {
        return [
            Lerp(A, B, Amount), Vector(1, A, 2).Lerp(Vector(5, B, 2), Amount).Y,
            Vector2(A, 0).Lerp(Vector2(B, 0), Amount).X, Color(R: A).Lerp(Color(R: B), Amount).R,
            MoveTowards(A, B, Amount), Vector(Y: A).MoveTowards(Vector(Y: B), Amount).Y,
            Vector2(A, 0).MoveTowards(Vector2(B, 0), Amount).X,
        ];
    }"#;

struct Library(RefCell<Vm>);

impl Library {
    fn call<A: Arguments, R: Outcome>(&self, name: &str, arguments: A::Passed<'_>) -> R {
        let vm = &mut *self.0.borrow_mut();
        vm.find_function(name).and_then(|it| it.typed::<A, R>()?.call(vm, None, arguments)).unwrap()
    }
}

fn for_all<S: Strategy>(
    values: S,
    check: impl Fn(&Library, S::Value) -> Result<(), TestCaseError>,
) {
    let mut vm = Vm::builder().with_stdlib().build().unwrap();
    vm.load_source("test.bp", SCRIPT).unwrap();
    let library = Library(vm.into());
    TestRunner::deterministic().run(&values, |value| check(&library, value)).unwrap();
}

fn vectors() -> impl Strategy<Value = DVec3> {
    prop::array::uniform3(-5.0..5.0).prop_map(DVec3::from_array)
}

/// Any of the axes may be mirrored.
fn transforms(is_stretched: bool) -> impl Strategy<Value = Transform> {
    let sizes = prop::array::uniform3(0.7..1.4).prop_map(DVec3::from_array);
    (vectors(), vectors(), vectors(), sizes).prop_map(move |(location, turn, signs, size)| {
        Transform {
            location,
            rotation: DQuat::from_scaled_axis(turn),
            scale: signs.signum() * if is_stretched { size } else { DVec3::splat(size.x) },
        }
    })
}

fn matrix(Transform { location, rotation, scale }: Transform) -> DAffine3 {
    DAffine3::from_scale_rotation_translation(scale, rotation, location)
}

#[test]
fn then_is_the_product_of_the_matrices_under_a_mirror() {
    for_all((transforms(true), transforms(false)), |library, (child, parent)| {
        let placed = library.call::<(Transform, Transform), Transform>("Then", (child, parent));
        prop_assert!(matrix(placed).abs_diff_eq(matrix(parent) * matrix(child), 1e-9));
        Ok(())
    });
}

#[test]
fn under_a_stretch_then_has_the_place_and_the_lengths_of_the_product() {
    for_all((transforms(true), transforms(true)), |library, (child, parent)| {
        let placed = library.call::<(Transform, Transform), Transform>("Then", (child, parent));
        let product = matrix(parent) * matrix(child);
        let lengths = DVec3::from_array([0, 1, 2].map(|axis| product.matrix3.col(axis).length()));
        prop_assert!(placed.location.abs_diff_eq(product.translation, 1e-9));
        prop_assert!(placed.scale.abs().abs_diff_eq(lengths, 1e-9));
        Ok(())
    });
}

#[test]
fn a_component_is_where_the_matrices_put_it_and_stays_where_it_is_put() {
    let links = prop::collection::vec(transforms(true), 1..24);
    for_all((transforms(true), links, vectors()), |library, (base, links, to)| {
        let product = links.iter().fold(matrix(base), |outer, link| outer * matrix(*link));
        let located = library.call::<(Transform, &[Transform]), DVec3>("Located", (base, &links));
        prop_assert!(located.abs_diff_eq(product.translation, 1e-7));
        let moved =
            library.call::<(Transform, &[Transform], DVec3), DVec3>("Moved", (base, &links, to));
        prop_assert!(moved.abs_diff_eq(to, 1e-7));
        Ok(())
    });
}

#[test]
fn look_rotation_faces_forward_however_near_up_is_to_that() {
    for_all((vectors(), vectors(), -20..1, -3.0..3.0), |library, (forward, off, power, along)| {
        let up = forward * along + off * 10f64.powi(power);
        let rotation = library.call::<(DVec3, DVec3), DQuat>("Look", (forward, up));
        prop_assert!((rotation.length() - 1.0).abs() < 1e-9);
        prop_assert!((rotation * DVec3::NEG_Z).abs_diff_eq(forward.normalize(), 1e-9));
        prop_assert!(power < -8 || (rotation * DVec3::Y).dot(up) > 0.0);
        Ok(())
    });
}

#[test]
fn vector_functions_agree_with_their_float_twins() {
    let numbers =
        || prop_oneof![-9.0..9.0, Just(0.0), Just(1.0), Just(3.0), Just(1e200), Just(1e-200)];
    for_all((numbers(), numbers(), numbers()), |library, arguments| {
        let results = library.call::<(f64, f64, f64), Vec<f64>>("Twins", arguments);
        for twins in [&results[..4], &results[4..]] {
            let is_same = |it: &f64| *it == twins[0] || it.is_nan() && twins[0].is_nan();
            prop_assert!(twins.iter().all(is_same), "{twins:?}");
        }
        Ok(())
    });
}
