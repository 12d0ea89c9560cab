//! A save game as JSON, and back. Only the spelling changes, so both forms load by the same rules.
//!
//! The JSON is converted to and from the bytes of a save game, and never touches a VM.

use bpvm_model::error::{Error, ErrorKind, Result, error};
use serde_json::{Map, Value as Json, json};

use super::codec::{
    ClassShape, EnumShape, Input, Label, Member, Output, Role, Schema, Shape, StructShape,
};
use super::save::{FORMAT, Header, check_size};

const KIND: &str = "bpvm save game";
/// `serde_json` reads 128 levels. A map takes two, and the file's frame a few.
const DEEPEST: usize = 60;

/// A name for each of a list. One that is there twice, as a native's and a script's, gets a `'`.
fn keys<'a>(labels: impl Iterator<Item = &'a Label>) -> Vec<String> {
    let mut keys = indexmap::IndexSet::new();
    for label in labels {
        let mut key = label.name.to_string();
        while keys.contains(&key) {
            key.push('\'');
        }
        keys.insert(key);
    }
    keys.into_iter().collect()
}

fn member_keys(members: &[Member]) -> Vec<String> {
    keys(members.iter().map(|member| &member.label))
}

/// A schema with the names that JSON has for its entries.
struct Keyed<'a> {
    schema: &'a Schema,
    enums: Vec<String>,
    structs: Vec<String>,
    classes: Vec<String>,
    fields: Vec<Vec<String>>,
    properties: Vec<Vec<String>>,
}

