//! The world that both servers replicate: where everything is in each frame.

use std::f64::consts::{PI, TAU};

use bpvm::Random;
use bpvm::glam::DVec3;

pub const FRAME_SECONDS: f64 = 1.0 / 30.0;
pub const CLIENTS: usize = 100;
pub const MOVERS: usize = 1000;
pub const RANGE: f64 = 100.0;
/// Of the first 10,000 actors, which fill a square.
const SEEN: f64 = 500.0;
const SPEED: f64 = 5.0;
const CIRCLE: f64 = 15.0;

pub struct Scene {
    /// The movers come first.
    pub homes: Vec<DVec3>,
    player_homes: Vec<DVec3>,
}

/// Where the actors after the first 10,000 are.
#[derive(Clone, Copy)]
pub enum Spread {
    /// In a larger world, so that each client sees as many as before.
    Around,
    /// Among the others, so that each client sees more.
    Among,
}

impl Scene {
    pub fn new(idle: usize, spread: Spread) -> Self {
        let half = (PI * RANGE * RANGE * 10_000.0 / SEEN).sqrt() / 2.0;
        let mut random = Random::new(1);
        let mut within = |half: f64| {
            DVec3::new(random.fraction() * 2.0 - 1.0, 0.0, random.fraction() * 2.0 - 1.0) * half
        };
        let player_homes = (0..CLIENTS).map(|_| within(half - RANGE - CIRCLE)).collect();
        let mut homes: Vec<_> = (0..10_000).map(|_| within(half)).collect();
        while homes.len() < MOVERS + idle {
            homes.extend(match spread {
                Spread::Among => Some(within(half)),
                Spread::Around => {
                    Some(within(half * 3.0)).filter(|home| home.abs().max_element() > half)
                }
            });
        }
        Self { homes, player_homes }
    }

    pub fn actor(&self, index: usize, frame: usize) -> DVec3 {
        if index < MOVERS { circling(self.homes[index], index, frame) } else { self.homes[index] }
    }

    pub fn player(&self, index: usize, frame: usize) -> DVec3 {
        circling(self.player_homes[index], index, frame)
    }
}

fn circling(home: DVec3, index: usize, frame: usize) -> DVec3 {
    let angle = index as f64 * 0.618 * TAU + frame as f64 * FRAME_SECONDS * SPEED / CIRCLE;
    home + DVec3::new(angle.cos(), 0.0, angle.sin()) * CIRCLE
}
