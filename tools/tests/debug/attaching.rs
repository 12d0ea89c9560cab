//! A game that listens, on a thread of this process.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bpvm::{Debugger, Gameplay, Tier, Vm, ufunction};
use serde_json::json;

use crate::editor::Editor;

const TIERS: [Tier; 3] = [Tier::Interp, Tier::Jit, Tier::Auto];

/// Gives another number each time, as a clock would.
#[ufunction]
fn ticket() -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

const SCRIPT: &str = r#"blueprint Cell : Object { var Next: Cell; }
function Mix(Seed: int) -> int {
    var Hash = Seed;
    for Index in 0..2000 { Hash = (Hash * 31 + Index) % 1000003; }
    return Hash;
}
blueprint Walker : Actor {
    var Way = 0.0;
    var Mixed = 0;
    var Luck = 0;
    var LuckyFrame = -1;
    var Last: Weak<Cell>;
    var Lost = 0;
    override event Tick(DeltaSeconds: float) {
        let Frame = FrameCount(); // first
        Way += GetPlayerController(0).GetAxis("Move"); // move
        Mixed = Mix(Mixed);
        if Frame == LuckyFrame { Luck = Ticket(); }
        for _Index in 0..200 { Keep(new Cell()); }
        if Last.Get() == none { Lost += 1; Last = new Cell(); }
        Note(Frame);
    }
    var Kept: Cell;
    function Keep(It: Cell) { Kept = It; }
    function Note(Frame: int) {
        if Frame % 10 == 0 { Print(Frame); } // note
    }
}"#;

#[derive(Default)]
struct Shared {
    frames: AtomicU64,
    turns: AtomicU64,
    is_over: AtomicBool,
}

struct Game {
    port: u16,
    shared: Arc<Shared>,
    thread: JoinHandle<Vm>,
}

fn load(tier: Tier) -> Vm {
    let mut vm = Vm::builder()
        .with_stdlib()
        .register::<ticket>()
        .tier(tier)
        .on_print(|_| {})
        .build()
        .unwrap();
    vm.load_source("game.bp", SCRIPT).unwrap();
    vm.open_level("LevelScript").unwrap();
    vm.add_player("Ada").unwrap();
    vm.spawn("Walker").unwrap();
    vm
}

fn give_input(vm: &mut Vm, frame: u64) {
    vm.set_axis(0, "Move", (frame % 7) as f64).unwrap();
}

impl Game {
    /// With a count of frames, it waits for an editor and plays just those.
    fn start(tier: Tier, frames: Option<u64>, history_limit: usize) -> Self {
        let mut debugger = Debugger::listen(0).unwrap();
        debugger.set_history_limit(history_limit);
        let port = debugger.port();
        let shared = Arc::new(Shared::default());
        let own = shared.clone();
        let thread = thread::spawn(move || {
            let mut vm = load(tier);
            let window = std::rc::Rc::new(own.clone());
            Debugger::while_stopped(move || _ = window.turns.fetch_add(1, Ordering::Relaxed));
            if frames.is_some() {
                debugger.wait_for_editor(&mut vm);
            }
            for frame in
                (0..frames.unwrap_or(u64::MAX)).take_while(|_| !own.is_over.load(Ordering::Relaxed))
            {
                give_input(&mut vm, frame);
                debugger.frame(&mut vm, 0.02, |vm, seconds| vm.tick(seconds)).unwrap();
                own.frames.fetch_add(1, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(frames.is_none().into()));
            }
            vm
        });
        Self { port, shared, thread }
    }

