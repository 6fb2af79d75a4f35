//! Reads Kubernetes objects, whatever values the API server has let into them.
//!
//! The API server accepts times that `k8s-openapi` cannot hold, such as the last second of the year 9999, which
//! people write to mean "never". One of those would fail the list that it is in.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_core::Resource;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

const EARLIEST: &str = "0001-01-01T00:00:00Z";
const LATEST: &str = "9999-12-30T00:00:00Z";

/// Decodes JSON as [`Lenient`] does, at no extra cost unless it has such a time.
pub fn from_slice<K: DeserializeOwned>(json: &[u8]) -> serde_json::Result<K> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(json).map(Lenient::into_inner))
}

/// An object in which each time that is out of range has become the nearest that is not. It can stand for `K`
/// in an `Api`.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Lenient<K>(K);

impl<K> Lenient<K> {
    /// Unwraps it. Its times stay as they were clamped.
    pub fn into_inner(self) -> K {
        self.0
    }
}

impl<K> From<K> for Lenient<K> {
    fn from(object: K) -> Self {
        Self(object)
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Lenient<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut value = Value::deserialize(deserializer)?;
        clamp_times(&mut value);
        K::deserialize(value).map(Self).map_err(D::Error::custom)
    }
}

fn clamp_times(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Some(nearest) = nearest_time(text) {
                nearest.clone_into(text);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(clamp_times),
        Value::Object(fields) => {
            // Those are text, whatever they look like.
            let fields = fields.iter_mut().filter(|(name, _)| *name != "annotations");
            fields.for_each(|(_, field)| clamp_times(field));
        }
        _ => {}
    }
}

/// `None` unless `text` is a time that is out of range. The API server writes times in UTC, and so an offset
/// can take a year below 0 or above 9999.
fn nearest_time(text: &str) -> Option<&'static str> {
    let (date, _) = text.strip_suffix('Z')?.split_once('T')?;
    let mut parts = date.rsplitn(3, '-').map(|part| part.parse::<i64>().ok());
    let (day, month, year) = (parts.next()??, parts.next()??, parts.next()??);
    match (year, month, day) {
        (..=0, ..) => Some(EARLIEST),
        date if date >= (9999, 12, 30) => Some(LATEST),
        _ => None,
    }
}

impl<K: Resource> Resource for Lenient<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_out_of_range_becomes_the_nearest_and_nothing_else_changes() {
        for (time, year) in [
            ("9999-12-31T23:59:59Z", "9999"),
            ("9999-12-30T23:00:00.000001Z", "9999"),
            ("10000-01-01T22:59:59Z", "9999"),
            ("-0001-12-31T23:00:00Z", "0001"),
            ("-292277022399-01-01T00:00:00Z", "0001"),
            ("2026-12-31T23:59:59Z", "2026"),
        ] {
            let json = serde_json::json!({"creationTimestamp": time, "annotations": {"until": time}});
            let metadata = Lenient::<ObjectMeta>::deserialize(json).unwrap().into_inner();
            assert!(metadata.creation_timestamp.unwrap().0.to_string().starts_with(year), "{time}");
            assert_eq!(metadata.annotations.unwrap()["until"], time);
        }
    }
}
