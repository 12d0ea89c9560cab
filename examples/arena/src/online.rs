//! The flags that make the arena a server or a client, and a loop for either without a window.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use arena::FRAME_SECONDS;
use bpvm::net::{Key, Multiplayer, ServerOptions, Udp};
use bpvm::{Debugger, Gameplay, Vm};

#[derive(clap::Args)]
pub struct Online {
    /// Let others join at an address, such as 127.0.0.1:7777. Without a window, nobody plays here
    #[arg(long, value_name = "ADDRESS", group = "online")]
    listen: Option<SocketAddr>,

    /// Join a game. Without a window, the bot plays
    #[arg(long, value_name = "ADDRESS", group = "online")]
    pub connect: Option<SocketAddr>,

    /// The name to play under
    #[arg(long, default_value = "Player")]
    pub name: String,

    /// A secret file that all players have. Without one, anyone can join and listen in
    #[arg(long, value_name = "FILE", requires = "online")]
    key: Option<PathBuf>,
}

impl Online {
    /// Says whether the flags have asked for a network.
    pub fn open(&self, vm: &mut Vm) -> Result<bool, Box<dyn std::error::Error>> {
        let key = self
            .key
            .as_ref()
            .map(std::fs::read)
            .transpose()?
            .map(|secret| Key::from_secret(&secret));
        if let Some(address) = self.listen {
            let socket = Udp::bind(address)?;
            println!("listening on {}", socket.address());
            vm.listen(socket.serve(key), ServerOptions::default())?;
        } else if let Some(address) = self.connect {
            vm.connect(Udp::connect(address, key)?, &self.name)?;
        }
        Ok(self.listen.or(self.connect).is_some())
    }

    /// Prints who has come and gone, and says whether the game goes on.
    pub fn report(&self, vm: &mut Vm) -> bool {
        for event in vm.take_network_events() {
            println!("{event}");
        }
        self.connect.is_none() || vm.connection_count() > 0
    }

    /// In real time: serves match after match, plays until the server is gone, or without a network plays the bot's match.
    #[cfg_attr(feature = "window", expect(dead_code))]
    pub fn run_without_window(
        &self,
        vm: &mut Vm,
        mut debugger: Option<Debugger>,
    ) -> bpvm::Result<()> {
        if let Some(debugger) = &mut debugger {
            debugger.wait_for_editor(vm);
        }
        match (self.listen, self.connect) {
            (None, None) => _ = vm.start_main()?,
            (_, server) => {
                arena::call_campaign(vm, if server.is_some() { "Autoplay" } else { "Serve" })?
            }
        }
        let mut next_frame = Instant::now();
        while self.report(vm) && !vm.has_quit()? {
            next_frame = (next_frame + Duration::from_secs_f64(FRAME_SECONDS)).max(Instant::now());
            std::thread::sleep(next_frame.saturating_duration_since(Instant::now()));
            arena::step_with(debugger.as_mut(), vm)?;
        }
        Ok(())
    }
}
