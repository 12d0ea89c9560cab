//! The host's side: listening, joining, leaving, and what happens to a world meanwhile.

use bpvm::net::{Conditions, Multiplayer, NetworkEvent, ServerOptions, SimulatedNetwork};
use bpvm::{ErrorKind, FaultKind, Gameplay, Limits, Value};

use crate::party::{End, Party};
use crate::{assert_one_reason, end, party, reasons};

const GAME: &str = r#"
struct Gear { var Weight = 1; }
enum Team { Red, Blue }
blueprint Hero : Pawn {
    default Replicates = true;
    @Replicated var Health = 100;
    @Replicated var Kit: Array<Gear>;
    @Server event Join(Side: Team) {}
    @Multicast event Cheer() { Print("hooray"); }
    @Client event Spin() { while true {} }
    @Client event Tell(Text: string) { Print(Text); }
}
blueprint Rules : GameMode {
    default PawnClass = Hero;
    override event Logout(Player: PlayerController) { Print("bye {Player.GetPlayerState().PlayerName}"); }
}
function Begin() { spawn Rules(); }
function First() -> Hero { return GetActorsOfClass(Hero)[0]; }
function Heroes() -> int { return GetActorsOfClass(Hero).Len(); }
function Health() -> int { return First().Health; }
function Hurt() { First().Health -= 1; First().Cheer(); }
function Spin() { First().Spin(); First().Tell("still here"); }
function Tell(Player: int) { (GetPlayerPawn(Player) as Hero).Tell("for {Player}"); }
function Time() -> float { return ServerTime(); }
blueprint Hog : Actor { override event Tick(DeltaSeconds: float) { First().Health = 7; while true {} } }
"#;

#[test]
fn the_host_hears_of_joining_kicking_and_leaving() {
    let mut party = party(GAME, ServerOptions::default(), 2);
    let joined =
        |player: usize| NetworkEvent::Joined { player, name: format!("Player{}", player + 1) };
    assert_eq!(party.server.vm.take_network_events(), [joined(0), joined(1)]);
    assert_eq!(party.clients[1].vm.take_network_events(), [joined(1)]);

    party.call("Tell 0");
    party.run(1);
    party.server.vm.kick(0, "be nice").unwrap();
    assert_eq!(party.server.vm.kick(0, "again").unwrap_err().kind(), ErrorKind::NotFound);
    party.run(5);
    assert_one_reason(&mut party.server.vm, "be nice");
    assert_one_reason(&mut party.clients[0].vm, "be nice");
    assert_eq!(party.clients[0].take_lines(), ["for 0"]);
    assert_eq!(
        [party.call_client(0, "Heroes"), party.call_client(1, "Heroes")],
        [Value::Int(0), Value::Int(1)]
    );

    party.clients[1].vm.disconnect().unwrap();
    party.run(5);
    assert_one_reason(&mut party.server.vm, "has left");
    assert_eq!(party.server.take_lines(), ["bye Player1", "bye Player2"]);
    assert_eq!(party.server.vm.connection_count(), 0);

    // A world that has been a client can play alone, or join again.
    party.clients[1].vm.add_player("Alone").unwrap();
    party.clients[0].vm.disconnect().unwrap();
    party.clients[0].vm.connect(party.network.client().unwrap(), "Back").unwrap();
    party.settle_in();
    assert_eq!(party.call_client(0, "Heroes"), Value::Int(1));
    party.assert_no_faults();
}

#[test]
fn a_silent_client_times_out_and_so_does_a_silent_server() {
    let mut party = party(GAME, ServerOptions::default(), 1);
    party.network.set_conditions(Conditions::new(
        std::time::Duration::ZERO,
        std::time::Duration::ZERO,
        1.0,
    ));
    party.run(9 * 60);
    assert!(party.ends().all(|end| end.vm.connection_count() == 1));
    party.run(2 * 60);
    assert_one_reason(&mut party.server.vm, "timed out");
    assert_one_reason(&mut party.clients[0].vm, "timed out");
    assert_eq!(party.server.take_lines(), ["bye Player1"]);
}

#[test]
fn a_running_game_with_a_local_player_takes_late_joiners() {
    let mut server = end(GAME);
    crate::ask(&mut server.vm, "Begin");
    server.vm.add_player("Host").unwrap();
    crate::ask(&mut server.vm, "Hurt");
    server.vm.tick(100.0).unwrap();
    let mut party = Party::new(server, ServerOptions::default(), Conditions::default(), 0);
    party.call("Hurt");
    party.admit(end(GAME));
    assert_eq!(party.call_client(0, "Health"), Value::Int(98));
    party.call("Tell 0");
    party.call("Tell 1");
    party.run(2);
    assert_eq!(party.server.take_lines(), ["hooray", "hooray", "for 0"]);
    assert_eq!(party.clients[0].take_lines(), ["for 1"]);

    for is_paused in [false, true] {
        party.server.vm.set_paused(is_paused).unwrap();
        party.run(100);
        let [here, there] = [party.call("Time"), party.call_client(0, "Time")]
            .map(|time| time.to::<f64>().unwrap());
        assert!((here - there).abs() < 0.02, "{here} {there}");
    }
    party.server.vm.disconnect().unwrap();
    party.run(2);
    assert_one_reason(&mut party.clients[0].vm, "shut down");
    assert_eq!(party.call("Heroes"), Value::Int(1));
}

