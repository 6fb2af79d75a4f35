//! A Kubernetes scheduler that places pods by real load.
//!
//! Watches and the aggregator's stream feed one task, which owns the engine. The API server is its only
//! hard need: without the aggregator it reads annotations, and without NATS it keeps decisions in memory.
//!
//! ```no_run
//! use clap::Parser;
//! use plimsoll_scheduler::{Settings, run};
//!
//! let settings = Settings::parse_from(["plimsoll-scheduler", "--nats-url", "nats://127.0.0.1:4222"]);
//! plimsoll_runtime::main("plimsoll-scheduler", &settings.common, async |service| run(&settings, service).await);
//! ```

mod binding;
mod dispatcher;
mod extenders;
mod fence;
mod grpc;
mod pflag;
mod placeholders;
mod recorders;
mod scheduler;
mod secure_port;
mod settings;
mod shadow;
mod sizing;
#[cfg(test)]
mod tests;
mod throttled;
mod volcano;
mod watches;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use kube::Client;
use plimsoll_load::Policy;
use plimsoll_runtime::bus::Bus;
use plimsoll_runtime::lease::Leadership;
use plimsoll_runtime::metrics::{Counter, register, register_stock};
use plimsoll_runtime::rights::Right;
use plimsoll_runtime::{Clock, Service, Status, kubernetes, rights};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::dispatcher::{BASIC_RIGHTS, DEVICE_RIGHTS, EVICT, FURTHER_RIGHTS, WriteHealth, Writer};
use crate::extenders::Extenders;
use crate::fence::Fence;
use crate::grpc::{Inspector, Question};
use crate::placeholders::Placeholders;
use crate::recorders::{Decisions, Events, Metrics, Moves, Recorders};
use crate::scheduler::{Scheduler, Sources};
use crate::secure_port::SecurePort;
use crate::settings::Duties;
pub use crate::settings::Settings;
use crate::shadow::{Keeper, Reviewer};
use crate::sizing::{SharedFacts, Sizing};
use crate::throttled::Throttled;
use crate::volcano::{Admitter, Unadmitted};
use crate::watches::{Address, DeviceResources, Feed, Follower, Freshness, Input, SampleTraces, Watches};
use crate::webhook::{Route, Size};

/// How many inputs may wait for the scheduler's task before the watches are made to wait.
const INPUTS: usize = 128;
/// How long the last Events may take to go at shutdown.
const FLUSH: Duration = Duration::from_secs(2);

