//! The Cranelift tier. It reads bytecode, never source, and compiles on a thread of its own.
//!
//! A function is `translate`d to the optimiser's `ir`, goes through the `passes`, and is then `emit`ted in Cranelift's form.
//! Machine code has fast paths for what is common. For everything else, and for every fault, it
//! puts the instruction's operands into a frame and calls the code that the interpreter calls.
#![warn(missing_docs)]

mod arena;
mod emit;
mod generation;
mod ir;
mod listeners;
mod passes;
mod perf;
mod shape;
mod stubs;
mod translate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;

use bpvm_vm::exec::{CodeGenerator, CodeOwner, Job};
use bpvm_vm::image::Image;
use generation::{Generation, Platform};
use perf::PerfMap;

/// Compiles a VM's functions with Cranelift.
#[derive(Default)]
pub struct Cranelift {
    target: Option<(Arc<Image>, CodeOwner)>,
    writes_perf_map: bool,
    /// Started by the first job, so that a short script pays nothing.
    worker: Option<Worker>,
}

struct Worker {
    requests: Sender<Request>,
    is_stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

enum Request {
    /// This waits its turn.
    Queue(Job),
    /// These become usable together, and share their pages.
    Compile(Vec<Job>),
    /// What is compiled from now on is for this image, which extends the last.
    Extend(Arc<Image>),
    /// Dropped once everything before it is done.
    Signal(#[expect(dead_code, reason = "dropping it is the signal")] Sender<()>),
}

impl Worker {
    const STACK_BYTES: usize = 16 << 20;

    fn spawn(
        platform: Platform,
        image: Arc<Image>,
        owner: CodeOwner,
        perf_map: Option<PerfMap>,
    ) -> std::io::Result<Self> {
        let (requests, received) = mpsc::channel();
        let is_stopping = Arc::new(AtomicBool::new(false));
        let stop = is_stopping.clone();
        let thread = bpvm_platform::spawn_worker("bpvm-jit", Self::STACK_BYTES, move || {
            work(Generation::new(platform, owner, perf_map), image, &received, &stop)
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
    let mut queued = Vec::new();
    while !is_stopping.load(Ordering::Relaxed) {
        let request = if queued.is_empty() {
            requests.recv().map_err(|_| TryRecvError::Disconnected)
        } else {
            requests.try_recv()
        };
        // The VM waits for any other request, which comes after all that is queued.
        let turns = match request {
            Ok(Request::Queue(_)) => 0,
            Ok(_) => queued.len(),
            Err(TryRecvError::Empty) => 1,
            Err(TryRecvError::Disconnected) => return,
        };
        for _ in 0..turns {
            let hottest = take_hottest(&mut queued, &image);
            generation.compile(&image, hottest.as_slice());
        }
        match request {
            Ok(Request::Queue(job)) => queued.push(job),
            Ok(Request::Compile(jobs)) => generation.compile(&image, &jobs),
            Ok(Request::Extend(extended)) => {
                image = extended;
                generation.learn(&image);
            }
            Ok(Request::Signal(_)) | Err(_) => {}
        }
    }
}

/// Of a function's own jobs, a loop comes first: a call is waiting in that.
fn take_hottest(queued: &mut Vec<Job>, image: &Image) -> Option<Job> {
    let urgency = |job @ (Job::Function(id) | Job::Loop(id, _)): Job| {
        (image.function(id).machine_code.heat(), matches!(job, Job::Loop(..)))
    };
    let hottest = (0..queued.len()).max_by_key(|index| urgency(queued[*index]))?;
    Some(queued.swap_remove(hottest))
}

/// Every script function as the optimiser leaves it, as text for people. Tests can have it skip a pass, and leave the slow paths out.
pub fn describe(
    image: &Image,
    owner: CodeOwner,
    skipped_pass: Option<&str>,
    shows_slow_paths: bool,
) -> Result<String, String> {
    let mut generation = Generation::new(Platform::acquire()?, owner, None);
    generation.learn(image);
    let passes: Vec<_> =
        passes::PASSES.iter().copied().filter(|pass| Some(pass.0) != skipped_pass).collect();
    let listings = image.script_functions().map(|function| {
        let body = match generation.describe(image, function, &passes) {
            Ok(graph) if shows_slow_paths => graph.to_string(),
            Ok(graph) => format!("{graph:#}"),
            Err(reason) => format!("  // It stays interpreted because {reason}.\n"),
        };
        format!("function {}\n{body}", function.name)
    });
    Ok(listings.collect::<Vec<_>>().join("\n"))
}

fn refuse(image: &Image, jobs: &[Job], reason: &str) {
    for Job::Function(function) | Job::Loop(function, _) in jobs {
        image.function(*function).machine_code.refuse(reason.to_owned());
    }
}

impl Cranelift {
    /// One that names its code in the file where `perf` looks, if `writes_perf_map`.
    pub fn new(writes_perf_map: bool) -> Self {
        Self { target: None, writes_perf_map, worker: None }
    }

    fn request(&mut self, request: Request) -> Result<(), String> {
        let Some((image, owner)) = &self.target else { return Ok(()) };
        let worker = match self.worker.take() {
            Some(worker) => worker,
            None => {
                let perf_map =
                    self.writes_perf_map.then(PerfMap::open).transpose().map_err(|error| {
                        format!("the map for `perf` cannot be written: {error}")
                    })?;
                let worker =
                    Worker::spawn(Platform::acquire()?, image.clone(), owner.clone(), perf_map);
                worker.map_err(|error| format!("the compiler's thread could not start: {error}"))?
            }
        };
        _ = self.worker.insert(worker).requests.send(request);
        Ok(())
    }
}

impl CodeGenerator for Cranelift {
    fn start(&mut self, image: Arc<Image>, owner: CodeOwner) {
        self.target = Some((image, owner));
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
        self.request(Request::Queue(job))
    }

    fn compile_all(&mut self) -> Result<(), String> {
        let functions = self.target.iter().flat_map(|(image, _)| image.script_functions());
        let jobs: Vec<_> = functions
            .filter(|function| !function.machine_code.has_entry())
            .map(|function| Job::Function(function.id))
            .collect();
        if !jobs.is_empty() {
            self.request(Request::Compile(jobs))?;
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
