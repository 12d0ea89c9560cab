//! What programs are made of. A line is a result and a pattern. The result is a type, or `do` for
//! a statement; after it, `await` or `loop` says where the pattern may stand. Between backticks go:
//!
//! | | |
//! |---|---|
//! | `int`, `any` | an expression of that type, or of some type |
//! | `=int` | a place that can be changed |
//! | `+int` | a new variable, for the next block |
//! | `^int` | the same, which can be changed |
//! | `>int` | an expression that sees the new variables |
//! | `!int` | the same as the body of a lambda, which takes them as its parameters |
//! | `~int` | a function that gives back its argument |
//! | `small`, `index` | a small number; one that is usually a valid index |
//! | `many` | a number of passes that may be enough for a loop's fast copy |
//! | `it` | the last new variable |
//! | `block`, `loop`, `deferred`, `lambda` | statements in braces |

use std::sync::LazyLock;

use crate::types::{ARRAYS, MAPS, SETS, TYPES};

/// Operators, which the compiler folds. A divisor is never a constant zero, which it would refuse.
pub const FOLDED: &str = r#"
    int: (`int` + `int`)
    int: (`int` - `int`)
    int: (`int` * `int`)
    int: (`int` / (`int` | 1))
    int: (`int` % (`int` | 1))
    int: (`int` & `int`)
    int: (`int` | `int`)
    int: (`int` ^ `int`)
    int: (`int` << `int`)
    int: (`int` >> `int`)
    int: (-`int`)
    int: (~`int`)
    int: (`bool` ? `int` : `int`)
    int: (`mood` as int)
    float: (`float` + `float`)
    float: (`float` - `float`)
    float: (`float` * `float`)
    float: (`float` / `float`)
    float: (`float` % `float`)
    float: (`float` * `int`)
    float: (`int` - `float`)
    float: (-`float`)
    float: (`int` as float)
    bool: (`int` < `int`)
    bool: (`int` <= `int`)
    bool: (`int` > `int`)
    bool: (`int` >= `int`)
    bool: (`int` != `int`)
    bool: (`float` < `float`)
    bool: (`float` <= `float`)
    bool: (`float` > `float`)
    bool: (`float` >= `int`)
    bool: (`float` == `float`)
    bool: (`text` < `text`)
    bool: (`text` == `text`)
    bool: (`bool` && `bool`)
    bool: (`bool` || `bool`)
    bool: (!`bool`)
    text: (`text` + `text`)
    vector: (`vector` + `vector`)
    vector: (`vector` - `vector`)
    vector: (`vector` * `float`)
    vector: (`vector` / `float`)
    vector: (-`vector`)"#;

