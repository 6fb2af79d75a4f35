//! Reads a stream in order, for ever.
//!
//! The client's own ordered consumer resumes by sequence alone, and so goes deaf when a stream is made
//! again. This one notices, and starts from the new stream's beginning.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use bytes::Bytes;
use futures::{StreamExt, stream};
use plimsoll_load::Time;
use tokio::sync::watch;

use super::{Bus, DEADLINE, Stream, within};
use crate::Backoff;
use crate::telemetry::{TRACEPARENT, TraceParent};

/// How many messages may be on their way to one reader.
const BATCH: usize = 256;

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
    /// The subject.
    pub subject: async_nats::Subject,
    /// The body.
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
        session.backlog = session.backlog.map(|left| (left - 1).min(info.pending));
        self.position.sequence = info.stream_sequence;
        let stored_at = SystemTime::from(info.published).into();
        let async_nats::Message { subject, payload, headers, .. } = message.message;
        let trace = headers.and_then(|it| Some(TraceParent::from_header(it.get(TRACEPARENT)?.as_str())));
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
        let consumer = within(stream.create_consumer(pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.position.sequence + 1 },
            ack_policy: AckPolicy::None,
            filter_subject: self.filter.clone(),
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        }))
        .await?;
        let backlog = Some(consumer.cached_info().num_pending);
        let messages = within(
            consumer
                .stream()
                .max_messages_per_batch(BATCH)
                .heartbeat(DEADLINE)
                .expires(DEADLINE * 4)
                .messages(),
        )
        .await?;
        let is_cold = backlog == Some(0) && self.filter != self.stream.all();
        Ok(Session { messages, connection, delivered: 0, backlog, is_cold })
    }
}
