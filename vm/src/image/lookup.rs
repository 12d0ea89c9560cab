//! Finding definitions by name, for the host. A name that is not there gives an error with a hint.

use bpvm_model::error::{Error, Result};
use bpvm_model::error::{ErrorKind, error};
use bpvm_model::registry::Registry;
use bpvm_model::registry::{Global, Member};
use bpvm_model::types::{ClassId, FunctionId, PropertyId};

use super::Image;

impl Image {
    pub(crate) fn find_member<Id>(
        &self,
        class: ClassId,
        what: &str,
        name: &str,
        select: impl Fn(Member) -> Option<Id>,
    ) -> Result<Id> {
        let registry = &self.registry;
        registry.members_named(class, name).find_map(&select).ok_or_else(|| {
            let members = registry.supertypes(class).flat_map(|class| &registry[class].members);
            let others = members
                .filter(|(_, member)| select(**member).is_some())
                .map(|(name, _)| name.as_str());
            Error::not_found(
                format_args!("`{}` has no {what}", registry[class].info.name),
                name,
                others,
            )
        })
    }

    pub(crate) fn find_property(&self, class: ClassId, name: &str) -> Result<PropertyId> {
        self.find_member(class, "property", name, Member::property)
    }

    pub(crate) fn find_method(&self, class: ClassId, name: &str) -> Result<FunctionId> {
        self.find_member(class, "function", name, Member::function)
    }
}

impl Image {
    /// The nearest of the functions that `function` overrides, or itself, that objects of the
    /// target's class have. So a handle found on one class also works on its siblings.
    #[cold]
    pub(crate) fn shared_original(
        &self,
        function: FunctionId,
        class: ClassId,
    ) -> Option<FunctionId> {
        let definition = &self.registry[function];
        if definition.owner.is_some_and(|owner| self.registry.is_a(class, owner)) {
            return Some(function);
        }
        definition.overrides.iter().find_map(|original| self.shared_original(*original, class))
    }
}

/// Finds a global by `Name` or `Module.Name`, whatever the case; a script's before a library's.
pub(crate) fn try_find_global<Id>(
    image: &Image,
    name: &str,
    select: fn(Global) -> Option<Id>,
) -> Option<Id> {
    let registry = &image.registry;
    if let Some(found) = registry.globals_named(name).find_map(select) {
        return Some(found);
    }
    let (module, plain) =
        name.rsplit_once('.').map_or((None, name), |(module, plain)| (Some(module), plain));
    let is_in_module =
        |global: &Global| module.is_none_or(|module| registry.info(*global).module == module);
    let in_file = registry.globals_named(plain).filter(is_in_module).find_map(select);
    in_file.or_else(|| {
        // What a bare name finds does not depend on which mods there are.
        let mut fitting = in_modules(registry, name)
            .filter(|global| registry.info(*global).mod_name.is_none())
            .filter_map(select);
        fitting.next().filter(|_| fitting.next().is_none())
    })
}

/// The globals that declared modules have under this name.
fn in_modules(registry: &Registry, name: &str) -> impl Iterator<Item = Global> {
    registry
        .modules
        .iter()
        .filter_map(move |module| registry.globals_named(&format!("{module}.{name}")).next())
}

pub(crate) fn find_global<Id>(
    image: &Image,
    what: &str,
    name: &str,
    select: fn(Global) -> Option<Id>,
) -> Result<Id> {
    let registry = &image.registry;
    try_find_global(image, name, select).ok_or_else(|| {
        let rivals: Vec<_> =
            in_modules(registry, name).filter(|global| select(*global).is_some()).collect();
        if let Some(first) = rivals.iter().map(|global| registry.info(*global).name.as_str()).min()
        {
            let owners = if rivals.len() > 1 { "several modules have" } else { "only a mod has" };
            return error!(
                ErrorKind::NotFound,
                "{owners} a {what} `{name}`: name one, as in `{first}`"
            );
        }
        let others = registry.globals().filter(|global| select(*global).is_some());
        Error::not_found(
            format_args!("there is no {what}"),
            name,
            others.map(|it| registry.info(it).name.as_str()),
        )
    })
}
