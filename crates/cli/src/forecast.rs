//! What is expected of the next 24 hours, for people and for programs.

use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::forecast::Method;
use plimsoll_protos::{time, v1};
use serde::Serialize;

use crate::spell::{age, bytes, millicores, percent};

/// A node's peaks.
#[derive(Serialize)]
pub(crate) struct Peaks {
    pub(crate) cpu: Peak,
    pub(crate) memory: Peak,
}

#[derive(Serialize)]
pub(crate) struct Peak {
    #[serde(rename = "peak")]
    pub(crate) value: f64,
    at: String,
    #[serde(skip)]
    time: Time,
}

impl Peaks {
    pub(crate) fn new(node: &v1::NodeForecast) -> Option<Self> {
        let read = |peak: Option<v1::Peak>| {
            let time = time(peak?.at, "at").ok()?;
            Some(Peak { value: peak?.value, at: time.to_string(), time })
        };
        Some(Self { cpu: read(node.cpu)?, memory: read(node.memory)? })
    }
}

impl Peak {
    /// Such as `84% in 5h`, as seen from `now`.
    pub(crate) fn spell(&self, now: Time) -> String {
        let wait = self.time.since(now);
        let when = if wait.as_secs() < 60 { "now".into() } else { format!("in {}", age(wait)) };
        format!("{} {when}", percent(self.value))
    }
}

/// What a decision expected.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Expected {
    method: Option<&'static str>,
    peak_cpu_millicores: i64,
    peak_memory_bytes: i64,
    run_seconds: Option<u64>,
    /// With the pod.
    node: Peaks,
}

impl Expected {
    pub(crate) fn new(expected: &v1::Expected) -> Option<Self> {
        Some(Self {
            method: expected.method().read().map(Method::name),
            peak_cpu_millicores: expected.pod_peak?.cpu_millicores.ceil() as i64,
            peak_memory_bytes: expected.pod_peak?.memory_bytes.ceil() as i64,
            run_seconds: expected.run.and_then(|run| run.seconds.try_into().ok()),
            node: Peaks::new(expected.node.as_ref()?)?,
        })
    }

    pub(crate) fn spell_pod(&self) -> String {
        let Some(method) = self.method else {
            return "none yet, so its estimate counts for the whole day".into();
        };
        let (cpu, memory) =
            (millicores(self.peak_cpu_millicores as f64), bytes(self.peak_memory_bytes as f64));
        let run = self.run_seconds.map(|seconds| format!(", for {}", age(Duration::from_secs(seconds))));
        format!("up to {cpu} and {memory}{} (method: {method})", run.unwrap_or_default())
    }

    pub(crate) fn spell_node(&self, decided_at: Time) -> String {
        let Peaks { cpu, memory } = &self.node;
        format!(
            "with the pod, CPU peaks at {} and memory at {}",
            cpu.spell(decided_at),
            memory.spell(decided_at)
        )
    }
}
