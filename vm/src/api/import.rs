//! Reading values back from their printed form. The expected type says what may come next.
//!
//! So the reader needs no lexer and no lookahead, and an error can say just what was expected.

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::name::same_name;
use bpvm_model::registry::{Global, MAX_NESTING};
use bpvm_model::types::EnumId;
use bpvm_model::types::{ClassId, StructId, Type};
use bpvm_model::value::{DelegateValue, Value};
use bpvm_platform::with_stack;

use super::reflect::UType;
use crate::exec::{Machine, Runtime};
use crate::heap::ValueRef;
use crate::image::{Image, find_global};

fn is_word_letter(letter: char) -> bool {
    // Identifiers may hold combining marks, which are not alphanumeric.
    letter == '_' || letter.is_alphanumeric() || !letter.is_ascii() && !letter.is_whitespace()
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.chars().all(is_word_letter) && text.starts_with(|first: char| !first.is_ascii_digit())
}

/// Reads values, names and punctuation from the front of a text.
pub(super) struct Importer<'a> {
    image: &'a Image,
    /// Without one, no object can be named.
    machine: Option<&'a Machine>,
    pub rest: &'a str,
    depth: usize,
}

impl<'a> Importer<'a> {
    pub fn new(image: &'a Image, machine: Option<&'a Machine>, text: &'a str) -> Self {
        Self { image, machine, rest: text, depth: 0 }
    }

    pub fn expected(&self, what: impl std::fmt::Display) -> Error {
        let rest = self.rest.trim_start();
        match rest.chars().take(24).collect::<String>() {
            found if found.is_empty() => {
                error!(ErrorKind::Syntax, "expected {what}, found nothing")
            }
            found => error!(ErrorKind::Syntax, "expected {what}, found `{found}`"),
        }
    }

    pub fn is_done(&self) -> bool {
        self.rest.trim_start().is_empty()
    }

