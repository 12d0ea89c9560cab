//! Writes one pass's batch and packets for one client.
//!
//! The order is: copies and changes, levels, events, and then what ends. Small changes go in packets. What has to arrive goes in
//! the batch: a new copy, a change of parts or owner, a large value, and whatever comes before a reliable event or the end.

use bpvm::replication::{NetworkId, Output};
use bpvm::stable::{Class, PropertyFlags, Runtime};
use foldhash::HashMap;

use super::replica::Replica;
use super::routing::QueuedCall;
use super::viewer::{Fate, SentPacket, Told, View, Viewer};
use crate::options::ServerOptions;
use crate::protocol::movement::{self, Parts};
use crate::protocol::{ClassName, Items, Moment, SlotId, write_slot};
use crate::report::ClassTraffic;
use crate::transport::{Delivery, PACKET_BYTES, Transport};

/// A longer value is sent as a delta.
const LARGE_SLOT_BYTES: usize = 200;
const MOST_ITEM_BYTES: usize = PACKET_BYTES - Items::MOST_OVERHEAD;
/// With more of a backlog, only what cannot wait is added to it.
const CONGESTED_BYTES: usize = 256 << 10;
/// How often a client hears the time, at the least.
const SECONDS_OF_SILENCE: f64 = 0.5;
/// With none at all an actor could starve.
const LOWEST_PRIORITY: f64 = 0.01;

pub struct Level {
    pub id: u64,
    pub class: Class,
    pub is_sublevel: bool,
}

/// What a pass has for all clients.
pub struct News<'a> {
    pub runtime: &'a Runtime,
    pub replicas: &'a HashMap<u64, Box<Replica>>,
    pub calls: &'a [QueuedCall],
    pub levels: &'a [Level],
    pub closes_level: bool,
    pub moment: Moment,
    pub pace: f64,
    pub now: f64,
}

#[derive(Default)]
struct Packet {
    items: Items,
    needs: u64,
    actors: Vec<u64>,
}

pub struct Writer<'a> {
    news: &'a News<'a>,
    transport: &'a mut dyn Transport,
    traffic: &'a mut [ClassTraffic],
    options: &'a ServerOptions,
    batch: Items,
    /// The second has what must wait for a batch that may be lost, so that the rest does not wait too.
    packets: [Packet; 2],
    full_packets: Vec<Packet>,
    removed_parts: Vec<NetworkId>,
    movement: Output,
    slots: Output,
}

/// What a record is for.
#[derive(Default)]
struct Occasion {
    is_spawn: bool,
    is_owner_new: bool,
    /// The parts from this number on are new to the client.
    first_new_part: Option<u32>,
}

impl<'a> Writer<'a> {
    pub fn new(
        news: &'a News<'a>,
        transport: &'a mut dyn Transport,
        traffic: &'a mut [ClassTraffic],
        options: &'a ServerOptions,
    ) -> Self {
        Self {
            news,
            transport,
            traffic,
            options,
            batch: Items::default(),
            packets: Default::default(),
            full_packets: Vec::new(),
            removed_parts: Vec::new(),
            movement: Output::default(),
            slots: Output::default(),
        }
    }

    /// Gives `false`, and sends nothing, if the client's backlog would be too large.
    pub fn write(&mut self, viewer: &mut Viewer) -> bool {
        let News { now, pace, .. } = *self.news;
        let backlog = self.transport.traffic(viewer.peer).backlog;
        let earned = self.options.sent_bytes_per_second as f64
            * (now - std::mem::replace(&mut viewer.written_at, now)).min(0.05);
        // Little is saved up, since a burst would overflow the buffers on the way.
        viewer.allowance = (viewer.allowance + earned).min(earned + PACKET_BYTES as f64);
        viewer.give_up_packets(now);
        if viewer.told.batches == 0 {
            self.batch.welcome(viewer.player);
        }
        if viewer.told.pace.replace(pace) != Some(pace) {
            self.batch.pace(pace);
        }
        self.write_what_cannot_wait(viewer);
        self.write_pending(viewer, backlog > CONGESTED_BYTES);
        self.write_levels(&mut viewer.told);
        self.write_events(viewer);
        self.write_ends(viewer);
        self.send(viewer, backlog)
    }