#[test]
fn a_full_server_refuses() {
    let mut options = ServerOptions::default();
    options.max_clients = 1;
    let mut party = party(GAME, options, 2);
    assert_one_reason(&mut party.clients[1].vm, "full");
}

#[test]
fn ends_that_differ_are_refused_with_the_first_difference() {
    let edits = [
        (
            "var Health = 100",
            "var Health = 100; @Replicated var Mana = 1",
            "only the client has `var Hero.Mana: int`",
        ),
        ("@Replicated var Health", "var Health", "only the server has `var Hero.Health: int`"),
        (
            "@Replicated var Health",
            "@Replicated(To: Owner) var Health",
            "`var Hero.Health: int to Owner`",
        ),
        (
            "Side: Team",
            "Side: int",
            "the server has `@Server event Hero.Join(Side: Team)` where the client has `@Server event Hero.Join(Side: int)`",
        ),
        ("Weight = 1", "Weight = 1.0", "Gear.Weight: float"),
        ("Red, Blue", "Blue, Red", "Team.Red"),
        (
            "blueprint Rules",
            "blueprint Crate : Actor { default Replicates = true; } blueprint Rules",
            "only the client has `class Crate",
        ),
    ];
    let mut party = party(GAME, ServerOptions::default(), 0);
    for (old, new, words) in edits {
        party.admit(end(&GAME.replace(old, new)));
        assert_one_reason(&mut party.server.vm, words);
        assert_one_reason(&mut party.clients.last_mut().unwrap().vm, words);
    }
    party.admit(end(&GAME.replace("hooray", "hurrah").replace("= 100;", "= 5; var Mine = 1;")));
    assert!(reasons(&mut party.server.vm).is_empty());
}

#[test]
fn a_reload_disconnects_only_if_it_changes_what_replicates() {
    let mut party = party(GAME, ServerOptions::default(), 2);
    let harmless = GAME
        .replace("-= 1", "-= 10")
        .replace("@Replicated var Health", "var New = 1; @Replicated var Health");
    party.server.vm.reload_source("game.bp", &harmless).unwrap();
    party.call("Hurt");
    party.run(3);
    assert_eq!(party.call_client(0, "Health"), Value::Int(90));

    let changed = harmless.replace("var New", "@Replicated var New");
    party.clients[0].vm.reload_source("game.bp", &changed).unwrap();
    party.run(3);
    assert_one_reason(
        &mut party.server.vm,
        "a reload has changed what replicates: only the new program has `var Hero.New: int`",
    );
    party.server.vm.reload_source("game.bp", &changed).unwrap();
    party.run(3);
    assert_one_reason(&mut party.clients[1].vm, "a reload has changed what replicates");
    party.admit(end(&changed));
    assert_eq!(party.call_client(2, "Heroes"), Value::Int(1));
    party.assert_no_faults();
}

#[test]
fn a_restore_needs_all_connections_closed() {
    let mut party = party(GAME, ServerOptions::default(), 0);
    party.server.vm.add_player("Host").unwrap();
    let snapshot = party.server.vm.snapshot().unwrap();
    party.admit(end(GAME));
    party.call("Hurt");
    party.run(3);
    assert_eq!(party.server.vm.restore(&snapshot).unwrap_err().kind(), ErrorKind::WrongOrder);
    assert_eq!(party.clients[0].vm.restore(&snapshot).unwrap_err().kind(), ErrorKind::WrongOrder);
    party.clients[0].vm.disconnect().unwrap();
    party.run(3);
    party.server.vm.restore(&snapshot).unwrap();
    party.admit(end(GAME));
    assert_eq!(party.call_client(1, "Health"), Value::Int(100));
    party.call("Hurt");
    party.run(3);
    assert_eq!(party.call_client(1, "Health"), Value::Int(99));
}

#[test]
fn a_runaway_script_stops_neither_end() {
    let mut limits = Limits::default();
    limits.steps = 100_000;
    let limited =
        || End::new(|builder| builder.with_stdlib().limits(limits).build(), "game.bp", GAME);
    let mut party = Party::new(limited(), ServerOptions::default(), Conditions::default(), 0);
    party.call("Begin");
    party.admit(limited());
    party.call("Spin");
    party.run(3);
    assert_eq!(party.clients[0].take_faults()[0].kind(), FaultKind::BudgetExceeded);
    assert_eq!(party.clients[0].take_lines(), ["still here"]);

    party.server.vm.spawn("Hog").unwrap();
    for _ in 0..5 {
        assert!(party.server.vm.tick(0.1).is_err());
        party.clients[0].vm.tick(0.1).unwrap();
    }
    assert_eq!(party.call_client(0, "Health"), Value::Int(7));
}

#[test]
fn calls_out_of_turn_are_errors() {
    let mut party = party(GAME, ServerOptions::default(), 1);
    let network = SimulatedNetwork::new(Conditions::default(), 0);
    let mut busy = end(GAME).vm;
    busy.add_player("Here").unwrap();
    let client = &mut party.clients[0].vm;
    let errors = [
        party.server.vm.listen(network.server(), ServerOptions::default()),
        party.server.vm.connect(network.client().unwrap(), "Both"),
        busy.connect(network.client().unwrap(), "Twice"),
        client.kick(0, "myself"),
        client.start_main().map(drop),
    ];
    assert!(
        errors.iter().all(|outcome| outcome
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::WrongOrder)),
        "{errors:?}"
    );
    assert!(client.add_player("Guest").is_err());
}
