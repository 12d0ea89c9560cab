//! The game's past: snapshots of some frames, and the input of all.
//!
//! The frames from one snapshot to the next are a *stretch*. Each snapshot has the hash of the state that the stretch before it ended in, so a replay can be checked one stretch at a time.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bpvm_model::types::FunctionId;
use bpvm_stdlib::gameplay::RecordedInput;
use bpvm_vm::debugging::{CallInfo, Progress};

use super::transcript::Printed;
use crate::{Result, Runtime, Snapshot, Vm};

pub const USUAL_LIMIT: usize = 64 << 20;
/// Snapshots and hashes take no more than one part in this many of the time.
const TIME_SHARE: u32 = 5;
/// How much unused time counts towards that.
const LONGEST_CREDIT: Duration = Duration::from_millis(250);
/// With fewer snapshots than this, the oldest is dropped rather than every other old one.
const FEWEST_TO_THIN: usize = 4;

/// An instant within a frame. It is the same in every tier, and in every replay.
#[derive(Clone, Copy, PartialEq)]
pub struct Moment {
    pub progress: Progress,
    pub function: FunctionId,
    pub position: usize,
    /// Whether the instruction has faulted, or is yet to run.
    pub is_fault: bool,
}

/// An instant in the history.
#[derive(Clone, Copy, PartialEq)]
pub struct Point {
    pub frame: u64,
    /// `None` is the frame's end.
    pub moment: Option<Moment>,
}

impl Moment {
    pub fn of(runtime: &Runtime, call: &CallInfo, is_fault: bool) -> Self {
        Self {
            progress: runtime.progress(),
            function: call.function,
            position: call.position,
            is_fault,
        }
    }
}

impl Point {
    /// Between two steps, code only goes forward or returns.
    pub fn is_after(self, other: Self) -> bool {
        let order = |point: Self| {
            let within = point.moment.map(|it| {
                (
                    it.progress.host_calls,
                    Reverse(it.progress.steps_left),
                    Reverse(it.progress.depth),
                    it.position,
                    it.is_fault,
                )
            });
            (point.frame, within.is_none(), within)
        };
        order(self) > order(other)
    }
}

pub struct Record {
    pub seconds: f64,
    input: Arc<RecordedInput>,
    /// As far as the frame has ever got.
    pub printed: Printed,
    bytes: usize,
}

struct Checkpoint {
    /// It is of this frame's start, after whatever the host did between frames.
    frame: u64,
    snapshot: Snapshot,
    /// Of the end of the frame before.
    hash_before: Option<u64>,
}

/// A line that a user has run at a stop, and that a replay has to run too.
#[derive(Clone)]
pub struct Edit {
    pub point: Point,
    /// The place of its call among all that there were.
    pub call: Option<usize>,
    /// The name of its `self`, if that was not the call's.
    pub object: Option<String>,
    pub text: String,
    /// What its frame had printed by then.
    pub printed: Printed,
}

pub struct History {
    pub limit: usize,
    /// The number of the next new frame. The records are of those just before it, from the first checkpoint on.
    next_frame: u64,
    records: VecDeque<Record>,
    checkpoints: VecDeque<Checkpoint>,
    /// In order.
    pub edits: Vec<Edit>,
    record_bytes: usize,
    snapshot_bytes: usize,
    /// It is there if the next frame is to have a checkpoint.
    last_hash: Option<u64>,
    next_due: Instant,
    /// Why there is no history, if there can be none.
    pub trouble: Option<String>,
}

impl History {
    pub fn new(limit: usize) -> Self {
        let now = Instant::now();
        Self {
            limit,
            next_frame: 0,
            records: VecDeque::new(),
            checkpoints: VecDeque::new(),
            edits: Vec::new(),
            record_bytes: 0,
            snapshot_bytes: 0,
            last_hash: None,
            next_due: now.checked_sub(LONGEST_CREDIT).unwrap_or(now),
            trouble: None,
        }
    }

    pub fn clear(&mut self) {
        *self = Self { next_frame: self.next_frame, ..Self::new(self.limit) };
    }

    fn first_frame(&self) -> u64 {
        self.next_frame - self.records.len() as u64
    }

    pub fn record(&mut self, frame: u64) -> Option<&mut Record> {
        let index = frame.checked_sub(self.first_frame())?;
        self.records.get_mut(index as usize)
    }

    /// The first frame of the stretch that a frame is in.
    pub fn stretch_of(&self, frame: u64) -> Option<u64> {
        let index = self.checkpoints.partition_point(|it| it.frame <= frame).checked_sub(1)?;
        Some(self.checkpoints[index].frame)
    }

    fn checkpoint(&self, frame: u64) -> Option<&Checkpoint> {
        self.checkpoints
            .binary_search_by_key(&frame, |it| it.frame)
            .ok()
            .map(|index| &self.checkpoints[index])
    }

    pub fn hash_before(&self, frame: u64) -> Option<u64> {
        self.checkpoint(frame)?.hash_before
    }

