//! Files that are cut off, corrupt or forged. The fuzz targets go on where these stop.

use bpvm::{ErrorKind, Gameplay, Random, Result, Snapshot, Tier};

use crate::snapshots::{WORLD, world_after};
use crate::{Game, assert_fails, saves};

/// Makes the length and the checksum right.
fn resealed(mut bytes: Vec<u8>) -> Vec<u8> {
    let end = bytes.len() - 4;
    bytes[12..20].copy_from_slice(&(end as u64 + 4).to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

fn check_envelope(bytes: &[u8], mut read: impl FnMut(&[u8]) -> Result<()>) {
    for length in (0..bytes.len()).filter(|length| length % 7 == 0 || *length < 40) {
        assert_fails(read(&bytes[..length]), ErrorKind::Damaged, "cut off");
        let mut flipped = bytes.to_vec();
        flipped[length] ^= 1 << (length % 8);
        assert!(read(&flipped).is_err(), "byte {length}");
    }
    assert_fails(read(&[bytes, b"\n"].concat()), ErrorKind::Damaged, "checksum");
    let mut newer = bytes.to_vec();
    newer[8] += 1;
    assert_fails(read(&resealed(newer)), ErrorKind::Incompatible, "from a newer bpvm");
}

/// The file with one byte changed, from `first` on.
fn forgeries(bytes: &[u8], first: usize, count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Random::new(0);
    (0..count).map(move |_| {
        let mut forged = bytes.to_vec();
        let at = first + random.up_to((bytes.len() - 5 - first) as u64) as usize;
        forged[at] = [0, forged[at] ^ 1, forged[at].wrapping_add(2), random.up_to(255) as u8]
            [random.up_to(3) as usize];
        resealed(forged)
    })
}

#[test]
fn a_bad_save_changes_nothing() -> Result<()> {
    let mut game = Game::new(saves::SCRIPT);
    let bytes = saves::saved().0;
    let mut hash = game.state_hash()?;
    check_envelope(&bytes, |bytes| game.load_object(bytes).map(drop));
    let mut refused = 0;
    for forged in forgeries(&bytes, 20, 600) {
        match game.load_object(&forged).map(drop) {
            Ok(()) => hash = game.state_hash()?,
            Err(error) => {
                assert!(error.fault().is_none() && game.state_hash()? == hash, "{error}");
                refused += 1;
            }
        }
    }
    assert!((100..550).contains(&refused), "{refused}");
    Ok(())
}

#[test]
fn a_bad_snapshot_changes_nothing_and_a_forged_one_breaks_nothing() -> Result<()> {
    let bytes = world_after(4, Tier::Interp).snapshot()?.to_bytes()?;
    check_envelope(&bytes, |bytes| Snapshot::from_bytes(bytes).map(drop));
    let mut game = Game::new(WORLD);
    let mut refused = 0;
    let mut limits = game.limits();
    limits.steps = 10_000;
    limits.heap_bytes = 1 << 20;
    game.set_limits(limits);
    let empty = game.snapshot()?;
    let hash = game.state_hash()?;
    for forged in forgeries(&bytes, bytes.len() / 2, 600) {
        match Snapshot::from_bytes(&forged).and_then(|it| game.restore(&it)) {
            Ok(()) => {
                let errors: Vec<_> =
                    (0..6).filter_map(|_| game.tick(2.0).err()).map(|it| it.to_string()).collect();
                assert!(!errors.iter().chain(&game.lines()).any(|line| line.contains("panicked")));
                game.collect_garbage();
                game.restore(&empty)?;
            }
            Err(error) => {
                assert!(
                    !error.message().contains("panicked") && game.state_hash()? == hash,
                    "{error}"
                );
                refused += 1;
            }
        }
    }
    assert!((100..550).contains(&refused), "{refused}");
    Ok(())
}

#[test]
fn long_names_and_many_mismatches_are_paid_for() -> Result<()> {
    let name = "E".repeat(100_000);
    let mut old = Game::new(&format!(
        "enum K {{ A, {name} }} blueprint P {{ var All: Array<K>; function Fill() {{ All.Resize(20000, K.{name}); }} }}"
    ));
    let object = old.create("P")?;
    let mut new = Game::new("enum K { A } blueprint P { var All: Array<K>; }");
    old.call_by_name(&object, "Fill")?;
    let mismatches = new.load_object(&old.save_object(&object)?)?.mismatches;
    assert!(mismatches[0].count() == 20_000 && mismatches[0].message().len() < 200);
    assert!(new.statistics().steps > 4_000_000);
    Ok(())
}
