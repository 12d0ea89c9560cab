//! The actors that have enabled a player's input, in the order in which they did.
//!
//! It is more than a list, so that an actor can be moved to the front, or removed, without a search
//! through all the others.

use std::collections::BTreeMap;

use bpvm::__private::{Decoder, Encoder};
use bpvm::{Obj, Result, Stored};
use foldhash::HashMap;

use super::seats::MOST_PLAYERS;
use crate::gameplay::actors::actor::Actor;

/// A player's index, and an actor.
type Listener = (usize, Obj<Actor>);

/// So few are looked over for destroyed actors at each change.
const FEW: usize = 64;

#[derive(Default)]
pub struct InputListeners {
    by_turn: BTreeMap<u64, Listener>,
    turns: HashMap<Listener, u64>,
}

impl InputListeners {
    pub fn count(&self) -> usize {
        self.by_turn.len()
    }

    pub fn latest_first(&self, player: usize) -> impl Iterator<Item = Obj<Actor>> {
        self.by_turn.values().rev().filter(move |it| it.0 == player).map(|it| it.1)
    }

    /// Makes an actor the latest, or removes it. Gives how many listeners that has looked at.
    pub fn set(
        &mut self,
        player: usize,
        actor: Obj<Actor>,
        listens: bool,
        is_valid: impl Fn(Obj<Actor>) -> bool,
    ) -> usize {
        let was_listening = self.remove((player, actor));
        // No such player can ever join.
        if !listens || player >= MOST_PLAYERS {
            return 0;
        }
        // Each time that their number has doubled, the destroyed are dropped.
        let count = self.count();
        let is_due = count < FEW || !was_listening && count.is_power_of_two();
        if is_due {
            self.by_turn.retain(|_, (_, actor)| is_valid(*actor));
            self.turns.retain(|(_, actor), _| is_valid(*actor));
        }
        self.add((player, actor));
        if is_due { count } else { 0 }
    }

    fn remove(&mut self, listener: Listener) -> bool {
        self.turns.remove(&listener).and_then(|turn| self.by_turn.remove(&turn)).is_some()
    }

    fn add(&mut self, listener: Listener) {
        let turn = self.by_turn.last_key_value().map_or(0, |(last, _)| last + 1);
        self.by_turn.insert(turn, listener);
        self.turns.insert(listener, turn);
    }
}

/// As a list, the oldest first.
impl Stored for InputListeners {
    fn store(&self, encoder: &mut Encoder<'_>) {
        Vec::from_iter(self.by_turn.values().copied()).store(encoder);
    }

    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        let mut listeners = Self::default();
        for listener in Vec::revive(decoder)? {
            listeners.add(listener);
        }
        Ok(listeners)
    }
}
