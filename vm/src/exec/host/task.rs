//! A [`Task`] on its way between Rust and scripts. A script holds only the wait's number, since all
//! of its tasks are its own VM's. The host's copy also says which VM that is.

use bpvm_model::error::Result;
use bpvm_model::from_value::FromValue;
use bpvm_model::registry::PropertyFlags;
use bpvm_model::types::Slot;
use bpvm_model::value::{TaskValue, Value};

use super::access::HostType;
use super::convert::{Footprint, Sink, Source};
use super::spec::{
    FieldSpec, InfoSpec, Item, Members, Register, Registration, RustType, StructSpec, TypeSpec,
};
use crate::api::Task;
use crate::exec::waits::WaitId;
use crate::image::Shape;

const TOOLTIP: &str = "An event or a latent call that runs beside the code that started it. The default has ended.\nIt means something only to the VM that it came from.";

// SAFETY: it is written and read as one int, which is its struct's only field, and its memory is
// never reached in any other way.
unsafe impl HostType for Task {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::of_struct(&[Footprint::SCALAR]);

    fn spec() -> TypeSpec {
        TypeSpec::Struct(RustType::of::<Self>(), || StructSpec {
            info: InfoSpec::new("Task", module_path!(), vec![("Tooltip", TOOLTIP)]),
            fields: vec![FieldSpec {
                info: InfoSpec::new("Id", module_path!(), Vec::new()),
                spec: TypeSpec::Int,
                flags: PropertyFlags::HIDDEN | PropertyFlags::TRANSIENT,
                default: Some(Ok(Value::Int(0))),
            }],
            is_vector: false,
            members: Members::default,
        })
    }

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        shape.is::<Self>()
    }

    #[inline]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        let id = self.id_in(sink.vm())?;
        Ok(sink.bits(id.0))
    }

    #[inline]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        let id = WaitId(source.bits());
        Ok(source.vm().map_or_else(Self::default, |vm| Self::of(vm, id)))
    }

    fn to_value(&self) -> Result<Value> {
        let id = ("Id".into(), Value::Int(self.id.0 as i64));
        let vm = self.vm.map(|vm| ("Vm".into(), Value::Int(vm.number().into())));
        Ok(Value::Struct([id].into_iter().chain(vm).collect()))
    }
}

// SAFETY: it has no offsets, and the macro has made the entries of its functions.
unsafe impl Register for Task {
    fn registration() -> Registration {
        Registration {
            rust_type: RustType::of::<Self>(),
            item: Item::Value(Self::spec()),
            members: Self::__bpvm_members(),
        }
    }
}

impl FromValue for Task {
    fn from_value(value: &Value) -> Result<Self> {
        let TaskValue { id, vm } = value.to()?;
        Ok(Self { id: WaitId(id), vm })
    }
}