const GENERAL: &str = r#"
    int: (`int` / `~int`(`int`))
    int: (`int` % 7)
    int: (`int` / 2)
    int: Abs(`int`)
    int: Sign(`int`)
    int: Min(`int`, `int`)
    int: Clamp(`int`, `int`, `int`)
    int: Floor(`float`)
    int: Ceil(`float`)
    int: Round(`float`)
    int: Trunc(`float`)
    int: RandomInt(0, 9)
    int: `text`.Len()
    int: `text`.Find(`text`)
    int: `node`.Rate(`int`)
    int: `rated`.Rate(`small`)
    int: `node`.Piece.Size
    int: `class`.Defaults.Level
    int: `action`(`int`)
    int: CallBack(`action`, `small`)
    int: Grow(ref `=ints`, `int`)
    int await: (await `node`.Walk(`small`))
    int await: (await `node`.OnPing)
    float: Sqrt(`float`)
    float: Abs(`float`)
    float: Sign(`float`)
    float: Min(`float`, `float`)
    float: Max(`float`, `int`)
    float: Sin(`float`)
    float: Blend(`int`, `float`, `bool`)
    float: `vector`.Length()
    float: `vector`.Dot(`vector`)
    float: `vector`.Distance(`vector`)
    float: Vector2(`float`, 1).Cross(Vector2(2, `float`).Normalized())
    vector: `vector`.Cross(`vector`)
    vector: `vector`.Normalized()
    vector: `vector`.Lerp(`vector`, `float`)
    bool: IsValid(`node`)
    bool: (`node` is Leaf)
    bool: (`node` == none)
    bool: `task`.IsRunning()
    bool: `node`.OnPing.IsBound()
    bool: ParseInt(`text`, out `=int`)
    text: "<{`any`}>"
    text: "{`int`}:{`text`}"
    text: "{`float`:.2}"
    text: `text`.ToUpper()
    text: `text`.Substring(0, `small`)
    text: Join(`texts`, `text`)
    texts: `text`.Split(",")
    name: ToName(`text`)
    node: `~node`(`node` as Leaf)
    node: (`rated` as Node)
    node: (new Node(Level: `int`, Next: `node`))
    node: `weak`.Get()
    class: `node`.GetClass()
    task: (start `node`.Walk(`small`))
    task: (start `node`.Ping(`small`))
    do: Print(`any`);
    do: `=int` += `int`;
    do: `=int` *= `int`;
    do: `=int` >>= `small`;
    do: `=float` -= `float`;
    do: `=text` += `text`;
    do: `=vector` *= `float`;
    do: if `bool` `block`
    do: if `bool` `block` else `block`
    do: if `bool` `block` else if `bool` `block`
    do: if let `+node` = `node` `block`
    do: while let `+node` = `~node`(RandomInt(0, 2) > 0 ? `node` : none) `loop`
    do: while RandomInt(0, 3) > 0 && `bool` `loop`
    do: for `+int` in 0..`small` `loop`
    do: for `+int` in `small`..=3 `loop`
    do: for `+int` in MaxInt - 1..=MaxInt `loop`
    do: switch `mood` { case Mood.Calm, Mood.Wild `block` case Mood.Angry `block` }
    do: switch `int` { case 0, 7 `block` default `block` }
    do: switch `text` { case "a" `block` }
    do: defer `deferred`
    do: Assert(`bool` || `bool` || `bool`);
    do: `node`.Destroy();
    do: `node`.Ping(`small`);
    do: `node`.OnPing.Bind(`node`.Ping);
    do: `node`.OnPing.Bind(Note.With(`text`));
    do: `node`.OnPing.Unbind(`node`.Ping);
    do: `node`.OnPing.Broadcast(`small`);
    do: `task`.Cancel();
    do: `=ints`.Sort();
    do: `=ints`.SortBy(IsAfter);
    do: SetTimer(`node`.Ping.With(`small`), 0.3, `bool`);
    do: spawn Runner(Friend: `node`);
    do: CollectGarbage();
    do loop: if `bool` { break; }
    do loop: if `bool` { continue; }
    do await: await NextFrame();
    do await: await Delay(0.3);
    do await: await `task`;
    do await: select { case let `+int` = await Nap(`small`) `block` case await Delay(0.3) `block` }
    do await: select { case await Nap(2) `block` case let `+int` = await (new Leaf()).Walk(`small`) `block` }"#;

