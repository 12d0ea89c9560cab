//! The instruction set, described once.
//!
//! Each entry has the instruction's operands and, after `=>`, what it does with them. The
//! disassembler follows from the operands; the verifier, the flow analysis and the JIT's
//! calls into shared code follow from the effects.

use std::any::Any;
use std::sync::Arc;

use super::disassemble::{Listing, Show};
use super::effects::{Checked, Effects};
use super::{
    Condition, ContainerOperation, Dispatch, FloatOperation, GeometryOperation, IntOperation,
    Label, Operand, Part, Place, Register, UnaryOperation,
};
use crate::fault::FaultKind;
use crate::types::{ClassId, FunctionId, PropertyId, Type};
use crate::value::Value;

macro_rules! instructions {
    ($effects:ident; $(
        $(#[$doc:meta])* $name:ident { $($field:ident: $ty:ty),* } => $description:expr;
    )*) => {
        /// One instruction. It reads all its operands before it writes its result, and after a
        /// fault its result is as it was.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Instruction {
            $($(#[$doc])* $name { $($field: $ty),* },)*
        }

        impl Instruction {
            /// The name of each variant.
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// The variant's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => stringify!($name),)*
                }
            }

            /// The operands, for a fuzzer to change without knowing each variant.
            pub fn operands_mut(&mut self) -> Vec<&mut dyn Any> {
                match self {
                    $(Self::$name { $($field),* } => vec![$($field),*],)*
                }
            }

            pub(super) fn show_operands(&self, listing: &Listing<'_>) -> Vec<String> {
                match self {
                    $(Self::$name { $($field),* } => vec![$($field.show(listing)),*],)*
                }
            }

            #[allow(unused_variables, reason = "some operands have no effects")]
            pub(super) fn describe(&self, $effects: &mut Effects<'_>) -> Checked {
                match self {
                    $(Self::$name { $($field),* } => $description,)*
                }
            }
        }
    };
}

