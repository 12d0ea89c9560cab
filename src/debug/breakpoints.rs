//! Breakpoints on lines, on functions and on properties.
//!
//! Each is kept as the editor gave it, and is placed again whenever the program changes.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use bpvm_model::bytecode::{Instruction, PlaceRoot};
use bpvm_model::name::same_name;
use bpvm_model::registry::Storage;
use bpvm_model::types::{FunctionId, PropertyId};
use serde_json::{Value as Json, json};

use super::evaluate::{Scope, are_alike};
use super::history::Point;
use super::program::{Program, is_acting_native};
use super::protocol::{self, Outcome, Terms};
use super::traps::Plan;
use super::variables::{properties, read_property};
use super::wire::Editor;
use crate::files::read_files;
use crate::{Obj, Runtime, Source, Value};

/// How many of the hits that have met a hit count can be come back to.
const MOST_KEPT_HITS: usize = 1000;

#[derive(Clone)]
pub enum Kind {
    /// The line is one of `text`, which is the file as the editor saw it.
    Line {
        source: protocol::Source,
        line: u32,
        column: Option<u32>,
        text: Option<Source>,
    },
    Function(String),
    /// The id is `Object.Property`. An object is known by its name, which outlasts a replay.
    Data {
        id: String,
        last: Option<Value>,
    },
}

pub struct Breakpoint {
    pub id: u64,
    pub kind: Kind,
    terms: Terms,
    /// The instructions at which it is looked at.
    sites: Vec<(FunctionId, usize)>,
    /// The line that it is on, if any, or why it is nowhere.
    placement: Outcome<Option<u32>>,
    hits: u64,
    counted_hits: VecDeque<Point>,
}

/// When a breakpoint has been reached.
#[derive(Clone, Copy)]
pub struct Visit {
    pub scope: Scope,
    pub point: Option<Point>,
    /// Whether the game has been here before, so that nothing is counted or logged again.
    pub is_repeated: bool,
}

#[derive(Default)]
pub struct Breakpoints {
    all: Vec<Breakpoint>,
    by_site: HashMap<(FunctionId, usize), Vec<usize>>,
    given: u64,
}

impl Kind {
    /// Whether one request sets both.
    fn is_beside(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line { source, .. }, Self::Line { source: other, .. }) => source == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    fn is_at(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line { line, .. }, Self::Line { line: other, .. }) => line == other,
            (Self::Function(name), Self::Function(other))
            | (Self::Data { id: name, .. }, Self::Data { id: other, .. }) => name == other,
            _ => false,
        }
    }
}

impl Breakpoints {
    /// Replaces those that are beside `group`. One that is given again keeps its id and its count.
    pub fn replace(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        editor: &Editor,
        group: &Kind,
        new: Vec<(Kind, Terms)>,
    ) -> Json {
        let mut old: Vec<_> = self.all.extract_if(.., |it| it.kind.is_beside(group)).collect();
        let mut answers = Vec::new();
        for (kind, mut terms) in new {
            for term in [&mut terms.condition, &mut terms.hit_condition, &mut terms.log_message] {
                term.take_if(|text| text.trim().is_empty());
            }
            self.given += 1;
            let earlier = old.extract_if(.., |it| it.kind.is_at(&kind) && it.terms == terms).next();
            let mut breakpoint = match earlier {
                Some(earlier) => Breakpoint { kind, ..earlier },
                None => Breakpoint {
                    id: self.given,
                    kind,
                    terms,
                    sites: Vec::new(),
                    placement: Ok(None),
                    hits: 0,
                    counted_hits: VecDeque::new(),
                },
            };
            breakpoint.place(runtime, program);
            answers.push(breakpoint.describe(editor));
            self.all.push(breakpoint);
        }
        self.index();
        json!({ "breakpoints": answers })
    }

    /// Places all in a new program, and tells the editor of those that have moved.
    pub fn follow(&mut self, runtime: &mut Runtime, program: &Program, editor: &Editor) {
        for breakpoint in &mut self.all {
            let before = breakpoint.placement.clone();
            breakpoint.place(runtime, program);
            if breakpoint.placement != before {
                editor.event(
                    "breakpoint",
                    json!({ "reason": "changed", "breakpoint": breakpoint.describe(editor) }),
                );
            }
        }
        self.index();
    }

    fn index(&mut self) {
        self.by_site.clear();
        for (index, breakpoint) in self.all.iter().enumerate() {
            for site in &breakpoint.sites {
                self.by_site.entry(*site).or_default().push(index);
            }
        }
    }

    pub fn plan(&self, plan: &mut Plan) {
        for (function, position) in self.by_site.keys() {
            plan.trap(*function, [*position]);
        }
    }

    /// How the editor has spelled a file's path, which may differ from ours by a link.
    pub fn spelling(&self, program: &Program, file: usize) -> Option<&str> {
        self.all.iter().find_map(|it| match &it.kind {
            Kind::Line { source, .. } => {
                source.path.as_deref().filter(|path| program.find_file(path) == Some(file))
            }
            _ => None,
        })
    }

