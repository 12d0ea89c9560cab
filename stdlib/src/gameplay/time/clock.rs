//! Game time, which can be paused and scaled, and unscaled time, which cannot.
//!
//! Each sum carries its rounding error along, so that it does not drift over a long game.

use bpvm::{Result, Stored};

use crate::gameplay::objects::out_of_range;

/// Something is due once the time is this close to its own, so that sixty frames of a sixtieth
/// of a second make a second, whichever way their sum was rounded.
pub const MICROSECOND: f64 = 1e-6;

/// A sum of frame times that carries its rounding error along, and so does not drift.
#[derive(Clone, Copy, Default, Stored)]
pub struct Elapsed {
    pub now: f64,
    /// The length of the current frame.
    pub delta: f64,
    excess: f64,
}

impl Elapsed {
    fn after(self, delta: f64) -> Self {
        let step = delta - self.excess;
        let now = (self.now + step).max(self.now);
        Self { now, delta, excess: (now - self.now) - step }
    }

    pub fn has_reached(self, time: f64) -> bool {
        time <= self.now + MICROSECOND
    }
}

#[derive(Clone, Copy, Stored)]
pub struct Clock {
    pub frame: u64,
    pub game: Elapsed,
    pub unscaled: Elapsed,
    /// These two take effect as the next frame begins.
    pub scale: f64,
    pub is_paused: bool,
    pub is_frame_paused: bool,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            frame: 0,
            game: Default::default(),
            unscaled: Default::default(),
            scale: 1.0,
            is_paused: false,
            is_frame_paused: false,
        }
    }
}

impl Clock {
    /// The clock a frame later.
    pub fn after(self, delta: f64) -> Result<Self> {
        let game = self.game.after(delta * self.rate());
        let unscaled = self.unscaled.after(delta);
        if !(delta >= 0.0 && delta.is_finite()) {
            return Err(out_of_range(format!("a frame cannot take {delta:?} seconds")));
        }
        if !(game.now.is_finite() && unscaled.now.is_finite()) {
            return Err(out_of_range(format!("{delta:?} more seconds would overflow the time")));
        }
        Ok(Self {
            frame: self.frame.wrapping_add(1),
            game,
            unscaled,
            is_frame_paused: self.is_paused,
            ..self
        })
    }

    /// Game seconds for each unscaled one, in the frames to come.
    pub fn rate(self) -> f64 {
        if self.is_paused { 0.0 } else { self.scale }
    }

    /// The unscaled time at which game time came to this, but no earlier than this frame began.
    pub fn unscaled_time_of(self, game_time: f64) -> f64 {
        // In a paused frame this is a division by zero, and `min` passes over a NaN.
        let part_since = ((self.game.now - game_time).max(0.0) / self.game.delta).min(1.0);
        self.unscaled.now - part_since * self.unscaled.delta
    }
}
