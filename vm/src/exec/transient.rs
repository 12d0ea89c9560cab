//! Linking a program for the length of one call, as a console does with each line.
//!
//! The program adds no class, so no object and no machine code can depend on it. The very same image then comes back,
//! and all that was worked out for that is still good.

use bpvm_model::bytecode::Program;
use bpvm_model::error::Result;

use super::Machine;
use super::install::{check_scripts_only, link_definitions, refused};
use super::tiers::HOT;

impl Machine {
    /// No call may be under way, and nothing that `body` leaves behind may refer to the program's functions.
    pub(crate) fn with_transient<T>(
        &mut self,
        program: Program,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.change_program(|machine| machine.link_for_call(program, body))
    }

    /// The same within [`aside`](Self::aside).
    pub(crate) fn with_transient_aside<T>(
        &mut self,
        program: Program,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.change_program_aside(|machine| machine.link_for_call(program, body))
    }

    fn link_for_call<T>(
        &mut self,
        Program { registry, bodies }: Program,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        check_scripts_only(&self.image().registry, &registry)?;
        if registry.classes.len() > self.image().classes.len() {
            return Err(refused("a console's line adds no class"));
        }
        let image =
            link_definitions(&self.keeper, self.image(), registry, &bodies).map_err(refused)?;
        // The code generator does not know them.
        for function in &image.functions[self.image().functions.len()..] {
            function.machine_code.refuse("it is a console's line".to_owned());
            function.machine_code.heat.store(HOT, std::sync::atomic::Ordering::Relaxed);
        }
        let has_lambdas = bodies.len() > 1;
        let lasting = self.edition.replace_image(self.keeper.keep(image));
        let constants = self.edition.constants.count();
        let outcome =
            self.scope(|machine| machine.link_bodies(bodies)).and_then(|()| self.scope(body));
        if has_lambdas {
            // The marker may hold a delegate to one, whose layout goes with the function.
            self.finish_collection();
        }
        self.edition.constants.release_from(&mut self.heap, constants);
        self.heap.layouts.forget_types();
        self.edition.replace_image(lasting);
        outcome
    }
}
