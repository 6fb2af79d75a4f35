//! A real control plane.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::process::Command;

use anyhow::Result;
use kube::Client;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::control_plane::{self, ControlPlane};
use crate::{Objects, Process, Sandbox, User, chart};

/// etcd and an API server, and perhaps the controller manager.
pub struct Cluster {
    /// Where it runs.
    pub sandbox: Sandbox,
    control_plane: ControlPlane,
    _controller_manager: Option<Process>,
}

impl Cluster {
    /// Starts one without the controller manager.
    pub async fn start() -> Result<Self> {
        Self::start_with(Tool::KUBE_APISERVER, false).await
    }

    /// Starts one with it.
    pub async fn start_with_controllers() -> Result<Self> {
        Self::start_with(Tool::KUBE_APISERVER, true).await
    }

    /// Starts one without it and without the chart's roles, so that Helm can install the chart.
    pub async fn start_empty() -> Result<Self> {
        Self::start_alone(Sandbox::new()?).await
    }

    async fn start_alone(sandbox: Sandbox) -> Result<Self> {
        let control_plane = ControlPlane::start(&sandbox, Tool::KUBE_APISERVER, false, &[]).await?;
        Ok(Self { sandbox, control_plane, _controller_manager: None })
    }

    /// Starts one on this API server.
    pub async fn start_with(api_server: Tool, has_controllers: bool) -> Result<Self> {
        Self::start_in(Sandbox::new()?, api_server, has_controllers, &[]).await
    }

    /// Starts one whose API server has these feature gates on.
    pub async fn start_gated(gates: &[&str], has_controllers: bool) -> Result<Self> {
        let mut flags: Vec<_> = gates.iter().map(|gate| format!("--feature-gates={gate}=true")).collect();
        flags.extend(
            gates
                .contains(&"DRADeviceTaints")
                .then(|| "--runtime-config=resource.k8s.io/v1alpha3=true".into()),
        );
        Self::start_in(Sandbox::new()?, Tool::KUBE_APISERVER, has_controllers, &flags).await
    }

    /// Starts one with the controller manager, whose API server logs every write that is asked of it.
    pub async fn start_audited() -> Result<Self> {
        let rule = json!({"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]});
        let (sandbox, policy) =
            (Sandbox::new()?, json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}));
        let policy = format!("--audit-policy-file={}", sandbox.write("audit.json", policy.to_string())?);
        Self::start_in(sandbox, Tool::KUBE_APISERVER, true, &[policy, "--audit-log-path=audit.log".into()])
            .await
    }

    /// Each user in that log, with each resource that it has written to or tried to.
    pub fn audited_writes(&self) -> Result<BTreeSet<(String, String)>> {
        let log = std::fs::read_to_string(self.sandbox.folder().join("audit.log"))?;
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(events
            .filter_map(|it| {
                Some((it["user"]["username"].as_str()?.into(), it["objectRef"]["resource"].as_str()?.into()))
            })
            .collect())
    }

    async fn start_in(
        sandbox: Sandbox,
        api_server: Tool,
        has_controllers: bool,
        args: &[String],
    ) -> Result<Self> {
        let control_plane = ControlPlane::start(&sandbox, api_server, has_controllers, args).await?;
        let cluster = Self { sandbox, control_plane, _controller_manager: None };
        cluster.create_all(chart::roles()?.chain(control_plane::rehearsers_role())).await?;
        if !has_controllers {
            return Ok(cluster);
        }
        let mut process = cluster.controller_manager(&[])?;
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        process.ready(async || cluster.get(&account).await.map(drop)).await?;
        Ok(Self { _controller_manager: Some(process), ..cluster })
    }

    /// Ends it, and keeps what etcd has stored.
    pub(crate) fn into_store(self) -> Sandbox {
        self.sandbox.clone()
    }

    /// Starts a new control plane on a copy of such a store.
    pub(crate) async fn start_from(store: &Sandbox) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        plimsoll_tools::run(
            Command::new("cp").arg("-a").arg(store.folder().join("etcd")).arg(sandbox.folder()),
        )?;
        Self::start_alone(sandbox).await
    }

    /// Starts a controller manager of the API server's release.
    pub fn controller_manager(&self, args: &[&str]) -> Result<Process> {
        let mut command = Tool::KUBE_CONTROLLER_MANAGER.beside(self.control_plane.release).command()?;
        command.args(["--flex-volume-plugin-dir=flex", "--root-ca-file=tls/apiserver.crt"]);
        self.spawn_client(command, User::Admin, args)
    }

    /// Starts kube-scheduler, without its limit on requests.
    pub fn kube_scheduler(&self, user: User, args: &[&str]) -> Result<Process> {
        self.spawn_client(Tool::KUBE_SCHEDULER.command()?, user, args)
    }

    fn spawn_client(&self, mut command: Command, user: User, args: &[&str]) -> Result<Process> {
        command.args(["--kubeconfig", &self.kubeconfig(user), "--leader-elect=false", "--secure-port=0"]);
        command.args(["--kube-api-qps=100000", "--kube-api-burst=100000"]).args(args);
        self.sandbox.spawn(command)
    }

    /// The API server's process.
    pub fn api_server(&mut self) -> &mut Process {
        &mut self.control_plane.api_server
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        let client = self.client();
        self.api_server().restart()?;
        self.api_server().ready(async || control_plane::is_ready(&client).await).await
    }

    /// The path of a user's kubeconfig.
    pub fn kubeconfig(&self, user: User) -> String {
        control_plane::kubeconfig_path(&self.sandbox, user)
    }

    /// A user's client.
    pub async fn client_of(&self, user: User) -> Result<Client> {
        crate::store::client(&self.kubeconfig(user)).await
    }

    /// Writes a kubeconfig for a proxy on this port of loopback, and returns its path.
    pub fn kubeconfig_via(&self, port: u16) -> Result<String> {
        let cluster = json!({"server": format!("http://127.0.0.1:{port}")});
        self.sandbox.write(&format!("{port}.kubeconfig"), control_plane::kubeconfig(&cluster, "none"))
    }
}

impl Deref for Cluster {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.control_plane.admin
    }
}
