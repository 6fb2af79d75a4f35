//! The extended resources that device classes serve, for those who cannot ask the engine.

use std::sync::Arc;

use parking_lot::RwLock;
use plimsoll_engine::Update;
use plimsoll_engine::model::Name;
use rustc_hash::FxHashMap;

/// By the name of the class.
#[derive(Clone, Default)]
pub(crate) struct DeviceResources(Arc<RwLock<FxHashMap<Name, Name>>>);

impl DeviceResources {
    pub(crate) fn contains(&self, resource: &str) -> bool {
        self.0.read().values().any(|served| served == resource)
    }

    pub(super) fn note(&self, update: &Update) {
        match update {
            Update::DeviceClass(class, Some(resource)) => {
                drop(self.0.write().insert(class.clone(), resource.clone()))
            }
            Update::DeviceClass(class, None) => drop(self.0.write().remove(class)),
            _ => {}
        }
    }
}
