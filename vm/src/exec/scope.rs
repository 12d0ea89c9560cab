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
        if self.nesting == 0 {
            let is_usual = self.thread_stack.is_in_window();
            if is_usual {
                self.open_outermost_scope();
            } else {
                // Or a slower way, with its deeper frames, could stay inside the old window for good.
                self.thread_stack.close_window();
            }
            return is_usual;
        }
        if self.limit_fault.is_some() || !self.thread_stack.is_current() {
            return false;
        }
        self.nesting += 1;
        true
    }

    #[inline(always)]
    fn open_outermost_scope(&mut self) {
        (self.fuel, self.spare_steps) = self.first_slice;
        self.interrupt.reset();
        self.nesting = 1;
    }

    #[cold]
    fn open_unusual_scope(&mut self) -> Result<()> {
        if self.nesting == 0 {
            self.open_stack_window();
            self.open_outermost_scope();
            return Ok(());
        }
        if let Some(fault) = &self.limit_fault {
            return Err(fault.clone());
        }
        self.follow_stack();
        self.nesting += 1;
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn close_scope<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let value = match outcome {
            Ok(value) => value,
            Err(error) => return Err(self.close_failed_scope(error)),
        };
        self.nesting -= 1;
        let is_usual = if self.nesting == 0 {
            self.pins.clear();
            !self.has_loose_ends
        } else {
            self.limit_fault.is_none() && self.outer_stacks.is_empty()
        };
        if !is_usual {
            self.finish_unusual_scope()?;
        }
        debug_assert!(self.nesting > 0 || self.has_loose_ends || self.destroyed.is_empty());
        Ok(value)
    }

    #[cold]
    fn finish_unusual_scope(&mut self) -> Result<()> {
        // The host's own code in the body may have ignored a limit.
        if let Some(limit) = self.limit_fault.clone() {
            self.nesting += 1;
            return Err(self.close_failed_scope(limit));
        }
        if self.nesting == 0 {
            self.tidy_after_call();
        } else {
            self.leave_other_stack();
        }
        Ok(())
    }

    #[cold]
    fn close_failed_scope(&mut self, error: Error) -> Error {
        let error = self.limit_fault.clone().unwrap_or(error);
        if self.nesting > 1 {
            self.nesting -= 1;
            self.leave_other_stack();
            self.remember_limit(&error);
            return error;
        }
        self.limit_fault_count += u64::from(error.is_limit());
        self.drop_open_selects(&error);
        self.nesting = 0;
        self.pins.clear();
        self.tidy_after_call();
        error
    }

    fn tidy_after_call(&mut self) {
        self.held.clear();
        self.limit_fault = None;
        self.depth = self.limits.call_depth.into();
        self.stack.shrink();
        self.forget_measured_stack();
        self.stop_watching();
        self.remember_delegate(None);
        if !self.holds_destroyed {
            self.bury_destroyed();
        }
        self.has_loose_ends = !self.destroyed.is_empty();
    }

    /// A scope for work that runs no script and no host code, and so needs no set-up in a native.
    #[inline]
    pub(crate) fn limited(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.nesting == 0 {
            return self.scope(work);
        }
        work(self).inspect_err(|error| self.remember_limit(error))
    }

    #[cold]
    pub(crate) fn remember_limit(&mut self, error: &Error) {
        if error.is_limit() {
            self.limit_fault = Some(error.clone());
            self.has_loose_ends = true;
        }
    }

    /// The limit fault that a native was shown, whatever the native then returned.
    #[inline(always)]
    pub(crate) fn insist_on_limits(&mut self, outcome: Result<()>) -> Result<()> {
        if self.limit_fault.is_none() {
            return outcome;
        }
        self.limit_fault.take().map_or(outcome, Err)
    }
}
