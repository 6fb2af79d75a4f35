//! The whole of Plimsoll, with two replicas where it matters, and everything around it.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use plimsoll_runtime::bus::Bus;
use plimsoll_tools::Tool;
use serde_json::json;

use super::site::{self, Host};
use crate::relay::{Relay, Route};
use crate::{
    Cluster, Meddle, Nats, NatsCluster, Process, Proxy, Sandbox, Service, StandIns, User, free_port,
    reclaiming,
};

const CONTROLLERS: &str = "--controllers=resourceclaim-controller,disruption-controller,deployment-controller,replicaset-controller";
/// A fault that must outlast a Lease of 15 s would make the series three times as long.
const ELECTION: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=400ms",
];

/// Which requests of a scheduler are meddled with, and how.
pub(super) type Meddling = (fn(&str) -> bool, Meddle);

/// One process of one of the services.
pub(super) struct Replica {
    pub(super) name: &'static str,
    pub(super) service: Service,
    /// The flags of any release, and those that only today's takes.
    flags: [Vec<String>; 2],
    /// The file that says how far off its clock is.
    clock: String,
}

pub(super) struct System {
    pub(super) cluster: Cluster,
    pub(super) nats: NatsCluster,
    pub(super) bus: Bus,
    /// In the order in which load flows: the collector, two aggregators, the annotator and two schedulers.
    pub(super) replicas: Vec<Replica>,
    /// Each scheduler reaches the API server through its own.
    pub(super) proxies: Vec<Proxy>,
    /// The Service of the webhook, and where that leads while all is well.
    pub(super) webhook: (Relay, Route),
    pub(super) stand_ins: StandIns,
    _controllers: Process,
}

pub(super) const COLLECTOR: usize = 0;
pub(super) const AGGREGATORS: [usize; 2] = [1, 2];
pub(super) const ANNOTATOR: usize = 3;
pub(super) const SCHEDULERS: [usize; 2] = [4, 5];

impl Replica {
    fn start(sandbox: &Sandbox, name: &'static str, flags: [Vec<String>; 2]) -> Result<Self> {
        let clock = format!("clock-{}", free_port()?);
        sandbox.write(&clock, "+0")?;
        let command =
            command(sandbox, name, &Service::binary(&format!("plimsoll-{name}"))?, &clock, &flags.concat())?;
        Ok(Self { name, service: Service::spawn_without_user(command, sandbox, &[])?, flags, clock })
    }

    /// Kills it if it runs, and starts the program of a release, or else today's.
    pub(super) fn start_again(
        &mut self,
        sandbox: &Sandbox,
        release: Option<&Path>,
        plain_nats: &str,
    ) -> Result<()> {
        let (file, [common, newer]) = (format!("plimsoll-{}", self.name), self.flags.clone());
        let (program, own) = match release {
            Some(folder) => (folder.join(file), vec![format!("--nats-url={plain_nats}")]),
            None => (Service::binary(&file)?, newer),
        };
        self.service
            .replace(command(sandbox, self.name, &program, &self.clock, &[common, own].concat())?, sandbox)
    }

    /// It takes effect within a second.
    pub(super) fn set_clock(&self, sandbox: &Sandbox, minutes_ahead: i64) -> Result<()> {
        sandbox.write(&self.clock, format!("{minutes_ahead:+}m")).map(drop)
    }
}

