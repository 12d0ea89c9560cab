//! A console: lines of script, run against the live world.
//!
//! Each line is compiled as a function that is linked for one call and then forgotten. The objects that it names and the variables of earlier lines are its parameters, so nothing of it stays in the program.

mod completion;
mod variables;

use std::sync::Arc;

use bpvm_compiler::Compilation;
use bpvm_compiler::console::{ConsoleInput, ConsoleScope, RESULT, compile_console, words};
use bpvm_model::bytecode::Program;
use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::{FunctionId, Type};
use variables::Variable;

use crate::{Contexts, Handle, Lending, LoadError, Obj, Result, Runtime, Source, Value, Vm};

/// What lasts from one line to the next: the variables, and `self`. It keeps the objects in its variables alive.
#[derive(Default)]
pub struct Console {
    variables: Vec<Variable>,
    target: Option<Obj>,
}

/// The value that a line ends in.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The value.
    pub value: Value,
    /// It as `Print` would show it.
    pub text: String,
}

/// A line that has been compiled.
pub(crate) struct Line {
    pub program: Program,
    pub function: FunctionId,
    pub inputs: Vec<Value>,
}

pub(crate) type FindLocal<'a> = dyn FnMut(&mut Runtime, &str) -> Option<(Type, Value)> + 'a;

impl Console {
    /// One with no variables and no `self`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the object whose members the next lines can use, private ones too.
    pub fn set_self(&mut self, object: Option<Obj>) {
        self.target = object;
    }

    /// Whether a bracket is still open at the end of a text, so that a prompt should ask for more.
    pub fn is_unfinished(text: &str) -> bool {
        bpvm_compiler::console::is_unfinished(text)
    }

    /// Runs a line as [`Vm::eval`] does, and keeps the variables that it declares. Gives its value, if it ends in one.
    pub fn eval(&mut self, vm: &mut Vm, text: &str) -> Result<Option<Answer>> {
        vm.lending(&mut Contexts::new()).eval_in(self, text)
    }

    fn compile(&self, runtime: &mut Runtime, text: &str) -> Result<Line> {
        self.compile_with(runtime, text, ConsoleScope::default(), &mut |_, _| None)
    }

    /// `local` gives the type and the value of a name that hides the console's own. It may have a dot in it.
    pub(crate) fn compile_with(
        &self,
        runtime: &mut Runtime,
        text: &str,
        mut scope: ConsoleScope,
        local: &mut FindLocal<'_>,
    ) -> Result<Line> {
        let mut text = Source::new("", text).text().to_owned();
        let mut registry = runtime.image().registry.clone();
        let class = self
            .target
            .map(|it| registry.class_of_handle(runtime.class_handle_of(it)?))
            .transpose()?;
        scope.class = class;
        let is_pure = scope.is_pure;
        let mut inputs = Vec::new();
        // In a function of a struct or an enum.
        if class.is_none()
            && let Some((ty @ (Type::Struct(_) | Type::Enum(_)), value)) = local(runtime, "self")
        {
            scope.inputs.push(ConsoleInput { name: "self".to_owned(), ty, is_variable: !is_pure });
            inputs.push(value);
        }
        let words = words(&text);
        let declared: Vec<_> = words
            .iter()
            .filter(|it| it.is_declared)
            .map(|it| text[it.range.clone()].to_owned())
            .collect();
        for word in words {
            let mut name = text[word.range.clone()].to_owned();
            let mut object = None;
            let mut variable = None;
            // An object of a class in a module is called `Module.Class_0`, which is no name for a parameter.
            if let Some(path) = word.path.clone() {
                object = registry
                    .modules
                    .contains(&*name)
                    .then(|| runtime.find_object(&text[path.clone()]).ok())
                    .flatten();
                variable = local(runtime, &text[path.clone()]);
                if object.is_some() || variable.is_some() {
                    name = text[path.clone()].replace('.', "_");
                    text.replace_range(path, &name);
                }
            }
            if declared.contains(&name) || scope.inputs.iter().any(|it| it.name == name) {
                continue;
            }
            if variable.is_none() {
                variable = local(runtime, &name);
            }
            if let Some(own) =
                self.variables.iter().find(|it| variable.is_none() && it.name == name)
            {
                variable = Some((own.type_in(&mut registry)?, own.value.clone()));
            }
            if let Some((ty, value)) = variable {
                // What is pure could still change a `ref` parameter.
                scope.inputs.push(ConsoleInput { ty, name, is_variable: !is_pure });
                inputs.push(value);
                continue;
            }
            // `Hero` is the class in `spawn Hero()`, and the object in `Hero.Health`.
            let is_taken = registry.globals_named(&name).next().is_some()
                && word.path.is_none()
                && text.trim() != name;
            if let Some(object) =
                object.or_else(|| runtime.find_object(&name).ok().filter(|_| !is_taken))
            {
                let ty = Type::Object(registry.class_of_handle(runtime.class_handle_of(object)?)?);
                scope.inputs.push(ConsoleInput { name, ty, is_variable: false });
                inputs.push(Value::Object(object));
            }
        }
        let function = FunctionId::at(registry.function_ids().len());
        let Compilation { program, diagnostics } = compile_console(&registry, &text, &scope);
        Ok(Line { program: program.ok_or(LoadError::Compile(diagnostics))?, function, inputs })
    }

