//! Writes a well-typed program from a seed, one statement to a line.

use std::collections::BTreeSet;

use bpvm::Random;

use crate::grammar::{FOLDED, RULES, Rule, rules};
use crate::natives::GADGET_FIELDS;
use crate::types::{TYPES, Type, type_named};

/// The events of `Node` that the host calls.
pub const SCENES: [&str; 2] = ["First", "Second"];

const DECLARATIONS: &str = "\
enum Mood { Calm, Angry = 5, Wild }
struct Pair { var Count = 1; var Label: string; var Items = [6, 7, 8];
    pure function Total() -> int { return Count + Items.Sum(); }
    ref function Bump(N: int) -> int { Items.Add(N); Count += 1; return 6 / N; }
    static function Of(N: int) -> Pair { return Pair(N); }
}
enum Order { Rest, Chase(Prey: Node, Speed: int), Say(Words: string);
    function Cost() -> int { if let Chase(Prey, Speed) = self { return Prey.Level + Speed; } return 0; }
}
struct Tag { var Word: name; var Feeling: Mood; }
struct Link { var Target: Node; var Weight: float; }
struct Axes { var A: Vector; var B: Vector; var C: Vector; var D = Vector(1, 2, 3); }
struct Rig { var Label: string; var Head: Axes; var Body: Axes; var Tail: Axes; var Count = 2; var Owner: Node; }
interface Rated { function Rate(N: int) -> int; }
blueprint Part { var Size = 2; }
";

/// Each is added to a program that holds its first text.
const HELPERS: [(&str, &str); 14] = [
    (
        "Row(",
        "function Row(N: int) -> Array<int> { var All: Array<int>; for I in 0..N { All.Add(I * 7 % 5 + I / 33 * 60); } return All; }",
    ),
    (
        "Stride(",
        "function Stride(All: Array<int>, First: int, Last: int, Step: int) -> int { var Sum = 0; var At = First; while At <= Last { Sum = Sum * 3 + All[At]; At += Step + 1; } return Sum; }",
    ),
    (
        "Neighbours(",
        "function Neighbours(All: Array<int>, By: int) -> int { var Sum = 0; for I in 0..All.Len() { Sum += All[I] + (By > 0 ? All[I + 1] : By < -1 ? All[I - 1] : 0); } return Sum; }",
    ),
    (
        "Longest(",
        "function Longest(A: int, B: int) -> int { var Most = A; if Most < B { Most = B - 1; } return Most; }",
    ),
    (
        "Overwritten(",
        "function Overwritten(A: Node, New: string) -> string { let B = A.Next ?? A; A.Title = New + \"!\"; let Old = A.Title; B.Title = New + \"?\"; let Other = New + \".\"; return Old + Other; }",
    ),
    (
        "IsSmall(",
        "function IsSmall(N: int) -> bool { if N < 0 { return false; } if N == 2 { return true; } return N < 60; }",
    ),
    ("Steps[", "const Steps: Array<function(int) -> int> = [Double, N => N - 1, Double.With(4)];"),
    (" is Kind", "const Kind: Class<Node> = Leaf;"),
    (
        "Leaves(",
        "function Leaves(N: int) -> Array<Leaf> { return [new Leaf(), none, new Leaf()].Slice(0, N); }",
    ),
    ("Double", "function Double(N: int) -> int { return N * 2; }"),
    ("IsAfter", "function IsAfter(A: int, B: int) -> bool { return A > B; }"),
    ("Note.", "function Note(Who: string, N: int) { Print(\"{Who} {N}\"); }"),
    (
        "Nap",
        "latent function Nap(N: int) -> int { defer { Print(N); } for _Frame in 0..N { await NextFrame(); } return N; }",
    ),
    (
        "Runner(",
        "blueprint Runner : Actor { var Friend: Node; override event Tick(DeltaSeconds: float) { Location.X += 1.0; if Location.X > 1.0 { Destroy(); } Friend.Ping(1); } }",
    ),
];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: &'static Type,
    can_change: bool,
}

