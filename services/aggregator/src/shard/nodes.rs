//! The windows of one shard's nodes, and their way to and from the bus.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::future::try_join_all;
use plimsoll_load::policy::Windows;
use plimsoll_load::windows::NodeWindows;
use plimsoll_load::{PastDay, Sample, Shard, Time};
use plimsoll_protos::{Invalid, time, v1};
use plimsoll_runtime::bus::{CHECKPOINTS, Delivery, Followed, LOAD, Position, SAMPLES};
use plimsoll_runtime::telemetry::TraceParent;
use prost::Message;

use super::Context;
use super::sources::{Machine, Sources};
use crate::clocks::Clocks;

/// With 64 shards, this allows for over 250,000 nodes.
const MAX_NODES: usize = 4096;

#[derive(Default)]
struct Node {
    windows: NodeWindows,
    sources: Sources,
    day: PastDay,
    is_checkpointed: bool,
    /// Of the latest sample that was traced.
    trace: Option<TraceParent>,
    /// The latest watts, and when they expire.
    power: Option<(f64, Time)>,
}

impl Node {
    /// Returns whether the sample told anything new.
    fn add(&mut self, windows: &Windows, Received { sample, watts, machines }: &mut Received) -> bool {
        let machine = machines.known().find(|(source, _)| *source == sample.source).map(|(_, id)| id);
        match self.sources.identify(sample, machine, self.windows.sampled_at()) {
            Machine::Same => {}
            Machine::New => (self.windows, self.day, self.power) = Default::default(),
            Machine::Past => return false,
        }
        self.sources.add_kubelets_disks(sample);
        self.is_checkpointed = false;
        self.power = watts.map(|watts| (watts, sample.at + sample.period * 3)).or(self.power);
        let is_news = self.windows.add(windows, sample);
        if let Some(load) = self.windows.load() {
            self.day.add(&load);
        }
        is_news
    }
}

struct Received {
    sample: Sample,
    watts: Option<f64>,
    machines: v1::Machines,
}

pub(super) struct Nodes {
    context: Arc<Context>,
    /// The lengths that the nodes' windows have.
    windows: Windows,
    by_name: HashMap<String, Node>,
}

