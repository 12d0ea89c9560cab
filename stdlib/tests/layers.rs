//! The folders of the gameplay framework import only those before them, but for a few named cases.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// `objects`, `role` and `world` are single files that every folder uses.
const ORDER: [&str; 9] =
    ["objects", "role", "world", "time", "actors", "players", "levels", "saves", "network"];

const EXCEPTIONS: [(&str, &str); 3] = [
    // `BindAction` is a method of every actor, and its bindings are one of their properties.
    ("actors/actor.rs", "players"),
    // An actor remembers the sublevel that it ends with.
    ("actors/actor.rs", "levels"),
    // A snapshot stores the schedule's actions as one enum, and a `MoveTo` is one of them.
    ("time/schedule.rs", "players"),
];

#[test]
fn no_folder_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/gameplay");
    let mut upward = BTreeSet::new();
    for (rank, folder) in ORDER.iter().enumerate().skip(3) {
        for entry in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
            let file = format!("{folder}/{}", entry.file_name().display());
            let code = fs::read_to_string(entry.path()).unwrap();
            for rest in code.replace("super::super::", "gameplay::").split("gameplay::").skip(1) {
                let name = rest.split([':', ';']).next().unwrap();
                if !ORDER[..=rank].contains(&name) {
                    upward.insert((file.clone(), name.to_owned()));
                }
            }
        }
    }
    assert_eq!(upward, BTreeSet::from(EXCEPTIONS.map(|(file, name)| (file.into(), name.into()))));
}
