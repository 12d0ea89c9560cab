//! Restoring a snapshot into scripts that have changed since.
//!
//! This is the first of two steps. It reads whatever still fits, the old default objects included, and cancels the waits
//! that cannot go on. The second is an ordinary reload of the same scripts, which brings in the new defaults and components.
//! The old code is not there, so nothing that is lost runs its `EndPlay` or its `defer` blocks.

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::Obj;
use foldhash::HashMap;

use super::codec::{
    ClassShape, LostWait, Matching, Mismatch, MismatchKind, Mismatches, Policy, Schema,
    WAIT_IS_LOST,
};
use super::restore::replace_population;
use super::snapshot::{Snapshot, Snapshots};
use crate::exec::{Machine, Task};
use crate::heap::WaitIndex;
use crate::image::{LinkedClass, Treatment};

const POLICY: Policy = Policy { must_fit: false, ..Policy::EVERYTHING };

/// What reading has found not to fit.
#[derive(Default)]
pub(super) struct Misfits {
    pub mismatches: Mismatches,
    pub orphans: Vec<Obj>,
    pub lost_waits: HashMap<WaitIndex, LostWait>,
}

/// What a snapshot of other scripts has lost.
pub struct Losses {
    /// The reports.
    pub mismatches: Vec<Mismatch>,
    /// The parts of objects that are gone, and the components that their owners no longer have. They have yet to be destroyed.
    pub orphans: Vec<Obj>,
    /// The tasks that were cancelled.
    pub cancelled: Vec<Task>,
}

/// Whether the objects of an old class can be of this one. A script's class cannot move to another Rust class, which a
/// snapshot tells only by the class that the first stored field is of.
pub(super) fn can_succeed(old: &ClassShape, class: &LinkedClass) -> bool {
    let stored = class
        .memory
        .unreflected
        .iter()
        .find(|field| matches!(field.treatment, Treatment::Stored(..)));
    let [before, after] = [old.stored.first(), stored.map(|field| &field.name)]
        .map(|name| name.and_then(|it| it.split('.').next()));
    class.definition.is_concrete() && (class.definition.info.is_native || before == after)
}

impl Snapshots {
    /// No call may be under way. After an error the VM is as it was.
    pub fn restore_loosely(
        &mut self,
        machine: &mut Machine,
        Snapshot(snapshot): &Snapshot,
    ) -> Result<Losses> {
        machine.finish_collection();
        let constants = self.cache(machine).constants(machine);
        let matching = Matching::new(machine, snapshot.schema.clone(), POLICY);
        // What is reported costs steps, which are no script's.
        let limits = machine.budget.limits();
        machine.set_limits(crate::exec::Limits { steps: u64::MAX, ..limits });
        let outcome = replace_population::<true>(machine, snapshot, &matching, constants);
        machine.set_limits(limits);
        let Misfits { mut mismatches, orphans, lost_waits } = outcome?;
        // The patch may have mended them.
        machine.shares.stopped.clear();
        let cancelled = cancel_lost_waits(machine, &snapshot.schema, &lost_waits, &mut mismatches);
        Ok(Losses { mismatches: mismatches.finish(), orphans, cancelled })
    }
}

/// Each goes with its task, unless it can be called again in its awaiter.
fn cancel_lost_waits(
    machine: &mut Machine,
    schema: &Schema,
    lost: &HashMap<WaitIndex, LostWait>,
    mismatches: &mut Mismatches,
) -> Vec<Task> {
    let name = |machine: &Machine, index: WaitIndex| match lost.get(&index) {
        Some(wait) => {
            let function = &schema.functions[wait.function];
            let owner =
                function.owner.map(|owner| format!("{:.150}.", schema.classes[owner].label.name));
            format!("{}{:.150}", owner.unwrap_or_default(), function.label.name)
        }
        None => machine.population.waits[index]
            .function()
            .map(|it| it.name.to_string())
            .unwrap_or_default(),
    };
    let mut tasks = Vec::new();
    let mut stopped = Vec::new();
    // From each task downwards, as far as the outermost waits that are lost.
    let waits = &machine.population.waits;
    let mut open: Vec<_> = waits
        .indices()
        .filter(|index| !lost.is_empty() && waits[*index].parent.is_none())
        .map(|task| (task, task))
        .collect();
    open.reverse();
    while let Some((index, task)) = open.pop() {
        let Some(wait) = lost.get(&index) else {
            open.extend(machine.population.waits.children(index).map(|child| (child, task)));
            continue;
        };
        let is_replaced = task != index
            && wait.can_restart
            && machine.limited(|it| it.replace_with_fresh_call(index)).is_ok();
        let end = match is_replaced {
            true => " and called again".to_owned(),
            false if task != index => format!(", with `{}`", name(machine, task)),
            false => String::new(),
        };
        // An object's own waits go with it unremarked, as in a reload.
        if task != index || !wait.has_lost_object {
            mismatches.add(
                MismatchKind::Wait,
                name(machine, index),
                format_args!("{WAIT_IS_LOST}{end}"),
            );
        }
        stopped.push(if is_replaced { index } else { task });
        tasks.extend(
            (!is_replaced).then(|| Task::of(machine.id, machine.population.waits.id(task))),
        );
    }
    // The objects do not have their new properties yet. With a limit fault given, no script runs, and that is also the only error.
    let limit = error!(FaultKind::Interrupted, "the scripts have changed");
    _ = machine.scope(|machine| {
        _ = machine.settle_after(Some(limit), |machine| {
            for index in stopped {
                machine.cancel(index);
            }
        });
        Ok(())
    });
    tasks
}
