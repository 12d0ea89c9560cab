//! Multiplayer, as a host and as a stranger see it. What scripts see is in `tests/scripts/network`.

mod bandwidth;
mod hosting;
mod natives;
#[path = "../common/party.rs"]
mod party;
mod random_games;
mod strangers;
mod tap;
mod transports;

use bpvm::net::{Conditions, Multiplayer, NetworkEvent, ServerOptions};
use bpvm::{Gameplay, Value, Vm};
use party::{End, Party};

fn end(source: &str) -> End {
    End::new(|builder| builder.with_stdlib().build(), "game.bp", source)
}

/// A server on a perfect network, whose clients have joined. `Begin` has run on it, if there is one.
fn party(source: &str, options: ServerOptions, clients: usize) -> Party {
    let mut party = Party::new(end(source), options, Conditions::default(), 0);
    if party.server.vm.find_function("Begin").is_ok() {
        party.call("Begin");
    }
    for _ in 0..clients {
        party.admit(end(source));
    }
    party
}

fn ask(vm: &mut Vm, line: &str) -> Value {
    let answer = vm.call_by_name(None, line).unwrap_or_else(|error| panic!("{line}: {error}"));
    answer.result().unwrap_or(Value::Bool(true))
}

/// The reasons for which connections have ended.
fn reasons(vm: &mut Vm) -> Vec<String> {
    let reason = |event| match event {
        NetworkEvent::Left { reason, .. }
        | NetworkEvent::Refused { reason }
        | NetworkEvent::Disconnected { reason } => Some(reason),
        _ => None,
    };
    vm.take_network_events().into_iter().filter_map(reason).collect()
}

#[track_caller]
fn assert_one_reason(vm: &mut Vm, words: &str) {
    let reasons = reasons(vm);
    assert!(
        matches!(&reasons[..], [reason] if reason.contains(words)),
        "{reasons:?} is not just {words:?}"
    );
}

impl Party {
    fn run(&mut self, frames: usize) {
        for _ in 0..frames {
            self.tick().unwrap();
        }
    }

    fn admit(&mut self, client: End) {
        self.invite(client);
        self.settle_in();
    }

    fn settle_in(&mut self) {
        while self.is_anyone_joining() {
            assert!(self.server.vm.frame_count().unwrap() < 100_000);
            self.run(1);
        }
        self.run(2);
    }

    fn call(&mut self, line: &str) -> Value {
        ask(&mut self.server.vm, line)
    }

    fn call_client(&mut self, index: usize, line: &str) -> Value {
        ask(&mut self.clients[index].vm, line)
    }

    #[track_caller]
    fn assert_no_faults(&mut self) {
        for end in self.ends() {
            let faults: Vec<_> = end.take_faults().iter().map(ToString::to_string).collect();
            assert!(faults.is_empty(), "{}", faults.join("\n"));
        }
    }
}
