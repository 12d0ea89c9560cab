//! What the debugger knows of the running program: its files, where it can stop in them, and who calls whom.
//!
//! It is worked out once for each load or reload.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bpvm_model::bytecode::{Bytecode, Dispatch, Instruction, Stop};
use bpvm_model::registry::FunctionDefinition;
use bpvm_model::types::FunctionId;
use bpvm_vm::image::Image;

use crate::files::identity;
use crate::{FunctionFlags, Source, Vm};

pub struct Program {
    pub image: Arc<Image>,
    pub files: Vec<File>,
    /// At most one for a run of statements on one line, so that a step moves to another line.
    stops: HashMap<FunctionId, Vec<Stop>>,
    /// By each function that the call may come to.
    callers: HashMap<FunctionId, Vec<FunctionId>>,
    /// What delegates, dispatchers and the library's natives may call or resume.
    called_indirectly: HashSet<FunctionId>,
    /// What may do that.
    indirect_callers: Vec<FunctionId>,
    /// What calls one of the game's natives, which may call anything.
    host_callers: Vec<FunctionId>,
}

pub struct File {
    pub source: Source,
    /// Where it is on the disk, if it is.
    pub identity: Option<PathBuf>,
    pub functions: Vec<FunctionId>,
}

impl Program {
    pub fn of(vm: &Vm) -> Self {
        let mods = vm.contents.mods.iter().flat_map(|it| it.sources.iter().cloned());
        let files = vm.contents.loads.sources().into_iter().chain(mods).map(|source| {
            let path = Path::new(source.name());
            File { identity: path.is_file().then(|| identity(path)), source, functions: Vec::new() }
        });
        let mut program = Self {
            image: vm.image(),
            files: files.collect(),
            stops: HashMap::new(),
            callers: HashMap::new(),
            called_indirectly: HashSet::new(),
            indirect_callers: Vec::new(),
            host_callers: Vec::new(),
        };
        let image = vm.image();
        let mut overrides = HashMap::<_, Vec<_>>::new();
        for (original, function) in image.overrides() {
            overrides.entry(original).or_default().push(function);
            if image.registry[original].info.is_native {
                program.called_indirectly.insert(function);
            }
        }
        for function in image.script_functions() {
            let Some(code) = function.code() else { continue };
            program.note_stops(function.id, &code.bytecode);
            program.note_calls(function.id, &code.bytecode, &overrides);
        }
        program
    }

    fn note_stops(&mut self, function: FunctionId, code: &Bytecode) {
        let mut stops = code.stops.clone();
        stops.retain(|stop| (stop.position as usize) < code.instructions.len());
        // A `for` is known by its second stop, between its passes. A body on its line keeps one of its own.
        let place = |stop: &Stop| (stop.line, stop.column);
        let mut seen = HashSet::new();
        let loops: HashSet<_> =
            stops.iter().map(place).filter(|place| !seen.insert(*place)).collect();
        stops.dedup_by(|stop, before| {
            stop.line == before.line
                && (!loops.contains(&place(before)) || stop.column <= before.column)
        });
        self.stops.insert(function, stops);
        if let Some(file) = self.files.iter_mut().find(|it| it.source.name() == &*code.file) {
            file.functions.push(function);
        }
    }

    fn note_calls(
        &mut self,
        caller: FunctionId,
        code: &Bytecode,
        overrides: &HashMap<FunctionId, Vec<FunctionId>>,
    ) {
        let registry = &self.image.registry;
        let bodies = |function, dispatch| {
            let mut all = vec![function];
            let mut done = 0;
            while dispatch == Dispatch::Virtual
                && let Some(next) = all.get(done)
            {
                let more: Vec<_> = overrides
                    .get(next)
                    .into_iter()
                    .flatten()
                    .filter(|it| !all.contains(it))
                    .collect();
                all.extend(more);
                done += 1;
            }
            all
        };
        if code.is_resumable()
            || registry[caller].flags.contains(FunctionFlags::EVENT)
            || registry[caller].lambda.is_some()
        {
            self.called_indirectly.insert(caller);
        }
        for instruction in &code.instructions {
            match *instruction {
                Instruction::Call { function, dispatch, .. } => {
                    for body in bodies(function, dispatch) {
                        self.callers.entry(body).or_default().push(caller);
                    }
                    if is_acting_native(&registry[function]) {
                        if registry[function].info.is_library() {
                            self.indirect_callers.push(caller)
                        } else {
                            self.host_callers.push(caller)
                        }
                    }
                }
                Instruction::Invoke { .. } | Instruction::Construct { .. } => {
                    self.indirect_callers.push(caller)
                }
                Instruction::Delegate { function, dispatch, .. } => {
                    self.called_indirectly.extend(bodies(function, dispatch))
                }
                _ => {}
            }
        }
    }

