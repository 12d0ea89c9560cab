//! Replicates one scene to 100 real clients with bpvm and with `bevy_replicon`, frame about, and fails if a target is missed.
//!
//! Both hand their messages over in memory, so neither's figures have a transport's work or headers.

mod ours;
#[cfg(feature = "replicon")]
mod replicon;
mod scene;

use std::time::Duration;

use bpvm::glam::DVec3;
use bpvm_bench_common::Failure;
use scene::{CLIENTS, MOVERS, RANGE, Scene, Spread};

const WARM_FRAMES: usize = 60;
const FRAMES: usize = 300;

/// A server with its clients.
trait Game {
    /// Plays one frame on all ends, and gives the server's time and the bytes that it has sent.
    fn play(&mut self, scene: &Scene, frame: usize) -> Result<(Duration, usize), Failure>;

    /// Where a client has its copies.
    fn copies(&mut self, client: usize) -> Result<Vec<DVec3>, Failure>;
}

struct Row {
    title: &'static str,
    scene: Scene,
    game: Box<dyn Game>,
    times: Vec<Duration>,
    bytes: usize,
}

impl Row {
    fn new<G: Game + 'static>(
        title: &'static str,
        scene: Scene,
        start: fn(&Scene) -> Result<G, Failure>,
    ) -> Result<Self, Failure> {
        Ok(Self { title, game: Box::new(start(&scene)?), scene, times: Vec::new(), bytes: 0 })
    }

    fn mean_milliseconds(&self) -> f64 {
        self.times.iter().sum::<Duration>().as_secs_f64() * 1000.0 / FRAMES as f64
    }

    /// Checks that the clients have what is in range, but for what is about to come or go, and gives how many copies each has.
    fn check(&mut self, frame: usize) -> Result<usize, Failure> {
        const SLACK: f64 = 2.0;
        let mut total = 0;
        for client in 0..CLIENTS {
            let copies = self.game.copies(client)?;
            let viewpoint = self.scene.player(client, frame);
            let actors = (0..self.scene.homes.len()).map(|index| self.scene.actor(index, frame));
            let is_missing = |actor: DVec3| {
                actor.distance(viewpoint) < RANGE - SLACK
                    && copies.iter().all(|copy| copy.distance_squared(actor) > 1.0)
            };
            if actors.into_iter().any(is_missing)
                || copies.iter().any(|copy| copy.distance(viewpoint) > RANGE + SLACK)
            {
                return Err(format!("{}: client {client} has the wrong copies", self.title).into());
            }
            total += copies.len();
        }
        Ok(total / CLIENTS)
    }
}

fn main() -> Result<(), Failure> {
    let usual = || Scene::new(9000, Spread::Around);
    let mut rows = vec![
        Row::new("bpvm", usual(), ours::Ours::start)?,
        Row::new(
            "bpvm, with 90,000 idle actors in a larger world",
            Scene::new(90_000, Spread::Around),
            ours::Ours::start,
        )?,
        Row::new(
            "bpvm, with 90,000 idle actors in the same place",
            Scene::new(90_000, Spread::Among),
            ours::Ours::start,
        )?,
        #[cfg(feature = "replicon")]
        Row::new("bevy_replicon", usual(), replicon::Replicon::start)?,
    ];
    for frame in 0..WARM_FRAMES + FRAMES {
        for row in &mut rows {
            let (time, bytes) = row.game.play(&row.scene, frame)?;
            if frame >= WARM_FRAMES {
                row.times.push(time);
                row.bytes += bytes;
            }
        }
    }
    let scene = &rows[0].scene;
    let seen_moving = |frame: usize, client: usize| {
        (0..MOVERS)
            .filter(|index| {
                scene.actor(*index, frame).distance(scene.player(client, frame)) <= RANGE
            })
            .count()
    };
    let updates: usize = (WARM_FRAMES..WARM_FRAMES + FRAMES)
        .flat_map(|frame| (0..CLIENTS).map(move |client| seen_moving(frame, client)))
        .sum();

    println!(
        "| Server | Copies on each client | ms a frame | Slowest frame | Bytes a frame to each client | Bytes for each move seen |\n|---|--:|--:|--:|--:|--:|"
    );
    for row in &mut rows {
        let copies = row.check(WARM_FRAMES + FRAMES - 1)?;
        let slowest = row.times.iter().max().copied().unwrap_or_default().as_secs_f64() * 1000.0;
        let bytes = row.bytes / FRAMES / CLIENTS;
        println!(
            "| {} | {copies} | {:.2} | {slowest:.1} | {bytes} | {:.1} |",
            row.title,
            row.mean_milliseconds(),
            row.bytes as f64 / updates as f64
        );
    }
    let ours = &rows[0];
    let targets = [
        ("at most 12 bytes for a move", ours.bytes <= 12 * updates),
        (
            "at most twice the time with ten times the idle actors",
            rows[1].mean_milliseconds() <= 2.0 * ours.mean_milliseconds(),
        ),
        (
            "at most half of the peer's time",
            rows.get(3)
                .is_none_or(|peer| ours.mean_milliseconds() <= peer.mean_milliseconds() / 2.0),
        ),
        ("no more bytes than the peer", rows.get(3).is_none_or(|peer| ours.bytes <= peer.bytes)),
    ];
    targets
        .iter()
        .find(|(_, is_met)| !is_met)
        .map_or(Ok(()), |(target, _)| Err(format!("missed: {target}").into()))
}
