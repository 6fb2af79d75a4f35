//! Reads YAML as Kubernetes does: a field that is null is absent, and one that is unknown is an error.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

use super::checks::expect;
use super::error::{self, ConfigError, refuse};

/// kube-scheduler refuses a null for these.
const DURATIONS: [&str; 4] = ["leaseDuration", "renewDeadline", "retryPeriod", "httpTimeout"];

pub(super) const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
pub(super) type Fields = Map<String, Value>;

/// The fields of the one document in `text`.
pub(super) fn parse(text: &str) -> error::Result<Fields> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            ConfigError::Syntax(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?;
    documents.retain(|document| !document.is_null());
    match <[Value; 1]>::try_from(documents) {
        Ok([Value::Object(fields)]) => Ok(fields),
        Ok(_) => {
            Err(ConfigError::Syntax("expected fields, such as `kind: KubeSchedulerConfiguration`".into()))
        }
        Err(all) => {
            Err(ConfigError::Syntax(format!("it holds {} documents, and one is expected", all.len())))
        }
    }
}

/// Reads an object of this kind. Where it has no `apiVersion` or `kind`, they are implied.
pub(super) fn read<T: DeserializeOwned>(mut fields: Fields, kind: &str) -> error::Result<T> {
    for (field, expected) in [("kind", kind), ("apiVersion", API_VERSION)] {
        if let Some(found) = fields.remove(field).filter(|found| !found.is_null()) {
            expect(found == expected, field, format_args!("{found}"), expected)?;
        }
    }
    serde_path_to_error::deserialize(Strict(fields.into())).or_else(|error| {
        let path = error.path().to_string();
        refuse(if path == "." { "" } else { &path }, error.into_inner())
    })
}

/// Knows of each struct's fields, even of those in `k8s_openapi`, which would skip a misspelt one.
struct Strict(Value);

impl IntoDeserializer<'_, Error> for Strict {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A key that must be one of these.
struct Key(String, &'static [&'static str]);

impl IntoDeserializer<'_, Error> for Key {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Key {
    type Error = Error;

    /// The visitor sees the key first, so that the error's path ends in it.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let key = visitor.visit_str::<Error>(&self.0)?;
        if self.1.contains(&self.0.as_str()) {
            Ok(key)
        } else {
            Err(de::Error::custom(format!("there is no such field: expected one of {}", self.1.join(", "))))
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> Deserializer<'de> for Strict {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(Self))),
            // 5.0 is as good as 5.
            Value::Number(number) => {
                match number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0) {
                    Some(whole) => visitor.visit_i64(whole as i64),
                    None => number.deserialize_any(visitor),
                }
            }
            other => other.deserialize_any(visitor),
        }
    }

    /// Only an item of a list can be null here.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_str("") } else { self.deserialize_any(visitor) }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut fields = match self.0 {
            Value::Object(fields) => fields,
            Value::Null => Fields::new(),
            _ => return Err(de::Error::custom(format!("expected fields, such as {}", known.join(", ")))),
        };
        let may_be_null = |key: &str| known.contains(&key) && !DURATIONS.contains(&key);
        fields.retain(|key, value| !(value.is_null() && may_be_null(key)));
        visitor.visit_map(MapDeserializer::new(
            fields.into_iter().map(|(key, value)| (Key(key, known), Self(value))),
        ))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Go cannot tell a field that is empty or 0 from one that is absent.
pub(super) fn or_default<T: Default + PartialEq>(field: &mut T, default: impl Into<T>) {
    if *field == T::default() {
        *field = default.into();
    }
}
