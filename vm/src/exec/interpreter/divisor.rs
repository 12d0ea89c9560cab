//! Division by a constant as a multiplication, which is several times as fast.

/// A divisor of at least 2, with its reciprocal scaled by 2^(64 + `shift`) and rounded up. The
/// rounding is too small to change the quotient of any magnitude up to 2^63.
#[derive(Clone, Copy)]
pub(super) struct Divisor {
    pub reciprocal: u64,
    pub shift: u32,
}

impl Divisor {
    pub fn of(divisor: i64) -> Option<Self> {
        let divisor = u128::try_from(divisor).ok().filter(|divisor| *divisor >= 2)?;
        let shift = (divisor - 1).ilog2();
        Some(Self { reciprocal: (1u128 << (64 + shift)).div_ceil(divisor) as u64, shift })
    }

    #[inline(always)]
    pub fn divide(self, dividend: i64) -> i64 {
        let product = u128::from(dividend.unsigned_abs()) * u128::from(self.reciprocal);
        let magnitude = ((product >> 64) as u64).wrapping_shr(self.shift) as i64;
        if dividend < 0 { -magnitude } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn it_divides_as_the_processor_does() {
        let near_powers = (1..63).flat_map(|bits| [-1, 0, 1].map(|step| (1i64 << bits) + step));
        for divisor in near_powers.chain([7, 10, 1009, 1_000_003, i64::MAX]).filter(|it| *it > 1) {
            let by = Divisor::of(divisor).unwrap();
            let last_multiple = i64::MAX / divisor * divisor;
            for edge in [0, divisor, last_multiple, -last_multiple, i64::MAX, i64::MIN] {
                for dividend in [-1, 0, 1].map(|step| edge.wrapping_add(step)) {
                    assert_eq!(by.divide(dividend), dividend / divisor, "{dividend} / {divisor}");
                }
            }
        }
        assert!([i64::MIN, -2, -1, 0, 1].into_iter().all(|it| Divisor::of(it).is_none()));
    }
}
