//! One program with all that has been linked for it. A reload builds a second, and swaps the two.

use std::sync::Arc;

use bpvm_model::bytecode::Program;
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::registry::{PropertyFlags, Registry};
use bpvm_model::types::{FunctionId, PropertyId};
use foldhash::HashMap;

use super::Machine;
use super::install::{Constants, check_scripts_only, link_definitions, refused};
use crate::image::{Function, Image, Linked};

pub(crate) struct Edition {
    pub image: Arc<Image>,
    constants: Constants,
    awaiter_functions: HashMap<PropertyId, Arc<Function>>,
    listener_functions: HashMap<PropertyId, Arc<Function>>,
}

/// What the functions of earlier editions, which the host's handles name, have become.
pub(crate) type Heirs = std::cell::RefCell<HashMap<(u32, FunctionId), Linked<Function>>>;

impl Machine {
    /// What a program that replaces all scripts is compiled against.
    pub(crate) fn registry_for_reload(&self) -> Registry {
        self.natives.registry.succeeding(&self.image.registry)
    }

    pub(crate) fn has_scripts(&self) -> bool {
        !Arc::ptr_eq(&self.natives, &self.image)
    }

    /// Adds natives to the VM, and to the base of the programs to come. No call may be under way.
    pub(crate) fn add_natives(
        &mut self,
        add: impl Fn(&Registry) -> Result<Registry>,
    ) -> Result<()> {
        let apart = match self.has_scripts() {
            false => None,
            true => {
                let mut natives = self.natives.registry.clone();
                natives.load_count = self.image.registry.load_count;
                Some(link_definitions(&self.natives, add(&natives)?, &[]).map_err(refused)?)
            }
        };
        self.extend(Program { registry: add(&self.image.registry)?, bodies: Vec::new() })?;
        Ok(self.natives = apart.map_or_else(|| self.image.clone(), Arc::new))
    }

    /// Links code, and makes no objects.
    pub(crate) fn link_edition(
        &mut self,
        Program { registry, bodies }: Program,
    ) -> Result<Edition> {
        check_scripts_only(&self.natives.registry, &registry)?;
        let image = link_definitions(&self.natives, registry, &bodies).map_err(refused)?;
        let image = Arc::new(Image { identity: Arc::default(), ..image });
        let (constants, awaiter_functions, listener_functions) = Default::default();
        let mut edition = Edition { image, constants, awaiter_functions, listener_functions };
        self.swap_edition(&mut edition);
        let outcome = guarded(|| self.link_bodies(bodies));
        if outcome.is_err() {
            self.release_constants(0);
        }
        self.swap_edition(&mut edition);
        outcome.map(|()| edition).map_err(refused)
    }

    /// No script may run while the objects are another edition's.
    pub(crate) fn swap_edition(&mut self, other: &mut Edition) {
        std::mem::swap(&mut self.image, &mut other.image);
        std::mem::swap(&mut self.constants, &mut other.constants);
        std::mem::swap(&mut self.awaiter_functions, &mut other.awaiter_functions);
        std::mem::swap(&mut self.listener_functions, &mut other.listener_functions);
        self.layouts.forget_types();
        self.forget_what_was_found();
        (self.state_cache, self.heirs) = Default::default();
    }

    /// The function that stands for one of an earlier edition, if it takes and gives the same.
    #[cold]
    pub(crate) fn heir_of<'call>(
        &self,
        earlier: &Image,
        function: &Function,
    ) -> Result<&'call Function> {
        let key = (earlier.registry.edition, function.id);
        if let Some(heir) = self.heirs.borrow().get(&key) {
            return Ok(heir.get());
        }
        let (image, old) = (self.image(), &function.definition);
        let registry = &image.registry;
        let heir =
            image.function(registry.function_once_called(&function.name, old.info.is_native)?);
        let (new, passing) = (&heir.definition, PropertyFlags::REF | PropertyFlags::OUT);
        let same = |new, old| registry.is_still(new, (&earlier.registry, old));
        let is_same = heir.is_latent() == function.is_latent()
            && new.parameters.len() == old.parameters.len()
            && new.parameters.iter().zip(&old.parameters).all(|(new, old)| {
                same(&new.ty, &old.ty) && new.flags & passing == old.flags & passing
            })
            && match (&new.result, &old.result) {
                (Some(new), Some(old)) => same(new, old),
                (new, old) => new.is_none() && old.is_none(),
            };
        if !is_same {
            let (old, new) =
                (earlier.registry.signature_text(function.id), registry.signature_text(heir.id));
            let change = if old == new { "its types".to_owned() } else { format!("it to `{new}`") };
            return Err(error!(
                ErrorKind::StaleHandle,
                "the handle is for `{old}`, but a reload has changed {change}"
            ));
        }
        self.heirs.borrow_mut().insert(key, Linked::to(heir));
        Ok(heir)
    }
}