impl Nodes {
    pub(super) fn new(context: Arc<Context>) -> Self {
        let windows = context.policy.borrow().windows;
        Self { context, windows, by_name: HashMap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.context.metrics.nodes.dec_by(std::mem::take(&mut self.by_name).len() as i64);
    }

    fn entry(&mut self, name: &str) -> Option<&mut Node> {
        if !self.by_name.contains_key(name) && self.by_name.len() < MAX_NODES {
            self.by_name.insert(name.to_owned(), Node::default());
            self.context.metrics.nodes.inc();
        }
        self.by_name.get_mut(name)
    }

    /// Reads the shard's checkpoints. What is in memory stays where it is newer: NATS may have lost its own.
    pub(super) async fn restore(&mut self, shard: Shard) {
        let context = self.context.clone();
        let mut messages = context.bus.follow(CHECKPOINTS, CHECKPOINTS.shard(shard), Position::default());
        let mut stored = HashMap::<String, (u64, NodeWindows, Sources, PastDay)>::new();
        while let Some(Followed::Message(delivery)) = messages.next().await {
            let read = v1::Checkpoint::decode(&delivery.payload[..]).map_err(Invalid::from);
            match read.and_then(|checkpoint| Ok((checkpoint.restore(&self.windows)?, checkpoint))) {
                Ok((windows, _)) if is_from_the_future(&windows, &context.clocks) => {}
                Ok((_, checkpoint))
                    if stored.get(&checkpoint.node).is_some_and(|(epoch, ..)| *epoch > checkpoint.epoch) => {}
                Ok((windows, checkpoint)) => {
                    let sources =
                        Sources::restore(&v1::Machines::decode(&delivery.payload[..]).unwrap_or_default());
                    let day = v1::PastDay::decode(&delivery.payload[..]).unwrap_or_default().restore();
                    stored.insert(checkpoint.node, (checkpoint.epoch, windows, sources, day));
                }
                Err(error) => tracing::warn!(subject = %delivery.subject, %error, "a checkpoint was skipped"),
            }
        }
        for (name, (_, windows, sources, day)) in stored {
            if let Some(node) =
                self.entry(&name).filter(|node| node.windows.sampled_at() < windows.sampled_at())
            {
                (node.windows, node.sources, node.day) = (windows, sources, day);
            }
        }
    }

    /// Folds in a sample. Returns its node if it told anything new.
    pub(super) fn add(&mut self, delivery: &Delivery, is_replaying: bool) -> Option<String> {
        let context = self.context.clone();
        let (result, node) = match self.decode(delivery) {
            // There is no telling when it was really taken.
            Ok(_) if is_replaying && context.clocks.rejects(delivery.stored_at) => ("future", None),
            Ok(mut received) => {
                let windows = self.follow_policy();
                let changed = self.entry(&received.sample.node).map(|node| {
                    if is_from_the_future(&node.windows, &context.clocks) {
                        *node = Node::default();
                    }
                    node.add(&windows, &mut received)
                });
                match changed {
                    Some(true) => ("used", Some(received.sample.node)),
                    Some(false) => ("redundant", None),
                    None => ("too_many_nodes", None),
                }
            }
            Err(error) => {
                tracing::debug!(subject = %delivery.subject, %error, "a sample was skipped");
                ("malformed", None)
            }
        };
        self.context.metrics.samples.get_or_create(&[("result", result)]).inc();
        node
    }

    fn follow_policy(&mut self) -> Windows {
        let windows = self.context.policy.borrow().windows;
        if std::mem::replace(&mut self.windows, windows) != windows {
            self.by_name.values_mut().for_each(|node| node.windows.refit(&windows));
        }
        windows
    }

    fn decode(&self, delivery: &Delivery) -> Result<Received, Invalid> {
        let message = v1::Sample::decode(&delivery.payload[..])?;
        let mut sample = Sample::try_from(&message)?;
        // On another subject it would reach another shard's owner, and the node would have two.
        if *delivery.subject != SAMPLES.sharded_subject(&sample.node) {
            return Err(Invalid::Field("node"));
        }
        let clocks = &self.context.clocks;
        clocks.correct(&mut sample, time(message.sent_at, "sent_at").ok(), clocks.stored_at(delivery));
        let watts = message.watts.filter(|watts| (0.0..1e6).contains(watts));
        Ok(Received { sample, watts, machines: v1::Machines::decode(&delivery.payload[..])? })
    }

    pub(super) async fn publish(
        &mut self,
        name: &str,
        epoch: u64,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let Some((load, node)) =
            self.by_name.get_mut(name).and_then(|node| Some((node.windows.load()?, node)))
        else {
            return Ok(());
        };
        node.trace = trace.cloned().or(node.trace.take());
        let traceparent = node.trace.as_ref().map_or("", TraceParent::header).into();
        let watts =
            node.power.filter(|(_, expires_at)| load.sampled_at <= *expires_at).map(|(watts, _)| watts);
        let message =
            v1::NodeLoad { traceparent, watts, ..v1::NodeLoad::new(name, &load, epoch) }.encode_to_vec();
        self.context.bus.announce(LOAD.subject(&[name]), message.into(), trace).await
    }

    /// Publishes every node, and has the next checkpoint store every node: NATS may have come back empty.
    pub(super) async fn publish_all(&mut self, epoch: u64) -> Result<()> {
        self.forget_silent().await?;
        self.by_name.values_mut().for_each(|node| node.is_checkpointed = false);
        for name in self.by_name.keys().cloned().collect::<Vec<_>>() {
            self.publish(&name, epoch, None).await?;
        }
        Ok(())
    }

    /// Returns once every node's windows are stored.
    pub(super) async fn checkpoint(&mut self, epoch: u64) -> Result<()> {
        self.forget_silent().await?;
        let bus = &self.context.bus;
        let mut pending = Vec::new();
        for (name, node) in self.by_name.iter().filter(|(_, node)| !node.is_checkpointed) {
            let mut message = v1::Checkpoint::new(name, &node.windows, epoch).encode_to_vec();
            node.sources.store().encode(&mut message)?;
            v1::PastDay::from(&node.day).encode(&mut message)?;
            pending.push(
                bus.publish(CHECKPOINTS, CHECKPOINTS.sharded_subject(name), message.into(), None)
                    .await?
                    .stored(),
            );
        }
        let stored = try_join_all(pending).await?;
        self.context.metrics.checkpoints.inc_by(stored.len() as u64);
        self.by_name.values_mut().for_each(|node| node.is_checkpointed = true);
        Ok(())
    }

    async fn forget_silent(&mut self) -> Result<()> {
        let (peak, clocks) = (self.follow_policy().peak, &self.context.clocks);
        let is_silent = |node: &Node| {
            node.windows
                .load()
                .is_none_or(|load| load.is_forgotten(clocks.now(), peak) || clocks.rejects(load.sampled_at))
        };
        let silent: Vec<_> =
            self.by_name.iter().filter(|(_, node)| is_silent(node)).map(|(name, _)| name.clone()).collect();
        for name in silent {
            self.context.bus.purge(CHECKPOINTS, CHECKPOINTS.sharded_subject(&name)).await?;
            self.context.bus.purge(LOAD, LOAD.subject(&[&name])).await?;
            self.by_name.remove(&name);
            self.context.metrics.nodes.dec();
        }
        Ok(())
    }
}

fn is_from_the_future(windows: &NodeWindows, clocks: &Clocks) -> bool {
    windows.sampled_at().is_some_and(|end| clocks.rejects(end))
}
