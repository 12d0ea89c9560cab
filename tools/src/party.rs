//! The clients of `bp run --clients` and of a `@Clients` test.
//!
//! Each is a VM of its own in this process, on a simulated network. Their frames follow the server's, one for one.

use bpvm::__tooling::Edit;
use bpvm::net::{Conditions, Multiplayer, NetworkEvent, ServerOptions, SimulatedNetwork};
use bpvm::{Result, Runtime, Vm};

use crate::game::{Host, Lender};

pub const SERVER_PREFIX: &str = "[server] ";

/// What the lines of a client begin with. They are numbered from 1.
pub fn client_prefix(number: usize) -> String {
    format!("[client {number}] ")
}

pub struct Party {
    network: SimulatedNetwork,
    guests: Vec<Guest>,
    /// How many have begun to connect.
    called: usize,
}

struct Guest {
    vm: Vm,
    lender: Lender,
}

impl Party {
    /// Makes a world the server of these clients.
    pub fn gather(
        server: &mut Runtime,
        clients: Vec<Vm>,
        host: &Host,
        conditions: Conditions,
        seed: u64,
    ) -> Result<Self> {
        let network = SimulatedNetwork::new(conditions, seed);
        server.listen(network.server(), ServerOptions::default())?;
        let guests =
            clients.into_iter().map(|vm| Guest { vm, lender: (host.new_world)() }).collect();
        Ok(Self { network, guests, called: 0 })
    }

    /// Runs a frame on each client. An error comes with its client's number.
    pub fn run_frame(&mut self, host: &Host, seconds: f64) -> Result<(), (usize, bpvm::Error)> {
        // One at a time, so that they join in order whatever is lost.
        let is_joining =
            |guest: &Guest| guest.vm.connection_count() > 0 && guest.vm.local_player().is_none();
        if !self.guests[..self.called].last().is_some_and(is_joining)
            && let Some(guest) = self.guests.get_mut(self.called)
        {
            self.called += 1;
            let name = format!("Player{}", self.called);
            self.network
                .client()
                .and_then(|transport| guest.vm.connect(transport, &name))
                .map_err(|error| (self.called, error))?;
        }
        for (number, Guest { vm, lender }) in (1..).zip(&mut self.guests[..self.called]) {
            let mut outcome = Ok(());
            lender(&mut |contexts| {
                outcome = vm.with_contexts(contexts, |runtime| (host.frame)(runtime, seconds))
            });
            outcome.map_err(|error| (number, error))?;
        }
        Ok(())
    }

    /// Why clients have been disconnected since this was last asked, each with its number.
    pub fn take_farewells(&mut self) -> Vec<(usize, NetworkEvent)> {
        let guests = (1..).zip(&mut self.guests);
        let events = guests.flat_map(|(number, guest)| {
            guest.vm.take_network_events().into_iter().map(move |event| (number, event))
        });
        events.filter(|(_, event)| matches!(event, NetworkEvent::Disconnected { .. })).collect()
    }

    /// Reloads each client with an edit that the server has taken.
    pub fn apply(&mut self, edit: &Edit) {
        for Guest { vm, lender } in &mut self.guests {
            lender(&mut |contexts| _ = vm.lending(contexts).apply(edit));
        }
    }
}
