//! A [`Task`] on its way between Rust and scripts. A script holds only the wait's number, since all
//! of its tasks are its own VM's. The host's copy also says which VM that is.

use bpvm_macros::ufunctions;
use bpvm_model::error::Result;
use bpvm_model::from_value::FromValue;
use bpvm_model::handle::VmId;
use bpvm_model::value::{TaskValue, Value};

use crate::exec::Machine;
use crate::exec::runtime::Runtime;
use crate::exec::waits::WaitId;
use crate::heap::WaitIndex;

impl FromValue for Task {
    fn from_value(value: &Value) -> Result<Self> {
        let TaskValue { id, vm } = value.to()?;
        Ok(Self { id: WaitId(id), vm })
    }
}

/// An event or a latent call that runs beside the code that started it. The default has ended.
/// To any VM but the one that it came from, it is a foreign handle and is not running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub(crate) id: WaitId,
    /// The default is of no VM.
    pub(crate) vm: Option<VmId>,
}

#[ufunctions(value)]
impl Task {
    #[inline(always)]
    pub(crate) fn of(vm: VmId, id: WaitId) -> Self {
        Self { id, vm: (id != WaitId::default()).then_some(vm) }
    }

    /// Its wait, unless that is another VM's than this one.
    #[inline(always)]
    pub(crate) fn id_in(self, vm: Option<VmId>) -> Result<WaitId> {
        TaskValue { id: self.id.0, vm: self.vm }.check_owner(vm)?;
        Ok(self.id)
    }

    #[inline(always)]
    pub(crate) fn find(self, machine: &Machine) -> Option<WaitIndex> {
        machine
            .population
            .waits
            .find_task(self.id)
            .filter(|_| self.vm.is_none_or(|vm| vm == machine.id))
    }

    /// Stops it at its wait, or at its next one if it is running, and runs its `defer` blocks.
    #[ufunction]
    pub fn cancel(self, runtime: &mut Runtime) -> Result<()> {
        runtime.machine.cancel_tasks(&[self])
    }

    /// Whether it has neither ended nor been cancelled.
    #[ufunction(pure)]
    #[inline]
    pub fn is_running(self, runtime: &Runtime) -> bool {
        self.find(&runtime.machine)
            .is_some_and(|index| runtime.machine.population.waits[index].is_pending())
    }
}

impl Machine {
    /// Cancels tasks together, so that none of them goes on because another has stopped.
    pub(crate) fn cancel_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        for task in tasks {
            task.id_in(Some(self.id))?;
        }
        let cancel_all = |machine: &mut Machine| {
            for task in tasks {
                if let Some(index) = task.find(machine) {
                    machine.cancel(index);
                }
            }
        };
        self.scope(|machine| machine.settle(cancel_all))
    }
}
