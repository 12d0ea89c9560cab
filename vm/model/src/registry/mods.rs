//! What the host allows a mod.
//!
//! The compiler asks this about each name that a mod uses, and the library about each class that it hands one. So the rule
//! is in the model, where both can see it.

use std::sync::Arc;

use super::{FunctionDefinition, FunctionFlags, Global, Info, Member, Registry};
use crate::name::same_name;
use crate::types::{ClassId, Type};

/// The terms on which a mod runs.
#[derive(Clone, Debug, Default)]
pub struct ModRules {
    pub permissions: Permissions,
    /// Its steps in each call from the host. `None` stands for a part of the limit.
    pub steps: Option<u64>,
}

/// Which natives a mod may use. It is a list of rules, of which the last that fits a native decides.
///
/// Structs, enums and `Object`'s members are open to every mod, and so is all that scripts declare. The default is [`all`](Self::all).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Permissions {
    denies_the_rest: bool,
    /// Each with whether it allows.
    rules: Vec<(Selector, Arc<str>, bool)>,
}

#[derive(Clone, Copy, Debug)]
enum Selector {
    Module,
    Class,
    Category,
    Name,
}

macro_rules! rules {
    ($($selector:ident: $allow:ident, $deny:ident, $what:literal;)*) => {$(
        #[doc = concat!("Allows ", $what, ".")]
        pub fn $allow(mut self, name: &str) -> Self {
            self.rules.push((Selector::$selector, name.into(), true));
            self
        }

        #[doc = concat!("Denies ", $what, ".")]
        pub fn $deny(mut self, name: &str) -> Self {
            self.rules.push((Selector::$selector, name.into(), false));
            self
        }
    )*};
}

impl Permissions {
    /// Every native.
    pub fn all() -> Self {
        Self::default()
    }

    /// No native, not even `Print`.
    pub fn none() -> Self {
        Self { denies_the_rest: true, rules: Vec::new() }
    }

    /// The standard library, and none of the game's natives.
    pub fn library() -> Self {
        Self::none().allow_module("bpvm")
    }

    rules! {
        Module: allow_module, deny_module, "the natives of a crate, or of a Rust module such as `my_game::weapons`";
        Class: allow_class, deny_class, "a class with the members that it declares, or the methods and properties of a struct";
        Category: allow_category, deny_category, "the natives in a category, and the members of a class in it";
        Name: allow_name, deny_name, "one global, or one member as `Class.Member`";
    }

    /// `owner` is the class or the struct that the native belongs to.
    fn permit(&self, info: &Info, owner: Option<&Info>) -> bool {
        let fits = |(selector, name, _): &&(Selector, Arc<str>, bool)| match selector {
            Selector::Module => {
                let rest = info.origin.strip_prefix(&**name).filter(|_| !info.is_library());
                info.module == **name
                    || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
            }
            Selector::Class => owner.is_some_and(|owner| owner.name == **name),
            Selector::Category => {
                let mut metadata = [info].into_iter().chain(owner).flat_map(|it| &it.metadata);
                metadata.any(|(key, value)| key == "Category" && same_name(value, name))
            }
            Selector::Name => match (name.split_once('.'), owner) {
                (Some((class, member)), Some(owner)) => owner.name == class && info.name == member,
                _ => info.name == **name && owner.is_none_or(|owner| std::ptr::eq(owner, info)),
            },
        };
        !info.is_native
            || self.rules.iter().rfind(fits).map_or(!self.denies_the_rest, |rule| rule.2)
    }
}

/// Why one of the library's natives has to know which script calls it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallerUse {
    /// It tells the host.
    Named,
    /// It treats a mod differently. So a mod has to call it by name, and not through a delegate.
    Checked,
}

impl FunctionDefinition {
    /// What it does with its caller, if anything.
    pub fn caller_use(&self) -> Option<CallerUse> {
        let (_, word) = self
            .info
            .metadata
            .iter()
            .find(|(key, _)| self.info.is_library() && key.as_str() == "Caller")?;
        Some(if &**word == "named" { CallerUse::Named } else { CallerUse::Checked })
    }
}

impl Registry {
    /// Whether the code of a mod may name a global.
    pub fn permits_global(&self, mod_name: &str, global: Global) -> bool {
        let Some(ModRules { permissions, .. }) = self.mods.get(mod_name) else { return false };
        let info = self.info(global);
        match global {
            Global::Struct(_) | Global::Enum(_) | Global::Class(ClassId::OBJECT) => true,
            Global::Class(_) => permissions.permit(info, Some(info)),
            Global::Function(_) | Global::Constant(_) => permissions.permit(info, None),
        }
    }

    /// The same for a member, or a method of a value.
    pub fn permits_member(&self, mod_name: &str, member: Member) -> bool {
        let Some(ModRules { permissions, .. }) = self.mods.get(mod_name) else { return false };
        let owner = match member {
            Member::Property(id) => Some(Global::Class(self[id].owner)),
            Member::Constant(id) => self[id].owner.map(Global::Class),
            Member::Function(id) if self[id].flags.contains(FunctionFlags::EXTENSION) => {
                match self[id].parameters.first().map(|it| &it.ty) {
                    Some(ty) if let Some(id) = self.enum_of(ty) => Some(Global::Enum(id)),
                    Some(Type::Struct(id)) => Some(Global::Struct(*id)),
                    _ => None,
                }
            }
            Member::Function(id) => self[id].owner.map(Global::Class),
        };
        owner == Some(Global::Class(ClassId::OBJECT))
            || permissions.permit(self.member_info(member), owner.map(|it| self.info(it)))
    }
}
