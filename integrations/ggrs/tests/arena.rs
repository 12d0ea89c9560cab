//! The arena for two, under GGRS.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bpvm::{Gameplay, Random, Result, Tier, Vm};
use bpvm_ggrs::ggrs::{
    DesyncDetection, GgrsError, GgrsEvent, InputStatus, Message, NonBlockingSocket, PlayerType,
    SessionBuilder, SessionState,
};
use bpvm_ggrs::{Config, Rollback};

/// The four axes, and then whether the trigger and the pulse are held.
type Input = [i8; 6];
type Types = Config<Input, usize>;

const FRAMES: i32 = 700;

fn input_of(player: usize, frame: i32) -> Input {
    let mut random = Random::new((frame / 7 * 2) as u64 + player as u64);
    [3, 3, 25, 13, 0, 0].map(|range| random.up_to(range.max(2) - 1) as i8 - range as i8 / 2)
}

fn advance(vm: &mut Vm, inputs: &[(Input, InputStatus)]) -> Result<()> {
    for (player, (input, _)) in inputs.iter().enumerate() {
        for (axis, value) in ["MoveX", "MoveZ", "AimX", "AimZ"].into_iter().zip(input) {
            vm.set_axis(player, axis, *value)?;
        }
        for (action, is_held) in ["Fire", "Pulse"].into_iter().zip(&input[4..]) {
            if *is_held == 1 {
                vm.press_action(player, action)?
            } else {
                vm.release_action(player, action)?
            }
        }
    }
    arena::step(vm)
}

struct End {
    vm: Vm,
    rollback: Rollback,
    replayed_prints: Arc<AtomicUsize>,
}

fn end(tier: Tier) -> End {
    let rollback = Rollback::new();
    let replayed_prints = Arc::new(AtomicUsize::new(0));
    let (effects, faults, count) = (rollback.clone(), rollback.clone(), replayed_prints.clone());
    let builder = Vm::builder()
        .tier(tier)
        .on_fault(move |fault| faults.record(format!("fault: {fault}")))
        .on_print(move |line| {
            count.fetch_add(effects.is_replaying().into(), Ordering::Relaxed);
            effects.record(line.to_owned());
        });
    let mut vm = arena::load(builder).unwrap();
    vm.add_player("Left")
        .and(vm.add_player("Right"))
        .and(arena::call_campaign(&mut vm, "Begin"))
        .unwrap();
    End { vm, rollback, replayed_prints }
}

/// What is printed, and the hash at the end, with no rollback.
fn straight_game() -> (Vec<String>, u64) {
    let End { mut vm, rollback, .. } = end(Tier::Interp);
    for frame in 0..FRAMES {
        vm.snapshot().unwrap();
        advance(&mut vm, &[0, 1].map(|player| (input_of(player, frame), InputStatus::Confirmed)))
            .unwrap();
    }
    let lines = rollback.take_confirmed(0);
    assert!(
        lines.iter().any(|line| line.contains("Wave 1"))
            && !lines.iter().any(|line| line.starts_with("fault")),
        "{lines:#?}"
    );
    (lines, vm.state_hash().unwrap())
}

#[test]
fn the_arena_passes_a_sync_test_and_prints_each_line_once() {
    let End { mut vm, rollback, replayed_prints } = end(Tier::Auto);
    let mut session =
        SessionBuilder::<Types>::new().with_check_distance(3).start_synctest_session().unwrap();
    for frame in 0..FRAMES {
        for player in 0..2 {
            session.add_local_input(player, input_of(player, frame)).unwrap();
        }
        rollback.handle(&mut vm, session.advance_frame().unwrap(), advance).unwrap();
    }
    assert!(replayed_prints.load(Ordering::Relaxed) >= 3 && !rollback.is_replaying());
    assert_eq!((rollback.take_confirmed(FRAMES), vm.state_hash().unwrap()), straight_game());
}

