//! One of Plimsoll's services, run from the binary that was built beside this one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_collector::exposition::Line;
use plimsoll_load::profile::UsageProfile;
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_client::DecisionServiceClient;
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::v1::profile_service_client::ProfileServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use plimsoll_tools::Tool;
use tonic::transport::{Channel, Endpoint};

use crate::servers::get;
use crate::{Process, Sandbox, free_port, until};

/// A running service.
pub struct Service {
    /// For a test that stops or restarts it, or reads its log.
    pub process: Process,
    /// The URL of its gRPC listener.
    pub grpc: String,
    /// The URL of its HTTP listener.
    pub http: String,
}

impl Service {
    /// The path of one of the workspace's binaries. Tests are built one folder further down.
    pub fn binary(name: &str) -> Result<PathBuf> {
        let own = std::env::current_exe()?;
        let found =
            own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
        found.with_context(|| format!("{name} is not built: run `cargo build --workspace`"))
    }

    /// Starts `plimsoll-<name>` on free ports, as its own user of NATS, and does not wait for it.
    pub fn spawn(sandbox: &Sandbox, name: &str, args: &[&str]) -> Result<Self> {
        Self::spawn_from(&Self::binary(&format!("plimsoll-{name}"))?, sandbox, name, args)
    }

    /// The same, with a wall clock that is so many minutes ahead of this machine's.
    pub fn spawn_skewed(minutes: i64, sandbox: &Sandbox, name: &str, args: &[&str]) -> Result<Self> {
        let mut command = Command::new(Self::binary(&format!("plimsoll-{name}"))?);
        command.env("LD_PRELOAD", Tool::FAKETIME.path()?).env("FAKETIME", format!("{minutes:+}m"));
        command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Self::spawn_as(command, sandbox, name, args)
    }

    /// The same, from this binary.
    pub(crate) fn spawn_from(binary: &Path, sandbox: &Sandbox, name: &str, args: &[&str]) -> Result<Self> {
        Self::spawn_as(Command::new(binary), sandbox, name, args)
    }

    /// The same, by a command that has been prepared.
    pub fn spawn_as(mut command: Command, sandbox: &Sandbox, name: &str, args: &[&str]) -> Result<Self> {
        command.env("PLIMSOLL_NATS_USER", name).env("PLIMSOLL_NATS_PASSWORD", sandbox.password(name));
        Self::spawn_without_user(command, sandbox, args)
    }

    /// The same, with no user of NATS but what `args` say.
    pub fn spawn_without_user(mut command: Command, sandbox: &Sandbox, args: &[&str]) -> Result<Self> {
        let [grpc, http] = [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
        command.args(["--grpc-addr", &grpc, "--http-addr", &http]).args(args);
        Ok(Self {
            process: sandbox.spawn(command)?,
            grpc: format!("http://{grpc}"),
            http: format!("http://{http}"),
        })
    }

    /// Kills it if it runs, and starts this command on the same ports.
    pub(crate) fn replace(&mut self, mut command: Command, sandbox: &Sandbox) -> Result<()> {
        let [grpc, http] = [&self.grpc, &self.http].map(|url| url.trim_start_matches("http://"));
        command.args(["--grpc-addr", grpc, "--http-addr", http]);
        self.process.kill();
        self.process = sandbox.spawn(command)?;
        Ok(())
    }

    /// Starts it, and waits until it is ready.
    pub async fn start(sandbox: &Sandbox, name: &str, args: &[&str]) -> Result<Self> {
        let mut service = Self::spawn(sandbox, name, args)?;
        service.ready().await?;
        Ok(service)
    }

    /// Ends it as the kubelet would, and fails unless it ends well.
    pub(crate) async fn end(mut self) -> Result<()> {
        let status = self.process.stop().await?;
        ensure!(status.success(), "a service has ended badly ({status}):\n{}", self.process.last_words());
        Ok(())
    }

    /// Waits until it is ready.
    pub async fn ready(&mut self) -> Result<()> {
        let url = format!("{}/readyz", self.http);
        self.process.ready(async || get(&url).await.map(drop)).await
    }

    /// Kills it, starts it again, and waits until it is ready.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.restart()?;
        self.ready().await
    }

    /// The body of a successful answer from its HTTP listener.
    pub async fn get(&self, path: &str) -> Result<String> {
        get(&format!("{}{path}", self.http)).await
    }

    /// The sum of the series that have this name and these labels. It is an error if there are none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let text = self.get("/metrics").await?;
        let lines =
            text.lines().filter_map(|line| Line::parse(line).transpose()).collect::<Result<Vec<_>, _>>()?;
        let matching = lines
            .iter()
            .filter(|line| line.name == name && labels.iter().all(|(key, value)| line.label(key) == *value));
        matching
            .map(|line| line.value)
            .reduce(|a, b| a + b)
            .with_context(|| format!("there is no {name} with {labels:?}"))
    }

    /// Waits until that sum, to the nearest whole number, passes `test`.
    pub async fn metric_reaches(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        test: impl Fn(i64) -> bool,
    ) -> Result<i64> {
        until(async || {
            let value = self.metric(name, labels).await?.round() as i64;
            ensure!(test(value), "{name} with {labels:?} is {value}");
            Ok(value)
        })
        .await
    }

    /// A connection to its gRPC listener.
    pub async fn channel(&self) -> Result<Channel> {
        Ok(Endpoint::from_shared(self.grpc.clone())?.connect().await?)
    }

    /// Its answer to the status call.
    pub async fn status(&self) -> Result<v1::GetStatusResponse> {
        Ok(StatusServiceClient::new(self.channel().await?)
            .get_status(v1::GetStatusRequest {})
            .await?
            .into_inner())
    }

    /// Waits until one of its checks passes or fails, as given, with a detail that holds `text`. Returns the detail.
    pub async fn reports(&self, check: &str, passing: bool, text: &str) -> Result<String> {
        until(async || {
            let check = self
                .status()
                .await?
                .checks
                .into_iter()
                .find(|it| it.name == check)
                .context("no such check")?;
            ensure!(check.passing == passing && check.detail.contains(text), "{check:?}");
            Ok(check.detail)
        })
        .await
    }

    /// An aggregator's load of one node.
    pub async fn load(&self, node: &str) -> Result<plimsoll_load::NodeLoad> {
        let response = LoadServiceClient::new(self.channel().await?)
            .get_load(v1::GetLoadRequest { node: node.into() })
            .await?;
        Ok((&response.into_inner().load.context("no load")?).try_into()?)
    }

    /// An aggregator's profile of the workload of this name.
    pub async fn profile(&self, name: &str) -> Result<UsageProfile> {
        let mut client = ProfileServiceClient::new(self.channel().await?);
        let response =
            client.watch_profiles(v1::WatchProfilesRequest {}).await?.into_inner().message().await?;
        let is_named = |it: &v1::Profile| it.workload.as_ref().is_some_and(|workload| workload.name == name);
        let found = response.into_iter().flat_map(|it| it.profiles).find(is_named);
        Ok(found.with_context(|| format!("{name} has no profile"))?.restore()?.1)
    }

    /// A scheduler's latest decision for a pod in the namespace `default`.
    pub async fn decision(&self, pod: &str) -> Result<v1::Decision> {
        self.decision_in("default", pod).await
    }

    pub(crate) async fn decision_in(&self, namespace: &str, pod: &str) -> Result<v1::Decision> {
        let request = v1::GetDecisionRequest { namespace: namespace.into(), pod: pod.into() };
        let response = DecisionServiceClient::new(self.channel().await?).get_decision(request).await?;
        response.into_inner().decision.context("no decision")
    }
}
