//! How many bytes things take, and who gets them when there are too few.

use bpvm::net::{Multiplayer, ServerOptions};
use bpvm::{FaultKind, Value};

use crate::party;
use crate::party::{Party, conditions};

const GAME: &str = r#"
blueprint Ledger : Actor {
    default Replicates = true;
    @Replicated var Numbers: Array<int>;
    @Replicated var Prices: Map<string, float>;
}
blueprint Mover : Actor {
    default Replicates = true;
    default ReplicatesMovement = true;
    @Replicated(Notify: OnAge) var Age = 0;
    var Ages = false;
    var Updates = 0;
    function OnAge() { Updates += 1; }
    override event Tick(DeltaSeconds: float) {
        if !HasAuthority() { return; }
        if Ages { Age += 1; } else { Location += Vector(3.0, 0.5, -4.0) * DeltaSeconds; LookAt(Vector()); }
    }
}
function Book() -> Ledger { return GetActorsOfClass(Ledger)[0]; }
function Fill(Count: int) {
    let New = spawn Ledger();
    for Index in 0..Count { New.Numbers.Add(Index * 7919 % 100003); }
    for Index in 0..Count / 10 { New.Prices["item {Index}"] = Index; }
}
function Change() { Book().Numbers[5000] = 1; }
function ChangeEnds() { Book().Numbers[0] = 1000000; Book().Numbers[9999] = 1; }
function Rotate() { Book().Numbers.RemoveAt(0); Book().Numbers.Add(5); }
function Reprice() { Book().Prices["item 500"] = 0.5; Book().Prices.Remove("item 100"); }
function Show() -> string { return "{Book().Numbers} {Book().Prices}"; }
function Crowd(Count: int, Ages: bool, Priority: float, Rate: float) {
    for Index in 0..Count {
        let New = spawn Mover(Ages: Ages, Location: Vector(X: Index * 1.37));
        New.NetPriority = Priority;
        New.NetUpdateRate = Rate;
    }
}
function Movers() -> int { return GetActorsOfClass(Mover).Len(); }
function Updates() -> Array<int> { return GetActorsOfClass(Mover).Map((It) => It.Updates); }
"#;

/// The bytes and the updates of a class so far.
fn traffic(party: &Party, class: &str) -> [u64; 2] {
    let classes = party.server.vm.network_statistics().classes;
    classes.iter().find(|it| it.name == class).map(|it| [it.bytes, it.updates]).unwrap()
}

#[test]
fn a_large_container_sends_only_what_has_changed() {
    for count in [10_000, 100_000] {
        let mut party = party(GAME, ServerOptions::default(), 1);
        party.call(&format!("Fill {count}"));
        party.run(30);
        for change in ["Change", "ChangeEnds", "Rotate", "Reprice"] {
            let [before, _] = traffic(&party, "Ledger");
            party.call(change);
            party.run(5);
            let bytes = traffic(&party, "Ledger")[0] - before;
            assert!(bytes < 70, "{change} has taken {bytes} bytes");
            assert!(party.call("Show") == party.call_client(0, "Show"), "{change}");
        }
    }
}

#[test]
fn a_value_that_is_too_large_is_a_fault_and_the_rest_goes_on() {
    let mut party = party(GAME, ServerOptions::default(), 1);
    party.call("Fill 400000");
    party.call("Crowd 1 false 1 30");
    party.run(80);
    let faults = party.server.take_faults();
    assert!(
        matches!(&faults[..], [fault] if fault.kind() == FaultKind::OutOfRange && fault.message().contains("Ledger_0.Numbers")),
        "{faults:?}"
    );
    assert_eq!(party.call_client(0, "Movers"), Value::Int(1));
}

#[test]
fn a_moving_and_turning_actor_takes_at_most_twelve_bytes_an_update() {
    let mut party = party(GAME, ServerOptions::default(), 1);
    party.network.set_conditions(conditions(50, 10, 0.05));
    party.call("Crowd 100 false 1 30");
    party.run(60);
    let before = traffic(&party, "Mover");
    party.run(600);
    let after = traffic(&party, "Mover");
    let updates = after[1] - before[1];
    assert!((29_900..30_500).contains(&updates), "{updates}");
    assert!(after[0] - before[0] <= 12 * updates, "{before:?} {after:?}");
}

#[test]
fn rates_and_priorities_share_the_bandwidth_and_nobody_starves() {
    let mut options = ServerOptions::default();
    options.sent_bytes_per_second = 6000;
    let mut party = party(GAME, options, 1);
    for crowd in
        ["Crowd 1 true 8 60", "Crowd 1 true 100 2", "Crowd 1 true 0 60", "Crowd 200 true 1 60"]
    {
        party.call(crowd);
    }
    party.run(60 * 30);
    let updates: Vec<i64> = party.call_client(0, "Updates").to().unwrap();
    let [important, slow, idle, ref usual @ ..] = updates[..] else { panic!() };
    let [least, most] = [usual.iter().min(), usual.iter().max()].map(|count| *count.unwrap());
    assert!(least > 80 && most < least * 3 / 2, "{least} {most}");
    assert!(
        important > 5 * most && (55..=62).contains(&slow) && idle > 0 && idle < least,
        "{important} {slow} {idle}"
    );
    assert!(traffic(&party, "Mover")[0] < 6000 * 31);
}

#[test]
fn a_large_world_reaches_a_joiner_over_a_bad_network() {
    let mut party = party(GAME, ServerOptions::default(), 0);
    party.call("Fill 100000");
    party.call("Fill 200000");
    party.call("Crowd 3000 true 1 0.2");
    party.network.set_conditions(conditions(60, 120, 0.4));
    party.admit(crate::end(GAME));
    for _ in 0..60 {
        if party.call_client(0, "Movers") != Value::Int(3000) {
            party.run(10);
        }
    }
    assert_eq!(
        party.call_client(0, "Movers"),
        Value::Int(3000),
        "{:?}",
        crate::reasons(&mut party.clients[0].vm)
    );
}
