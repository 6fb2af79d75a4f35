//! The queries of a history. They need no recording rules.

use std::time::Duration;

use plimsoll_client::prometheus::{CGROUPS, CLUSTER_LABELS, Directory};

/// Makes a query, given further matchers for its series.
pub(super) type Query<'a> = &'a dyn Fn(&str) -> String;

/// How a step's figure is taken from samples that come at some interval.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) step: Duration,
    pub(super) interval: Duration,
}

impl Window {
    fn has_one_sample(self) -> bool {
        self.step < self.interval * 2
    }

    /// A rate needs the sample before the step too.
    fn rate(self, series: &str) -> String {
        if self.has_one_sample() {
            format!("irate({series}[{}s])", self.interval.as_secs() * 5 / 2)
        } else {
            format!("rate({series}[{}s])", (self.step + self.interval).as_secs())
        }
    }

    fn over(self, function: &str, series: &str) -> String {
        if self.has_one_sample() {
            format!("last_over_time({series}[{}s])", self.interval.as_secs() * 3 / 2)
        } else {
            format!("{function}_over_time({series}[{}s])", self.step.as_secs())
        }
    }

    /// Each container's millicores, or its pod's where containers are not measured.
    pub(super) fn cpu(self, matchers: &str) -> String {
        by_container("cpu_usage_seconds_total", matchers, |series| format!("1000 * {}", self.rate(series)))
    }

    /// Its most bytes, likewise.
    pub(super) fn memory(self, matchers: &str) -> String {
        by_container("memory_working_set_bytes", matchers, |series| self.over("max", series))
    }

    /// The busy share of each machine's CPU. Many keep only the idle time, and the rest of each CPU's second is then busy.
    pub(super) fn machine_cpu(self, matchers: &str) -> String {
        let over_cpus = |function, modes| {
            format!(
                "{function} without(cpu, mode) ({})",
                self.rate(&format!("node_cpu_seconds_total{{mode{modes},{matchers}}}"))
            )
        };
        let (idle, all) = (over_cpus("sum", r#"=~"idle|iowait""#), over_cpus("sum", r#"!="""#));
        format!(
            "1 - {idle} / (({all} and {}) or {})",
            over_cpus("count", r#"="user""#),
            over_cpus("count", r#"="idle""#)
        )
    }

    pub(super) fn machine_memory(self, matchers: &str) -> String {
        let [available, total] = ["Available", "Total"]
            .map(|it| self.over("avg", &format!("node_memory_Mem{it}_bytes{{{matchers}}}")));
        format!("1 - {available} / {total}")
    }

    /// The millicores of each machine's root cgroup.
    pub(super) fn root_cpu(self, matchers: &str) -> String {
        format!("1000 * {}", self.rate(&format!(r#"container_cpu_usage_seconds_total{{id="/",{matchers}}}"#)))
    }

    pub(super) fn root_memory(self, matchers: &str) -> String {
        self.over("avg", &format!(r#"container_memory_working_set_bytes{{id="/",{matchers}}}"#))
    }
}

fn by_container(name: &str, matchers: &str, each: impl Fn(&str) -> String) -> String {
    let labels =
        [&["namespace", "pod", "container"][..], &Directory::LABELS, &CLUSTER_LABELS].concat().join(", ");
    let [containers, totals] = CGROUPS.map(|which| each(&format!("container_{name}{{{which},{matchers}}}")));
    format!("max by({labels}) ({containers}) or on(namespace, pod) max by({labels}) ({totals})")
}

/// How many samples of this series each cluster has had in an hour.
pub(super) fn samples(name: &str, matchers: &str) -> String {
    format!("max by({}) (count_over_time({name}{{{matchers}}}[1h]))", CLUSTER_LABELS.join(", "))
}
