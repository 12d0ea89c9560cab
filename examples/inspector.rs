//! A console that lists classes, shows and edits objects, and calls their functions, written
//! with the reflection API alone.
//!
//! Run it with `cargo run --example inspector -- scripts/duel`, and type `help`.

use std::io::{self, Write};

use bpvm::{Error, ErrorKind, PropertyFlags, Result, Root, UClass, Value, Vm};

const HELP: &str = "\
classes                  list the classes
class NAME               show a class's properties and functions
new CLASS                create an object
objects [CLASS]          list the objects
show OBJECT [PATH]       show all properties, or one path such as Body.Max
set OBJECT PATH = VALUE  change a property; Default__CLASS is a class's default object
call OBJECT FUNCTION …   call a function with arguments";

struct Inspector {
    vm: Vm,
    /// Keeps what `new` has made alive.
    created: Vec<Root>,
}

fn first_word(line: &str) -> (&str, &str) {
    line.trim().split_once(' ').map_or((line.trim(), ""), |(word, rest)| (word, rest.trim()))
}

fn heading(class: &UClass) -> String {
    let above: Vec<_> = class
        .parent()
        .into_iter()
        .chain(class.interfaces())
        .map(|it| it.name().to_owned())
        .collect();
    if above.is_empty() {
        class.name().to_owned()
    } else {
        format!("{} : {}", class.name(), above.join(", "))
    }
}

fn describe(class: &UClass) -> Vec<String> {
    let note = |tooltip: Option<&str>| {
        tooltip.map(|text| format!("  // {}", text.replace('\n', " "))).unwrap_or_default()
    };
    let properties =
        class.properties().map(|it| format!("  {}: {}{}", it.name(), it.ty(), note(it.tooltip())));
    let functions = class.functions().map(|it| format!("  {it}{}", note(it.tooltip())));
    [heading(class)].into_iter().chain(properties).chain(functions).collect()
}

impl Inspector {
    fn new(paths: &[String]) -> Result<Self> {
        let mut vm = Vm::builder().with_stdlib().build()?;
        vm.load_paths(paths)?;
        Ok(Self { vm, created: Vec::new() })
    }

    /// Gives the lines of the answer.
    fn obey(&mut self, line: &str) -> Result<Vec<String>> {
        let vm = &mut self.vm;
        let (command, rest) = first_word(line);
        let (name, rest) = first_word(rest);
        Ok(match command {
            "classes" => vm.classes().map(|class| heading(&class)).collect(),
            "class" => describe(&vm.find_class(name)?),
            "new" => {
                let object = self.created.push_mut(vm.create(name)?);
                vec![vm.name_of(&*object)?]
            }
            "objects" => {
                let objects = vm.objects_of(if name.is_empty() { "Object" } else { name })?;
                objects.into_iter().map(|object| vm.name_of(object)).collect::<Result<_>>()?
            }
            "show" => {
                let object = vm.find_object(name)?;
                let all = vm
                    .class_of(object)?
                    .properties()
                    .map(|property| property.name().to_owned())
                    .collect();
                let paths: Vec<_> = if rest.is_empty() { all } else { vec![rest.to_owned()] };
                paths
                    .iter()
                    .map(|path| Ok(format!("{path} = {}", vm.export_property(object, path)?)))
                    .collect::<Result<_>>()?
            }
            "set" => {
                let (path, text) = rest
                    .split_once(" = ")
                    .ok_or(Error::new(ErrorKind::Syntax, "expected `PATH = VALUE`"))?;
                let object = vm.find_object(name)?;
                vm.import_property(object, path, text)?;
                vec![format!("{path} = {}", vm.export_property(object, path)?)]
            }
            "call" => {
                let object = vm.find_object(name)?;
                let params = vm.call_by_name(object, rest)?;
                let written = params
                    .function()
                    .parameters()
                    .filter(|it| it.flags().intersects(PropertyFlags::REF | PropertyFlags::OUT));
                let mut values: Vec<(Value, _)> =
                    params.result().zip(params.function().return_type()).into_iter().collect();
                for parameter in written {
                    values.push((params.value(parameter.name())?, parameter.ty()));
                }
                values.iter().map(|(value, ty)| vm.export_text(value, ty)).collect::<Result<_>>()?
            }
            _ => HELP.lines().map(str::to_owned).collect(),
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut inspector = Inspector::new(&std::env::args().skip(1).collect::<Vec<_>>())?;
    let prompt = || write!(io::stdout(), "> ").and_then(|()| io::stdout().flush());
    prompt()?;
    for line in io::stdin().lines() {
        match inspector.obey(&line?) {
            Ok(lines) => {
                for line in &lines {
                    println!("{line}");
                }
            }
            Err(error) => println!("error: {error}"),
        }
        prompt()?;
    }
    Ok(())
}

#[test]
fn it_inspects_the_duel() -> Result<()> {
    let mut inspector =
        Inspector::new(&[concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/duel").to_owned()])?;
    let mut obey = |line| inspector.obey(line).map(|lines| lines.join("\n"));
    assert!(obey("classes")?.contains("Knight : Fighter"));
    assert!(obey("class knight")?.contains("  Has(Trouble: Ailment) -> bool"));
    assert_eq!(obey("set Default__Rogue Body.Max = 50")?, "Body.Max = 50");
    assert_eq!(
        [obey("new Rogue")?, obey("new Knight")?, obey("objects Fighter")?],
        ["Rogue_0", "Knight_0", "Knight_0\nRogue_0"]
    );
    assert_eq!(obey("set Knight_0 Ailments[Stunned] = 2")?, "Ailments[Stunned] = 2");
    assert_eq!(
        obey("show Knight_0")?,
        "Body = Vitals_1\nTitle = the knight\nArmour = 2\nAilments = [Stunned: 2]"
    );
    assert_eq!(obey("show Rogue_0 Body.Health")?, "Body.Health = 50");
    assert_eq!(
        obey("call Rogue_0 Attack Knight_0")?,
        r#"Blow(Damage: 3, Verb: "poisons", Causes: [Poisoned: 3])"#
    );
    assert!(
        obey("show Rogue_0 Titel")
            .is_err_and(|error| error.message().contains("did you mean `Title`"))
    );
    Ok(())
}