instructions! { it;
    /// Loads a constant of the register's type.
    Constant { result: Register, value: Arc<Value> } => {
        it.constant(value, it.type_of(*result)?)?;
        it.write(*result, it.type_of(*result)?)
    };
    /// Makes a register zero: `false`, 0, `none` or empty. This is how a count is released.
    Clear { result: Register } => it.write(*result, it.type_of(*result)?);
    /// Copies one register.
    Copy { result: Register, source: Register } => {
        it.read(*source, it.type_of(*source)?)?;
        it.write(*result, it.type_of(*source)?)
    };
    /// Integer arithmetic. Faults on a division by zero.
    Int { operation: IntOperation, result: Register, left: Register, right: Operand<i64> } => {
        it.numbers(*left, right, &Type::Int)?;
        it.write(*result, &Type::Int)
    };
    /// Float arithmetic.
    Float { operation: FloatOperation, result: Register, left: Register, right: Operand<f64> } => {
        it.numbers(*left, right, &Type::Float)?;
        it.write(*result, &Type::Float)
    };
    /// An operation on one scalar.
    Unary { operation: UnaryOperation, result: Register, source: Register } => {
        it.read(*source, &operation.types().0)?;
        it.write(*result, &operation.types().1)
    };
    /// An operation on vectors of two or three floats. One that needs only one is given it twice.
    Geometry {
        operation: GeometryOperation, width: u32, result: Register, left: Register, right: Register
    } => {
        it.require(matches!(width, 2 | 3), "a vector has two or three components")?;
        for axis in 0..*width as usize {
            it.read(left.plus(axis), &Type::Float)?;
            it.read(right.plus(axis), &Type::Float)?;
        }
        for axis in 0..operation.result_width(*width as usize) {
            it.write(result.plus(axis), &Type::Float)?;
        }
        Ok(())
    };
    /// Whether the condition comes out as expected.
    Test { result: Register, condition: Condition, expected: bool } => {
        it.condition(condition)?;
        it.write(*result, &Type::Bool)
    };
    /// Whether two values of any type have the same content.
    Equal { result: Register, left: Register, right: Register, ty: Type } => {
        it.read(*left, ty)?;
        it.read(*right, ty)?;
        it.write(*result, &Type::Bool)
    };
    /// -1, 0 or 1, as the left string sorts before, with or after the right.
    Order { result: Register, left: Register, right: Register } => {
        it.read(*left, &Type::String)?;
        it.read(*right, &Type::String)?;
        it.write(*result, &Type::Int)
    };

    /// Jumps forward.
    Jump { target: Label } => {
        it.jump(*target)?;
        it.stop()
    };
    /// Jumps forward if the condition comes out as expected.
    Branch { condition: Condition, expected: bool, target: Label } => {
        it.condition(condition)?;
        it.jump(*target)
    };
    /// Counts a step and jumps back. Only this and `Next` go back, so steps bound every loop.
    Loop { target: Label } => {
        it.jump_back(*target)?;
        it.stop()
    };
    /// While the counter is below `last`: counts a step, adds one, and jumps back.
    Next { counter: Register, last: Register, target: Label } => {
        it.read(*last, &Type::Int)?;
        it.update(*counter, &Type::Int)?;
        it.jump_back(*target)
    };
    /// Counts steps for a long stretch of code, which would otherwise cost as little as a short one.
    Pay { steps: u32 } => Ok(());
    /// Counts a step and calls. The object, if there is one, is the first argument.
    Call {
        function: FunctionId, dispatch: Dispatch, arguments: Box<[Register]>,
        result: Option<Register>
    } => it.call(*function, *dispatch, arguments, *result);
    /// Counts a step and calls a delegate.
    Invoke { delegate: Register, arguments: Box<[Register]>, result: Option<Register> } => {
        let signature = it.delegate(*delegate)?;
        it.arguments(arguments, signature.parameters.iter())?;
        it.result(*result, signature.result.as_ref())
    };
    /// Leaves the function.
    Return { value: Option<Register> } => it.leave(*value);
    /// Raises a fault.
    Fail { kind: FaultKind, message: Register } => {
        it.read(*message, &Type::String)?;
        it.stop()
    };
    /// Gives the fault that a handler holds to the host's fault handler, and goes on.
    Report {} => Ok(());
    /// Raises again the fault that a handler holds.
    Rethrow {} => it.stop();
    /// Takes the fault that a handler holds, and goes on. A cancellation is raised again.
    Catch { kind: Register, message: Register } => {
        it.write(*kind, &Type::Name)?;
        it.write(*message, &Type::String)
    };

    /// Reads a place.
    Load { result: Register, place: Place } => {
        let ty = it.place(place, false)?;
        it.write(*result, ty)
    };
    /// Writes a place, first copying any shared container on the way.
    Store { place: Place, value: Register } => {
        let ty = it.place(place, true)?;
        it.read(*value, ty)
    };
    /// How many elements the array, map or set at a place has.
    Length { result: Register, place: Place } => {
        let ty = it.place(place, false)?;
        it.require(matches!(ty, Type::Array(_) | Type::Map(_) | Type::Set(_)), "no container")?;
        it.write(*result, &Type::Int)
    };
    /// Works on the container at a place.
    Container {
        operation: ContainerOperation, place: Place, arguments: Box<[Register]>,
        result: Option<Register>
    } => it.container(*operation, place, arguments, *result);
    /// Makes an array or a set from elements, or a map from keys and values in turn.
    Collect { result: Register, items: Box<[Register]> } => it.collect(*result, items);
    /// Joins text and printed values into a string or a name.
    Format { result: Register, parts: Box<[Part]> } => it.format(*result, parts);

    /// Creates an object with its class's defaults and components. It does not run `Construct`.
    New { result: Register, class: Register } => {
        let class = it.class_value(*class)?;
        it.write(*result, &Type::Object(class))
    };
    /// Stands for a `New` whose object lives in registers. It takes that object's number, and gives the class's default object.
    SkipNew { result: Register, class: Register } => {
        let class = it.class_value(*class)?;
        it.write(*result, &Type::Object(class))
    };
    /// Runs `Construct` on an object's components and then on the object, between the native
    /// events that go before and after. The creator is the object whose code made it.
    Construct { object: Register, creator: Option<Register> } => {
        if let Some(creator) = creator {
            it.read(*creator, &Type::OBJECT)?;
        }
        it.read(*object, &Type::OBJECT)
    };
    /// A class's default object.
    Defaults { result: Register, class: Register } => {
        let class = it.class_value(*class)?;
        it.write(*result, &Type::Object(class))
    };
    /// The object or class value if `Condition::Is` holds, and otherwise `none`.
    Cast { result: Register, source: Register, class: ClassId } => {
        let is_class = it.instance_or_class(*source, *class)?;
        it.write(*result, &if is_class { Type::Class(*class) } else { Type::Object(*class) })
    };
    /// As `Condition::Is`, with a class value. Nothing is of a class that is `none`.
    IsOfClass { result: Register, source: Register, class: Register } => {
        it.instance_or_class(*source, ClassId::OBJECT)?;
        it.class_value(*class)?;
        it.write(*result, &Type::Bool)
    };
    /// An object, or an array of objects or classes, typed as a narrower class. Faults if one is not.
    Narrow { result: Register, source: Register, class: ClassId } => {
        it.narrow(*result, *source, *class)
    };
    /// A weak reference to an object.
    Weaken { result: Register, source: Register } => {
        let Type::Object(class) = it.operand(*source)? else { return it.refuse("no object") };
        it.write(*result, &Type::Weak(*class))
    };
    /// The object behind a weak reference, or `none`.
    Strengthen { result: Register, source: Register } => {
        let Type::Weak(class) = it.operand(*source)? else { return it.refuse("not weak") };
        it.write(*result, &Type::Object(*class))
    };
    /// A delegate to a function, on an object if the function has one.
    Delegate {
        result: Register, function: FunctionId, dispatch: Dispatch, object: Option<Register>
    } => it.new_delegate(*result, *function, *dispatch, *object);
    /// A delegate with leading arguments fixed.
    With { result: Register, delegate: Register, arguments: Box<[Register]> } => {
        let signature = it.delegate(*delegate)?;
        let rest = signature.without_first(arguments.len()).ok_or("too many arguments")?;
        it.arguments(arguments, signature.parameters[..arguments.len()].iter())?;
        it.write(*result, &rest)
    };

    // A wait is started by a latent `Call`, `Join`, `Listen`, `Orphan` or `CloseSelect`. The very
    // next of these that runs is the one that takes it: `Suspend`, `AddArm` or `Started`.

    /// Begins a function that waits. Gives its heap frame and the number of the wait to go on
    /// from, counting its `Suspend`s from 1; on a fresh call both are 0.
    Resume { task: Register, wait: Register } => it.resume(*task, *wait);
    /// Gives the arm that has finished if the wait is over already, or raises its fault. Otherwise
    /// it saves the inputs and these registers and gives -1, and the function returns.
    Suspend { result: Register, task: Register, saved: Box<[Register]> } => {
        it.suspend(*task, saved)?;
        it.write(*result, &Type::Int)
    };
    /// Takes the saved registers back. Then it gives the arm that has finished, or raises the
    /// wait's fault; a cancellation unwinds as a fault does.
    Restore { result: Register, task: Register, saved: Box<[Register]> } => {
        it.read(*task, &Type::Int)?;
        for saved in saved {
            it.update(*saved, it.type_of(*saved)?)?;
        }
        it.write(*result, &Type::Int)
    };
    /// Takes a finished wait's result, unless its call gave that as it returned.
    Take { result: Register, ty: Type } => it.update(*result, ty);
    /// Says that the `Return` that follows ends a function that could have waited.
    Finish {} => Ok(());
    /// The task of the call of this function that has just returned.
    Started {
        result: Register, function: FunctionId, dispatch: Dispatch, object: Option<Register>
    } => {
        it.named_callee(*function, *dispatch, *object)?;
        it.write(*result, &Type::Int)
    };
    /// Comes after a call of a latent delegate, whose function may be of any sort. It gives the task
    /// if there is a register for that. Otherwise it leaves a wait only if the function is latent.
    Invoked { delegate: Register, task: Option<Register> } => {
        it.delegate(*delegate)?;
        it.result(*task, task.and(Some(&Type::Int)))
    };
    /// Starts to wait for a task.
    Join { task: Register } => it.read(*task, &Type::Int);
    /// Starts to wait for a dispatcher.
    Listen { object: Register, dispatcher: PropertyId } => it.dispatcher(*object, *dispatcher);
    /// Stands for a latent call on an object that has been destroyed.
    Orphan { object: Register, function: FunctionId } => {
        it.named_callee(*function, Dispatch::Virtual, Some(*object)).map(drop)
    };
    /// Begins a `select`.
    OpenSelect {} => Ok(());
    /// Adds an arm to the innermost open `select`, and says whether any has finished.
    AddArm { result: Register, arm: u32 } => it.write(*result, &Type::Bool);
    /// Starts to wait for the innermost open `select`.
    CloseSelect {} => Ok(());
    /// Cancels the arms of the innermost open `select`.
    AbandonSelect {} => Ok(());
}

impl Instruction {
    /// The instruction's jump target, for the compiler to fill in.
    pub fn target_mut(&mut self) -> Option<&mut Label> {
        match self {
            Self::Jump { target }
            | Self::Branch { target, .. }
            | Self::Loop { target }
            | Self::Next { target, .. } => Some(target),
            _ => None,
        }
    }
}
