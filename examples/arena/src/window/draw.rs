//! Draws the sprites and the labels, from above.

use arena::all_components;
use arena::scenery::{Label, Shape, Sprite};
use bpvm::gameplay::SceneComponent;
use bpvm::glam::DVec3;
use bpvm::{Obj, Result, Vm};
use macroquad::prelude::*;

/// The part of the floor that is always in the window.
const FLOOR: Vec2 = vec2(32.0, 18.0);
const BACKGROUND: Color = Color::new(0.07, 0.08, 0.11, 1.0);
const SIDES_OF_A_CIRCLE: u8 = 48;

pub struct View {
    centre: Vec2,
    /// Pixels for each unit of the floor.
    scale: f32,
}

fn flat(vector: DVec3) -> Vec2 {
    vec2(vector.x as f32, vector.z as f32)
}

fn colour(tint: bpvm::Color) -> Color {
    Color::new(tint.r as f32, tint.g as f32, tint.b as f32, tint.a as f32)
}

impl View {
    pub fn of_window() -> Self {
        let size = vec2(screen_width(), screen_height());
        Self { centre: size / 2.0, scale: (size / FLOOR).min_element().max(1.0) }
    }

    pub fn to_floor(&self, pixel: Vec2) -> Vec2 {
        (pixel - self.centre) / self.scale
    }

    /// Where a component is in the window, and which way it faces.
    fn place(&self, vm: &mut Vm, component: Obj<SceneComponent>) -> Result<(Vec2, Vec2)> {
        let world = SceneComponent::world_transform(vm, component)?;
        Ok((self.centre + flat(world.location) * self.scale, flat(world.rotation * DVec3::NEG_Z)))
    }

    pub fn draw(&self, vm: &mut Vm) -> Result<()> {
        clear_background(BACKGROUND);
        for sprite in all_components::<Sprite>(vm)? {
            let (centre, forward) = self.place(vm, sprite.upcast())?;
            self.draw_sprite(vm.get(sprite)?, centre, forward);
        }
        for label in all_components::<Label>(vm)? {
            let (centre, _) = self.place(vm, label.upcast())?;
            let Label { text, size, tint, .. } = vm.get(label)?;
            let height = (size * self.scale).round();
            let width = measure_text(text, None, height as u16, 1.0).width;
            let start = (centre + vec2(-width / 2.0, height / 4.0)).round();
            draw_text(text, start.x, start.y, height, colour(*tint));
        }
        Ok(())
    }

    fn draw_sprite(&self, sprite: &Sprite, centre: Vec2, forward: Vec2) {
        let half = vec2(sprite.size.x, sprite.size.y) * self.scale / 2.0;
        let colour = colour(sprite.tint);
        let corner = |right: f32, ahead: f32| {
            centre + forward.perp() * right * half.x + forward * ahead * half.y
        };
        match sprite.shape {
            Shape::Disc => draw_poly(centre.x, centre.y, SIDES_OF_A_CIRCLE, half.x, 0.0, colour),
            Shape::Ring => draw_poly_lines(
                centre.x,
                centre.y,
                SIDES_OF_A_CIRCLE,
                half.x,
                0.0,
                self.scale / 12.0,
                colour,
            ),
            Shape::Triangle => {
                draw_triangle(corner(0.0, 1.0), corner(-1.0, -1.0), corner(1.0, -1.0), colour)
            }
            Shape::Box => {
                draw_triangle(corner(-1.0, 1.0), corner(1.0, 1.0), corner(1.0, -1.0), colour);
                draw_triangle(corner(-1.0, 1.0), corner(-1.0, -1.0), corner(1.0, -1.0), colour);
            }
        }
    }
}
