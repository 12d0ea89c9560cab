//! Where a class has the virtual table's block for each of its interfaces.
//!
//! Unrelated classes implement an interface, so its functions cannot have fixed places in the
//! virtual table.

use super::class::FlatSlice;

/// One interface of a class.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct InterfaceBlock {
    /// The interface's number.
    pub interface: u32,
    /// Where its block begins in the virtual table.
    pub start: u32,
}

/// Each interface is at its number modulo the length, which is the least power of two that keeps
/// them apart. So a look takes constant time, and a class pays nothing for the interfaces of others.
#[repr(C)]
pub struct InterfaceBlocks(FlatSlice<InterfaceBlock>);

/// In a place that no interface takes.
const VACANT: InterfaceBlock = InterfaceBlock { interface: u32::MAX, start: 0 };

impl InterfaceBlocks {
    /// No two of the blocks may be for one interface.
    pub(super) fn new(blocks: &[InterfaceBlock]) -> Self {
        let mut length = blocks.len().next_power_of_two();
        loop {
            let mut places = vec![VACANT; length];
            let are_apart = blocks.iter().all(|block| {
                let place = &mut places[block.interface as usize % length];
                std::mem::replace(place, *block).interface == VACANT.interface
            });
            if are_apart {
                return Self(FlatSlice::new(places));
            }
            length *= 2;
        }
    }

    /// Where an interface's block begins, if the class has the interface.
    #[inline(always)]
    pub(super) fn start_of(&self, interface: u32) -> Option<u32> {
        let block = self.0.get(interface as usize & self.0.len().wrapping_sub(1))?;
        (block.interface == interface).then_some(block.start)
    }

    pub(super) fn places(&self) -> usize {
        self.0.len()
    }

    pub(super) fn to_vec(&self) -> Vec<InterfaceBlock> {
        self.0.iter().copied().filter(|block| block.interface != VACANT.interface).collect()
    }
}
