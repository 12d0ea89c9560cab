//! Calling a function from a line of text.
//!
//! Each parameter's type says how its argument is read, so a line needs no grammar of its own.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::registry::PropertyFlags;
use bpvm_model::types::Type;
use bpvm_model::value::Value;

use super::import::Importer;
use crate::exec::{Params, Runtime, Target, UFunction, about_argument};

impl Runtime {
    /// Runs a console line such as `Say "hello there" 3`: the name of one of the object's
    /// functions, or of a global one, then its arguments in their printed form.
    ///
    /// A string without spaces needs no quotes. Missing arguments take their defaults, and `out`
    /// parameters are left out. The buffer that comes back has those and the result. A latent
    /// function is started.
    pub fn call_by_name(&mut self, target: impl Target, line: &str) -> Result<Params> {
        let mut importer = Importer::new(self.machine.image(), Some(&self.machine), line);
        let (function, target) =
            self.command(target.target(), importer.global_name("a function's name")?)?;
        let mut params = function.params();
        for (index, parameter) in function.linked().definition.parameters.iter().enumerate() {
            if parameter.flags.contains(PropertyFlags::OUT) || importer.is_done() {
                continue;
            }
            let is_bare = matches!(parameter.ty, Type::String | Type::Name)
                && !importer.rest.trim_start().starts_with('"');
            let value = if is_bare {
                importer.token(
                    "text",
                    |letter| !letter.is_whitespace(),
                    |word| Some(Value::String(word.into())),
                )
            } else {
                importer.value(&parameter.ty)
            };
            let is_apart = importer.rest.chars().next().is_none_or(char::is_whitespace);
            let value = value.and_then(|value| {
                if is_apart { Ok(value) } else { Err(importer.expected("a space")) }
            });
            params.set_at(
                index,
                value.map_err(|error| about_argument(error, &parameter.info.name))?,
            )?;
        }
        if !importer.is_done() {
            return Err(error!(
                ErrorKind::WrongCount,
                "`{function}` has no parameter for `{}`",
                importer.rest.trim()
            ));
        }
        if function.linked().is_latent() {
            _ = self.start(target, &function, &mut params)?
        } else {
            self.process_event(target, &function, &mut params)?
        }
        Ok(params)
    }

    fn command(&self, target: Option<Obj>, name: &str) -> Result<(UFunction, Option<Obj>)> {
        let global = || self.find_function(name).map(|function| (function, None));
        let Some(object) = target else { return global() };
        match self.class_of(object)?.find_function(name) {
            Ok(method) => Ok((method, target)),
            Err(no_method) => global().map_err(|_| no_method),
        }
    }
}