#[test]
fn a_sync_test_finds_a_frame_that_depends_on_the_host() {
    let End { mut vm, rollback, .. } = end(Tier::Interp);
    let mut session =
        SessionBuilder::<Types>::new().with_check_distance(2).start_synctest_session().unwrap();
    let mut calls = 0;
    let error = (0..20).find_map(|_| {
        session
            .add_local_input(0, Input::default())
            .and(session.add_local_input(1, Input::default()))
            .unwrap();
        let handled = session.advance_frame().map(|requests| {
            rollback.handle(&mut vm, requests, |vm, _| {
                calls += 1;
                vm.tick(0.01 + f64::from(calls) * 0.001)
            })
        });
        handled.err()
    });
    assert!(matches!(error, Some(GgrsError::MismatchedChecksum { .. })), "{error:?}");
}

/// Messages by when they arrive, with their receivers.
struct Link {
    random: Random,
    now: u64,
    sent: u64,
    on_the_way: BTreeMap<(u64, u64), (usize, Message)>,
}

struct Socket(usize, Arc<Mutex<Link>>);

impl NonBlockingSocket<usize> for Socket {
    fn send_to(&mut self, message: &Message, to: &usize) {
        let Link { random, now, sent, on_the_way } = &mut *self.1.lock().unwrap();
        *sent += 1;
        if random.fraction() > 0.2 {
            on_the_way.insert((*now + 2 + random.up_to(3), *sent), (*to, message.clone()));
        }
    }

    fn receive_all_messages(&mut self) -> Vec<(usize, Message)> {
        let Link { now, on_the_way, .. } = &mut *self.1.lock().unwrap();
        let arrived = on_the_way.extract_if(..(*now, 0), |_, (to, _)| *to == self.0);
        arrived.map(|(_, (to, message))| (1 - to, message)).collect()
    }
}

#[test]
fn an_interpreted_and_a_compiled_end_agree_over_a_lossy_link() {
    let link = Arc::new(Mutex::new(Link {
        random: Random::new(3),
        now: 0,
        sent: 0,
        on_the_way: BTreeMap::new(),
    }));
    let mut ends = [(0, Tier::Interp), (1, Tier::Jit)].map(|(player, tier)| {
        let end = end(tier);
        let builder = SessionBuilder::<Types>::new()
            .with_desync_detection_mode(DesyncDetection::On { interval: 10 })
            .with_disconnect_timeout(Duration::from_secs(120))
            .add_player(PlayerType::Local, player)
            .and_then(|builder| builder.add_player(PlayerType::Remote(1 - player), 1 - player));
        (
            end,
            builder.unwrap().start_p2p_session(Socket(player, link.clone())).unwrap(),
            Vec::new(),
            None,
        )
    });
    let began = Instant::now();
    let mut is_done = [false; 2];
    let mut frames_played = 0;
    while is_done != [true; 2] {
        assert!(began.elapsed() < Duration::from_secs(300));
        link.lock().unwrap().now += 1;
        for (player, (End { vm, rollback, .. }, session, lines, last_hash)) in
            ends.iter_mut().enumerate()
        {
            session.poll_remote_clients();
            assert!(!session.events().any(|event| matches!(
                event,
                GgrsEvent::DesyncDetected { .. } | GgrsEvent::Disconnected { .. }
            )));
            if session.current_state() != SessionState::Running {
                continue;
            }
            session.add_local_input(player, input_of(player, session.current_frame())).unwrap();
            let confirmed = session.confirmed_frame();
            let play = |vm: &mut Vm, inputs: &[(Input, InputStatus)]| {
                frames_played += 1;
                advance(vm, inputs)?;
                if vm.frame_count()? == FRAMES as u64 {
                    *last_hash = Some(vm.state_hash()?);
                }
                Ok(())
            };
            rollback.handle(vm, session.advance_frame().unwrap(), play).unwrap();
            lines.extend(rollback.take_confirmed(confirmed.min(FRAMES - 1)));
            is_done[player] = confirmed >= FRAMES;
        }
    }
    assert!(frames_played > 2 * FRAMES + 200, "there were hardly any rollbacks: {frames_played}");
    let (lines, hash) = straight_game();
    for (_, _, its_lines, its_hash) in ends {
        assert_eq!((its_lines, its_hash), (lines.clone(), Some(hash)));
    }
}