impl<'a> Keyed<'a> {
    fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            enums: keys(schema.enums.iter().map(|it| &it.label)),
            structs: keys(schema.structs.iter().map(|it| &it.label)),
            classes: keys(schema.classes.iter().map(|it| &it.label)),
            fields: schema.structs.iter().map(|it| member_keys(&it.fields)).collect(),
            properties: schema.classes.iter().map(|it| member_keys(&it.properties)).collect(),
        }
    }

    fn shape(&self, shape: &Shape, depth: usize) -> Result<Json> {
        let part = |shape| self.shape(shape, depth + 1);
        check_depth(depth)?;
        Ok(match shape {
            Shape::Enum(number) => json!({ "enum": self.enums[*number] }),
            Shape::Struct(number) => json!({ "struct": self.structs[*number] }),
            Shape::Array(element) => json!({ "array": part(element)? }),
            Shape::Set(element) => json!({ "set": part(element)? }),
            Shape::Map(entry) => json!({ "map": [part(&entry.0)?, part(&entry.1)?] }),
            Shape::Optional(inner) => json!({ "optional": part(inner)? }),
            Shape::Variants(number, payloads) => {
                let fields: Json =
                    payloads.iter().map(|it| it.map(|it| self.structs[it].as_str())).collect();
                json!({ "variants": [self.enums[*number], fields] })
            }
            simple => self.schema.spell(simple).into(),
        })
    }

    fn members(&self, members: &[Member], keys: &[String]) -> Result<Json> {
        let member = |(member, key): (&Member, &String)| {
            let shape = if member.role == Role::Component {
                "component".into()
            } else {
                self.shape(&member.shape, 0)?
            };
            Ok(described(key, &member.label, "type", shape))
        };
        members.iter().zip(keys).map(member).collect()
    }

    fn types(&self) -> Result<Json> {
        let Self { schema, .. } = self;
        let enums = schema.enums.iter().zip(&self.enums).map(|(it, key)| {
            described(
                key,
                &it.label,
                "entries",
                it.entries.iter().map(|it| it.0.as_str()).collect(),
            )
        });
        let structs = schema.structs.iter().enumerate().map(|(number, it)| {
            Ok(described(
                &self.structs[number],
                &it.label,
                "fields",
                self.members(&it.fields, &self.fields[number])?,
            ))
        });
        let classes = schema.classes.iter().enumerate().map(|(number, it)| {
            let properties = self.members(&it.properties, &self.properties[number])?;
            Ok(described(&self.classes[number], &it.label, "properties", properties))
        });
        let structs = structs.collect::<Result<Json>>()?;
        let classes = classes.collect::<Result<Json>>()?;
        Ok(json!({ "enums": enums.collect::<Json>(), "structs": structs, "classes": classes }))
    }

    fn read(&self, input: &mut Input<'_>, shape: &Shape, depth: usize) -> Result<Json> {
        check_depth(depth)?;
        Ok(match shape {
            Shape::Bool => input.flag()?.into(),
            Shape::Int => input.int()?.into(),
            Shape::Float => match f64::from_bits(input.bits()?) {
                float if float.is_finite() => float.into(),
                float => float.to_string().into(),
            },
            Shape::String | Shape::Name => input.text()?.into(),
            Shape::Object | Shape::Weak => input.number()?.checked_sub(1).map(|it| it / 2).into(),
            Shape::Class => {
                input.optional(self.classes.len())?.map(|it| self.classes[it].as_str()).into()
            }
            Shape::Optional(inner) if input.flag()? => self.read(input, inner, depth)?,
            Shape::Optional(_) => Json::Null,
            Shape::Enum(number) | Shape::Variants(number, _) => {
                let value = input.int()?;
                let entries = &self.schema.enums[*number].entries;
                let name = entries
                    .iter()
                    .find(|it| it.1 == value)
                    .or(entries.first())
                    .map(|it| it.0.as_str());
                match shape.payload(value).zip(name) {
                    Some((fields, name)) => {
                        json!({ name: self.read(input, &Shape::Struct(fields), depth + 1)? })
                    }
                    None => name.into(),
                }
            }
            Shape::Struct(number) => {
                let fields = self.schema.structs[*number].fields.iter().zip(&self.fields[*number]);
                input.take((fields.len() == 0).into())?;
                let field = |(field, key): (&Member, &String)| {
                    Ok((key.clone(), self.read(input, &field.shape, depth + 1)?))
                };
                fields.map(field).collect::<Result<Map<_, _>>>()?.into()
            }
            Shape::Array(element) | Shape::Set(element) => {
                input.list(|input| self.read(input, element, depth + 1))?.into()
            }
            Shape::Map(entry) => input
                .list(|input| {
                    Ok(json!([
                        self.read(input, &entry.0, depth + 1)?,
                        self.read(input, &entry.1, depth + 1)?
                    ]))
                })?
                .into(),
            Shape::Delegate | Shape::Task => Json::Null,
        })
    }

    fn write(&self, output: &mut Output, shape: &Shape, value: &Json) -> Result<()> {
        let wrong = || {
            invalid(format_args!(
                "expected `{}`, found {:.80}",
                self.schema.spell(shape),
                value.to_string()
            ))
        };
        match (shape, value) {
            (Shape::Bool, Json::Bool(flag)) => output.flag(*flag),
            (Shape::Int, _) => output.int(value.as_i64().ok_or_else(wrong)?),
            (Shape::Float, _) => {
                let float = value.as_f64().or_else(|| value.as_str()?.parse().ok());
                output.bits(float.ok_or_else(wrong)?.to_bits());
            }
            (Shape::String | Shape::Name, Json::String(text)) => output.text(text),
            (Shape::Object | Shape::Weak | Shape::Class, Json::Null) => output.count(0),
            (Shape::Object | Shape::Weak, _) => {
                output.number(value.as_u64().ok_or_else(wrong)?.saturating_mul(2).saturating_add(1))
            }
            (Shape::Class, _) => output.optional(Some(position(&self.classes, value)?)),
            (Shape::Optional(_), Json::Null) => output.flag(false),
            (Shape::Optional(inner), _) => {
                output.flag(true);
                self.write(output, inner, value)?;
            }
            (Shape::Enum(number) | Shape::Variants(number, _), _) => {
                let (name, given) = match value {
                    Json::String(name) => (name, None),
                    Json::Object(entry) if entry.len() == 1 => {
                        entry.iter().map(|it| (it.0, Some(it.1))).next().ok_or_else(wrong)?
                    }
                    _ => return Err(wrong()),
                };
                let entry = self.schema.enums[*number]
                    .entries
                    .iter()
                    .find(|it| it.0 == **name)
                    .ok_or_else(wrong)?;
                output.int(entry.1);
                match (shape.payload(entry.1), given) {
                    (Some(fields), Some(given)) => {
                        self.write(output, &Shape::Struct(fields), given)?
                    }
                    (None, None) => {}
                    _ => return Err(wrong()),
                }
            }
            (Shape::Struct(number), Json::Object(given)) => {
                let fields = &self.schema.structs[*number].fields;
                let keys = &self.fields[*number];
                check_keys(given, keys)?;
                for (field, key) in fields.iter().zip(keys) {
                    self.write(output, &field.shape, &value[key])
                        .map_err(|it| it.about(format_args!("`{key}`")))?;
                }
                output.0.extend(fields.is_empty().then_some(0));
            }
            (Shape::Array(element) | Shape::Set(element), Json::Array(items)) => {
                output.count(items.len());
                for item in items {
                    self.write(output, element, item)?;
                }
            }
            (Shape::Map(entry), Json::Array(items)) => {
                output.count(items.len());
                for item in items {
                    let Some([key, value]) = item.as_array().map(Vec::as_slice) else {
                        return Err(wrong());
                    };
                    self.write(output, &entry.0, key)
                        .and_then(|()| self.write(output, &entry.1, value))?;
                }
            }
            _ => return Err(wrong()),
        }
        Ok(())
    }

    /// A property that is left out keeps its default.
    fn write_object(
        &self,
        output: &mut Output,
        object: &Json,
        before: &[Header],
    ) -> Result<Header> {
        let class = position(&self.classes, &object["class"])?;
        let outer = object.get("outer").map(|outer| {
            let index = outer.as_u64().filter(|index| *index < before.len() as u64);
            index
                .map(|it| it as usize)
                .ok_or_else(|| invalid("`outer` is not an earlier object's number"))
        });
        let outer = outer.transpose()?;
        let component = outer
            .zip(object.get("component"))
            .map(|(outer, name)| position(&self.properties[before[outer].class], name));
        let given =
            object["properties"].as_object().ok_or_else(|| invalid("it has no `properties`"))?;
        check_keys(given, &self.properties[class])?;
        for (property, key) in
            self.schema.classes[class].properties.iter().zip(&self.properties[class])
        {
            output.flag(given.contains_key(key));
            let written =
                given.get(key).map_or(Ok(()), |value| self.write(output, &property.shape, value));
            written.map_err(|error| error.about(format_args!("`{key}`")))?;
        }
        check_size(output.0.len())?;
        Ok(Header { class, outer, component: component.transpose()? })
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > DEEPEST {
        return Err(error!(
            ErrorKind::TooLarge,
            "a value is nested more than {DEEPEST} deep, which JSON cannot hold"
        ));
    }
    Ok(())
}

