//! The tree of variables that an editor opens, level by level, during one stop.
//!
//! A node is only the way to a value, which is read again each time. So it shows what a user has changed since.

use bpvm_model::registry::PropertyDefinition;
use bpvm_model::types::{PropertyId, Type};
use bpvm_vm::debugging::CallInfo;
use serde_json::{Value as Json, json};

use super::describe::{Key, Typed};
use super::evaluate::{Copied, Scope, aliases, locals, message};
use super::program::Program;
use super::protocol::{self, Outcome, page};
use crate::{ClassFlags, Gameplay, Name, Obj, PropertyFlags, Runtime, Value};

#[derive(Clone)]
pub enum Node {
    Locals(CallInfo),
    Actors,
    Object(Obj),
    /// A struct or a container.
    Whole(Place),
}

#[derive(Clone)]
pub struct Place {
    root: Root,
    /// The position of each part on the way.
    steps: Vec<usize>,
    /// How a script would name it, if one can.
    expression: Option<String>,
}

#[derive(Clone)]
enum Root {
    Local(CallInfo, usize),
    Property(Obj, PropertyId),
    /// The variable of a `for ref`.
    Alias(CallInfo, Name),
    Answer(Copied),
}

/// The nodes that an editor knows of, by their references less one, each with the call whose locals a new value may name.
#[derive(Default)]
pub struct Variables(Vec<(Node, Option<CallInfo>)>);

/// What a request about variables works with.
pub struct Viewer<'a> {
    pub runtime: &'a mut Runtime,
    pub program: &'a Program,
    pub variables: &'a mut Variables,
    pub call: Option<CallInfo>,
}

