//! A client's transport that the test can listen in on, and speak through.

use std::sync::{Arc, Mutex};

use bpvm::net::{Delivery, Peer, Traffic, Transport, TransportEvent};

#[derive(Clone, Default)]
pub struct Tap {
    pub heard: Arc<Mutex<Vec<u8>>>,
    pub said: Arc<Mutex<Vec<Vec<u8>>>>,
    pub to_say: Arc<Mutex<Vec<Vec<u8>>>>,
    pub to_hear: Arc<Mutex<Vec<Vec<u8>>>>,
}

struct Tapped<T>(T, Tap);

impl Tap {
    pub fn around<T: Transport>(&self, transport: T) -> impl Transport + use<T> {
        Tapped(transport, self.clone())
    }

    pub fn say(&self, message: &[u8]) {
        self.to_say.lock().unwrap().push(message.to_vec());
    }

    pub fn has_heard(&self, text: &str) -> bool {
        self.heard.lock().unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }

    /// The last message that calls an event: its kind, actor, part, event, and the arguments after their length.
    pub fn last_call(&self) -> Vec<u8> {
        self.said.lock().unwrap().iter().rfind(|message| message[0] == 3).unwrap().clone()
    }
}

impl<T: Transport> Transport for Tapped<T> {
    fn receive(&mut self, seconds: f64, events: &mut Vec<TransportEvent>) {
        self.0.receive(seconds, events);
        for event in events.iter() {
            if let TransportEvent::Message(_, bytes) = event {
                self.1.heard.lock().unwrap().extend(bytes);
            }
        }
        events.extend(
            self.1
                .to_hear
                .lock()
                .unwrap()
                .drain(..)
                .map(|bytes| TransportEvent::Message(Peer(0), bytes)),
        );
    }

    fn send(&mut self, peer: Peer, delivery: Delivery, message: &[u8]) {
        self.1.said.lock().unwrap().push(message.to_vec());
        self.0.send(peer, delivery, message);
    }

    fn flush(&mut self) {
        for message in self.1.to_say.lock().unwrap().drain(..) {
            self.0.send(Peer(0), Delivery::Reliable, &message);
        }
        self.0.flush();
    }

    fn disconnect(&mut self, peer: Peer) {
        self.0.disconnect(peer);
    }

    fn traffic(&self, peer: Peer) -> Traffic {
        self.0.traffic(peer)
    }
}
