//! Reading the heads of the waits, and checking all that the VM relies on in their trees.
//!
//! A world has many waits, in few forms. So what does not differ between two of one form is looked
//! up and checked only for the first.

use bpvm_model::error::{Error, Result};
use bpvm_model::fault::{Fault, Location, StackEntry};
use foldhash::HashMap;

use super::decode::{Decoder, Reference};
use super::decode_lost::{LostWait, OldKind};
use super::encode_waits::{FAULTS, STATES};
use super::matching::Matching;
use super::numbering::Numbering;
use super::schema::FunctionRole;
use super::steps::FrameSteps;
use super::wire::{Input, damaged, require};
use crate::exec::{Ending, Kind, State, WaitSize, Waits};
use crate::heap::ObjectRef;
use crate::heap::WaitIndex;
use crate::image::{Function, Linked};

const OUT_OF_ORDER: &str = "the waits are out of order";
const RECENT_FORMS: usize = 64;

/// The numbers in a head that decide its form.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FormKey {
    /// The tags of the state and of the kind, in one.
    tags: u32,
    detail: u32,
    /// The function's old number plus one, or zero.
    function: u32,
}

impl FormKey {
    #[inline(always)]
    fn read(input: &mut Input<'_>, state: usize) -> Result<Self> {
        let tags = |kind: usize| (kind * STATES.len() + state) as u32;
        // Usually each number takes one byte, and there is a function.
        if let Some(&[kind @ ..5, detail @ ..0x80, 1, function @ ..0x80]) =
            input.rest().first_chunk()
        {
            input.take(4)?;
            let function = u32::from(function) + 1;
            return Ok(Self { tags: tags(kind.into()), detail: detail.into(), function });
        }
        Ok(Self {
            tags: tags(input.tag(5)?),
            detail: input.narrow()?,
            function: if input.flag()? { input.narrow::<u32>()?.saturating_add(1) } else { 0 },
        })
    }
}

/// What the waits have in common that are in one state, at one place of one function.
pub(crate) struct Form<'a> {
    key: FormKey,
    kind: Kind,
    state: State,
    /// The function's old number.
    pub function: Option<usize>,
    /// The old number of the wait in it.
    pub old_wait: usize,
    size: WaitSize,
    /// Whether such a wait may be without an object, and whether it may have one.
    admits_object: [bool; 2],
    may_be_task: bool,
    /// Whether it is neither a join nor a failure, which have more to be seen to.
    is_plain: bool,
    pub is_waiting_native: bool,
    /// For a waiting frame whose values can be read by steps.
    pub frame: Option<&'a FrameSteps>,
    /// Whether the scripts cannot go on with such a wait. It then stands in as a native that nobody completes.
    pub is_lost: bool,
}

pub(crate) struct Forms<'a> {
    all: Vec<Form<'a>>,
    /// Positions in that list, each at a place that follows from its key.
    recent: [u32; RECENT_FORMS],
}

impl Default for Forms<'_> {
    fn default() -> Self {
        Self { all: Vec::new(), recent: [u32::MAX; _] }
    }
}

impl<'a> Forms<'a> {
    #[inline(always)]
    pub fn get(&self, number: u32) -> &Form<'a> {
        &self.all[number as usize]
    }

    #[inline(always)]
    fn find(&mut self, key: FormKey, matching: &'a Matching) -> Result<(u32, &Form<'a>)> {
        let place = key.function.wrapping_mul(5).wrapping_add(key.detail);
        let recent = &mut self.recent[place as usize % RECENT_FORMS];
        if self.all.get(*recent as usize).is_some_and(|form| form.key == key) {
            return Ok((*recent, &self.all[*recent as usize]));
        }
        *recent = self.all.len() as u32;
        Ok((*recent, self.all.push_mut(Form::new(key.tags, key.detail, key.function, matching)?)))
    }
}

