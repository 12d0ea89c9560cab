//! Where a remote event that is called on the server runs.
//!
//! Its arguments are encoded once, at the call. It is sent with the next pass, after its actor's changes.

use std::cell::RefCell;

use bpvm::replication::{Output, RemoteCall};
use bpvm::stable::{FunctionFlags, Obj, Result, Runtime};
use bpvm_stdlib::gameplay::bridge;

use super::Server;
use super::players::Players;
use crate::end::End;
use crate::protocol::Call;

pub struct QueuedCall {
    pub call: Call,
    pub is_reliable: bool,
    /// Of those, the ones with a copy get it.
    pub recipients: Players,
    /// The actors in its arguments.
    pub mentions: Vec<u64>,
}

pub fn route(runtime: &mut Runtime, call: &RemoteCall<'_>) -> Result<bool> {
    let flags = call.function.definition.flags;
    if flags.contains(FunctionFlags::SERVER) {
        return Ok(true);
    }
    Server::with(runtime, |runtime, server| {
        if flags.contains(FunctionFlags::MULTICAST) {
            return server.queue(runtime, call, server.audience.everyone).map(|_| true);
        }
        let owner = bridge::actor_of(runtime, call.object)
            .and_then(|actor| bridge::owning_player(runtime, actor));
        let Some(player) = owner.filter(|player| {
            bridge::role_seen_by(runtime).is_ok_and(|role| role.remote_players.contains(player))
        }) else {
            return Ok(true);
        };
        let mut recipients = Players::default();
        recipients.set(player, server.audience.everyone.has(player));
        if !server.queue(runtime, call, recipients)? {
            let name = runtime.name_of(call.object)?;
            runtime.warn(&format!(
                "`{}` is dropped: {name} does not replicate, so its owner's client has no copy",
                call.function.name
            ));
        }
        Ok(false)
    })
}

impl Server {
    /// Gives `false` if there are recipients, but the object has no copies.
    fn queue(
        &mut self,
        runtime: &mut Runtime,
        call: &RemoteCall<'_>,
        recipients: Players,
    ) -> Result<bool> {
        if recipients == Players::default() {
            return Ok(true);
        }
        self.replicas.admit(runtime, &self.wire)?;
        let find = || {
            let target = self.replicas.ids.get(call.object)?;
            let events = &self.replicas.get(target.actor)?.part(target.part)?.class.events;
            Some((target, events.iter().position(|event| event.function == call.function.id)?))
        };
        let Some((target, event)) = find() else { return Ok(false) };
        let mentions = RefCell::new(Vec::new());
        let identify = |_: &mut Runtime, object: Obj| {
            self.replicas.ids.get(object).inspect(|id| mentions.borrow_mut().push(id.actor))
        };
        let mut arguments = Output::default();
        self.wire.write_arguments(runtime, call, &identify, &mut arguments)?;
        // The queue is outside the script heap, so it is paid for in steps and counted as memory.
        let bytes = size_of::<QueuedCall>() + arguments.0.len();
        runtime.charge_steps(bytes / 8)?;
        self.queued_bytes += bytes;
        runtime.check_allocation(self.queued_bytes)?;
        let is_reliable = !call.function.definition.flags.contains(FunctionFlags::UNRELIABLE);
        self.replicas.hurry(target.actor, is_reliable);
        self.calls.push(QueuedCall {
            call: Call { target, event, arguments: arguments.0 },
            is_reliable,
            recipients,
            mentions: mentions.into_inner(),
        });
        Ok(true)
    }
}