    fn sees_more(&self, count: impl Fn(&Shared) -> &AtomicU64) {
        let before = count(&self.shared).load(Ordering::Relaxed);
        while count(&self.shared).load(Ordering::Relaxed) < before + 3 {
            assert!(!self.thread.is_finished());
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn end(self) -> Vm {
        self.shared.is_over.store(true, Ordering::Relaxed);
        self.thread.join().unwrap()
    }

    /// Attaches, and runs to a frame's `note`.
    fn run_to(&self, frame: u64, first: impl FnOnce(&mut Editor)) -> Editor {
        let mut editor = Editor::attach(SCRIPT, self.port);
        first(&mut editor);
        editor.set_breakpoints(
            json!([{ "line": editor.line("note"), "condition": format!("Frame == {frame}") }]),
        );
        editor.run();
        editor.stop("breakpoint");
        editor
    }
}

#[test]
fn the_game_runs_on_after_an_editor_has_left_or_died() {
    for tier in TIERS {
        let game = Game::start(tier, None, 1 << 20);
        for is_polite in [true, false] {
            let mut editor = Editor::attach(SCRIPT, game.port);
            editor.break_at(&["move"]);
            editor.stop("breakpoint");
            assert!(
                Editor::connect(SCRIPT, game.port)
                    .refusal("initialize", json!({}))
                    .contains("another editor")
            );
            let source = editor.frame["source"].clone();
            assert_eq!(source["name"], "game.bp");
            game.sees_more(|it| &it.turns);
            if is_polite {
                editor.ask("disconnect", json!({}));
            }
            drop(editor);
            game.sees_more(|it| &it.frames);
        }
        assert!(!game.end().statistics().to_string().contains("debugger"));
    }
}

#[test]
fn a_web_page_can_run_nothing() {
    let game = Game::start(Tier::Interp, None, 0);
    let frame = |body: &str| format!("Content-Length: {}\r\n\r\n{body}", body.len());
    let evaluate =
        frame(r#"{"seq":2,"command":"evaluate","arguments":{"expression":"Walker_0.Luck = 13"}}"#);
    let both = frame(r#"{"seq":1,"command":"initialize"}"#) + &evaluate;
    for bytes in [
        format!("POST / HTTP/1.1\r\nHost: localhost\r\n{}", frame(&both)),
        format!("POST / HTTP/1.1\r\n{both}"),
        evaluate,
        "Content-Length: 99999999999\r\n\r\n".to_owned(),
    ] {
        let mut socket = TcpStream::connect(("127.0.0.1", game.port)).unwrap();
        socket.write_all(bytes.as_bytes()).unwrap();
        let mut answer = String::new();
        _ = socket.read_to_string(&mut answer);
        assert!(!answer.contains("\"success\":true"), "{answer}");
    }
    let mut editor = Editor::attach(SCRIPT, game.port);
    assert_eq!(editor.evaluate("Walker_0.Luck"), "0");
    editor.go("pause", "pause");
    assert!(editor.refusal("stepBack", json!({ "threadId": 1 })).contains("no history"));
    drop(editor);
    game.end();
}

#[test]
fn debugging_changes_no_state_and_replays_input() {
    for tier in TIERS {
        let mut plain = load(tier);
        for frame in 0..300 {
            give_input(&mut plain, frame);
            plain.tick(0.02).unwrap();
        }
        let game = Game::start(tier, Some(300), 8 << 20);
        let mut editor = game.run_to(250, |_| {});
        let way = editor.evaluate("Way");
        editor.set_breakpoints(json!([{ "line": editor.line("move"), "condition": "Frame == 10" }, { "line": editor.line("note"), "condition": "Frame == 250" }]));
        assert_eq!(editor.go("reverseContinue", "breakpoint"), "move");
        assert_eq!(editor.evaluate("Way"), "22.0");
        let actors = editor.scope(&editor.frame.clone(), "Actors");
        for actor in editor.children(&actors) {
            assert!(!editor.children(&actor).is_empty());
        }
        editor.go("continue", "breakpoint");
        assert_eq!(editor.evaluate("Way"), way);
        editor.ask("continue", json!({ "threadId": 1 }));
        editor.event("terminated");
        assert_eq!(editor.said("stdout").lines().count(), 30);
        let mut vm = game.thread.join().unwrap();
        assert_eq!(vm.state_hash().unwrap(), plain.state_hash().unwrap());
        if tier == Tier::Jit && cfg!(feature = "jit") {
            let statistics = vm.statistics().to_string();
            assert!(
                statistics.contains("Walker.Note") && !statistics.contains("Mix"),
                "{statistics}"
            );
        }
    }
}

#[test]
fn a_replay_that_differs_is_not_shown() {
    for tier in TIERS {
        let game = Game::start(tier, Some(100), 1 << 20);
        let mut editor = game.run_to(20, |editor| _ = editor.evaluate("Walker_0.LuckyFrame = 20"));
        editor.go("stepBack", "pause");
        assert!(editor.said("important").contains("The replay differs"));
        drop(editor);
        game.end();
    }
}

#[test]
fn the_history_keeps_to_its_limit() {
    let game = Game::start(Tier::Auto, Some(1000), 512 << 10);
    let mut editor = game.run_to(900, |_| {});
    assert_eq!(editor.go("reverseContinue", "entry"), "first");
    let oldest: u64 = editor.evaluate("FrameCount()").parse().unwrap();
    assert!((400..900).contains(&oldest), "{oldest}");
    drop(editor);
    game.end();
}