impl<'a> Form<'a> {
    #[cold]
    #[inline(never)]
    fn new(tags: u32, detail: u32, function: u32, matching: &'a Matching) -> Result<Self> {
        let key = FormKey { tags, detail, function };
        let state = STATES[tags as usize % STATES.len()];
        let is_waiting = state == State::Waiting;
        let function = (function as usize).checked_sub(1);
        require(function.is_none_or(|it| it < matching.functions.len()), "a function is missing")?;
        let found = function.and_then(|number| matching.functions[number].as_ref());
        let mut frame = None;
        let kind = match tags as usize / STATES.len() {
            0 if is_waiting && detail > 0 => {
                let wait = found.and_then(|it| it.waits.get(detail as usize - 1)?.as_ref());
                let wait = wait.ok_or_else(|| damaged("a function has no such wait"))?;
                frame = wait.frame.as_ref();
                Kind::Frame { wait: wait.number }
            }
            0 => Kind::Frame { wait: 0 },
            1 => Kind::Native,
            2 => Kind::Listener { announces_destruction: detail != 0 },
            3 => {
                let task = WaitIndex::at(if is_waiting { detail as usize } else { 0 });
                Kind::Join { task: task.ok_or_else(|| damaged("a task is missing"))? }
            }
            _ => Kind::Select { winner: detail.checked_sub(1) },
        };
        let is_call = matches!(kind, Kind::Frame { .. } | Kind::Native);
        if is_waiting {
            let role = function.map(|number| matching.schema.functions[number].role);
            let is_listener = matches!(kind, Kind::Listener { .. });
            require(
                is_listener == (role == Some(FunctionRole::Awaiter)),
                "a wait has the wrong function",
            )?;
            require(
                !is_call || found.is_some_and(|it| it.inputs.is_some()),
                "a function has other parameters",
            )?;
        }
        let successor = found.map(|found| found.function);
        let size = WaitSize::of(successor);
        let is_join = matches!(kind, Kind::Join { .. });
        Ok(Self {
            key,
            kind,
            state,
            function,
            old_wait: detail as usize,
            size,
            admits_object: [false, true].map(|it| !is_waiting || can_wait(kind, successor, it)),
            may_be_task: is_waiting && is_call,
            is_plain: !is_join && state != State::Stopped(Ending::Failed),
            is_waiting_native: is_waiting && kind == Kind::Native,
            frame: frame.filter(|_| size.slots() > 0),
            is_lost: false,
        })
    }

    /// The form of a call or a listener that is lost, if the key is one of those.
    #[cold]
    fn lost(key: FormKey, matching: &Matching) -> Option<(Self, OldKind)> {
        let function = (key.function as usize).checked_sub(1)?;
        let old = matching.schema.functions.get(function)?;
        let was = match key.tags as usize / STATES.len() {
            _ if STATES[key.tags as usize % STATES.len()] != State::Waiting => return None,
            0 if key.detail as usize <= old.waits.len() => OldKind::Frame,
            1 => OldKind::Native,
            2 => OldKind::Listener,
            _ => return None,
        };
        let form = Self {
            key,
            kind: Kind::Native,
            state: State::Waiting,
            function: Some(function),
            old_wait: key.detail as usize,
            size: WaitSize::of(None),
            admits_object: [true; 2],
            may_be_task: was != OldKind::Listener,
            is_plain: true,
            is_waiting_native: false,
            frame: None,
            is_lost: true,
        };
        Some((form, was))
    }
}

/// Whether something that is waiting between calls can be like this.
fn can_wait(kind: Kind, function: Option<Linked<Function>>, has_object: bool) -> bool {
    match (kind, function) {
        (Kind::Frame { wait }, Some(function)) => {
            function.code().is_some()
                && (wait > 0 || function.is_latent())
                && function.is_method() == has_object
        }
        (Kind::Native, Some(function)) => function.is_latent() && function.native.is_some(),
        (Kind::Listener { .. }, Some(_)) => has_object,
        (Kind::Join { .. } | Kind::Select { .. }, None) => !has_object,
        _ => false,
    }
}

/// The child that each `select` was last given. Any other wait may have only one.
type LastArms = HashMap<WaitIndex, WaitIndex>;

