//! Sorts what has arrived into *rounds* of steps.
//!
//! A round is all that can be taken together, so that all its values are set before any of its scripts runs. It ends early where
//! the level closes, or where an actor comes back that has left in it.

use std::collections::VecDeque;

use bpvm::replication::require;
use bpvm::stable::Result;
use foldhash::HashSet;

use super::Client;
use super::steps::{Arrivals, Step};
use crate::protocol::{Acknowledgement, ClassName, Item, Update};
use crate::report::NetworkEvent;

/// How long a packet is kept that has overtaken its batch. After that the server has sent newer values.
const SECONDS_TO_HOLD: f64 = 1.0;

#[derive(Default)]
pub struct Inbox {
    batches: VecDeque<Update>,
    packets: Vec<HeldPacket>,
    acknowledgement: Acknowledgement,
    has_taken_any: bool,
}

struct HeldPacket {
    sequence: u64,
    needs: u64,
    update: Update,
    arrived_at: f64,
}

impl Inbox {
    pub fn add_batch(&mut self, update: Update) {
        self.batches.push_back(update);
    }

    pub fn add_packet(&mut self, sequence: u64, needs: u64, update: Update, now: f64) {
        self.packets.push(HeldPacket { sequence, needs, update, arrived_at: now });
    }

    pub fn take_acknowledgement(&mut self) -> Option<Acknowledgement> {
        std::mem::take(&mut self.has_taken_any).then_some(self.acknowledgement)
    }

    /// The updates of the next round, oldest first.
    fn take_round(&mut self, now: f64) -> Vec<Update> {
        let mut round = Vec::new();
        let mut ended = HashSet::default();
        let mut is_closed = false;
        let comes_back = |batch: &Update, ended: &HashSet<u64>| {
            batch
                .items
                .iter()
                .any(|item| matches!(item, Item::Spawn { actor, .. } if ended.contains(actor)))
        };
        while let Some(batch) =
            self.batches.pop_front_if(|batch| !is_closed && !comes_back(batch, &ended))
        {
            for item in &batch.items {
                match item {
                    Item::End { actor, .. } => _ = ended.insert(*actor),
                    Item::CloseLevel => is_closed = true,
                    _ => {}
                }
            }
            self.acknowledgement.batches += 1;
            round.push(batch);
        }
        let batches = self.acknowledgement.batches;
        for packet in self.packets.extract_if(.., |packet| packet.needs <= batches) {
            self.acknowledgement.add(packet.sequence);
            round.push(packet.update);
        }
        self.packets.retain(|packet| now - packet.arrived_at < SECONDS_TO_HOLD);
        self.has_taken_any |= !round.is_empty();
        round.sort_by_key(|update| update.moment.tick);
        round
    }
}

impl Client {
    /// Lists the steps of the next round, if there is one.
    pub(super) fn plan_round(&mut self) -> Result<()> {
        let round = self.inbox.take_round(self.now);
        let Some(last) = round.last() else { return Ok(()) };
        if last.moment.tick > self.clock.0.tick {
            self.clock = (last.moment, self.now);
        }
        let mut creations = Vec::new();
        let mut arrivals = Arrivals::default();
        let mut later = Vec::new();
        let mut closes_level = false;
        for item in round.into_iter().flat_map(|update| update.items) {
            match item {
                Item::Record(record) => arrivals.records.push(record),
                Item::Event(call) => later.push(Step::Event(call)),
                Item::Spawn { actor, is_own, newcomer } => {
                    creations.push((
                        (actor, 0),
                        Step::Spawn {
                            actor,
                            is_own,
                            class: self.class_named(newcomer.class)?,
                            names: newcomer.names,
                        },
                    ));
                }
                Item::AddPart { id, newcomer } => {
                    creations.push((
                        (id.actor, id.part),
                        Step::AddPart {
                            id,
                            class: self.class_named(newcomer.class)?,
                            names: newcomer.names,
                        },
                    ));
                }
                Item::Ownership { actor, is_own } => arrivals.owners.push((actor, is_own)),
                Item::RemovePart(id) => later.push(Step::RemovePart(id)),
                Item::End { actor, is_destroyed } => later.push(Step::End { actor, is_destroyed }),
                Item::Welcome { player } => {
                    require(self.player.replace(player).is_none(), "it welcomes the player twice")?;
                    self.notices.push(NetworkEvent::Joined { player, name: self.name.clone() });
                }
                Item::Pace(pace) => {
                    require(pace.is_finite() && pace >= 0.0, "time cannot run at that pace")?;
                    self.pace = pace;
                }
                Item::CloseLevel => closes_level = true,
                Item::LoadLevel { script, is_sublevel, class } => {
                    arrivals.levels.push((
                        script,
                        Step::LoadLevel { script, is_sublevel, class: self.class_named(class)? },
                    ));
                }
                // It comes before the loading of any newer level, which may be of the same class.
                Item::UnloadLevel { script } => {
                    arrivals.levels.push((script, Step::UnloadLevel { script }))
                }
            }
        }
        creations.sort_by_key(|(order, _)| *order);
        self.steps.extend(creations.into_iter().map(|(_, step)| step));
        self.steps.push_back(Step::SetValues(arrivals));
        self.steps.extend(later);
        self.steps.push_back(if closes_level {
            Step::CloseLevel
        } else {
            Step::SetValues(Arrivals::default())
        });
        Ok(())
    }

    fn class_named(&mut self, class: ClassName) -> Result<String> {
        match class {
            ClassName::New(name) => {
                self.classes.push(name.clone());
                Ok(name)
            }
            ClassName::Known(index) => self
                .classes
                .get(index)
                .cloned()
                .ok_or_else(|| bpvm::replication::damaged("a class has not been named")),
        }
    }
}
