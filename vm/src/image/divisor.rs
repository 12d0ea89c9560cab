//! Division by a constant as a multiplication, which is several times as fast.
//!
//! Only the interpreter needs this. Cranelift does the same for machine code.

use strength_reduce::StrengthReducedU64;

/// A positive divisor, with its reciprocal.
pub struct Divisor(StrengthReducedU64);

impl Divisor {
    /// `None` for zero and for negative numbers, which take the general way.
    pub(crate) fn of(divisor: i64) -> Option<Self> {
        (divisor > 0).then(|| Self(StrengthReducedU64::new(divisor.unsigned_abs())))
    }

    #[inline(always)]
    pub(crate) fn quotient(&self, dividend: i64) -> i64 {
        let magnitude = (dividend.unsigned_abs() / self.0) as i64;
        if dividend < 0 { magnitude.wrapping_neg() } else { magnitude }
    }

    #[inline(always)]
    pub(crate) fn remainder(&self, dividend: i64) -> i64 {
        let magnitude = (dividend.unsigned_abs() % self.0) as i64;
        if dividend < 0 { -magnitude } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn it_divides_as_the_processor_does() {
        let near_powers = (1..63).flat_map(|bits| [-1, 0, 1].map(|step| (1i64 << bits) + step));
        for divisor in near_powers.chain([7, 10, 1009, 1_000_003, i64::MAX]) {
            let by = Divisor::of(divisor).unwrap();
            let last_multiple = i64::MAX / divisor * divisor;
            for edge in [0, divisor, last_multiple, -last_multiple, i64::MAX, i64::MIN] {
                for dividend in [-1, 0, 1].map(|step| edge.wrapping_add(step)) {
                    assert_eq!(by.quotient(dividend), dividend / divisor, "{dividend} / {divisor}");
                    assert_eq!(
                        by.remainder(dividend),
                        dividend % divisor,
                        "{dividend} % {divisor}"
                    );
                }
            }
        }
        assert!([i64::MIN, -2, -1, 0].into_iter().all(|it| Divisor::of(it).is_none()));
    }
}
