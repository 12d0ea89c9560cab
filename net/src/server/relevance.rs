//! Who has a copy of which actor.
//!
//! An actor that has changed is checked against all players at once. A player who has moved is checked against the actors
//! nearby, at most five times a second. An override of `IsRelevantTo` may depend on anything, so it is asked that often, and also
//! before any change of its actor is sent.

use bpvm::stable::glam::DVec3;
use bpvm::stable::{Obj, Result, Runtime};
use bpvm_stdlib::gameplay::bridge::ActorNetworkEvents;
use bpvm_stdlib::gameplay::public::{Actor, Controller, Gameplay};

use super::Server;
use super::grid::Sphere;
use super::players::Players;
use super::replica::Replica;
use super::replicas::Replicas;
use super::viewer::Viewer;
use crate::end::{End, run_scripts};

const SECONDS_BETWEEN_CHECKS: f64 = 0.2;

/// The clients who are playing.
#[derive(Default)]
pub struct Audience {
    /// By their players' indices.
    viewers: Vec<Option<Viewer>>,
    pub everyone: Players,
    /// The viewers' viewpoints again, side by side.
    viewpoints: Vec<(usize, DVec3)>,
}

enum Rule {
    Everyone,
    Nobody,
    Within(Sphere),
    Only(Players),
}

impl Rule {
    /// For the players who do not own it.
    fn of(replica: &Replica) -> Self {
        match &replica.poll {
            Some(poll) => Self::Only(poll.answers),
            None if replica.settings.only_relevant_to_owner => Self::Nobody,
            None if replica.settings.cull_distance == f64::INFINITY => Self::Everyone,
            None => Self::Within(Sphere {
                centre: replica.motion.transform.location,
                radius: replica.settings.cull_distance,
            }),
        }
    }

    fn admits(&self, viewer: &Viewer) -> bool {
        match self {
            Self::Everyone => true,
            Self::Nobody => false,
            Self::Within(sphere) => viewer.viewpoint.is_some_and(|point| sphere.holds(point)),
            Self::Only(players) => players.has(viewer.player),
        }
    }
}

impl Audience {
    pub fn get(&self, player: usize) -> Option<&Viewer> {
        self.viewers.get(player)?.as_ref()
    }

