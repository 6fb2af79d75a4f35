//! Whole objects, from their JSON through decoding and conversion.

mod fields;
mod newer;
mod resizing;
mod slim;
mod snapshot;

use plimsoll_load::Time;
use serde::de::DeserializeOwned;
use serde_json::Value;

const NOW: &str = "2026-12-25T08:00:00Z";

fn now() -> Time {
    NOW.parse().unwrap()
}

fn decode<K: DeserializeOwned>(object: &Value) -> K {
    plimsoll_client::from_slice(&serde_json::to_vec(object).unwrap()).unwrap()
}