fn described(key: &str, label: &Label, what: &str, value: Json) -> Json {
    let mut entry = json!({ "name": key, what: value });
    if label.is_native {
        entry["native"] = true.into();
    }
    entry
}

pub(crate) fn save_to_json(save: &[u8]) -> Result<String> {
    let mut input = FORMAT.open(save)?;
    let schema = Schema::read(&mut input)?;
    let keyed = Keyed::new(&schema);
    let headers = Header::read_all(&mut input, &schema)?;
    let mut objects = Vec::new();
    for (id, header) in headers.iter().enumerate() {
        let mut properties = Map::new();
        for (property, key) in
            schema.classes[header.class].properties.iter().zip(&keyed.properties[header.class])
        {
            if input.flag()? {
                properties.insert(key.clone(), keyed.read(&mut input, &property.shape, 0)?);
            }
        }
        let mut object =
            json!({ "id": id, "class": keyed.classes[header.class], "properties": properties });
        if let Some(outer) = header.outer {
            object["outer"] = outer.into();
            if let Some(it) = header.component {
                object["component"] = keyed.properties[headers[outer].class][it].as_str().into();
            }
        }
        objects.push(object);
    }
    Ok(format!(
        "{:#}\n",
        json!({ "format": KIND, "version": FORMAT.version, "objects": objects, "types": keyed.types()? })
    ))
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    error!(ErrorKind::Damaged, "{problem}")
}

fn position(keys: &[String], name: &Json) -> Result<usize> {
    keys.iter()
        .position(|key| name == key)
        .ok_or_else(|| invalid(format_args!("{:.80} is not in `types`", name.to_string())))
}

fn check_keys(given: &Map<String, Json>, keys: &[String]) -> Result<()> {
    if keys.iter().filter(|key| given.contains_key(*key)).count() == given.len() {
        return Ok(());
    }
    for key in given.keys() {
        position(keys, &key.as_str().into()).map(drop)?;
    }
    Ok(())
}

