//! What a game gives its own `bp`: natives, the data that they take as contexts, and its terms for mods.

use bpvm::{Contexts, Gameplay, Mod, Runtime, VmBuilder};

/// A game's own data, for [`main_for`](crate::main_for). Each world that a command runs, and so each test, gets a new one.
pub trait Game: Default + 'static {
    /// Begins a VM with the game's natives. The standard library is added to it.
    fn builder() -> VmBuilder;

    /// Calls `body` once, with all that the natives take as contexts.
    fn lend(&mut self, body: &mut dyn FnMut(&mut Contexts<'_>));

    /// Runs one frame, with the contexts lent. Put the game's own systems around the tick here.
    fn frame(runtime: &mut Runtime, seconds: f64) -> bpvm::Result<()> {
        runtime.tick(seconds)
    }

    /// Gives each mod its permissions and its steps.
    fn prepare_mod(given: Mod) -> Mod {
        given
    }
}

/// What runs with the game's contexts.
type Borrower<'a> = &'a mut dyn FnMut(&mut Contexts<'_>);

/// Holds one world's data, and lends it each time that it is called.
pub type Lender = Box<dyn FnMut(Borrower<'_>)>;

/// What a command needs of either kind of host.
pub struct Host {
    pub builder: Box<dyn Fn() -> VmBuilder>,
    pub new_world: fn() -> Lender,
    pub frame: fn(&mut Runtime, f64) -> bpvm::Result<()>,
    pub prepare_mod: fn(Mod) -> Mod,
}

impl Host {
    /// One with no contexts.
    pub fn with_natives(builder: impl Fn() -> VmBuilder + 'static) -> Self {
        Self {
            builder: Box::new(builder),
            new_world: || Box::new(|body| body(&mut Contexts::new())),
            frame: |runtime, seconds| runtime.tick(seconds),
            prepare_mod: |given| given,
        }
    }

    pub fn of<G: Game>() -> Self {
        Self {
            builder: Box::new(G::builder),
            new_world: || {
                let mut game = G::default();
                Box::new(move |body| game.lend(body))
            },
            frame: G::frame,
            prepare_mod: G::prepare_mod,
        }
    }
}