    /// The functions that have bytecode.
    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.stops.keys().copied()
    }

    pub fn code(&self, function: FunctionId) -> Option<&Bytecode> {
        self.stops
            .get(&function)
            .and_then(|_| self.image.function(function).code())
            .map(|code| &code.bytecode)
    }

    pub fn instruction(&self, function: FunctionId, position: usize) -> Option<&Instruction> {
        self.code(function)?.instructions.get(position)
    }

    /// The positions of the instructions of some kind.
    pub fn positions(
        &self,
        function: FunctionId,
        is_wanted: impl Fn(&Instruction) -> bool,
    ) -> impl Iterator<Item = usize> {
        let all =
            self.code(function).into_iter().flat_map(|code| code.instructions.iter().enumerate());
        all.filter(move |(_, instruction)| is_wanted(instruction)).map(|(position, _)| position)
    }

    pub fn stops(&self, function: FunctionId) -> &[Stop] {
        self.stops.get(&function).map_or(&[], Vec::as_slice)
    }

    pub fn stop_at(&self, function: FunctionId, position: usize) -> Option<Stop> {
        let stops = self.stops(function);
        stops
            .binary_search_by_key(&position, |stop| stop.position as usize)
            .ok()
            .map(|index| stops[index])
    }

    /// The number of the file that an editor means by a path. Scripts that are not on the disk go by the path's end.
    pub fn find_file(&self, path: &str) -> Option<usize> {
        let wanted = identity(Path::new(path));
        let exact = self.files.iter().position(|file| file.identity.as_ref() == Some(&wanted));
        exact.or_else(|| {
            self.files
                .iter()
                .position(|file| file.identity.is_none() && wanted.ends_with(file.source.name()))
        })
    }

    /// These functions, and all that could be on the stack below them.
    pub fn with_callers(&self, functions: impl Iterator<Item = FunctionId>) -> HashSet<FunctionId> {
        let mut found = HashSet::new();
        let mut waiting: Vec<_> = functions.collect();
        if !waiting.is_empty() {
            waiting.extend(&self.host_callers);
        }
        let mut indirect_callers = Some(&self.indirect_callers);
        while let Some(function) = waiting.pop() {
            if found.insert(function) {
                waiting.extend(self.callers.get(&function).into_iter().flatten());
                waiting.extend(
                    indirect_callers
                        .take_if(|_| self.called_indirectly.contains(&function))
                        .into_iter()
                        .flatten(),
                );
            }
        }
        found
    }

    /// The functions with a `while` that does not wait. Machine code would not notice a pause in one that never ends.
    pub fn spinners(&self) -> HashSet<FunctionId> {
        let mut found = HashSet::new();
        for file in &self.files {
            let lines: Vec<_> = file.source.text().lines().collect();
            let is_while = |stop: &Stop| {
                let line = lines.get((stop.line as usize).wrapping_sub(1)).unwrap_or(&"");
                line.chars()
                    .skip((stop.column as usize).saturating_sub(1))
                    .take("while".len())
                    .eq("while".chars())
            };
            let spins = |code: &Bytecode| {
                code.instructions.iter().enumerate().any(|(end, instruction)| {
                    matches!(instruction, Instruction::Loop { target } if code.stops.iter().any(|stop| stop.position == target.0 && is_while(stop)) && !code.instructions[target.index()..end].iter().any(|it| matches!(it, Instruction::Suspend { .. })))
                })
            };
            found.extend(
                file.functions.iter().filter(|function| self.code(**function).is_some_and(spins)),
            );
        }
        found
    }
}

/// Whether it is a native that may call scripts, or change their objects. Of the library's, only the gameplay framework's and the methods of objects do.
pub fn is_acting_native(function: &FunctionDefinition) -> bool {
    function.info.is_native
        && !function.flags.contains(FunctionFlags::PURE)
        && (!function.info.is_library()
            || function.owner.is_some()
            || function.info.origin.contains("::gameplay"))
}
