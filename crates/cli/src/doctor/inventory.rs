//! Reads what the namespace holds of the chart. Only the right to list pods is needed; the others add the reasons.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use kube::api::ListParams;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::finding::Part;
use super::pods::{Controller, Inventory};
use super::trouble::{Evidence, Remark, is_ready};
use crate::cluster::Cluster;

/// Of how many objects the latest Event is kept. The namespace may be shared with much else.
const REMARKS: usize = 20_000;

pub(super) async fn take(cluster: &Cluster, namespace: &str) -> Result<Inventory> {
    let (mut pods, mut is_shadow) = (BTreeMap::new(), false);
    let keep = |pod: Pod| {
        // Other controllers make a successor at once, and a StatefulSet does not.
        let part =
            part(&pod).filter(|part| *part == Part::Nats || pod.metadata.deletion_timestamp.is_none())?;
        *pods.entry(part).or_default() += 1;
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        is_shadow |= containers.flat_map(|it| it.args.iter().flatten()).any(|arg| arg == "--shadow");
        (!is_ready(&pod)).then_some((part, pod))
    };
    let living = of_chart().fields("status.phase!=Failed,status.phase!=Succeeded");
    let unready = cluster.list(&cluster.api(Some(namespace)), living, keep).await?;
    let controllers = tokio::join!(
        controllers(cluster, namespace, |it: &Deployment| it.spec.as_ref()?.replicas),
        controllers(cluster, namespace, |it: &StatefulSet| it.spec.as_ref()?.replicas),
        controllers(cluster, namespace, |it: &DaemonSet| Some(it.status.as_ref()?.desired_number_scheduled)),
    );
    let controllers = <[_; 3]>::from(controllers).into_iter().flatten().collect();
    let (namespace, evidence) = (namespace.into(), Evidence::default());
    let mut inventory = Inventory { namespace, pods, unready, controllers, evidence, is_shadow };
    if !inventory.unready.is_empty() || inventory.lacks_pods() {
        inventory.evidence = evidence_in(cluster, &inventory.namespace).await;
    }
    Ok(inventory)
}

fn of_chart() -> ListParams {
    ListParams::default().labels("app.kubernetes.io/name=plimsoll")
}

fn part(object: &impl Resource) -> Option<Part> {
    let component = object.labels().get("app.kubernetes.io/component")?;
    [Part::Credentials, Part::Nats].into_iter().chain(Part::SERVICES).find(|part| part.name() == component)
}

async fn controllers<K>(cluster: &Cluster, namespace: &str, wants: fn(&K) -> Option<i32>) -> Vec<Controller>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let keep = |object: K| {
        Some(Controller {
            part: part(&object)?,
            name: object.name_any(),
            wants: wants(&object)?.try_into().ok()?,
        })
    };
    cluster.list(&cluster.api(Some(namespace)), of_chart(), keep).await.unwrap_or_default()
}

async fn evidence_in(cluster: &Cluster, namespace: &str) -> Evidence {
    let claims = cluster.api::<PersistentVolumeClaim>(Some(namespace));
    let claims = cluster.list(&claims, ListParams::default(), Some).await.ok();
    let mut latest = HashMap::new();
    let note = |event: Event| {
        let observed = event.series.and_then(|series| series.last_observed_time).or(event.event_time);
        let at = event.last_timestamp.map(|at| at.0).or(observed.map(|at| at.0));
        let object = (event.involved_object.kind?, event.involved_object.name?);
        if latest.get(&object).map_or(latest.len() < REMARKS, |(earlier, _)| *earlier <= at) {
            latest.insert(object, (at, Remark { reason: event.reason?, message: event.message? }));
        }
        None::<()>
    };
    // Without Events there is less to say, and no less to find.
    let _ = cluster.list(&cluster.api(Some(namespace)), ListParams::default(), note).await;
    Evidence { claims, remarks: latest.into_iter().map(|(object, (_, remark))| (object, remark)).collect() }
}
