//! What would explain each check that a service may fail. Causes lie upstream, so no chain is a circle.

use super::finding::Fault::{self, Down, Failing};
use super::finding::Part::{self, Aggregator, Annotator, Collector, Nats, Scheduler};

pub(super) fn of_check(service: Part, name: &str, detail: &str) -> Vec<Fault> {
    let own = |check: &str| Failing(service, check.into());
    match (service, name) {
        (_, "nats") => vec![Down(Nats)],
        (_, "api-server") => Vec::new(),
        (Aggregator, "replicas" | "load" | "profiles" | "forecasts" | "gpus") => {
            vec![Down(Nats), own("nats")]
        }
        (Scheduler, "aggregator") => vec![Down(Aggregator)],
        (Scheduler, "profiles" | "forecasts" | "gpus" | "containers") => {
            vec![Down(Aggregator), own("aggregator")]
        }
        (Scheduler, "sizing") if !detail.contains("paused") => vec![own("containers"), own("api-server")],
        (Scheduler, "load") => of_missing_load(),
        (_, "lease" | "permissions" | "kubernetes" | "writes") => vec![own("api-server")],
        _ if detail.starts_with("cannot watch") || detail.starts_with("cannot list") => {
            vec![own("api-server")]
        }
        _ => Vec::new(),
    }
}

pub(super) fn of_missing_load() -> Vec<Fault> {
    vec![Down(Nats), Down(Collector), Down(Aggregator), Failing(Scheduler, "aggregator".into())]
}

/// A replica holds the Lease only while it can do the work.
pub(super) fn of_no_leader(service: Part) -> Vec<Fault> {
    let needs_nats = (service == Annotator).then_some(Down(Nats));
    [Down(service), Failing(service, "lease".into())].into_iter().chain(needs_nats).collect()
}
