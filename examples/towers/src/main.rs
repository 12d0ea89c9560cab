//! Plays the game without a window, and prints what happens.

use bpvm::{Gameplay, read_scripts};
use bpvm_cli::Game as _;
use towers::{Data, Game, folder};

fn main() -> bpvm::Result<()> {
    let mut game = Game::new(Data::builder(), &read_scripts([folder("scripts")])?)?;
    game.start()?;
    while !game.vm.has_quit()? {
        game.frame()?;
        for line in game.data.announcements.drain(..) {
            println!("{line}");
        }
    }
    Ok(())
}