/// What the code that is being written may do.
#[derive(Clone, Copy, Default)]
struct Context {
    can_wait: bool,
    is_in_loop: bool,
    /// With the function's result, if it has one.
    can_return: Option<Option<&'static Type>>,
    indentation: usize,
}

#[derive(Default)]
struct Generator {
    random: Random,
    /// The few types that this program's variables have, so that they meet each other.
    favourites: Vec<&'static Type>,
    fields: Vec<Variable>,
    scope: Vec<Variable>,
    for_next_block: Vec<Variable>,
    context: Context,
    /// Calls of the functions written so far.
    calls: Vec<Rule>,
    identities: BTreeSet<&'static str>,
    names: usize,
    statements_left: u64,
}

/// In a child class, a bare `self` would give a literal around it a narrower type.
const SELF: &str = "Same_node(self)";

pub fn generate(seed: u64) -> String {
    let identities = ["node"].into();
    Generator { random: Random::new(seed), identities, ..Generator::default() }.program()
}

fn variable(name: &str, ty: &str, can_change: bool) -> Variable {
    Variable { name: name.to_owned(), ty: type_named(ty), can_change }
}

/// Every way from a value to a part of it of the wanted type.
fn paths(from: String, ty: &Type, wanted: &str, found: &mut Vec<String>) {
    for (way, part) in ty.parts {
        paths(format!("{from}{way}"), type_named(part), wanted, found);
    }
    found.extend((ty.name == wanted).then_some(from));
}

