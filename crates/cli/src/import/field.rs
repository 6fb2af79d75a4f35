//! A value in a peer's file, which knows where it is.

use std::fmt::{self, Display};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use serde_json::Value;

/// One that is absent is null, and so are its own fields. Each reader gives `None` for it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    /// The file, and the object in it.
    pub(super) origin: Rc<str>,
    pub(super) path: String,
    pub(super) value: &'a Value,
}

impl<'a> Field<'a> {
    pub(super) fn root(origin: &str, value: &'a Value) -> Self {
        Self { origin: origin.into(), path: String::new(), value }
    }

    /// The same value as an object of its own, from which paths start again.
    pub(super) fn called(&self, name: &str) -> Self {
        Self::root(&format!("{}, {name}", self.origin), self.value)
    }

    pub(super) fn get(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { origin: self.origin.clone(), path, value: &self.value[key] }
    }

    pub(super) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(super) fn error(&self, problem: impl Display) -> Error {
        anyhow!("{self}: {problem}")
    }

    /// A map or a list is not quoted, since it may hold a token.
    pub(super) fn read<T>(
        &self,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let found = || match self.value {
            Value::Object(_) => "a map".into(),
            Value::Array(_) => "a list".into(),
            Value::String(text) if text.contains([':', '\n']) => "this text".into(),
            other => other.to_string(),
        };
        let refuse = || self.error(format_args!("{} is not allowed: expected {expected}", found()));
        self.is_set().then(|| read(self.value).ok_or_else(refuse)).transpose()
    }

    pub(super) fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let keys = self.read("a map", Value::as_object)?.into_iter().flat_map(|map| map.keys());
        Ok(keys.map(|key| (key.as_str(), self.get(key))).collect())
    }

    pub(super) fn items(&self) -> Result<Vec<Self>> {
        let items = self.read("a list", Value::as_array)?.into_iter().flatten().enumerate();
        let item = |(index, value)| Self { path: format!("{}[{index}]", self.path), value, ..self.clone() };
        Ok(items.map(item).collect())
    }

    /// Refuses a map with any other field.
    pub(super) fn has_only(&self, known: &[&str]) -> Result<()> {
        match self.entries()?.into_iter().find(|(key, _)| !known.contains(key)) {
            Some((key, _)) => {
                // Without a space after its colon, a key holds its value, which may be a token.
                let field = self.get(key.split_inclusive(':').next().unwrap_or(key));
                Err(field.error(format_args!("unknown field: expected {}", known.join(", "))))
            }
            None => Ok(()),
        }
    }

    /// To Go, empty text is the same as none.
    pub(super) fn text(&self) -> Result<Option<&'a str>> {
        Ok(self.read("text", Value::as_str)?.filter(|text| !text.is_empty()))
    }

    /// The `name` of an item in a list.
    pub(super) fn name(&self) -> Result<&'a str> {
        self.entries()?;
        self.get("name").text()?.ok_or_else(|| self.get("name").error("it is missing"))
    }

    /// Templates often quote their numbers.
    pub(super) fn number(&self) -> Result<Option<f64>> {
        self.read("a number from 0 up", |value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            number.filter(|number| (0.0..1e15).contains(number))
        })
    }

    pub(super) fn switch(&self) -> Result<Option<bool>> {
        self.read("true or false", |value| value.as_bool().or_else(|| value.as_str()?.parse().ok()))
    }

    /// To the peers, a duration of 0 is the same as none.
    pub(super) fn duration(&self) -> Result<Option<Duration>> {
        let duration = self.read("a duration with its unit, such as 30s or 5m", |value| match value {
            Value::String(text) => plimsoll_load::parse_duration(text.trim()),
            _ => (*value == 0).then_some(Duration::ZERO),
        })?;
        Ok(duration.filter(|duration| !duration.is_zero()))
    }
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.origin, if self.path.is_empty() { "" } else { ": " }, self.path)
    }
}
