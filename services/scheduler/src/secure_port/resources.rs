//! `/metrics/resources`: what each pod requests and is limited to.
//!
//! Scheduling keeps no limits, and few clusters scrape this. So it has a watch of its own, from the first scrape on.

use std::convert::Infallible;
use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use parking_lot::Mutex;
use plimsoll_engine::model::{Key, Name};
use plimsoll_kube::{Slim, convert};
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::metrics::TEXT_FORMAT;
use plimsoll_runtime::watch::{Event, Watch};
use plimsoll_runtime::{Service, Status};
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, SetOnce};

/// The names and help of the metrics, in the order of [`Entry::amounts`].
const METRICS: [(&str, &str); 2] = [
    ("kube_pod_resource_request", "What each pod requests, as the scheduler and the kubelet count it"),
    ("kube_pod_resource_limit", "What each pod is limited to, as the scheduler and the kubelet count it"),
];
/// The page is sent so many pods at a time. All of it can be a hundred megabytes.
const CHUNK: usize = 256;

#[derive(Default)]
pub(super) struct PodResources {
    pods: Mutex<FxHashMap<Key, Arc<Entry>>>,
    scraped: Notify,
    listed: SetOnce<()>,
}

struct Entry {
    key: Key,
    node: Name,
    scheduler: Name,
    priority: Option<i32>,
    amounts: [Box<[(Name, i64)]>; 2],
}

impl PodResources {
    pub(super) fn start(client: Client, service: &Service) -> Arc<Self> {
        let resources = Arc::<Self>::default();
        service.tasks.spawn("pod-resources", resources.clone().follow(client, service.status.clone()));
        resources
    }

    async fn follow(self: Arc<Self>, client: Client, status: Status) {
        self.scraped.notified().await;
        let watch = Watch::new(Api::<Slim<Pod>>::all(client), status.optional("pod-resources"));
        let mut events = pin!(watch.fields("status.phase!=Succeeded,status.phase!=Failed").events());
        while let Some(event) = events.next().await {
            match event {
                Event::Applied(pod) => {
                    let entry = Entry::of(&pod);
                    self.pods.lock().insert(entry.key.clone(), entry.into());
                }
                Event::Deleted((namespace, name)) | Event::Unreadable((namespace, name), _) => {
                    self.pods.lock().remove(&Key::new(namespace, name));
                }
                Event::Listed(_) => drop(self.listed.set(())),
                _ => {}
            }
        }
    }

    /// A standby's is empty, so that a sum over all replicas counts each pod once.
    pub(super) async fn page(&self, leader: &LeaderGuard) -> Response {
        if !leader.holds() {
            return [(header::CONTENT_TYPE, TEXT_FORMAT)].into_response();
        }
        self.scraped.notify_one();
        self.listed.wait().await;
        let pods: Arc<[_]> = self.pods.lock().values().cloned().collect();
        let chunks = METRICS.into_iter().enumerate().flat_map(move |(index, (name, help))| {
            let pods = pods.clone();
            let series = (0..pods.len()).step_by(CHUNK).map(move |first| {
                let mut text = String::new();
                pods[first..].iter().take(CHUNK).for_each(|pod| pod.write(&mut text, name, index));
                text
            });
            [format!("# HELP {name} {help}\n# TYPE {name} gauge\n")].into_iter().chain(series)
        });
        let body = Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>));
        ([(header::CONTENT_TYPE, TEXT_FORMAT)], body).into_response()
    }
}

impl Entry {
    fn of(pod: &Pod) -> Self {
        let spec = pod.spec.as_ref();
        Self {
            key: convert::key(&pod.metadata),
            node: spec.and_then(|spec| spec.node_name.as_deref()).unwrap_or_default().into(),
            scheduler: spec.and_then(|spec| spec.scheduler_name.as_deref()).unwrap_or_default().into(),
            priority: spec.and_then(|spec| spec.priority),
            amounts: convert::requests_and_limits(pod).map(|amounts| amounts.into_iter().collect()),
        }
    }

    fn write(&self, text: &mut String, metric: &str, index: usize) {
        let priority = self.priority.map(|priority| priority.to_string()).unwrap_or_default();
        for (resource, amount) in &self.amounts[index] {
            let labels = [
                ("namespace", self.key.namespace.as_str()),
                ("node", &self.node),
                ("pod", &self.key.name),
                ("priority", &priority),
                ("resource", resource),
                ("scheduler", &self.scheduler),
                ("unit", unit(resource)),
            ];
            let labels = labels.map(|(name, value)| format!("{name}=\"{}\"", escape(value))).join(",");
            let value = *amount as f64 / if resource == "cpu" { 1000.0 } else { 1.0 };
            let _ = writeln!(text, "{metric}{{{labels}}} {value}");
        }
    }
}

fn unit(resource: &str) -> &'static str {
    match resource {
        "cpu" => "cores",
        "memory" | "storage" | "ephemeral-storage" => "bytes",
        _ if resource.starts_with("hugepages-") => "bytes",
        _ if resource.starts_with("attachable-volumes-") => "integer",
        _ => "",
    }
}

/// The API server lets a `schedulerName` be any text.
fn escape(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
