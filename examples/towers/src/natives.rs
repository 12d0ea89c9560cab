//! What scripts see of the ECS. The natives own nothing: all that they touch is lent to them for a frame.

use bpvm::{UContext, UForeign, ufunctions};
use hecs::{ComponentError, Entity, World};

use crate::ecs::{self, Health, Position, Score, Speed};

/// The borrows that the scripts' turn takes, as any other system's would.
#[derive(UContext)]
pub struct Battle<'a> {
    pub world: &'a mut World,
    pub score: &'a mut Score,
}

/// Where announcements go.
pub trait Herald {
    fn announce(&mut self, line: &str);
}

impl Herald for Vec<String> {
    fn announce(&mut self, line: &str) {
        self.push(line.to_owned());
    }
}

/// An enemy on the lane.
#[derive(UForeign, Clone)]
#[uforeign(opaque, to = |entity| entity.to_bits().get(), from = Entity::from_bits)]
pub struct Enemy(Entity);

#[ufunctions(value)]
impl Enemy {
    /// Whether it is still on the lane, with some health.
    #[ufunction(getter)]
    fn is_alive(&self, #[context] battle: &Battle<'_>) -> bool {
        battle.world.get::<&Health>(self.0).is_ok_and(|health| health.current > 0)
    }

    #[ufunction(getter)]
    fn health(&self, #[context] battle: &Battle<'_>) -> Result<Health, ComponentError> {
        battle.world.get::<&Health>(self.0).map(|health| *health)
    }

    #[ufunction(setter)]
    fn set_health(
        &self,
        #[context] battle: &mut Battle<'_>,
        health: Health,
    ) -> Result<(), ComponentError> {
        battle.world.get::<&mut Health>(self.0).map(|mut stored| *stored = health)
    }

    #[ufunction(getter)]
    fn speed(&self, #[context] battle: &Battle<'_>) -> Result<f32, ComponentError> {
        battle.world.get::<&Speed>(self.0).map(|speed| speed.0)
    }

    #[ufunction(setter)]
    fn set_speed(
        &self,
        #[context] battle: &mut Battle<'_>,
        speed: f32,
    ) -> Result<(), ComponentError> {
        battle.world.get::<&mut Speed>(self.0).map(|mut stored| stored.0 = speed)
    }
}

pub struct Lane;

#[ufunctions(library)]
impl Lane {
    /// The living enemy that has come furthest, of those within reach of a place on the lane.
    #[ufunction(pure)]
    fn find_target(#[context] battle: &Battle<'_>, place: f32, reach: f32) -> Option<Entity> {
        let mut all = battle.world.query::<(Entity, &Position, &Health)>();
        let near = all.iter().filter(|(_, position, health)| {
            health.current > 0 && (position.0 - place).abs() <= reach
        });
        near.max_by(|left, right| left.1.0.total_cmp(&right.1.0)).map(|found| found.0)
    }

    /// How many enemies are on the lane.
    #[ufunction(pure)]
    fn enemy_count(#[context] battle: &Battle<'_>) -> u32 {
        battle.world.len()
    }

    /// Puts an enemy at the start of the lane.
    #[ufunction(category = "Waves")]
    fn spawn_enemy(#[context] battle: &mut Battle<'_>, health: i32, speed: f32) -> Option<Entity> {
        ecs::spawn_enemy(battle.world, battle.score, health, speed)
    }

    /// Tells the player something, with the score.
    #[ufunction(category = "Waves")]
    fn announce(#[context] battle: &Battle<'_>, #[context] herald: &mut dyn Herald, line: &str) {
        let Score { defeated, escaped, .. } = *battle.score;
        herald.announce(&format!("{line}: {defeated} defeated, {escaped} escaped"));
    }
}
