//! Matching a call's arguments to parameters: by position, then by name, then by default.
//!
//! Functions, constructors, delegates and containers' methods all describe their parameters as
//! `Parameter`s, and so share these rules and messages.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::registry::{Field, PropertyFlags};
use bpvm_model::types::Type;

use super::Checker;
use super::types::all;
use crate::diagnostic::{Checked, Mistake, Reported, mistake};
use crate::ir::{self, Kind};
use crate::source::Span;
use crate::syntax::tree::{Argument, Identifier, Passing};

/// Something that takes an argument.
pub(super) struct Parameter {
    pub name: bpvm_model::Name,
    pub ty: Type,
    flags: PropertyFlags,
    pub default: Option<Arc<Value>>,
}

impl Parameter {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, flags: PropertyFlags::empty(), default: None }
    }

    pub fn of(field: &Field) -> Self {
        Self {
            name: field.info.name.clone(),
            ty: field.ty.clone(),
            flags: field.flags,
            default: field.default.clone(),
        }
    }

    /// A delegate's parameters, which have only numbers for names.
    pub fn numbered(types: &[Type]) -> Vec<Self> {
        types
            .iter()
            .enumerate()
            .map(|(index, ty)| Self::new(&format!("#{}", index + 1), ty.clone()))
            .collect()
    }

    fn passing(&self) -> Passing {
        match self.flags {
            flags if flags.contains(PropertyFlags::REF) => Passing::Ref,
            flags if flags.contains(PropertyFlags::OUT) => Passing::Out,
            _ => Passing::Value,
        }
    }
}

