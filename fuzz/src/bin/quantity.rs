//! Quantities, against Kubernetes's grammar and arithmetic without bounds.

#![no_main]

// By its path, so that the rest of the engine need not be built.
#[allow(clippy::pedantic, reason = "it has the workspace's lints")]
#[path = "../../../crates/engine/src/model/quantity.rs"]
mod quantity;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use num_bigint::BigUint;
use quantity::Quantity;
use regex_lite::Regex;

static GRAMMAR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\+?(\d*)\.?(\d*)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$").unwrap());

/// The amount times ten to the `scale`, rounded up.
fn exact(text: &str, scale: i64) -> Option<i64> {
    let parts = GRAMMAR.captures(text)?;
    let mut amount: BigUint = [&parts[1], &parts[2]].concat().parse().ok()?;
    let mut exponent = scale - i64::try_from(parts[2].len()).ok()?;
    if let Some(binary) = parts.get(3) {
        amount <<= 10 * " KMGTPE".find(binary.as_str())?;
    } else if let Some(decimal) = parts.get(4) {
        exponent += 3 * i64::try_from("num kMGTPE".find(decimal.as_str())?).ok()? - 9;
    } else if let Some(stated) = parts.get(5) {
        exponent += i64::from(stated.as_str().parse::<i32>().ok()?);
    }
    // Any greater power takes every digit out of range, one way or the other.
    let power = exponent.unsigned_abs().min(text.len() as u64 + 40);
    let power = BigUint::from(10_u8).pow(power.try_into().ok()?);
    let amount = if exponent < 0 { (amount + &power - 1_u8) / power } else { amount * power };
    Some(amount.try_into().unwrap_or(i64::MAX))
}

fuzz_target!(|text: &str| {
    let parsed = text.parse::<Quantity>().ok().map(|quantity| (quantity.units(), quantity.millis()));
    assert_eq!(parsed, exact(text, 0).zip(exact(text, 3)), "{text:?}");
    if let (Ok(quantity), Some(nanos)) = (text.parse::<Quantity>(), exact(text, 9)) {
        assert_eq!(quantity.nanos().min(i64::MAX.into()), i128::from(nanos), "{text:?}");
    }
});
