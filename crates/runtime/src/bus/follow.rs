//! Reads a stream in order, for ever.
//!
//! The client's own ordered consumer resumes by sequence alone, and so goes deaf when a stream is made
//! again. This one notices, and starts from the new stream's beginning.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::Stream as OpenStream;
use bytes::Bytes;
use futures::{StreamExt, stream};
use plimsoll_load::Time;
use tokio::sync::watch;

use super::{Bus, DEADLINE, Stream, within};
use crate::telemetry::{TRACEPARENT, TraceParent};
use crate::{Backoff, Clock, now};

/// How many messages may be on their way to one reader.
const BATCH: usize = 256;
/// How many consumers are made in the hope that one lands on its stream's leader. One in three does, among three servers.
const PLACEMENTS: usize = 32;
/// The server's clock is not read more often than this for messages that belie it.
const DOUBT_INTERVAL: Duration = Duration::from_secs(1);

/// A place in a stream. The default is before the first message of any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// When the stream was made.
    pub stream_created_at: Time,
    /// The sequence of the last message read.
    pub sequence: u64,
}

/// A message from a stream.
#[derive(Debug)]
pub struct Delivery {
    /// Where it was published, with names still escaped.
    pub subject: async_nats::Subject,
    /// An encoded message that has not been checked.
    pub payload: Bytes,
    /// When it was stored, by the broker's clock.
    pub stored_at: Time,
    /// Where it is.
    pub position: Position,
    /// The span that sent it.
    pub trace: Option<TraceParent>,
}

/// What a reader gets.
#[derive(Debug)]
pub enum Followed<T = Delivery> {
    /// The next message.
    Message(T),
    /// Everything that was stored when reading began, or began again, has been delivered.
    CaughtUp,
}

impl<T> Followed<T> {
    /// Converts the message, or drops it.
    pub fn filter_map<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Option<Followed<U>> {
        match self {
            Self::Message(message) => convert(message).map(Followed::Message),
            Self::CaughtUp => Some(Followed::CaughtUp),
        }
    }
}

struct Follower {
    bus: Bus,
    stream: Stream,
    filter: String,
    position: Position,
    session: Option<Session>,
}

struct Session {
    messages: pull::Stream,
    connection: watch::Receiver<bool>,
    delivered: u64,
    /// How many messages remain of those that were stored at the start; `None` once that is reported.
    backlog: Option<u64>,
    /// Whether it is filtered, and was opened with nothing to read.
    is_cold: bool,
}

impl Bus {
    /// The messages that match `filter`, from the one after `position`.
    pub fn follow(
        &self,
        stream: Stream,
        filter: String,
        position: Position,
    ) -> stream::BoxStream<'static, Followed> {
        let follower = Follower { bus: self.clone(), stream, filter, position, session: None };
        stream::unfold(follower, async |mut follower| Some((follower.next().await, follower))).boxed()
    }

    /// Makes a consumer that lasts while it is read. Its time of creation is the only reading of the server's
    /// clock that NATS 2.9 gives.
    async fn consume(&self, stream: &OpenStream, filter: &str, from: DeliverPolicy) -> Result<PullConsumer> {
        let asked_at = now();
        let consumer = within(stream.create_consumer(pull::Config {
            deliver_policy: from,
            ack_policy: AckPolicy::None,
            filter_subject: filter.into(),
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        }))
        .await?;
        self.clock.observe(SystemTime::from(consumer.cached_info().created).into(), asked_at..now());
        Ok(consumer)
    }

    /// The same, on the server that leads the stream. A cluster puts a consumer on any of the stream's servers, and one
    /// that has just come back gives out the little that it has so far as all there is.
    async fn consume_at_leader(
        &self,
        stream: &OpenStream,
        filter: &str,
        from: DeliverPolicy,
    ) -> Result<PullConsumer> {
        let Some(cluster) = stream.cached_info().cluster.as_ref().filter(|it| !it.replicas.is_empty()) else {
            return self.consume(stream, filter, from).await;
        };
        ensure!(cluster.leader.is_some(), "the stream has no leader");
        for _ in 1..PLACEMENTS {
            let consumer = self.consume(stream, filter, from).await?;
            if consumer.cached_info().cluster.as_ref().is_none_or(|it| it.leader == cluster.leader) {
                return Ok(consumer);
            }
        }
        self.consume(stream, filter, from).await
    }

    /// Reads the server's clock again if a message that has just been stored disagrees with it.
    async fn check_clock(&self, stream: Stream, stored_at: Time) {
        let now = self.clock.now();
        if (now - Clock::TOLERANCE * 2..now + Clock::TOLERANCE).contains(&stored_at) {
            return;
        }
        {
            let mut doubted_at = self.doubted_at.lock();
            if doubted_at.is_some_and(|at| at.elapsed() < DOUBT_INTERVAL) {
                return;
            }
            *doubted_at = Some(Instant::now());
        }
        let read = async { self.consume(&self.open(stream).await?, &stream.all(), DeliverPolicy::New).await };
        if let Err(error) = read.await {
            tracing::debug!("the clock of NATS was not read: {error:#}");
        }
    }
}

