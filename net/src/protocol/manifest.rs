//! What two ends have to agree on, as lines of text.
//!
//! Properties and events are named by their places on the wire, and values carry no types. So a client sends these lines as it
//! joins. Being text, they let the server name the first difference, which a hash could not.

use std::collections::{BTreeMap, BTreeSet};

use bpvm::replication::Wire;
use bpvm::stable::{FunctionFlags, PropertyFlags, Result, Runtime};
use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::{ClassId, Type};
use bpvm_stdlib::gameplay::bridge::{self, Settings};
use bpvm_stdlib::gameplay::public::Actor;

/// Blocks of lines, by the names of what they describe.
struct Writer<'a> {
    registry: &'a Registry,
    blocks: BTreeMap<String, Vec<String>>,
    types: Vec<&'a Type>,
}

pub fn describe(runtime: &mut Runtime, wire: &Wire) -> Result<String> {
    let registry = wire.registry();
    let mut writer = Writer { registry, blocks: BTreeMap::new(), types: Vec::new() };
    for class in registry.class_ids().filter(|class| registry.can_replicate(*class)) {
        let handle = registry.class_handle(class);
        let defaults = runtime.default_object(handle)?;
        let is_actor = runtime.try_cast::<Actor>(defaults).is_some();
        let members = writer.members(class);
        if members.is_empty() && !(is_actor && Settings::class_replicates(runtime, handle)) {
            continue;
        }
        let name = &registry[class].info.name;
        let parents: Vec<_> = registry
            .lineage(class)
            .skip(1)
            .map(|parent| registry[parent].info.name.as_str())
            .collect();
        let mut lines = vec![format!("class {name} : {}", parents.join(" : "))];
        lines.extend(members);
        for component in bridge::declared_components(runtime, defaults)? {
            lines.push(format!("a component {} in {name}", runtime.class_of(component)?.name()));
        }
        writer.blocks.insert(name.to_string(), lines);
    }
    writer.add_types();
    Ok(writer.blocks.into_values().flatten().collect::<Vec<_>>().join("\n"))
}

impl<'a> Writer<'a> {
    fn typed(&mut self, field: &'a Field) -> String {
        self.types.push(&field.ty);
        format!("{}: {}", field.info.name, self.registry.type_name(&field.ty))
    }

    /// Those that a class itself declares.
    fn members(&mut self, class: ClassId) -> Vec<String> {
        let registry = self.registry;
        let name = &registry[class].info.name;
        let mut lines = Vec::new();
        for field in registry[class]
            .properties()
            .map(|id| &registry[id].field)
            .filter(|it| it.flags.contains(PropertyFlags::REPLICATED))
        {
            let audiences = [
                (PropertyFlags::TO_OWNER, " to Owner"),
                (PropertyFlags::TO_OTHERS, " to Others"),
                (PropertyFlags::TO_INITIAL, " to Initial"),
            ];
            let audience: String = audiences
                .iter()
                .filter(|(flag, _)| field.flags.contains(*flag))
                .map(|(_, words)| *words)
                .collect();
            let precision =
                field.precision().map(|step| format!(" with precision {step}")).unwrap_or_default();
            lines.push(format!("var {name}.{}{audience}{precision}", self.typed(field)));
        }
        for event in registry[class].functions().map(|id| &registry[id]).filter(|it| it.is_remote())
        {
            if event.overrides.iter().all(|original| !registry[*original].is_remote()) {
                let marks = [
                    (FunctionFlags::SERVER, "@Server "),
                    (FunctionFlags::CLIENT, "@Client "),
                    (FunctionFlags::MULTICAST, "@Multicast "),
                    (FunctionFlags::UNRELIABLE, "@Unreliable "),
                ];
                let marks: String = marks
                    .iter()
                    .filter(|(flag, _)| event.flags.contains(*flag))
                    .map(|(_, word)| *word)
                    .collect();
                let parameters: Vec<_> = event.parameters.iter().map(|it| self.typed(it)).collect();
                lines.push(format!(
                    "{marks}event {name}.{}({})",
                    event.info.name,
                    parameters.join(", ")
                ));
            }
        }
        lines
    }

    /// Describes the structs and enums that have been mentioned, and those that they mention.
    fn add_types(&mut self) {
        let registry = self.registry;
        let mut seen = foldhash::HashSet::default();
        while let Some(ty) = self.types.pop() {
            let name = registry.type_name(ty).to_string();
            let lines = match ty {
                Type::Struct(id) if seen.insert(*id) => registry[*id]
                    .fields
                    .iter()
                    .map(|field| format!("field {name}.{}", self.typed(field)))
                    .collect(),
                Type::Enum(id) => registry[*id]
                    .entries
                    .iter()
                    .map(|(entry, (_, number))| format!("entry {name}.{entry} = {number}"))
                    .collect(),
                _ => {
                    self.types.extend(registry.parts_of(ty, &mut seen));
                    continue;
                }
            };
            // After the classes, where a difference is easier to understand.
            self.blocks.insert(format!("~{name}{}", matches!(ty, Type::Enum(_))), lines);
        }
    }
}

/// Names the first difference between two manifests, which are called by the given words.
pub fn first_difference(
    manifests: [&str; 2],
    [first_name, second_name]: [&str; 2],
) -> Option<String> {
    let [mut first_lines, mut second_lines] = manifests.map(str::lines);
    let mut pairs = std::iter::from_fn(|| {
        Some([first_lines.next(), second_lines.next()]).filter(|pair| *pair != [None, None])
    });
    let [first, second] = pairs.find(|[first, second]| first != second)?;
    let lacks =
        |manifest: &str, line: &&str| !manifest.lines().collect::<BTreeSet<_>>().contains(line);
    let shown = |line: &str| {
        line.chars().filter(|letter| !letter.is_control()).take(300).collect::<String>()
    };
    Some(
        match (
            first.filter(|line| lacks(manifests[1], line)),
            second.filter(|line| lacks(manifests[0], line)),
        ) {
            (Some(line), None) => format!("only {first_name} has `{}`", shown(line)),
            (None, Some(line)) => format!("only {second_name} has `{}`", shown(line)),
            _ => format!(
                "{first_name} has `{}` where {second_name} has `{}`",
                shown(first.unwrap_or_default()),
                shown(second.unwrap_or_default())
            ),
        },
    )
}