    pub fn finish(&self) -> Result<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end")) }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    pub fn need(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(format_args!("`{token}`"))) }
    }

    /// Takes the letters that `belongs` accepts, if `parse` can make something of them.
    pub fn token<T>(
        &mut self,
        what: &str,
        belongs: fn(char) -> bool,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let text = self.rest.trim_start();
        let (token, rest) =
            text.split_at(text.find(|letter| !belongs(letter)).unwrap_or(text.len()));
        let value = Some(token)
            .filter(|it| !it.is_empty())
            .and_then(parse)
            .ok_or_else(|| self.expected(what))?;
        self.rest = rest;
        Ok(value)
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        self.token(what, is_word_letter, Some)
    }

    fn number<T>(&mut self, what: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
        let belongs = |letter: char| letter.is_ascii_alphanumeric() || "+-._".contains(letter);
        self.token(what, belongs, |token| parse(&token.replace('_', "")))
    }

    pub fn int(&mut self) -> Result<i64> {
        self.number("an `int`", |digits| {
            let in_radix = |prefix, radix| {
                Some(u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok()? as i64)
            };
            digits.parse().ok().or_else(|| in_radix("0x", 16)).or_else(|| in_radix("0b", 2))
        })
    }

    fn quoted(&mut self) -> Result<String> {
        self.need("\"")?;
        let mut text = String::new();
        let mut letters = self.rest.chars();
        loop {
            self.rest = letters.as_str();
            match letters.next() {
                None => return Err(self.expected("a closing `\"`")),
                Some('"') => break,
                Some('\\') => text.push(
                    escaped(&mut letters)
                        .ok_or_else(|| self.expected("an escape such as `\\n`"))?,
                ),
                Some(letter) => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(text)
    }

    fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self, usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.need(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self, items.len())?);
            if !self.eat(",") && !self.rest.trim_start().starts_with(close) {
                return Err(self.expected(format_args!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    pub fn value(&mut self, ty: &Type) -> Result<Value> {
        self.depth += 1;
        if self.depth > 2 * MAX_NESTING {
            return Err(error!(ErrorKind::Syntax, "the value is nested too deeply"));
        }
        let value = with_stack(|| self.unguarded_value(ty));
        self.depth -= 1;
        value
    }

    fn unguarded_value(&mut self, ty: &Type) -> Result<Value> {
        const SQUARE: [&str; 2] = ["[", "]"];
        let registry = &self.image.registry;
        Ok(match ty {
            Type::Bool => {
                Value::Bool(self.token("`true` or `false`", is_word_letter, |it| {
                    it.to_lowercase().parse().ok()
                })?)
            }
            Type::Int => Value::Int(self.int()?),
            Type::Float => Value::Float(self.number("a `float`", |digits| digits.parse().ok())?),
            Type::String => Value::String(self.quoted()?),
            Type::Name => Value::Name(self.quoted()?.into()),
            _ if let Some(inner) = registry.inside_optional(ty) => {
                let before = self.rest;
                if self.word("").is_ok_and(|word| word == "none") {
                    return Ok(Value::None);
                }
                self.rest = before;
                self.value(inner)?
            }
            Type::Enum(id) => self.entry(*id)?,
            Type::Struct(_) if let Some(id) = registry.enum_of(ty) => self.entry(id)?,
            Type::Struct(id) => self.fields(*id)?,
            Type::Array(element) => Value::Array(self.list(SQUARE, |it, _| it.value(element))?),
            Type::Set(element) => Value::Set(self.list(SQUARE, |it, _| it.value(element))?),
            Type::Map(entry) => Value::Map(self.list(SQUARE, |it, _| {
                let key = it.value(&entry.0)?;
                it.need(":")?;
                Ok((key, it.value(&entry.1)?))
            })?),
            Type::Object(_) | Type::Weak(_) | Type::Class(_) | Type::Delegate(_) => {
                match (self.global_name("a name or `none`")?, ty) {
                    ("none", _) => Value::None,
                    (name, Type::Class(_)) => Value::Class(registry.class_handle(find_global(
                        self.image,
                        "class",
                        name,
                        Global::class,
                    )?)),
                    (name, Type::Delegate(_)) => Value::Delegate(self.delegate(name)?),
                    (name, _) => Value::Object(self.object(name)?.0),
                }
            }
        })
    }

    /// A word, or two if the first is a module.
    pub fn global_name(&mut self, what: &str) -> Result<&'a str> {
        let text = self.rest.trim_start();
        let first = self.word(what)?;
        if self.rest.starts_with('.')
            && self.image.registry.modules.iter().any(|it| same_name(it, first))
        {
            self.need(".")?;
            self.word(what)?;
        }
        Ok(&text[..text.len() - self.rest.len()])
    }

    fn entry(&mut self, id: EnumId) -> Result<Value> {
        let registry = &self.image.registry;
        let before = self.rest;
        let info = &registry[id].info;
        let is_its_name = |name: &str| info.name == name || same_name(info.split_name().1, name);
        if !(is_its_name(self.global_name("an enum entry")?) && self.eat(".")) {
            self.rest = before;
        }
        let number = registry.entry_bits(id, self.word("an enum entry")?)? as i64;
        let name = registry[id].name_of(number).cloned().unwrap_or_default();
        let payload = registry.payload(id, number).filter(|_| self.rest.starts_with('('));
        Ok(match payload.map(|payload| self.fields(payload.id)).transpose()? {
            Some(Value::Struct(fields)) => Value::Variant(name, fields),
            _ => Value::Enum(name),
        })
    }

    fn object(&self, name: &str) -> Result<(Obj, ClassId)> {
        let machine = self.machine.ok_or_else(|| {
            error!(ErrorKind::Syntax, "a class's path cannot name the object `{name}`")
        })?;
        machine
            .object_named(name)
            .map(|object| (Obj::from_key(machine.key_of(object)), object.class().id))
    }

    fn fields(&mut self, id: StructId) -> Result<Value> {
        let registry = &self.image.registry;
        let definition = &registry[id];
        if !self.rest.trim_start().starts_with('(') {
            let what = format!("`{}(…)`", definition.info.name);
            let is_its_name = |name: &str| {
                definition.info.name == name || same_name(definition.info.split_name().1, name)
            };
            self.token(
                &what,
                |it| is_word_letter(it) || it == '.',
                |name| is_its_name(name).then_some(()),
            )?;
        }
        let fields = self.list(["(", ")"], |importer, position| {
            let before = importer.rest;
            let index = match importer.word("").ok().filter(|_| importer.eat(":")) {
                Some(name) => registry.find_field(id, name)?,
                None => {
                    importer.rest = before;
                    position
                }
            };
            let field = definition.fields.get(index).ok_or_else(|| importer.expected("`)`"))?;
            let value = importer
                .value(&field.ty)
                .map_err(|error| error.about(format_args!("field `{}`", field.info.name)))?;
            Ok((field.info.name.clone(), value))
        });
        let value = Value::Struct(fields?);
        // `Print` leaves hidden fields out. Their defaults would make it another handle.
        let mut hidden = definition.fields.iter().filter(|field| field.is_hidden());
        if let Some(missing) = hidden.find(|field| value.field(&field.info.name).is_none()) {
            return Err(error!(
                ErrorKind::Syntax,
                "a `{}` cannot be read without its hidden field `{}`, which `Print` leaves out",
                definition.info.name,
                missing.info.name
            ));
        }
        // The text does not say which VM it is from.
        if registry.is_task(id) && value.field("Id") != Some(&Value::Int(0)) {
            return Err(error!(ErrorKind::Syntax, "a `Task` cannot be read from text"));
        }
        Ok(value)
    }

    /// `Function` or `Object.Function`, then perhaps `.With(…)`.
    fn delegate(&mut self, first: &str) -> Result<DelegateValue> {
        const WITH: &str = ".With(";
        let image = self.image;
        let mut bound = Vec::new();
        if first == "lambda" && self.rest.starts_with(" in ") {
            return Err(error!(ErrorKind::Syntax, "a lambda cannot be read from text"));
        }
        let function = if !self.rest.starts_with(WITH) && self.eat(".") {
            let name = self.word("a function")?;
            match image.registry.function_once_named(None, &format!("{first}.{name}"), false) {
                Some(of_type) => of_type,
                None => {
                    let (object, class) = self.object(first)?;
                    bound.push(Value::Object(object));
                    image.find_method(class, name)?
                }
            }
        } else {
            find_global(image, "global function", first, Global::function)?
        };
        if self.rest.starts_with(WITH) {
            bound.append(&mut self.list([WITH, ")"], |importer, index| {
                let parameter = image.registry[function]
                    .parameters
                    .get(index)
                    .ok_or_else(|| importer.expected("`)`"))?;
                importer.value(&parameter.ty)
            })?);
        }
        Ok(image.delegate(image.function(function), bound))
    }
}

fn escaped(letters: &mut std::str::Chars<'_>) -> Option<char> {
    match letters.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        letter @ ('\\' | '"' | '{' | '}') => Some(letter),
        'u' => {
            let (digits, rest) = letters.as_str().strip_prefix('{')?.split_once('}')?;
            *letters = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        _ => None,
    }
}

impl Runtime {
    /// A value of this type in the language's printed form, as `Print` shows it, but with the hidden
    /// fields of structs too.
    pub fn export_text(&mut self, value: &Value, ty: &UType) -> Result<String> {
        self.through_slots(value, ty, Machine::export)
    }

    /// Reads what [`export_text`](Self::export_text) writes. A struct's name and its fields'
    /// names may be left out, as may fields that keep their defaults, unless those are hidden.
    pub fn import_text(&mut self, text: &str, ty: &UType) -> Result<Value> {
        self.check_owns(&ty.image, "the type")?;
        self.through_slots(&import_value(&self.machine, text, &ty.ty)?, ty, Machine::read_value)
    }

    /// Lends a value in script form, which checks it and fills in what it leaves out.
    fn through_slots<T>(
        &mut self,
        value: &Value,
        ty: &UType,
        body: impl FnOnce(&mut Machine, ValueRef<'_>) -> Result<T>,
    ) -> Result<T> {
        self.check_owns(&ty.image, "the type")?;
        self.machine.scope(|machine| {
            machine.with_scratch(&ty.ty, |machine, scratch| {
                machine.write_value(scratch, value)?;
                body(machine, scratch.get())
            })
        })
    }
}

/// A string or a name on its own prints without quotes, and so is taken as it stands.
pub(super) fn import_value(machine: &Machine, text: &str, ty: &Type) -> Result<Value> {
    if let Type::String | Type::Name = ty {
        return Ok(Value::String(text.to_owned()));
    }
    let mut importer = Importer::new(machine.image(), Some(machine), text);
    let value = importer.value(ty)?;
    importer.finish().map(|()| value)
}
