//! What the two targets for the network share.
//!
//! Random bytes would seldom get past the greeting. So an honest game is recorded first, and an input is a list of turns, each of
//! which sends new bytes, or sends a recorded message with some bytes changed, or lets a frame pass.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use bpvm::net::{
    Delivery, Link, Multiplayer, Peer, ServerOptions, Traffic, Transport, TransportEvent,
};
use bpvm::{Gameplay, Vm};

const SCRIPT: &str = include_str!("network.bp");
const FRAME: f64 = 1.0 / 30.0;

/// A transport with one connection, whose other end is whoever has a clone.
#[derive(Clone)]
struct Mailbox {
    arriving: Arc<Mutex<Vec<TransportEvent>>>,
    sent: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Mailbox {
    fn new() -> Self {
        Self {
            arriving: Arc::new(Mutex::new(vec![TransportEvent::Connected(Peer(0))])),
            sent: Arc::default(),
        }
    }

    fn post(&self, message: Vec<u8>) {
        self.arriving.lock().unwrap().push(TransportEvent::Message(Peer(0), message));
    }
}

impl Transport for Mailbox {
    fn receive(&mut self, _: f64, events: &mut Vec<TransportEvent>) {
        events.append(&mut self.arriving.lock().unwrap());
    }

    fn send(&mut self, _: Peer, _: Delivery, message: &[u8]) {
        self.sent.lock().unwrap().push(message.to_vec());
    }

    fn flush(&mut self) {}

    fn disconnect(&mut self, _: Peer) {}

    fn traffic(&self, _: Peer) -> Traffic {
        Traffic::default()
    }
}

/// Which end is fed.
#[derive(Clone, Copy)]
pub enum Side {
    Server,
    Client,
}

impl Side {
    fn open(self, vm: &mut Vm) -> Mailbox {
        let mailbox = Mailbox::new();
        match self {
            Self::Server => vm
                .open_level("Yard")
                .and_then(|()| vm.listen(mailbox.clone(), ServerOptions::default()))
                .unwrap(),
            Self::Client => vm.connect(mailbox.clone(), "Stranger").unwrap(),
        }
        mailbox
    }
}

struct Recording {
    /// A world in which nothing has happened, so that the actors get the same ids each time.
    untouched: Vec<u8>,
    /// What each side has been sent.
    messages: [Vec<Vec<u8>>; 2],
}

static RECORDING: LazyLock<Recording> = LazyLock::new(|| {
    let mut vms = [(); 2].map(|()| crate::vm_with(SCRIPT).into_inner());
    let untouched = vms[0].snapshot().and_then(|snapshot| snapshot.to_bytes()).unwrap();
    let mailboxes = [Side::Server.open(&mut vms[0]), Side::Client.open(&mut vms[1])];
    let mut messages = [Vec::new(), Vec::new()];
    for frame in 0..9 {
        if frame == 7 {
            vms[0].open_level("Yard").unwrap();
        }
        for from in [1, 0] {
            vms[from].tick(FRAME).unwrap();
            for message in mailboxes[from].sent.lock().unwrap().drain(..) {
                messages[1 - from].push(message.clone());
                mailboxes[1 - from].post(message);
            }
        }
    }
    assert!(vms[1].local_player().is_some());
    Recording { untouched, messages }
});

/// The first byte says whether the turns are messages, or packets that go through a [`Link`] first.
pub fn feed(side: Side, input: &[u8]) {
    thread_local!(static VM: (RefCell<Vm>, bpvm::Snapshot) = (crate::vm_with(SCRIPT), bpvm::Snapshot::from_bytes(&RECORDING.untouched).unwrap()));
    VM.with(|(vm, untouched)| {
        let vm = &mut *vm.borrow_mut();
        vm.restore(untouched).unwrap();
        let mailbox = side.open(vm);
        let honest = &RECORDING.messages[side as usize];
        let mut bytes = input.iter().copied();
        let mut link = bytes.next().is_some_and(|first| first % 4 == 0).then(|| Link::new(1 << 16));
        mailbox.post(honest[0].clone());
        play(vm);
        while let Some(turn) = bytes.next() {
            let message = match turn {
                0 => None,
                1..128 => Some(bytes.by_ref().take(turn.into()).collect()),
                _ => Some(changed(honest[usize::from(turn) % honest.len()].clone(), &mut bytes)),
            };
            match (message, &mut link) {
                (Some(packet), Some(link)) => {
                    link.receive(&packet, packet.len(), |message| mailbox.post(message))
                }
                (Some(message), None) => mailbox.post(message),
                (None, link) => {
                    if let Some(link) = link {
                        link.send(Delivery::Reliable, &honest[0]);
                        link.advance(Duration::from_millis(100));
                        link.flush(<[u8]>::len);
                    }
                    play(vm);
                }
            }
        }
        play(vm);
        assert!(vm.disconnect().err().is_none_or(|error| error.fault().is_some()));
    });
}

fn changed(mut message: Vec<u8>, bytes: &mut impl Iterator<Item = u8>) -> Vec<u8> {
    for _ in 0..bytes.next().unwrap_or(0) % 4 {
        let [Some(high), Some(low), Some(value)] = [(); 3].map(|()| bytes.next()) else { break };
        let position = usize::from(u16::from_be_bytes([high, low])) % message.len();
        message[position] = value;
    }
    message
}

/// Only a script's own limit fault may end a frame.
fn play(vm: &mut Vm) {
    if let Err(error) = vm.tick(FRAME) {
        assert!(error.fault().is_some(), "{error}");
    }
}
