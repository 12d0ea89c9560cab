//! Answering an editor's requests.
//!
//! Each is a short method. One that lets the game go on only ends the halt, and the loop that waits for requests sees that.

use std::path::Path;

use bpvm_vm::debugging::CallInfo;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::breakpoints::{Kind, find_data};
use super::evaluate::{Copied, Scope, message};
use super::halt::DATA_BREAKPOINT;
use super::history::Edit;
use super::lock;
use super::program::Program;
use super::protocol::{self, Outcome, Terms, capabilities, page};
use super::search::Wanted;
use super::session::Session;
use super::stack::{Frame, GAME_THREAD, all_calls};
use super::stepping::{ENTRY, Goal, PAUSE, Stride};
use super::variables::{Node, Viewer};
use super::wire::{Editor, Message, Request};
use crate::{Runtime, Value};

/// What a request is answered with.
struct Desk<'a> {
    session: &'a mut Session,
    runtime: &'a mut Runtime,
    program: &'a Program,
    editor: &'a Editor,
}

fn arguments<T: DeserializeOwned>(request: &Request) -> Outcome<T> {
    let given = if request.arguments.is_null() { &json!({}) } else { &request.arguments };
    T::deserialize(given)
        .map_err(|error| format!("`{}` has wrong arguments: {error}", request.command))
}

impl Session {
    pub fn receive(&mut self, runtime: &mut Runtime, Message { editor, request }: Message) {
        let is_ours = self.editor.as_ref().is_some_and(|it| it.is(&editor));
        let Some(request) = request else {
            if is_ours {
                self.detach();
            }
            return;
        };
        let outcome = match (&request.mistake, &*request.command, self.current_program(runtime)) {
            (Some(mistake), ..) => Err(mistake.clone()),
            (_, "initialize", _) if self.editor.is_none() => self.initialize(&editor, &request),
            _ if self.editor.is_none() => {
                Err("the first request has to be `initialize`".to_owned())
            }
            _ if !is_ours => Err("another editor is attached already".to_owned()),
            (_, _, Some(program)) => {
                Desk { session: self, runtime, program: &program, editor: &editor }.answer(&request)
            }
            _ => Err("the scripts are being reloaded: try again".to_owned()),
        };
        let is_done = outcome.is_ok();
        editor.respond(&request, outcome);
        match &*request.command {
            "initialize" if is_done => editor.event("initialized", json!({})),
            // Helix cannot step from its first stop unless it has heard of a thread.
            "configurationDone" if is_done => {
                editor.event("thread", json!({ "reason": "started", "threadId": GAME_THREAD }))
            }
            "disconnect" if is_ours => self.detach(),
            _ if !is_ours && self.on_leave.is_none() => editor.hang_up(),
            _ => {}
        }
    }

    fn initialize(&mut self, editor: &Editor, request: &Request) -> Outcome {
        let protocol::Initialize { lines_start_at1, columns_start_at1 } = arguments(request)?;
        editor.count_from(
            lines_start_at1.unwrap_or(true).into(),
            columns_start_at1.unwrap_or(true).into(),
        );
        self.editor = Some(editor.clone());
        lock(&self.transcript).editor = self.editor.clone().filter(|_| !self.is_output_forwarded);
        Ok(capabilities())
    }
}