impl Follower {
    async fn next(&mut self) -> Followed {
        let mut backoff = Backoff::default();
        loop {
            match self.read().await {
                Ok(Some(followed)) => return followed,
                Ok(None) => continue,
                Err(error) => tracing::debug!(filter = self.filter, "reading will start again: {error:#}"),
            }
            self.session = None;
            backoff.wait().await;
        }
    }

    /// `None` if it should be called again at once.
    async fn read(&mut self) -> Result<Option<Followed>> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.open().await?,
        };
        let session = self.session.insert(session);
        if session.backlog.take_if(|left| *left == 0).is_some() {
            return Ok(Some(Followed::CaughtUp));
        }
        // Messages of the backlog may be replaced or expire before they are sent, and nothing says so.
        let stalled = tokio::time::sleep(DEADLINE);
        let message = tokio::select! {
            message = session.messages.next() => message.context("the consumer has ended")??,
            _ = session.connection.changed() => bail!("the connection has changed"),
            () = stalled, if session.backlog.is_some() => bail!("the backlog has stalled"),
        };
        // Until a consumer has once had a backlog, NATS 2.9 matches its filter against every subject of the stream
        // for each message: a millisecond at 5,000 nodes. Starting again from this message gives it one.
        if session.is_cold {
            self.session = Some(Session { backlog: None, is_cold: false, ..self.open().await? });
            return Ok(None);
        }
        let info = message.info().map_err(|error| anyhow!(error))?;
        session.delivered += 1;
        ensure!(info.consumer_sequence == session.delivered, "a message was lost on the way");
        let is_live = session.backlog.is_none() && info.pending == 0;
        session.backlog = session.backlog.map(|left| (left - 1).min(info.pending));
        self.position.sequence = info.stream_sequence;
        let stored_at = SystemTime::from(info.published).into();
        if is_live {
            self.bus.check_clock(self.stream, stored_at).await;
        }
        let async_nats::Message { subject, payload, headers, .. } = message.message;
        let trace =
            headers.and_then(|headers| Some(TraceParent::from_header(headers.get(TRACEPARENT)?.as_str())));
        Ok(Some(Followed::Message(Delivery { subject, payload, stored_at, position: self.position, trace })))
    }

    async fn open(&mut self) -> Result<Session> {
        self.bus.connected().await;
        let mut connection = self.bus.connected.clone();
        connection.mark_unchanged();
        let stream = self.bus.open(self.stream).await?;
        let info = stream.cached_info();
        let stream_created_at = SystemTime::from(info.created).into();
        if stream_created_at != self.position.stream_created_at
            || self.position.sequence > info.state.last_sequence
        {
            self.position = Position { stream_created_at, sequence: 0 };
        }
        let from = DeliverPolicy::ByStartSequence { start_sequence: self.position.sequence + 1 };
        let consumer = if self.stream.is_memory() {
            self.bus.consume_at_leader(&stream, &self.filter, from).await?
        } else {
            self.bus.consume(&stream, &self.filter, from).await?
        };
        let backlog = Some(consumer.cached_info().num_pending);
        let messages = within(
            consumer
                .stream()
                .max_messages_per_batch(BATCH)
                .heartbeat(self.bus.replicas.patience())
                .expires(DEADLINE * 4)
                .messages(),
        )
        .await?;
        let is_cold = backlog == Some(0) && self.filter != self.stream.all();
        Ok(Session { messages, connection, delivered: 0, backlog, is_cold })
    }
}