impl<'a> Checker<'a> {
    /// Gives an argument for every parameter: the written ones in order, then the defaults.
    pub(super) fn arguments(
        &mut self,
        callee: Identifier<'_>,
        parameters: &[Parameter],
        written: &[Argument<'a>],
    ) -> Checked<Vec<ir::Argument>> {
        // A default argument takes as much memory as several values.
        self.spend(|| 4 * parameters.len().saturating_sub(written.len()), callee.span)?;
        let mut is_given = vec![false; parameters.len()];
        let mut has_named = false;
        let mut arguments = all(written.iter().enumerate().map(|(index, argument)| {
            if self.diagnostics.is_full() {
                return Err(Reported);
            }
            has_named |= argument.name.is_some();
            match self.position(
                callee.text,
                parameters,
                argument,
                (!has_named).then_some(index),
                &mut is_given,
            ) {
                Ok(position) => self.argument(&parameters[position], position, argument),
                Err(mistake) => {
                    // One word about a surplus is enough.
                    if argument.name.is_some() || index <= parameters.len() {
                        self.report(mistake);
                    }
                    self.skim([argument.value])
                }
            }
        }))?;
        let mut missing = Vec::new();
        for (position, parameter) in
            parameters.iter().enumerate().filter(|(position, _)| !is_given[*position])
        {
            match &parameter.default {
                Some(default) => {
                    let value = ir::Expression::new(
                        Kind::Constant(default.clone()),
                        parameter.ty.clone(),
                        callee.span,
                    );
                    arguments.push(ir::Argument { position, value, passing: Passing::Value });
                }
                None => missing.push(format!("`{}: {}`", parameter.name, self.show(&parameter.ty))),
            }
        }
        if !missing.is_empty() {
            return self.fail(mistake!(
                callee.span,
                "`{}` needs a value for {}",
                callee.text,
                missing.join(", ")
            ));
        }
        self.check_passed_once(&arguments).map(|()| arguments)
    }

    fn position(
        &self,
        callee: &str,
        parameters: &[Parameter],
        argument: &Argument<'_>,
        index: Option<usize>,
        is_given: &mut [bool],
    ) -> Result<usize, Mistake> {
        let span = self.tree[argument.value].span;
        let position = match (argument.name, index) {
            (Some(Identifier { text, span }), _) => {
                let names = || parameters.iter().map(|parameter| parameter.name.as_str());
                let unknown = || {
                    mistake!(span, "`{callee}` has nothing named `{text}` to set")
                        .suggest(text, names())
                };
                names().position(|name| name == text).ok_or_else(unknown)?
            }
            (None, Some(index)) if index < parameters.len() => index,
            (None, Some(_)) => {
                let count = match parameters.len() {
                    0 => "no arguments".to_owned(),
                    1 => "only 1 argument".to_owned(),
                    count => format!("only {count} arguments"),
                };
                return Err(mistake!(span, "`{callee}` takes {count}"));
            }
            (None, None) => {
                return Err(mistake!(span, "an argument after a named one needs a name too"));
            }
        };
        if std::mem::replace(&mut is_given[position], true) {
            return Err(mistake!(span, "`{}` is given twice", parameters[position].name));
        }
        Ok(position)
    }

    fn argument(
        &mut self,
        parameter: &Parameter,
        position: usize,
        argument: &Argument<'_>,
    ) -> Checked<ir::Argument> {
        let span = self.tree[argument.value].span;
        let name = &parameter.name;
        let passing = parameter.passing();
        let word = |passing| if passing == Passing::Ref { "ref" } else { "out" };
        let value = match passing {
            Passing::Value if argument.passing != passing => {
                let word = word(argument.passing);
                return self.fail(
                    mistake!(span, "`{name}` is not a `{word}` parameter")
                        .hint(format!("remove `{word}`")),
                );
            }
            _ if argument.passing != passing => {
                let word = word(passing);
                return self.fail(
                    mistake!(span, "the call may change this, so it must say `{word}`")
                        .hint(format!("write `{word}` before it")),
                );
            }
            Passing::Value if parameter.flags.contains(PropertyFlags::PRINTED) => {
                let value = self.value(argument.value, None)?;
                self.printed(value)?
            }
            Passing::Value => self.typed(argument.value, &parameter.ty)?,
            Passing::Ref | Passing::Out => match self.place(argument.value)? {
                place if place.ty == parameter.ty => place,
                place => {
                    let wanted = self.show(&parameter.ty);
                    let found = self.show(&place.ty);
                    return self.fail(
                        mistake!(span, "expected `{wanted}`, found `{found}`")
                            .hint("what is written back must have exactly that type"),
                    );
                }
            },
        };
        if passing == Passing::Ref {
            self.warn_of_copy_in_loop(&value, span);
        }
        Ok(ir::Argument { position, value, passing })
    }

    /// Only a whole local is handed over as it is. Any other place keeps its value during the call,
    /// so the first change that the callee makes copies the container.
    fn warn_of_copy_in_loop(&mut self, place: &ir::Expression, span: Span) {
        let is_container = |ty: &Type| matches!(ty, Type::Array(_) | Type::Map(_) | Type::Set(_));
        if !self.scope.loop_starts.is_empty()
            && !matches!(place.kind, Kind::Local(_))
            && self.registry.leaves(&place.ty).iter().any(is_container)
        {
            let text = self.files.text(span);
            self.diagnostics.warn(
                mistake!(span, "`ref` copies all of `{text:.60}` in each pass of this loop").hint(
                    "put it in a `var` before the loop, pass that, and assign it back afterwards",
                ),
            );
        }
    }

    pub(super) fn check_passed_once(&mut self, arguments: &[ir::Argument]) -> Checked<()> {
        let mut seen = foldhash::HashSet::default();
        for argument in arguments.iter().filter(|argument| argument.passing != Passing::Value) {
            if let Kind::Local(local) = argument.value.kind
                && !seen.insert(local.0)
            {
                let name = self.scope.variables[local.0].name.text;
                return self.fail(mistake!(
                    argument.value.span,
                    "`{name}` is passed as `ref` or `out` twice in one call"
                ));
            }
        }
        Ok(())
    }

    /// The name in an argument of `new` or of a component.
    pub(super) fn property_name(&mut self, argument: &Argument<'a>) -> Checked<Identifier<'a>> {
        let span: Span = self.tree[argument.value].span;
        match argument.name.filter(|_| argument.passing == Passing::Value) {
            Some(name) => Ok(name),
            None => self.fail(
                mistake!(span, "an object's properties are set by name")
                    .hint("as in `Health: 5.0`"),
            ),
        }
    }
}
