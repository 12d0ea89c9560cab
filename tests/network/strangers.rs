//! What a client cannot do, whatever it sends.

use bpvm::net::{Multiplayer, ServerOptions};
use bpvm::{FaultKind, Value};

use crate::party::Party;
use crate::tap::Tap;
use crate::{assert_one_reason, end, party, reasons};

const GAME: &str = r#"
enum Stance { Stand, Duck }
blueprint Hero : Pawn {
    default Replicates = true;
    @Replicated var Pokes = 0;
    @Replicated(To: Owner) var Password = "";
    @Replicated(To: Others) var Label = "";
    var Diary = "";
    @Server event Poke() { Pokes += 1; }
    @Server event Aim(At: float, How: Stance) { Print("aim {At} {How}"); }
    @Server event Take(What: Actor) { Print("take {What}"); }
    @Server event Say(Text: string) {}
    @Server event Think(Passes: int) { for Pass in 0..Passes {} }
    @Client event Tell(Text: string) { Print("told"); }
    @Multicast event Shout() { Print("shout"); }
}
blueprint Vault : Actor {
    default Replicates = true;
    default NetCullDistance = 5.0;
    @Replicated var Code = "";
    @Multicast event Ring(Text: string) {}
}
blueprint Rules : GameMode { default PawnClass = Hero; }
function Filler(Letters: int) -> string { var Text = ""; for Count in 0..Letters { Text += "a"; } return Text; }
function Begin() { spawn Rules(); }
function Of(Player: int) -> Hero { return GetPlayerPawn(Player) as Hero; }
function Own() -> Hero { return GetLocalPlayer().GetPawn() as Hero; }
function Poke(Times: int) { for Time in 0..Times { Own().Poke(); } }
function Aim() { Own().Aim(1.0, Stance.Duck); }
function Take() { Own().Take(Own()); }
function Say(Letters: int) { Own().Say(Filler(Letters)); }
function Think(Passes: int) { Own().Think(Passes); }
function Pokes(Player: int) -> int { return Of(Player).Pokes; }
function Hide() {
    Of(1).Password = "swordfish";
    Of(1).Tell("between us");
    Of(0).Label = "kick me";
    Of(0).Diary = "dear diary";
    Of(0).Password = "my own";
    Of(1).Location.X = 100.0;
    spawn Vault(Location: Vector(X: 100.0), Code: "sesame").Ring("alarm");
}
function Spam() { for Time in 0..100 { Of(0).Tell(Filler(1000)); } }
"#;

/// Two clients, both tapped.
fn table(options: ServerOptions) -> (Party, [Tap; 2]) {
    let mut party = party(GAME, options, 0);
    let taps = [Tap::default(), Tap::default()];
    for tap in &taps {
        let mut client = end(GAME);
        client.vm.connect(tap.around(party.network.client().unwrap()), "Someone").unwrap();
        party.clients.push(client);
        party.settle_in();
    }
    (party, taps)
}

fn call_made_by(party: &mut Party, taps: &[Tap], client: usize, line: &str) -> Vec<u8> {
    party.call_client(client, line);
    party.run(3);
    party.server.take_lines();
    taps[client].last_call()
}

#[track_caller]
fn assert_first_is_cut_off(party: &mut Party, words: &str) {
    party.run(60);
    assert_one_reason(&mut party.server.vm, words);
    assert_one_reason(&mut party.clients[0].vm, words);
    assert_eq!(party.server.vm.connection_count(), 1);
    party.call_client(1, "Poke 2");
    party.run(3);
    assert_eq!(party.call("Pokes 1"), Value::Int(2));
}

#[test]
fn a_call_on_anothers_actor_is_dropped_with_no_penalty() {
    let (mut party, taps) = table(ServerOptions::default());
    let others = call_made_by(&mut party, &taps, 1, "Poke 1");
    taps[0].say(&others);
    taps[0].say(&[3, 127, 0, 0, 0]);
    party.run(5);
    assert_eq!(party.call("Pokes 1"), Value::Int(1));
    assert!(reasons(&mut party.server.vm).is_empty());
    // The same bytes count when they come from the owner.
    taps[1].say(&others);
    party.run(5);
    assert_eq!(party.call("Pokes 1"), Value::Int(2));
}

