//! A reference page: an index, the globals, and a section for each type.
//!
//! The compiler's `Outline` spells each declaration, so the page shows what a script would write.

use std::collections::BTreeMap;

use bpvm::{FunctionFlags, Name, PropertyFlags, Visibility};
use bpvm_compiler::Outline;
use bpvm_model::registry::{Global, Info, Member, Registry, Storage};
use bpvm_model::types::{ClassId, FunctionId};

use super::markdown::{code, paragraphs, plain};

struct Page<'a> {
    outline: &'a Outline,
    registry: &'a Registry,
    /// The natives that are methods of values, by their values' types, until those are written.
    methods: BTreeMap<String, Vec<FunctionId>>,
    text: String,
}

/// `about` is Markdown already.
pub fn write(
    outline: &Outline,
    mut globals: Vec<Global>,
    title: &str,
    about: Option<&str>,
) -> String {
    let registry = outline.registry();
    let mut page =
        Page { outline, registry, methods: BTreeMap::new(), text: format!("# {}\n", plain(title)) };
    if let Some(about) = about {
        page.block(about);
    }
    globals.retain(|global| {
        let function = global.function().map(|id| &registry[id]);
        if registry.info(*global).is_private
            || function.is_some_and(|it| it.visibility == Visibility::Private)
        {
            return false;
        }
        let Some((id, ty)) =
            global.function().and_then(|id| Some((id, type_around(registry, id)?)))
        else {
            return true;
        };
        page.methods.entry(ty).or_default().push(id);
        false
    });
    globals.sort_by_key(|global| &registry.info(*global).name);
    let of_sort = |sort: &str| -> Vec<_> {
        globals.iter().copied().filter(|global| sort_of(registry, *global) == sort).collect()
    };
    let types = ["Blueprints", "Interfaces", "Structs", "Enums"].map(|sort| (sort, of_sort(sort)));
    let types = types.iter().filter(|(_, all)| !all.is_empty());

    for (sort, all) in types.clone() {
        let links: Vec<_> = all.iter().map(|global| link(&registry.info(*global).name)).collect();
        page.block(&format!("**{sort}:** {}", links.join(", ")));
    }
    for sort in ["Constants", "Functions"] {
        let items: String =
            of_sort(sort).into_iter().map(|global| page.global_item(global)).collect();
        if !items.is_empty() {
            page.block(&format!("## {sort}\n\n{items}"));
        }
    }
    for (sort, all) in types {
        page.block(&format!("## {sort}"));
        for global in all {
            page.type_section(*global);
        }
    }
    while let Some(ty) = page.methods.keys().next().cloned() {
        let items = page.method_items(&ty);
        page.block(&format!("## Methods of {}\n\n{items}", code(&ty)));
    }
    page.text
}

fn sort_of(registry: &Registry, global: Global) -> &'static str {
    match global {
        Global::Class(id) if registry[id].is_interface() => "Interfaces",
        Global::Class(_) => "Blueprints",
        Global::Struct(_) => "Structs",
        Global::Enum(_) => "Enums",
        Global::Function(_) => "Functions",
        Global::Constant(_) => "Constants",
    }
}

/// The name of the type under which a function is listed.
fn type_around(registry: &Registry, id: FunctionId) -> Option<String> {
    let function = &registry[id];
    let receiver =
        function.parameters.first().filter(|_| function.flags.contains(FunctionFlags::EXTENSION));
    function
        .home
        .map(|home| registry.info(home).name.to_string())
        .or_else(|| Some(registry.type_name(&receiver?.ty)))
}

fn link(name: &Name) -> String {
    format!("[{}](#{})", plain(name), name.to_lowercase().replace('.', ""))
}

/// The doc comment, with the notes at the end of its last paragraph.
fn description(info: &Info, notes: Vec<String>) -> Vec<String> {
    let metadata =
        |key| info.metadata.iter().find(|(name, _)| *name == key).map(|(_, text)| &**text);
    let mut all = paragraphs(metadata("Tooltip").unwrap_or_default());
    let category = metadata("Category").map(|category| format!("Category: {}.", plain(category)));
    let last: Vec<_> = all.pop().into_iter().chain(notes).chain(category).collect();
    all.extend((!last.is_empty()).then(|| last.join(" ")));
    all
}

fn item(declaration: &str, info: &Info, notes: Vec<String>) -> String {
    match &description(info, notes)[..] {
        [] => format!("- {}\n", code(declaration)),
        all => format!("- {}: {}\n", code(declaration), all.join("\n\n  ")),
    }
}

fn notes<const N: usize>(all: [(bool, &str); N]) -> Vec<String> {
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}

