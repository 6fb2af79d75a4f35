//! A scheduler that is started as kubeadm starts it: by the name `kube-scheduler`, as `system:kube-scheduler`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_collector::exposition::Line;
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::preemption::Contender;
use plimsoll_sandbox::{Cluster, Process, Service, User, free_port, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

pub(crate) struct StaticPod {
    pub(crate) process: Process,
    pub(crate) port: u16,
    admin_token: String,
}

/// kubeadm's command line, with a free port.
pub(crate) fn kubeadm_command(contender: Contender, kubeconfig: &str, port: u16) -> Result<Command> {
    let mut command = Command::new(match contender {
        Contender::KubeScheduler => Tool::KUBE_SCHEDULER.path()?,
        Contender::Plimsoll => Service::binary("plimsoll-scheduler")?,
    });
    command.arg0("kube-scheduler").args([
        format!("--authentication-kubeconfig={kubeconfig}"),
        format!("--authorization-kubeconfig={kubeconfig}"),
        "--bind-address=127.0.0.1".into(),
        format!("--kubeconfig={kubeconfig}"),
        "--leader-elect=true".into(),
        format!("--secure-port={port}"),
    ]);
    Ok(command)
}

/// Writes a configuration file with these fields, and returns its path.
pub(crate) fn write_config(cluster: &Cluster, fields: Value) -> Result<String> {
    let head = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"});
    cluster.sandbox.write("config.json", head.with(fields).to_string())
}

/// Gives a pod to whichever has kube-scheduler's place.
pub(crate) fn by_default(pod: Value) -> Value {
    pod.spec(json!({"schedulerName": "default-scheduler"}))
}

/// A client that trusts any server, as the kubelet's probes do.
pub(crate) fn prober() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true)
}

pub(crate) fn shared_lease() -> Value {
    named("coordination.k8s.io/v1", "Lease", "kube-scheduler")
        .with(json!({"metadata": {"namespace": "kube-system"}}))
}

/// Makes `system:kube-scheduler` one of those who may read and write every Lease.
pub(crate) fn may_hold_any_lease() -> Value {
    binding("system:controller:generic-garbage-collector", "system:kube-scheduler")
}

/// Gives a user one of Kubernetes's own roles.
pub(crate) fn binding(role: &str, user: &str) -> Value {
    let group = "rbac.authorization.k8s.io";
    named(&format!("{group}/v1"), "ClusterRoleBinding", &format!("{user}-as-{role}")).with(json!({
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
    }))
}

impl StaticPod {
    /// Starts one with further flags, and waits until it is ready.
    pub(crate) async fn start(cluster: &Cluster, contender: Contender, args: &[&str]) -> Result<Self> {
        let mut pod = Self::spawn(cluster, contender, &cluster.kubeconfig(User::KubeScheduler), args)?;
        pod.answers("/readyz").await?;
        Ok(pod)
    }

    /// Starts one that holds no election, with these fields in its configuration file.
    pub(crate) async fn configured(cluster: &Cluster, contender: Contender, fields: Value) -> Result<Self> {
        let connection = json!({"clientConnection": {"kubeconfig": cluster.kubeconfig(User::KubeScheduler)}});
        let config = write_config(cluster, fields.with(connection))?;
        Self::start(cluster, contender, &["--config", &config, "--leader-elect=false"]).await
    }

    pub(crate) fn spawn(
        cluster: &Cluster,
        contender: Contender,
        kubeconfig: &str,
        args: &[&str],
    ) -> Result<Self> {
        let port = free_port()?;
        let mut command = kubeadm_command(contender, kubeconfig, port)?;
        command.args(args);
        Ok(Self {
            process: cluster.sandbox.spawn(command)?,
            port,
            admin_token: cluster.sandbox.password("admin"),
        })
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.port)
    }

    /// Waits until a probe of this path passes.
    pub(crate) async fn answers(&mut self, path: &str) -> Result<()> {
        let url = self.url(path);
        self.process
            .ready(async || Ok(prober().build()?.get(&url).send().await?.error_for_status().map(drop)?))
            .await
    }

    /// A page, as the cluster's admin gets it.
    pub(crate) async fn get(&self, path: &str) -> Result<String> {
        let response = prober().build()?.get(self.url(path)).bearer_auth(&self.admin_token).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }

    /// The sum of the series that have this name and this label.
    pub(crate) async fn metric(&self, name: &str, [key, value]: [&str; 2]) -> Result<f64> {
        let text = self.get("/metrics").await?;
        let lines = text.lines().filter_map(|line| Line::parse(line).ok()?);
        let values =
            lines.filter(|line| line.name == name && line.label(key) == value).map(|line| line.value);
        values.reduce(|a, b| a + b).with_context(|| format!("there is no {name} with {key}={value}"))
    }

    pub(crate) async fn leads(&self) -> Result<bool> {
        Ok(self.metric("leader_election_master_status", ["", ""]).await? > 0.0)
    }

    pub(crate) async fn comes_to_lead(&self) -> Result<()> {
        until(async || self.leads().await?.then_some(()).context("it does not lead")).await
    }

    /// Waits until it has bound at least so many pods.
    pub(crate) async fn has_bound(&self, pods: u32) -> Result<()> {
        until(async || {
            let bound = self.metric("scheduler_schedule_attempts_total", ["result", "scheduled"]).await?;
            ensure!(bound >= pods.into(), "it has bound {bound}");
            Ok(())
        })
        .await
    }
}
