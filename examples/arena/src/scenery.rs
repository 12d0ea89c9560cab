//! What scripts say is to be seen. Nothing here draws, so a match needs no window.

use bpvm::gameplay::SceneComponent;
use bpvm::glam::Vec2;
use bpvm::{Color, UClass, UEnum};

const WHITE: Color = Color { r: 1.0, g: 1.0, b: 1.0, a: 1.0 };

#[derive(UEnum, Clone, Copy)]
pub enum Shape {
    Disc,
    Ring,
    Box,
    /// It points forward.
    Triangle,
}

/// A flat shape on the floor.
#[derive(UClass)]
#[repr(C)]
pub struct Sprite {
    #[uparent]
    base: SceneComponent,
    #[uproperty]
    pub shape: Shape,
    /// Its width, and its length from back to front.
    #[uproperty(replicated(precision = 0.01))]
    pub size: Vec2,
    #[uproperty(replicated(precision = 0.01))]
    pub tint: Color,
}

impl Default for Sprite {
    fn default() -> Self {
        Self {
            base: SceneComponent::default(),
            shape: Shape::Disc,
            size: Vec2::splat(0.9),
            tint: WHITE,
        }
    }
}

/// A line of text, centred on its place, above all sprites.
#[derive(UClass)]
#[repr(C)]
pub struct Label {
    #[uparent]
    base: SceneComponent,
    #[uproperty]
    pub text: String,
    /// The height of a line.
    #[uproperty]
    pub size: f32,
    #[uproperty]
    pub tint: Color,
}

impl Default for Label {
    fn default() -> Self {
        Self { base: SceneComponent::default(), text: String::new(), size: 0.8, tint: WHITE }
    }
}