    /// Takes the watched properties as they are now for unchanged.
    pub fn forget_changes(&mut self, runtime: &mut Runtime, program: &Program) {
        for breakpoint in &mut self.all {
            breakpoint.has_changed(runtime, program);
        }
    }

    /// Those that stop the game at the scope's call. Between frames, that is those whose properties have changed unseen.
    pub fn hit(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        editor: &Editor,
        visit: Visit,
    ) -> Vec<&Breakpoint> {
        let mut indices = match visit.scope.call {
            Some(call) => {
                self.by_site.get(&(call.function, call.position)).cloned().unwrap_or_default()
            }
            None => (0..self.all.len())
                .filter(|index| matches!(self.all[*index].kind, Kind::Data { .. }))
                .collect(),
        };
        indices.retain(|index| self.all[*index].stops(runtime, program, editor, visit));
        indices.into_iter().map(|index| &self.all[index]).collect()
    }
}

impl Breakpoint {
    fn describe(&self, editor: &Editor) -> Json {
        let mut json = json!({ "id": self.id, "verified": self.placement.is_ok() });
        match &self.placement {
            Ok(Some(line)) => json["line"] = editor.line(*line).into(),
            Ok(None) => {}
            Err(reason) => json["message"] = reason.as_str().into(),
        }
        json
    }

    fn place(&mut self, runtime: &mut Runtime, program: &Program) {
        self.sites.clear();
        self.placement = self.meets_hit_count().and_then(|_| match &mut self.kind {
            Kind::Line { source, line, column, text } => {
                let file =
                    source.source_reference.and_then(|it| program.files.get(it.checked_sub(1)?));
                let file = file
                    .or_else(|| Some(&program.files[program.find_file(source.path.as_ref()?)?]))
                    .ok_or("this file is not among the loaded scripts")?;
                // The editor may have saved what has yet to be reloaded.
                let text = text.get_or_insert_with(|| {
                    read_files(file.identity.clone())
                        .ok()
                        .and_then(|mut it| it.pop())
                        .unwrap_or_else(|| file.source.clone())
                });
                let wanted = follow_line(text.text(), file.source.text(), *line);
                let mut stops: Vec<_> = file
                    .functions
                    .iter()
                    .flat_map(|function| {
                        program.stops(*function).iter().map(|stop| (*function, *stop))
                    })
                    .collect();
                let line = stops
                    .iter()
                    .map(|(_, stop)| stop.line)
                    .filter(|line| *line >= wanted)
                    .min()
                    .ok_or("there is no code from this line on")?;
                stops.retain(|(_, stop)| stop.line == line);
                // A lambda on a statement's line is meant only by its column.
                let chosen = stops
                    .iter()
                    .filter(|(_, stop)| Some(stop.column) <= *column)
                    .max_by_key(|(_, stop)| stop.column);
                let (function, first) = *chosen
                    .or(stops.iter().min_by_key(|(_, stop)| stop.column))
                    .unwrap_or(&stops[0]);
                stops.retain(|it| {
                    it.0 == function && (column.is_none() || it.1.column == first.column)
                });
                // On a `for`, terms are about its passes, in which its variable has a value.
                if self.terms != Terms::default() {
                    stops.drain(..stops.len() - 1);
                }
                self.sites.extend(stops.iter().map(|(_, stop)| (function, stop.position as usize)));
                Ok(Some(line))
            }
            Kind::Function(name) => {
                let is_meant = |function: &FunctionId| {
                    let full = &program.image.function(*function).name;
                    let starts = full.match_indices('.').map(|(dot, _)| dot + 1).chain([0]);
                    starts.into_iter().any(|start| same_name(&full[start..], name.trim()))
                };
                self.sites.extend(program.functions().filter(is_meant).filter_map(|function| {
                    Some((function, program.stops(function).first()?.position as usize))
                }));
                if self.sites.is_empty() {
                    Err(format!("the scripts have no function called `{name}` with anything in it"))
                } else {
                    Ok(None)
                }
            }
            Kind::Data { id, .. } => {
                self.sites = after_writes(program, find_data(runtime, program, id)?.1);
                Ok(None)
            }
        });
        self.has_changed(runtime, program);
    }

    /// Whether a watched property has, since this was last asked. For the other kinds it is true.
    fn has_changed(&mut self, runtime: &mut Runtime, program: &Program) -> bool {
        let Kind::Data { id, last } = &mut self.kind else { return true };
        let now = find_data(runtime, program, id)
            .and_then(|(object, property)| read_property(runtime, program, object, property));
        let now = now.ok().map(|copy| std::sync::Arc::unwrap_or_clone(copy.value));
        let has_changed =
            matches!((&*last, &now), (Some(last), Some(now)) if !are_alike(last, now));
        *last = now;
        has_changed
    }