/// What the compiler lowers to plainer code: lambdas, optionals, patterns and the like.
const LOWERED: &str = r#"
    action: `~action`(`+int` => `!int`)
    action: `~action`(Steps[`index`])
    plan: `~plan`(`+int` => await Nap(1) + `!int`)
    int await: (await `plan`(`small`))
    task: (start `plan`(`small`))
    int: (`maybe` ?? `int`)
    int: (`maybe` ?? `maybe` ?? `int`)
    int: `pair`.Total()
    int: `=pair`.Bump(`int`)
    int: `order`.Cost()
    int: `ints`.Filter(`+int` => `!bool`).Sum(`+int` => `!int`)
    int: `ints`.Sum(`action`)
    bool: `nodes`.Filter(`+node` => `!bool`).Map(`+node` => `!int`).Any(`+int` => `!bool`)
    bool: (`maybe` == none)
    bool: (`maybe` == 3)
    bool: (`order` == Order.Rest)
    bool: (`order` == `order`)
    bool: (`mood` < `mood`)
    bool: (`node` is Kind)
    maybe: (`bool` ? `int` : none)
    maybe: `~maybe`(`node`?.Next?.Level)
    maybe: `~maybe`(`node`?.Rate(`int`))
    maybe: `~maybe`(`spare`?.Items[`index`])
    maybe: `text`.ToInt()
    maybe: `prices`.Find(`text`)
    maybe: `ints`.MaxBy(`+int` => `!float`)
    spare: `pairs`.FindBy(`+pair` => `!bool`)
    spare: `bags`.Find(`small`)
    pair: (`spare` ?? Pair.Of(`int`))
    node: `~node`(`node` ?? `node`)
    mood: (`int` as Mood ?? `mood`)
    cell: (`cell` * `cell` - `cell`)
    cell: (`cell` / `~int`(`int`))
    vector: (`vector` * `vector`)
    nodes: `~nodes`(Leaves(`small`))
    text: "{`int`:04}|{`float`:>7.1}|{`any`:<9}"
    do: `node`?.Ping(`small`);
    do: `node`?.Level += `int`;
    do: `node`.OnPing.Bind(`+int` => `lambda`);
    do: SetTimer(() => `lambda`, 0.3);
    do: if let `+int` = `maybe`, `>bool`, let `+pair` = `spare` `block` else `block`
    do: if let Chase(`+node`, `+int`) = `order` `block`
    do: while RandomInt(0, 2) > 0, let `+int` = `maybe` `loop`
    do: switch `order` { case Rest `block` case Chase(`+node`, _) `block` case Say(`+text`) `block` }
    do: try `block` catch `block`
    do: try `block` catch Trouble { Print(Trouble); }
    do: for `+int` in `small`..=5 by `small` `loop`
    do: for `+int` in MinInt + 3..MinInt by -2 `loop`
    do: for `+mood` in Mood `loop`"#;

/// What the JIT's optimiser changes: counted loops, repeated uses of one place, long switches and vectors.
const OPTIMISED: &str = r#"
    do: for `+int` in `small`..`many` { `=ints`[`it`] += `>int`; }
    do: for `+int` in `small`..=`many` { `=int` += `ints`[`it` + `small`] * `ints`[`it`]; }
    do: for `+int` in 0..`many` { `=ints`[`it`] = `it`; }
    do: for `+int` in 0..`many` { `=int` ^= `it` * 31 + `>int`; }
    do: for `+int` in 0..`many` { `=int` += `>int` / (`it` - `small`) + (`it` - `many`) % (`it` + 1); }
    do: for `+int` in 0..`many` { `=node`.Level += `node`.Level + `it`; }
    do: for `+int` in 0..`many` { if `it` < `>int` { `=int` += 1; } }
    do: for `+int` in 0..`many` { if `>bool` { `=ints` = `ints`; } `=ints`[`it` % 3] += 1; }
    do: for `+int` in 0..`many` { `=prices`["{`it`}"] = `it`; `=prices`.Remove("{`it` - `small`}"); }
    do: for `+int` in `small`..`many` by `small` + 1 `loop`
    int: Stride(`ints`, `small`, `many`, `small`)
    int: Neighbours(`ints`, `small` - 2)
    do: Print(Row(`many` + 24).Find(`small` + 60));
    do: for `+int` in 0..`many` { `=numbers`.Add(`it`); `=numbers`.Remove(`it` - 1); } for `+int` in `numbers` { Print(`it`); }
    int: Longest(`int`, `int`)
    do: Print(Overwritten(`node`, `text`));
    do: Print(Min(`~int`(`small`), 2) + Max(`~int`(`int`), 7));
    do: `=bags`[`index`].Count += 1; `=bags`[`index`].Count *= 3;
    do: `=node`.Place += `node`.Place * `float`; Print(`node`.Place);
    do: for `+int` in -1..9 { switch `it` { case 0 { Print(`>int`); } case 1, 2 { Print(1); } case 4, 5, 7 { Print(2); } } }
    do: switch `name` { case "a" `block` case "b", "c", "STRASSE", "e" { Print(1); } }
    do: switch `text` { case "a" `block` case "b", "c", "d", "e", "f", "g", "h", "12", "A" { Print(1); } }
    do: if IsSmall(`int`) `block` else `block`"#;

