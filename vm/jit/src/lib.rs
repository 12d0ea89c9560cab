//! The Cranelift tier. It reads bytecode, never source, and compiles on a thread of its own.
//!
//! Machine code has fast paths for what is common. For everything else, and for every fault, it
//! puts the instruction's operands into a frame and calls the code that the interpreter calls.
#![warn(missing_docs)]

mod arena;
mod generation;
mod shape;
mod stubs;
mod translate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use bpvm_vm::exec::{CodeGenerator, Job};
use bpvm_vm::image::Image;
use generation::{Generation, Platform};

/// Compiles a VM's functions with Cranelift.
#[derive(Default)]
pub struct Cranelift {
    /// The image, and the address of the machine.
    target: Option<(Arc<Image>, usize)>,
    /// Started by the first job, so that a short script pays nothing.
    worker: Option<Worker>,
}

struct Worker {
    requests: Sender<Request>,
    is_stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

enum Request {
    /// These become usable together, and share their pages.
    Compile(Vec<Job>),
    /// What is compiled from now on is for this image, which extends the last.
    Extend(Arc<Image>),
    /// Dropped once everything before it is done.
    Signal(#[expect(dead_code, reason = "dropping it is the signal")] Sender<()>),
}

impl Worker {
    const STACK_BYTES: usize = 16 << 20;

    fn spawn(platform: Platform, image: Arc<Image>, machine: usize) -> std::io::Result<Self> {
        let (requests, received) = mpsc::channel();
        let is_stopping = Arc::new(AtomicBool::new(false));
        let stop = is_stopping.clone();
        let thread = bpvm_platform::spawn_worker("bpvm-jit", Self::STACK_BYTES, move || {
            work(Generation::new(platform, machine), image, &received, &stop)
        })?;
        Ok(Self { requests, is_stopping, thread })
    }
}

/// The code lives as long as this runs: until the VM hangs up.
fn work(
    mut generation: Generation,
    mut image: Arc<Image>,
    requests: &Receiver<Request>,
    is_stopping: &AtomicBool,
) {
    generation.learn(&image);
    for request in requests.iter().filter(|_| !is_stopping.load(Ordering::Relaxed)) {
        match request {
            Request::Compile(jobs) => generation.compile(&image, &jobs),
            Request::Extend(extended) => {
                image = extended;
                generation.learn(&image);
            }
            Request::Signal(_) => {}
        }
    }
}

fn refuse(image: &Image, jobs: &[Job], reason: &str) {
    for Job::Function(function) | Job::Loop(function, _) in jobs {
        image.function(*function).machine_code.refuse(reason.to_owned());
    }
}

impl Cranelift {
    fn request(&mut self, jobs: Vec<Job>) -> Result<(), String> {
        let Some((image, machine)) = &self.target else { return Ok(()) };
        let worker = match self.worker.take() {
            Some(worker) => worker,
            None => {
                let worker = Worker::spawn(Platform::acquire()?, image.clone(), *machine);
                worker.map_err(|error| format!("the compiler's thread could not start: {error}"))?
            }
        };
        _ = self.worker.insert(worker).requests.send(Request::Compile(jobs));
        Ok(())
    }
}

impl CodeGenerator for Cranelift {
    fn start(&mut self, image: Arc<Image>, machine: usize) {
        self.target = Some((image, machine));
    }

    fn extend(&mut self, image: Arc<Image>) {
        if let Some(worker) = &self.worker {
            _ = worker.requests.send(Request::Extend(image.clone()));
        }
        self.wait();
        if let Some((target, _)) = &mut self.target {
            *target = image;
        }
    }

    fn submit(&mut self, job: Job) -> Result<(), String> {
        self.request(vec![job])
    }

    fn compile_all(&mut self) -> Result<(), String> {
        let functions = self.target.iter().flat_map(|(image, _)| image.script_functions());
        let jobs: Vec<_> = functions
            .filter(|function| !function.machine_code.has_entry())
            .map(|function| Job::Function(function.id))
            .collect();
        if !jobs.is_empty() {
            self.request(jobs)?;
            self.wait();
        }
        Ok(())
    }

    fn wait(&mut self) {
        let (signal, done) = mpsc::channel();
        if self
            .worker
            .as_ref()
            .is_some_and(|worker| worker.requests.send(Request::Signal(signal)).is_ok())
        {
            _ = done.recv();
        }
    }

    fn stop(&mut self) {
        self.target = None;
        if let Some(Worker { requests, is_stopping, thread }) = self.worker.take() {
            is_stopping.store(true, Ordering::Relaxed);
            drop(requests);
            // It catches its own panics.
            _ = thread.join();
        }
    }
}

impl Drop for Cranelift {
    fn drop(&mut self) {
        self.stop();
    }
}
