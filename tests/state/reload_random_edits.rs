//! After any edit, code that goes on from its wait neither skips nor repeats a statement.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::Game;

/// Each that prints has a number of its own. The waits look alike on purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Statement {
    Print(usize),
    Say(usize),
    Delay,
    Select { number: usize, is_swapped: bool },
}

impl Statement {
    fn of_kind(kind: u8, number: usize) -> Self {
        match kind {
            0..3 => Self::Print(number),
            3..5 => Self::Say(number),
            5..7 => Self::Delay,
            _ => Self::Select { number, is_swapped: false },
        }
    }

    fn number(self) -> Option<usize> {
        match self {
            Self::Print(number) | Self::Say(number) | Self::Select { number, .. } => Some(number),
            Self::Delay => None,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Print(number) => format!("Print({number});"),
            Self::Say(number) => format!("await Say({number});"),
            Self::Delay => "await Delay(1.0);".to_owned(),
            Self::Select { number, is_swapped } => {
                let mut arms = [
                    format!("case await Delay(1.0) {{ Print({number}); }}"),
                    format!("case await Delay(99.0) {{ Print(\"late {number}\"); }}"),
                ];
                arms.rotate_left(is_swapped.into());
                format!("select {{ {} }}", arms.join(" "))
            }
        }
    }
}

fn script(statements: &[Statement]) -> String {
    let body: Vec<_> = statements.iter().map(|statement| statement.text()).collect();
    format!(
        "latent function Say(Number: int) {{ Print(Number); await Delay(1.0); }}\nevent Go() {{\n{}\n}}",
        body.join("\n")
    )
}

fn edited(old: &[Statement], edits: &[(u8, u8, Index, Index)]) -> Vec<Statement> {
    let mut new = old.to_vec();
    for (number, (edit, kind, first, second)) in (100..).zip(edits) {
        let added = Statement::of_kind(*kind, number);
        if *edit == 0 || new.is_empty() {
            new.insert(first.index(new.len() + 1), added);
            continue;
        }
        let first = first.index(new.len());
        let second = second.index(new.len());
        match (edit, &mut new[first]) {
            (1, _) => _ = new.remove(first),
            (2, statement) => *statement = added,
            (3, Statement::Select { is_swapped, .. }) => *is_swapped ^= true,
            (3, _) => new.swap(first, second),
            _ => {
                let moved = new.remove(first);
                new.insert(second, moved);
            }
        }
    }
    new
}

#[test]
fn a_resumed_event_runs_each_shared_statement_once() {
    let kinds = prop::collection::vec(0u8..8, 2..10);
    let edits = prop::collection::vec((0u8..5, 0u8..8, any::<Index>(), any::<Index>()), 1..4);
    let resumed = Cell::new(0);
    let cancelled = Cell::new(0);
    let check = |(kinds, edits, frames): (Vec<u8>, Vec<_>, usize)| {
        let old: Vec<_> =
            kinds.into_iter().zip(0..).map(|it| Statement::of_kind(it.0, it.1)).collect();
        let new = edited(&old, &edits);
        let mut game = Game::new(&script(&old));
        let before = [game.run("Go"), game.frames(frames)].concat();
        if game.tasks().is_empty() {
            return Ok(());
        }
        let was_cancelled = !game.edit(&script(&new)).is_empty();
        let after = game.frames(new.len() + 1);
        if was_cancelled {
            cancelled.set(cancelled.get() + 1);
            prop_assert!(after.is_empty() && game.tasks().is_empty(), "{after:?}");
            return Ok(());
        }
        resumed.set(resumed.get() + 1);
        prop_assert!(!after.iter().any(|line| line.starts_with("late")), "{after:?}");
        for number in old.iter().filter_map(|statement| statement.number()) {
            if new.iter().any(|statement| statement.number() == Some(number)) {
                let runs = before.iter().chain(&after).filter(|it| **it == number.to_string());
                prop_assert_eq!(runs.count(), 1, "{} {:?} {:?}", script(&new), before, after);
            }
        }
        Ok(())
    };
    TestRunner::deterministic().run(&(kinds, edits, 0usize..3), check).unwrap();
    // Cancelling everything would pass the rest.
    assert!(resumed.get() > cancelled.get() && cancelled.get() > 0, "{resumed:?} {cancelled:?}");
}
