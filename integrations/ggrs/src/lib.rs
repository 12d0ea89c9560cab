//! Rollback netcode for bpvm games, through [GGRS](ggrs).
//!
//! Every player runs the whole game, and only input crosses the network. GGRS guesses the others' input, and when a guess was wrong
//! it goes back and plays those frames again. [`Rollback`] does what GGRS asks of a [`Vm`]: saving is a snapshot with its state hash,
//! loading is a restore, and advancing is a closure of yours that feeds the input and ticks.
//!
//! ```
//! use bpvm::{Gameplay, Vm};
//! use bpvm_ggrs::{Config, Rollback, ggrs};
//!
//! let rollback = Rollback::<String>::new();
//! let effects = rollback.clone();
//! let mut vm = Vm::builder().with_stdlib().on_print(move |line| effects.record(line.to_owned())).build()?;
//! vm.load_source("count.bp", "event Main() { while true { await NextFrame(); Print(GetPlayerController().GetAxis(\"Move\")); } }")?;
//! vm.add_player("Ada")?;
//! vm.start_main()?;
//!
//! let mut session = ggrs::SessionBuilder::<Config<u8>>::new().with_num_players(1)?.with_check_distance(2).start_synctest_session()?;
//! for input in 1..=5 {
//!     session.add_local_input(0, input)?;
//!     rollback.handle(&mut vm, session.advance_frame()?, |vm, inputs| {
//!         vm.set_axis(0, "Move", inputs[0].0)?;
//!         vm.tick(1.0 / 60.0)
//!     })?;
//! }
//! // Most of those frames have been played three times.
//! assert_eq!(rollback.take_confirmed(session.current_frame()), ["1.0", "2.0", "3.0", "4.0", "5.0"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

use std::collections::VecDeque;
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bpvm::{Error, ErrorKind, Result, Snapshot, Vm};
pub use ggrs;
use ggrs::{Frame, GgrsRequest, InputStatus, PredictRepeatLast};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The types of a session whose state is a VM's. It guesses that a player's input stays as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config<Input, Address = SocketAddr>(PhantomData<fn() -> (Input, Address)>);

impl<Input, Address> ggrs::Config for Config<Input, Address>
where
    Input: Copy + PartialEq + Default + Serialize + DeserializeOwned + Send + Sync + 'static,
    Address: Clone + Eq + Hash + Debug + Send + Sync + 'static,
{
    type Input = Input;
    type InputPredictor = PredictRepeatLast;
    type State = Snapshot;
    type Address = Address;
}

/// Drives one VM for one session, and keeps track of what its frames have done to the outside, such as prints and sounds.
///
/// A clone is the same one, so the VM's handlers and natives can have it too.
pub struct Rollback<Effect = String>(Arc<Mutex<History<Effect>>>);

struct History<Effect> {
    /// The frame that is being played, or else the next.
    frame: Frame,
    /// The first frame that has never been played.
    first_unplayed: Frame,
    /// Whether the VM is as a snapshot has left it.
    is_saved: bool,
    /// Each with its frame, oldest first.
    effects: VecDeque<(Frame, Effect)>,
}

impl<Effect> Clone for Rollback<Effect> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Effect> Default for Rollback<Effect> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Effect> Rollback<Effect> {
    /// For a session that is at its first frame.
    pub fn new() -> Self {
        // What happens before the first frame belongs to none, and is never undone.
        Self(Arc::new(Mutex::new(History {
            frame: ggrs::NULL_FRAME,
            first_unplayed: 0,
            is_saved: false,
            effects: VecDeque::new(),
        })))
    }

    fn lock(&self) -> MutexGuard<'_, History<Effect>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does what a session's `advance_frame` has asked for. `advance` plays one frame with each player's input, and must depend on nothing else.
    ///
    /// All ends have the same limit faults, so the game can go on after one: the first error of `advance` is given once all requests are done.
    /// After an error in saving or loading, the session cannot go on.
    pub fn handle<C: ggrs::Config<State = Snapshot>>(
        &self,
        vm: &mut Vm,
        requests: Vec<GgrsRequest<C>>,
        mut advance: impl FnMut(&mut Vm, &[(C::Input, InputStatus)]) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for request in requests {
            match request {
                GgrsRequest::SaveGameState { cell, frame } => {
                    cell.save(frame, Some(vm.snapshot()?), Some(vm.state_hash()?.into()));
                    self.lock().is_saved = true;
                }
                GgrsRequest::LoadGameState { cell, frame } => {
                    vm.restore(&cell.load().ok_or_else(|| {
                        Error::new(ErrorKind::NotFound, format!("frame {frame} has not been saved"))
                    })?)?;
                    let mut history = self.lock();
                    history.frame = frame;
                    history.is_saved = true;
                    history.effects.retain(|(effect_frame, _)| *effect_frame < frame);
                }
                GgrsRequest::AdvanceFrame { inputs } => {
                    // A snapshot finishes a collection, which a `Weak` can tell. So ends that save less often must still take one.
                    if !self.begin_frame() {
                        vm.snapshot()?;
                    }
                    outcome = outcome.and(advance(vm, &inputs));
                    let mut history = self.lock();
                    history.frame += 1;
                    history.first_unplayed = history.first_unplayed.max(history.frame);
                }
            }
        }
        outcome
    }

    /// Says whether the frame's start has been saved.
    fn begin_frame(&self) -> bool {
        let mut history = self.lock();
        history.frame = history.frame.max(0);
        std::mem::take(&mut history.is_saved)
    }

    /// Whether the frame that is being played has been played before. A sound that must not wait can be left out then.
    pub fn is_replaying(&self) -> bool {
        let history = self.lock();
        (0..history.first_unplayed).contains(&history.frame)
    }

    /// Keeps an effect of the frame that is being played, until that is confirmed or undone.
    pub fn record(&self, effect: Effect) {
        let mut history = self.lock();
        let frame = history.frame;
        history.effects.push_back((frame, effect));
    }

    /// The effects of the frames up to one that will not be played again, each once and in order. Ask the session for its
    /// `confirmed_frame` just before `advance_frame`, and pass that here after [`handle`](Self::handle).
    pub fn take_confirmed(&self, confirmed: Frame) -> Vec<Effect> {
        let effects = &mut self.lock().effects;
        let count = effects.partition_point(|(frame, _)| *frame <= confirmed);
        effects.drain(..count).map(|(_, effect)| effect).collect()
    }
}
