//! One pass: the work at the end of a frame, or of a level.
//!
//! Destroyed actors keep their members until it is over, so their last values and events can still be sent.

use bpvm::replication::Output;
use bpvm::stable::{Result, Runtime};
use bpvm_stdlib::gameplay::bridge;

use super::replica::Capture;
use super::viewer::Fate;
use super::writer::{Level, News, Writer};
use super::{Server, relevance};
use crate::end::{End, without_steps};
use crate::protocol::Moment;

pub fn end_frame(runtime: &mut Runtime) -> Result<()> {
    run(runtime, false)?;
    Server::with(runtime, |runtime, server| {
        server.has_sent = true;
        server.dismiss_unseated(runtime);
        server.close_finished_connections();
        Ok(())
    })
}

pub fn end_level(runtime: &mut Runtime) -> Result<()> {
    run(runtime, true)
}

fn run(runtime: &mut Runtime, closes_level: bool) -> Result<()> {
    let gather = |runtime: &mut Runtime, server: &mut Server| {
        server.replicas.admit(runtime, &server.wire)?;
        server.replicas.take_changes(runtime)?;
        Ok(!server.replicas.polled.is_empty())
    };
    if without_steps(runtime, |runtime| Server::with(runtime, gather))? {
        relevance::poll(runtime)?;
        without_steps(runtime, |runtime| Server::with(runtime, gather))?;
    }
    without_steps(runtime, |runtime| {
        Server::with(runtime, |runtime, server| {
            server.tick += 1;
            server.audience.look_around(runtime, &mut server.replicas, server.now)?;
            let ended = server.capture_changes(runtime);
            server.write(runtime, closes_level)?;
            for id in ended {
                server.replicas.remove(id);
            }
            server.replicas.last_order = bridge::last_order(runtime)?;
            Ok(())
        })
    })
}

impl Server {
    /// Goes through the active replicas, and gives those that have ended.
    fn capture_changes(&mut self, runtime: &mut Runtime) -> Vec<u64> {
        let mut active = std::mem::take(&mut self.replicas.active);
        active.sort_unstable();
        let mut ended = Vec::new();
        let mut scratch = Output::default();
        active.retain(|&id| {
            if self.replicas.get(id).is_some_and(|replica| replica.state.is_dirty) {
                self.replicas.update_owner(runtime, id);
            }
            let Some(replica) = self.replicas.all.get_mut(&id) else { return false };
            let fate = match runtime.is_valid(replica.actor) {
                false => Fate::Destroyed,
                true if replica.settings.replicates => Fate::Stays,
                true => Fate::Irrelevant,
            };
            let structure = replica.structure;
            let mut has_news = std::mem::take(&mut replica.state.is_urgent);
            if replica.state.is_dirty
                && (has_news || fate != Fate::Stays || replica.is_due(self.now))
            {
                let location = replica.motion.transform.location;
                let mut capture = Capture {
                    wire: &self.wire,
                    ids: &self.replicas.ids,
                    tick: self.tick,
                    now: self.now,
                    scratch: &mut scratch,
                };
                has_news |= replica.capture(runtime, &mut capture);
                replica.state.needs_relevance |=
                    replica.place.is_some() && replica.motion.transform.location != location;
                if replica.state.has_strangers {
                    self.replicas.with_strangers.insert(id);
                }
            }
            has_news |= structure != replica.structure
                || !replica.state.is_dirty && replica.motion.settle(self.tick, self.now);
            if std::mem::take(&mut replica.state.needs_relevance) {
                let sphere = self.audience.judge(replica, self.now);
                self.replicas.grid.put(id, &mut replica.place, sphere);
            }
            for player in replica.viewers.iter().take_while(|_| has_news || fate != Fate::Stays) {
                match self.audience.get_mut(player) {
                    Some(viewer) if fate == Fate::Stays => viewer.wake(id, self.now),
                    Some(viewer) => viewer.end(id, fate),
                    None => {}
                }
            }
            if fate != Fate::Stays {
                ended.push(id);
                return false;
            }
            replica.state.is_active = replica.state.is_dirty || !replica.motion.is_at_rest();
            replica.state.is_active
        });
        self.replicas.active = active;
        ended
    }

    fn write(&mut self, runtime: &mut Runtime, closes_level: bool) -> Result<()> {
        let (game_time, pace) = bridge::clock(runtime)?;
        let level = bridge::level(runtime)?;
        let sublevels = bridge::sublevels(runtime)?;
        let mut levels = Vec::new();
        for script in level.into_iter().chain(sublevels).filter(|script| runtime.is_valid(*script))
        {
            levels.push(Level {
                id: bridge::order(&runtime.get(script)?.base),
                class: runtime.class_handle_of(script)?,
                is_sublevel: Some(script) != level,
            });
        }
        let calls = std::mem::take(&mut self.calls);
        self.queued_bytes = 0;
        let moment = Moment { tick: self.tick, milliseconds: (game_time * 1000.0).ceil() as u64 };
        let news = News {
            runtime,
            replicas: &self.replicas.all,
            calls: &calls,
            levels: &levels,
            closes_level,
            moment,
            pace,
            now: self.now,
        };
        let mut overloaded = Vec::new();
        let mut writer =
            Writer::new(&news, &mut *self.transport, &mut self.replicas.traffic, &self.options);
        for viewer in self.audience.iter_mut() {
            if !writer.write(viewer) {
                overloaded.push(viewer.peer);
            }
        }
        for peer in overloaded {
            self.dismiss(peer, "the client's backlog is too large");
        }
        Ok(())
    }
}
