//! Cells that list labels or taints, as kubectl spells them.

use plimsoll_engine::model::{self, Effect, Taint, Toleration};

use super::amount::Measure;
use super::error::Error;
use super::header::Field;
use super::table::{Column, Row};
use crate::scenario;

/// What kubectl prints for nothing.
const NONE: &str = "<none>";

pub(super) const POOL: Field = Field::new(&["pool", "node_pool", "node_group"], Measure::Text);
pub(super) const ZONE: Field = Field::new(&["zone", "availability_zone"], Measure::Text);

/// A column of labels, with those that the columns `pool` and `zone` stand for. Those two prevail.
pub(super) fn with_place(
    row: &Row,
    [listed, pool, zone]: [Column; 3],
) -> Result<Option<Vec<(String, String)>>, Error> {
    let mut all = labels(row, listed)?;
    for (key, column) in [(scenario::POOL, pool), (model::ZONE, zone)] {
        if let Some(value) = row.name(column)?.filter(|value| *value != NONE) {
            let all = all.get_or_insert_default();
            all.retain(|(other, _)| other != key);
            all.push((key.into(), value.into()));
        }
    }
    Ok(all)
}

/// Such as `pool=batch disk=ssd`.
fn labels(row: &Row, column: Column) -> Result<Option<Vec<(String, String)>>, Error> {
    list(row, column, "key=value", |Item { key, value, effect }| {
        effect.is_none().then_some((key.into(), value?.into()))
    })
}

/// Such as `gpu=true:NoSchedule`.
pub(super) fn taints(row: &Row, column: Column) -> Result<Option<Vec<Taint>>, Error> {
    list(row, column, "key=value:NoSchedule, or another effect", |Item { key, value, effect }| {
        Some(Taint { value: value.unwrap_or_default().into(), ..Taint::new(key.into(), effect?) })
    })
}

/// The same, but a value or an effect that is left out matches any.
pub(super) fn tolerations(row: &Row, column: Column) -> Result<Option<Vec<Toleration>>, Error> {
    list(row, column, "key, key=value or key=value:NoSchedule", |Item { key, value, effect }| {
        Some(Toleration { key: Some(key.into()), value: value.map(Into::into), effect })
    })
}

struct Item<'a> {
    key: &'a str,
    value: Option<&'a str>,
    effect: Option<Effect>,
}

impl<'a> Item<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (pair, effect) = text.split_once(':').map_or((text, None), |(pair, effect)| (pair, Some(effect)));
        let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value)));
        let effect = match effect.map(str::to_ascii_lowercase).as_deref() {
            None => None,
            Some("noschedule") => Some(Effect::NoSchedule),
            Some("prefernoschedule") => Some(Effect::PreferNoSchedule),
            Some("noexecute") => Some(Effect::NoExecute),
            Some(_) => return None,
        };
        let is_word =
            |word: &str| word.chars().all(|char| char.is_ascii_alphanumeric() || "-_./".contains(char));
        (!key.is_empty() && is_word(key) && value.is_none_or(is_word)).then_some(Self { key, value, effect })
    }
}

/// Items are separated by spaces, commas or semicolons.
fn list<T>(
    row: &Row,
    column: Column,
    expected: &str,
    convert: impl Fn(Item) -> Option<T>,
) -> Result<Option<Vec<T>>, Error> {
    let read = |text: &str| {
        let items = text
            .split(|char: char| char.is_whitespace() || ",;".contains(char))
            .filter(|item| !item.is_empty());
        let refuse = |item| row.error(format!("`{}` has {item:.80?}: expected {expected}", column.name));
        items.map(|item| Item::parse(item).and_then(&convert).ok_or_else(|| refuse(item))).collect()
    };
    row.text(column).filter(|text| *text != NONE).map(read).transpose()
}
