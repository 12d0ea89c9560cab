//! The interpreter's own form of an instruction. Jumps are relative, in ops; offsets are bytes.

use crate::bytecode::{Condition, FloatOperation, IntOperation, Register, UnaryOperation};
use crate::host::HostScalar;
use crate::image::{CallSite, Linked};
use crate::types::Slot;

/// An op that cannot finish, because of a fault or a shared array, changes nothing and has its
/// instruction run again as `Shared`.
#[derive(Clone, Copy)]
pub(crate) enum Op {
    /// Anything without a form of its own.
    Shared,

    Set {
        result: Register,
        bits: Slot,
    },
    SetCounted {
        result: Register,
        bits: Slot,
    },
    Copy {
        result: Register,
        source: Register,
    },
    CopyCounted {
        result: Register,
        source: Register,
    },
    Move {
        result: Register,
        source: Register,
    },

    Add {
        result: Register,
        left: Register,
        right: Register,
    },
    Subtract {
        result: Register,
        left: Register,
        right: Register,
    },
    Multiply {
        result: Register,
        left: Register,
        right: Register,
    },
    Int {
        operation: IntOperation,
        result: Register,
        left: Register,
        right: Register,
    },
    AddConstant {
        result: Register,
        left: Register,
        right: i64,
    },
    MultiplyConstant {
        result: Register,
        left: Register,
        right: i64,
    },
    IntConstant {
        operation: IntOperation,
        result: Register,
        left: Register,
        right: i64,
    },
    AddFloat {
        result: Register,
        left: Register,
        right: Register,
    },
    SubtractFloat {
        result: Register,
        left: Register,
        right: Register,
    },
    MultiplyFloat {
        result: Register,
        left: Register,
        right: Register,
    },
    DivideFloat {
        result: Register,
        left: Register,
        right: Register,
    },
    Float {
        operation: FloatOperation,
        result: Register,
        left: Register,
        right: Register,
    },
    AddFloatConstant {
        result: Register,
        left: Register,
        right: f64,
    },
    MultiplyFloatConstant {
        result: Register,
        left: Register,
        right: f64,
    },
    FloatConstant {
        operation: FloatOperation,
        result: Register,
        left: Register,
        right: f64,
    },
    ToFloat {
        result: Register,
        source: Register,
    },
    Unary {
        operation: UnaryOperation,
        result: Register,
        source: Register,
    },
    Test {
        expected: bool,
        result: Register,
        condition: Linked<Condition>,
    },

    Jump {
        jump: i32,
    },
    IfSet {
        expected: bool,
        source: Register,
        jump: i32,
    },
    IfSame {
        expected: bool,
        left: Register,
        right: Register,
        jump: i32,
    },
    IfLess {
        expected: bool,
        left: Register,
        right: Register,
        jump: i32,
    },
    IfSameConstant {
        expected: bool,
        left: Register,
        right: i64,
        jump: i32,
    },
    IfLessConstant {
        expected: bool,
        left: Register,
        right: i64,
        jump: i32,
    },
    IfLessFloat {
        expected: bool,
        left: Register,
        right: Register,
        jump: i32,
    },
    IfLessFloatConstant {
        expected: bool,
        left: Register,
        right: f64,
        jump: i32,
    },
    IfGreaterFloatConstant {
        expected: bool,
        left: Register,
        right: f64,
        jump: i32,
    },
    If {
        expected: bool,
        condition: Linked<Condition>,
        jump: i32,
    },
    Loop {
        jump: i32,
    },
    Next {
        counter: Register,
        last: Register,
        jump: i32,
    },

    /// The callee's frame begins `frame_slots` after this one's start.
    Call {
        frame_slots: u32,
        site: Linked<CallSite>,
    },
    Invoke {
        delegate: Register,
        frame_slots: u32,
        site: Linked<CallSite>,
    },
    /// From a function with no counts to release and no `ref` parameters.
    Return,
    /// As `Return`, with a result of one slot that is not counted.
    ReturnPlain {
        value: Register,
    },
    ReturnAny {
        value: Register,
    },

    GetField {
        result: Register,
        object: Register,
        offset: i32,
    },
    GetCountedField {
        result: Register,
        object: Register,
        offset: i32,
    },
    GetHostField {
        scalar: HostScalar,
        result: Register,
        object: Register,
        offset: i32,
    },
    SetField {
        object: Register,
        value: Register,
        offset: i32,
    },
    SetObjectField {
        object: Register,
        value: Register,
        offset: i32,
    },
    SetHostField {
        scalar: HostScalar,
        object: Register,
        value: Register,
        offset: i32,
    },
    GetElement {
        result: Register,
        array: Register,
        index: Register,
        stride: u32,
        offset: i32,
    },
    GetPacked {
        result: Register,
        array: Register,
        index: Register,
    },
    SetElement {
        array: Register,
        index: Register,
        value: Register,
        stride: u32,
        offset: i32,
    },
    SetPacked {
        array: Register,
        index: Register,
        value: Register,
    },
    Length {
        result: Register,
        source: Register,
    },
}

const _: () = assert!(size_of::<Op>() <= 16);
