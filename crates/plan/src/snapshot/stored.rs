use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::history::History;
use crate::Error;

pub(super) const VERSION: u32 = 1;

/// All that a plan is made from. Serialized as JSON, it is a [`plimsoll_kube::Snapshot`] with a `history` besides.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub(super) version: u32,
    pub(crate) taken_at: meta::Time,
    pub(crate) server_version: Option<String>,
    /// The kinds that could not be listed.
    pub(crate) unseen: Vec<String>,
    pub(crate) items: Vec<Box<RawValue>>,
    pub(crate) history: History,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Snapshot {
    /// Reads a whole file, or says what is wrong with it.
    pub fn read(json: &[u8]) -> Result<Self, Error> {
        match serde_json::from_slice::<Self>(json) {
            Ok(snapshot) => snapshot.checked(),
            Err(error) => match serde_json::from_slice(json) {
                Ok(Versioned { version }) if version != VERSION => Err(Error::Version(version)),
                _ => Err(Error::Malformed(error.to_string())),
            },
        }
    }

    pub(super) fn checked(mut self) -> Result<Self, Error> {
        if self.version != VERSION {
            Err(Error::Version(self.version))
        } else if self.history.settle() {
            Ok(self)
        } else {
            Err(Error::Malformed("its timeline is out of bounds, or a series goes beyond it".into()))
        }
    }
}
