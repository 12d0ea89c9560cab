//! An edition: one program, with all that has been linked or looked up for it.
//!
//! Loading more scripts extends the edition, and ids keep their meaning. A reload builds a second edition
//! beside the first and swaps the two, so nothing that was worked out for the old code can outlive it.

use std::cell::RefCell;
use std::sync::Arc;

use bpvm_model::bytecode::Program;
use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::Class;
use bpvm_model::name::BySpelling;
use bpvm_model::registry::{Global, PropertyFlags, Registry};
use bpvm_model::types::{FunctionId, PropertyId};
use foldhash::HashMap;

use super::Machine;
use super::constants::Constants;
use super::inbound::NativeMembers;
use super::install::{check_scripts_only, link_definitions, refused};
use crate::image::{Function, Image, Keeper, Kept, Linked, find_global};

pub(crate) struct Edition {
    /// The address of the image's identity, by which a handle is known to be of this edition.
    identity: usize,
    image: Kept<Image>,
    /// The image without any scripts.
    natives: Kept<Image>,
    pub constants: Constants,
    /// For each dispatcher, the function behind the closures that the host binds to it.
    listener_functions: HashMap<PropertyId, Kept<Function>>,
    /// For each dispatcher, the function behind an `await` of it.
    awaiter_functions: HashMap<PropertyId, Kept<Function>>,
    /// What the functions of earlier editions, which the host's handles name, have become.
    successors: RefCell<HashMap<(u32, FunctionId), Linked<Function>>>,
    /// The classes that the host has lately asked for by name.
    class_names: RefCell<BySpelling<Class>>,
    pub(super) native_members: NativeMembers,
    keeper: Keeper,
}

impl Edition {
    pub(super) fn new(image: Kept<Image>, natives: Kept<Image>, keeper: Keeper) -> Self {
        Self {
            identity: image.identity_address(),
            image,
            natives,
            constants: Constants::default(),
            listener_functions: HashMap::default(),
            awaiter_functions: HashMap::default(),
            successors: RefCell::default(),
            class_names: RefCell::default(),
            native_members: NativeMembers::default(),
            keeper,
        }
    }

    #[inline(always)]
    pub fn image(&self) -> &Image {
        &self.image
    }

    #[inline(always)]
    pub fn linked_image(&self) -> Linked<Image> {
        self.image.link()
    }

    /// The image, for a handle to keep.
    #[inline(always)]
    pub fn shared_image(&self) -> Arc<Image> {
        self.image.share()
    }

    #[inline(always)]
    pub fn identity(&self) -> usize {
        self.identity
    }

    /// Puts an image with more or fewer definitions in place, and gives the one before.
    pub(super) fn replace_image(&mut self, image: Kept<Image>) -> Kept<Image> {
        self.identity = image.identity_address();
        self.native_members = NativeMembers::default();
        self.class_names = RefCell::default();
        std::mem::replace(&mut self.image, image)
    }

    /// What a program that replaces all scripts is compiled against.
    pub fn registry_for_reload(&self) -> Registry {
        self.natives.registry.succeeding(&self.image.registry)
    }

    pub fn has_scripts(&self) -> bool {
        self.natives.link() != self.image.link()
    }

    /// The class with this name. Games spawn by name, so the recent answers are kept.
    #[inline]
    pub fn class_named(&self, name: &str) -> Result<Class> {
        self.class_names.borrow_mut().find(name, || {
            find_global(&self.image, "class", name, Global::class)
                .map(|id| self.image.registry.class_handle(id))
        })
    }

    pub(super) fn listener_function(
        &mut self,
        dispatcher: PropertyId,
        make: impl FnOnce(&Registry) -> Function,
    ) -> Linked<Function> {
        self.listener_functions
            .entry(dispatcher)
            .or_insert_with(|| {
                self.keeper.keep(make(&self.image.registry).for_dispatcher(dispatcher))
            })
            .link()
    }

