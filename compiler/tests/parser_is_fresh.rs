//! The committed parser is what LALRPOP makes of the grammar.

use std::fs;
use std::path::Path;

#[test]
fn parser_is_fresh() -> Result<(), Box<dyn std::error::Error>> {
    let syntax = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/syntax");
    let scratch = tempfile::tempdir()?;
    let grammar = scratch.path().join("grammar.lalrpop");
    // Git may have checked either file out with CRLF.
    let read = |path: &Path| fs::read_to_string(path).map(|text| text.replace("\r\n", "\n"));
    fs::write(&grammar, read(&syntax.join("grammar.lalrpop"))?)?;
    lalrpop::Configuration::new().emit_whitespace(false).log_quiet().process_file(&grammar)?;
    let generated = read(&scratch.path().join("grammar.rs"))?;

    if std::env::var_os("UPDATE_PARSER").is_some() {
        fs::write(syntax.join("grammar.rs"), &generated)?;
    }
    let is_fresh = read(&syntax.join("grammar.rs"))? == generated;
    assert!(is_fresh, "the parser is stale: run this test with UPDATE_PARSER=1");
    Ok(())
}
