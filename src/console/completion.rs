//! Completing a name at a console's prompt.
//!
//! What stands before a dot is compiled to learn its type, and never run.

use bpvm_compiler::console::{ConsoleScope, member_names};
use bpvm_model::fold_case;
use bpvm_model::registry::Global;
use bpvm_model::types::Type;

use super::{Console, FindLocal};
use crate::{Runtime, Vm};

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The names, dots and brackets that a text ends in.
fn operand(text: &str) -> &str {
    let mut depth = 0;
    let is_inside = |letter: char| {
        depth += i32::from(matches!(letter, ')' | ']')) - i32::from(matches!(letter, '(' | '['));
        depth > 0 || depth == 0 && (is_in_name(letter) || matches!(letter, '.' | '?' | '(' | '['))
    };
    &text[text.trim_end_matches(is_inside).len()..]
}

impl Console {
    /// The names that could finish a text, in order, and the offset at which each would begin.
    pub fn complete(&self, vm: &mut Vm, text: &str) -> (usize, Vec<String>) {
        self.complete_with(vm, text, &[], &mut |_, _| None)
    }

    /// The same where there are locals too.
    pub(crate) fn complete_with(
        &self,
        runtime: &mut Runtime,
        text: &str,
        locals: &[String],
        local: &mut FindLocal<'_>,
    ) -> (usize, Vec<String>) {
        let before = text.trim_end_matches(is_in_name);
        let mut names = match before.strip_suffix('.') {
            Some(before) => self.members(runtime, operand(before.trim_end_matches('?')), local),
            None => [&self.names_in_scope(runtime), locals].concat(),
        };
        let typed = fold_case(&text[before.len()..]);
        names.retain(|name| name.chars().all(is_in_name) && fold_case(name).starts_with(&*typed));
        names.sort();
        names.dedup();
        (before.len(), names)
    }

    fn members(
        &self,
        runtime: &mut Runtime,
        operand: &str,
        local: &mut FindLocal<'_>,
    ) -> Vec<String> {
        if let Ok(line) = self.compile_with(runtime, operand, ConsoleScope::default(), local)
            && let Some(position) = line.result_position()
        {
            let registry = &line.program.registry;
            let ty = &registry[line.function].parameters[position].ty;
            return member_names(registry, registry.inside_optional(ty).unwrap_or(ty));
        }
        let mut names: Vec<_> = qualified_names(runtime)
            .iter()
            .filter_map(|name| name.strip_prefix(operand)?.strip_prefix('.'))
            .map(String::from)
            .collect();
        let image = runtime.image();
        let registry = &image.registry;
        let entries = registry
            .globals_named(operand)
            .filter_map(Global::enumeration)
            .flat_map(|id| registry[id].entries.keys());
        names.extend(entries.map(ToString::to_string));
        names
    }

    fn names_in_scope(&self, runtime: &mut Runtime) -> Vec<String> {
        let mut names: Vec<_> = qualified_names(runtime)
            .iter()
            .filter_map(|name| name.split('.').next())
            .map(String::from)
            .collect();
        names.extend(self.variables.iter().map(|it| it.name.clone()));
        let image = runtime.image();
        let registry = &image.registry;
        if let Some(class) = self
            .target
            .and_then(|it| registry.class_of_handle(runtime.class_handle_of(it).ok()?).ok())
        {
            names.extend(member_names(registry, &Type::Object(class)));
        }
        names
    }
}

/// Those of the globals and of the objects.
fn qualified_names(runtime: &mut Runtime) -> Vec<String> {
    let objects = runtime.objects_of("Object").unwrap_or_default();
    let is_shown = |object: &crate::Obj| {
        runtime.class_of(*object).is_ok_and(|it| !it.flags().contains(crate::ClassFlags::HIDDEN))
    };
    let objects =
        objects.into_iter().filter(is_shown).filter_map(|object| runtime.name_of(object).ok());
    let image = runtime.image();
    let registry = &image.registry;
    registry.globals().map(|global| registry.info(global).name.to_string()).chain(objects).collect()
}