fn command(sandbox: &Sandbox, name: &str, program: &Path, clock: &str, flags: &[String]) -> Result<Command> {
    let mut command = Command::new(program);
    command.args(flags).env("PLIMSOLL_NATS_USER", name).env("PLIMSOLL_NATS_PASSWORD", sandbox.password(name));
    command
        .env("LD_PRELOAD", Tool::FAKETIME.path()?)
        .env("FAKETIME_TIMESTAMP_FILE", sandbox.folder().join(clock));
    command.env("FAKETIME_CACHE_DURATION", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    Ok(command)
}

impl System {
    /// `policy` is added to that of sizing, and the schedulers are meddled with from their first request.
    pub(super) async fn start(policy: &str, meddling: &[Meddling]) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let (sandbox, mut stand_ins) = (&cluster.sandbox, StandIns::start(&cluster)?);
        let [webhook, certificates] =
            reclaiming::install(&cluster, &json!({"sizing": {"mode": "apply"}})).await?;
        // The last release cannot speak TLS to NATS.
        let nats = NatsCluster::start(&cluster, json!({"tls": {"required": false}})).await?;
        for host in Host::all() {
            stand_ins.add(&cluster, host.node(), 0.05).await?;
        }
        site::furnish(&cluster).await?;
        let controllers = cluster.controller_manager(&[CONTROLLERS])?;

        let start = |name, common: &[String], newer: &[String]| {
            Replica::start(sandbox, name, [common.to_vec(), [&nats.flags[..], newer].concat()])
        };
        let kubeconfig = |path: &str| format!("--kubeconfig={path}");
        let source = [
            "--source=node-exporter".into(),
            "--interval=5s".into(),
            format!("--exporter-port={}", stand_ins.exporter_port),
            kubeconfig(&cluster.kubeconfig(User::Collector)),
        ];
        let policy = [format!(
            "--policy={}",
            sandbox.write("policy.yaml", format!("sizing: {{mode: apply}}\n{policy}"))?
        )];
        let mut replicas = vec![
            start("collector", &source, &[])?,
            start("aggregator", &[], &policy)?,
            start("aggregator", &[], &policy)?,
            start("annotator", &[kubeconfig(&cluster.kubeconfig(User::Annotator))], &policy)?,
        ];

        let (mut proxies, mut webhooks) = (Vec::new(), Vec::new());
        for aggregator in AGGREGATORS {
            let (proxy, address) =
                (Proxy::start(&cluster, rule(meddling)).await?, format!("127.0.0.1:{}", free_port()?));
            let common = [
                kubeconfig(&proxy.kubeconfig),
                format!("--aggregator-url={}", replicas[aggregator].service.grpc),
            ];
            let newer = [policy[0].clone(), format!("--webhook-addr={address}"), certificates.clone()];
            replicas.push(start("scheduler", &common, &[newer, ELECTION.map(String::from)].concat())?);
            proxies.push(proxy);
            webhooks.push(address);
        }
        let (relay, route) =
            (Relay::start(webhook.trim_start_matches("--webhook-addr=")).await?, Route::To(webhooks));
        relay.route(route.clone());
        let bus = Nats::admin(sandbox, &nats.flags).await?;
        Ok(Self {
            cluster,
            nats,
            bus,
            replicas,
            proxies,
            webhook: (relay, route),
            stand_ins,
            _controllers: controllers,
        })
    }

    /// Which scheduler leads, as 0 or 1. It fails unless every service is ready, and just one scheduler leads.
    pub(super) async fn leader(&self) -> Result<usize> {
        for Replica { name, service, .. } in &self.replicas {
            if let Err(error) = service.get("/readyz").await {
                bail!("a {name} is not ready: {error:#}\n{}", service.process.last_words());
            }
        }
        let leads = async |index: usize| {
            self.replicas[index].service.metric("plimsoll_leader", &[]).await.map(|it| it > 0.0)
        };
        match [leads(SCHEDULERS[0]).await?, leads(SCHEDULERS[1]).await?] {
            [true, false] => Ok(0),
            [false, true] => Ok(1),
            both => bail!("the schedulers lead: {both:?}"),
        }
    }
}

/// The first that is about a request decides.
pub(super) fn rule(meddling: &[Meddling]) -> impl FnMut(&str) -> Option<Meddle> + use<> {
    let meddling = meddling.to_vec();
    move |line| meddling.iter().find(|(is_about, _)| is_about(line)).map(|(_, meddle)| meddle.clone())
}