impl Generator {
    fn one_in(&mut self, count: u64) -> bool {
        self.random.up_to(count - 1) == 0
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.random.up_to(items.len().checked_sub(1)? as u64) as usize)
    }

    fn some_type(&mut self) -> &'static Type {
        let favourites = self.favourites.clone();
        self.pick(&favourites).expect("a program has types")
    }

    fn fresh(&mut self, ty: &'static Type, can_change: bool) -> Variable {
        self.names += 1;
        Variable { name: format!("V{}", self.names), ty, can_change }
    }

    fn program(&mut self) -> String {
        self.favourites = ["int", "int", "float", "node"].map(type_named).into();
        for _ in 0..4 {
            let ty = self.pick(TYPES);
            self.favourites.extend(ty);
        }
        let parent = if self.one_in(3) { "Gadget, " } else { "" };
        let mut members = String::new();
        self.fields = vec![variable("Level", "int", true), variable("Next", "node", true)];
        for _ in 0..3 {
            let ty = self.some_type();
            let field = self.fresh(ty, true);
            self.fields.push(field);
        }
        for Variable { name, ty, .. } in &self.fields {
            members += &format!("    var {name}: {};\n", ty.spelling);
        }
        let mut filling = String::new();
        for Variable { name, ty, .. } in self.fields.clone().into_iter().skip(1) {
            filling += &format!("        {name} = {};\n", self.literal(ty));
        }
        if !parent.is_empty() {
            self.fields.extend(GADGET_FIELDS.map(|(name, ty)| variable(name, ty, true)));
            self.calls.extend(rules("int: `node`.Turn(`int`)", &[]));
        }
        let functions = self.global_function("Early") + &self.global_function("Late");

        let mut method = |header: &str, result: Option<&str>, can_wait, size| {
            self.scope = self.fields.clone();
            self.scope.push(variable(SELF, "node", false));
            self.scope.extend(header.contains("N: int").then(|| variable("N", "int", false)));
            format!("    {header} {}\n", self.body(result.map(type_named), can_wait, size, 1))
        };
        members += &method("override function Rate(N: int) -> int", Some("int"), false, 1);
        members += &method("latent function Walk(N: int) -> int", Some("int"), true, 2);
        members += &method("event Ping(N: int)", None, true, 2);
        for it in &SCENES {
            members += &method(&format!("event {it}()"), None, true, 6);
        }
        let leaf = method("override function Rate(N: int) -> int", Some("int"), false, 1);
        let leaf = leaf.replacen("return ", "return super.Rate(N) + ", 1);
        let shown: String = self.fields.iter().map(|it| format!("{{{}}} ", it.name)).collect();
        // With a component, an object is made the slow way.
        let piece =
            if self.one_in(2) { "component Piece: Part(Size: 3)" } else { "var Piece: Part" };
        let members = members.replace("event First() {\n", &format!("event First() {{\n{filling}"));
        let mut source = format!(
            "{DECLARATIONS}{functions}blueprint Node : {parent}Rated {{\n    {piece};\n    \
             var Place = Vector(1, 2, 3);\n    var Title: string;\n    dispatcher OnPing(N: int);\n{members}    event Show() {{ Print(\"{shown}\"); }}\n}}\n\
             blueprint Leaf : Node {{\n    default Level = 4;\n{leaf}}}\n"
        );
        for (mark, helper) in HELPERS {
            if source.contains(mark) {
                source += &format!("{helper}\n");
            }
        }
        if self.one_in(4) {
            source.insert_str(0, "module Game;\n");
        }
        for Type { name, spelling, .. } in self.identities.iter().map(|name| type_named(name)) {
            source +=
                &format!("function Same_{name}(X: {spelling}) -> {spelling} {{ return X; }}\n");
        }
        source
    }

    /// A function with any signature, which what is written after it may call.
    fn global_function(&mut self, name: &str) -> String {
        let mut parameters = Vec::new();
        let mut arguments = Vec::new();
        self.scope.clear();
        for position in 0..self.random.up_to(4) {
            let passing = if position == 0 {
                ["", "", "ref ", "out "][self.random.up_to(3) as usize]
            } else {
                ""
            };
            let ty = self.some_type();
            let parameter = self.fresh(ty, !passing.is_empty());
            parameters.push(format!("{passing}{}: {}", parameter.name, ty.spelling));
            arguments.push(format!(
                "{passing}`{}{}`",
                if passing.is_empty() { "" } else { "=" },
                ty.name
            ));
            self.scope.push(parameter);
        }
        let result = self.some_type();
        let call = format!("{name}({})", arguments.join(", "));
        let body = self.body(Some(result), false, 3, 0);
        for _ in 0..4 {
            self.calls.extend(rules(&format!("{}: {call}\ndo: Print({call});", result.name), &[]));
        }
        format!("function {name}({}) -> {} {body}\n", parameters.join(", "), result.spelling)
    }

    fn body(
        &mut self,
        result: Option<&'static Type>,
        can_wait: bool,
        size: u64,
        indentation: usize,
    ) -> String {
        self.context =
            Context { can_wait, is_in_loop: false, can_return: Some(result), indentation };
        self.statements_left = size + self.random.up_to(size);
        self.block(u64::MAX, result)
    }

    /// At its end it prints its variables, and returns a `result`.
    fn block(&mut self, most: u64, result: Option<&'static Type>) -> String {
        let outside = self.scope.len();
        let mut lines = Vec::new();
        self.scope.append(&mut self.for_next_block);
        self.context.indentation += 1;
        while (lines.len() as u64) < most && self.statements_left > 0 {
            self.statements_left -= 1;
            lines.push(self.statement());
        }
        let shown: String =
            self.scope[outside..].iter().map(|it| format!("{{{}}} ", it.name)).collect();
        lines.extend((!shown.is_empty()).then(|| format!("Print(\"{shown}\");")));
        lines.extend(result.map(|ty| format!("return {};", self.expression(ty.name, 2))));
        self.context.indentation -= 1;
        self.scope.truncate(outside);
        let margin = "    ".repeat(self.context.indentation);
        let lines: String = lines.iter().map(|line| format!("{margin}    {line}\n")).collect();
        format!("{{\n{lines}{margin}}}")
    }

    fn statement(&mut self) -> String {
        match (self.random.up_to(23), self.context.can_return) {
            (0..6, _) => {}
            (6, Some(result)) => {
                let value =
                    result.map_or(String::new(), |ty| format!(" {}", self.expression(ty.name, 1)));
                return format!("if {} {{ return{value}; }}", self.expression("bool", 2));
            }
            (7, _) => return self.folded(),
            _ if let Some(statement) = self.apply_rule("do", 2) => return statement,
            _ => {}
        }
        let ty = self.some_type();
        let value = self.expression(ty.name, 2);
        let can_change = !self.one_in(4);
        let new = self.fresh(ty, can_change);
        self.scope.push(new.clone());
        format!(
            "{} {}: {} = {value};",
            if can_change { "var" } else { "let" },
            new.name,
            ty.spelling
        )
    }

    /// A constant expression, beside the same one with nothing that can be folded.
    fn folded(&mut self) -> String {
        let ty = self.pick(&["int", "float", "bool", "text", "vector"]).expect("there are some");
        let [early, late] = self.constant(ty, 3, &rules(FOLDED, &[]));
        format!("Folded(\"{{{early}}}\", \"{{{late}}}\");")
    }

    fn constant(&mut self, ty: &str, depth: u32, operators: &[Rule]) -> [String; 2] {
        let fitting: Vec<_> =
            operators.iter().filter(|rule| rule.result == ty && depth > 0).collect();
        let Some(rule) = self.pick(&fitting).filter(|_| depth == 3 || !self.one_in(3)) else {
            let plain: Vec<_> =
                type_named(ty).literals.iter().filter(|it| !it.contains('`')).collect();
            let literal = self.pick(&plain).expect("each of these types has one");
            return [literal.to_string(), format!("{}({literal})", self.identity(ty))];
        };
        let mut both = [String::new(), String::new()];
        for (position, piece) in rule.pattern.split('`').enumerate() {
            let texts = if position % 2 == 0 {
                [piece; 2].map(str::to_owned)
            } else {
                self.constant(piece, depth - 1, operators)
            };
            for (all, text) in both.iter_mut().zip(texts) {
                *all += &text;
            }
        }
        both
    }

    fn identity(&mut self, ty: &str) -> String {
        self.identities.insert(type_named(ty).name);
        format!("Same_{ty}")
    }

    /// The patterns for the variables, fields and parts of them that are of this type.
    fn places(&self, ty: &str, must_change: bool) -> Vec<String> {
        let mut found = Vec::new();
        for variable in &self.scope {
            if variable.can_change || !must_change {
                paths(variable.name.clone(), variable.ty, ty, &mut found);
            }
            for field in
                self.fields.iter().filter(|_| variable.ty.name == "node" && variable.name != SELF)
            {
                paths(format!("{}.{}", variable.name, field.name), field.ty, ty, &mut found);
            }
        }
        // Another object's field is more often a fault.
        let direct: Vec<_> = found.iter().filter(|it| !it.starts_with("Next.")).cloned().collect();
        [found, direct.clone(), direct].concat()
    }

    fn literal(&mut self, ty: &Type) -> String {
        let pattern = self.pick(ty.literals).expect("every type has one");
        self.fill(pattern, 0)
    }

    fn expression(&mut self, ty: &str, depth: u32) -> String {
        if depth > 0
            && !self.one_in(3)
            && let Some(text) = self.apply_rule(ty, depth - 1)
        {
            return text;
        }
        let places = self.places(ty, false);
        match self.pick(&places) {
            Some(place) if !self.one_in(4) => self.fill(place, 0),
            _ => self.literal(type_named(ty)),
        }
    }

    fn apply_rule(&mut self, result: &str, depth: u32) -> Option<String> {
        let calls = self.calls.clone();
        let fitting: Vec<_> =
            RULES.iter().chain(&calls).filter(|rule| rule.result == result).collect();
        for _ in 0..30 {
            let rule = self.pick(&fitting)?;
            let is_allowed = match rule.needs.as_str() {
                "await" => self.context.can_wait,
                "loop" => self.context.is_in_loop,
                _ => true,
            };
            let holes = || rule.pattern.split('`').skip(1).step_by(2);
            let has_places = holes()
                .filter_map(|it| it.strip_prefix('='))
                .all(|ty| !self.places(ty, true).is_empty());
            let is_favoured = || {
                holes().all(|it| {
                    !TYPES.iter().any(|ty| ty.name == it)
                        || !self.places(it, false).is_empty()
                        || it == "bool"
                })
            };
            if is_allowed && has_places && (!rule.is_generic || is_favoured() || self.one_in(8)) {
                return Some(self.fill(&rule.pattern, depth));
            }
        }
        None
    }

    fn fill(&mut self, pattern: &str, depth: u32) -> String {
        let mut text = String::new();
        let mut declared = Vec::new();
        for (position, piece) in pattern.split('`').enumerate() {
            text += &match (piece, piece.split_at_checked(1)) {
                _ if position % 2 == 0 => piece.to_owned(),
                ("any", _) => {
                    let ty = self.some_type();
                    self.expression(ty.name, depth)
                }
                ("index", _) if self.one_in(6) => format!("{} & 3", self.expression("int", 0)),
                ("index", _) => self.random.up_to(2).to_string(),
                ("many", _) => self.random.up_to(24).to_string(),
                ("it", _) => declared
                    .last()
                    .map(|it: &Variable| it.name.clone())
                    .expect("the pattern has made one"),
                ("small", _) => self.random.up_to(3).to_string(),
                ("block" | "loop" | "deferred", _) => {
                    self.for_next_block = std::mem::take(&mut declared);
                    self.inner_block(piece)
                }
                (_, Some(("~", ty))) => self.identity(ty),
                ("lambda", _) => self
                    .in_lambda(&std::mem::take(&mut declared), true, |it| it.inner_block("block")),
                (_, Some(("!", ty))) => {
                    self.in_lambda(&std::mem::take(&mut declared), false, |it| {
                        it.expression(ty, depth)
                    })
                }
                (_, Some((">", ty))) => {
                    let outside = self.scope.len();
                    self.scope.extend_from_slice(&declared);
                    let text = self.expression(ty, depth);
                    self.scope.truncate(outside);
                    text
                }
                (_, Some((sign @ ("+" | "^"), ty))) => {
                    declared.push(self.fresh(type_named(ty), sign == "^"));
                    format!("V{}", self.names)
                }
                (_, Some(("=", ty))) => {
                    let places = self.places(ty, true);
                    let place = self.pick(&places).expect("the rule was chosen for its places");
                    self.fill(place, 0)
                }
                _ => self.expression(piece, depth),
            };
        }
        text
    }

    /// A lambda can change properties, but no local.
    fn in_lambda(
        &mut self,
        parameters: &[Variable],
        can_wait: bool,
        write: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let outer_scope = self.scope.clone();
        let outer = self.context;
        for variable in &mut self.scope {
            variable.can_change &= self.fields.iter().any(|field| field.name == variable.name);
        }
        self.scope.extend_from_slice(parameters);
        self.context = Context { can_wait, is_in_loop: false, can_return: Some(None), ..outer };
        let text = write(self);
        self.scope = outer_scope;
        self.context = outer;
        text
    }

    fn inner_block(&mut self, sort: &str) -> String {
        let outer = self.context;
        match sort {
            "loop" => self.context.is_in_loop = true,
            "deferred" => {
                self.context = Context { indentation: outer.indentation, ..Context::default() }
            }
            _ => {}
        }
        self.statements_left += u64::from(outer.indentation < 4);
        let most = 1 + self.random.up_to(3);
        let text = self.block(most, None);
        self.context = outer;
        text
    }
}
