//! Pushes bodies out of walls and each other, and tells scripts what touches what.

use bpvm::gameplay::ActorComponent;
use bpvm::glam::{DVec2, Vec3Swizzles};
use bpvm::{Actor, Obj, Result, Runtime, UClass, UEnum, ufunctions};

#[derive(UEnum, Clone, Copy, Default, PartialEq, Eq)]
pub enum Contact {
    /// It only hears of what it touches.
    #[default]
    Trigger,
    /// It is pushed by walls and by other bodies.
    Body,
    Wall,
}

/// A box with round corners around its actor, which does not turn. Either part may be zero.
#[derive(UClass, Default)]
#[repr(C)]
pub struct Collider {
    #[uparent]
    base: ActorComponent,
    #[uproperty]
    contact: Contact,
    #[uproperty]
    half_size: DVec2,
    #[uproperty]
    radius: f64,
}

#[ufunctions]
impl Collider {
    /// Broadcast in each frame in which it overlaps another.
    #[ufunction(dispatcher)]
    fn on_touch(other: Obj<Collider>);
}

/// A copy of what is needed of a collider, so that the search for pairs does not ask the VM.
struct Solid {
    collider: Obj<Collider>,
    actor: Obj<Actor>,
    contact: Contact,
    centre: DVec2,
    half_size: DVec2,
    radius: f64,
}

impl Solid {
    /// The shortest move that takes it out of the other, if they overlap.
    fn way_out_of(&self, other: &Self) -> Option<DVec2> {
        let offset = self.centre - other.centre;
        let reach = self.radius + other.radius;
        let gap = offset.abs() - (self.half_size + other.half_size);
        let outside = gap.max(DVec2::ZERO);
        let way = match outside.length() {
            distance if distance >= reach && gap.max_element() >= 0.0 => return None,
            distance if distance > 0.0 => outside * (reach / distance - 1.0),
            _ if gap.x > gap.y => DVec2::X * (reach - gap.x),
            _ => DVec2::Y * (reach - gap.y),
        };
        Some(way * offset.signum())
    }

    /// How much of the way out of the other is its own to go.
    fn share(&self, other: &Self) -> f64 {
        match (self.contact, other.contact) {
            (Contact::Body, Contact::Body) => 0.5,
            (Contact::Body, Contact::Wall) => 1.0,
            _ => 0.0,
        }
    }
}

fn gather(runtime: &mut Runtime) -> Result<Vec<Solid>> {
    let mut solids = Vec::new();
    for collider in crate::all_components::<Collider>(runtime)? {
        let Some(actor) = ActorComponent::get_owner(runtime, collider.upcast())? else { continue };
        let Collider { contact, half_size, radius, .. } = *runtime.get(collider)?;
        let centre = runtime.get(actor)?.location.xz();
        solids.push(Solid { collider, actor, contact, centre, half_size, radius });
    }
    Ok(solids)
}

pub fn resolve(runtime: &mut Runtime) -> Result<()> {
    let mut solids = gather(runtime)?;
    let mut touches = Vec::new();
    // The walls last, so that no crowd can push a body through one.
    solids.sort_by_key(|solid| solid.contact == Contact::Wall);
    for second in 0..solids.len() {
        let (earlier, [second, ..]) = solids.split_at_mut(second) else { continue };
        for first in earlier.iter_mut().filter(|first| first.contact != Contact::Wall) {
            if let Some(way) = first.way_out_of(second) {
                first.centre += way * first.share(second);
                second.centre -= way * second.share(first);
                touches
                    .extend([(first.collider, second.collider), (second.collider, first.collider)]);
            }
        }
    }
    for Solid { actor, centre, .. } in solids.iter().filter(|solid| solid.contact == Contact::Body)
    {
        let location = &mut runtime.get_mut(*actor)?.location;
        location.x = centre.x;
        location.z = centre.y;
    }
    // A listener may destroy either of a later pair.
    for (collider, other) in touches {
        if runtime.is_valid(collider) && runtime.is_valid(other) {
            collider.broadcast_on_touch(runtime, other)?;
        }
    }
    Ok(())
}