/// For every type `T`.
const EACH_TYPE: &str = "
    T: (`bool` ? `T` : `T`)
    do: `=T` = `T`;";

/// For every container `C`.
const EACH_CONTAINER: &str = "
    int: `C`.Len()
    bool: `C`.Contains(`K`)
    bool: (`C` == `C`)
    bool: `=C`.Remove(`K`)";

const EACH_ARRAY: &str = "
    K: `=C`.Pop()
    K: `C`.Last()
    int: `C`.Find(`K`)
    bool: `C`.IsValidIndex(`int`)
    do: `=C`.Add(`K`);
    do: `=C`.Swap(`index`, `index`);
    do: `=C`.Insert(`index`, `K`);
    do: `=C`.RemoveAtSwap(`index`);
    do: `=C`.Append(`C`);
    do: `=C`.Resize(`small`, `K`);
    do: `=C`.Clear();
    C: `C`.Filter(`+K` => `!bool`)
    C: `C`.Slice(`index`, `small`)
    C: `C`.Reversed()
    K: `C`.First()
    ints: `C`.Map(`+K` => `!int`)
    int: `C`.Count(`+K` => `!bool`)
    int: `=C`.RemoveAll(`+K` => `!bool`)
    bool: `C`.All(`+K` => `!bool`)
    maybe: `C`.IndexBy(`+K` => `!bool`)
    text: `C`.Join(`text`)
    do: `=C`.SortByKey(`+K` => `!int`);
    do: for ref `^K` in `=C` `loop`
    do: for `+int`, `+K` in `C` `loop`";

const EACH_MAP: &str = "
    V: `C`.Get(`K`, `V`)
    do: `=C`[`K`] = `V`;
    do: for `+K`, `+V` in `C` `loop`";

const EACH_SET: &str = "
    bool: `=C`.Add(`K`)
    C: `C`.Union(`C`)
    C: `C`.Difference(`C`)
    C: `C`.Filter(`+K` => `!bool`)
    do: for `+K` in `C` `loop`";

#[derive(Clone)]
pub struct Rule {
    pub result: String,
    /// `await`, `loop`, or nothing.
    pub needs: String,
    pub pattern: String,
    /// Whether it is one of many alike, for different types.
    pub is_generic: bool,
}

/// The rules in some lines, with these types for their capital letters.
pub fn rules(lines: &str, types: &[(&str, &str)]) -> Vec<Rule> {
    let rule = |line: &str| {
        let (head, pattern) = line.trim().split_once(": ")?;
        let (result, needs) = head.split_once(' ').unwrap_or((head, ""));
        let result = types.iter().find(|it| it.0 == result).map_or(result, |it| it.1);
        let fill = |text: String, (letter, ty): &(&str, &str)| {
            ["`", "=", "+", "^"].iter().fold(text, |text, mark| {
                text.replace(&format!("{mark}{letter}`"), &format!("{mark}{ty}`"))
            })
        };
        let pattern = types.iter().fold(pattern.to_owned(), fill);
        Some(Rule {
            result: result.to_owned(),
            needs: needs.to_owned(),
            pattern,
            is_generic: !types.is_empty(),
        })
    };
    lines.lines().filter_map(rule).collect()
}

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let mut all = [
        rules(FOLDED, &[]),
        rules(GENERAL, &[]),
        rules(LOWERED, &[]),
        rules(OPTIMISED, &[]),
        rules(OPTIMISED, &[]),
    ]
    .concat();
    all.extend(TYPES.iter().flat_map(|ty| rules(EACH_TYPE, &[("T", ty.name)])));
    let keyed = |lines, list: &[(&'static str, &'static str)]| {
        list.iter().map(move |(container, key)| (lines, *container, *key, "")).collect::<Vec<_>>()
    };
    let maps = MAPS.map(|(container, key, value)| (EACH_MAP, container, key, value));
    for (lines, container, key, value) in
        [keyed(EACH_ARRAY, &ARRAYS), keyed(EACH_SET, &SETS), maps.into()].concat()
    {
        let types = [("C", container), ("K", key), ("V", value)];
        all.extend([rules(EACH_CONTAINER, &types), rules(lines, &types)].concat());
    }
    all
});
