//! Shows the checker every state that the pods and the claims pass through, by watches of its own.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde_json::Value;

use super::checker::{GANG, Snapshot, Verdict, label, millicores, name, node};
use super::site::{GUARDED, SIZED};
use crate::Objects;

/// What has been seen to happen to pods, which shows that each rule had something to hold for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many were bound.
    pub bound: usize,
    /// Of those, how many had a hard spread constraint.
    pub spread: usize,
    /// How many had a device.
    pub with_devices: usize,
    /// How many were members of gangs.
    pub in_gangs: usize,
    /// How many came to request less than they declared.
    pub sized: usize,
    /// How many were preempted.
    pub preempted: usize,
    /// Of those, how many had a disruption budget.
    pub guarded: usize,
}

impl Tally {
    fn note(&mut self, old: Option<&Value>, new: &Value) {
        let begins = |test: &dyn Fn(&Value) -> bool| usize::from(test(new) && !old.is_some_and(test));
        let bound = begins(&|pod| node(pod).is_some());
        self.bound += bound;
        self.spread += bound * usize::from(new["spec"]["topologySpreadConstraints"].is_array());
        self.with_devices += bound * usize::from(new["spec"]["resourceClaims"].is_array());
        self.in_gangs += bound * usize::from(label(new, GANG).is_some());
        self.sized += begins(&|pod| label(pod, "app") == Some(SIZED.0) && millicores(pod) < SIZED.1);
        // The flow deletes without a grace period.
        let preempted = begins(&|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 1);
        self.preempted += preempted;
        self.guarded += preempted * usize::from(label(new, "app") == Some(GUARDED.0));
    }
}

fn api<K: Resource<DynamicType = ()>>(objects: &Objects) -> Api<DynamicObject> {
    Api::all_with(objects.client(), &ApiResource::erase::<K>(&()))
}

pub(super) async fn list<K: Resource<DynamicType = ()>>(objects: &Objects) -> Result<Snapshot> {
    let list = api::<K>(objects).list(&ListParams::default()).await?;
    Ok(list.iter().map(serde_json::to_value).collect::<Result<_, _>>()?)
}

pub(super) async fn check_at_rest(objects: &Objects) -> Result<()> {
    Ok(list::<Pod>(objects).await?.check_at_rest(&list::<ResourceClaim>(objects).await?)?)
}

/// Ends only with a violation.
pub(super) async fn run(objects: &Objects, tally: &Mutex<Tally>) -> Result<Infallible> {
    let mut has_budget_held = false;
    let pods = follow(api::<Pod>(objects), |pods, old, new| {
        tally.lock().note(old, new);
        pods.check_pod(new)?;
        let budget = pods.check_budget();
        has_budget_held |= budget.is_ok();
        if has_budget_held { budget } else { Ok(()) }
    });
    let claims = follow(api::<ResourceClaim>(objects), |claims, _, _| claims.check_claims());
    tokio::select! { result = pods => result, result = claims => result }
}

/// Calls `check` with all the objects, and with one of them as it was and as it is, whenever that may have changed.
async fn follow(
    api: Api<DynamicObject>,
    mut check: impl FnMut(&Snapshot, Option<&Value>, &Value) -> Verdict,
) -> Result<Infallible> {
    let (mut events, mut all, mut listed) =
        (pin!(watcher(api, Config::default())), Snapshot::default(), Vec::new());
    loop {
        match events.next().await.context("a watch has ended")? {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.push(serde_json::to_value(object)?),
            Ok(Event::InitDone) => {
                let old = std::mem::replace(&mut all, listed.drain(..).collect());
                all.0.iter().try_for_each(|(name, new)| check(&all, old.0.get(name), new))?;
            }
            Ok(Event::Apply(object)) => {
                let new = serde_json::to_value(object)?;
                let old = all.0.insert(name(&new).into(), new.clone());
                check(&all, old.as_ref(), &new)?;
            }
            Ok(Event::Delete(object)) => drop(all.0.remove(&object.metadata.name.unwrap_or_default())),
            // The API server may be away.
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
}