    fn write_what_cannot_wait(&mut self, viewer: &mut Viewer) {
        let player = viewer.player;
        let calls = || self.news.calls.iter().filter(move |queued| queued.recipients.has(player));
        viewer.ending.sort_unstable();
        viewer.ending.dedup();
        let is_destroyed = |id: &&u64| {
            viewer.views.get(id).is_some_and(|view| view.has_copy && view.fate == Fate::Destroyed)
        };
        let mut flushed: Vec<_> = viewer.ending.iter().filter(is_destroyed).copied().collect();
        for QueuedCall { call, is_reliable, mentions, .. } in calls() {
            let Some(view) = viewer
                .views
                .get(&call.target.actor)
                .filter(|view| view.has_copy || view.fate != Fate::Irrelevant)
            else {
                continue;
            };
            if *is_reliable || !view.has_copy || view.fate != Fate::Stays {
                flushed.push(call.target.actor);
            }
            flushed.extend(mentions.iter().filter(|id| {
                viewer.views.get(id).is_some_and(|view| !view.has_copy && view.fate == Fate::Stays)
            }));
        }
        flushed.sort_unstable();
        flushed.dedup();
        for id in flushed {
            self.write_actor(viewer, id, true);
        }
    }

    fn write_pending(&mut self, viewer: &mut Viewer, is_congested: bool) {
        let News { replicas, now, .. } = *self.news;
        let mut pending = std::mem::take(&mut viewer.pending);
        pending.sort_unstable();
        pending.dedup();
        if viewer.is_behind {
            pending.sort_by_cached_key(|id| {
                let waited =
                    viewer.views.get(id).map_or(0.0, |view| now - view.pending_since) + 0.01;
                let priority = replicas
                    .get(id)
                    .map_or(0.0, |replica| replica.settings.priority.max(LOWEST_PRIORITY));
                // Floats that are not negative sort as their bits do.
                std::cmp::Reverse((waited * priority).to_bits())
            });
        }
        pending.retain(|&id| {
            if is_congested || viewer.allowance <= 0.0 {
                let Some(view) = viewer.views.get(&id).filter(|view| view.is_pending) else {
                    return false;
                };
                if view.has_copy || !replicas.get(&id).is_some_and(|replica| replica.is_essential) {
                    return true;
                }
            }
            viewer.allowance -= self.write_actor(viewer, id, false) as f64;
            false
        });
        viewer.is_behind = !pending.is_empty();
        viewer.pending = pending;
    }

    /// Brings a copy up to date, and gives the bytes that this takes.
    fn write_actor(&mut self, viewer: &mut Viewer, id: u64, must_arrive: bool) -> usize {
        let Viewer { views, told, player, batches_taken, .. } = viewer;
        let (Some(view), Some(replica)) = (views.get_mut(&id), self.news.replicas.get(&id)) else {
            return 0;
        };
        let is_wanted = std::mem::take(&mut view.is_pending) && view.fate == Fate::Stays;
        if !is_wanted && !must_arrive {
            return 0;
        }
        let tick = self.news.moment.tick;
        let batch_length = self.batch.len();
        let occasion = self.write_structure(view, replica, told, replica.owner == Some(*player));
        let mut parts = if occasion.is_spawn {
            Parts(1 << Parts::EXACT)
        } else {
            replica.motion.parts_since(view.known)
        };
        if occasion.is_spawn {
            parts.set(
                Parts::SCALE,
                replica.motion.transform.scale != bpvm::stable::glam::DVec3::ONE,
            );
        }
        self.movement.0.clear();
        let motion = &replica.motion;
        movement::write(
            &mut self.movement,
            parts,
            &motion.transform,
            &motion.rounded,
            tick - motion.changed[Parts::TELEPORT],
        );
        let (slot_count, has_deltas) = self.write_slots(view, replica, &occasion);
        let length = self.movement.0.len() + self.slots.0.len();
        let is_reliable = must_arrive
            || has_deltas
            || length > MOST_ITEM_BYTES
            || self.batch.len() > batch_length;
        let mut bytes = 0;
        if length > 0 {
            view.sent = tick;
            self.traffic[replica.traffic].updates += u64::from(!occasion.is_spawn);
        }
        if is_reliable {
            if length > 0 {
                self.batch.record(id, parts, &self.movement.0, slot_count, &self.slots.0);
            }
            view.known = tick;
            view.batch = told.batches + 1;
            bytes = self.batch.len() - batch_length;
        } else if length > 0 {
            let packet = room_for(
                &mut self.packets,
                &mut self.full_packets,
                length,
                view.batch,
                *batches_taken,
            );
            let packet_length = packet.items.len();
            packet.items.record(id, parts, &self.movement.0, slot_count, &self.slots.0);
            packet.actors.push(id);
            bytes = packet.items.len() - packet_length;
        }
        self.traffic[replica.traffic].bytes += bytes as u64;
        bytes
    }

