//! Moves a copy smoothly to where the server has last said that it is.
//!
//! Each update starts a new glide from where the copy is. A glide lasts a little longer than the time between updates, so one that
//! comes late causes no stop.

use bpvm::stable::{Obj, Runtime, Transform};
use bpvm_stdlib::gameplay::public::Actor;

use super::copies::Copies;

const SLACK_SECONDS: f64 = 0.05;
const LONGEST_SECONDS: f64 = 2.0;

pub struct Glide {
    /// Where the last frame has left the copy. Scripts that move it as well do not disturb the glide.
    pub shown: Transform,
    seconds_left: f64,
}

impl Glide {
    pub fn new(from: Transform, update_rate: f64) -> Self {
        Self {
            shown: from,
            seconds_left: (update_rate.recip() + SLACK_SECONDS).min(LONGEST_SECONDS),
        }
    }
}

pub fn place(runtime: &mut Runtime, actor: Obj<Actor>, transform: Transform) {
    if let Ok(actor) = runtime.get_mut(actor) {
        actor.set_transform(transform);
    }
}

impl Copies {
    pub fn glide(&mut self, runtime: &mut Runtime, seconds: f64) {
        self.glides.retain(|id, glide| {
            let Some(copy) = self.all.get(id) else { return false };
            let Transform { location, rotation, scale } = copy.target;
            let fraction = seconds / glide.seconds_left;
            glide.seconds_left -= seconds;
            let between = Transform {
                location: glide.shown.location.lerp(location, fraction),
                rotation: if glide.shown.rotation == rotation {
                    rotation
                } else {
                    glide.shown.rotation.lerp(rotation, fraction)
                },
                scale: if glide.shown.scale == scale {
                    scale
                } else {
                    glide.shown.scale.lerp(scale, fraction)
                },
            };
            let goes_on = glide.seconds_left > 0.0
                && between.location.is_finite()
                && between.rotation.is_finite();
            glide.shown = if goes_on { between } else { copy.target };
            place(runtime, copy.actor, glide.shown);
            goes_on
        });
    }
}
