//! The programs as a bar chart: each runner's speed, with LuaJIT's as 1.

use crate::results::Results;
use crate::runners::Runner;

const BARS: [(Runner, &str); 5] = [
    (Runner::Rust, "#9aa3ad"),
    (Runner::Auto, "#1467c8"),
    (Runner::LuauNative, "#d9730d"),
    (Runner::Interp, "#8dbdf2"),
    (Runner::Luau, "#f3c08c"),
];
/// Where a speed of 1 is, and how far a doubling goes.
const AXIS: f64 = 430.0;
const DOUBLING: f64 = 62.0;
const TOP: usize = 64;
const BAR: usize = 8;
const GROUP: usize = (BARS.len() + 1) * BAR;

fn text(x: f64, y: usize, anchor: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{y}' text-anchor='{anchor}'>{}</text>\n", words.replace('`', ""))
}

pub fn svg(tables: &[Results]) -> String {
    let rows: Vec<_> = tables.iter().flat_map(|it| &it.table.rows).collect();
    let bottom = TOP + rows.len() * GROUP;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 720 {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 28
    );
    svg += &text(360.0, 20, "middle", "Speed, with LuaJIT's as 1. Further right is faster.");
    for (power, label) in (-4..).zip(["1/16", "1/8", "1/4", "1/2", "LuaJIT", "2", "4", "8", "16"]) {
        let x = AXIS + f64::from(power) * DOUBLING;
        let colour = if power == 0 { "#333" } else { "#ddd" };
        svg += &format!("<path d='M{x} {}V{bottom}' stroke='{colour}'/>\n", TOP - BAR);
        svg += &text(x, bottom + 18, "middle", label);
    }
    for (group, row) in rows.iter().enumerate() {
        svg += &text(8.0, TOP + group * GROUP + GROUP / 2, "start", row.title);
    }
    for (place, (runner, colour)) in BARS.into_iter().enumerate() {
        let legend = 90.0 + place as f64 * 120.0;
        svg += &format!("<rect x='{legend}' y='33' width='12' height='12' fill='{colour}'/>\n");
        svg += &text(legend + 17.0, 44, "start", runner.title());
        for (title, speed) in tables.iter().flat_map(|it| it.speed_ups(runner, Runner::Luajit)) {
            let Some(group) = rows.iter().position(|row| row.title == title) else { continue };
            let y = TOP + group * GROUP + place * BAR;
            let length = speed.log2() * DOUBLING;
            svg += &format!(
                "<path d='M{AXIS} {y}h{length:.1}v{}H{AXIS}z' fill='{colour}'/>\n",
                BAR - 1
            );
        }
    }
    svg + "</svg>\n"
}
