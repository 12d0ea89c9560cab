//! The window, the keyboard and the mouse.

mod draw;

use arena::FRAME_SECONDS;
use bpvm::net::Multiplayer;
use bpvm::{Debugger, Gameplay, Result, Vm, Watcher};
use draw::View;
use macroquad::prelude::*;

use crate::online::Online;

/// After a stall the game slows down, rather than catching up for longer than this.
const LONGEST_CATCH_UP: f64 = 0.1;

pub fn open(
    vm: Vm,
    debugger: Option<Debugger>,
    is_bot_playing: bool,
    online: Online,
    is_online: bool,
) {
    let settings = Conf {
        window_title: "Arena".to_owned(),
        window_width: 1152,
        window_height: 648,
        sample_count: 4,
        ..Conf::default()
    };
    macroquad::Window::from_config(settings, async move {
        if let Err(error) = run(vm, debugger, is_bot_playing, online, is_online).await {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    });
}

/// Starts the game, and gives the player who takes the keyboard and the mouse, if any does.
fn begin(
    vm: &mut Vm,
    is_bot_playing: bool,
    online: &Online,
    is_online: bool,
) -> Result<Option<usize>> {
    if is_bot_playing && !is_online {
        return vm.start_main().map(|_| None);
    }
    // A client has one player, who is meant by any index.
    let mut player = Some(0);
    if online.connect.is_none() {
        arena::call_campaign(vm, "Begin")?;
        player = vm.add_player(&online.name)?;
    }
    if is_bot_playing { arena::call_campaign(vm, "Autoplay").map(|()| None) } else { Ok(player) }
}

async fn run(
    mut vm: Vm,
    mut debugger: Option<Debugger>,
    is_bot_playing: bool,
    online: Online,
    is_online: bool,
) -> Result<()> {
    let player = begin(&mut vm, is_bot_playing, &online, is_online)?;
    let mut watcher = Watcher::new([arena::scripts()])?;
    let mut owed_seconds = 0.0;
    while !vm.has_quit()? && !is_key_pressed(KeyCode::Escape) && online.report(&mut vm) {
        match watcher.poll(&mut vm) {
            Some(Ok(reloaded)) => eprintln!("{reloaded}"),
            Some(Err(error)) => eprintln!("{error}\nthe old scripts run on"),
            None => {}
        }
        let view = View::of_window();
        player.map_or(Ok(()), |player| feed_input(&mut vm, player, &view))?;
        owed_seconds = LONGEST_CATCH_UP.min(owed_seconds + f64::from(get_frame_time()));
        while owed_seconds >= FRAME_SECONDS {
            owed_seconds -= FRAME_SECONDS;
            arena::step_with(debugger.as_mut(), &mut vm)?;
        }
        view.draw(&mut vm)?;
        next_frame().await;
    }
    vm.disconnect()
}

fn feed_input(vm: &mut Vm, player: usize, view: &View) -> Result<()> {
    use KeyCode::{A, D, Down, Enter, Left, P, Right, S, Space, Up, W};
    let held = |keys: [KeyCode; 2]| f32::from(keys.into_iter().any(is_key_down));
    let aim = view.to_floor(mouse_position().into());
    vm.set_axis(player, "MoveX", held([D, Right]) - held([A, Left]))?;
    vm.set_axis(player, "MoveZ", held([S, Down]) - held([W, Up]))?;
    vm.set_axis(player, "AimX", aim.x)?;
    vm.set_axis(player, "AimZ", aim.y)?;

    let key = |key| (is_key_pressed(key), is_key_released(key));
    let mouse =
        (is_mouse_button_pressed(MouseButton::Left), is_mouse_button_released(MouseButton::Left));
    let actions =
        [("Fire", mouse), ("Pulse", key(Space)), ("Pause", key(P)), ("Restart", key(Enter))];
    for (action, (is_pressed, is_released)) in actions {
        if is_pressed {
            vm.press_action(player, action)?;
        }
        if is_released {
            vm.release_action(player, action)?;
        }
    }
    Ok(())
}
