//! The rules for replicated properties and remote events.
//!
//! Scripts and Rust classes are held to the same ones, so both the compiler and registration ask here. A problem is given as a sentence.

use foldhash::HashSet;

use super::{
    Field, FunctionDefinition, FunctionFlags, Info, Member, PropertyDefinition, PropertyFlags,
    Registry, Storage, Visibility,
};
use crate::types::{ClassId, FunctionId, PropertyId, StructId, Type};

/// The metadata that names a replicated property's `Notify`.
pub const NOTIFY_KEY: &str = "ReplicatedNotify";
/// The metadata with the step that a replicated property's floats are rounded to.
pub const PRECISION_KEY: &str = "ReplicatedPrecision";

impl FunctionFlags {
    /// The flags that say where an event runs.
    pub(crate) const SIDES: Self = Self::SERVER.union(Self::CLIENT).union(Self::MULTICAST);
}

impl FunctionDefinition {
    /// Whether a call of it may have to cross the network.
    pub fn is_remote(&self) -> bool {
        self.flags.intersects(FunctionFlags::SIDES)
    }

    /// The flags that an override takes from it.
    pub fn remote_flags(&self) -> FunctionFlags {
        self.flags & (FunctionFlags::SIDES | FunctionFlags::UNRELIABLE)
    }
}

impl Field {
    /// The step that its floats are rounded to on the wire, if it has a good one.
    pub fn precision(&self) -> Option<f64> {
        let step: f64 = self.info.meta(PRECISION_KEY)?.parse().ok()?;
        (1e-9..=1e9).contains(&step).then_some(step)
    }
}

impl Registry {
    /// Whether a class's objects can have copies on clients: it is an actor or an actor's component.
    pub fn can_replicate(&self, class: ClassId) -> bool {
        let mut lineage = self.lineage(class).map(|class| &self[class].info);
        lineage.any(|info| {
            info.is_library() && matches!(info.name.as_str(), "Actor" | "ActorComponent")
        })
    }

    /// Whether it is one of the library's computed properties to which a class may still give a default.
    pub fn is_setting(&self, property: PropertyId) -> bool {
        let info = &self[property].field.info;
        info.is_library() && info.meta("Setting").is_some()
    }

    /// The function that hears of a replicated property's changes.
    pub fn notify_of(&self, property: PropertyId) -> Option<FunctionId> {
        let PropertyDefinition { field, owner, .. } = &self[property];
        let name = field
            .info
            .meta(NOTIFY_KEY)
            .filter(|_| field.flags.contains(PropertyFlags::REPLICATED))?;
        self.members_named(*owner, name).next()?.function()
    }

    /// The hidden property in which an object keeps the value that `Notify` last saw. That is an array, which is empty until
    /// the first change. Being a property, it goes through snapshots and reloads as any does.
    pub fn last_notified(&self, property: PropertyId) -> Option<PropertyId> {
        let PropertyDefinition { field, owner, .. } = &self[property];
        self[*owner].member(&last_notified_name(&field.info))?.1.property()
    }

    /// Adds that, if the property has a `Notify`.
    pub fn add_last_notified(&mut self, property: PropertyId) {
        if self.notify_of(property).is_none() {
            return;
        }
        let PropertyDefinition { field, owner, .. } = &self[property];
        let owner = *owner;
        let info = Info {
            name: last_notified_name(&field.info).into(),
            metadata: Vec::new(),
            ..field.info.clone()
        };
        let name = info.name.clone();
        let flags = PropertyFlags::HIDDEN | PropertyFlags::TRANSIENT;
        let id = self.add_property(PropertyDefinition {
            field: Field { info, ty: Type::array(field.ty.clone()), flags, default: None },
            owner,
            visibility: Visibility::Private,
            storage: Storage::Script,
            parameters: Vec::new(),
        });
        self[owner].members.insert(name, Member::Property(id));
    }

