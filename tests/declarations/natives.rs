//! A game with every sort of native.
#![expect(unused_variables, reason = "these are checked against, and mostly not called")]

use std::collections::BTreeMap;

use bpvm::gameplay::ActorComponent;
use bpvm::glam::Vec3;
use bpvm::{Actor, Class, Delegate, Latent, Name, Obj, UClass, UEnum, UStruct, ufunctions};

#[derive(UEnum, Clone, Copy, Default)]
pub enum Metal {
    /// Cheap.
    Iron = -1,
    #[default]
    Gold = 7,
}

#[derive(UStruct, Clone, Default)]
pub struct Coin {
    metal: Metal,
    #[uproperty(transient)]
    worth: u32,
}

#[ufunctions(value)]
impl Coin {
    #[ufunction(pure)]
    fn doubled(&self) -> u32 {
        self.worth * 2
    }

    #[ufunction]
    fn melt(&mut self) {}
}

#[derive(UStruct, Clone, Default)]
pub struct Ticket {
    #[uproperty(hidden)]
    number: i64,
}

/// Hides the library's, which `Turret` also uses.
#[derive(UStruct, Clone, Default)]
pub struct Color {
    index: u8,
}

#[derive(UClass, Default)]
#[uclass(interface)]
pub struct Usable;

#[ufunctions]
impl Usable {
    #[ufunction(abstract)]
    fn operate(force: f32) -> bool;

    #[ufunction(implementable_event)]
    fn on_seen();
}

#[derive(UClass, Default)]
#[uclass(hidden, abstract)]
#[repr(C)]
pub struct Machinery {
    #[uparent]
    base: Actor,
    #[uproperty]
    wear: i8,
}

#[derive(UClass, Default)]
#[uclass(hidden)]
pub struct Secret;

#[derive(UClass, Default)]
#[uclass(spawned)]
pub struct Decal;

#[derive(UClass, Default)]
#[repr(C)]
pub struct Barrel {
    #[uparent]
    base: ActorComponent,
    #[uproperty]
    length: f32,
}

/// Shoots.
///
/// At "anything" {at all}.
#[derive(UClass)]
#[uclass(implements(Usable), category = "A \"b\" {c}", meta(default = "x\ny"))]
#[repr(C)]
pub struct Turret {
    #[uparent]
    base: Machinery,
    #[uproperty(read_only)]
    ammo: u8,
    #[uproperty]
    metal: Metal,
    #[uproperty]
    range: f64,
    #[uproperty]
    prices: BTreeMap<String, Vec<Coin>>,
    #[uproperty]
    paint: Color,
    #[uproperty]
    glow: bpvm::Color,
    #[uproperty]
    ticket: Ticket,
    #[uproperty(hidden)]
    friend: Option<Obj>,
}

impl Default for Turret {
    fn default() -> Self {
        let mut base = Machinery { wear: -3, ..Machinery::default() };
        base.base.location.y = 2.0;
        Self {
            base,
            ammo: 6,
            metal: Metal::Gold,
            range: f64::NEG_INFINITY,
            prices: [("\u{1}{".to_owned(), vec![Coin { metal: Metal::Iron, worth: 2 }])].into(),
            paint: Color { index: 1 },
            glow: bpvm::Color { r: 0.5, g: 0.0, b: 1e-9, a: 1.0 },
            ticket: Ticket::default(),
            friend: None,
        }
    }
}

#[ufunctions]
impl Turret {
    #[uconstant]
    const LEAST: i64 = i64::MIN;

    /// Its type's name is a property's too.
    #[uconstant]
    const CHEAPEST: Metal = Metal::Iron;

    #[ufunction]
    fn reload(
        &mut self,
        #[uparam(default = 2)] rounds: i32,
        #[uparam(default = Vec3::Y)] from: Vec3,
    ) {
    }

    #[ufunction(pure)]
    fn measure(&self, #[uparam(out)] width: &mut f32, tries: &mut i32) {}

    #[ufunction]
    fn turn(&self, token: Latent<bool>, angle: f32) {}

    #[ufunction(getter)]
    fn heat(&self) -> f32 {
        0.0
    }

    #[ufunction(getter)]
    fn pitch(&self) -> f32 {
        0.0
    }

    #[ufunction(setter)]
    fn set_pitch(&mut self, pitch: f32) {}

    /// Hides `Actor`'s.
    #[ufunction]
    fn tags(&self) {}

    #[ufunction(implementable_event)]
    fn on_fired(left: i32);

    #[ufunction(implementable_event)]
    fn aim(at: &mut Vec3) -> bool;

    #[ufunction(implementable_event, hidden)]
    fn on_oiled();

    #[ufunction(native_event, pure)]
    fn damage_implementation(&self) -> f32 {
        1.0
    }

    #[ufunction(override)]
    fn operate(&self, force: f32) -> bool {
        true
    }

    #[ufunction(override)]
    fn end_play(&self) {}

    #[ufunction(dispatcher)]
    fn on_empty(who: Obj<Turret>);

    #[ufunction(dispatcher, announces_destruction)]
    fn on_scrapped();
}

pub struct Library;

#[ufunctions(library)]
impl Library {
    #[uconstant]
    const UNKNOWN: f32 = f32::NAN;

    /// Hides the library's.
    #[ufunction]
    fn lerp(#[uparam(printed)] anything: &str) {}

    #[ufunction(pure)]
    fn nearest(#[uparam(types_result)] kind: Class<Actor>) -> Option<Obj<Actor>> {
        None
    }

    #[ufunction]
    fn later(then: Delegate<(i32,), bool>, #[uparam(default = Name::new("a"))] tag: Name) {}

    #[ufunction(pure, method)]
    fn shout(text: &str) -> String {
        text.to_uppercase()
    }
}