    /// Keeps a parameter's value after a line, as a variable.
    pub(crate) fn keep(
        &mut self,
        runtime: &mut Runtime,
        registry: &Arc<Registry>,
        parameter: &Field,
        value: Value,
    ) {
        self.variables.retain(|it| it.name != parameter.info.name.as_str());
        self.variables.push(Variable::new(runtime, registry, parameter, value));
    }
}

impl std::fmt::Debug for Console {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.variables.iter().map(|it| &it.name)).finish()
    }
}

impl Line {
    pub fn result_position(&self) -> Option<usize> {
        self.program.registry[self.function].parameters.iter().position(|it| it.info.name == RESULT)
    }
}

impl Vm {
    /// Runs an expression or statements against the world, in which objects go by their names. Gives the last expression's value, or [`Value::None`].
    /// The line cannot wait, but it can `start` what does.
    pub fn eval(&mut self, text: &str) -> Result<Value> {
        self.lending(&mut Contexts::new()).eval(text)
    }

    /// The same with an object as `self`.
    pub fn eval_on(&mut self, object: impl Handle, text: &str) -> Result<Value> {
        self.lending(&mut Contexts::new()).eval_on(object, text)
    }
}

impl Lending<'_, '_> {
    /// See [`Vm::eval`].
    pub fn eval(&mut self, text: &str) -> Result<Value> {
        Ok(self
            .run_line(&mut Console::new(), text, false)?
            .map_or(Value::None, |answer| answer.value))
    }

    /// See [`Vm::eval_on`].
    pub fn eval_on(&mut self, object: impl Handle, text: &str) -> Result<Value> {
        let mut console = Console { target: Some(object.handle().untyped()), ..Console::new() };
        Ok(self.run_line(&mut console, text, false)?.map_or(Value::None, |answer| answer.value))
    }

    /// See [`Console::eval`].
    pub fn eval_in(&mut self, console: &mut Console, text: &str) -> Result<Option<Answer>> {
        self.run_line(console, text, true)
    }

    fn run_line(
        &mut self,
        console: &mut Console,
        text: &str,
        is_printed: bool,
    ) -> Result<Option<Answer>> {
        if console.target.take_if(|it| !self.vm.is_valid(*it)).is_some() {
            return Err(crate::Error::new(
                crate::FaultKind::Destroyed,
                "`self` has been destroyed, and lines have none from now on",
            ));
        }
        let line = console.compile(self.vm, text)?;
        let result = line.result_position();
        let Line { program, function, inputs } = line;
        let registry: Arc<Registry> = Arc::new(program.registry.clone());
        let (values, text) = self.vm.engine.evaluate(
            self.contexts,
            program,
            console.target,
            &inputs,
            result.filter(|_| is_printed),
        )?;
        let mut answer = None;
        for (position, (parameter, value)) in
            registry[function].parameters.iter().zip(values).enumerate()
        {
            if Some(position) == result {
                answer = Some(value);
            } else if parameter.is_written_back() {
                console.keep(self.vm, &registry, parameter, value);
            }
        }
        Ok(answer.map(|value| Answer { value, text: text.unwrap_or_default() }))
    }
}
