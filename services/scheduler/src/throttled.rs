//! A client that keeps to the pauses which the API server asks for.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, Config};
use plimsoll_client::Lenient;
use plimsoll_engine::model::Key;
use plimsoll_runtime::throttle::Throttle;

/// A client for one kind of write, so that a pause which the API server asks of that kind holds up no other.
#[derive(Clone)]
pub(crate) struct Throttled {
    pub(crate) client: Client,
    pub(crate) throttle: Throttle,
}

impl Throttled {
    pub(crate) fn new(config: Config) -> kube::Result<Self> {
        let throttle = Throttle::default();
        Ok(Self { client: throttle.client(config)?, throttle })
    }

    pub(crate) fn pods(&self, key: &Key) -> Api<Lenient<Pod>> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }
}
