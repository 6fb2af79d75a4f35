//! Devices, gangs and GPUs. The claim controller is real, and no driver, job operator or GPU is.

mod allocation;
mod beside;
mod failover;
mod gangs;
mod gangs_preempting;
mod gpus;
mod newer;

use anyhow::{Result, ensure};
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cli, Cluster, Process, Service, User, devices, until};
use serde_json::{Value, json};

use crate::support::lone_scheduler;

const PLUGINS: &str = "scheduling.x-k8s.io";

/// A cluster with the class `gpu`, the template `one`, priority classes and scheduler-plugins' CRD.
struct Site {
    cluster: Cluster,
    _controllers: Process,
}

impl std::ops::Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Site {
    /// With the nodes `n0`, `n1` and so on.
    async fn start(nodes: usize) -> Result<Self> {
        Self::on(Cluster::start().await?, nodes).await
    }

    async fn on(cluster: Cluster, nodes: usize) -> Result<Self> {
        let site = Self { _controllers: cluster.claim_controller()?, cluster };
        site.create_all(
            priority_classes().into_iter().chain([devices::class(), devices::template("one", 1)]),
        )
        .await?;
        site.create_all((0..nodes).map(|index| node(&format!("n{index}")))).await?;
        site.install_pod_groups(PLUGINS, "v1alpha1").await?;
        Ok(site)
    }

    async fn scheduler(&self, policy: &str) -> Result<Service> {
        lone_scheduler(self, &["--policy", &self.sandbox.write("policy.yaml", policy)?]).await
    }

    fn cli(&self, scheduler: &Service) -> Cli {
        Cli::new(&self.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc)
    }

    /// The pods whose names begin so, and that have a node and are not terminating.
    async fn running(&self, prefix: &str) -> Result<usize> {
        let pods = self.pods().await?.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let own = pods.filter(|pod| pod.metadata.name.as_ref().is_some_and(|name| name.starts_with(prefix)));
        Ok(own.filter_map(|pod| pod.spec?.node_name).count())
    }

    async fn comes_to_run(&self, prefix: &str, count: usize) -> Result<()> {
        until(async || {
            let running = self.running(prefix).await?;
            ensure!(running == count, "{running} of {prefix} run, and not {count}");
            Ok(())
        })
        .await
    }
}

/// A pod that takes most of a node, and ends at once when it is told to.
fn large(name: &str) -> Value {
    pod(name, "5").spec(json!({"terminationGracePeriodSeconds": 0}))
}

fn ranked(class: &str, pod: Value) -> Value {
    pod.spec(json!({"priorityClassName": class}))
}

fn group(name: &str, minimum: usize) -> Value {
    named(&format!("{PLUGINS}/v1alpha1"), "PodGroup", name).spec(json!({"minMember": minimum}))
}

fn joining(gang: &str, pod: Value) -> Value {
    pod.labels(json!({"scheduling.x-k8s.io/pod-group": gang}))
}

fn member(gang: &str, index: usize) -> Value {
    joining(gang, large(&format!("{gang}-{index}")))
}

/// A group, and as many members as it needs.
fn gang(name: &str, members: usize, each: impl Fn(usize, Value) -> Value) -> Vec<Value> {
    [group(name, members)]
        .into_iter()
        .chain((0..members).map(|index| each(index, member(name, index))))
        .collect()
}
