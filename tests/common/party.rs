//! A server and its clients in one process, on a simulated network.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bpvm::net::{Conditions, Multiplayer, ServerOptions, SimulatedNetwork};
use bpvm::{Fault, Gameplay, Result, Vm, VmBuilder};

pub const FRAME: f64 = 1.0 / 60.0;

pub fn conditions(lag: u64, jitter: u64, loss: f64) -> Conditions {
    Conditions::new(Duration::from_millis(lag), Duration::from_millis(jitter), loss)
}

/// One VM, with what it has said.
pub struct End {
    pub vm: Vm,
    pub lines: Arc<Mutex<Vec<String>>>,
    pub faults: Arc<Mutex<Vec<Fault>>>,
}

impl End {
    pub fn new(build: impl FnOnce(VmBuilder) -> Result<Vm>, name: &str, source: &str) -> Self {
        let lines = Arc::<Mutex<Vec<_>>>::default();
        let faults = Arc::<Mutex<Vec<_>>>::default();
        let (printed, reported) = (lines.clone(), faults.clone());
        let builder = Vm::builder()
            .on_output(move |line| {
                printed.lock().unwrap().push(format!(
                    "{}{}",
                    if line.is_warning { "warning: " } else { "" },
                    line.text
                ))
            })
            .on_fault(move |fault| reported.lock().unwrap().push(fault.clone()));
        let mut vm = build(builder).unwrap();
        vm.load_source(name, source).unwrap_or_else(|error| panic!("{error}"));
        Self { vm, lines, faults }
    }

    pub fn take_lines(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock().unwrap())
    }

    pub fn take_faults(&self) -> Vec<Fault> {
        std::mem::take(&mut self.faults.lock().unwrap())
    }
}

pub struct Party {
    pub network: SimulatedNetwork,
    pub server: End,
    pub clients: Vec<End>,
}

impl Party {
    pub fn new(mut server: End, options: ServerOptions, conditions: Conditions, seed: u64) -> Self {
        let network = SimulatedNetwork::new(conditions, seed);
        server.vm.listen(network.server(), options).unwrap();
        Self { network, server, clients: Vec::new() }
    }

    /// It begins to join with the next frame.
    pub fn invite(&mut self, mut client: End) {
        let name = format!("Player{}", self.clients.len() + 1);
        client.vm.connect(self.network.client().unwrap(), &name).unwrap();
        self.clients.push(client);
    }

    pub fn is_anyone_joining(&self) -> bool {
        self.clients
            .iter()
            .any(|client| client.vm.connection_count() > 0 && client.vm.local_player().is_none())
    }

    pub fn ends(&mut self) -> impl Iterator<Item = &mut End> {
        std::iter::once(&mut self.server).chain(&mut self.clients)
    }

    pub fn tick(&mut self) -> Result<()> {
        self.ends().try_for_each(|end| end.vm.tick(FRAME))
    }
}
