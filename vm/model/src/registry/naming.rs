//! The less usual ways into and out of the namespace, for declared natives and for tests.
//!
//! They are kept apart because an ordinary program only ever adds to the namespace.

use super::{Global, Info, Registry};
use crate::name::Name;
use crate::types::FunctionId;

impl Info {
    /// Whether it comes with bpvm. A game's natives may hide what does.
    pub fn is_library(&self) -> bool {
        self.is_native && self.module == "bpvm"
    }

    /// Whether it is a member that the library has added to its classes since the first release. A
    /// script from before may have a global or an interface's member of its name, which keeps its meaning.
    pub fn is_later_addition(&self) -> bool {
        // A player's controller has had a `GetPlayerState` from the start.
        Self::is_name_of_later_addition(&self.name)
            && self.is_library()
            && self.meta("FirstRelease").is_none()
    }

    pub(super) fn is_name_of_later_addition(name: &str) -> bool {
        const ADDED: [&str; 13] = [
            "PostReload",
            "WorldSettingsClass",
            "Replicates",
            "ReplicatesMovement",
            "OnlyRelevantToOwner",
            "NetCullDistance",
            "NetUpdateRate",
            "NetPriority",
            "HasAuthority",
            "IsLocallyControlled",
            "IsRelevantTo",
            "Teleport",
            "GetPlayerState",
        ];
        ADDED.iter().any(|added| name.eq_ignore_ascii_case(added))
    }

    /// The last metadata under a key.
    pub fn meta(&self, key: &str) -> Option<&str> {
        self.metadata.iter().rfind(|(other, _)| other.as_str() == key).map(|(_, value)| &**value)
    }

    /// The module that a global is declared in, if any, and its name there.
    pub fn split_name(&self) -> (Option<&str>, &str) {
        self.name.split_once('.').map_or((None, &self.name), |(module, name)| (Some(module), name))
    }
}

impl Registry {
    /// A global's name and metadata. The namespace does not follow a change of the name.
    pub fn info_mut(&mut self, global: Global) -> &mut Info {
        match global {
            Global::Class(id) => &mut self[id].info,
            Global::Struct(id) => &mut self[id].info,
            Global::Enum(id) => &mut self[id].info,
            Global::Function(id) => &mut self[id].info,
            Global::Constant(id) => &mut self[id].info,
        }
    }

    /// Takes a definition out of the namespace, which uncovers any that it hid.
    pub fn withdraw(&mut self, global: Global) {
        let name = self.info(global).name.clone();
        self.globals.entry(name).or_default().retain(|other| *other != global);
    }

    /// Lets the host find a definition by a name that is not its own.
    pub fn publish_as(&mut self, name: Name, global: Global) {
        self.globals.entry(name).or_default().push(global);
    }

    /// Makes a function a method of its first parameter's type.
    pub fn publish_extension(&mut self, function: FunctionId) {
        if let Some(receiver) = self[function].parameters.first() {
            self.add_extension(receiver.ty.clone(), function);
        }
    }
}
