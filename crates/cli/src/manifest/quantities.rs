//! Checks the amounts of an object that the API server has not judged. The engine would take `2GB` for nothing.

use anyhow::{Context, Result};
use plimsoll_engine::model::Quantity;
use serde_json::Value;

/// `value` is the field that `path` names.
pub(super) fn check(path: &str, value: &Value) -> Result<()> {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().try_for_each(|(at, it)| check(&format!("{path}[{at}]"), it))
        }
        Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
            let is_amount =
                [".resources.requests", ".resources.limits", ".overhead"].iter().any(|it| path.ends_with(it));
            let path = format!("{path}.{name}");
            match field.as_str() {
                Some(text) if is_amount => text.parse::<Quantity>().map(drop).context(path),
                _ => check(&path, field),
            }
        }),
        _ => Ok(()),
    }
}