    /// Creates the copy, or tells of its new owner and components.
    fn write_structure(
        &mut self,
        view: &mut View,
        replica: &Replica,
        told: &mut Told,
        is_own: bool,
    ) -> Occasion {
        let mut occasion = Occasion::default();
        if view.has_copy && view.structure == replica.structure {
            return occasion;
        }
        view.structure = replica.structure;
        if std::mem::replace(&mut view.is_own, is_own) != is_own && view.has_copy {
            self.batch.ownership(replica.id, is_own);
            occasion.is_owner_new = true;
        }
        for group in &replica.groups {
            let first = group.first_part;
            if first == 0 && !view.has_copy {
                self.batch.spawn(
                    replica.id,
                    is_own,
                    &class_name(self.news.runtime, told, group.class),
                    &group.names,
                );
                self.traffic[replica.traffic].copies += 1;
                view.has_copy = true;
                occasion.is_spawn = true;
            } else if first != 0 && view.parts.binary_search(&first).is_err() {
                self.batch.add_part(
                    NetworkId { actor: replica.id, part: first },
                    &class_name(self.news.runtime, told, group.class),
                    &group.names,
                );
            } else {
                continue;
            }
            occasion.first_new_part.get_or_insert(first);
            view.parts.extend(first.max(1)..first + group.names.len() as u32);
        }
        for part in view.parts.extract_if(.., |number| replica.part(*number).is_none()) {
            view.bases.retain(|(slot, _)| slot.part != part);
            self.removed_parts.push(NetworkId { actor: replica.id, part });
        }
        occasion
    }

    /// Gives how many there are, and whether any is a delta.
    fn write_slots(
        &mut self,
        view: &mut View,
        replica: &Replica,
        occasion: &Occasion,
    ) -> (usize, bool) {
        self.slots.0.clear();
        let hidden = if view.is_own { PropertyFlags::TO_OTHERS } else { PropertyFlags::TO_OWNER };
        let mut count = 0;
        let mut has_deltas = false;
        for part in &replica.parts {
            let is_new = occasion.first_new_part.is_some_and(|first| part.number >= first);
            for (index, (slot, property)) in
                part.slots.iter().zip(&part.class.properties).enumerate()
            {
                let is_revealed = is_new
                    || occasion.is_owner_new
                        && property
                            .flags
                            .intersects(PropertyFlags::TO_OWNER | PropertyFlags::TO_OTHERS);
                let has_changed = slot.changed > view.known
                    && !property.flags.contains(PropertyFlags::TO_INITIAL);
                if !is_revealed && !has_changed
                    || property.flags.contains(hidden)
                    || slot.changed == 0
                {
                    continue;
                }
                let id = SlotId { part: part.number, property: index };
                let age = if is_revealed { 0 } else { self.news.moment.tick - slot.changed };
                count += 1;
                if slot.bytes.len() <= LARGE_SLOT_BYTES {
                    write_slot(&mut self.slots, id, age, false, &slot.bytes);
                    continue;
                }
                let position = view.bases.iter().position(|(other, _)| *other == id);
                let base =
                    position.map(|position| view.bases.swap_remove(position).1).unwrap_or_default();
                write_slot(&mut self.slots, id, age, true, &slot.delta_from(&base));
                view.bases.push((id, slot.bytes.clone()));
                has_deltas = true;
            }
        }
        (count, has_deltas)
    }

