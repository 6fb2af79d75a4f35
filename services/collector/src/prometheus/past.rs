//! The last week of each workload's use, from what Prometheus has kept, so that forecasts need not wait a week.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_client::prometheus::{CGROUPS, CLUSTER_LABELS, Client, Selector};
use plimsoll_load::forecast::{Band, Hour, Moments, WEEK};
use plimsoll_load::profile::{Lineage, Workload};
use plimsoll_load::text;
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{Bus, USAGE};
use plimsoll_runtime::{Backoff, Check, describe, now};
use tokio::time::sleep;

use super::row::{Row, fingerprint};
use crate::pods::Pods;

/// Reading it again fills the hours in which nothing was collected.
const AGAIN: Duration = Duration::from_hours(24);
const AFTER_FAILURE: Duration = Duration::from_mins(15);

/// Each workload's hours, the oldest first.
type Weeks = HashMap<Workload, Vec<Option<[Band; 2]>>>;

pub(super) struct Past {
    client: Client,
    /// For the CPU and for memory: each pod's mean over an hour, and its deviation.
    queries: [[String; 2]; 2],
}

impl Past {
    pub(super) fn new(client: Client, selector: &Selector) -> Self {
        let pod = format!("namespace, pod, {}", CLUSTER_LABELS.join(", "));
        let queries = |name: &str, each: fn(String) -> String| {
            let [containers, total] =
                CGROUPS.map(|which| each(format!("container_{name}{{{which},{selector}}}")));
            // As in live readings, the pod's total stands in where its containers give nothing.
            let used = format!(
                "sum by({pod}) (max by({pod}, container) ({containers})) > 0 or max by({pod}) ({total})"
            );
            ["avg", "stddev"].map(|function| format!("{function}_over_time(({used})[1h:5m])"))
        };
        let cpu = queries("cpu_usage_seconds_total", |series| format!("1000 * rate({series}[5m])"));
        Self { client, queries: [cpu, queries("memory_working_set_bytes", |series| series)] }
    }

    /// Reads and publishes the week, once `listed` says that the running pods are known, and then once a day.
    pub(super) async fn follow(mut self, pods: &Pods, listed: Check, bus: Bus, check: Check) {
        check.pass("waiting for the list of pods");
        loop {
            let mut backoff = Backoff::default();
            while !listed.passes() {
                backoff.wait().await;
            }
            check.pass("reading the last week");
            let (until, mut weeks) = (Hour::of(now()), Weeks::new());
            let result = self.read_week(until, &pods.lineage(), &mut weeks).await;
            // The stream keeps a message for only a few minutes.
            while bus.readers(USAGE).await.unwrap_or(0) == 0 {
                backoff.wait().await;
            }
            let count = weeks.len();
            for (workload, hours) in weeks {
                pods.publish_past(workload, v1::Hours::new(until, &hours));
            }
            match &result {
                Ok(()) => {
                    check.pass(format!("read the last week of {}", text::count(count as u64, "workload")))
                }
                Err(error) => check.fail(format!("the last week was not read whole: {}", describe(&**error))),
            }
            sleep(if result.is_ok() { AGAIN } else { AFTER_FAILURE }).await;
            self.client.renew();
        }
    }

    /// One query at a time, and the newest hour first, so that what is read before a failure is what counts most.
    async fn read_week(&self, until: Hour, lineage: &Lineage, weeks: &mut Weeks) -> Result<()> {
        let mut backoff = Backoff::default();
        for back in 0..WEEK {
            let mut attempts = 1..=5;
            let hour = loop {
                match self.read_hour(until - back, lineage).await {
                    Err(_) if attempts.next().is_some() => backoff.wait().await,
                    result => break result?,
                }
            };
            for (workload, moments) in hour {
                if let [Some(cpu), Some(memory)] = moments.map(|moments| moments.band()) {
                    weeks.entry(workload).or_insert_with(|| vec![None; WEEK])[WEEK - 1 - back] =
                        Some([cpu, memory]);
                }
            }
        }
        Ok(())
    }

    /// The hour that ends where `until` begins.
    async fn read_hour(&self, until: Hour, lineage: &Lineage) -> Result<HashMap<Workload, [Moments; 2]>> {
        let (time, mut workloads) =
            (Some(until.start().millis() as f64 / 1e3), HashMap::<_, [Moments; 2]>::new());
        for (resource, [mean, deviation]) in self.queries.iter().enumerate() {
            let (mut pods, mut cluster, mut has_others) = (HashMap::new(), None, false);
            let take_mean = |mut row: Row| {
                let pod = (row.take("namespace"), row.take("pod"));
                let own = fingerprint(&row.metric);
                has_others |= *cluster.get_or_insert(own) != own;
                pods.insert(pod, row.value());
            };
            if self.client.ask(mean, time).await?.read(take_mean).await? == 0 {
                break;
            }
            ensure!(!has_others, "its series are of more than one cluster; give --prometheus-selector");
            let take_deviation = |mut row: Row| {
                let pod = (row.take("namespace"), row.take("pod"));
                let mean = pods.get(&pod).filter(|mean| (0.0..1e15).contains(*mean) && row.value() < 1e15);
                if let Some((mean, workload)) = mean.zip(lineage.workload(&pod)) {
                    workloads.entry(workload).or_default()[resource]
                        .add(Band::new(*mean as f32, row.value() as f32), 1.0);
                }
            };
            self.client.ask(deviation, time).await?.read(take_deviation).await?;
        }
        Ok(workloads)
    }
}
