//! Going through all scripted entities a few hundred at a time.
//!
//! Each bound component has a pass of its own, and so have the transforms. All of them look at the same actors, which are still in the
//! processor's cache if the passes take turns. Nothing but speed depends on their meeting the same entities in a turn.

use std::ops::Range;

/// Some of the rows of a query, counted through all its tables.
#[derive(Clone, Copy)]
pub struct Stretch {
    start: usize,
    end: usize,
}

impl Stretch {
    pub const WHOLE: Self = Self { start: 0, end: usize::MAX };

    /// Stretches that together hold all rows, even if there are more than `rows`.
    pub fn all(rows: usize, tables: usize) -> impl Iterator<Item = Self> {
        // Each turn counts its way through the tables again, so with many of them the turns have to be long.
        let length = tables.max(4) * 96;
        let last = rows / length;
        (0..=last).map(move |index| Self {
            start: index * length,
            end: if index == last { usize::MAX } else { (index + 1) * length },
        })
    }

    /// Its rows in the next table, which has so many.
    pub fn next_rows(&mut self, length: usize) -> Range<usize> {
        let rows = self.start.min(length)..self.end.min(length);
        self.start -= rows.start;
        self.end -= rows.end;
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_each_table_is_in_one_stretch() {
        let lengths = [0, 1, 383, 384, 0, 2000, 5];
        for expected_rows in [0, 384, 1000, 2773, 9000] {
            let mut visits = lengths.map(|length| vec![0; length]);
            for mut stretch in Stretch::all(expected_rows, 1) {
                for table in &mut visits {
                    for row in stretch.next_rows(table.len()) {
                        table[row] += 1;
                    }
                }
            }
            assert_eq!(visits, lengths.map(|length| vec![1; length]));
        }
    }
}
