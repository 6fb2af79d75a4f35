//! Pages and events, in which one object that cannot be read spoils no other.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::WatchEvent;
use kube::core::Status;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::event::Key;

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub(super) metadata: ListMeta,
    pub(super) items: Option<Vec<T>>,
}

pub(super) enum Line<K> {
    Applied(Item<K>),
    Deleted(Item<K>),
    /// With its resourceVersion.
    Bookmark(String),
    Error(Box<Status>),
}

pub(super) enum Item<K> {
    Read(K),
    Unreadable { identity: Identity, json: String, cause: String },
}

/// What can be read of any object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    namespace: String,
    name: String,
    resource_version: String,
}

impl<K: Resource + DeserializeOwned> Item<K> {
    fn salvage(json: &RawValue) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }

        plimsoll_client::from_slice(json.get().as_bytes()).map(Self::Read).or_else(|error| {
            let Object { metadata } = serde_json::from_str(json.get())?;
            Ok(Self::Unreadable {
                identity: metadata,
                json: json.get().into(),
                cause: format!("{error:.200}"),
            })
        })
    }

    pub(super) fn key(&self) -> Key {
        match self {
            Self::Read(object) => (object.meta().namespace.clone().unwrap_or_default(), object.name_any()),
            Self::Unreadable { identity, .. } => (identity.namespace.clone(), identity.name.clone()),
        }
    }

    pub(super) fn version(&self) -> &str {
        match self {
            Self::Read(object) => object.meta().resource_version.as_deref().unwrap_or_default(),
            Self::Unreadable { identity, .. } => &identity.resource_version,
        }
    }
}

pub(super) fn page<K: Resource + DeserializeOwned>(text: &str) -> serde_json::Result<Page<Item<K>>> {
    if let Ok(Page { metadata, items }) = serde_json::from_str::<Page<K>>(text) {
        return Ok(Page { metadata, items: items.map(|items| items.into_iter().map(Item::Read).collect()) });
    }
    let Page { metadata, items } = serde_json::from_str::<Page<&RawValue>>(text)?;
    let items = items.map(|items| items.into_iter().map(Item::salvage).collect()).transpose()?;
    Ok(Page { metadata, items })
}

/// `None` if it is not an event at all, as when the connection was cut in the middle of it.
pub(super) fn line<K: Resource + DeserializeOwned>(text: &str) -> Option<Line<K>> {
    #[derive(Deserialize)]
    struct Raw<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    Some(match serde_json::from_str(text) {
        Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => Line::Applied(Item::Read(object)),
        Ok(WatchEvent::Deleted(object)) => Line::Deleted(Item::Read(object)),
        Ok(WatchEvent::Bookmark(bookmark)) => Line::Bookmark(bookmark.metadata.resource_version),
        Ok(WatchEvent::Error(status)) => Line::Error(status),
        Err(_) => match serde_json::from_str(text).ok()? {
            Raw { r#type: "ADDED" | "MODIFIED", object } => Line::Applied(Item::salvage(object).ok()?),
            Raw { r#type: "DELETED", object } => Line::Deleted(Item::salvage(object).ok()?),
            _ => return None,
        },
    })
}
