//! The rules that many fields share.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;

use plimsoll_load::is_node_name;
use rustc_hash::FxHashSet;

use super::error::{Result, refuse};

pub(super) fn expect(holds: bool, field: &str, found: impl Debug, expected: impl Display) -> Result {
    if holds {
        Ok(())
    } else {
        refuse(field, format!("{:.100} is not allowed: expected {expected}", format!("{found:?}")))
    }
}

pub(super) fn at_least(field: &str, found: impl Into<i64>, least: i64) -> Result {
    let found = found.into();
    expect(found >= least, field, found, format_args!("at least {least}"))
}

pub(super) fn between(field: &str, found: impl Into<i64>, range: RangeInclusive<i64>) -> Result {
    let found = found.into();
    expect(range.contains(&found), field, found, format_args!("{} to {}", range.start(), range.end()))
}

/// Refuses what has been `seen` before.
pub(super) fn once<T: Debug + Eq + Hash>(seen: &mut FxHashSet<T>, field: &str, found: T) -> Result {
    match seen.replace(found) {
        Some(found) => refuse(field, format!("{:.100} is listed twice", format!("{found:?}"))),
        None => Ok(()),
    }
}

/// The form of a label's key, and of a resource's name.
pub(super) fn qualified_name(field: &str, found: &str) -> Result {
    let (prefix, name) = found.split_once('/').unwrap_or(("a", found));
    let holds = is_node_name(prefix) && !name.is_empty() && is_label_value(name);
    expect(holds, field, found, "a name such as `zone` or `example.com/gpu`")
}

pub(super) fn is_label_value(text: &str) -> bool {
    let marks = ['-', '_', '.'];
    text.len() <= 63
        && text.trim_matches(marks) == text
        && text.chars().all(|char| char.is_ascii_alphanumeric() || marks.contains(&char))
}
