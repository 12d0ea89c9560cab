//! Config files: the defaults of `@Config` properties, in TOML.
//!
//! They are read against a program before it is linked, and become a part of it. So a changed file is just a reload, and objects that are at the old default get the new one.

use std::ops::Range;

use bpvm_model::data::{PropertiesSeed, ValueSeed, find_key};
use bpvm_model::name::same_name;
use bpvm_model::registry::{ConfiguredDefaults, Global, Registry};
use bpvm_model::types::{ClassId, PropertyId};
use serde::de::DeserializeSeed;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::{Diagnostic, Error, PropertyFlags, Severity, Source, Value};

/// Gives a registry the defaults in these files, in place of any that it had. What does not fit is passed over, and has this severity.
pub(crate) fn configure(
    registry: &mut Registry,
    files: &[Source],
    severity: Severity,
) -> Vec<Diagnostic> {
    registry.configured.clear();
    let mut diagnostics = Vec::new();
    for file in files {
        let mut reader = Reader { registry, severity, mistakes: Vec::new(), classes: Vec::new() };
        match DeTable::parse(file.text()) {
            Ok(table) => reader.classes_in(None, table.get_ref()),
            Err(error) => reader.refuse(error.span().unwrap_or_default(), error.message()),
        }
        let Reader { mistakes, classes, .. } = reader;
        diagnostics.extend(Diagnostic::all_in(file, mistakes));
        for (class, defaults) in classes {
            registry.configured.entry(class).or_default().extend(defaults);
        }
    }
    diagnostics
}

struct Reader<'a> {
    registry: &'a Registry,
    severity: Severity,
    mistakes: Vec<(Severity, Range<usize>, String)>,
    classes: Vec<(ClassId, ConfiguredDefaults)>,
}

impl Reader<'_> {
    fn refuse(&mut self, span: Range<usize>, message: impl Into<String>) {
        self.mistakes.push((self.severity, span, message.into()));
    }

    /// The top of a file, or the table of a module.
    fn classes_in(&mut self, module: Option<&str>, table: &DeTable<'_>) {
        let registry = self.registry;
        let classes: Vec<_> = registry.globals().filter_map(Global::class).collect();
        for (key, value) in table {
            let name = module.map_or_else(
                || key.get_ref().to_string(),
                |module| format!("{module}.{}", key.get_ref()),
            );
            let DeValue::Table(inner) = value.get_ref() else {
                self.refuse(
                    key.span(),
                    format!(
                        "`{name}` is in no class's table: put a line such as `[Tower]` above it"
                    ),
                );
                continue;
            };
            let names = classes.iter().map(|id| registry[*id].info.name.as_str());
            let exact = registry.globals_named(&name).find_map(Global::class);
            let modules = registry.modules.iter().map(|it| &**it);
            let found_module =
                find_key(&name, modules.clone()).and_then(|position| modules.clone().nth(position));
            if let Some(class) =
                exact.or_else(|| find_key(&name, names.clone()).map(|position| classes[position]))
            {
                let mut defaults = Vec::new();
                self.properties(class, &[], inner, &mut defaults);
                self.classes.push((class, defaults));
            } else if let Some(module) = found_module {
                self.classes_in(Some(module), inner);
            } else {
                let message =
                    Error::not_found("there is no class", &name, names).message().to_owned();
                // Players choose their mods, so a file may be about one that is not here.
                let may_be_mod = module.is_none()
                    && !inner.is_empty()
                    && inner.values().all(|it| it.get_ref().is_table());
                match may_be_mod
                    || name
                        .split_once('.')
                        .is_some_and(|it| !modules.clone().any(|module| same_name(module, it.0)))
                {
                    true => self.mistakes.push((
                        Severity::Warning,
                        key.span(),
                        message.replacen("no class", "no class or mod", 1),
                    )),
                    false => self.refuse(key.span(), message),
                }
            }
        }
    }

    /// `path` is the components that lead to an object of this class.
    fn properties(
        &mut self,
        class: ClassId,
        path: &[PropertyId],
        table: &DeTable<'_>,
        defaults: &mut ConfiguredDefaults,
    ) {
        let registry = self.registry;
        for (key, value) in table {
            let id = match registry.data_property(class, key.get_ref()) {
                Ok(id) => id,
                Err(error) => {
                    self.refuse(key.span(), error.message());
                    continue;
                }
            };
            let field = &registry[id].field;
            let name = &field.info.name;
            let path = [path, &[id]].concat();
            match (registry.component_class(class, id), value.get_ref()) {
                (Some(component), DeValue::Table(inner)) => {
                    self.properties(component, &path, inner, defaults)
                }
                (Some(_), _) => self.refuse(
                    value.span(),
                    format!("`{name}` is a component: give it a table of its properties"),
                ),
                _ if !field.flags.contains(PropertyFlags::CONFIG) => {
                    let mark =
                        if field.info.is_native { "#[uproperty(config)]" } else { "@Config" };
                    self.refuse(
                        key.span(),
                        format!(
                            "a config file cannot set `{name}`, which is not declared with `{mark}`"
                        ),
                    );
                }
                _ if defaults.iter().any(|it| it.0 == path) => {
                    self.refuse(key.span(), format!("`{name}` is given twice"))
                }
                _ => match self.value(class, id, value) {
                    Ok(value) => defaults.push((path, value.into())),
                    Err((span, message)) => self.refuse(span, format!("`{name}`: {message}")),
                },
            }
        }
    }

    fn value(
        &self,
        class: ClassId,
        id: PropertyId,
        given: &Spanned<DeValue<'_>>,
    ) -> Result<Value, (Range<usize>, String)> {
        let read = ValueSeed::new(self.registry, &self.registry[id].field.ty)
            .deserialize(ValueDeserializer::from(given.clone()));
        let value = read
            .map_err(|error| (error.span().unwrap_or(given.span()), error.message().to_owned()))?;
        let fits = PropertiesSeed(self.registry, class).check_range(id, &value);
        fits.map(|()| value).map_err(|error| (given.span(), error.message().to_owned()))
    }
}