fn list<'a>(parent: &'a Json, key: &str) -> Result<&'a [Json]> {
    parent[key]
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| invalid(format_args!("a list `{key}` is missing")))
}

fn label(entry: &Json) -> Result<Label> {
    let name =
        entry["name"].as_str().ok_or_else(|| invalid("something in `types` has no `name`"))?;
    Ok(Label { name: name.trim_end_matches('\'').into(), is_native: entry["native"] == true })
}

fn parse_shape(types: &Json, shape: &Json) -> Result<Shape> {
    let named = |kind, name: &Json| {
        let found = list(types, kind)?.iter().position(|it| it["name"] == *name);
        found.ok_or_else(|| invalid(format_args!("{:.80} is not in `types`", name.to_string())))
    };
    let part = |shape| parse_shape(types, shape);
    Ok(
        match shape.as_object().and_then(|it| it.iter().next()).map(|(key, it)| (key.as_str(), it))
        {
            Some(("enum", name)) => Shape::Enum(named("enums", name)?),
            Some(("struct", name)) => Shape::Struct(named("structs", name)?),
            Some(("array", element)) => Shape::Array(part(element)?.into()),
            Some(("set", element)) => Shape::Set(part(element)?.into()),
            Some(("map", entry)) => Shape::Map((part(&entry[0])?, part(&entry[1])?).into()),
            Some(("optional", inner)) => Shape::Optional(part(inner)?.into()),
            Some(("variants", parts)) => {
                let payload =
                    |name: &Json| (!name.is_null()).then(|| named("structs", name)).transpose();
                let payloads = parts[1].as_array().into_iter().flatten().map(payload);
                Shape::Variants(named("enums", &parts[0])?, payloads.collect::<Result<_>>()?)
            }
            _ if shape == "component" => Shape::Object,
            _ if let Some((simple, _)) = Shape::SIMPLE.iter().find(|(_, name)| shape == name) => {
                simple.clone()
            }
            _ => return Err(invalid(format_args!("{:.80} is not a type", shape.to_string()))),
        },
    )
}

fn parse_schema(types: &Json) -> Result<Schema> {
    let members = |parent, key| {
        let member = |it: &Json| {
            let role = if it["type"] == "component" { Role::Component } else { Role::Value };
            Ok(Member { label: label(it)?, role, shape: parse_shape(types, &it["type"])? })
        };
        list(parent, key)?.iter().map(member).collect::<Result<Vec<_>>>()
    };
    let mut schema = Schema::default();
    for it in list(types, "enums")? {
        let entries =
            list(it, "entries")?.iter().filter_map(Json::as_str).map(Into::into).zip(0..).collect();
        schema.enums.push(EnumShape { label: label(it)?, entries });
    }
    for it in list(types, "structs")? {
        schema.structs.push(StructShape { label: label(it)?, fields: members(it, "fields")? });
    }
    for it in list(types, "classes")? {
        schema.classes.push(ClassShape {
            label: label(it)?,
            properties: members(it, "properties")?,
            stored: Vec::new(),
        });
    }
    Ok(schema)
}

pub(crate) fn json_to_save(text: &str) -> Result<Vec<u8>> {
    let file: Json = serde_json::from_str(text.strip_prefix('\u{FEFF}').unwrap_or(text))
        .map_err(|error| invalid(format_args!("the save game is not valid JSON: {error}")))?;
    let version = file["version"].as_u64().filter(|_| file["format"] == KIND);
    FORMAT.check_version(version.ok_or_else(|| invalid("this is not a bpvm save game"))?)?;
    let schema = parse_schema(&file["types"])?;
    let keyed = Keyed::new(&schema);
    let mut headers = Vec::new();
    let mut body = Output::default();
    for (id, object) in list(&file, "objects")?.iter().enumerate() {
        let header = match object.get("id") {
            Some(given) if *given != id => {
                Err(invalid("its `id` must be its place in the list, from 0"))
            }
            _ => keyed.write_object(&mut body, object, &headers),
        };
        headers.push(
            header.map_err(|error| error.about(format_args!("object {id} of the save game")))?,
        );
    }
    Ok(FORMAT.seal(|output| {
        schema.write(output);
        Header::write_all(&headers, output);
        output.0.extend(body.0);
    }))
}
