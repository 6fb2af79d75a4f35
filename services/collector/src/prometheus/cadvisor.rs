//! The use of pods, from the series that Prometheus scrapes off each kubelet's cAdvisor.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Reading;
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::now;

use super::client::{Client, Row};
use super::selector::Selector;

pub(super) struct Cadvisor {
    /// For each pod: when it was last scraped, its cores, its bytes, and when its last container started.
    queries: [String; 4],
    /// The scrape of each pod that the last round saw, in seconds by the server's clock.
    seen: HashMap<Key, f64>,
}

impl Cadvisor {
    pub(super) fn new(selector: &Selector) -> Self {
        // The series without a container are the pod's totals, and `POD` is its sandbox.
        let series =
            |name| format!(r#"container_{name}{{container!="",container!="POD",pod!="",{selector}}}"#);
        // Replicas of Prometheus hold the same series, and a restarted container has two for a while.
        let sum =
            |each: String| format!("sum by(namespace, pod) (max by(namespace, pod, container) ({each}))");
        let cpu = series("cpu_usage_seconds_total");
        let queries = [
            format!("max by(namespace, pod) (timestamp({cpu}))"),
            sum(format!("irate({cpu}[5m]) and {cpu}")),
            sum(series("memory_working_set_bytes")),
            format!("max by(namespace, pod) ({})", series("start_time_seconds")),
        ];
        Self { queries, seen: HashMap::new() }
    }

    /// A reading for each pod that has been scraped since the last round.
    pub(super) async fn readings(&mut self, client: &Client) -> Result<Vec<(Key, Reading)>> {
        let ([scraped_at, others @ ..], asked_at) = (&self.queries, now());
        let scrapes = client.query(scraped_at, None).await?;
        let Some(evaluated_at) = scrapes.first().map(Row::evaluated_at) else { return Ok(Vec::new()) };
        let others = try_join_all(others.iter().map(|query| client.query(query, Some(evaluated_at)))).await?;
        let others: Vec<_> = others.into_iter().map(by_pod).collect();
        let seen = std::mem::replace(&mut self.seen, by_pod(scrapes));

        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let readings = self.seen.iter().filter_map(|(pod, scraped_at)| {
            let [cpu, memory, started_at] = [0, 1, 2].map(|query| others.get(query)?.get(pod).copied());
            let reading = Reading {
                // Some set-ups drop the start time. Such a pod counts as an old one, which teaches no warm-up.
                started_at: started_at
                    .map_or(Time::from_millis(1), |since_epoch| Time::default() + seconds(since_epoch)),
                at: asked_at - seconds(evaluated_at - scraped_at),
                period: seconds(scraped_at - seen.get(pod)?),
                usage: Usage { cpu: 1000.0 * cpu?, memory: memory? },
                ..Reading::default()
            };
            Some((pod.clone(), reading))
        });
        Ok(readings.collect())
    }

    /// How many pods the last round found.
    pub(super) fn pods(&self) -> usize {
        self.seen.len()
    }
}

fn by_pod(rows: Vec<Row>) -> HashMap<Key, f64> {
    let entry =
        |mut row: Row| Some(((row.metric.remove("namespace")?, row.metric.remove("pod")?), row.value()));
    rows.into_iter().filter_map(entry).collect()
}