    fn stops(
        &mut self,
        runtime: &mut Runtime,
        program: &Program,
        editor: &Editor,
        visit: Visit,
    ) -> bool {
        if self.placement.is_err() || !self.has_changed(runtime, program) {
            return false;
        }
        if let Some(condition) = &self.terms.condition {
            let mut scope = visit.scope;
            if let Kind::Data { id, .. } = &self.kind {
                scope.object = find_data(runtime, program, id).ok().map(|(object, _)| object);
            }
            match scope
                .ask(runtime, program, condition)
                .and_then(|copy| copy.value.to::<bool>().map_err(super::evaluate::message))
            {
                Ok(true) => {}
                Ok(false) => return false,
                // To go on would hide the mistake.
                Err(reason) => {
                    if !visit.is_repeated {
                        editor.output(
                            "console",
                            &format!("the condition `{condition}` has failed: {reason}"),
                            None,
                        );
                    }
                    return true;
                }
            }
        }
        if self.terms.hit_condition.is_some() && !self.count(visit) {
            return false;
        }
        let Some(message) = &self.terms.log_message else { return true };
        if !visit.is_repeated {
            let text = visit
                .scope
                .ask(runtime, program, &as_literal(message))
                .and_then(|copy| copy.value.to::<String>().map_err(super::evaluate::message));
            editor.output(
                "console",
                &text.unwrap_or_else(|reason| {
                    format!("the message `{message}` has failed: {reason}")
                }),
                None,
            );
        }
        false
    }

    /// Whether this hit is one that the hit count asks for.
    fn count(&mut self, visit: Visit) -> bool {
        if visit.is_repeated {
            return visit.point.is_some_and(|point| self.counted_hits.contains(&point));
        }
        self.hits += 1;
        let is_met = self.meets_hit_count() == Ok(true);
        self.counted_hits.extend(visit.point.filter(|_| is_met));
        if self.counted_hits.len() > MOST_KEPT_HITS {
            self.counted_hits.pop_front();
        }
        is_met
    }

    fn meets_hit_count(&self) -> Outcome<bool> {
        let Some(text) = self.terms.hit_condition.as_deref().map(str::trim) else {
            return Ok(true);
        };
        let digits = text.trim_start_matches(['=', '<', '>', '%']);
        Ok(match (&text[..text.len() - digits.len()], digits.trim().parse::<u64>()) {
            ("" | "=" | "==", Ok(count)) => self.hits == count,
            (">=", Ok(count)) => self.hits >= count,
            (">", Ok(count)) => self.hits > count,
            ("<=", Ok(count)) => self.hits <= count,
            ("<", Ok(count)) => self.hits < count,
            ("%", Ok(count @ 1..)) => self.hits.is_multiple_of(count),
            _ => return Err(format!("`{text}` is no hit count: write `5`, `>= 5` or `% 5`")),
        })
    }
}

/// A log message as a string of the language, which has the same braces.
fn as_literal(message: &str) -> String {
    let mut literal = String::from('"');
    let mut depth = 0_usize;
    for letter in message.chars() {
        match letter {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            '"' | '\\' | '}' if depth == 0 => literal.push('\\'),
            _ => {}
        }
        literal.push(if letter == '\n' { ' ' } else { letter });
    }
    literal + "\""
}

/// Where a line of one text is in another. One that has been removed is taken for the next.
fn follow_line(old: &str, new: &str, line: u32) -> u32 {
    if old == new {
        return line;
    }
    let [old, new] = [old, new].map(|text| text.lines().map(str::trim).collect::<Vec<_>>());
    let index = (line as usize).saturating_sub(1);
    let deadline = Instant::now() + Duration::from_millis(200);
    let changes = similar::capture_diff_slices_deadline(
        similar::Algorithm::Patience,
        &old,
        &new,
        Some(deadline),
    );
    changes.iter().find(|change| change.old_range().contains(&index)).map_or(line, |change| {
        let within =
            (index - change.old_range().start).min(change.new_range().len().saturating_sub(1));
        (change.new_range().start + within + 1) as u32
    })
}

/// What a data breakpoint's id stands for.
pub fn find_data(runtime: &mut Runtime, program: &Program, id: &str) -> Outcome<(Obj, PropertyId)> {
    let missing = || format!("`{id}` is no property of an object");
    let (object, name) = id.rsplit_once('.').ok_or_else(missing)?;
    let object = runtime.aside(|runtime| runtime.find_object(object)).map_err(|_| missing())?;
    let (property, _) = properties(runtime, program, object)
        .find(|(_, it)| it.field.info.name == name)
        .ok_or_else(missing)?;
    Ok((object, property))
}

/// The instructions that follow those that may change a property.
fn after_writes(program: &Program, property: PropertyId) -> Vec<(FunctionId, usize)> {
    let registry = &program.image.registry;
    let is_of_host = !matches!(registry[property].storage, Storage::Script);
    let may_write = |instruction: &Instruction| match instruction {
        Instruction::Store { place, .. } | Instruction::Container { place, .. } => {
            matches!(place.root, PlaceRoot::Property(_, it) if it == property)
        }
        Instruction::Call { function, .. } => {
            is_acting_native(&registry[*function])
                && (is_of_host || !registry[*function].info.is_library())
        }
        _ => false,
    };
    program
        .functions()
        .flat_map(|function| {
            program.positions(function, may_write).map(move |position| (function, position + 1))
        })
        .collect()
}
