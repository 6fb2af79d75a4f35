//! The groups of flags that one source reads.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use plimsoll_load::Shard;
use plimsoll_runtime::settings::http_url;
use url::Url;

/// Where the node's files are. In a DaemonSet they are mounted somewhere else.
#[derive(Args, Clone, Debug)]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub(crate) struct Roots {
    /// Where the node's /proc is
    #[arg(long, env = "PLIMSOLL_PROC_ROOT", default_value = "/proc", value_name = "PATH")]
    pub(crate) proc_root: PathBuf,
    /// Where the node's /sys is
    #[arg(long, env = "PLIMSOLL_SYS_ROOT", default_value = "/sys", value_name = "PATH")]
    pub(crate) sys_root: PathBuf,
    /// Where the node's / is
    #[arg(long, env = "PLIMSOLL_FS_ROOT", default_value = "/", value_name = "PATH")]
    pub(crate) fs_root: PathBuf,
}

/// How to reach a kubelet without the API server.
#[derive(Args, Clone, Debug)]
pub(crate) struct Local {
    /// Read every kubelet at its Node's address, which needs only nodes/stats, and not through the API server
    #[arg(long = "kubelet-direct", env = "PLIMSOLL_KUBELET_DIRECT")]
    pub(crate) is_direct: bool,

    /// The local kubelet [default: the address and port that its Node states]
    #[arg(long = "kubelet-url", env = "PLIMSOLL_KUBELET_URL", value_parser = http_url, requires = "node_name")]
    #[arg(id = "kubelet_url", value_name = "URL")]
    pub(crate) url: Option<Url>,

    /// A PEM file of the authorities that sign a kubelet's certificate [default: the cluster's]
    #[arg(
        long = "kubelet-ca-file",
        env = "PLIMSOLL_KUBELET_CA_FILE",
        id = "kubelet_ca_file",
        value_name = "FILE"
    )]
    pub(crate) ca_file: Option<PathBuf>,

    /// Do not verify a kubelet's certificate, which on many clusters it has signed itself
    #[arg(
        long = "kubelet-insecure-tls",
        env = "PLIMSOLL_KUBELET_INSECURE_TLS",
        conflicts_with = "kubelet_ca_file"
    )]
    pub(crate) insecure_tls: bool,
}

/// The part of the Nodes that one replica measures.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    index: usize,
    count: usize,
}

impl Partition {
    pub(crate) fn is_first(self) -> bool {
        self.index == 0
    }

    pub(crate) fn holds(self, node: &str) -> bool {
        Shard::of(node).index() % self.count == self.index
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(index, count): (&str, &str)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        };
        let partition = text
            .split_once('/')
            .and_then(parse)
            .filter(|partition| partition.index < partition.count && partition.count <= Shard::COUNT);
        partition.ok_or("expected INDEX/COUNT, such as 0/3, with INDEX below COUNT and COUNT at most 64")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_hold_each_node_once() {
        let partitions = ["0/3", "1/3", "2/3"].map(|text| text.parse::<Partition>().unwrap());
        for node in 0..200 {
            assert_eq!(
                partitions.iter().filter(|partition| partition.holds(&format!("node-{node}"))).count(),
                1
            );
        }
        for wrong in ["3/3", "0/0", "1", "0/65", "-1/2"] {
            assert!(wrong.parse::<Partition>().is_err(), "{wrong}");
        }
    }
}
