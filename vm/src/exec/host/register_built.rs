//! Registering what was built at run time.
//!
//! The Rust compiler has checked none of it, so names and defaults are checked here. After that it takes the same way as
//! what the macros describe.

use bpvm_model::error::Result;
use bpvm_model::registry::FunctionFlags;
use bpvm_model::types::Type;

use super::built::Built;
use super::register::{Registrar, info_of, refused, setters_last};
use super::register_types::check_distinct;
use super::scalar::is_made_of_scalars;
use super::{FieldSpec, FunctionSpec, InfoSpec, Role, TypeSpec, read_value, write_value};
use crate::image::{Packed, Position};

/// Names go into `.bpi` files as they are. No keyword begins with a capital.
fn check_name(name: &str) -> Result<()> {
    let is_word = name.chars().all(unicode_ident::is_xid_continue);
    if is_word
        && name
            .starts_with(|first: char| unicode_ident::is_xid_start(first) && !first.is_lowercase())
    {
        return Ok(());
    }
    Err(refused(format_args!(
        "{name:?} cannot be a name in a script: it has to be one word that begins with a capital"
    )))
}

fn check_names(info: &InfoSpec, fields: &[FieldSpec]) -> Result<()> {
    let infos: Vec<_> = fields.iter().map(|field| info_of(&field.info)).collect();
    for name in infos.iter().map(|it| &it.name).chain([&info.name]) {
        check_name(name)?;
    }
    check_distinct(infos.iter())
}

fn check_module(InfoSpec { module_path, .. }: &InfoSpec) -> Result<()> {
    let is_word =
        !module_path.is_empty() && module_path.chars().all(unicode_ident::is_xid_continue);
    if is_word
        && !["bpvm", "bpvm_vm", "bpvm_stdlib"].iter().any(|it| it.eq_ignore_ascii_case(module_path))
    {
        return Ok(());
    }
    Err(refused(format_args!("{module_path:?} cannot be the name of a module")))
}

impl Registrar {
    /// The classes from `first_class` on have come with the same module, and so can still be given members.
    pub(super) fn add_built(&mut self, all: &[Built], first_class: usize) -> Result<()> {
        let mut functions = Vec::new();
        for item in all {
            let (info, names) = match item {
                Built::Function(spec) => (&spec.info, check_names(&spec.info, &spec.parameters)),
                Built::Struct(spec) => (&spec.info, check_names(&spec.info, &spec.fields)),
                Built::Enum(spec) => (
                    &spec.info,
                    spec.entries
                        .iter()
                        .try_for_each(|(entry, _, fields)| check_names(entry, fields)),
                ),
                Built::Mistake(error) => return Err(error.clone()),
            };
            check_name(&info.name)?;
            names
                .and_then(|()| check_module(info))
                .map_err(|error| error.about(format_args!("`{}`", info.name)))?;
            if let Built::Function(spec) = item {
                functions.push(spec.clone());
            } else if self.named.insert(info.name.clone(), Some(item.clone())).is_some() {
                return Err(refused(format_args!("there are two types named `{}`", info.name)));
            }
        }
        for name in Vec::from_iter(self.named.keys().cloned()) {
            self.resolve(&TypeSpec::Named(name.clone()))
                .map_err(|error| error.about(format_args!("`{name}`")))?;
        }
        for spec in setters_last(functions) {
            let name = spec.info.name.clone();
            self.add_built_function(spec, first_class)
                .map_err(|error| error.about(format_args!("`{name}`")))?;
        }
        Ok(())
    }

    fn add_built_function(&mut self, mut spec: FunctionSpec, first_class: usize) -> Result<()> {
        self.complete_defaults(&mut spec.parameters)?;
        if spec.body.is_some_and(|body| body.takes_row) {
            for ty in spec.parameters.iter().map(|it| &it.spec).chain(&spec.result) {
                let ty = self.resolve(ty)?;
                if !is_made_of_scalars(&self.registry, &ty) {
                    let name = self.registry.type_name(&ty);
                    return Err(refused(format_args!(
                        "it is flat, and `{name}` is not made of ints, floats and bools alone"
                    )));
                }
            }
        }
        let receiver = spec.parameters.first().filter(|_| spec.role == Role::Extension);
        let Some(Type::Object(class)) = receiver.map(|it| self.resolve(&it.spec)).transpose()?
        else {
            return self.add_function(spec, None);
        };
        if class.index() < first_class || self.registry[class].is_interface() {
            let name = &self.registry[class].info.name;
            return Err(refused(format_args!(
                "`{name}` cannot be given members: only a class of the same module can"
            )));
        }
        spec.parameters.remove(0);
        spec.role = match spec.flags {
            flags if flags.contains(FunctionFlags::GETTER) => Role::Getter,
            flags if flags.contains(FunctionFlags::SETTER) => Role::Setter,
            _ => Role::Method,
        };
        spec.flags -= FunctionFlags::GETTER | FunctionFlags::SETTER;
        self.add_function(spec, Some(class))
    }

    /// A `Value` may leave out fields, or give an int for a float. The compiler needs each default just as its type has it.
    pub(super) fn complete_defaults(&mut self, fields: &mut [FieldSpec]) -> Result<()> {
        for FieldSpec { info, spec, default, .. } in fields {
            let Some(Ok(value)) = default else { continue };
            let ty = self.resolve(spec)?;
            let mut packed = Packed::new(Some(self.registry.vm));
            write_value(&self.registry, &ty, value, &mut packed.packer(Position::default()))
                .map_err(|error| error.about(format_args!("`{}`", info.name)))?;
            *value = read_value(&self.registry, &ty, &mut packed.unpacker(Position::default()))?;
        }
        Ok(())
    }
}
