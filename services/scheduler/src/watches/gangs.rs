//! Watches PodGroups, whose APIs may be installed at any time, and the members that have succeeded.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use plimsoll_engine::model::{GangApi, Key, Name};
use plimsoll_engine::{GangUpdate, Update};
use plimsoll_kube::{Convert, KubernetesPodGroup, PluginsPodGroup, Slim, VolcanoPodGroup, convert};
use tokio::sync::Notify;

use super::Input;
use super::objects::{Need, State, Watches};
use crate::volcano::Unadmitted;

/// How often an API that is absent is looked for.
const INSTALLED_WITHIN: Duration = Duration::from_secs(10);
const SUCCEEDED: &str = "succeeded-pods";

impl Watches {
    pub(crate) fn gangs(&mut self, unadmitted: Unadmitted) {
        let first_group = Arc::<Notify>::default();
        self.pod_groups::<PluginsPodGroup>(GangApi::SchedulerPlugins, first_group.clone(), |_, _| {});
        self.pod_groups::<KubernetesPodGroup>(GangApi::Kubernetes, first_group.clone(), |_, _| {});
        self.pod_groups::<VolcanoPodGroup>(GangApi::Volcano, first_group.clone(), move |key, group| {
            unadmitted.note(key, group)
        });
        self.succeeded_members(first_group);
    }

    fn pod_groups<K: Convert>(
        &mut self,
        api: GangApi,
        first_group: Arc<Notify>,
        note: impl Fn(&Key, Option<&K>) + Send + 'static,
    ) {
        let name = Name::from(format!("{}.{}", K::plural(&()), api.group()));
        let watch = self.watch::<K>(self.status.optional(&name)).optional().if_permitted();
        let availability = move |is_readable| Some(Update::Gangs(GangUpdate::Readable(api, is_readable)));
        self.follow(
            name,
            Need::Tried,
            watch.expected_within(INSTALLED_WITHIN).events(),
            availability,
            move |key, state: State<K>| {
                let group = state.read();
                first_group.notify_one();
                note(&key, group.as_ref());
                K::updates(key, group).into_iter().map(Input::Update)
            },
        );
    }

    /// A cluster may keep very many pods that have ended, so they are not listed until it has a PodGroup.
    fn succeeded_members(&mut self, first_group: Arc<Notify>) {
        let (check, clock) = (self.status.optional(SUCCEEDED), self.clock.clone());
        check.pass("there is no PodGroup that they could count for");
        let watch = self.watch::<Slim<Pod>>(check).fields("status.phase=Succeeded");
        let events = async move {
            first_group.notified().await;
            watch.events()
        };
        self.follow(
            SUCCEEDED.into(),
            Need::None,
            events.flatten_stream(),
            |_| None,
            move |key, state: State<Slim<Pod>>| {
                let update = state.read().and_then(|pod| convert::succeeded(&pod, clock.now()));
                [Input::Update(update.unwrap_or(Update::Gangs(GangUpdate::Succeeded(key, None))))]
            },
        );
    }
}