    pub fn get_mut(&mut self, player: usize) -> Option<&mut Viewer> {
        self.viewers.get_mut(player)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Viewer> {
        self.viewers.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Viewer> {
        self.viewers.iter_mut().flatten()
    }

    pub fn add(&mut self, viewer: Viewer) {
        let player = viewer.player;
        self.viewers.resize_with(self.viewers.len().max(player + 1), || None);
        self.viewers[player] = Some(viewer);
        self.everyone.set(player, true);
    }

    pub fn remove(&mut self, player: usize, replicas: &mut Replicas) -> Option<Viewer> {
        let viewer = self.viewers.get_mut(player)?.take()?;
        self.everyone.set(player, false);
        for id in viewer.views.keys() {
            if let Some(replica) = replicas.all.get_mut(id) {
                replica.viewers.set(player, false);
            }
        }
        Some(viewer)
    }

    /// Follows the players' pawns, and gives those who have just joined their first copies.
    pub fn look_around(
        &mut self,
        runtime: &mut Runtime,
        replicas: &mut Replicas,
        now: f64,
    ) -> Result<()> {
        self.viewpoints.clear();
        for viewer in self.viewers.iter_mut().flatten() {
            let old = viewer.viewpoint;
            // A player without a pawn goes on seeing from where the last one was.
            if let Some(location) =
                pawn_location(runtime, viewer.player)?.filter(|location| Some(*location) != old)
            {
                let turn = |time: f64| {
                    (time / SECONDS_BETWEEN_CHECKS + viewer.player as f64 * 0.618).floor()
                };
                if old.is_none() || turn(now) > turn(viewer.looked_at) {
                    viewer.viewpoint = Some(location);
                    viewer.looked_at = now;
                }
            }
            let ids = match viewer.viewpoint.filter(|new| Some(*new) != old) {
                _ if std::mem::take(&mut viewer.is_new) => replicas.all.keys().copied().collect(),
                Some(new) => replicas.grid.crossings(old, new),
                None => Vec::new(),
            };
            for id in ids {
                let Some(replica) = replicas.all.get_mut(&id) else { continue };
                let is_relevant =
                    replica.owner == Some(viewer.player) || Rule::of(replica).admits(viewer);
                if is_relevant != replica.viewers.has(viewer.player) {
                    replica.viewers.set(viewer.player, is_relevant);
                    viewer.set_relevant(id, is_relevant, now);
                    // A new copy gets the present values.
                    replica.state.is_urgent |= is_relevant && replica.state.is_dirty;
                }
            }
            self.viewpoints.extend(viewer.viewpoint.map(|point| (viewer.player, point)));
        }
        Ok(())
    }

    /// Decides anew who has a copy of one actor, and gives its sphere if it has one.
    pub fn judge(&mut self, replica: &mut Replica, now: f64) -> Option<Sphere> {
        let rule = Rule::of(replica);
        let mut wanted = Players::default();
        match rule {
            Rule::Everyone => wanted = self.everyone,
            Rule::Nobody => {}
            Rule::Only(players) => wanted = players,
            Rule::Within(sphere) => {
                for (player, _) in self.viewpoints.iter().filter(|(_, point)| sphere.holds(*point))
                {
                    wanted.set(*player, true);
                }
            }
        }
        if let Some(owner) = replica.owner {
            wanted.set(owner, true);
        }
        for player in wanted.differing_from(replica.viewers).iter() {
            if let Some(viewer) = self.get_mut(player) {
                replica.viewers.set(player, wanted.has(player));
                viewer.set_relevant(replica.id, wanted.has(player), now);
            }
        }
        if let Rule::Within(sphere) = rule { Some(sphere) } else { None }
    }
}

fn pawn_location(runtime: &mut Runtime, player: usize) -> Result<Option<DVec3>> {
    let Some(controller) = runtime.player_controller(player)? else { return Ok(None) };
    let pawn = Controller::get_pawn(runtime, controller.upcast())?;
    Ok(pawn
        .and_then(|pawn| runtime.get(pawn).ok())
        .map(|pawn| pawn.base.location)
        .filter(|location| location.is_finite()))
}

/// Asks the overrides of `IsRelevantTo` that are due. Together they get one frame's steps.
pub fn poll(runtime: &mut Runtime) -> Result<()> {
    let (due, players) =
        Server::with(runtime, |_, server| Ok((server.take_due_polls(), server.audience.everyone)))?;
    if due.is_empty() {
        return Ok(());
    }
    run_scripts(runtime, runtime.limits().steps, |runtime| {
        for (id, actor) in due {
            let answers = ask(runtime, actor, players)?;
            Server::with(runtime, |_, server| {
                let has_changed = |replica: &Replica| {
                    replica.poll.as_ref().is_some_and(|poll| poll.answers != answers)
                };
                if server.replicas.get(id).is_some_and(has_changed)
                    && let Some(replica) = server.replicas.activate(id)
                {
                    replica.poll.get_or_insert_default().answers = answers;
                    replica.state.needs_relevance = true;
                    replica.state.is_urgent = true;
                }
                Ok(())
            })?;
        }
        Ok(())
    })
    .map(drop)
}

fn ask(runtime: &mut Runtime, actor: Obj<Actor>, players: Players) -> Result<Players> {
    let mut answers = Players::default();
    for player in players.iter() {
        if let Some(controller) = runtime.player_controller(player)? {
            let answer = actor.is_relevant_to(runtime, controller);
            answers.set(player, runtime.report(answer)?.unwrap_or(false));
        }
    }
    Ok(answers)
}

impl Server {
    fn take_due_polls(&mut self) -> Vec<(u64, Obj<Actor>)> {
        let has_newcomers = self.audience.iter().any(|viewer| viewer.is_new);
        let mut due = Vec::new();
        for id in &self.replicas.polled {
            let Some(replica) = self.replicas.all.get_mut(id) else { continue };
            let has_news = replica.state.is_dirty || replica.state.is_urgent;
            if let Some(poll) = replica
                .poll
                .as_mut()
                .filter(|poll| has_newcomers || has_news || poll.next_at <= self.now)
            {
                poll.next_at = self.now + SECONDS_BETWEEN_CHECKS;
                due.push((*id, replica.actor));
            }
        }
        due
    }
}
