//! What the style is.

use crate::formatted;

#[track_caller]
fn assert_style(source: &str, expected: &str) {
    assert_eq!(formatted("style", source), expected);
}

#[test]
fn spaces_follow_each_token_s_role() {
    assert_style(
        "blueprint A:B,C{@ Meta( K:\"{ 1+1 }\" )var M:Map<int,Array<function (int)->int>>=[ ];}",
        "blueprint A : B, C { @Meta(K: \"{ 1+1 }\") var M: Map<int, Array<function(int) -> int>> = []; }\n",
    );
    assert_style(
        "event E( ){for I in - 1 ..= N{X [I] . Y>>=A<B?- 1- -2:F (K:[1:! C],ref D)>=(2>>1);}}",
        "event E() { for I in -1..=N { X[I].Y >>= A < B ? -1 - -2 : F(K: [1: !C], ref D) >= (2 >> 1); } }\n",
    );
}

#[test]
fn a_block_stays_on_one_line_or_opens_with_its_siblings() {
    assert_style(
        "event E()\n{\n\n\tif A { B(); }\n  if A { B(); }\nelse { C();\nD(); }\n\n\n\nwhile A {\n}\n\n}",
        "event E() {\n    if A { B(); }\n    if A {\n        B();\n    } else {\n        C();\n        D();\n    }\n\n    while A {}\n}\n",
    );
}

#[test]
fn a_line_breaks_only_past_120_columns() {
    let line = |length| format!("event E() {{ {}(); }}\n", "A".repeat(length));
    assert_style(&line(103), &line(103));
    assert_style(&line(104), &format!("event E() {{\n    {}();\n}}\n", "A".repeat(104)));
}

#[test]
fn long_code_breaks_at_its_loosest_operators_and_in_its_lists() {
    let long = "L".repeat(60);
    assert_style(
        &format!("event E() {{ if {long} > 1 && {long} {{ F({long}, G({long})); }} }}"),
        &format!(
            "event E() {{\n    if {long} > 1\n        && {long} {{\n        F(\n            {long},\n            G({long})\n        );\n    }}\n}}\n"
        ),
    );
}

#[test]
fn a_list_keeps_its_rows_and_plain_values_fill_lines() {
    assert_style("const A = F([\n1,0,\n0,1]);", "const A = F([\n    1, 0,\n    0, 1\n]);\n");
    assert_style("const A = [1,\n2];", "const A = [1, 2];\n");
    let row = |count| vec!["1000,"; count].join(" ");
    assert_style(
        &format!("const A = [{}];", row(30)),
        &format!("const A = [\n    {}\n    {}\n];\n", row(19), row(11)),
    );
}

#[test]
fn comments_and_attributes_keep_their_lines() {
    assert_style(
        "\n\n// top\n\nstruct S { // why\n/// doc\n@Transient\nvar A=1;// one\nvar Long=F(/* x */2 /* y */);   // two  \n// last\n}\n// end",
        "// top\n\nstruct S { // why\n    /// doc\n    @Transient\n    var A = 1;                       // one\n    var Long = F(/* x */ 2 /* y */); // two\n    // last\n}\n// end\n",
    );
}

#[test]
fn the_first_line_ending_and_a_byte_order_mark_stay() {
    assert_style("\u{FEFF}const A=1;\r\nconst B=2;\n", "\u{FEFF}const A = 1;\r\nconst B = 2;\r\n");
    assert_style("const A=1;\nconst B=2;\r\n", "const A = 1;\nconst B = 2;\n");
    assert_style(" \n", "");
}

#[test]
fn lambdas_optionals_and_modules_are_spaced() {
    assert_style(
        "module  A ;use B . C;\nevent E(X:Array<int ?>,F:latent function()->B.C ?){for ref I in 0..9 by -1{F(( A,B )=>A ?. B??C,()=>{});}}",
        "module A;\nuse B.C;\nevent E(X: Array<int?>, F: latent function() -> B.C?) { for ref I in 0..9 by -1 { F((A, B) => A?.B ?? C, () => {}); } }\n",
    );
}

#[test]
fn the_block_of_a_last_lambda_opens_without_its_list() {
    assert_style(
        "event E() { try { Bind(1, X => {\nA(); B(); }); } catch { let F = () => {\nA(); }; }\ncatch = 1; }",
        "event E() {\n    try {\n        Bind(1, X => {\n            A();\n            B();\n        });\n    } catch {\n        let F = () => {\n            A();\n        };\n    }\n    catch = 1;\n}\n",
    );
}

#[test]
fn a_long_chain_of_queries_breaks_between_them() {
    let long = "L".repeat(50);
    assert_style(
        &format!("const A = B.Filter(X => {long}).Map(X => {long}).Sum();"),
        &format!("const A = B.Filter(X => {long})\n    .Map(X => {long})\n    .Sum();\n"),
    );
}

#[test]
fn an_enums_functions_follow_its_entries_and_a_long_string_stays() {
    assert_style(
        "enum E {\nA(N:int),\nB;function F(){Print(\"\"\"\n  a\n  \"\"\");} function G(){} }",
        "enum E {\n    A(N: int),\n    B;\n    function F() { Print(\"\"\"\n  a\n  \"\"\"); }\n    function G() {}\n}\n",
    );
}

#[test]
fn a_comment_above_the_comma_after_a_lambda_stays() {
    assert_style(
        "event E() { F(() => {\nA();\n}\n/* why */ , 1); }",
        "event E() {\n    F(\n        () => {\n            A();\n        }\n            /* why */\n            ,\n        1\n    );\n}\n",
    );
}