    /// Notes a new frame, which is about to be played, and gives its number.
    pub fn begin_frame(&mut self, vm: &mut Vm, seconds: f64) -> u64 {
        let input = RecordedInput::of(vm);
        let hash_before = self.last_hash.take();
        if input.is_none() {
            self.clear();
            self.trouble = Some("what the network has brought cannot be replayed".to_owned());
        } else if self.limit == 0 {
            self.trouble = Some("the game keeps no history".to_owned());
        } else if (hash_before.is_some() || self.checkpoints.is_empty() && self.is_due())
            && !vm.is_collecting()
        {
            self.add_checkpoint(vm, hash_before);
        }
        if let Some(input) = input.filter(|_| !self.checkpoints.is_empty()) {
            let same =
                self.records.back().map(|last| last.input.clone()).filter(|last| **last == input);
            // The list may have twice the room that it uses.
            let bytes = 2 * size_of::<Record>() + if same.is_some() { 0 } else { input.bytes() };
            self.record_bytes += bytes;
            self.records.push_back(Record {
                seconds,
                input: same.unwrap_or_else(|| input.into()),
                printed: Printed::default(),
                bytes,
            });
        }
        self.next_frame += 1;
        self.make_room();
        self.next_frame - 1
    }

    /// Comes after a new frame. A snapshot would finish a collection, which scripts can tell, so there is none during one.
    pub fn end_frame(&mut self, vm: &mut Vm) {
        if !self.checkpoints.is_empty() && self.is_due() && !vm.is_collecting() {
            self.last_hash = self.paid(|| vm.state_hash().ok());
        }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.next_due
    }

    fn paid<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = work();
        self.next_due = self.next_due.max(began.checked_sub(LONGEST_CREDIT).unwrap_or(began))
            + began.elapsed() * TIME_SHARE;
        outcome
    }

    fn add_checkpoint(&mut self, vm: &mut Vm, hash_before: Option<u64>) {
        match self.paid(|| vm.snapshot()) {
            Ok(snapshot) => {
                self.snapshot_bytes += snapshot.bytes();
                self.checkpoints.push_back(Checkpoint {
                    frame: self.next_frame,
                    snapshot,
                    hash_before,
                });
                self.trouble = None;
            }
            Err(error) => self.trouble = Some(error.message().to_owned()),
        }
    }

    fn make_room(&mut self) {
        while self.record_bytes + self.snapshot_bytes > self.limit {
            let count = self.checkpoints.len();
            if count >= FEWEST_TO_THIN && self.record_bytes < self.limit / 4 {
                let mut positions = 0..;
                self.checkpoints.retain(|_| {
                    positions
                        .next()
                        .is_some_and(|position| position % 2 == 0 || position > count / 2)
                });
                self.count_snapshots();
            } else if let Some(second) = self.checkpoints.get(1) {
                self.forget_before(second.frame);
            } else {
                self.forget_before(self.next_frame);
                self.trouble =
                    Some(format!("the world does not fit into the history's {} bytes", self.limit));
            }
        }
    }

    fn count_snapshots(&mut self) {
        self.snapshot_bytes = self.checkpoints.iter().map(|it| it.snapshot.bytes()).sum();
    }

    /// The frame has to have a checkpoint, or be yet to come.
    pub fn forget_before(&mut self, frame: u64) {
        let count = frame.saturating_sub(self.first_frame()) as usize;
        self.record_bytes -= self.records.drain(..count).map(|it| it.bytes).sum::<usize>();
        while let Some(oldest) = self.checkpoints.pop_front_if(|it| it.frame < frame) {
            self.snapshot_bytes -= oldest.snapshot.bytes();
        }
        self.edits.retain(|edit| edit.point.frame >= frame);
    }

    /// Makes a frame the last, as one that has got only as far as printing this much.
    pub fn forget_after(&mut self, frame: u64, printed: Printed) {
        let Some(record) = self.record(frame) else { return };
        record.printed = printed;
        let kept = (frame + 1 - self.first_frame()) as usize;
        self.record_bytes -= self.records.drain(kept..).map(|it| it.bytes).sum::<usize>();
        self.checkpoints.retain(|it| it.frame <= frame);
        self.count_snapshots();
        self.next_frame = frame + 1;
    }

    /// Prepares a recorded frame for being played again. Unless it has a checkpoint, the one before it has just been.
    /// With `wants_checkpoint` it gets one if there is room, which is right only in a stretch whose replay has been checked.
    pub fn enter(&mut self, vm: &mut Vm, frame: u64, wants_checkpoint: bool) -> Result<()> {
        if let Some(checkpoint) = self.checkpoint(frame) {
            return vm.restore(&checkpoint.snapshot);
        }
        let hash_before =
            (wants_checkpoint && !vm.is_collecting()).then(|| vm.state_hash().ok()).flatten();
        if let Some(record) = self.record(frame) {
            record.input.replay(vm);
        }
        if hash_before.is_some()
            && let Ok(snapshot) = vm.snapshot()
            && self.record_bytes + self.snapshot_bytes + snapshot.bytes() <= self.limit
        {
            self.snapshot_bytes += snapshot.bytes();
            self.checkpoints.insert(
                self.checkpoints.partition_point(|it| it.frame < frame),
                Checkpoint { frame, snapshot, hash_before },
            );
        }
        Ok(())
    }
}