/// Runs the scheduler until it is told to stop.
pub async fn run(settings: &Settings, mut service: Service) -> Result<()> {
    let duties = Duties::of(settings)?;
    let extenders = Arc::new(Extenders::new(&duties.rules.extenders).await?);
    if duties.write_config(settings)? {
        return Ok(());
    }
    register_stock(&mut service.registry);
    let policy = settings.policy.follow(&mut service)?;
    let (config, clock) = (duties.connection(settings).await?, Clock::default());
    let secure_port = match duties.secure_port {
        Some(port) => Some(SecurePort::open(port, &settings.secure, &service).await?),
        None => None,
    };
    let client = clock.client(config.clone()).context("cannot make a client from the kubeconfig")?;
    let bus = match &settings.common.nats_url {
        Some(_) => Some(Bus::of(&settings.common, service.status.optional("nats")).await?),
        None => None,
    };
    let (questions, asked) = mpsc::channel(INPUTS);
    let (devices, unadmitted) = (DeviceResources::default(), Unadmitted::default());
    let (sender, inputs) = mpsc::channel(INPUTS);
    let mut watches = Watches::new(client.clone(), clock.clone(), &service, sender, duties.stands_in);
    watches.pods((!settings.shadow).then_some(duties.names), duties.rules.clone());
    let help = "Load annotations that were skipped";
    let malformed = register(&mut service.registry, "plimsoll_malformed_annotations", help);
    watches.nodes(policy.clone(), malformed, extenders.whole_nodes());
    watches.devices(devices.clone());
    watches.gangs(unadmitted.clone());
    watches.others();
    let facts = SharedFacts::default();
    let (sources, containers) =
        start_sources(settings, watches, policy.clone(), inputs, asked, &facts, &mut service)?;
    watch_api_server(&client, &service);
    let write_health = WriteHealth::new(service.status.optional("writes"));
    let lease = &duties.config.leader_election.resource_name;
    let leadership =
        Leadership::campaign_when_fit(&mut service, &duties.election, client.clone(), lease, &["writes"]);
    if settings.shadow {
        let detail = "in shadow: no pod is placed, not even one that names this scheduler";
        service.status.optional("shadow").pass(detail);
    } else {
        let size = Size::new(facts.clone(), policy.clone(), clock.clone(), &mut service.registry);
        prepare_to_place(settings, &duties, &client, &leadership, devices, size, &mut service).await?;
        admit_groups(client.clone(), unadmitted, policy.clone(), &leadership, &service);
    }

    let trial = Keeper::start(settings, &duties, bus.clone(), leadership.mandate(), clock.clone(), &service);
    let moves = Arc::new(Moves::new(bus.clone(), &mut service.registry));
    let decisions = Arc::new(Decisions::new(bus, &mut service.registry));
    let writer = Writer {
        binds: Throttled::new(config.clone())?,
        reports: Throttled::new(config.clone())?,
        clock: clock.clone(),
        scheduler: duties.names.first,
        extenders,
        leader: leadership.mandate(),
        deletions: Arc::default(),
    };
    let (events, write_events) =
        Events::new(Throttled::new(config)?, writer.binds.throttle.clone(), &mut service);
    let inspector = Inspector { questions, decisions: decisions.clone(), trial: trial.clone() };
    if !settings.shadow {
        let sizing = Sizing {
            client: client.clone(),
            clock: clock.clone(),
            policy: policy.clone(),
            leader: leadership.mandate(),
            facts,
            follower: containers,
            events: events.beside(duties.names.first),
            metrics: sizing::Metrics::new(&mut service.registry),
            status: service.status.clone(),
        };
        start_reclaiming(settings, &duties, sizing, inspector.clone(), &mut service);
    }
    let metrics = Metrics::new(&mut service.registry, duties.names, clock.clone());
    let recorders = Recorders::new(decisions.clone(), moves.clone(), events, metrics, duties.names);
    let reviewer =
        trial.clone().map(|keeper| Reviewer::new(keeper, decisions.clone(), &mut service.registry));
    let fence = (!settings.shadow).then(|| Fence::new(&duties, writer.clone()));
    let scheduler =
        Scheduler::new(&duties, policy.borrow().clone(), writer, recorders, reviewer, write_health);
    secure_port.map(|port| port.serve(&duties.config, client, leadership.mandate(), &service)).transpose()?;

    let routes = grpc::routes(inspector, moves.clone());
    let (shutdown, stopped) = (service.shutdown.clone(), CancellationToken::new());
    let write_events = tokio::spawn(write_events);
    let work = async {
        let schedule = async {
            // On a worker it shares a thread with the requests that it makes, and need not wake another.
            let result = tokio::spawn(scheduler.run(sources, fence, shutdown)).await;
            stopped.cancel();
            tokio::join!(OptionFuture::from(trial.as_deref().map(Keeper::finish)), leadership.resign());
            let _ = tokio::time::timeout(FLUSH, write_events).await;
            result
        };
        let deliveries =
            (tokio::spawn(decisions.deliver(stopped.clone())), tokio::spawn(moves.share(stopped.clone())));
        let (result, ..) = tokio::join!(schedule, deliveries.0, deliveries.1);
        result.context("the scheduler's task has failed")
    };
    service.serve(routes, work).await
}

fn admit_groups(
    client: Client,
    unadmitted: Unadmitted,
    policy: watch::Receiver<Policy>,
    leadership: &Leadership,
    service: &Service,
) {
    let (leader, check) = (leadership.mandate(), service.status.optional("volcano"));
    service.tasks.spawn("volcano", Admitter { client, unadmitted, policy, leader, check }.run());
}

fn watch_api_server(client: &Client, Service { tasks, status, .. }: &Service) {
    tasks.spawn("api-server", kubernetes::probe(client.clone(), status.required("api-server")));
    tasks.spawn("kubernetes", kubernetes::compare_version(client.clone(), status.optional("kubernetes")));
}

