//! `bp run` and `bp test` with a network.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::{assert_ran, bp, bp_in, command, finish, folder_with};

const GAME: &str = r#"
blueprint Hero : Pawn {
    default Replicates = true;
    @Replicated var Health = 10;
    @Client event Ask() { Print("asked\nwith {Health}"); Answer(GetPlayerState().PlayerName); }
    @Server event Answer(Name: string) { Print("{Name} answers in frame {FrameCount() > 0}"); Health -= 1; }
    @Client event Break() { Assert(false); }
}
blueprint Rules : GameMode { default PawnClass = Hero; }
latent function Gather(Count: int) -> Hero {
    spawn Rules();
    await WaitUntil(() => GetActorsOfClass(Hero).Len() == Count);
    return GetActorsOfClass(Hero).Last();
}
event Main() {
    let Last = await Gather(1);
    Last.Ask();
    await WaitUntil(() => Last.Health == 9);
}
@Clients(2) test "the second answers" {
    let Last = await Gather(2);
    Last.Ask();
    await WaitUntil(() => Last.Health == 9);
}
@Clients(1) test "a client's fault counts" {
    (await Gather(1)).Break();
    await Delay(1.0);
}
test "the next has no network" { AssertEqual(GetActorsOfClass(Hero).Len(), 0); }
"#;

const PREFIXED: &str =
    "[client 1] asked\n[client 1] with 10\n[server] Player1 answers in frame true\n";

#[test]
fn each_line_names_its_end_and_stats_show_the_bytes() {
    let ran = bp(GAME, "run a.bp --clients 1 --stats");
    assert_ran(&ran, 0, PREFIXED, "class Hero: ");
    assert!(ran.error.contains("Player1: ") && ran.error.contains("bytes sent"), "{}", ran.error);
    let ran =
        bp(&GAME.replacen("Last.Ask();", "Last.Break(); Last.Ask();", 1), "run a.bp --clients 1");
    assert_ran(&ran, 1, PREFIXED, "[client 1] fault: AssertFailed");
}

#[test]
fn a_seed_decides_what_a_bad_network_does() {
    let script = GAME.replace("FrameCount() > 0", "FrameCount()");
    let run = |seed| {
        bp(&script, &format!("run a.bp --clients 1 --lag 50 --jitter 40 --loss 0.3 --seed {seed}"))
            .output
    };
    assert_eq!(run(1), run(1));
    assert!((2..6).any(|seed| run(seed) != run(1)));
}

#[test]
fn a_test_has_its_clients() {
    let ran = bp(GAME, "test a.bp");
    assert_eq!(ran.status, 1);
    for words in ["[client 1] AssertFailed", "2 passed", "1 failed"] {
        assert!(ran.output.contains(words), "{}", ran.output);
    }
}

#[test]
fn bad_flags_are_refused() {
    let flags = [
        ("--lag 5", "--clients"),
        ("--clients 1 --loss 1.5", "from 0 to 1"),
        ("--clients 1 --jitter -1", "from 0 to 60000"),
        ("--clients 1 --listen 0", "cannot be used with"),
        ("--listen 0 --connect 1", "cannot be used with"),
        ("--listen 70000", "expected a port"),
        ("--listen 0 --key missing", "cannot read missing"),
        ("--listen 0 --key empty", "is no key"),
        ("--key empty", "--listen"),
    ];
    let folder = folder_with(&[("a.bp", GAME.as_bytes()), ("empty", b"")]);
    for (flags, words) in flags {
        assert_ran(&bp_in(folder.path(), &format!("run a.bp {flags}")), 2, "", words);
    }
}

#[test]
fn two_processes_play_over_udp() {
    let other = GAME.replace("var Health = 10;", "var Health = 10; @Replicated var Mana = 1;");
    let folder =
        folder_with(&[("a.bp", GAME.as_bytes()), ("b.bp", other.as_bytes()), ("key", &[7; 32])]);
    for key in ["", " --key key"] {
        let mut server = command(folder.path(), &format!("run a.bp --frames 6000 --listen 0{key}"));
        let mut server = server.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(server.stderr.take().unwrap());
        let mut text = String::new();
        while !text.contains("listening on") {
            assert_ne!(said.read_line(&mut text).unwrap(), 0, "{text}");
        }
        assert_eq!(text.contains("not authenticated and not encrypted"), key.is_empty());
        let port = text.trim().rsplit_once("127.0.0.1:").unwrap().1.to_owned();
        let connect = |script| {
            finish(&mut command(
                folder.path(),
                &format!("run {script} --connect {port} --name Ada{key}"),
            ))
        };
        assert_ran(&connect("b.bp"), 1, "", "only the client has `var Hero.Mana: int`");
        assert_ran(&connect("a.bp"), 0, "asked\nwith 10\n", "disconnected: the game is over");
        said.read_to_string(&mut text).unwrap();
        let ran = server.wait_with_output().unwrap();
        assert_eq!(
            (ran.status.code(), &ran.stdout[..]),
            (Some(0), &b"Ada answers in frame true\n"[..]),
            "{text}"
        );
    }
}
