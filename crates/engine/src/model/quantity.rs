use std::str::FromStr;

/// An amount as Kubernetes writes it, such as `250m`, `1.5Gi` or `12e6`. Never negative.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    /// The amount is this, times ten to the `exponent`.
    mantissa: u128,
    exponent: i64,
}

/// Text that is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: expected a number from 0 with a suffix, such as 250m or 2Gi")]
pub struct BadQuantity(String);

impl Quantity {
    /// The amount in whole units, rounded up. What is too large to hold becomes the largest there is.
    pub fn units(self) -> i64 {
        self.scaled(0)
    }

    /// The amount in thousandths, likewise.
    pub fn millis(self) -> i64 {
        self.scaled(3)
    }

    /// The amount in billionths, which is as exact as Kubernetes is.
    pub(crate) fn nanos(self) -> i128 {
        self.exactly(9).try_into().unwrap_or(i128::MAX)
    }

    fn scaled(self, by: i64) -> i64 {
        self.exactly(by).try_into().unwrap_or(i64::MAX)
    }

    fn exactly(self, by: i64) -> u128 {
        let exponent = self.exponent + by;
        let power = 10_u128.saturating_pow(exponent.unsigned_abs().min(64) as u32);
        if exponent < 0 { self.mantissa.div_ceil(power) } else { self.mantissa.saturating_mul(power) }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (shift, exponent) = scale(suffix)?;
        let (mut mantissa, mut exponent) = (0_u128, exponent - fraction.len() as i64);
        let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        // Twenty digits leave room for the largest shift.
        while mantissa < 10_u128.pow(19)
            && let Some(digit) = digits.next()
        {
            mantissa = mantissa * 10 + digit;
        }
        // Any beyond them are rounded up, but only after the shift, which would multiply the error.
        let mut carry = 0;
        for digit in digits.rev() {
            carry = ((digit << shift) + carry).div_ceil(10);
            exponent += 1;
        }
        Some(Self { mantissa: (mantissa << shift) + carry, exponent })
    }
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(usize, i64)> {
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(step) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some((0, 3 * step as i64 - 9))
    } else if let Some(step) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some((10 * step + 10, 0))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        Self::parse(text).ok_or_else(|| BadQuantity(text.chars().take(64).collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn parse(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn amounts_are_exact_and_round_up() {
        for (text, units) in [
            ("1.5Gi", 1_610_612_736),
            ("12e6", 12_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1E3", 1000),
            ("100m", 1),
            ("+.5k", 500),
            ("9007199254740993", 9_007_199_254_740_993),
            ("1.000000000000000000000000001", 2),
            ("8Ei", i64::MAX),
            ("1e-2000000000", 1),
            ("0e2000000000", 0),
        ] {
            assert_eq!(parse(text).units(), units, "{text}");
        }
        assert_eq!(["0.1", "1n", "2"].map(|text| parse(text).millis()), [100, 1, 2000]);
    }

    #[test]
    fn a_binary_suffix_does_not_magnify_the_rounding_of_a_long_number() {
        assert_eq!(parse(".0021474836476474719014034Ei").millis(), 2_475_880_078_164_323_324);
        // One byte exactly.
        assert_eq!(parse("0.000000000931322574615478515625Gi").units(), 1);
    }

    #[test]
    fn what_is_not_a_quantity_is_refused() {
        for text in ["", "Gi", ".", "-1", "1 Gi", "1K", "1gi", "1.2.3", "1e", "1e1.5", "0x10", "NaN"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn the_value_is_that_of_exact_arithmetic(
            thousandths in 0..10_000_000_000_u128,
            (suffix, numerator, denominator) in prop::sample::select(vec![
                ("u", 1_u128, 1_000_000_u128), ("m", 1, 1000), ("", 1, 1), ("k", 1000, 1), ("T", 10_u128.pow(12), 1),
                ("Ki", 1 << 10, 1), ("Gi", 1 << 30, 1), ("Ei", 1 << 60, 1), ("e-2", 1, 100), ("E+4", 10_000, 1),
            ]),
        ) {
            let quantity = parse(&format!("{}.{:03}{suffix}", thousandths / 1000, thousandths % 1000));
            let exact = |per: u128| i64::try_from((thousandths * numerator).div_ceil(denominator * per)).unwrap_or(i64::MAX);
            prop_assert_eq!((quantity.units(), quantity.millis()), (exact(1000), exact(1)));
        }

        #[test]
        fn whatever_parses_is_consistent(text in "[-+]?[0-9.]{0,45}[eEimkKG+-]{0,2}[0-9]{0,11}") {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert!((0..=quantity.millis()).contains(&quantity.units()));
            }
        }
    }
}
