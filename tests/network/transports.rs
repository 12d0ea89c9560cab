//! Real UDP on loopback, and packets that `renet2` itself would not survive.

use std::time::{Duration, Instant};

use bpvm::Gameplay;
use bpvm::net::{Delivery, Key, Link, Multiplayer, ServerOptions, Udp};

use crate::end;

#[test]
fn only_a_client_with_the_key_gets_in() {
    let key = Key::from_secret(b"a secret");
    let socket = Udp::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.address();
    assert!(Udp::bind(address).is_err());
    let mut server = end("").vm;
    server.listen(socket.serve(Some(key)), ServerOptions::default()).unwrap();
    let mut clients = [None, Some(Key::random()), Some(key)].map(|key| {
        let mut client = end("").vm;
        client.connect(Udp::connect(address, key).unwrap(), "Ada").unwrap();
        client
    });
    let began = Instant::now();
    let mut frames_after = 0;
    while frames_after < 20 {
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
        for vm in clients.iter_mut().chain([&mut server]) {
            vm.tick(0.001).unwrap();
        }
        frames_after += usize::from(clients[2].local_player().is_some());
    }
    assert_eq!(clients.each_ref().map(|client| client.local_player()), [None, None, Some(0)]);
    assert_eq!(server.connection_count(), 1);
}

#[test]
fn a_slice_past_the_last_ends_the_link_and_not_the_process() {
    let mut link = Link::new(1000);
    let packet = [&[2, 0, 0, 0, 9, 2, 0x44, 0xB0][..], &[0; 1200]].concat();
    link.receive(&packet, packet.len(), |_| panic!());
    assert_eq!(link.failure(), Some("a packet was malformed"));
}

#[test]
fn a_message_that_is_too_long_ends_the_link() {
    let [mut sender, mut receiver] = [Link::new(1000), Link::new(1000)];
    sender.send(Delivery::Reliable, &[0; 1001]);
    sender.flush(|packet| {
        receiver.receive(packet, packet.len(), |_| panic!());
        0
    });
    assert_eq!(receiver.failure(), Some("a message was too long"));
}

#[test]
fn packets_in_the_worst_order_lose_nothing() {
    let [mut sender, mut receiver] = [Link::new(1 << 20), Link::new(1 << 20)];
    let message: Vec<_> = (0..400_000).map(|index| (index % 251) as u8).collect();
    sender.send(Delivery::Reliable, &message);
    let mut arrived = Vec::new();
    for round in 0..100 {
        let mut packets = Vec::new();
        for _ in 0..8 {
            sender.flush(|packet| {
                packets.push(packet.to_vec());
                0
            });
        }
        // Every other one, from the last to the first, makes a range to acknowledge for each.
        for packet in packets.iter().rev().step_by(if round == 0 { 2 } else { 1 }) {
            receiver.receive(packet, 0, |message| arrived.push(message));
        }
        receiver.flush(|packet| {
            sender.receive(packet, 0, |_| panic!());
            0
        });
        sender.advance(Duration::from_millis(200));
        receiver.advance(Duration::from_millis(200));
    }
    assert_eq!(receiver.failure(), None);
    assert!(arrived == [message]);
}
