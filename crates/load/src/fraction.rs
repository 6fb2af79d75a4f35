use std::fmt;

/// A share of a node's capacity: always a number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Fraction(f64);

/// A number that is outside 0 to 1, or is not a number.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{0} is not a fraction from 0 to 1")]
pub struct NotAFraction(pub f64);

impl Fraction {
    /// Nothing.
    pub const ZERO: Self = Self(0.0);

    /// Accepts exactly the numbers from 0 to 1.
    pub fn new(value: f64) -> Result<Self, NotAFraction> {
        // Adding zero turns -0 into 0.
        if (0.0..=1.0).contains(&value) { Ok(Self(value + 0.0)) } else { Err(NotAFraction(value)) }
    }

    /// Accepts a measured ratio. Its two counters are not read at the same instant, so a slight excess
    /// is cut to 1. Anything further out, and anything negative, is a fault.
    pub fn measured(value: f64) -> Result<Self, NotAFraction> {
        Self::new(if (1.0..=1.05).contains(&value) { 1.0 } else { value })
    }

    /// The nearest fraction to the result of a sum over fractions.
    #[expect(clippy::manual_clamp, reason = "`clamp` would let NaN through")]
    pub(crate) fn clamped(value: f64) -> Self {
        Self(value.max(0.0).min(1.0))
    }

    /// From 0 to 1, and never NaN.
    pub fn get(self) -> f64 {
        self.0
    }

    /// The larger of the two.
    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    /// Rounded to the three decimals that annotations hold.
    pub fn rounded(self) -> Self {
        Self((self.0 * 1000.0).round() / 1000.0)
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_refused_and_jitter_is_cut() {
        for fault in [f64::NAN, f64::INFINITY, -0.001, 1.2] {
            assert!(Fraction::measured(fault).is_err(), "{fault}");
        }
        assert_eq!(Fraction::measured(1.02), Fraction::new(1.0));
        assert!(Fraction::new(1.02).is_err());
        assert_eq!(Fraction::new(-0.0).unwrap().to_string(), "0.000");
    }
}
