//! NATS with JetStream. It may be away at the start or at any time after, and may come back empty.

mod connect;
mod deadline;
mod fence;
pub(crate) mod flags;
mod follow;
mod loads;
mod outbox;
mod replicas;
mod streams;
mod workloads;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::jetstream::context::{PublishAckFuture, PublishErrorKind};
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use async_nats::jetstream::{self, kv};
use bytes::Bytes;
pub use deadline::{DEADLINE, within};
pub use follow::{Delivery, Followed, Position};
pub use loads::{LoadUpdate, follow_loads};
pub use outbox::{Letter, Outbox};
use parking_lot::Mutex;
pub use streams::{
    CHECKPOINTS, DECISIONS, HISTORIES, LOAD, MEMBERS, MOVES, PROFILES, SAMPLES, Stream, TRIALS, USAGE,
};
use tokio::sync::watch;
use tokio::time::timeout;
use url::Url;
pub use workloads::{follow_histories, follow_profiles, follow_profiles_with_containers};

use self::flags::Flags;
use self::replicas::Replicas;
use crate::settings::Common;
use crate::telemetry::{TRACEPARENT, TraceParent};
use crate::{Check, Clock};

const WORKING: &str = "connected, with JetStream";

/// A connection that is made again whenever it is lost.
#[derive(Clone, Debug)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    connected: watch::Receiver<bool>,
    check: Check,
    replicas: Arc<Replicas>,
    clock: Clock,
    /// When a message last gave cause to read that clock.
    doubted_at: Arc<Mutex<Option<Instant>>>,
}

/// A message on its way to a stream.
pub struct Pending {
    bus: Bus,
    stream: Stream,
    ack: PublishAckFuture,
}

impl Bus {
    /// The bus that the flags name, or else the one on this machine.
    pub async fn of(settings: &Common, check: Check) -> Result<Self> {
        let url = settings.nats_url.clone().map_or_else(|| "nats://127.0.0.1:4222".parse(), Ok)?;
        let servers = [&[url], &settings.further_nats_urls.0[..]].concat();
        let login = settings.nats_user.as_deref().zip(settings.nats_password.as_deref());
        Self::start(&servers, login, &settings.nats, check).await
    }

    /// Starts to connect, with a user and a password if given, and returns at once. `check` passes while
    /// the server is there.
    pub async fn connect(url: &Url, login: Option<(&str, &str)>, check: Check) -> Result<Self> {
        Self::start(std::slice::from_ref(url), login, &Flags::default(), check).await
    }

    async fn start(
        servers: &[Url],
        login: Option<(&str, &str)>,
        flags: &Flags,
        check: Check,
    ) -> Result<Self> {
        let (client, connected) = connect::connect(servers, login, flags, check.clone()).await?;
        let replicas = Arc::new(Replicas::new(flags.nats_replicas.unwrap_or(1).into()));
        let jetstream = jetstream::ContextBuilder::new().timeout(replicas.patience()).build(client.clone());
        let (clock, doubted_at) = Default::default();
        Ok(Self { client, jetstream, connected, check, replicas, clock, doubted_at })
    }

    /// The server's clock, which every time in a stream is on. It is known once a stream is followed.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Whether the server is there.
    pub fn is_connected(&self) -> bool {
        *self.connected.borrow()
    }

    /// Waits until the server is there.
    pub async fn connected(&self) {
        // The sender lives as long as the client that this holds.
        let _ = self.connected.clone().wait_for(|connected| *connected).await;
    }

    /// Opens a stream, and makes it if it is missing.
    async fn open(&self, stream: Stream) -> Result<jetstream::stream::Stream> {
        let opened = within(self.jetstream.get_or_create_stream(stream.config(self.replicas.count))).await;
        if let Ok(opened) = &opened {
            self.replicas.raise(&self.jetstream, opened.cached_info());
        }
        match &opened {
            _ if stream.is_optional() => {}
            Ok(_) => self.check.pass(WORKING),
            Err(error) if self.is_connected() => {
                self.check
                    .fail(format!("cannot open the stream {}; is JetStream on? {error:#}", stream.name));
            }
            Err(_) => {}
        }
        opened
    }

    /// Sends a message, and gives the means to wait until it is stored.
    pub async fn publish(
        &self,
        stream: Stream,
        subject: String,
        payload: Bytes,
        trace: Option<&TraceParent>,
    ) -> Result<Pending> {
        let ack = within(self.jetstream.publish_with_headers(subject, headers(trace), payload)).await?;
        Ok(Pending { bus: self.clone(), stream, ack })
    }

    /// Sends a message that the next will supersede, so that nothing waits to hear of it.
    pub async fn announce(&self, subject: String, payload: Bytes, trace: Option<&TraceParent>) -> Result<()> {
        within(self.client.publish_with_headers(subject, headers(trace), payload)).await
    }

    /// The last message on a subject.
    pub async fn last(&self, stream: Stream, subject: &str) -> Result<Option<Bytes>> {
        Ok(self.last_numbered(stream, subject).await?.map(|(_, payload)| payload))
    }

    /// The same, after its number in the stream.
    pub async fn last_numbered(&self, stream: Stream, subject: &str) -> Result<Option<(u64, Bytes)>> {
        let stream = self.open(stream).await?;
        match timeout(DEADLINE, stream.get_last_raw_message_by_subject(subject)).await? {
            Ok(message) => Ok(Some((message.sequence, message.payload))),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Stores a message, unless the last on its subject has another number than `last`, which is 0 for none.
    pub async fn replace(&self, stream: Stream, subject: String, payload: Bytes, last: u64) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, last.to_string());
        let ack = within(self.jetstream.publish_with_headers(subject, headers, payload)).await?;
        Pending { bus: self.clone(), stream, ack }.stored().await
    }

    /// How many readers a stream has.
    pub async fn readers(&self, stream: Stream) -> Result<usize> {
        Ok(self.open(stream).await?.cached_info().state.consumer_count)
    }

    /// Removes every message on a subject.
    pub async fn purge(&self, stream: Stream, subject: String) -> Result<()> {
        within(self.open(stream).await?.purge().filter(subject).into_future()).await.map(drop)
    }

    /// The bucket of shard leases.
    pub async fn shard_leases(&self) -> Result<kv::Store> {
        self.open(streams::SHARDS).await?;
        within(self.jetstream.get_key_value(streams::SHARDS.name.trim_start_matches("KV_"))).await
    }
}

impl Pending {
    /// Waits until the message is stored. If its stream is missing, that is made for the next try.
    pub async fn stored(self) -> Result<()> {
        let result = timeout(DEADLINE, self.ack).await.context("NATS did not answer in time")?;
        if result.as_ref().is_err_and(|error| error.kind() == PublishErrorKind::StreamNotFound) {
            self.bus.open(self.stream).await?;
        }
        // Another may have made the stream that we could not, and then nothing opens it again.
        if result.is_ok() && !self.stream.is_optional() && self.bus.is_connected() && !self.bus.check.passes()
        {
            self.bus.check.pass(WORKING);
        }
        Ok(result.map(drop)?)
    }
}

fn headers(trace: Option<&TraceParent>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(trace) = trace {
        headers.insert(TRACEPARENT, trace.header());
    }
    headers
}