impl Page<'_> {
    fn block(&mut self, text: &str) {
        if !text.is_empty() {
            self.text += &format!("\n{}\n", text.trim_end());
        }
    }

    fn global_item(&self, global: Global) -> String {
        let notes = global.function().map(|id| self.function_notes(id)).unwrap_or_default();
        item(&self.outline.global(global), self.registry.info(global), notes)
    }

    fn type_section(&mut self, global: Global) {
        let registry = self.registry;
        let info = self.registry.info(global);
        let is_spawned = global.class().is_some_and(|class| registry.is_spawned(class));
        self.block(&format!("### {}", plain(&info.name)));
        self.block(&code(&self.outline.global(global)));
        self.block(&description(info, notes([(is_spawned, "Created with `spawn`.")])).join("\n\n"));
        let items = match global {
            Global::Class(id) => self.member_items(id) + &self.method_items(&info.name),
            Global::Struct(id) => {
                let fields = registry[id].fields.iter().filter(|field| !field.is_hidden());
                let fields = fields.map(|it| item(&self.outline.field(it), &it.info, Vec::new()));
                fields.collect::<String>() + &self.method_items(&info.name)
            }
            Global::Enum(id) => {
                let entry = |entry: &(Info, i64)| {
                    item(&self.outline.entry(id, entry), &entry.0, Vec::new())
                };
                registry[id].entries.values().map(entry).collect::<String>()
                    + &self.method_items(&info.name)
            }
            Global::Function(_) | Global::Constant(_) => String::new(),
        };
        self.block(&items);
    }

    fn method_items(&mut self, ty: &str) -> String {
        let methods = self.methods.remove(ty).unwrap_or_default().into_iter();
        methods
            .filter(|id| !self.registry[*id].flags.contains(FunctionFlags::SETTER))
            .map(|id| {
                let receivers = self.registry[id].flags.contains(FunctionFlags::EXTENSION).into();
                item(
                    &self
                        .registry
                        .property_behind(id)
                        .unwrap_or_else(|| self.outline.function(id, receivers)),
                    &self.registry[id].info,
                    self.function_notes(id),
                )
            })
            .collect()
    }

    /// What the class declares itself, and others can use.
    fn member_items(&self, class: ClassId) -> String {
        let registry = self.registry;
        let members = registry[class].members.values().filter(|it| !registry.is_hidden(**it));
        let members = members.filter_map(|&member| {
            let (visibility, notes) = match member {
                Member::Constant(id) => (registry[id].visibility, Vec::new()),
                Member::Function(id) => (registry[id].visibility, self.function_notes(id)),
                Member::Property(id) => {
                    let flags = registry[id].field.flags;
                    let has_no_setter =
                        matches!(registry[id].storage, Storage::Accessor { setter: None, .. });
                    let notes = notes([
                        (has_no_setter || flags.contains(PropertyFlags::READ_ONLY), "Read-only."),
                        (flags.contains(PropertyFlags::TRANSIENT), "Not saved."),
                        (flags.contains(PropertyFlags::REPLICATED), "Replicated."),
                        (flags.contains(PropertyFlags::TO_OWNER), "Only its owner is sent it."),
                        (flags.contains(PropertyFlags::TO_OTHERS), "Its owner is not sent it."),
                        (flags.contains(PropertyFlags::TO_INITIAL), "Only a new copy is sent it."),
                    ]);
                    (registry[id].visibility, notes)
                }
            };
            (visibility != Visibility::Private)
                .then(|| item(&self.outline.member(member), registry.member_info(member), notes))
        });
        let defaults = self.outline.changed_defaults(class).into_iter();
        defaults.map(|default| format!("- {}\n", code(&default))).chain(members).collect()
    }

    /// What a signature does not show.
    fn function_notes(&self, id: FunctionId) -> Vec<String> {
        let function = &self.registry[id];
        let gives_back =
            function.flags.contains(FunctionFlags::EVENT) && !function.is_plain_event();
        let mut notes = notes([
            (gives_back, "Overridden as a `function`."),
            (function.flags.contains(FunctionFlags::SERVER), "Runs on the server."),
            (function.flags.contains(FunctionFlags::CLIENT), "Runs on the owning client."),
            (
                function.flags.contains(FunctionFlags::MULTICAST),
                "Runs on the server and on each copy.",
            ),
            (function.flags.contains(FunctionFlags::UNRELIABLE), "May be lost."),
        ]);
        for parameter in &function.parameters {
            let name = code(&parameter.info.name);
            if parameter.flags.contains(PropertyFlags::PRINTED) {
                notes.push(format!("{name} takes any value, in its printed form."));
            }
            if parameter.flags.contains(PropertyFlags::TYPES_RESULT) {
                notes.push(format!("The result takes its type from {name}."));
            }
        }
        notes
    }
}