    /// Checks a property, if it is replicated.
    pub fn check_replicated(&self, property: PropertyId) -> Result<(), String> {
        let PropertyDefinition { field, owner, .. } = &self[property];
        let name = &field.info.name;
        if !field.flags.contains(PropertyFlags::REPLICATED) {
            return Ok(());
        }
        if !self.can_replicate(*owner) {
            return Err(format!(
                "`{name}` cannot be replicated, since only actors and their components have copies on clients"
            ));
        }
        if let Some(reason) = self.why_not_sent(&field.ty, &mut HashSet::default()) {
            return Err(format!("`{name}` cannot be replicated: {reason}"));
        }
        if field.info.meta(PRECISION_KEY).is_some() {
            if field.precision().is_none() {
                return Err(format!(
                    "the `Precision` of `{name}` must be from 0.000000001 to 1000000000"
                ));
            }
            if !self.has_floats(&field.ty, &mut HashSet::default()) {
                return Err(format!(
                    "`Precision` is for floats and vectors, and `{name}` has none"
                ));
            }
        }
        let Some(notify) = field.info.meta(NOTIFY_KEY) else { return Ok(()) };
        let Some(function) = self.notify_of(property).map(|id| &self[id]) else {
            return Err(format!(
                "`{}` has no function or event `{notify}` for `Notify`",
                self[*owner].info.name
            ));
        };
        let takes_old = match &function.parameters[..] {
            [] => true,
            [old] => old.ty == field.ty && !old.is_written_back(),
            _ => false,
        };
        if !takes_old {
            let ty = self.type_name(&field.ty);
            return Err(format!(
                "`{notify}` is the `Notify` of `{name}`, and so takes nothing or the old `{ty}`"
            ));
        }
        if function.flags.contains(FunctionFlags::LATENT) || function.is_remote() {
            return Err(format!(
                "`{notify}` is a `Notify`, and so can be neither latent nor remote"
            ));
        }
        Ok(())
    }

    /// Checks a function, if it is marked as remote.
    pub fn check_remote(&self, function: FunctionId) -> Result<(), String> {
        let function = &self[function];
        let name = &function.info.name;
        if function.remote_flags().is_empty() {
            return Ok(());
        }
        let differs =
            |original: &&FunctionId| self[**original].remote_flags() != function.remote_flags();
        let problem = match (function.flags & FunctionFlags::SIDES).bits().count_ones() {
            0 => "is `@Unreliable`, and so needs `@Server`, `@Client` or `@Multicast` too".to_owned(),
            2.. => "can have only one of `@Server`, `@Client` and `@Multicast`".to_owned(),
            _ if !function.is_plain_event() || function.flags.contains(FunctionFlags::LATENT) => {
                "crosses the network, and so must be an `event`, with no result and no `ref` or `out`".to_owned()
            }
            _ if !function.owner.is_some_and(|owner| self.can_replicate(owner)) => {
                "crosses the network, and so must be an event of an actor or of its component".to_owned()
            }
            _ if let Some(original) = function.overrides.iter().find(|it| differs(it) && !self.is_of_interface(**it)) => {
                format!("is an override, and keeps the attributes of `{}`", self.qualified_name(*original))
            }
            _ => {
                let unsent = |it: &Field| Some((it.info.name.clone(), self.why_not_sent(&it.ty, &mut HashSet::default())?));
                let Some((parameter, reason)) = function.parameters.iter().find_map(unsent) else { return Ok(()) };
                format!("cannot send `{parameter}`: {reason}")
            }
        };
        Err(format!("`{name}` {problem}"))
    }

    /// Gives an override the flags of what it overrides, unless it has some of its own.
    pub fn inherit_remote_flags(&mut self, function: FunctionId) {
        let inherited: FunctionFlags =
            self[function].overrides.iter().map(|it| self[*it].remote_flags()).collect();
        if self[function].remote_flags().is_empty() {
            self[function].flags |= inherited;
        }
    }

    fn is_of_interface(&self, function: FunctionId) -> bool {
        self[function].owner.is_some_and(|owner| self[owner].is_interface())
    }

    /// `seen` has the structs that have been looked into.
    fn why_not_sent(&self, ty: &Type, seen: &mut HashSet<StructId>) -> Option<String> {
        match ty {
            Type::Delegate(_) => Some("a delegate means nothing on another machine".to_owned()),
            Type::Struct(_) if *ty == self.task_type() => {
                Some("a `Task` means nothing on another machine".to_owned())
            }
            Type::Object(class) | Type::Weak(class)
                if !self.can_replicate(*class) && !self[*class].is_interface() =>
            {
                Some(format!(
                    "`{}` is a plain object, and only actors and their components have copies",
                    self[*class].info.name
                ))
            }
            _ => self
                .parts_of(ty, seen)
                .into_iter()
                .find_map(|part| crate::with_stack(|| self.why_not_sent(part, seen))),
        }
    }

    fn has_floats(&self, ty: &Type, seen: &mut HashSet<StructId>) -> bool {
        *ty == Type::Float
            || self
                .parts_of(ty, seen)
                .into_iter()
                .any(|part| crate::with_stack(|| self.has_floats(part, seen)))
    }

    /// The types directly inside one. A struct gives its fields' only the first time.
    pub fn parts_of<'a>(&'a self, ty: &'a Type, seen: &mut HashSet<StructId>) -> Vec<&'a Type> {
        match ty {
            Type::Array(element) | Type::Set(element) => vec![element],
            Type::Map(entry) => vec![&entry.0, &entry.1],
            Type::Struct(id) if seen.insert(*id) => {
                self[*id].fields.iter().map(|field| &field.ty).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// No script can spell it.
fn last_notified_name(info: &Info) -> String {
    format!("{} as last notified", info.name)
}
