//! Each kind of object that bears on sizes.

use std::collections::BTreeMap;

use k8s_openapi::api::autoscaling::v2::{CrossVersionObjectReference, HorizontalPodAutoscaler, MetricSpec};
use k8s_openapi::api::core::v1 as api;
use kube_core::ResourceExt;
use plimsoll_engine::model::{Key, Quantity};
use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::{Cluster, LimitRange, Node, Quota, Range, Resource, Scaler, Scope};
use serde::de::DeserializeOwned;

use super::VerticalPodAutoscaler;
use crate::Slim;
use crate::convert::{ResourceList, amount};

/// A kind of object that the sizer is told of.
pub trait Fact: kube_core::Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {
    /// Tells it of one's new state, which is `None` once it is gone.
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>);
}

impl Fact for api::Pod {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        match object {
            Some(pod) => cluster.set_pod(super::pod(pod)),
            None => drop(cluster.remove_pod(&key.namespace, &key.name)),
        }
    }
}

impl Fact for Slim<api::Node> {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        let node = object.map(|object| {
            let allocatable = object.status.as_ref().and_then(|status| status.allocatable.as_ref());
            let mut node = Node::default();
            (node.labels, node.allocatable) = (object.labels().clone(), usage(allocatable));
            node
        });
        set(&mut cluster.nodes, key, node);
    }
}

impl Fact for api::Namespace {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        cluster.namespace(&key.name).scope =
            object.and_then(|it| Scope::read(it.labels().get(Scope::LABEL)?));
    }
}

impl Fact for HorizontalPodAutoscaler {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        let scaler = object.and_then(|hpa| hpa.spec.as_ref()).map(|spec| {
            scaler(&spec.scale_target_ref, spec.metrics.iter().flatten().filter_map(by_utilization).collect())
        });
        set(&mut cluster.namespace(&key.namespace).hpas, key, scaler);
    }
}

impl Fact for VerticalPodAutoscaler {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        let scaler =
            object.and_then(Self::target).map(|it| scaler(it, Resource::ALL.map(|it| (it, None)).into()));
        set(&mut cluster.namespace(&key.namespace).vpas, key, scaler);
    }
}

impl Fact for api::LimitRange {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        let limits = object.and_then(|it| it.spec.as_ref()).map(|spec| {
            let ranges =
                |kind| Resource::ALL.map(|it| range(spec.limits.iter().find(|item| item.type_ == kind), it));
            let mut limits = LimitRange::default();
            (limits.container, limits.pod) = (ranges("Container"), ranges("Pod"));
            limits
        });
        set(&mut cluster.namespace(&key.namespace).limit_ranges, key, limits);
    }
}

impl Fact for api::ResourceQuota {
    fn tell(cluster: &mut Cluster, key: &Key, object: Option<&Self>) {
        let quota = object.map(|object| {
            let hard = object.spec.as_ref().and_then(|spec| spec.hard.as_ref());
            let used = object.status.as_ref().and_then(|status| status.used.as_ref());
            let read = |list: Option<&ResourceList>, resource: Resource, name: &str| {
                amount(resource.name(), list?.get(name)?)
            };
            let names =
                |resource: Resource| [resource.name().to_owned(), format!("requests.{}", resource.name())];
            let mut quota = Quota::default();
            quota.hard =
                Resource::ALL.map(|it| names(it).iter().filter_map(|name| read(hard, it, name)).min());
            quota.room = Resource::ALL.map(|it| {
                // Until the controller has counted, there may be no room at all.
                let room = |name: &String| {
                    Some(
                        read(hard, it, name)?.saturating_sub(read(used, it, name).unwrap_or(i64::MAX)).max(0),
                    )
                };
                names(it).iter().filter_map(room).min()
            });
            quota
        });
        set(&mut cluster.namespace(&key.namespace).quotas, key, quota);
    }
}

fn set<T>(map: &mut BTreeMap<String, T>, key: &Key, value: Option<T>) {
    match value {
        Some(value) => map.insert(key.name.to_string(), value),
        None => map.remove(key.name.as_str()),
    };
}

pub(super) fn of(list: Option<&ResourceList>, resource: Resource) -> Option<i64> {
    amount(resource.name(), list?.get(resource.name())?)
}

pub(super) fn usage(list: Option<&ResourceList>) -> Usage {
    Resource::ALL.into_iter().map(|resource| resource.amount(of(list, resource).unwrap_or(0) as f64)).sum()
}

fn scaler(target: &CrossVersionObjectReference, requests: Vec<(Resource, Option<String>)>) -> Scaler {
    let mut scaler = Scaler::default();
    (scaler.kind, scaler.name, scaler.requests) = (target.kind.clone(), target.name.clone(), requests);
    scaler
}

fn by_utilization(metric: &MetricSpec) -> Option<(Resource, Option<String>)> {
    let of_pod = metric.resource.as_ref().map(|it| (&it.name, &it.target, None));
    let of_one =
        metric.container_resource.as_ref().map(|it| (&it.name, &it.target, Some(it.container.clone())));
    // The controller goes by which figure is given, and not by the target's type.
    let (name, _, container) = of_pod.or(of_one).filter(|(_, target, _)| target.average_value.is_none())?;
    Some((Resource::ALL.into_iter().find(|resource| resource.name() == name)?, container))
}

fn range(item: Option<&api::LimitRangeItem>, resource: Resource) -> Range {
    let mut range = Range::default();
    if let Some(item) = item {
        (range.min, range.max) = (of(item.min.as_ref(), resource), of(item.max.as_ref(), resource));
        let ratio = item.max_limit_request_ratio.as_ref().and_then(|ratios| ratios.get(resource.name()));
        let ratio = ratio.and_then(|ratio| ratio.0.parse::<Quantity>().ok());
        range.ratio = ratio.map(|ratio| (ratio.millis() as f64 / 1000.0).max(1.0));
    }
    range
}
