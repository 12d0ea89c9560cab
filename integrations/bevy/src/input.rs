//! From keys, mouse buttons and pads to the scripts' actions and axes.
//!
//! It runs in each of Bevy's frames, and the VM keeps what it is given until its own next one. So `FixedUpdate` misses no press.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bevy_input::prelude::*;
use bpvm::Gameplay;

use crate::frame::with_host;

/// Something that a player can press or push.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Control {
    /// A key.
    Key(KeyCode),
    /// A button of the mouse.
    Mouse(MouseButton),
    /// A button of the player's pad.
    PadButton(GamepadButton),
    /// A stick of the player's pad. As an action, it is pressed past half way.
    PadAxis(GamepadAxis),
}

macro_rules! controls {
    ($($variant:ident($ty:ty)),*) => {$(
        impl From<$ty> for Control {
            fn from(control: $ty) -> Self {
                Self::$variant(control)
            }
        }
    )*};
}

controls!(Key(KeyCode), Mouse(MouseButton), PadButton(GamepadButton), PadAxis(GamepadAxis));

/// Which controls feed the scripts' `BindAction` and `BindAxis`. The first pad is player 0's, the second player 1's, and so on. It may be changed at any time.
#[derive(Resource, Clone, Debug, Default)]
#[must_use]
pub struct InputMap {
    player: usize,
    actions: BTreeMap<Target, Vec<Control>>,
    axes: BTreeMap<Target, Vec<(Control, f32)>>,
}

/// A player, and the name of an action or an axis.
type Target = (usize, String);

impl InputMap {
    /// One with no controls.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes what follows another player's. At first it is player 0's.
    pub fn for_player(self, player: usize) -> Self {
        Self { player, ..self }
    }

    /// An action is held while any of its controls is.
    pub fn action(mut self, name: &str, control: impl Into<Control>) -> Self {
        self.actions.entry((self.player, name.to_owned())).or_default().push(control.into());
        self
    }

    /// An axis is the sum of its controls, each times its scale, from -1 to 1.
    pub fn axis(mut self, name: &str, control: impl Into<Control>, scale: f32) -> Self {
        self.axes.entry((self.player, name.to_owned())).or_default().push((control.into(), scale));
        self
    }
}

/// What the VM has been told.
#[derive(Default)]
pub struct Told {
    held: BTreeMap<Target, bool>,
    axes: BTreeMap<Target, f32>,
    /// In the order in which they came. One that has gone leaves a gap, so that the others keep their players.
    pads: Vec<Option<Entity>>,
    has_tried_to_join: bool,
}

impl Told {
    fn find_pads(&mut self, world: &mut World) {
        let present: Vec<_> = world.query_filtered::<Entity, With<Gamepad>>().iter(world).collect();
        for pad in &mut self.pads {
            pad.take_if(|it| !present.contains(it));
        }
        for pad in present.into_iter().map(Some) {
            match self
                .pads
                .iter()
                .position(|it| *it == pad)
                .or_else(|| self.pads.iter().position(Option::is_none))
            {
                Some(place) => self.pads[place] = pad,
                None => self.pads.push(pad),
            }
        }
    }

    /// How far it is pushed, and whether it has gone down in this frame, if only for a moment.
    fn read(&self, world: &World, player: usize, control: Control) -> Option<(f32, bool)> {
        let pad = || world.get::<Gamepad>((*self.pads.get(player)?)?);
        match control {
            Control::Key(key) => world
                .get_resource::<ButtonInput<KeyCode>>()
                .map(|it| (it.pressed(key).into(), it.just_pressed(key))),
            Control::Mouse(button) => world
                .get_resource::<ButtonInput<MouseButton>>()
                .map(|it| (it.pressed(button).into(), it.just_pressed(button))),
            Control::PadButton(button) => pad().map(|it| {
                (
                    it.get(button).filter(|it| *it > 0.0).unwrap_or(it.pressed(button).into()),
                    it.just_pressed(button),
                )
            }),
            Control::PadAxis(axis) => Some((pad()?.get(axis)?, false)),
        }
    }
}

pub fn feed_input(world: &mut World, mut told: Local<Told>) {
    if !world.contains_resource::<InputMap>() {
        return;
    }
    told.find_pads(world);
    _ = with_host(world, |host, world| {
        if !host.is_loaded {
            return Ok(());
        }
        if !std::mem::replace(&mut told.has_tried_to_join, true)
            && host.vm.player_controller(0)?.is_none()
        {
            host.run(world, |runtime| runtime.add_player("Player").map(drop));
        }
        let Some(map) = world.get_resource::<InputMap>() else { return Ok(()) };
        // What has been taken out of the map is let go.
        let mut held: BTreeMap<_, _> =
            told.held.keys().map(|target| (target.clone(), (false, false))).collect();
        for (target, controls) in &map.actions {
            let readings =
                controls.iter().filter_map(|control| told.read(world, target.0, *control));
            held.insert(
                target.clone(),
                readings.fold((false, false), |all, (value, is_new)| {
                    (all.0 || value > 0.5, all.1 || is_new)
                }),
            );
        }
        let mut axes: BTreeMap<_, _> =
            told.axes.keys().map(|target| (target.clone(), 0.0)).collect();
        for (target, controls) in &map.axes {
            let sum: f32 = controls
                .iter()
                .filter_map(|(control, scale)| {
                    Some(told.read(world, target.0, *control)?.0 * scale)
                })
                .sum();
            axes.insert(target.clone(), sum.clamp(-1.0, 1.0));
        }
        // A player who has not joined is told of once they have.
        for (target, (is_held, is_new)) in held {
            let mut was_held = told.held.get(&target) == Some(&true);
            if !was_held && (is_held || is_new) {
                was_held = host.vm.press_action(target.0, &target.1).is_ok();
            }
            if was_held && !is_held {
                _ = host.vm.release_action(target.0, &target.1);
            }
            told.held.insert(target, was_held && is_held);
        }
        for (target, value) in &axes {
            _ = host.vm.set_axis(target.0, &target.1, *value);
        }
        told.axes = axes;
        Ok(())
    });
}
