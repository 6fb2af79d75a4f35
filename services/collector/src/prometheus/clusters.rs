//! Tells from their labels whether two targets are in different clusters.

use plimsoll_client::prometheus::{CLUSTER_LABELS, Labels};

/// Those of a target's labels that may be about its cluster.
#[derive(Debug)]
pub(super) struct Cluster(Box<[(String, String)]>);

impl Cluster {
    pub(super) fn of(labels: Labels) -> Self {
        Self(labels.into_iter().filter(|(name, _)| name.to_lowercase().contains("cluster")).collect())
    }

    /// One of the usual labels counts even if only one side has it. Any other, such as
    /// `kubernetes_io_cluster_service`, may have been copied from a Service or a Node by just one job.
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        let contradicts = |own: &Self, other: &Self| {
            own.0.iter().any(|(name, value)| match other.0.iter().find(|(theirs, _)| theirs == name) {
                Some((_, theirs)) => theirs != value,
                None => CLUSTER_LABELS.contains(&name.as_str()),
            })
        };
        contradicts(self, other) || contradicts(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_that_only_one_job_has_is_no_other_cluster() {
        let cluster = |labels: &[(&str, &str)]| {
            Cluster::of(labels.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect())
        };
        assert!(
            !cluster(&[("kubernetes_io_cluster_service", "true")]).differs_from(&cluster(&[("job", "a")]))
        );
        assert!(cluster(&[]).differs_from(&cluster(&[("cluster", "a")])));
        assert!(cluster(&[("my_cluster", "a")]).differs_from(&cluster(&[("my_cluster", "b")])));
    }
}