impl Desk<'_> {
    fn answer(&mut self, request: &Request) -> Outcome {
        let is_launcher = self.session.on_leave.is_some();
        match &*request.command {
            "initialize" => Err("the session has begun already".to_owned()),
            "launch" | "attach" if self.session.wishes.has_started => Err("the game is running already".to_owned()),
            "launch" if !is_launcher => Err("this is a running game, so the request has to be `attach`".to_owned()),
            "attach" if is_launcher => Err("`bp debug` only launches: to attach, have the editor connect to the game's own port".to_owned()),
            "launch" | "attach" => self.start(&arguments(request)?),
            "configurationDone" => {
                self.session.wishes.is_configured = true;
                Ok(json!({}))
            }
            "disconnect" => Ok(json!({})),
            "setBreakpoints" => self.set_line_breakpoints(arguments(request)?),
            "setFunctionBreakpoints" => {
                let all = arguments::<protocol::SetFunctionBreakpoints>(request)?.breakpoints.into_iter();
                self.set_breakpoints(&Kind::Function(String::new()), all.map(|it| (Kind::Function(it.name), it.terms)).collect())
            }
            "setDataBreakpoints" => {
                let all = arguments::<protocol::SetDataBreakpoints>(request)?.breakpoints.into_iter();
                let data = |id| Kind::Data { id, last: None };
                self.set_breakpoints(&data(String::new()), all.map(|it| (data(it.data_id), it.terms)).collect())
            }
            "setExceptionBreakpoints" => self.set_fault_filters(arguments(request)?),
            "dataBreakpointInfo" => self.data_breakpoint_info(&arguments(request)?),
            "pause" => self.pause(),
            "continue" => self.resume(Goal::Nowhere),
            "next" => self.step(&arguments(request)?, Stride::Over),
            "stepIn" => self.step(&arguments(request)?, Stride::In),
            "stepOut" => self.step(&arguments(request)?, Stride::Out),
            "stepBack" => {
                let wanted = Wanted::before(self.runtime, self.innermost(&arguments(request)?)?);
                self.session.go_back(self.runtime, self.program, wanted).map(|()| json!({}))
            }
            "reverseContinue" => self.session.go_back(self.runtime, self.program, Wanted::Breakpoint).map(|()| json!({})),
            "threads" => Ok(json!({ "threads": self.session.wishes.threads.list(self.runtime, self.program) })),
            "stackTrace" => self.stack_trace(&arguments(request)?),
            "scopes" => Ok(json!({ "scopes": self.viewer(Some(arguments::<protocol::Scopes>(request)?.frame_id))?.scopes() })),
            "variables" => Ok(json!({ "variables": self.viewer(None)?.children(&arguments(request)?)? })),
            "evaluate" => self.evaluate(&arguments(request)?),
            "setVariable" => self.set_variable(&arguments(request)?),
            "setExpression" => self.set_expression(&arguments(request)?),
            "completions" => self.completions(&arguments(request)?),
            "exceptionInfo" => self.exception_info(),
            "source" => {
                let reference = arguments::<protocol::Source>(request)?.source_reference.unwrap_or(0);
                let file = self.program.files.get(reference.wrapping_sub(1)).ok_or("there is no such source")?;
                Ok(json!({ "content": file.source.text() }))
            }
            other => Err(format!("`{other}` is not supported")),
        }
    }

    fn start(&mut self, asked: &protocol::Start) -> Outcome {
        let wishes = &mut self.session.wishes;
        wishes.has_started = true;
        wishes.is_passive = asked.no_debug;
        if asked.stop_on_entry {
            wishes.goal = Goal::Anywhere { reason: ENTRY };
        }
        Ok(json!({}))
    }

    fn set_line_breakpoints(&mut self, asked: protocol::SetBreakpoints) -> Outcome {
        let plain = asked
            .lines
            .into_iter()
            .flatten()
            .map(|line| protocol::SourceBreakpoint { line, ..Default::default() });
        let editor = self.editor;
        let at = |line, column: Option<u32>| Kind::Line {
            source: asked.source.clone(),
            line: editor.own_line(line),
            column: column.map(|it| editor.own_column(it)),
            text: None,
        };
        let all = asked.breakpoints.unwrap_or_else(|| plain.collect()).into_iter();
        self.set_breakpoints(
            &at(0, None),
            all.map(|it| (at(it.line, it.column), it.terms)).collect(),
        )
    }

    fn set_breakpoints(&mut self, group: &Kind, new: Vec<(Kind, Terms)>) -> Outcome {
        Ok(self.session.wishes.breakpoints.replace(
            self.runtime,
            self.program,
            self.editor,
            group,
            new,
        ))
    }

    fn set_fault_filters(
        &mut self,
        protocol::SetExceptionBreakpoints { mut filters }: protocol::SetExceptionBreakpoints,
    ) -> Outcome {
        let is_known =
            |filter: &String| [protocol::FAULTS, protocol::CAUGHT_FAULTS].contains(&&**filter);
        let answers: Vec<_> =
            filters.iter().map(|filter| json!({ "verified": is_known(filter) })).collect();
        filters.retain(is_known);
        self.session.wishes.fault_filters = filters;
        Ok(json!({ "breakpoints": answers }))
    }

    fn data_breakpoint_info(&mut self, asked: &protocol::DataBreakpointInfo) -> Outcome {
        let (whole, name) = asked.name.rsplit_once('.').unwrap_or(("self", &asked.name));
        let object = match asked.variables_reference.filter(|it| *it != 0) {
            Some(reference) => {
                if let Node::Object(object) = self.viewer(None)?.node(reference)? {
                    Some(object)
                } else {
                    None
                }
            }
            None => Scope::of(self.call(asked.frame_id)?)
                .ask(self.runtime, self.program, whole)
                .ok()
                .and_then(|copy| copy.value.to().ok()),
        };
        let id = object
            .and_then(|object| Some(format!("{}.{name}", self.runtime.name_of(object).ok()?)));
        Ok(match id.filter(|id| find_data(self.runtime, self.program, id).is_ok()) {
            Some(id) => {
                json!({ "dataId": id, "description": id, "accessTypes": ["write"], "canPersist": false })
            }
            None => {
                json!({ "dataId": null, "description": "only a property of an object can be watched" })
            }
        })
    }

    fn pause(&mut self) -> Outcome {
        if self.session.halt.is_none() {
            self.session.wishes.goal = Goal::Anywhere { reason: PAUSE };
        }
        Ok(json!({}))
    }

    fn resume(&mut self, goal: Goal) -> Outcome {
        self.session.halt.take().ok_or("the game is not stopped")?;
        self.session.wishes.goal = goal;
        Ok(json!({ "allThreadsContinued": true }))
    }

    fn innermost(&self, asked: &protocol::OfThread) -> Outcome<Option<CallInfo>> {
        Ok(self
            .session
            .wishes
            .threads
            .stack(self.runtime, self.program, asked.thread_id)?
            .first()
            .and_then(|frame| frame.call()))
    }

    fn step(&mut self, asked: &protocol::OfThread, stride: Stride) -> Outcome {
        self.resume(Goal::step(self.innermost(asked)?, stride))
    }

    fn stack_trace(&mut self, asked: &protocol::StackTrace) -> Outcome {
        let halt = self.session.halt.as_ref().ok_or("the game is not stopped")?;
        let is_after_write = halt.cause.reason == DATA_BREAKPOINT && asked.thread_id == GAME_THREAD;
        let stack =
            self.session.wishes.threads.stack(self.runtime, self.program, asked.thread_id)?;
        let frames: Vec<_> = page(stack.len(), asked.start_frame, asked.levels)
            .map(|index| self.show_frame(stack[index], index == 0, is_after_write))
            .collect();
        Ok(json!({ "stackFrames": frames, "totalFrames": stack.len() }))
    }

    fn show_frame(&mut self, frame: Frame, is_innermost: bool, is_after_write: bool) -> Json {
        let program = self.program;
        self.session.shown.frames.push(frame);
        let mut shown = json!({ "id": self.session.shown.frames.len(), "line": 0, "column": 0 });
        shown["name"] = match frame {
            Frame::Script(CallInfo { function, .. }) | Frame::Native(function) => {
                (*program.image.function(function).name).into()
            }
            Frame::Host => "between frames".into(),
        };
        let Some((call, code)) =
            frame.call().and_then(|call| Some((call, program.code(call.function)?)))
        else {
            shown["presentationHint"] = "subtle".into();
            return shown;
        };
        // A change is noticed at the instruction after the one that has made it.
        let position = call.position.saturating_sub(usize::from(is_innermost && is_after_write));
        let stop = program.stop_at(call.function, position).map(|stop| (stop.line, stop.column));
        let (line, column) = stop.or(code.positions.get(position).copied()).unwrap_or_default();
        shown["line"] = self.editor.line(line).into();
        shown["column"] = self.editor.column(column).into();
        if let Some(number) =
            program.files.iter().position(|file| file.source.name() == &*code.file)
        {
            let path = Path::new(&*code.file);
            shown["source"] =
                json!({ "name": path.file_name().unwrap_or_default().to_string_lossy() });
            match (
                self.session.wishes.breakpoints.spelling(program, number),
                &program.files[number].identity,
            ) {
                (Some(spelled), _) => shown["source"]["path"] = spelled.into(),
                (None, Some(identity)) => {
                    shown["source"]["path"] = std::path::absolute(path)
                        .as_ref()
                        .unwrap_or(identity)
                        .to_string_lossy()
                        .into()
                }
                (None, None) => shown["source"]["sourceReference"] = (number + 1).into(),
            }
        }
        shown
    }

    fn call(&self, frame: Option<usize>) -> Outcome<Option<CallInfo>> {
        let Some(id) = frame else { return Ok(None) };
        Ok(self
            .session
            .shown
            .frames
            .get(id.wrapping_sub(1))
            .ok_or("there is no such frame at this stop")?
            .call())
    }

    fn viewer(&mut self, frame: Option<usize>) -> Outcome<Viewer<'_>> {
        Ok(Viewer {
            call: self.call(frame)?,
            runtime: self.runtime,
            program: self.program,
            variables: &mut self.session.shown.variables,
        })
    }

    /// Runs a line, and notes it in the history unless it is pure.
    fn run(&mut self, scope: Scope, text: &str) -> Outcome<Option<Copied>> {
        let Self { session, runtime, program, .. } = self;
        let console = &mut session.shown.console;
        let pure = scope.compile(runtime, program, console, text, true);
        let is_pure = pure.is_ok();
        let line = pure.or_else(|_| scope.compile(runtime, program, console, text, false))?;
        if !is_pure {
            runtime.aside(Runtime::check_may_change).map_err(message)?;
        }
        let point = session.halt.as_ref().and_then(|halt| halt.point);
        if let Some(point) = point.filter(|_| !is_pure || line.declares()) {
            let call = scope.call.and_then(|call| {
                all_calls(runtime, program).iter().position(|it| it.id == call.id)
            });
            let object = scope.object.and_then(|object| runtime.name_of(object).ok());
            session.shown.lines.push(Edit {
                point,
                call,
                object,
                text: text.to_owned(),
                printed: lock(&session.transcript).printed,
            });
        }
        let outcome = line.run(runtime, console);
        if !is_pure {
            session.wishes.breakpoints.forget_changes(runtime, program);
            if let Some(frame) = session.replay.frame {
                session.forget_future(frame);
            }
            session.history.edits.append(&mut session.shown.lines);
            // No replay could find the moment again.
            if point.is_none() {
                session.history.clear();
            }
        }
        outcome
    }

    fn evaluate(&mut self, asked: &protocol::Evaluate) -> Outcome {
        let scope = Scope::of(self.call(asked.frame_id)?);
        let answer = match asked.context.as_deref() {
            // An editor evaluates a watch again at each stop.
            Some("hover" | "watch") => {
                Some(scope.ask(self.runtime, self.program, &asked.expression)?)
            }
            _ => self.run(scope, &asked.expression)?,
        };
        let Some(copy) = answer else {
            return Ok(json!({ "result": "", "variablesReference": 0 }));
        };
        let mut shown = self.viewer(asked.frame_id)?.answer(&asked.expression, copy);
        shown["result"] = shown["value"].take();
        Ok(shown)
    }

    fn set_variable(&mut self, asked: &protocol::SetVariable) -> Outcome {
        let (place, scope, expression) =
            self.viewer(None)?.find(asked.variables_reference, &asked.name)?;
        self.run(scope, &format!("{expression} = {}", asked.value))?;
        Viewer { call: scope.call, ..self.viewer(None)? }.show_place(place)
    }

    fn set_expression(&mut self, asked: &protocol::SetExpression) -> Outcome {
        let scope = Scope::of(self.call(asked.frame_id)?);
        self.run(scope, &format!("{} = {}", asked.expression, asked.value))?;
        let copy = self
            .run(scope, &asked.expression)?
            .unwrap_or_else(|| Copied::new(&bpvm_model::types::Type::OBJECT, Value::None));
        Ok(self.viewer(asked.frame_id)?.answer(&asked.expression, copy))
    }

    fn completions(&mut self, asked: &protocol::Completions) -> Outcome {
        let line = asked.line.map_or(1, |line| self.editor.own_line(line));
        let line = asked.text.lines().nth((line as usize).saturating_sub(1)).unwrap_or("");
        let units: Vec<_> = line
            .encode_utf16()
            .take((self.editor.own_column(asked.column) as usize).saturating_sub(1))
            .collect();
        let text = String::from_utf16_lossy(&units);
        let (_, names) = Scope::of(self.call(asked.frame_id)?).complete(
            self.runtime,
            self.program,
            &mut self.session.shown.console,
            &text,
        )?;
        Ok(
            json!({ "targets": names.iter().map(|name| json!({ "label": name })).collect::<Vec<_>>() }),
        )
    }

    fn exception_info(&self) -> Outcome {
        let fault = self
            .session
            .halt
            .as_ref()
            .and_then(|halt| halt.cause.fault.as_ref())
            .ok_or("the game has not stopped at a fault")?;
        Ok(
            json!({ "exceptionId": fault.kind().to_string(), "description": fault.message(), "breakMode": "always" }),
        )
    }
}
