//! The game's clocks, and all that waits for them: delays, timers and timelines.
//!
//! They share one schedule, so that what is due runs in one order, whatever its kind.

pub mod calendar;
pub mod clock;
pub mod library;
pub mod schedule;
pub mod timeline;
pub mod timer;