/// Makes a wait of this form the next child of a parent, if that can have it.
#[inline(always)]
fn adopt(
    waits: &mut Waits,
    last_arms: &mut LastArms,
    parent: WaitIndex,
    (child, form): (WaitIndex, &Form<'_>),
) -> bool {
    let wait = &mut waits[parent];
    match (wait.kind, wait.state) {
        (Kind::Frame { wait: 1.. }, State::Waiting) => wait.child.replace(child).is_none(),
        (Kind::Select { .. }, state) if state != State::Free => {
            std::hint::cold_path();
            match last_arms.insert(parent, child) {
                Some(sibling) => waits[sibling].sibling = Some(child),
                None => wait.child = Some(child),
            }
            !matches!(form.kind, Kind::Select { .. })
                && (state == State::Waiting || form.state != State::Waiting)
        }
        _ => false,
    }
}

impl<'a> Decoder<'a> {
    /// Makes the waits, with zero in their slots and in no rings. Gives each with its form, and
    /// whether it may belong in a ring.
    pub(crate) fn wait_heads<const MIGRATES: bool>(
        &mut self,
        numbering: &Numbering,
        forms: &mut Forms<'a>,
    ) -> Result<Vec<(WaitIndex, u32, bool)>> {
        let generations = &numbering.generations[..];
        require(generations.len() < u32::MAX as usize, "a table is too long")?;
        let mut all = Vec::with_capacity(generations.len());
        let mut last_arms = LastArms::default();
        let mut joined = Vec::new();
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        for _ in 0..numbering.generations.iter().filter(|generation| **generation != 0).count() {
            let position = input.index(generations.len())?;
            let index = WaitIndex::at(position).filter(|_| generations[position] != 0);
            let index = index.ok_or_else(|| damaged("a wait is not in the table"))?;
            let parent = input.optional(generations.len())?.and_then(WaitIndex::at);
            let state = input.tag(STATES.len())?;
            let order = input.narrow()?;
            let key = FormKey::read(&mut input, state)?;
            let mut object =
                match Reference::read(&mut input, self.objects.len(), self.stale_objects)? {
                    Reference::Entry(object) => self.objects[object],
                    _ => None,
                };
            let (number, form) = if MIGRATES {
                self.form_in_migration(forms, index, key, &mut object)?
            } else {
                forms.find(key, self.matching)?
            };
            let fits_object = match object {
                None => form.admits_object[0],
                Some(object) => {
                    form.admits_object[1] && (object.is_valid() || form.state != State::Waiting)
                }
            };
            require(fits_object, OUT_OF_ORDER)?;
            // The parent has to be there already, so there can be no cycle.
            let fits_parent = match parent {
                None => form.may_be_task,
                Some(it) if MIGRATES && self.lost_waits.contains_key(&it) => {
                    it != index && self.machine.population.waits[it].child.replace(index).is_none()
                }
                Some(it) => {
                    adopt(&mut self.machine.population.waits, &mut last_arms, it, (index, form))
                }
            };
            require(fits_parent, OUT_OF_ORDER)?;
            let wait = self.machine.new_wait_at(index, form.state, form.size)?;
            let wait = wait.ok_or_else(|| damaged("a wait is listed twice"))?;
            wait.kind = form.kind;
            wait.object = object;
            wait.parent = parent;
            wait.order = order;
            if !form.is_plain {
                self.input.seek(input.position());
                self.finish_head(index, &mut joined)?;
                input.seek(self.input.position());
            }
            all.push((index, number, object.is_some() || !form.is_plain));
        }
        self.input.seek(input.position());
        let waits = &self.machine.population.waits;
        let can_be_joined = |task: &WaitIndex| {
            task.position() < waits.capacity()
                && waits.is_task(*task)
                && waits[*task].state == State::Waiting
        };
        require(joined.iter().all(can_be_joined), OUT_OF_ORDER).map(|()| all)
    }

    /// A wait's form or, if the scripts cannot go on with it, that of a stand-in.
    fn form_in_migration<'f>(
        &mut self,
        forms: &'f mut Forms<'a>,
        index: WaitIndex,
        key: FormKey,
        object: &mut Option<ObjectRef>,
    ) -> Result<(u32, &'f Form<'a>)> {
        let matching = self.matching;
        let outcome = forms.find(key, matching).map(|(number, _)| number);
        let Some((mut stand_in, was)) = Form::lost(key, matching) else {
            return outcome.map(|number| (number, forms.get(number)));
        };
        let found = stand_in.function.and_then(|number| matching.functions[number].as_ref());
        let has_function =
            found.is_some_and(|found| match (found.function.definition.owner, *object) {
                (Some(owner), Some(object)) => {
                    object.is_valid() && object.class().is_a(matching.image.class(owner))
                }
                (owner, _) => owner.is_none(),
            });
        if let Ok(number) = outcome
            && has_function
            && forms.get(number).admits_object[usize::from(object.is_some())]
        {
            return Ok((number, forms.get(number)));
        }
        let restarted = found.filter(|found| {
            has_function
                && was == OldKind::Frame
                && found.inputs.is_some()
                && found.function.is_latent()
                && found.function.code().is_some()
        });
        stand_in.size = WaitSize::of(restarted.map(|found| found.function));
        let has_lost_object = object.is_none()
            && stand_in
                .function
                .is_some_and(|number| matching.schema.functions[number].owner.is_some());
        *object = object.filter(|_| restarted.is_some_and(|found| found.function.is_method()));
        let function = stand_in.function.unwrap_or_default();
        self.lost_waits.insert(
            index,
            LostWait { function, was, can_restart: restarted.is_some(), has_lost_object },
        );
        Ok((forms.all.len() as u32, forms.all.push_mut(stand_in)))
    }

    #[cold]
    fn finish_head(&mut self, index: WaitIndex, joined: &mut Vec<WaitIndex>) -> Result<()> {
        let wait = &mut self.machine.population.waits[index];
        match (&mut wait.kind, wait.state) {
            (Kind::Join { task }, State::Waiting) => joined.push(*task),
            // The task of a join that has stopped may be gone.
            (Kind::Join { task }, _) => *task = index,
            _ => {}
        }
        if wait.state == State::Stopped(Ending::Failed) {
            let fault = self.fault()?;
            self.machine.population.waits.faults.insert(index, fault);
        }
        Ok(())
    }

    fn fault(&mut self) -> Result<Error> {
        let mut fault =
            Fault::new(FAULTS[self.input.index(FAULTS.len())?], self.input.text()?.to_owned());
        for _ in 0..self.input.count()? {
            let function = self.input.text()?.into();
            let location = self
                .input
                .list(|it| Ok(Location::new(it.text()?.into(), it.narrow()?, it.narrow()?)))?
                .pop();
            fault.push(StackEntry { function, location });
        }
        fault.omitted += self.input.narrow::<u32>()? as usize;
        Ok(fault.into())
    }
}
