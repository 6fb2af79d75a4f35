//! Watches the objects of dynamic resource allocation. The server may lack them, and the role may not allow them.

use std::sync::Arc;

use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use parking_lot::RwLock;
use plimsoll_engine::model::{CLASS_RESOURCE_PREFIX, Name};
use plimsoll_engine::{DeviceUpdate, Update};
use plimsoll_kube::{AlphaDeviceTaintRule, BetaDeviceTaintRule, Convert, DeviceTaintRule, Slim};
use rustc_hash::FxHashMap;

use super::Input;
use super::objects::{CLAIMS, Need, State, Watches};

/// The extended resource that each class serves, for those who cannot ask the engine.
#[derive(Clone, Default)]
pub(crate) struct DeviceResources(Arc<RwLock<FxHashMap<Name, Name>>>);

impl DeviceResources {
    pub(crate) fn contains(&self, resource: &str) -> bool {
        resource.starts_with(CLASS_RESOURCE_PREFIX) || self.0.read().values().any(|served| served == resource)
    }

    fn note(&self, update: &Update) {
        match update {
            Update::DeviceClass(class, Some(resource)) => {
                drop(self.0.write().insert(class.clone(), resource.clone()))
            }
            Update::DeviceClass(class, None) => drop(self.0.write().remove(class)),
            _ => {}
        }
    }
}

impl Watches {
    pub(crate) fn devices(&mut self, served: DeviceResources) {
        self.device_kind::<DeviceClass>(move |update| served.note(update));
        self.device_kind::<Slim<ResourceSlice>>(|_| {});
        self.device_kind::<Slim<ResourceClaim>>(|_| {});
        self.taint_rules::<AlphaDeviceTaintRule>();
        self.taint_rules::<BetaDeviceTaintRule>();
        self.taint_rules::<DeviceTaintRule>();
    }

    fn device_kind<K: Convert>(&mut self, note: impl Fn(&Update) + Send + 'static) {
        let name = Name::from(K::plural(&()));
        let watch = self.watch::<K>(self.status.required(&name)).optional().if_permitted();
        let watch = if name == CLAIMS { watch.relist_on(self.relist_claims.clone()) } else { watch };
        let availability =
            |is_readable| Some(Update::Devices(DeviceUpdate::Readable(K::plural(&()).into(), is_readable)));
        self.follow(name, Need::Current, watch.events(), availability, move |key, state: State<K>| {
            let updates = K::updates(key, state.read());
            updates.iter().for_each(&note);
            updates.into_iter().map(Input::Update)
        });
    }

    fn taint_rules<K: Convert>(&mut self) {
        let name = Name::from(format!("{}.{}", K::plural(&()), K::version(&())));
        let watch = self.watch::<K>(self.status.optional(&name)).optional().if_permitted();
        let convert = |key, state: State<K>| K::updates(key, state.read()).into_iter().map(Input::Update);
        self.follow(name, Need::Tried, watch.events(), |_| None, convert);
    }
}