    fn write_levels(&mut self, told: &mut Told) {
        let levels = self.news.levels;
        if self.news.closes_level {
            return;
        }
        for id in told.levels.extract_if(.., |id| levels.iter().all(|level| level.id != *id)) {
            self.batch.unload_level(id);
        }
        for level in levels {
            if !told.levels.contains(&level.id) {
                told.levels.push(level.id);
                self.batch.load_level(
                    level.id,
                    level.is_sublevel,
                    &class_name(self.news.runtime, told, level.class),
                );
            }
        }
    }

    fn write_events(&mut self, viewer: &mut Viewer) {
        for QueuedCall { call, is_reliable, .. } in
            self.news.calls.iter().filter(|queued| queued.recipients.has(viewer.player))
        {
            let id = call.target.actor;
            let (Some(view), Some(replica)) =
                (viewer.views.get(&id).filter(|view| view.has_copy), self.news.replicas.get(&id))
            else {
                continue;
            };
            let length = call.arguments.len();
            // Beside the start or the end of its copy, it could come too early or too late.
            let items = match *is_reliable
                || view.batch > viewer.told.batches
                || length > MOST_ITEM_BYTES
            {
                true => &mut self.batch,
                false => {
                    &mut room_for(
                        &mut self.packets,
                        &mut self.full_packets,
                        length,
                        view.batch,
                        viewer.batches_taken,
                    )
                    .items
                }
            };
            let length_before = items.len();
            items.event(call);
            self.traffic[replica.traffic].bytes += (items.len() - length_before) as u64;
            self.traffic[replica.traffic].events += 1;
            if self.batch.len() > self.options.max_backlog {
                return;
            }
        }
    }

    fn write_ends(&mut self, viewer: &mut Viewer) {
        for id in self.removed_parts.drain(..) {
            self.batch.remove_part(id);
        }
        for id in viewer.ending.drain(..) {
            if viewer.views.get(&id).is_some_and(|view| view.fate != Fate::Stays)
                && let Some(view) =
                    viewer.views.remove(&id).filter(|view| view.has_copy && !self.news.closes_level)
            {
                self.batch.end(id, view.fate == Fate::Destroyed);
            }
        }
        if self.news.closes_level {
            self.batch.close_level();
            viewer.told.levels.clear();
            viewer.viewpoint = None;
        }
    }

    fn send(&mut self, viewer: &mut Viewer, backlog: usize) -> bool {
        let News { moment, now, .. } = *self.news;
        let mut packets = std::mem::take(&mut self.full_packets);
        packets.extend(
            std::mem::take(&mut self.packets).into_iter().filter(|packet| !packet.items.is_empty()),
        );
        if !self.batch.is_empty() {
            let batch = self.batch.take_batch(moment);
            if backlog + batch.len() > self.options.max_backlog {
                return false;
            }
            viewer.told.batches += 1;
            self.transport.send(viewer.peer, Delivery::Reliable, &batch);
        } else if packets.is_empty() && now - viewer.told.time_at >= SECONDS_OF_SILENCE {
            packets.push(Packet::default());
        }
        for Packet { mut items, needs, actors } in packets {
            viewer.told.packets += 1;
            viewer.told.time_at = now;
            let sequence = viewer.told.packets;
            self.transport.send(
                viewer.peer,
                Delivery::Unreliable,
                &items.take_packet(sequence, needs, moment),
            );
            viewer.in_flight.push_back(SentPacket {
                sequence,
                tick: moment.tick,
                sent_at: now,
                actors,
                is_given_up: false,
            });
        }
        true
    }
}

/// The packet for an item of so many bytes, about an actor whose last batch is given.
fn room_for<'a>(
    packets: &'a mut [Packet; 2],
    full: &mut Vec<Packet>,
    length: usize,
    batch: u64,
    batches_taken: u64,
) -> &'a mut Packet {
    let must_wait = batch > batches_taken;
    let packet = &mut packets[usize::from(must_wait)];
    if packet.items.len() + length > MOST_ITEM_BYTES {
        full.push(std::mem::take(packet));
    }
    if must_wait {
        packet.needs = packet.needs.max(batch);
    }
    packet
}

fn class_name(runtime: &Runtime, told: &mut Told, class: Class) -> ClassName {
    if let Some(index) = told.classes.get(&class) {
        return ClassName::Known(*index);
    }
    told.classes.insert(class, told.classes.len());
    ClassName::New(runtime.class(class).map(|class| class.name().to_owned()).unwrap_or_default())
}
