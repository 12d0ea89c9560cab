//! The game as it was before it had scripts: components, and systems that borrow what they need.

use hecs::{Entity, World};

/// How far along the lane an enemy has to get.
pub const LANE_LENGTH: f32 = 30.0;

#[derive(Clone, Copy)]
pub struct Position(pub f32);

#[derive(Clone, Copy)]
pub struct Speed(pub f32);

#[derive(Clone, Copy, Default, bpvm::UStruct)]
pub struct Health {
    pub current: i32,
    pub most: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub spawned: u32,
    pub defeated: u32,
    pub escaped: u32,
}

/// Enemies are numbered, and no number comes twice. So an entity that a script still holds names no other after a save is loaded.
pub fn spawn_enemy(
    world: &mut World,
    score: &mut Score,
    health: i32,
    speed: f32,
) -> Option<Entity> {
    let entity = Entity::from_bits(1 << 32 | u64::from(score.spawned))?;
    score.spawned += 1;
    world.spawn_at(entity, (Position(0.0), Speed(speed), Health { current: health, most: health }));
    Some(entity)
}

pub fn advance(world: &mut World, seconds: f32) {
    for (position, speed) in world.query_mut::<(&mut Position, &Speed)>() {
        position.0 += speed.0 * seconds;
    }
}

pub fn remove_finished(world: &mut World, score: &mut Score) {
    let mut finished = Vec::new();
    for (entity, position, health) in world.query_mut::<(Entity, &Position, &Health)>() {
        match (health.current <= 0, position.0 >= LANE_LENGTH) {
            (true, _) => score.defeated += 1,
            (false, true) => score.escaped += 1,
            (false, false) => continue,
        }
        finished.push(entity);
    }
    for entity in finished {
        _ = world.despawn(entity);
    }
}