/// The properties that an object shows, its own class's first.
pub fn properties<'a>(
    runtime: &Runtime,
    program: &'a Program,
    object: Obj,
) -> impl Iterator<Item = (PropertyId, &'a PropertyDefinition)> + use<'a> {
    let registry = &program.image.registry;
    let class =
        runtime.class_handle_of(object).and_then(|class| registry.class_of_handle(class)).ok();
    let all = class
        .into_iter()
        .flat_map(|class| registry.lineage(class))
        .flat_map(|class| registry[class].properties());
    all.map(|id| (id, &registry[id])).filter(|(_, it)| {
        !it.field.flags.intersects(PropertyFlags::HIDDEN | PropertyFlags::DISPATCHER)
    })
}

pub fn read_property(
    runtime: &mut Runtime,
    program: &Program,
    object: Obj,
    property: PropertyId,
) -> Outcome<Copied> {
    let field = &program.image.registry[property].field;
    runtime
        .aside(|runtime| runtime.get_property(object, &field.info.name))
        .map(|value| Copied::new(&field.ty, value))
        .map_err(message)
}

impl Viewer<'_> {
    fn reference(&mut self, node: Node) -> usize {
        self.variables.0.push((node, self.call));
        self.variables.0.len()
    }

    /// Also takes the node's call as its own.
    pub fn node(&mut self, reference: usize) -> Outcome<Node> {
        let (node, call) = self
            .variables
            .0
            .get(reference.wrapping_sub(1))
            .ok_or("there are no such variables at this stop")?;
        self.call = *call;
        Ok(node.clone())
    }

    fn actors(&mut self) -> Vec<Obj> {
        // To ask for the actors would make a world, where there is none yet.
        let actors = self
            .runtime
            .aside(|runtime| runtime.frame_count().and_then(|_| runtime.actors_of("Actor")))
            .unwrap_or_default();
        let is_shown = |actor: &Obj| {
            self.runtime
                .class_of(*actor)
                .is_ok_and(|class| !class.flags().contains(ClassFlags::HIDDEN))
        };
        actors.into_iter().map(|actor| actor.untyped()).filter(is_shown).collect()
    }

    pub fn scopes(&mut self) -> Vec<Json> {
        let mut scopes = Vec::new();
        if let Some(call) = self.call {
            scopes.push(json!({ "name": "Locals", "presentationHint": "locals", "expensive": false, "variablesReference": self.reference(Node::Locals(call)) }));
        }
        scopes.push(json!({ "name": "Actors", "expensive": self.call.is_some(), "indexedVariables": self.actors().len(), "variablesReference": self.reference(Node::Actors) }));
        scopes
    }

    pub fn children(&mut self, asked: &protocol::Variables) -> Outcome<Vec<Json>> {
        let program = self.program;
        let range = |length, are_indexed| match asked.filter.as_deref() {
            Some("named") if are_indexed => 0..0,
            Some("indexed") if !are_indexed => 0..0,
            _ => page(length, asked.start, asked.count),
        };
        let mut children = Vec::new();
        match self.node(asked.variables_reference)? {
            Node::Actors => {
                let actors = self.actors();
                for actor in &actors[range(actors.len(), true)] {
                    let name = self.runtime.name_of(*actor).map_err(message)?;
                    let mut child =
                        self.answer(&name, Copied::new(&Type::OBJECT, Value::Object(*actor)));
                    child["name"] = name.into();
                    children.push(child);
                }
            }
            Node::Whole(place) => {
                let copy = self.read(&place.root)?;
                let whole = place.within(copy.typed(program))?;
                let length = whole
                    .length()
                    .unwrap_or_else(|| (0..).map_while(|position| whole.part(position)).count());
                for position in range(length, whole.length().is_some()) {
                    let Some((name, place, part)) = self.part(&place, whole, position) else {
                        break;
                    };
                    let mut child = self.show(part, place);
                    child["name"] = name.into();
                    children.push(child);
                }
            }
            node => {
                let roots = self.roots(&node);
                for (name, place) in &roots[range(roots.len(), false)] {
                    let mut child = self.show_place(place.clone()).unwrap_or_else(
                        |reason| json!({ "value": format!("({reason})"), "variablesReference": 0 }),
                    );
                    child["name"] = name.as_str().into();
                    children.push(child);
                }
            }
        }
        Ok(children)
    }

    /// The names and the places of a call's locals, or of an object's properties.
    fn roots(&self, node: &Node) -> Vec<(String, Place)> {
        let root = |name: &str, root, expression| {
            (name.to_owned(), Place { root, steps: Vec::new(), expression })
        };
        match *node {
            Node::Locals(call) => locals(self.program, &call)
                .into_iter()
                .map(|(index, local)| {
                    root(&local.name, Root::Local(call, index), Some(local.name.to_string()))
                })
                .chain(aliases(self.program, &call).into_iter().rev().map(|(_, alias)| {
                    root(
                        &alias.name,
                        Root::Alias(call, alias.name.clone()),
                        Some(alias.name.to_string()),
                    )
                }))
                .collect(),
            Node::Object(object) => properties(self.runtime, self.program, object)
                .map(|(id, it)| {
                    root(
                        &it.field.info.name,
                        Root::Property(object, id),
                        Some(format!("self.{}", it.field.info.name)),
                    )
                })
                .collect(),
            _ => Vec::new(),
        }
    }

    fn part<'v>(
        &self,
        place: &Place,
        whole: Typed<'v>,
        position: usize,
    ) -> Option<(String, Place, Typed<'v>)> {
        let (key, part) = whole.part(position)?;
        let (name, dot) = match key {
            Key::Field(name) => (name.to_string(), "."),
            Key::Index(index) => (format!("[{index}]"), ""),
            Key::Entry(key) => (format!("[{}]", key_text(key, self.runtime)), ""),
        };
        let has_named_parts = !matches!(whole.value, Value::Set(_) | Value::Variant(..));
        let expression = place
            .expression
            .as_ref()
            .filter(|_| has_named_parts)
            .map(|whole| format!("{whole}{dot}{name}"));
        Some((
            name,
            Place {
                root: place.root.clone(),
                steps: [&place.steps[..], &[position]].concat(),
                expression,
            },
            part,
        ))
    }

    /// A node's child by its name: its place, and where and how a line can assign to it.
    pub fn find(&mut self, reference: usize, name: &str) -> Outcome<(Place, Scope, String)> {
        let found = match self.node(reference)? {
            Node::Whole(place) => {
                let copy = self.read(&place.root)?;
                let whole = place.within(copy.typed(self.program))?;
                (0..)
                    .map_while(|position| self.part(&place, whole, position))
                    .find(|it| it.0 == name)
                    .map(|it| it.1)
            }
            node => self.roots(&node).into_iter().find(|it| it.0 == name).map(|it| it.1),
        };
        let place = found
            .ok_or_else(|| format!("there is no variable called `{name}` that could be changed"))?;
        let expression = place
            .expression
            .clone()
            .ok_or_else(|| format!("`{name}` cannot be changed on its own"))?;
        let object = if let Root::Property(object, _) = place.root { Some(object) } else { None };
        Ok((place, Scope { call: self.call, object }, expression))
    }

    fn read(&mut self, root: &Root) -> Outcome<Copied> {
        match root {
            Root::Local(call, index) => {
                let value = self.runtime.read_local(call.id, *index).map_err(message)?;
                let code = self.program.code(call.function).ok_or("the function has no code")?;
                Ok(Copied::new(&code.locals[*index].ty, value))
            }
            Root::Property(object, property) => {
                read_property(self.runtime, self.program, *object, *property)
            }
            Root::Alias(call, name) => Scope::of(Some(*call)).ask(self.runtime, self.program, name),
            Root::Answer(copy) => Ok(copy.clone()),
        }
    }

    pub fn show_place(&mut self, place: Place) -> Outcome {
        let copy = self.read(&place.root)?;
        let value = place.within(copy.typed(self.program))?;
        Ok(self.show(value, place))
    }

    /// The fields that describe an expression's value.
    pub fn answer(&mut self, expression: &str, copy: Copied) -> Json {
        let place = Place {
            root: Root::Answer(copy.clone()),
            steps: Vec::new(),
            expression: Some(expression.to_owned()),
        };
        self.show(copy.typed(self.program), place)
    }

    fn show(&mut self, typed: Typed<'_>, place: Place) -> Json {
        let mut shown = json!({ "value": typed.summary(self.runtime), "type": typed.registry.type_name(typed.ty), "variablesReference": 0 });
        let expression = place.expression.as_ref().and_then(|expression| match place.root {
            Root::Property(object, _) => {
                Some(expression.replacen("self", &self.runtime.name_of(object).ok()?, 1))
            }
            _ => Some(expression.clone()),
        });
        if let Some(expression) = expression {
            shown["evaluateName"] = expression.into();
        }
        if let Some(length) = typed.length() {
            shown["indexedVariables"] = length.into();
        }
        match typed.value {
            Value::Object(object) if let Ok(class) = self.runtime.class_of(*object) => {
                shown["type"] = class.name().into();
                shown["variablesReference"] = self.reference(Node::Object(*object)).into();
            }
            _ if typed.part(0).is_some() => {
                shown["variablesReference"] = self.reference(Node::Whole(place)).into()
            }
            _ => {}
        }
        shown
    }
}

impl Place {
    fn within<'a>(&self, root: Typed<'a>) -> Outcome<Typed<'a>> {
        self.steps
            .iter()
            .try_fold(root, |whole, position| Some(whole.part(*position)?.1))
            .ok_or_else(|| "the variable is no longer there".to_owned())
    }
}

/// A map's key as a script would write it.
fn key_text(key: Typed<'_>, runtime: &Runtime) -> String {
    let text = key.text(runtime, usize::MAX);
    key.registry
        .enum_of(key.ty)
        .map_or(text.clone(), |id| format!("{}.{text}", key.registry[id].info.name))
}
