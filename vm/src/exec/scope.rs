//! Scopes: all that the host does with the VM happens in one. The outermost has a fresh budget,
//! and tidies up as it closes. An inner one, which a native has opened, shares that budget.

use bpvm_model::error::{Error, Result, guarded};

use super::Machine;

impl Machine {
    /// Runs something for the host.
    #[inline(always)]
    pub(crate) fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.open_scope()?;
        let outcome = guarded(
            #[inline(always)]
            || body(self),
        );
        self.close_scope(outcome)
    }

    /// Unless this fails, [`close_scope`](Self::close_scope) must follow, with no panic between.
    #[inline(always)]
    pub(crate) fn open_scope(&mut self) -> Result<()> {
        if self.try_to_open_scope() { Ok(()) } else { self.open_unusual_scope() }
    }

    /// The same, if that calls nothing. Otherwise it opens no scope.
    #[inline(always)]
    pub(crate) fn try_to_open_scope(&mut self) -> bool {
        if self.call.nesting == 0 {
            let is_usual = self.stack_guard.is_in_window();
            if is_usual {
                self.open_outermost_scope();
            } else {
                // Or a slower way, with its deeper frames, could stay inside the old window for good.
                self.stack_guard.close_window();
            }
            return is_usual;
        }
        if self.budget.limit_fault().is_some() || !self.stack_guard.is_current() {
            return false;
        }
        self.call.nesting += 1;
        true
    }

    #[inline(always)]
    fn open_outermost_scope(&mut self) {
        self.budget.open();
        self.call.nesting = 1;
    }

    #[cold]
    fn open_unusual_scope(&mut self) -> Result<()> {
        if self.call.nesting == 0 {
            self.open_stack_window();
            self.open_outermost_scope();
            return Ok(());
        }
        if let Some(fault) = self.budget.limit_fault() {
            return Err(fault.clone());
        }
        self.follow_stack();
        self.call.nesting += 1;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn close_scope<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let value = match outcome {
            Ok(value) => value,
            Err(error) => return Err(self.close_failed_scope(error)),
        };
        self.call.nesting -= 1;
        let is_usual = if self.call.nesting == 0 {
            self.roots.unpin_to(0);
            !self.call.has_loose_ends
        } else {
            self.budget.limit_fault().is_none() && !self.stack_guard.has_moved()
        };
        if !is_usual {
            self.finish_unusual_scope()?;
        }
        debug_assert!(
            self.call.nesting > 0
                || self.call.has_loose_ends
                || self.population.destroyed().is_empty()
        );
        Ok(value)
    }

    #[cold]
    fn finish_unusual_scope(&mut self) -> Result<()> {
        // The host's own code in the body may have ignored a limit.
        if let Some(limit) = self.budget.limit_fault().cloned() {
            self.call.nesting += 1;
            return Err(self.close_failed_scope(limit));
        }
        if self.call.nesting == 0 {
            self.tidy_after_call();
        } else {
            self.leave_other_stack();
        }
        Ok(())
    }

    #[cold]
    fn close_failed_scope(&mut self, error: Error) -> Error {
        let error = self.budget.limit_fault().cloned().unwrap_or(error);
        if self.call.nesting > 1 {
            self.call.nesting -= 1;
            self.leave_other_stack();
            self.remember_limit(&error);
            return error;
        }
        self.budget
            .set_limit_fault_count(self.budget.limit_fault_count() + u64::from(error.is_limit()));
        self.drop_open_selects(0, &error);
        self.call.nesting = 0;
        self.roots.unpin_to(0);
        self.tidy_after_call();
        error
    }

    fn tidy_after_call(&mut self) {
        self.call.held_faults.clear();
        self.budget.tidy();
        self.shares.renew();
        self.call.stack.shrink();
        self.forget_measured_stack();
        self.collector.stop_watching();
        self.roots.forget_delegate(&mut self.heap);
        if !self.population.holds_destroyed() {
            self.release_destroyed();
        }
        self.call.has_loose_ends = !self.population.destroyed().is_empty();
        self.debugging.written = None;
        if self.debugging.attention.is_some() {
            self.debugging.host_calls += 1;

            self.call.has_loose_ends = true;
        }
    }

    /// A scope for work that runs no script and no host code, and so needs no set-up in a native.
    #[inline]
    pub(crate) fn limited(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.call.nesting == 0 {
            return self.scope(work);
        }
        work(self).inspect_err(|error| self.remember_limit(error))
    }

    #[cold]
    pub(crate) fn remember_limit(&mut self, error: &Error) {
        if error.is_limit() {
            self.budget.set_limit_fault(error.clone());
            self.call.has_loose_ends = true;
        }
    }

    /// The limit fault that a native was shown, whatever the native then returned.
    #[inline(always)]
    pub(crate) fn insist_on_limits(&mut self, outcome: Result<()>) -> Result<()> {
        if self.budget.limit_fault().is_none() {
            return outcome;
        }
        self.budget.take_limit_fault().map_or(outcome, Err)
    }
}
