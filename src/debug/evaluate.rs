//! Running a user's text in a call that has stopped.
//!
//! It is a console's line, whose variables are copies of the call's locals. Those that it changes are written back.

use std::collections::HashMap;
use std::sync::Arc;

use bpvm_compiler::console::{ConsoleScope, words};
use bpvm_model::bytecode::{Alias, Local};
use bpvm_model::registry::{Global, Registry};
use bpvm_model::types::Type;
use bpvm_vm::debugging::CallInfo;

use super::describe::Typed;
use super::program::Program;
use super::protocol::Outcome;
use crate::console::Line;
use crate::{Console, Error, Obj, Runtime, Source, Value};

/// A copy of a value that knows its type.
#[derive(Clone)]
pub struct Copied {
    /// A line may have made types of its own.
    pub registry: Option<Arc<Registry>>,
    pub ty: Type,
    pub value: Arc<Value>,
}

impl Copied {
    pub fn new(ty: &Type, value: Value) -> Self {
        Self { registry: None, ty: ty.clone(), value: Arc::new(value) }
    }

    pub fn typed<'a>(&'a self, program: &'a Program) -> Typed<'a> {
        Typed {
            registry: self.registry.as_deref().unwrap_or(&program.image.registry),
            ty: &self.ty,
            value: &self.value,
        }
    }
}

/// Where a line runs.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    pub call: Option<CallInfo>,
    /// In place of the call's `self`.
    pub object: Option<Obj>,
}

/// A call's locals that are in scope and not hidden by others, in the order of the text, each with its place in the function's list.
pub fn locals<'a>(program: &'a Program, call: &CallInfo) -> Vec<(usize, &'a Local)> {
    let all = program
        .code(call.function)
        .filter(|_| call.is_interpreted)
        .into_iter()
        .flat_map(|code| code.locals.iter().enumerate());
    let mut locals: Vec<_> =
        all.filter(|(_, local)| local.scope.contains(&(call.position as u32))).collect();
    locals.sort_by_key(|(_, local)| (local.scope.start, local.register.0));
    let last: HashMap<_, _> =
        locals.iter().map(|(index, local)| (local.name.as_str(), *index)).collect();
    locals.retain(|(index, local)| last[local.name.as_str()] == *index);
    locals
}

/// The variables of the `for ref` loops that a call is in, each with the place of its key among the locals.
pub fn aliases<'a>(program: &'a Program, call: &CallInfo) -> Vec<(usize, &'a Alias)> {
    let all = program
        .code(call.function)
        .filter(|_| call.is_interpreted)
        .into_iter()
        .flat_map(|code| (code.locals.len()..).zip(&code.aliases));
    all.filter(|(_, alias)| alias.key.scope.contains(&(call.position as u32))).collect()
}

/// Whether two copies are of the same value, although that may hold a NaN.
pub fn are_alike(left: &Value, right: &Value) -> bool {
    left == right || format!("{left:?}") == format!("{right:?}")
}

pub fn message(error: Error) -> String {
    error.fault().map_or_else(
        || error.message().to_owned(),
        |fault| format!("{}: {}", fault.kind(), fault.message()),
    )
}

impl Scope {
    pub fn of(call: Option<CallInfo>) -> Self {
        Self { call, object: None }
    }

    /// The place and the copy of the local with a name.
    fn local(
        self,
        runtime: &mut Runtime,
        program: &Program,
        name: &str,
    ) -> Option<(usize, Type, Value)> {
        let call = self.call?;
        let (index, local) =
            locals(program, &call).into_iter().find(|(_, local)| local.name.as_str() == name)?;
        Some((index, local.ty.clone(), runtime.read_local(call.id, index).ok()?))
    }

    pub fn own_object(self, runtime: &mut Runtime, program: &Program) -> Option<Obj> {
        let own = self.object.or_else(|| self.local(runtime, program, "self")?.2.to().ok());
        own.filter(|object| runtime.class_handle_of(*object).is_ok())
    }

    /// A text with the variable of each `for ref` replaced by the element that it stands for.
    fn without_aliases(self, runtime: &mut Runtime, program: &Program, text: &str) -> String {
        let mut text = Source::new("", text).text().to_owned();
        let Some(call) = self.call else { return text };
        // The innermost comes first, and its container may name the variable of an outer loop.
        for (index, alias) in aliases(program, &call) {
            let key = match runtime.read_local(call.id, index) {
                Ok(Value::Int(number)) => number.to_string(),
                _ => alias.key.name.to_string(),
            };
            for word in words(&text).into_iter().rev() {
                if text[word.range.clone()] == *alias.name.as_str() {
                    text.replace_range(word.range, &format!("{}[{key}]", alias.container));
                }
            }
        }
        text
    }