    pub(super) fn awaiter_function(
        &mut self,
        dispatcher: PropertyId,
        make: impl FnOnce(&Registry) -> Function,
    ) -> Linked<Function> {
        self.awaiter_functions
            .entry(dispatcher)
            .or_insert_with(|| {
                self.keeper.keep(make(&self.image.registry).for_dispatcher(dispatcher))
            })
            .link()
    }

    /// The function that stands for one of an earlier edition, if it takes and gives the same.
    #[cold]
    pub fn successor_of(&self, earlier: &Image, function: &Function) -> Result<Linked<Function>> {
        let key = (earlier.registry.edition, function.id);
        if let Some(successor) = self.successors.borrow().get(&key) {
            return Ok(*successor);
        }
        let image = &self.image;
        let old = &function.definition;
        let registry = &image.registry;
        let successor =
            image.function_link(registry.function_once_called(&function.name, old.info.is_native)?);
        let new = &successor.definition;
        let passing = PropertyFlags::REF | PropertyFlags::OUT;
        let same = |new, old| registry.is_still(new, (&earlier.registry, old));
        let is_same = successor.is_latent() == function.is_latent()
            && new.parameters.len() == old.parameters.len()
            && new.parameters.iter().zip(&old.parameters).all(|(new, old)| {
                same(&new.ty, &old.ty) && new.flags & passing == old.flags & passing
            })
            && match (&new.result, &old.result) {
                (Some(new), Some(old)) => same(new, old),
                (new, old) => new.is_none() && old.is_none(),
            };
        if !is_same {
            let old = earlier.registry.signature_text(function.id);
            let new = registry.signature_text(successor.id);
            let change = if old == new { "its types".to_owned() } else { format!("it to `{new}`") };
            return Err(error!(
                ErrorKind::StaleHandle,
                "the handle is for `{old}`, but a reload has changed {change}"
            ));
        }
        self.successors.borrow_mut().insert(key, successor);
        Ok(successor)
    }
}

impl Machine {
    /// Adds natives to the VM, and to the base of the programs to come. No call may be under way.
    pub(crate) fn add_natives(
        &mut self,
        add: impl Fn(&Registry) -> Result<Registry>,
    ) -> Result<()> {
        let mut without_scripts = None;
        if self.edition.has_scripts() {
            let mut natives = self.edition.natives.registry.clone();
            natives.load_count = self.edition.image().registry.load_count;
            without_scripts = Some(
                link_definitions(&self.keeper, &self.edition.natives, add(&natives)?, &[])
                    .map(|image| self.keeper.keep(image))
                    .map_err(refused)?,
            );
        }
        self.extend(Program {
            registry: add(&self.edition.image().registry)?,
            bodies: Vec::new(),
        })?;
        self.edition.natives = without_scripts.unwrap_or_else(|| self.edition.image.clone());
        Ok(())
    }

    /// Links a program that is to replace all scripts. It makes no objects.
    pub(crate) fn link_edition(
        &mut self,
        Program { registry, bodies }: Program,
    ) -> Result<Edition> {
        let natives = self.edition.natives.clone();
        check_scripts_only(&natives.registry, &registry)?;
        let image = link_definitions(&self.keeper, &natives, registry, &bodies).map_err(refused)?;
        let mut edition = Edition::new(
            self.keeper.keep(Image { identity: Arc::default(), ..image }),
            natives,
            self.keeper.clone(),
        );
        self.swap_edition(&mut edition);
        let outcome = guarded(|| self.link_bodies(bodies));
        self.swap_edition(&mut edition);
        match outcome {
            Ok(()) => Ok(edition),
            Err(error) => {
                self.discard_edition(edition);
                Err(refused(error))
            }
        }
    }

    /// No script may run while the objects are another edition's.
    pub(crate) fn swap_edition(&mut self, other: &mut Edition) {
        std::mem::swap(&mut self.edition, other);
        self.heap.layouts.forget_types();
        self.population.end_lease();
    }

    /// Drops an edition of which no object, wait or machine code is left.
    pub(crate) fn discard_edition(&mut self, mut edition: Edition) {
        edition.constants.release_from(&mut self.heap, 0);
    }
}
