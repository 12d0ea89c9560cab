//! The types that programs use. In the text here, `` `int` `` stands for an expression of a type,
//! and `` `~int` `` for the name of a function that gives back such a value.

pub struct Type {
    pub name: &'static str,
    pub spelling: &'static str,
    /// Values that need no variable.
    pub literals: &'static [&'static str],
    /// The ways to its parts, and their types.
    pub parts: &'static [(&'static str, &'static str)],
}

macro_rules! types {
    ($($name:ident $spelling:literal $literals:tt $parts:tt)*) => {
        pub const TYPES: &[Type] = &[$(Type {
            name: stringify!($name), spelling: $spelling, literals: &$literals, parts: &$parts,
        }),*];
    };
}

types! {
    int "int" [
        "0", "1", "2", "3", "7", "(-1)", "(-5)", "63", "64", "1000", "2147483647", "2147483648",
        "(-2147483649)", "MaxInt", "MinInt", "0xFFFF_FFFF_FFFF_FFFE", "9007199254740993"
    ] []
    float "float" [
        "0.0", "(-0.0)", "1.0", "0.5", "(-2.5)", "3.5", "0.1", "0.49999999999999994", "1e300", "1e-300",
        "9.3e18", "Pi", "Infinity", "(0.0 / 0.0)"
    ] []
    bool "bool" ["true", "false"] []
    text "string" ["\"\"", "\"a\"", "\"A\"", "\"12\"", "\" é,ß \"", "\"a text of more than sixteen bytes\"",
        "\"a text that is so long that comparing it, or looking it up, costs steps\""] []
    name "name" ["ToName(\"a\")", "ToName(\"A\")", "ToName(\"Straße\")", "ToName(\"\")"] []
    mood "Mood" ["Mood.Calm", "Mood.Angry", "Mood.Wild"] []
    vector "Vector" ["Vector(1, 2, 2)", "Vector()", "Vector(`float`, Z: `float`)"] [(".X", "float"), (".Z", "float")]
    pair "Pair" ["Pair(Items: [4, 5])", "Pair(`int`, `text`, `ints`)"]
        [(".Count", "int"), (".Label", "text"), (".Items", "ints")]
    tag "Tag" ["Tag()", "Tag(`name`, `mood`)"] [(".Word", "name"), (".Feeling", "mood")]
    link "Link" ["Link(`node`, `float`)"] [(".Target", "node"), (".Weight", "float")]
    rig "Rig" ["Rig()", "Rig(`text`, Body: Axes(B: `vector`), Count: `int`, Owner: `node`)", "`~rig`(Rig(Tail: Axes(`vector`)))"]
        [(".Label", "text"), (".Head.A", "vector"), (".Tail.D", "vector"), (".Count", "int"), (".Owner", "node")]
    node "Node" ["(new Node())", "(new Node())", "`~node`(new Leaf())", "`~node`(new Leaf())", "`~node`(none)"] []
    rated "Rated" ["`~rated`(`node`)"] []
    weak "Weak<Node>" ["`~weak`(`node`)"] []
    class "Class<Node>" ["`~class`(Node)", "`~class`(Leaf)"] []
    action "function(int) -> int" ["`~action`(Double)", "`~action`(`node`.Rate)", "`~action`(Double.With(`int`))"] []
    maybe "int?" ["`~maybe`(none)", "`~maybe`(`int`)"] []
    spare "Pair?" ["`~spare`(none)", "`~spare`(`pair`)"] []
    order "Order" ["Order.Rest", "Order.Chase(`node`, `int`)", "Order.Say(`text`)"] []
    cell "IntVector2" ["IntVector2(2, -3)", "IntVector2(`int`, 1)"] [(".X", "int")]
    plan "latent function(int) -> int" ["`~plan`(Nap.With(1))", "`~plan`(`node`.Walk)", "`~plan`(`action`)"] []
    task "Task" ["(start Nap(`small`))"] []
    ints "Array<int>" ["[3, 1, 2]", "[`int`, `int`, `int`]", "`~ints`([])", "Row(`many`)", "Row(25)", "Row(40)"] [("[`index`]", "int")]
    floats "Array<float>" ["[`float`, 2.0, `float`]"] [("[`index`]", "float")]
    bools "Array<bool>" ["[true, `bool`, false]"] [("[`index`]", "bool")]
    texts "Array<string>" ["[`text`, \"b\", `text`]"] [("[`index`]", "text")]
    pairs "Array<Pair>" ["[`pair`, Pair(), `pair`]"] [("[`index`]", "pair")]
    nodes "Array<Node>" ["[`node`, `node`, new Node()]"] [("[`index`]", "node")]
    grid "Array<Array<int>>" ["[`ints`, [0, 9, 8], `ints`]"] [("[`index`]", "ints")]
    maybes "Array<int?>" ["[`maybe`, none, 4]"] [("[`index`]", "maybe")]
    orders "Array<Order>" ["[`order`, Order.Rest, `order`]"] [("[`index`]", "order")]
    prices "Map<string, int>" ["[\"a\": `int`, \"\": 2]"] [("[\"a\"]", "int"), ("[`text`]", "int")]
    bags "Map<int, Pair>" ["[0: `pair`, 1: Pair(), 2: Pair(9)]"] [("[`index`]", "pair")]
    owners "Map<name, Node>" ["[ToName(\"a\"): `node`]"] [("[\"A\"]", "node")]
    marks "Map<Tag, float>" ["[Tag(): `float`]"] [("[Tag()]", "float"), ("[`tag`]", "float")]
    numbers "Set<int>" ["`~numbers`([1, `int`])"] []
    crowd "Set<Node>" ["`~crowd`([`node`])"] []
}

/// Each with its element.
pub const ARRAYS: [(&str, &str); 9] = [
    ("maybes", "maybe"),
    ("orders", "order"),
    ("ints", "int"),
    ("floats", "float"),
    ("bools", "bool"),
    ("texts", "text"),
    ("pairs", "pair"),
    ("nodes", "node"),
    ("grid", "ints"),
];

/// Each with its key and its value.
pub const MAPS: [(&str, &str, &str); 4] = [
    ("prices", "text", "int"),
    ("bags", "int", "pair"),
    ("owners", "name", "node"),
    ("marks", "tag", "float"),
];

pub const SETS: [(&str, &str); 2] = [("numbers", "int"), ("crowd", "node")];

pub fn type_named(name: &str) -> &'static Type {
    TYPES.iter().find(|ty| ty.name == name).unwrap_or_else(|| panic!("there is no type `{name}`"))
}
