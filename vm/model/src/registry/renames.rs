//! Finding definitions by the names that they had in an earlier program.
//!
//! Ids do not outlast a reload or a run of the game. So handles, saves and snapshots find a
//! definition again by its name, or by a former name that it declares.

use super::{ClassDefinition, FunctionDefinition, FunctionFlags, Global, Info, Member, Registry};
use super::{Lambda, StructForm};
use crate::error::{ErrorKind, Result, error};
use crate::handle::{Class, ClassKey};
use crate::name::{Name, same_name};
use crate::types::{ClassId, EnumId, FunctionId, StructId};

impl Info {
    /// What `@RenamedFrom` says.
    pub fn former_names(&self) -> impl Iterator<Item = &str> {
        self.metadata.iter().filter(|(key, _)| key == "RenamedFrom").map(|(_, name)| &**name)
    }

    /// The first candidate that still has this name; or else one that was renamed from it; or else
    /// one that has moved between Rust and script.
    pub fn find_renamed<'a, Id>(
        candidates: impl Iterator<Item = (Id, &'a Self)>,
        name: &str,
        is_native: bool,
    ) -> Option<Id> {
        let rank = |info: &Self| {
            if info.name == name {
                Some(if info.is_native == is_native { 0 } else { 2 })
            } else {
                info.former_names().any(|former| same_name(former, name)).then_some(1)
            }
        };
        let ranked = candidates.filter_map(|(id, info)| Some((rank(info)?, id)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, id)| id)
    }
}

/// The numbers in `Class` handles. Unlike ids, they outlast a reload.
#[derive(Clone, Default)]
pub(super) struct ClassNumbers {
    by_id: Vec<u32>,
    ids: Vec<Option<ClassId>>,
    /// Those of earlier programs' classes, for the next classes of their names.
    vacant: foldhash::HashMap<Name, u32>,
    /// Those of the last program's script classes.
    last: foldhash::HashMap<Name, u32>,
}

impl Registry {
    /// Adds a class, without giving it a place in any namespace.
    pub fn add_class(&mut self, definition: ClassDefinition) -> ClassId {
        let info = &definition.info;
        let numbers = &mut self.class_numbers;
        let names = [info.name.as_str()].into_iter().chain(info.former_names());
        let number = names
            .filter(|_| !info.is_native)
            .find_map(|name| numbers.vacant.remove(&Name::new(name)))
            .unwrap_or_else(|| {
                numbers.ids.push(None);
                numbers.ids.len() as u32 - 1
            });
        numbers.by_id.push(number);
        let id = self.push_class(definition);
        *self.class_numbers.ids[number as usize].insert(id)
    }

    /// The class as a value.
    #[inline]
    pub fn class_handle(&self, id: ClassId) -> Class {
        Class::from_key(ClassKey { vm: self.vm, number: self.class_numbers.by_id[id.index()] })
    }

    pub fn removed_class(&self) -> Class {
        Class::from_key(ClassKey { vm: self.vm, number: u32::MAX })
    }

    /// The class that a handle names.
    #[inline]
    pub fn class_of_handle<T>(&self, class: Class<T>) -> Result<ClassId> {
        if class.key.vm != self.vm {
            return Err(error!(ErrorKind::ForeignHandle, "the class belongs to another VM"));
        }
        let id = self.class_numbers.ids.get(class.key.number as usize).copied().flatten();
        id.ok_or_else(|| error!(ErrorKind::StaleHandle, "a reload has removed the class"))
    }

    /// These natives, as the base of the program that is to replace the scripts in `current`.
    pub fn succeeding(&self, current: &Self) -> Self {
        let old = &current.class_numbers;
        let mut numbers = ClassNumbers {
            by_id: Vec::new(),
            ids: vec![None; old.ids.len()],
            vacant: old.vacant.clone(),
            last: Default::default(),
        };
        // Natives are in the same order in both, whatever scripts came between them.
        for (definition, &number) in current.classes.iter().zip(&old.by_id) {
            if definition.info.is_native {
                numbers.ids[number as usize] = Some(ClassId::at(numbers.by_id.len()));
                numbers.by_id.push(number);
            } else {
                numbers.vacant.insert(definition.info.name.clone(), number);
                numbers.last.insert(definition.info.name.clone(), number);
            }
        }
        assert_eq!(numbers.by_id.len(), self.classes.len(), "a native class is missing");
        Self {
            class_numbers: numbers,
            edition: current.edition.wrapping_add(1),
            load_count: current.load_count,
            ..self.clone()
        }
    }

    /// Looks among `all` only if the name is not simply still there.
    fn once_named<'a, Id>(
        &self,
        (name, is_native): (&str, bool),
        select: fn(Global) -> Option<Id>,
        all: impl Iterator<Item = (Id, &'a Info)>,
    ) -> Option<Id> {
        let mut same =
            self.globals_named(name).filter(|global| self.info(*global).is_native == is_native);
        same.find_map(select).or_else(|| Info::find_renamed(all, name, is_native))
    }

    pub fn class_once_named(&self, name: &str, is_native: bool) -> Option<ClassId> {
        self.once_named(
            (name, is_native),
            Global::class,
            self.class_ids().map(|id| (id, &self[id].info)),
        )
    }

    /// What a class of the last program has become. Its objects go where its handles have gone.
    pub fn class_succeeding(&self, name: &str, is_native: bool) -> Option<ClassId> {
        let ClassNumbers { last, ids, .. } = &self.class_numbers;
        let number = last.get(&Name::new(name)).filter(|_| !is_native);
        number
            .map_or_else(|| self.class_once_named(name, is_native), |number| ids[*number as usize])
    }

