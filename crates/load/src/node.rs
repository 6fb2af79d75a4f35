//! What is known of one node: raw samples, and the figures made from them.

use std::cmp::Ordering;
use std::fmt;
use std::time::Duration;

use crate::{Fraction, PerSignal, Time};

/// Where a sample comes from. When two sources give the same signal, the greater one is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A Prometheus that scrapes node-exporter.
    Prometheus,
    /// node-exporter, scraped directly.
    NodeExporter,
    /// The node's own `/proc`.
    Host,
    /// The kubelet, whose figures are some seconds old and count page cache that is in use as load.
    Kubelet,
}

impl Source {
    /// The name in flags and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prometheus => "prometheus",
            Self::NodeExporter => "node-exporter",
            Self::Host => "host",
            Self::Kubelet => "kubelet",
        }
    }
}

impl Ord for Source {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |source: Self| (source != Self::Kubelet, source as u8);
        rank(*self).cmp(&rank(*other))
    }
}

impl PartialOrd for Source {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// One reading of a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The Node's name.
    pub node: String,
    /// Who read it.
    pub source: Source,
    /// The end of the time that the values cover.
    pub at: Time,
    /// How long a time the values cover, which is also how soon the next sample is expected.
    pub period: Duration,
    /// The signals that could be read.
    pub values: PerSignal<Option<Fraction>>,
}

impl Sample {
    /// The longest time that one sample may cover.
    pub const MAX_PERIOD: Duration = Duration::from_mins(10);
}

/// A way to sum up a signal over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    /// The mean of the last few seconds, or the latest sample of a slower source.
    Now,
    /// The time-weighted mean of the last few minutes.
    Average,
    /// The highest average of about the last hour.
    Peak,
}

impl Window {
    /// Every window, shortest first.
    pub const ALL: [Self; 3] = [Self::Now, Self::Average, Self::Peak];
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Now => "now",
            Self::Average => "average",
            Self::Peak => "peak",
        })
    }
}

/// One signal, over each window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    /// Absent when the figures were read from annotations.
    pub now: Option<Fraction>,
    /// See [`Window::Average`].
    pub average: Fraction,
    /// See [`Window::Peak`].
    pub peak: Fraction,
}

impl Figures {
    /// The figure of one window.
    pub fn get(&self, window: Window) -> Option<Fraction> {
        match window {
            Window::Now => self.now,
            Window::Average => Some(self.average),
            Window::Peak => Some(self.peak),
        }
    }
}

/// A node's figures at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeLoad {
    /// The time of the newest sample.
    pub sampled_at: Time,
    /// When the figures stop being live, if no later sample comes.
    pub expires_at: Time,
    /// The signals that are known.
    pub signals: PerSignal<Option<Figures>>,
}

impl NodeLoad {
    /// Whether the node has been silent for a whole peak window, so that its figures say nothing.
    pub fn is_forgotten(&self, now: Time, peak_window: Duration) -> bool {
        now > self.expires_at.max(self.sampled_at + peak_window)
    }
}

/// How uneven a cluster is, from each node's CPU, memory and disk: the population standard deviation
/// of 50·cpu + 40·memory + 10·disk. Lower is better.
pub fn balance(nodes: impl IntoIterator<Item = [f64; 3]>) -> Option<f64> {
    let loads: Vec<f64> =
        nodes.into_iter().map(|[cpu, memory, disk]| 50.0 * cpu + 40.0 * memory + 10.0 * disk).collect();
    let count = loads.len() as f64;
    let mean = loads.iter().sum::<f64>() / count;
    (!loads.is_empty()).then(|| (loads.iter().map(|load| (load - mean).powi(2)).sum::<f64>() / count).sqrt())
}

/// Whether a Node with these labels is not meant to be measured, so that its silence is no fault.
pub fn is_left_out<'a>(label: impl Fn(&str) -> Option<&'a str>) -> bool {
    label("plimsoll.dev/measure") == Some("false")
        || label("kubernetes.io/os").is_some_and(|os| os != "linux")
        // These are no machines, and run no DaemonSet.
        || label("eks.amazonaws.com/compute-type") == Some("fargate")
        || label("type") == Some("virtual-kubelet")
}

/// Whether Kubernetes could have a Node of this name.
pub fn is_node_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balance_is_the_deviation_of_the_weighted_load() {
        assert_eq!(balance([[1.0, 1.0, 1.0], [0.0, 0.0, 0.0]]), Some(50.0));
        assert_eq!(balance([]), None);
    }

    #[test]
    fn node_names_are_dns_subdomains() {
        assert!(is_node_name("ip-10-0-0-1.eu-west-1.compute.internal"));
        for name in ["", "Node", "a..b", "-a", "a b", "a.*", "a>"] {
            assert!(!is_node_name(name), "{name}");
        }
    }
}
