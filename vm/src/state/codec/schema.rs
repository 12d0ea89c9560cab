//! The types that values were written with, by name. It holds nothing of any VM.
//!
//! A file carries its own schema, which is what lets it open after the scripts have changed.

use std::sync::Arc;

use bpvm_model::bytecode::WaitLandmarks;
use bpvm_model::error::Result;
use bpvm_model::name::Name;
use bpvm_model::registry::Lambda;
use bpvm_model::registry::{Info, MAX_NESTING};
use bpvm_platform::with_stack;
use foldhash::{HashMap, HashSet};

use super::wire::{Input, Output, damaged, require};

/// How a value is written. References say what they refer to themselves.
#[derive(Clone, PartialEq)]
pub(crate) enum Shape {
    Bool,
    Int,
    Float,
    String,
    Name,
    Object,
    Weak,
    Class,
    Delegate,
    Task,
    Enum(usize),
    Struct(usize),
    Array(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<(Shape, Shape)>),
    /// A flag, and then the value if there is one.
    Optional(Box<Shape>),
    /// An enum with data: the entry's number, and then its fields. This has the enum, and for each entry
    /// the struct that its fields make.
    Variants(usize, Arc<[Option<usize>]>),
}

impl Shape {
    /// Those without parts. A position here is a tag in files.
    pub const SIMPLE: [(Self, &'static str); 10] = [
        (Self::Bool, "bool"),
        (Self::Int, "int"),
        (Self::Float, "float"),
        (Self::String, "string"),
        (Self::Name, "name"),
        (Self::Object, "object"),
        (Self::Weak, "weak"),
        (Self::Class, "class"),
        (Self::Delegate, "delegate"),
        (Self::Task, "task"),
    ];

    /// Of an enum's shape, the struct that follows the entry with this number.
    pub fn payload(&self, entry: i64) -> Option<usize> {
        let Self::Variants(_, payloads) = self else { return None };
        *payloads.get(usize::try_from(entry).ok()?)?
    }

    pub fn simple(&self) -> Option<usize> {
        Self::SIMPLE.iter().position(|(shape, _)| shape == self)
    }
}

/// A name, which a script's definition may share with a native one that it hides.
#[derive(Clone, Default)]
pub(crate) struct Label {
    pub name: Name,
    pub is_native: bool,
}

impl Label {
    pub fn of(info: &Info) -> Self {
        Self { name: info.name.clone(), is_native: info.is_native }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Value,
    Component,
    Dispatcher,
}

/// A property, a field, a parameter or a local. A temporary has an empty name.
#[derive(Clone)]
pub(crate) struct Member {
    pub label: Label,
    pub role: Role,
    pub shape: Shape,
}

#[derive(Clone)]
pub(crate) struct EnumShape {
    pub label: Label,
    pub entries: Vec<(Name, i64)>,
}

#[derive(Clone)]
pub(crate) struct StructShape {
    pub label: Label,
    pub fields: Vec<Member>,
}

#[derive(Clone)]
pub(crate) struct ClassShape {
    pub label: Label,
    /// Inherited ones too.
    pub properties: Vec<Member>,
    /// Its Rust fields that are declared `stored`, as `Class.field`.
    pub stored: Vec<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FunctionRole {
    Declared,
    /// What a dispatcher calls for an `await`. The label and the owner are the dispatcher's.
    Awaiter,
    /// The same, for a host's closure.
    Closure,
}

#[derive(Clone)]
pub(crate) struct FunctionShape {
    pub role: FunctionRole,
    pub owner: Option<usize>,
    pub label: Label,
    /// The object first, if it has one.
    pub inputs: Vec<Member>,
    /// What a wait in it gives.
    pub result: Option<Shape>,
    pub waits: Vec<WaitShape>,
    /// For going on in edited code. A save game and a snapshot of the first format have none.
    pub statement_hashes: Arc<[u64]>,
    /// For a lambda, how many locals it copies.
    pub copies: Option<usize>,
}

/// See [`WaitPoint`](crate::bytecode::WaitPoint).
#[derive(Clone)]
pub(crate) struct WaitShape {
    pub landmarks: WaitLandmarks,
    pub values: Vec<Member>,
}

/// An entry refers only to entries before it.
#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub enums: Vec<EnumShape>,
    pub structs: Vec<StructShape>,
    pub classes: Vec<ClassShape>,
    pub functions: Vec<FunctionShape>,
    /// If any of those is a lambda, all the lambdas of its program. A migration needs its neighbours to find it again.
    pub lambdas: Vec<Arc<Lambda>>,
}

fn write_label(output: &mut Output, label: &Label) {
    output.text(&label.name);
    output.flag(label.is_native);
}

fn write_shape(output: &mut Output, shape: &Shape) {
    let (tag, number, parts): (_, _, &[&Shape]) = match shape {
        Shape::Enum(number) => (10, Some(*number), &[]),
        Shape::Struct(number) => (11, Some(*number), &[]),
        Shape::Array(element) => (12, None, &[element]),
        Shape::Set(element) => (13, None, &[element]),
        Shape::Map(entry) => (14, None, &[&entry.0, &entry.1]),
        Shape::Optional(inner) => (15, None, &[inner]),
        Shape::Variants(number, _) => (16, Some(*number), &[]),
        simple => (simple.simple().unwrap_or_default(), None, &[]),
    };
    for number in [tag].into_iter().chain(number) {
        output.count(number);
    }
    for part in parts {
        with_stack(|| write_shape(output, part));
    }
    if let Shape::Variants(_, payloads) = shape {
        output.list(payloads, |output, payload| output.optional(*payload));
    }
}

fn write_members(output: &mut Output, members: &[Member]) {
    output.list(members, |output, member| {
        write_label(output, &member.label);
        output.count(member.role as usize);
        write_shape(output, &member.shape);
    });
}

fn read_label(input: &mut Input<'_>) -> Result<Label> {
    Ok(Label { name: input.text()?.into(), is_native: input.flag()? })
}

impl Schema {
    pub fn write(&self, output: &mut Output) {
        output.list(&self.enums, |output, it| {
            write_label(output, &it.label);
            output.list(&it.entries, |output, (name, value)| {
                output.text(name);
                output.int(*value);
            });
        });
        output.list(&self.structs, |output, it| {
            write_label(output, &it.label);
            write_members(output, &it.fields);
        });
        output.list(&self.classes, |output, it| {
            write_label(output, &it.label);
            write_members(output, &it.properties);
            output.list(&it.stored, |output, name| output.text(name));
        });
        output.list(&self.functions, |output, it| {
            output.count(it.role as usize);
            output.optional(it.owner);
            write_label(output, &it.label);
            write_members(output, &it.inputs);
            output.list(it.result.as_slice(), write_shape);
            output.list(&it.waits, |output, wait| {
                output.text(&wait.landmarks.awaited);
                for hash in &wait.landmarks.likeness {
                    output.bits(*hash);
                }
                write_members(output, &wait.values);
            });
        });
    }

