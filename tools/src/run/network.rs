//! The network of `bp run`: its flags, and what a frame does for it.
//!
//! The flags' doc comments are the text of `--help`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use bpvm::net::{Conditions, Key, Multiplayer, NetworkEvent, ServerOptions, Udp};
use bpvm::{Gameplay, Result, Runtime, Vm};
use clap::Args;

use crate::party::{Party, SERVER_PREFIX};
use crate::session::{Session, Status};

#[derive(Args)]
#[command(next_help_heading = "Multiplayer")]
pub struct Network {
    /// Run a server and this many clients in one process, on a simulated network
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8), conflicts_with = "real")]
    pub clients: Option<u8>,
    /// How long a simulated packet takes, one way
    #[arg(long, value_name = "MS", default_value = "0", value_parser = milliseconds, requires = "clients", allow_negative_numbers = true)]
    lag: Duration,
    /// The most that one takes longer than that, by chance
    #[arg(long, value_name = "MS", default_value = "0", value_parser = milliseconds, requires = "clients", allow_negative_numbers = true)]
    jitter: Duration,
    /// The fraction of simulated packets that is lost, such as 0.2
    #[arg(long, value_name = "FRACTION", default_value = "0", value_parser = fraction, requires = "clients", allow_negative_numbers = true)]
    loss: f64,
    /// Be a server on UDP; a bare port means loopback. Frames then run in real time
    #[arg(long, value_name = "ADDRESS", value_parser = address, group = "real")]
    listen: Option<SocketAddr>,
    /// Be a client of such a server, and run no `Main`
    #[arg(long, value_name = "ADDRESS", value_parser = address, group = "real", conflicts_with_all = ["load_state", "save_state"])]
    pub connect: Option<SocketAddr>,
    /// The name to join under
    #[arg(long, default_value = "Player", requires = "connect")]
    name: String,
    /// A secret file that both ends have, with which traffic is authenticated and encrypted
    #[arg(long, value_name = "FILE", requires = "real")]
    key: Option<PathBuf>,
}

fn milliseconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse::<f64>().ok().filter(|number| (0.0..=60_000.0).contains(number));
    number
        .map(|number| Duration::from_secs_f64(number / 1000.0))
        .ok_or("expected a number from 0 to 60000")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number))
        .ok_or("expected a number from 0 to 1")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback =
        text.parse().ok().map(|port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("expected a port, or an address with one, such as 7777 or 192.168.1.5:7777")
}

impl Network {
    pub fn is_real(&self) -> bool {
        self.listen.is_some() || self.connect.is_some()
    }

    /// What the lines of the first VM begin with.
    pub fn prefix(&self) -> &'static str {
        if self.clients.is_some() { SERVER_PREFIX } else { "" }
    }

    /// Gives a world its network, if the flags ask for one.
    pub fn open(
        &self,
        vm: &mut Vm,
        clients: Vec<Vm>,
        seed: u64,
        session: &Session,
    ) -> Result<Option<Party>, Status> {
        let key = self.is_real().then(|| self.read_key(session)).transpose()?.flatten();
        let open = || {
            if let Some(address) = self.listen {
                let socket = Udp::bind(address)?;
                session.console.say(format_args!("listening on {}", socket.address()));
                vm.listen(socket.serve(key), ServerOptions::default())?;
            } else if let Some(address) = self.connect {
                vm.connect(Udp::connect(address, key)?, &self.name)?;
            }
            let conditions = Conditions::new(self.lag, self.jitter, self.loss);
            self.clients
                .map(|_| Party::gather(vm, clients, &session.host, conditions, seed))
                .transpose()
        };
        open().map_err(|error| session.refuse(error))
    }

    fn read_key(&self, session: &Session) -> Result<Option<Key>, Status> {
        const GOOD_BYTES: usize = 16;
        const MOST_BYTES: u64 = 1 << 16;
        let Some(path) = &self.key else {
            session.console.say(
                "warning: without `--key`, the traffic is not authenticated and not encrypted",
            );
            return Ok(None);
        };
        let mut secret = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| {
            std::io::copy(&mut std::io::Read::take(file, MOST_BYTES + 1), &mut secret)
        });
        match read.map_err(|error| {
            session.refuse(format_args!("cannot read {}: {error}", path.display()))
        })? {
            1..=MOST_BYTES => {}
            _ => {
                return Err(session.refuse(format_args!(
                    "{} is no key: that has from 1 to {MOST_BYTES} bytes, and best 32 random ones",
                    path.display()
                )));
            }
        }
        if secret.len() < GOOD_BYTES {
            session.console.say(format_args!(
                "warning: the key in {} is short enough to be guessed",
                path.display()
            ));
        }
        Ok(Some(Key::from_secret(&secret)))
    }

    /// Says who has come and gone. Gives the reason if this client has been turned away.
    pub fn report(
        &self,
        runtime: &mut Runtime,
        has_joined: &mut bool,
        session: &Session,
    ) -> Option<String> {
        for event in runtime.take_network_events() {
            match event {
                NetworkEvent::Disconnected { reason } if !*has_joined => {
                    return Some(format!("cannot join: {reason}"));
                }
                NetworkEvent::Joined { .. } if self.clients.is_some() => continue,
                _ => session.console.say(format_args!("{}{event}", self.prefix())),
            }
            *has_joined = true;
        }
        None
    }

    /// Ends a real network. A game that is over first waits until its clients have all that it has sent.
    pub fn close(&self, runtime: &mut Runtime, will_be_saved: bool) -> Result<()> {
        const FRAME: Duration = Duration::from_millis(10);
        if self.listen.is_some() && runtime.has_quit()? {
            runtime.tick(0.0)?;
            for connection in runtime.network_statistics().connections {
                runtime.kick(connection.player, "the game is over")?;
            }
            for _ in 0..300 {
                if runtime.connection_count() > 0 {
                    std::thread::sleep(FRAME);
                    runtime.tick(FRAME.as_secs_f64())?;
                }
            }
        }
        // In a snapshot, the clients' players would become local ones.
        if self.is_real() || will_be_saved { runtime.disconnect() } else { Ok(()) }
    }
}
