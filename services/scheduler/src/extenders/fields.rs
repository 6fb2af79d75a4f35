//! Reads an extender's answer as Go does: a key may be in any case, and a field that is absent or null is empty.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

#[derive(Default, Deserialize)]
pub(super) struct Fields(BTreeMap<String, Box<RawValue>>);

impl Fields {
    pub(super) fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let values =
            self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.get());
        let Some(value) = values.rev().find(|value| *value != "null") else { return Ok(T::default()) };
        serde_json::from_str(value).with_context(|| format!("{name} in its answer cannot be read"))
    }

    /// Fails with the answer's `Error`, if it has one.
    pub(super) fn succeeded(self) -> Result<Self> {
        let error: String = self.get("Error")?;
        ensure!(error.is_empty(), "{error}");
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_in_any_case_and_what_is_absent_or_null_is_empty() {
        let fields: Fields =
            serde_json::from_str(r#"{"nodenames": ["a"], "NodeNames": null, "Nodes": 1}"#).unwrap();
        assert_eq!(fields.get::<Vec<String>>("NodeNames").unwrap(), ["a"]);
        assert_eq!(fields.get::<String>("Error").unwrap(), "");
        assert!(fields.get::<Fields>("Nodes").is_err_and(|error| error.to_string().starts_with("Nodes in")));
    }
}