    pub fn struct_once_named(&self, name: &str, is_native: bool) -> Option<StructId> {
        let plain = self.struct_ids().filter(|id| self[*id].form == StructForm::Plain);
        let found = self.once_named(
            (name, is_native),
            Global::structure,
            plain.map(|id| (id, &self[id].info)),
        );
        found.or_else(|| self.payload_once_named(name, is_native))
    }

    pub fn enum_once_named(&self, name: &str, is_native: bool) -> Option<EnumId> {
        self.once_named(
            (name, is_native),
            Global::enumeration,
            self.enum_ids().map(|id| (id, &self[id].info)),
        )
    }

    /// Its name; for a function that is in no namespace and no class, with its type's or its key.
    pub fn lasting_name(&self, function: &FunctionDefinition) -> Name {
        let receiver = function
            .parameters
            .first()
            .filter(|_| function.flags.contains(FunctionFlags::EXTENSION));
        let name = &function.info.name;
        match (&function.lambda, function.home, receiver) {
            (Some(lambda), ..) => Name::new(&lambda.key),
            (_, Some(home), _) => format!("{}.{name}", self.info(home).name).into(),
            (.., Some(receiver)) => format!("{}.{name}", self.type_name(&receiver.ty)).into(),
            _ => name.clone(),
        }
    }

    /// A function that was once called `Type.Function`, and takes no object.
    fn function_once_within_type(&self, qualified: &str, is_native: bool) -> Option<FunctionId> {
        let (home, name) = qualified.rsplit_once('.')?;
        let home = (self.struct_once_named(home, is_native).map(Global::Struct))
            .or_else(|| self.enum_once_named(home, is_native).map(Global::Enum))
            .or_else(|| self.class_once_named(home, is_native).map(Global::Class));
        let functions = self.function_ids().filter(|id| home.is_some() && self[*id].home == home);
        Info::find_renamed(functions.map(|id| (id, &self[id].info)), name, is_native)
            .or_else(|| self.function_ids().find(|id| self.lasting_name(&self[*id]) == qualified))
    }

    pub fn function_once_named(
        &self,
        owner: Option<ClassId>,
        name: &str,
        is_native: bool,
    ) -> Option<FunctionId> {
        let described = |id: FunctionId| (id, &self[id].info);

        let Some(owner) = owner else {
            let all = self.globals().filter_map(Global::function).map(described);
            let global = self.once_named((name, is_native), Global::function, all);
            return global.or_else(|| self.function_once_within_type(name, is_native));
        };
        let own = self[owner].member(name).and_then(|(_, member)| Member::function(member));
        own.or_else(|| {
            let all = self.supertypes(owner).flat_map(|class| self[class].functions());
            Info::find_renamed(all.map(described), name, is_native)
        })
    }

    /// The same, by `Class.Function`, a global function's name, or a lambda's key.
    pub fn function_once_called(&self, qualified: &str, is_native: bool) -> Result<FunctionId> {
        if let Some((lambda, _)) = qualified.split_once(Lambda::MARK) {
            let lost =
                || error!(ErrorKind::StaleHandle, "a reload has lost the {}", lambda.trim_end());
            return self.lambda_succeeding(qualified).ok_or_else(lost);
        }
        let method = qualified.rsplit_once('.').and_then(|(owner, name)| {
            self.function_once_named(
                Some(self.class_once_named(owner, is_native)?),
                name,
                is_native,
            )
        });
        let found = method.or_else(|| self.function_once_named(None, qualified, is_native));
        found.ok_or_else(|| error!(ErrorKind::StaleHandle, "a reload has removed `{qualified}`"))
    }

    /// Whether a type of an earlier program means the same to the host as one of this program.
    pub fn is_still(
        &self,
        new: &crate::types::Type,
        (earlier, old): (&Self, &crate::types::Type),
    ) -> bool {
        use crate::types::Type::{Array, Class, Delegate, Enum, Map, Object, Set, Struct, Weak};
        let same = |new: &_, old: &_| self.is_still(new, (earlier, old));
        match (new, old) {
            (Enum(new), Enum(old)) => {
                // A parameter buffer holds an entry's number.
                let info = &earlier[*old].info;
                let new_entries = &self[*new].entries;
                self.enum_once_named(&info.name, info.is_native) == Some(*new)
                    && earlier[*old]
                        .entries
                        .iter()
                        .all(|(name, it)| new_entries.get(name).is_some_and(|new| new.1 == it.1))
            }
            _ if let Some((new, old)) =
                self.inside_optional(new).zip(earlier.inside_optional(old)) =>
            {
                same(new, old)
            }
            (Struct(_), Struct(_))
                if let Some((new, old)) = self.enum_of(new).zip(earlier.enum_of(old)) =>
            {
                same(&Enum(new), &Enum(old))
            }
            (Struct(new), Struct(old)) => {
                self.struct_once_named(&earlier[*old].info.name, earlier[*old].info.is_native)
                    == Some(*new)
            }
            (Object(new), Object(old)) | (Weak(new), Weak(old)) | (Class(new), Class(old)) => {
                self.class_handle(*new) == earlier.class_handle(*old)
            }
            (Array(new), Array(old)) | (Set(new), Set(old)) => same(new, old),
            (Map(new), Map(old)) => same(&new.0, &old.0) && same(&new.1, &old.1),
            (Delegate(new), Delegate(old)) => {
                new.is_latent == old.is_latent
                    && new.parameters.len() == old.parameters.len()
                    && new.result.is_some() == old.result.is_some()
                    && new
                        .parameters
                        .iter()
                        .chain(&new.result)
                        .zip(old.parameters.iter().chain(&old.result))
                        .all(|(new, old)| same(new, old))
            }
            _ => new == old,
        }
    }
}