    pub fn read(input: &mut Input<'_>) -> Result<Self> {
        let mut reader = SchemaReader::default();
        reader.schema.enums = input.list(|input| {
            let label = read_label(input)?;
            let entries = input.list(|input| Ok((input.text()?.into(), input.int()?)))?;
            Ok(EnumShape { label, entries })
        })?;
        for _ in 0..input.count()? {
            let label = read_label(input)?;
            let fields = reader.members(input)?;
            let deepest = fields.iter().map(|field| reader.depth(&field.shape)).max();
            require(deepest < Some(MAX_NESTING), "a struct is nested too deeply")?;
            reader.depths.push(deepest.unwrap_or(0) + 1);
            reader.schema.structs.push(StructShape { label, fields });
        }
        reader.schema.classes = input.list(|input| {
            let label = read_label(input)?;
            let properties = reader.members(input)?;
            Ok(ClassShape { label, properties, stored: input.list(|it| Ok(it.text()?.into()))? })
        })?;
        reader.schema.functions = input.list(|input| reader.function(input))?;
        Ok(reader.schema)
    }

    /// What only a snapshot has, from its second format on: where the waits are among their functions' statements.
    pub fn write_statements(&self, output: &mut Output) {
        for function in &self.functions {
            output.list(&function.statement_hashes, |output, hash| output.bits(*hash));
            output.optional(function.copies);
            for wait in &function.waits {
                output.list(&wait.landmarks.statements, |output, position| output.count(*position));
            }
        }
        output.count(self.lambdas.len());
        let mut written = HashSet::default();
        for Lambda { within, key, landmarks, statement_hashes, .. } in
            self.lambdas.iter().map(Arc::as_ref)
        {
            for text in [within.as_str(), key, &landmarks.awaited] {
                output.text(text);
            }
            for hash in landmarks.likeness {
                output.bits(hash);
            }
            if written.insert(within) {
                output.list(statement_hashes, |output, hash| output.bits(*hash));
            }
            output.list(&landmarks.statements, |output, position| output.count(*position));
        }
    }

