//! Checking only an edited body gives what checking everything gives.

use bpvm_compiler::analysis::{Analysis, Place, Script};

/// All that an editor would show for one script, and all mistakes.
fn shown(
    analysis: &Analysis,
    script: usize,
    length: usize,
) -> impl PartialEq + std::fmt::Debug + use<> {
    let problems: Vec<_> = analysis
        .problems()
        .iter()
        .map(|(place, problem)| (place.clone(), problem.to_string()))
        .collect();
    (
        problems,
        analysis.inferred_types(&Place { script, range: 0..length }),
        analysis.colours(script),
    )
}

fn mutated(text: &str, random: &mut impl FnMut(usize) -> usize) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let statements: Vec<_> = (0..lines.len())
        .filter(|it| lines[*it].starts_with("    ") && lines[*it].ends_with(';'))
        .collect();
    let Some(&line) = statements.get(random(statements.len().max(1))) else {
        return text.to_owned();
    };
    match random(4) {
        0 => drop(lines.remove(line)),
        1 => lines.insert(line, lines[statements[random(statements.len())]].clone()),
        2 => lines[line] += " let Spare = [1].Map((It) => It > 0 ? none : \"é\");",
        _ => lines[line] = lines[line].replacen('e', "ee", 1),
    }
    lines.join("\n") + "\n"
}

#[test]
fn after_random_edits() {
    let vm = bpvm::Vm::builder().with_stdlib().build().unwrap();
    let base = bpvm::__tooling::definitions(&vm);
    let mut state = 20_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % below
    };
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let corpus = bpvm::read_scripts([root.join("tests/scripts")]).unwrap();
    let mut programs: Vec<_> = corpus.chunks(1).step_by(4).map(|it| (it.to_vec(), 4)).collect();
    programs.push((bpvm::read_scripts([root.join("scripts/arena")]).unwrap(), 30));
    let mut incremental = 0;
    for (sources, edits) in programs {
        let mut scripts: Vec<_> =
            sources.iter().map(|it| Script::new(it.name(), it.text())).collect();
        let mut analysis = Analysis::new(base, scripts.clone());
        analysis.problems();
        for _ in 0..edits {
            let number = random(scripts.len());
            let text = mutated(scripts[number].text(), &mut random);
            // A syntax error silences some mistakes in other bodies only when those are checked too.
            if bpvm_compiler::format("", &text).is_err() {
                continue;
            }
            scripts[number] = Script::new(sources[number].name(), &text);
            analysis = analysis.edited(scripts.clone());
            incremental += usize::from(analysis.is_incremental());
            assert_eq!(
                shown(&analysis, number, text.len()),
                shown(&Analysis::new(base, scripts.clone()), number, text.len()),
                "{text}"
            );
        }
    }
    assert!(incremental > 100, "{incremental}");
}

#[test]
fn while_a_line_is_typed() {
    let vm = bpvm::Vm::builder().with_stdlib().build().unwrap();
    let base = bpvm::__tooling::definitions(&vm);
    let line = "if A > 1 { Print(\"{B(A)}\"); } /* so */";
    let version = |typed: &str| {
        vec![Script::new(
            "a.bp",
            &format!(
                "module M;\nblueprint Hero {{\n function F(A: int) {{\n {typed}\n }}\n}}\nfunction B(N: int) -> int {{ return Wrong; }}\n"
            ),
        )]
    };
    let mut analysis = Analysis::new(base, version(""));
    analysis.problems();
    for end in 1..=line.len() {
        let typed = &line[..end];
        analysis = analysis.edited(version(typed));
        let is_closed = typed.matches('{').count() == typed.matches('}').count()
            && typed.contains("/*") == typed.contains("*/");
        assert_eq!(analysis.is_incremental(), is_closed, "{typed}");
        assert_eq!(
            shown(&analysis, 0, 0),
            shown(&Analysis::new(base, version(typed)), 0, 0),
            "{typed}"
        );
    }
}
