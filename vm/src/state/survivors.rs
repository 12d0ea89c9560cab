//! Restoring the objects that survive in their own memory.
//!
//! In a rollback most objects are there before and after. Each keeps its address, and takes
//! nothing from the allocator. A restore can still fail at its last object and must then change
//! nothing, so a survivor's bytes are set aside before it is written over: an undo log.

use std::mem::MaybeUninit;

use bpvm_model::error::Result;

use crate::exec::Machine;
use crate::heap::{ObjectRef, Objects};
use crate::image::OBJECT_HEADER_BYTES;

/// As strictly aligned as any object.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Chunk([MaybeUninit<u8>; OBJECT_HEADER_BYTES]);

const _: () = assert!(align_of::<Chunk>() == OBJECT_HEADER_BYTES);

#[inline(always)]
fn chunks_of(object: ObjectRef) -> usize {
    object.class().memory.allocation.size().div_ceil(size_of::<Chunk>())
}

/// The log. A Rust value may be moved by copying its bytes, so a survivor's copy in it is the old
/// object from then on, and the old table lists that.
#[derive(Default)]
pub(super) struct Survivors {
    /// It has room for every old object, and so never moves.
    copies: Vec<Chunk>,
}

impl Survivors {
    pub fn for_table(old: &Objects) -> Self {
        Self { copies: Vec::with_capacity(old.iter().map(chunks_of).sum()) }
    }

    /// Makes a usable object of the old table anew, as an object of the machine's. The snapshot
    /// must then be read into it, or the restore be undone.
    #[inline(always)]
    pub fn renew(
        &mut self,
        machine: &mut Machine,
        old: &mut Objects,
        object: ObjectRef,
    ) -> Result<()> {
        let bytes = object.class().memory.allocation.size();
        let first = self.copies.len();
        let end = first + chunks_of(object);
        assert!(end <= self.copies.capacity(), "each old object is renewed at most once");
        // SAFETY: the log has room for the block, aligned, and its chunks need not be initialised.
        // The copy owns what the object held, or gives it back if that cannot be made anew.
        unsafe {
            let block = object.block();
            let copy = self.copies.as_mut_ptr().add(first).cast::<u8>();
            copy.copy_from_nonoverlapping(block, bytes);
            if let Err(error) = machine.renew_object(object) {
                block.copy_from_nonoverlapping(copy, bytes);
                return Err(error);
            }
            self.copies.set_len(end);
            old.replace(object.in_block(copy));
        }
        Ok(())
    }

    /// Gives each survivor its old contents and its place in the old table back. The log then
    /// holds the new contents, and the new table lists those.
    pub fn undo(&mut self, old: &mut Objects, new: &mut Objects) {
        for index in 0..old.capacity() {
            let Some(copy) =
                old.at(index).filter(|it| self.addresses().contains(&it.block().addr()))
            else {
                continue;
            };
            let object = new.at(index).expect("a survivor is in both tables");
            let bytes = object.class().memory.allocation.size();
            // SAFETY: both are a whole block of this class, and nothing borrows either.
            unsafe {
                std::ptr::swap_nonoverlapping::<MaybeUninit<u8>>(
                    object.block().cast(),
                    copy.block().cast(),
                    bytes,
                );
            }
            old.replace(object);
            new.replace(copy);
        }
    }

    /// The addresses of the copies, whose memory is the log's and not the heap's.
    pub fn addresses(&self) -> std::ops::Range<usize> {
        let range = self.copies.as_ptr_range();
        range.start.addr()..range.end.addr()
    }
}
