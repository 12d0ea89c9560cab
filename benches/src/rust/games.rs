//! The six programs that are like parts of games.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use bpvm::glam::DVec3;

use super::next_seed;

trait Shape {
    fn area(&self) -> f64;
    fn grow(&mut self, by: f64);
}

macro_rules! shapes {
    ($($name:ident: $area:expr, $growth:literal;)*) => {$(
        struct $name(f64);

        impl Shape for $name {
            fn area(&self) -> f64 {
                $area(self.0)
            }

            fn grow(&mut self, by: f64) {
                self.0 += $growth * by;
            }
        }
    )*};
}

shapes! {
    Square: |size: f64| size * size, 1.0;
    Circle: |size: f64| 3.125 * size * size, 1.0;
    Triangle: |size: f64| 0.43 * size * size, 2.0;
    Frame: |size: f64| size * size - 1.0, 1.0;
}

pub fn virtual_calls(size: usize) -> f64 {
    let mut seed = 1;
    let mut total = 0.0;
    let shape = |index: i32| -> Box<dyn Shape> {
        let size = f64::from(index % 10 + 1);
        match next_seed(&mut seed) % 4 {
            0 => Box::new(Square(size)),
            1 => Box::new(Circle(size)),
            2 => Box::new(Triangle(size)),
            _ => Box::new(Frame(size)),
        }
    };
    let mut shapes: Vec<_> = (0..1000).map(shape).collect();
    for _ in 0..size {
        for shape in &mut shapes {
            shape.grow(0.001);
            total += shape.area();
        }
    }
    total
}

const WIDTH: usize = 200;

fn search(costs: &[usize], start: usize, goal: usize) -> f64 {
    let mut spent = vec![usize::MAX; costs.len()];
    let mut open = BinaryHeap::from([Reverse((0, start))]);
    spent[start] = 0;
    while let Some(Reverse((_, cell))) = open.pop() {
        if cell == goal {
            return spent[cell] as f64;
        }
        for next in [cell + 1, cell - 1, cell + WIDTH, cell - WIDTH] {
            let total = spent[cell] + costs[next];
            if costs[next] > 0 && total < spent[next] {
                spent[next] = total;
                let left =
                    (next % WIDTH).abs_diff(goal % WIDTH) + (next / WIDTH).abs_diff(goal / WIDTH);
                open.push(Reverse((total + left, next)));
            }
        }
    }
    -1.0
}

pub fn a_star(size: usize) -> f64 {
    let mut seed = 1;
    let cost = |cell: usize| {
        let is_inside = [cell % WIDTH, cell / WIDTH].iter().all(|at| (1..WIDTH - 1).contains(at));
        next_seed(&mut seed) as usize % 6 * usize::from(is_inside)
    };
    let costs: Vec<_> = (0..WIDTH * WIDTH).map(cost).collect();
    (1..=size).map(|round| search(&costs, WIDTH + round, WIDTH * (WIDTH - 1) - 1 - round)).sum()
}

pub fn particles(size: usize) -> f64 {
    const STEP: f64 = 0.02;
    let particle = |i: i32| {
        (
            DVec3::from_array([i % 7 + 3, i % 5 - 2, i % 3 + 1].map(f64::from)),
            DVec3::Z * f64::from(i % 2),
        )
    };
    let mut particles: Vec<_> = (0..5000).map(particle).collect();
    for _ in 0..size {
        for (position, velocity) in &mut particles {
            let inward = (-*position).normalize();
            let pull = inward * (position.length() - 5.0) + inward.cross(DVec3::Y);
            *velocity = (*velocity + pull * STEP) * 0.99;
            *position += *velocity * STEP;
        }
    }
    particles.iter().map(|(position, velocity)| position.length() + velocity.length_squared()).sum()
}

pub fn binary_trees(size: usize) -> f64 {
    struct Node(Option<[Box<Node>; 2]>);
    fn grow(depth: usize) -> Box<Node> {
        Box::new(Node((depth > 0).then(|| [grow(depth - 1), grow(depth - 1)])))
    }
    fn count(tree: &Node) -> usize {
        1 + tree.0.as_ref().map_or(0, |[left, right]| count(left) + count(right))
    }
    let old = grow(size);
    let depths =
        (4..=size).step_by(2).flat_map(|depth| std::iter::repeat_n(depth, 1 << (size - depth + 4)));
    (depths.map(|depth| count(&grow(depth))).sum::<usize>() + count(&old)) as f64
}

pub fn strings(size: usize) -> f64 {
    let kinds = ["sword", "shield", "potion", "arrow"];
    let mut counts = HashMap::<String, usize>::new();
    let mut seed = 1;
    let mut total = 0;
    for turn in 0..size {
        let key = format!("{}_{}", kinds[next_seed(&mut seed) as usize % 4], seed % 1009);
        let count = counts.get(&key).unwrap_or(&0) + 1;
        total += format!("turn {turn}: found {key}, now {count}").len();
        counts.insert(key, count);
    }
    (total + counts.iter().map(|(key, count)| key.len() * count).sum::<usize>()) as f64
}

#[derive(Clone, Copy)]
enum Mood {
    Idle,
    Patrol,
    Chase,
    Attack,
    Flee,
}

/// It is given the agent, the tally, and what is broadcast.
type Listener = fn(&mut Agent, &mut i64, i64);

struct Agent {
    state: Mood,
    patience: i64,
    distance: i64,
    health: i64,
    seed: i64,
    /// To a change, and to a strike.
    listeners: [Vec<Listener>; 2],
}

impl Agent {
    fn roll(&mut self, sides: i64) -> i64 {
        next_seed(&mut self.seed) % sides
    }

    fn broadcast(&mut self, dispatcher: usize, tally: &mut i64, value: i64) {
        for index in 0..self.listeners[dispatcher].len() {
            self.listeners[dispatcher][index](self, tally, value);
        }
    }

    fn think(&mut self, tally: &mut i64) {
        let next = match self.state {
            Mood::Idle => {
                self.patience -= 1;
                (self.patience < 0).then_some(Mood::Patrol)
            }
            Mood::Patrol => (self.roll(6) == 0).then(|| {
                self.distance = 10;
                Mood::Chase
            }),
            Mood::Chase => {
                self.distance -= self.roll(4);
                (self.distance <= 0).then_some(Mood::Attack)
            }
            Mood::Attack => {
                let amount = self.roll(5);
                self.broadcast(1, tally, amount);
                self.health -= 3;
                (self.health < 8).then_some(Mood::Flee)
            }
            Mood::Flee => {
                self.health += 2;
                (self.health >= 20).then_some(Mood::Idle)
            }
        };
        if let Some(next) = next {
            self.state = next;
            self.broadcast(0, tally, next as i64);
        }
    }
}

pub fn state_machines(size: usize) -> f64 {
    let count: Listener = |_, tally, value| *tally += value;
    let settle: Listener = |agent, _, _| agent.patience = agent.roll(8);
    let agent = |seed| {
        let listeners = [vec![count, settle], vec![count]];
        Agent { state: Mood::Idle, patience: 0, distance: 0, health: 20, seed, listeners }
    };
    let mut agents: Vec<_> = (1..=1000).map(agent).collect();
    let mut tally = 0;
    for _ in 0..size {
        for agent in agents.iter_mut() {
            agent.think(&mut tally);
        }
    }
    tally as f64
}