    pub fn read_statements(&mut self, input: &mut Input<'_>) -> Result<()> {
        for function in &mut self.functions {
            function.statement_hashes = input.list(Input::bits)?.into();
            function.copies = input.optional(function.inputs.len() + 1)?;
            for wait in &mut function.waits {
                wait.landmarks.statements =
                    input.list(|input| input.index(function.statement_hashes.len().max(1)))?;
            }
        }
        let mut declarations = HashMap::<Name, Arc<[u64]>>::default();
        self.lambdas = input.list(|input| {
            let within = Name::new(input.text()?);
            let key = input.text()?.into();
            let awaited = input.text()?.into();
            let likeness = [input.bits()?, input.bits()?, input.bits()?];
            if !declarations.contains_key(&within) {
                declarations.insert(within.clone(), input.list(Input::bits)?.into());
            }
            let statement_hashes = declarations[&within].clone();
            let statements = input.list(|input| input.index(statement_hashes.len().max(1)))?;
            let landmarks = WaitLandmarks { awaited, likeness, statements };
            Ok(Arc::new(Lambda { within, key, copies: 0, landmarks, statement_hashes }))
        })?;
        Ok(())
    }

    /// The shape as scripts would spell it, as far as it says.
    pub fn spell(&self, shape: &Shape) -> String {
        with_stack(|| match shape {
            Shape::Optional(inner) => format!("{}?", self.spell(inner)),
            Shape::Enum(number) | Shape::Variants(number, _) => {
                format!("{:.100}", self.enums[*number].label.name)
            }
            Shape::Struct(number) => format!("{:.100}", self.structs[*number].label.name),
            Shape::Array(element) => format!("Array<{}>", self.spell(element)),
            Shape::Set(element) => format!("Set<{}>", self.spell(element)),
            Shape::Map(entry) => format!("Map<{}, {}>", self.spell(&entry.0), self.spell(&entry.1)),
            simple => Shape::SIMPLE[simple.simple().unwrap_or_default()].1.to_owned(),
        })
    }
}

#[derive(Default)]
struct SchemaReader {
    schema: Schema,
    /// How deeply each struct nests.
    depths: Vec<usize>,
}

impl SchemaReader {
    fn depth(&self, shape: &Shape) -> usize {
        match shape {
            Shape::Struct(number) => self.depths[*number],
            Shape::Array(element) | Shape::Set(element) | Shape::Optional(element) => {
                self.depth(element) + 1
            }
            Shape::Variants(_, payloads) => {
                payloads.iter().flatten().map(|it| self.depths[*it] + 1).max().unwrap_or(0)
            }
            Shape::Map(entry) => self.depth(&entry.0).max(self.depth(&entry.1)) + 1,
            _ => 0,
        }
    }

    fn shape(&self, input: &mut Input<'_>, depth: usize) -> Result<Shape> {
        require(depth <= MAX_NESTING, "a type is nested too deeply")?;
        let tag = input.narrow()?;
        let mut part = || with_stack(|| self.shape(input, depth + 1));
        Ok(match tag {
            0..10 => Shape::SIMPLE[tag].0.clone(),
            10 => Shape::Enum(input.index(self.schema.enums.len())?),
            11 => Shape::Struct(input.index(self.schema.structs.len())?),
            12 => Shape::Array(part()?.into()),
            13 => Shape::Set(part()?.into()),
            14 => {
                let key = part()?;
                let inner = if let Shape::Optional(inner) = &key { inner } else { &key };
                // So a type is a chain, and no larger than it is deep.
                require(
                    !matches!(inner, Shape::Array(_) | Shape::Set(_) | Shape::Map(_)),
                    "a key is a container",
                )?;
                Shape::Map((key, part()?).into())
            }
            15 => match part()? {
                Shape::Optional(_) => return Err(damaged("an optional holds another")),
                inner => Shape::Optional(inner.into()),
            },
            16 => Shape::Variants(
                input.index(self.schema.enums.len())?,
                input.list(|input| input.optional(self.schema.structs.len()))?.into(),
            ),
            _ => return Err(damaged("a type is unknown")),
        })
    }

    fn members(&self, input: &mut Input<'_>) -> Result<Vec<Member>> {
        const ROLES: [Role; 3] = [Role::Value, Role::Component, Role::Dispatcher];
        input.list(|input| {
            let label = read_label(input)?;
            let role = ROLES[input.index(ROLES.len())?];
            Ok(Member { label, role, shape: self.shape(input, 0)? })
        })
    }

    fn function(&self, input: &mut Input<'_>) -> Result<FunctionShape> {
        use FunctionRole::{Awaiter, Closure, Declared};
        Ok(FunctionShape {
            role: [Declared, Awaiter, Closure][input.index(3)?],
            owner: input.optional(self.schema.classes.len())?,
            label: read_label(input)?,
            inputs: self.members(input)?,
            result: input.list(|input| self.shape(input, 0))?.pop(),
            waits: input.list(|input| {
                let awaited = input.text()?.into();
                let likeness = [input.bits()?, input.bits()?, input.bits()?];
                let landmarks = WaitLandmarks { awaited, likeness, statements: Vec::new() };
                Ok(WaitShape { landmarks, values: self.members(input)? })
            })?,
            statement_hashes: Arc::default(),
            copies: None,
        })
    }
}
