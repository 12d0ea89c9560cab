//! Finds the actors that a player's move has brought into range, or out of it.
//!
//! Each actor has a range of its own. So there is a grid for each power of two, and an actor is in the first whose cells are no
//! smaller than its range. All that can reach a point is then in the 27 cells around it, in each grid that is used.

use std::collections::BTreeMap;

use bpvm::stable::glam::DVec3;
use foldhash::HashMap;

/// Where an actor is seen from.
#[derive(Clone, Copy)]
pub struct Sphere {
    pub centre: DVec3,
    pub radius: f64,
}

impl Sphere {
    #[inline]
    pub fn holds(&self, point: DVec3) -> bool {
        self.centre.distance_squared(point) <= self.radius * self.radius
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    level: i32,
    cell: [i64; 3],
}

type Cell = HashMap<u64, Sphere>;

#[derive(Default)]
pub struct Grid {
    levels: BTreeMap<i32, HashMap<[i64; 3], Cell>>,
}

fn cell_of(point: DVec3, level: i32) -> [i64; 3] {
    (point * 2f64.powi(-level)).floor().to_array().map(|number| number as i64)
}

impl Grid {
    /// Adds, moves or removes an actor. `place` is what the last call for it has left there.
    pub fn put(&mut self, id: u64, place: &mut Option<Place>, sphere: Option<Sphere>) {
        let new = sphere.map(|sphere| {
            let level = sphere.radius.log2().ceil().clamp(-8.0, 1023.0) as i32;
            self.levels
                .entry(level)
                .or_default()
                .entry(cell_of(sphere.centre, level))
                .or_default()
                .insert(id, sphere);
            Place { level, cell: cell_of(sphere.centre, level) }
        });
        if let Some(old) = std::mem::replace(place, new).filter(|old| Some(*old) != new)
            && let Some(cells) = self.levels.get_mut(&old.level)
            && let Some(cell) = cells.get_mut(&old.cell)
            && cell.remove(&id).is_some()
            && cell.is_empty()
        {
            cells.remove(&old.cell);
            if cells.is_empty() {
                self.levels.remove(&old.level);
            }
        }
    }

    /// The actors that reach just one of two points, in no order.
    pub fn crossings(&self, from: Option<DVec3>, to: DVec3) -> Vec<u64> {
        let mut found = Vec::new();
        for (level, cells) in &self.levels {
            let around = |point| {
                let [x, y, z] = cell_of(point, *level);
                (0..27).map(move |index| {
                    [
                        x.saturating_add(index % 3 - 1),
                        y.saturating_add(index / 3 % 3 - 1),
                        z.saturating_add(index / 9 - 1),
                    ]
                })
            };
            let mut near: Vec<_> = from.into_iter().chain([to]).flat_map(around).collect();
            near.sort_unstable();
            near.dedup();
            for (id, sphere) in near.iter().filter_map(|cell| cells.get(cell)).flatten() {
                if from.is_some_and(|from| sphere.holds(from)) != sphere.holds(to) {
                    found.push(*id);
                }
            }
        }
        found
    }
}
