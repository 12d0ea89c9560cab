//! What the server knows of one client's world: which copies it has, and how new they are known to be.
//!
//! The transport says nothing of which unreliable messages arrive, so the client acknowledges packets itself.

use std::collections::VecDeque;
use std::sync::Arc;

use bpvm::replication::require;
use bpvm::stable::glam::DVec3;
use bpvm::stable::{Class, Result};
use foldhash::HashMap;

use crate::protocol::{Acknowledgement, SlotId};
use crate::transport::Peer;

/// A packet's acknowledgement still counts after it has been given up, or a slow link would never get one through.
const SECONDS_TO_REMEMBER: f64 = 5.0;

pub struct Viewer {
    pub peer: Peer,
    pub player: usize,
    pub name: String,
    pub is_new: bool,
    pub viewpoint: Option<DVec3>,
    pub looked_at: f64,
    pub views: HashMap<u64, View>,
    /// The views that may have something to be sent.
    pub pending: Vec<u64>,
    /// Those that may end in this pass.
    pub ending: Vec<u64>,
    pub round_trip: Option<f64>,
    pub told: Told,
    pub batches_taken: u64,
    /// The packets with records, oldest first.
    pub in_flight: VecDeque<SentPacket>,
    /// The bytes that it may still be sent.
    pub allowance: f64,
    /// Whether the last pass could not send all.
    pub is_behind: bool,
    pub written_at: f64,
}

/// What the client has been sent so far, apart from copies.
#[derive(Default)]
pub struct Told {
    pub batches: u64,
    pub packets: u64,
    pub classes: HashMap<Class, usize>,
    /// The ids of the scripts of the level and its sublevels.
    pub levels: Vec<u64>,
    pub pace: Option<f64>,
    pub time_at: f64,
}

/// One actor, as one client has it.
#[derive(Default)]
pub struct View {
    pub has_copy: bool,
    pub is_own: bool,
    pub is_pending: bool,
    pub fate: Fate,
    /// The client has, or will surely get, all changes up to this tick.
    pub known: u64,
    /// The tick of the last record.
    pub sent: u64,
    /// The last batch with anything about it. A packet's record must not overtake that.
    pub batch: u64,
    pub pending_since: f64,
    pub structure: u32,
    /// The numbers of its components.
    pub parts: Vec<u32>,
    /// For each large slot, the value that its next delta starts from.
    pub bases: Vec<(SlotId, Arc<[u8]>)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Stays,
    Irrelevant,
    Destroyed,
}

pub struct SentPacket {
    pub sequence: u64,
    pub tick: u64,
    pub sent_at: f64,
    pub actors: Vec<u64>,
    pub is_given_up: bool,
}

impl Viewer {
    pub fn new(peer: Peer, player: usize, name: String) -> Self {
        Self {
            peer,
            player,
            name,
            is_new: true,
            viewpoint: None,
            looked_at: f64::NEG_INFINITY,
            views: HashMap::default(),
            pending: Vec::new(),
            ending: Vec::new(),
            round_trip: None,
            told: Told::default(),
            batches_taken: 0,
            in_flight: VecDeque::new(),
            allowance: 0.0,
            is_behind: false,
            written_at: f64::NEG_INFINITY,
        }
    }

    /// Notes that an actor has something new.
    pub fn wake(&mut self, id: u64, now: f64) {
        if let Some(view) = self.views.get_mut(&id).filter(|view| !view.is_pending) {
            view.is_pending = true;
            view.pending_since = now;
            self.pending.push(id);
        }
    }

    pub fn set_relevant(&mut self, id: u64, is_relevant: bool, now: f64) {
        if is_relevant {
            self.views.entry(id).or_default().fate = Fate::Stays;
            self.wake(id, now);
        } else {
            self.end(id, Fate::Irrelevant);
        }
    }

    pub fn end(&mut self, id: u64, fate: Fate) {
        if let Some(view) = self.views.get_mut(&id) {
            view.fate = fate;
            self.ending.push(id);
        }
    }

    pub fn acknowledge(&mut self, acknowledgement: Acknowledgement, now: f64) -> Result<()> {
        require(
            acknowledgement.batches <= self.told.batches
                && acknowledgement.latest <= self.told.packets,
            "it acknowledges what was never sent",
        )?;
        self.batches_taken = self.batches_taken.max(acknowledgement.batches);
        self.in_flight.retain(|packet| {
            if !acknowledgement.has(packet.sequence) {
                return true;
            }
            for id in &packet.actors {
                if let Some(view) = self.views.get_mut(id).filter(|view| view.has_copy) {
                    view.known = view.known.max(packet.tick);
                }
            }
            let sample = now - packet.sent_at;
            self.round_trip =
                Some(self.round_trip.map_or(sample, |mean| mean + (sample - mean) / 8.0));
            false
        });
        Ok(())
    }

    /// Has the actors sent again whose last records seem to be lost.
    pub fn give_up_packets(&mut self, now: f64) {
        let patience = (self.round_trip.unwrap_or(0.15) * 1.5 + 0.05).min(SECONDS_TO_REMEMBER);
        let mut lost = Vec::new();
        for packet in self.in_flight.iter_mut().take_while(|packet| now - packet.sent_at > patience)
        {
            if !std::mem::replace(&mut packet.is_given_up, true) {
                let is_last = |view: &View| view.sent == packet.tick && view.known < packet.tick;
                lost.extend(
                    packet.actors.iter().filter(|id| self.views.get(id).is_some_and(is_last)),
                );
            }
        }
        while self
            .in_flight
            .pop_front_if(|packet| now - packet.sent_at > SECONDS_TO_REMEMBER)
            .is_some()
        {}
        for id in lost {
            self.wake(id, now);
        }
    }
}
