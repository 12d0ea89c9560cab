//! `bp fmt`, as a user runs it. The style itself is tested in `tests/formatting`.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

const UNTIDY: &str = "const  A=\"é😀\" ;";
const TIDY: &str = "const A = \"é😀\";\n";

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    }
    folder
}

/// The status, the output and the errors.
fn format(folder: &TempDir, arguments: &str, input: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bp"));
    command.current_dir(folder).arg("fmt").args(arguments.split(' '));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let ran = child.wait_with_output().unwrap();
    let text = |it| String::from_utf8(it).unwrap();
    (ran.status.code().unwrap(), text(ran.stdout), text(ran.stderr))
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn a_folder_s_visible_scripts_are_formatted() {
    let names = ["a.bp", "deep/b.BP", ".hidden.bp", "notes.txt"];
    let folder = folder_with(&names.map(|name| (name, UNTIDY.as_bytes())));
    assert_eq!(format(&folder, ".", ""), (0, String::new(), String::new()));
    assert_eq!(names.map(|name| read(&folder, name)), [TIDY, TIDY, UNTIDY, UNTIDY]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), names.len());
}

#[test]
fn check_lists_what_is_not_formatted_and_changes_nothing() {
    let folder = folder_with(&[("a.bp", UNTIDY.as_bytes()), ("b.bp", TIDY.as_bytes())]);
    assert_eq!(format(&folder, "--check a.bp b.bp", ""), (1, "a.bp\n".to_owned(), String::new()));
    assert_eq!(format(&folder, "--check b.bp", "").0, 0);
    assert_eq!(read(&folder, "a.bp"), UNTIDY);
}

#[test]
fn bad_files_are_left_untouched_and_the_rest_are_formatted() {
    let broken = b"event  E() { F( }";
    let latin = b"const  A=\"\xE9\";";
    let folder = folder_with(&[("a.bp", broken), ("b.bp", latin), ("c.bp", UNTIDY.as_bytes())]);
    let (status, _, errors) = format(&folder, "a.bp b.bp missing.bp c.bp", "");
    assert_eq!((status, read(&folder, "c.bp").as_str()), (2, TIDY));
    for words in ["a.bp:1:17", "cannot format a.bp", "cannot read b.bp", "cannot read missing.bp"] {
        assert!(errors.contains(words), "`{words}` is not in: {errors}");
    }
    assert_eq!(fs::read(folder.path().join("a.bp")).unwrap(), broken);
    assert_eq!(fs::read(folder.path().join("b.bp")).unwrap(), latin);
}

#[test]
fn utf16_stays_utf16() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode = |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect();
        let [untidy, tidy]: [Vec<u8>; 2] = [UNTIDY, TIDY].map(encode);
        let folder = folder_with(&[("a.bp", &untidy)]);
        assert_eq!(format(&folder, "a.bp", "").0, 0);
        assert_eq!(fs::read(folder.path().join("a.bp")).unwrap(), tidy);
    }
}

#[test]
fn a_dash_formats_standard_input() {
    let folder = folder_with(&[]);
    assert_eq!(format(&folder, "-", UNTIDY), (0, TIDY.to_owned(), String::new()));
    assert_eq!(format(&folder, "-", TIDY).1, TIDY);
    let (status, output, _) = format(&folder, "-", "const");
    assert_eq!((status, output.as_str()), (2, ""));
}

#[cfg(unix)]
#[test]
fn a_file_is_replaced_whole_and_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    let folder = folder_with(&[("a.bp", UNTIDY.as_bytes()), ("locked.bp", UNTIDY.as_bytes())]);
    let [file, link, locked] = ["a.bp", "link.bp", "locked.bp"].map(|it| folder.path().join(it));
    symlink(&file, &link).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o444)).unwrap();
    let reader = fs::File::open(&file).unwrap();

    assert_eq!(format(&folder, "link.bp", "").0, 0);
    assert_eq!(std::io::read_to_string(reader).unwrap(), UNTIDY);
    let written = file.metadata().unwrap();
    assert_eq!((read(&folder, "a.bp").as_str(), written.mode() & 0o777), (TIDY, 0o640));
    assert!(link.is_symlink());

    assert_eq!(format(&folder, "a.bp", "").0, 0);
    assert_eq!(file.metadata().unwrap().ino(), written.ino(), "a tidy file is not written");
    assert!(format(&folder, "locked.bp", "").2.contains("read-only"));
}