    /// Compiles a line. If it `is_pure`, it can change nothing.
    pub fn compile(
        self,
        runtime: &mut Runtime,
        program: &Program,
        console: &mut Console,
        text: &str,
        is_pure: bool,
    ) -> Outcome<Compiled> {
        let object = self.own_object(runtime, program);
        console.set_self(object);
        let mut locals = HashMap::new();
        let mut find = |runtime: &mut Runtime, name: &str| {
            let (index, ty, value) = self.local(runtime, program, name)?;
            locals.insert(name.replace('.', "_"), index);
            Some((ty, value))
        };
        let mut scope = ConsoleScope { is_pure, sees_private: true, ..ConsoleScope::default() };
        if let Some(call) = self.call {
            let function = &program.image.registry[call.function];
            scope.home = function.home.or(function.owner.map(Global::Class));
            scope.file = program
                .files
                .iter()
                .find(|file| file.functions.contains(&call.function))
                .map(|file| file.source.clone());
        }
        let text = self.without_aliases(runtime, program, text);
        let line = runtime
            .aside(|runtime| console.compile_with(runtime, &text, scope, &mut find))
            .map_err(message)?;
        Ok(Compiled { line, call: self.call, object, locals, is_pure })
    }

    /// The value of an expression that changes nothing.
    pub fn ask(self, runtime: &mut Runtime, program: &Program, text: &str) -> Outcome<Copied> {
        let console = &mut Console::new();
        self.compile(runtime, program, console, text, true)?
            .run(runtime, console)?
            .ok_or_else(|| format!("`{text}` has no value"))
    }

    /// The names that could finish a text, and the offset at which each would begin.
    pub fn complete(
        self,
        runtime: &mut Runtime,
        program: &Program,
        console: &mut Console,
        text: &str,
    ) -> Outcome<(usize, Vec<String>)> {
        console.set_self(self.own_object(runtime, program));
        let locals = self.call.iter().flat_map(|call| locals(program, call));
        let names: Vec<_> = locals.map(|(_, local)| local.name.to_string()).collect();
        let mut find = |runtime: &mut Runtime, name: &str| {
            self.local(runtime, program, name).map(|(_, ty, value)| (ty, value))
        };
        runtime
            .aside(|runtime| Ok(console.complete_with(runtime, text, &names, &mut find)))
            .map_err(message)
    }
}

pub struct Compiled {
    line: Line,
    call: Option<CallInfo>,
    object: Option<Obj>,
    /// Their places in the function's list, by the names of the line's parameters.
    locals: HashMap<String, usize>,
    is_pure: bool,
}

impl Compiled {
    /// Whether a pure line declares a variable.
    pub fn declares(&self) -> bool {
        let outputs = self.line.program.registry[self.line.function]
            .parameters
            .iter()
            .filter(|it| it.is_written_back());
        outputs.count() > usize::from(self.line.result_position().is_some())
    }

    /// Gives the line's value, if it ends in one. The console keeps the variables that it declares.
    pub fn run(self, runtime: &mut Runtime, console: &mut Console) -> Outcome<Option<Copied>> {
        let result = self.line.result_position();
        let Line { program, function, inputs } = self.line;
        let registry = Arc::new(program.registry.clone());
        let values =
            runtime.evaluate_aside(program, self.is_pure, self.object, &inputs).map_err(message)?;
        let mut answer = None;
        for (position, (parameter, value)) in
            registry[function].parameters.iter().zip(values).enumerate()
        {
            if Some(position) == result {
                answer = Some(Copied {
                    registry: Some(registry.clone()),
                    ..Copied::new(&parameter.ty, value)
                });
            } else if let (Some(call), Some(local), Some(before)) =
                (self.call, self.locals.get(parameter.info.name.as_str()), inputs.get(position))
            {
                if parameter.is_written_back() && !are_alike(before, &value) {
                    runtime.write_local(call.id, *local, &value).map_err(message)?;
                }
            } else if parameter.is_written_back() {
                console.keep(runtime, &registry, parameter, value);
            }
        }
        Ok(answer)
    }
}