#[test]
fn only_server_events_with_proper_arguments_run() {
    type Forgery = fn(&mut Vec<u8>);
    let forgeries: [(&str, &str, Forgery); 9] = [
        ("Say 0", "no `@Server` event", |call| call[3] = 5),
        ("Poke 1", "no `@Server` event", |call| call[3] = 6),
        ("Poke 1", "no `@Server` event", |call| call[3] = 100),
        ("Aim", "not finite", |call| call[5..13].copy_from_slice(&f64::NAN.to_le_bytes())),
        ("Aim", "malformed", |call| call[13] = 18),
        ("Aim", "malformed", |call| call[3] = 0),
        ("Say 1", "UTF-8", |call| call[6] = 0xFF),
        ("Poke 1", "malformed", |call| call.push(0)),
        ("Poke 1", "malformed", |call| call[0] = 4),
    ];
    for (line, words, forge) in forgeries {
        let (mut party, taps) = table(ServerOptions::default());
        let mut call = call_made_by(&mut party, &taps, 0, line);
        forge(&mut call);
        taps[0].say(&call);
        assert_first_is_cut_off(&mut party, words);
        assert_eq!(party.server.take_lines(), [""; 0]);
        party.assert_no_faults();
    }
}

#[test]
fn a_reference_to_what_the_client_has_no_copy_of_is_none() {
    let (mut party, taps) = table(ServerOptions::default());
    party.call("Hide");
    party.run(30);
    let mut call = call_made_by(&mut party, &taps, 0, "Take");
    for id in 2..20 {
        call[5] = id;
        taps[0].say(&call);
    }
    party.run(5);
    let mut taken = party.server.take_lines();
    taken.retain(|line| line != "take none");
    taken.sort();
    let copies =
        ["GameState_0", "Hero_0", "Hero_1", "PlayerController_0", "PlayerState_0", "PlayerState_1"];
    assert_eq!(taken, copies.map(|name| format!("take {name}")));
}

#[test]
fn what_a_client_may_not_see_never_leaves_the_server() {
    let (mut party, taps) = table(ServerOptions::default());
    party.run(30);
    party.call("Hide");
    party.run(60);
    for secret in ["swordfish", "between us", "kick me", "sesame", "alarm"] {
        assert!(!taps[0].has_heard(secret) && taps[1].has_heard(secret), "{secret}");
    }
    assert!(taps[0].has_heard("my own") && !taps[1].has_heard("my own"));
    assert!(taps.iter().all(|tap| !tap.has_heard("dear diary")));
}

#[test]
fn a_flood_of_events_bytes_or_steps_is_cut_off() {
    for (line, words) in [
        ("Poke 300", "too many events"),
        ("Say 20000", "too many bytes"),
        ("Think 1000000", "too many steps"),
    ] {
        let mut options = ServerOptions::default();
        options.client_steps_per_second = 1_000_000;
        let (mut party, _) = table(options);
        party.call_client(0, line);
        party.run(120);
        assert!(reasons(&mut party.server.vm).is_empty(), "once is within the limits");
        while party.server.vm.network_statistics().connections.len() == 2 {
            party.call_client(0, line);
            party.run(2);
        }
        assert_first_is_cut_off(&mut party, words);
        assert!(
            party
                .server
                .take_faults()
                .iter()
                .all(|fault| fault.kind() == FaultKind::BudgetExceeded)
        );
    }
}

#[test]
fn a_client_that_takes_nothing_is_cut_off_by_its_backlog() {
    let mut options = ServerOptions::default();
    options.max_backlog = 500_000;
    let (mut party, _) = table(options);
    let mut silent = party.clients.remove(0);
    for _ in 0..6 {
        party.call("Spam");
        party.run(1);
    }
    assert_one_reason(&mut party.server.vm, "backlog");
    party.run(200);
    bpvm::Gameplay::tick(&mut *silent.vm, 0.01).unwrap();
    assert_one_reason(&mut silent.vm, "backlog");
    assert_eq!(party.server.vm.connection_count(), 1);
}

#[test]
fn a_malformed_message_from_the_server_disconnects_the_client() {
    let (mut party, taps) = table(ServerOptions::default());
    taps[0].to_hear.lock().unwrap().push(vec![4, 1, 1, 255, 0]);
    assert_first_is_cut_off(&mut party, "malformed");
    party.assert_no_faults();
}