/// Watches over its rights, and starts the webhook if there is to be one.
async fn prepare_to_place(
    settings: &Settings,
    duties: &Duties,
    client: &Client,
    leadership: &Leadership,
    devices: DeviceResources,
    size: Size,
    service: &mut Service,
) -> Result<()> {
    let review = |rights: Vec<_>, check| {
        let client = client.clone();
        service.tasks.spawn("permissions", async move { rights::review(client, &rights, check).await });
    };
    let rights = BASIC_RIGHTS.iter().chain(FURTHER_RIGHTS).copied().chain(watches::rights());
    let rights = rights.chain(DEVICE_RIGHTS.iter().copied().filter(|_| !duties.stands_in));
    // kube-scheduler's role may lack those and these two, and in its place they are done without.
    let is_needed =
        |right: &Right| !duties.stands_in || (*right != EVICT && right[2] != watches::ATTACHMENTS);
    review(rights.filter(is_needed).collect(), service.status.optional("permissions"));
    if let Some((address, tls)) = settings.webhook_addr.zip(settings.webhook_tls_dir.clone()) {
        // The check that is reported covers these too.
        let permissions = Status::default().optional("basic permissions");
        review(BASIC_RIGHTS.into(), permissions.clone());
        let route = Route {
            scheduler: duties.names.first.into(),
            own_namespace: client.default_namespace().into(),
            leader: leadership.pulse(),
            status: service.status.clone(),
            permissions,
            devices,
            also: settings.webhook_routes.clone(),
            results: register(
                &mut service.registry,
                "plimsoll_scheduler_webhook_pods",
                "New pods, by whether they were routed",
            ),
        };
        service
            .tasks
            .spawn("webhook", tls.https(address, webhook::router(route, size)).await.context("the webhook")?);
    }
    Ok(())
}

/// Starts sizing, and the placeholders beside it. Each waits for the policy to turn it on.
fn start_reclaiming(
    settings: &Settings,
    duties: &Duties,
    sizing: Sizing,
    inspector: Inspector,
    service: &mut Service,
) {
    let Service { registry, status, tasks, .. } = service;
    let placeholders = Placeholders {
        client: sizing.client.clone(),
        template: settings.placeholder_template.clone(),
        scheduler: duties.names.first,
        policy: sizing.policy.clone(),
        leader: sizing.leader.clone(),
        inspector,
        events: sizing.events.clone(),
        pods: register(
            registry,
            "plimsoll_scheduler_held_nodes",
            "Nodes that placeholders ask for, and that markers hold",
        ),
        check: status.optional("placeholders"),
    };
    tasks.spawn("placeholders", placeholders.run());
    tasks.spawn("sizing", sizing.run());
}

/// Adds the aggregator's streams to the watches. That of the containers is returned, since only sizing needs it.
fn start_sources(
    settings: &Settings,
    watches: Watches,
    policy: watch::Receiver<Policy>,
    inputs: mpsc::Receiver<Input>,
    questions: mpsc::Receiver<Question>,
    facts: &SharedFacts,
    service: &mut Service,
) -> Result<(Sources, Option<Follower>)> {
    let Service { registry, status, tasks, .. } = service;
    let Watches {
        names: mut unsynced, relist_pods, relist_claims, relist_nodes, inputs: sender, clock, ..
    } = watches;
    let (traces, mut containers) = (SampleTraces::default(), None);
    if let Some(url) = &settings.aggregator_url {
        let address = Address::new(url, settings.common.tls_dir.clone())?;
        let malformed: Counter =
            register(registry, "plimsoll_scheduler_malformed_loads", "Streamed figures that were skipped");
        let follower = |feed: Feed| Follower {
            address: address.clone(),
            traces: traces.clone(),
            inputs: sender.clone(),
            check: status.optional(feed.name()),
            malformed: malformed.clone(),
            clock: clock.clone(),
            their_clock: Clock::default(),
            feed,
        };
        for follower in [Feed::Load, Feed::Profiles, Feed::Forecasts, Feed::Gpus].map(follower) {
            unsynced.push(follower.feed.name().into());
            tasks.spawn(follower.feed.name(), async move { follower.follow().await });
        }
        containers = (!settings.shadow).then(|| follower(Feed::Containers(facts.clone())));
    }
    let sources = Sources {
        inputs,
        questions,
        freshness: Freshness::new(unsynced),
        relist_pods,
        relist_claims,
        relist_nodes,
        policy,
        traces,
        load_check: status.optional("load"),
        rules_check: status.optional("rules"),
        devices_check: status.optional("devices"),
        rebalancing_check: status.optional("rebalancing"),
    };
    Ok((sources, containers))
}
