//! What a few large cells keep beside them, so that work on them does not grow with their size.
//!
//! No script can tell whether a cell has an annex: steps and the heap's tally do not depend on it,
//! so a snapshot need not hold it. It is never larger than its cell, give or take a little.

use super::cell::CellRef;
use super::delegate::ListenerIndex;
use super::text_index::TextIndex;

pub(super) enum Annex {
    /// An array's block begins so many bytes before its header.
    Slack(usize),
    Text(Box<TextIndex>),
    Listeners(Box<ListenerIndex>),
}

/// Stands in a table's header, so that one test finds each cell that takes more work to free.
pub(super) const TABLE_ANNEX: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Annexes {
    /// By their numbers, less one.
    all: Vec<Option<Annex>>,
    free: Vec<u32>,
}

impl Annexes {
    pub fn of(&mut self, cell: CellRef) -> Option<&mut Annex> {
        self.all.get_mut((cell.annex() as usize).checked_sub(1)?)?.as_mut()
    }

    pub fn take(&mut self, cell: CellRef) -> Option<Annex> {
        let annex = self.all.get_mut((cell.annex() as usize).checked_sub(1)?)?.take()?;
        self.free.push(cell.annex());
        cell.set_annex(0);
        Some(annex)
    }

    /// The cell must have none.
    pub fn give(&mut self, cell: CellRef, annex: Annex) {
        assert_eq!(cell.annex(), 0);
        let number = self.free.pop().unwrap_or_else(|| {
            self.all.push(None);
            u32::try_from(self.all.len()).expect("only large cells have annexes")
        });
        self.all[number as usize - 1] = Some(annex);
        cell.set_annex(number);
    }
}
