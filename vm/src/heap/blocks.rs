//! The memory behind cells, objects and waits: the system's, with small blocks kept by size for
//! reuse. Each block is an allocation of its own, so no pattern of use can strand a page.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::alloc;
use std::alloc::Layout;
use std::ptr::NonNull;

const GRAIN: usize = 8;
const CLASSES: usize = 64;

/// The first word of a spare block points to the next.
type Block = Option<NonNull<u8>>;

pub(crate) struct Blocks {
    spare: [Block; CLASSES],
    spare_bytes: usize,
    /// Beyond this, blocks go back to the system.
    most_spare_bytes: usize,
}

impl Default for Blocks {
    fn default() -> Self {
        let mut blocks = Self { spare: [None; CLASSES], spare_bytes: 0, most_spare_bytes: 0 };
        blocks.expect_churn(0);
        blocks
    }
}

/// How many grains a small layout fills. Any other has a class that no list has.
#[inline(always)]
fn class_of(layout: Layout) -> usize {
    if layout.align() > GRAIN { CLASSES } else { layout.size().wrapping_add(GRAIN - 1) / GRAIN }
}

/// What the system is asked for.
fn rounded(layout: Layout) -> Layout {
    let small = Layout::from_size_align(class_of(layout).max(1) * GRAIN, GRAIN).ok();
    small.filter(|_| class_of(layout) < CLASSES).unwrap_or(layout)
}

/// # Safety
/// As for [`Blocks::give_back`].
#[inline(never)]
unsafe fn give_to_system(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the system was asked for the rounded layout.
    unsafe { alloc::dealloc(block.as_ptr(), rounded(layout)) }
}

impl Blocks {
    /// Keeps about as much as will be allocated before the next collection, within bounds.
    pub fn expect_churn(&mut self, bytes: usize) {
        // A sanitizer can only see a use after free if the block has gone back.
        self.most_spare_bytes = if cfg!(fuzzing) { 0 } else { bytes.clamp(1 << 20, 32 << 20) };
    }

    /// Uninitialised memory; `None` if the system refuses it. The size must not be zero.
    #[inline(always)]
    pub fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the rounded size is not zero.
        self.take_of_class(class_of(layout))
            .or_else(|| NonNull::new(unsafe { alloc::alloc(rounded(layout)) }))
    }

    /// As [`take`](Self::take) for so many bytes of slots, if a spare block has that size.
    #[inline(always)]
    pub fn take_spare(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.take_of_class(bytes.wrapping_add(GRAIN - 1) / GRAIN)
    }

    #[inline(always)]
    fn take_of_class(&mut self, class: usize) -> Option<NonNull<u8>> {
        let first = self.spare.get_mut(class)?;
        let block = (*first)?;
        // SAFETY: a spare block is ours, and holds its link.
        *first = unsafe { block.cast::<Block>().read() };
        self.spare_bytes -= class * GRAIN;
        Some(block)
    }

    /// # Safety
    /// The block must have come from here with this layout, and nothing may use it afterwards.
    #[inline(always)]
    pub unsafe fn give_back(&mut self, block: NonNull<u8>, layout: Layout) {
        let class = class_of(layout);
        // SAFETY: the block came from here with this layout, and nothing uses it any more. One with
        // a class has room for a link.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if self.spare_bytes < self.most_spare_bytes => {
                    block.cast::<Block>().write(first.replace(block));
                    self.spare_bytes += class * GRAIN;
                }
                _ => give_to_system(block, layout),
            }
        }
    }

    /// Moves a block's contents to a larger one. If that is refused, the old one stays.
    ///
    /// # Safety
    /// As for [`give_back`](Self::give_back); the layouts must have the same alignment.
    pub unsafe fn grow(&mut self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
        // SAFETY: the block came from here with the old layout, and the new one is larger and
        // aligned the same.
        unsafe {
            if class_of(old) >= CLASSES {
                return NonNull::new(alloc::realloc(block.as_ptr(), old, new.size()));
            }
            let larger = self.take(new)?;
            larger.copy_from_nonoverlapping(block, old.size());
            self.give_back(block, old);
            Some(larger)
        }
    }

    /// Gives every spare block back to the system.
    pub fn release_spare(&mut self) {
        for (class, first) in self.spare.iter_mut().enumerate() {
            while let Some(block) = *first {
                // SAFETY: a spare block is ours, holds its link, and has its class's layout.
                unsafe {
                    *first = block.cast::<Block>().read();
                    let layout = Layout::from_size_align_unchecked(class * GRAIN, GRAIN);
                    alloc::dealloc(block.as_ptr(), layout);
                }
            }
        }
        self.spare_bytes = 0;
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.release_spare();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_reused_by_size_and_only_so_many_are_kept() {
        let mut blocks = Blocks::default();
        let bytes = |size| Layout::array::<u8>(size).unwrap();
        let many: Vec<_> = (0..50_000).map(|_| blocks.take(bytes(41)).unwrap()).collect();
        // SAFETY: each is given back once, with its own layout.
        unsafe {
            for block in &many {
                blocks.give_back(*block, bytes(41));
            }
            assert_eq!(blocks.spare_bytes, blocks.most_spare_bytes.next_multiple_of(48));
            let reused = blocks.take(bytes(48)).unwrap();
            assert_eq!(reused, many[blocks.spare_bytes / 48]);
            reused.write_bytes(7, 48);
            let grown = blocks.grow(reused, bytes(48), bytes(5000)).unwrap();
            assert_eq!(grown.add(47).read(), 7);
            blocks.give_back(grown, bytes(5000));
        }
        blocks.release_spare();
        assert_eq!(blocks.spare, [None; CLASSES]);
    }
}
