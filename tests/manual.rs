//! The manual is read from the package too, so each of its links has to lead to something in there.

use std::fs;
use std::path::{Path, PathBuf};

use bpvm::Gameplay;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap()
}

/// The lines that are not in a block of code.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).flat_map(str::lines).map(str::to_owned).collect()
}

fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
}

fn is_packaged(file: &Path) -> bool {
    let folder = file.parent().unwrap();
    let name = file.file_name().unwrap().to_str().unwrap();
    folder == root().join("docs")
        || folder == root().join("examples") && name.ends_with(".rs")
        || folder == root() && (name.ends_with(".md") || name.starts_with("LICENSE"))
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let file = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let Ok(file) = file.canonicalize() else { return false };
    is_packaged(&file)
        && (wanted.is_empty()
            || prose(&file).iter().any(|line| line.starts_with('#') && anchor(line) == wanted))
}

#[test]
fn links_stay_in_the_package() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "SECURITY.md"].map(|name| root().join(name)));
    let mut links = Vec::new();
    for page in pages.filter(|path| path.extension().unwrap() == "md") {
        let text = prose(&page).join("\n");
        for rest in text.split("](").skip(1).filter(|rest| !rest.starts_with("https://")) {
            links.push((page.clone(), rest.split(')').next().unwrap().to_owned()));
        }
    }
    assert!(links.len() > 100);
    links.retain(|(page, link)| !leads_somewhere(page, link));
    assert!(links.is_empty(), "{links:#?}");
}

#[test]
fn the_readme_shows_the_script_that_it_runs() {
    let script = include_str!("../scripts/troll.bp");
    assert!(include_str!("../README.md").contains(script));
    let (sender, lines) = std::sync::mpsc::channel();
    let mut vm = bpvm::Vm::builder()
        .with_stdlib()
        .on_print(move |line| sender.send(line.to_owned()).unwrap())
        .build()
        .unwrap();
    vm.load_source("troll.bp", script).unwrap();
    vm.start_main().unwrap();
    for _ in 0..10 {
        vm.tick(0.5).unwrap();
    }
    assert_eq!(lines.try_iter().last().as_deref(), Some("Troll_0 has 0 left"));
}
