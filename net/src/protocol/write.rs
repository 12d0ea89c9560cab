//! Writing messages.
//!
//! A server writes much, so its items go straight from its own state into bytes, without being an [`Item`](super::Item) first.

use bpvm::replication::{NetworkId, Output};

use super::movement::Parts;
use super::{Acknowledgement, Call, ClassName, Moment, ObjectName, SlotId, VERSION, item, message};

fn begin(kind: usize) -> Output {
    let mut output = Output::default();
    output.count(kind);
    output
}

fn counted(output: &mut Output, bytes: &[u8]) {
    output.count(bytes.len());
    output.0.extend_from_slice(bytes);
}

impl super::FromClient<'_> {
    pub fn hello(name: &str, manifest: &str) -> Vec<u8> {
        let mut output = begin(message::HELLO);
        output.number(VERSION);
        output.text(name);
        output.text(manifest);
        output.0
    }
}

impl super::FromServer {
    /// A client's is the same.
    pub fn goodbye(reason: &str) -> Vec<u8> {
        let mut output = begin(message::GOODBYE);
        output.text(&reason[..reason.floor_char_boundary(1000)]);
        output.0
    }
}

impl Acknowledgement {
    pub fn to_message(self) -> Vec<u8> {
        let mut output = begin(message::ACKNOWLEDGE);
        // Most packets arrive, so the bits of the others make the smaller number.
        for number in [self.batches, self.latest, !self.taken] {
            output.number(number);
        }
        output.0
    }
}

impl Call {
    /// As a client sends it.
    pub fn to_message(&self) -> Vec<u8> {
        let mut output = begin(message::CALL);
        output.number(self.target.actor);
        self.write_rest(&mut output);
        output.0
    }

    fn write_rest(&self, output: &mut Output) {
        output.number(self.target.part.into());
        output.count(self.event);
        counted(output, &self.arguments);
    }
}

/// Adds one to a record's slots.
pub fn write_slot(output: &mut Output, slot: SlotId, age: u64, is_delta: bool, bytes: &[u8]) {
    output.count(slot.property << 2 | usize::from(is_delta) << 1 | usize::from(slot.part != 0));
    if slot.part != 0 {
        output.number(slot.part.into());
    }
    output.number(age);
    counted(output, bytes);
}

/// The items of a batch or a packet.
#[derive(Default)]
pub struct Items {
    output: Output,
    /// Each item names its actor by the difference from the one before.
    last_actor: u64,
}

impl Items {
    /// The most bytes of a message's head, with those that an item has before its own.
    pub const MOST_OVERHEAD: usize = 80;

    pub fn len(&self) -> usize {
        self.output.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.output.0.is_empty()
    }

    fn begin(&mut self, kind: u8, actor: u64) -> &mut Output {
        self.output.0.push(kind);
        self.output.int(actor.wrapping_sub(std::mem::replace(&mut self.last_actor, actor)) as i64);
        &mut self.output
    }

    /// The movement's bytes have to be those of its parts.
    pub fn record(
        &mut self,
        actor: u64,
        parts: Parts,
        movement: &[u8],
        slot_count: usize,
        slots: &[u8],
    ) {
        let output = self.begin(parts.0 | if slot_count > 0 { item::HAS_SLOTS } else { 0 }, actor);
        output.0.extend_from_slice(movement);
        if slot_count > 0 {
            output.count(slot_count);
            output.0.extend_from_slice(slots);
        }
    }

    pub fn event(&mut self, call: &Call) {
        call.write_rest(self.begin(item::EVENT, call.target.actor));
    }

    pub fn spawn(&mut self, actor: u64, is_own: bool, class: &ClassName, names: &[ObjectName]) {
        self.begin(item::SPAWN, actor).flag(is_own);
        self.newcomer(class, names);
    }

    pub fn end(&mut self, actor: u64, is_destroyed: bool) {
        self.begin(if is_destroyed { item::END } else { item::LEAVE }, actor);
    }

    pub fn ownership(&mut self, actor: u64, is_own: bool) {
        self.begin(item::OWNERSHIP, actor).flag(is_own);
    }

    pub fn add_part(&mut self, id: NetworkId, class: &ClassName, names: &[ObjectName]) {
        self.begin(item::ADD_PART, id.actor).number(id.part.into());
        self.newcomer(class, names);
    }

    pub fn remove_part(&mut self, id: NetworkId) {
        self.begin(item::REMOVE_PART, id.actor).number(id.part.into());
    }

    pub fn welcome(&mut self, player: usize) {
        self.begin(item::WELCOME, self.last_actor).count(player);
    }

    pub fn pace(&mut self, pace: f64) {
        self.begin(item::PACE, self.last_actor).bits(pace.to_bits());
    }

    pub fn close_level(&mut self) {
        self.begin(item::CLOSE_LEVEL, self.last_actor);
    }

    pub fn load_level(&mut self, script: u64, is_sublevel: bool, class: &ClassName) {
        self.begin(item::LOAD_LEVEL, script).flag(is_sublevel);
        self.class(class);
    }

    pub fn unload_level(&mut self, script: u64) {
        self.begin(item::UNLOAD_LEVEL, script);
    }

    fn newcomer(&mut self, class: &ClassName, names: &[ObjectName]) {
        self.class(class);
        self.output.list(names, |output, name| match name {
            ObjectName::Numbered(number) => output.number(number + 1),
            ObjectName::Other(name) => {
                output.number(0);
                output.text(name);
            }
        });
    }

    fn class(&mut self, class: &ClassName) {
        match class {
            ClassName::Known(index) => self.output.count(index + 1),
            ClassName::New(name) => {
                self.output.count(0);
                self.output.text(name);
            }
        }
    }

    /// Takes the items out, as a message.
    pub fn take_batch(&mut self, moment: Moment) -> Vec<u8> {
        let message = self.take(begin(message::BATCH), moment);
        // One batch may be very large, and most are empty.
        *self = Self::default();
        message
    }

    /// The same.
    pub fn take_packet(&mut self, sequence: u64, needs: u64, moment: Moment) -> Vec<u8> {
        let mut head = begin(message::PACKET);
        head.number(sequence);
        head.number(needs);
        self.take(head, moment)
    }

    fn take(&mut self, mut head: Output, moment: Moment) -> Vec<u8> {
        head.number(moment.tick);
        head.number(moment.milliseconds);
        head.0.append(&mut self.output.0);
        self.last_actor = 0;
        head.0
    }
}
