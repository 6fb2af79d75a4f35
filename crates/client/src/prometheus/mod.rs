//! The query API of Prometheus and its look-alikes, for the collector and the command.

mod answer;
mod client;
mod directory;
mod selector;

pub use answer::Labels;
pub use client::{Client, Pending, Server};
pub use directory::Directory;
pub use selector::Selector;

/// The labels by which a Prometheus that holds several clusters usually tells them apart.
pub const CLUSTER_LABELS: [&str; 8] = [
    "cluster",
    "cluster_id",
    "cluster_name",
    "clusterID",
    "clusterName",
    "k8s_cluster",
    "k8s_cluster_name",
    "kubernetes_cluster",
];

/// Matchers for cAdvisor's series of containers, and for those of whole pods. The sandbox's series have the
/// container `POD`, or else an image and no container.
pub const CGROUPS: [&str; 2] =
    [r#"container!="",container!="POD",pod!="""#, r#"container="",image="",pod!="""#];
