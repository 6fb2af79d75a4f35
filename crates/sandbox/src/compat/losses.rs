//! Compares JSON that may gain keys, and may lose or change none.

use anyhow::{Result, ensure};
use serde_json::Value;

/// How many differences an error lists.
const SHOWN: usize = 12;

/// Fails unless `found` holds all of `expected`.
pub(super) fn ensure_whole(expected: &Value, found: &Value) -> Result<()> {
    let losses = losses("", expected, found);
    ensure!(
        losses.is_empty(),
        "{} values differ:\n{}",
        losses.len(),
        losses[..losses.len().min(SHOWN)].join("\n")
    );
    Ok(())
}

fn losses(path: &str, expected: &Value, found: &Value) -> Vec<String> {
    match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().flat_map(|(key, it)| losses(&format!("{path}/{key}"), it, &found[key])).collect()
        }
        (Value::Array(expected), Value::Array(found)) if expected.len() == found.len() => {
            let pairs = expected.iter().zip(found).enumerate();
            pairs.flat_map(|(index, (it, found))| losses(&format!("{path}/{index}"), it, found)).collect()
        }
        _ if expected == found => Vec::new(),
        _ => vec![format!("{path} was {:.200}, and is {:.200}", expected.to_string(), found.to_string())],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_key_is_no_loss_but_any_other_change_is() {
        let stored = json!({"a": [{"b": 1}], "c": "d"});
        assert_eq!(losses("", &stored, &json!({"a": [{"b": 1, "new": 2}], "c": "d"})), [""; 0]);
        assert_eq!(
            losses("", &stored, &json!({"a": [{"b": 2}]})),
            ["/a/0/b was 1, and is 2", r#"/c was "d", and is null"#]
        );
        assert_eq!(losses("", &stored, &json!({"a": [], "c": "d"})), [r#"/a was [{"b":1}], and is []"#]);
    }
}
