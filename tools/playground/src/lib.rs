//! The playground's VM, as a WebAssembly module that imports nothing.
//!
//! A worker writes a request as JSON into a buffer here, and reads the answer from the same one.
#![expect(unsafe_code, reason = "the exports keep their names; no code here is unsafe")]

mod check;
mod world;

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::{Value, json};
use world::World;

const FILE: &str = "playground.bp";

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static PLAYGROUND: RefCell<Playground> = RefCell::default();
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
enum Request {
    Check { text: String },
    Run { text: String },
    Reload { text: String },
    Frame,
}

#[derive(Default)]
struct Playground {
    checker: check::Checker,
    world: Option<World>,
}

impl Playground {
    fn answer(&mut self, request: &[u8]) -> Result<Value, Box<dyn std::error::Error>> {
        Ok(match serde_json::from_slice(request)? {
            Request::Check { text } => self.checker.check(&text)?,
            Request::Run { text } => {
                // Two worlds at once could use up the memory.
                self.world = None;
                self.world.insert(World::start(&text)?).report(true)
            }
            Request::Reload { text } => {
                self.world.as_mut().ok_or("nothing is running")?.reload(&text)
            }
            Request::Frame => self.world.as_mut().ok_or("nothing is running")?.play_frame(),
        })
    }
}

/// Gives the buffer a length, and says where it is.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Replaces the request in the buffer by its answer, and gives that one's length.
#[unsafe(no_mangle)]
pub extern "C" fn answer() -> usize {
    BUFFER.with_borrow_mut(|buffer| {
        let answer = PLAYGROUND.with_borrow_mut(|playground| playground.answer(buffer));
        *buffer = answer
            .unwrap_or_else(|error| json!({ "error": error.to_string() }))
            .to_string()
            .into_bytes();
        buffer.len()
    })
}
