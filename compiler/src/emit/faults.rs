//! Emits the code that goes on after a fault: `try`, and a `ref function`'s way back.
//!
//! Both use the same handlers as `defer` does. So code that does not fault runs nothing for them, and a limit
//! fault passes them by.

use std::sync::Arc;

use bpvm_model::bytecode::{Instruction, Register};
use bpvm_model::types::Type;

use super::Emitter;
use super::places::Prepared;
use crate::ir::{Block, LocalId};

impl Emitter<'_> {
    /// Emits `body`, and `handler` for when that faults. The handler has to take the fault, or raise it again.
    fn with_handler(&mut self, body: impl FnOnce(&mut Self), handler: impl FnOnce(&mut Self)) {
        let [on_fault, end] = [self.label(), self.label()];
        let outer = self.handler.replace(on_fault);
        body(self);
        self.handler = outer;
        self.emit(Instruction::Jump { target: end });
        self.bind(on_fault);
        handler(self);
        self.bind(end);
    }

    fn drop_fault(&mut self) {
        self.with_temporaries(|emitter| {
            let kind = emitter.temporary(&Type::Name);
            let message = emitter.temporary(&Type::String);
            emitter.emit(Instruction::Catch { kind, message });
        });
    }

    pub(super) fn try_statement(&mut self, body: &Block, caught: Option<LocalId>, handler: &Block) {
        let outer = self.tried.replace(Vec::new());
        self.with_handler(
            |emitter| emitter.block(body),
            |emitter| {
                // The fault has skipped their clearing, and a count that is left would cost a copy.
                let mut used = std::mem::replace(&mut emitter.tried, outer).unwrap_or_default();
                used.sort_by_key(|(register, _)| register.0);
                used.dedup();
                for (register, ty) in &used {
                    emitter.clear(*register, ty);
                }
                if let Some(outer) = &mut emitter.tried {
                    outer.extend(used);
                }
                emitter.scoped(|emitter| {
                    match caught {
                        Some(local) => emitter.pass_variable(local, |emitter, kind| {
                            emitter.emit(Instruction::Catch { kind, message: kind.plus(1) })
                        }),
                        None => emitter.drop_fault(),
                    }
                    emitter.statements(handler);
                });
            },
        );
    }

    /// Moves a value out of its place and into `value` for a call, and back however that ends. With the default in
    /// its place, nothing shares its containers, so the call changes them without a copy.
    pub(super) fn hand_over(
        &mut self,
        place: &Prepared,
        (value, ty): (Register, &Type),
        call: Instruction,
    ) {
        let position = self.position;
        self.load(place, value);
        self.with_temporaries(|emitter| {
            let default = emitter.temporary(ty);
            emitter.constant(&Arc::new(emitter.registry.default_value(ty)), ty, default);
            emitter.store(place, default);
        });
        self.position = position;
        let put_back = |emitter: &mut Self| {
            emitter.with_handler(
                |emitter| {
                    // Storing would add a key that the call has removed.
                    if place.ends_in_key() {
                        emitter.with_temporaries(|emitter| {
                            let probe = emitter.temporary(ty);
                            emitter.load(place, probe);
                        });
                    }
                    emitter.store(place, value);
                },
                Self::drop_fault,
            );
        };
        self.with_handler(
            |emitter| emitter.emit(call),
            |emitter| {
                put_back(emitter);
                emitter.clear(value, ty);
                emitter.emit(Instruction::Rethrow {});
            },
        );
        put_back(self);
    }
}
