//! Random games on random networks. `random_game.bp` asserts the promises as it goes, and once all is quiet each client must equal the server.
//!
//! `NETWORK_SEEDS=0..2000 cargo test --release --test network random_games` runs more of them.

use bpvm::net::{Multiplayer, ServerOptions};
use bpvm::{Gameplay, Random, Tier};

use crate::party::{End, Party, conditions};

const GAME: &str = include_str!("random_game.bp");

#[test]
fn every_promise_holds() {
    let seeds = std::env::var("NETWORK_SEEDS").unwrap_or("0..7".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut compared = 0;
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        compared += play(seed);
    }
    assert!(compared > 0);
}

/// Gives how many clients have been compared with the server.
fn play(seed: u64) -> usize {
    let mut random = Random::new(seed);
    let end = |tier, seed| {
        End::new(
            |builder| builder.with_stdlib().tier(tier).seed(seed).build(),
            "random_game.bp",
            GAME,
        )
    };
    let mut options = ServerOptions::default();
    options.sent_bytes_per_second = [3000, 1 << 20, 1 << 20][random.up_to(2) as usize];
    let network =
        conditions(random.up_to(150), random.up_to(100), [0.4, 0.1, 0.0][seed as usize % 3]);
    let mut party =
        Party::new(end([Tier::Jit, Tier::Interp][seed as usize % 2], seed), options, network, seed);
    party.server.vm.open_level("Field").unwrap();
    let mut sent_away = Vec::new();
    for frame in 0..900 {
        let chosen = random.up_to(party.clients.len().max(1) as u64 - 1) as usize;
        match random.up_to(599) {
            _ if frame < 2 => party.invite(end(Tier::Interp, frame)),
            0..3 => party.invite(end(Tier::Interp, frame)),
            3 => {
                party.clients[chosen].vm.disconnect().unwrap();
                sent_away.push(chosen);
            }
            4 if let Some(player) = party.clients[chosen]
                .vm
                .local_player()
                .filter(|_| !sent_away.contains(&chosen)) =>
            {
                party.server.vm.kick(player, "by chance").unwrap();
                sent_away.push(chosen);
            }
            5 => party.server.vm.open_level("Field").unwrap(),
            6 => _ = party.server.vm.reload_source("random_game.bp", GAME).unwrap(),
            7 => _ = party.clients[chosen].vm.reload_source("random_game.bp", GAME).unwrap(),
            8..14 => {
                for end in party.ends() {
                    end.vm.collect_garbage();
                }
            }
            _ => {}
        }
        party.run(1);
        party.assert_no_faults();
    }
    party.call("Calm");
    party.settle_in();
    // Long enough for one whose farewell was lost to time out.
    party.run(60 * 13);
    party.assert_no_faults();

    let staying: Vec<_> =
        (0..party.clients.len()).filter(|index| !sent_away.contains(index)).collect();
    for &index in &staying {
        let client = &mut party.clients[index];
        let player = client
            .vm
            .local_player()
            .unwrap_or_else(|| panic!("{:?}", crate::reasons(&mut client.vm)));
        assert_eq!(client.take_lines(), [""; 0]);
        let [there, here] = [
            party.call(&format!("Describe {player}")),
            party.call_client(index, &format!("Describe {player}")),
        ]
        .map(|it| it.to::<String>().unwrap());
        assert!(there == here, "the server has\n{there}\nand the client\n{here}");
    }
    assert_eq!(party.server.vm.connection_count(), staying.len());
    staying.len()
}
