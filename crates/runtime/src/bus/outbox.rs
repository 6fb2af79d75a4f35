//! Messages that wait, up to a bound, while NATS is away.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::{self, ErrorCode};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Bus, Stream};
use crate::Backoff;
use crate::metrics::{Counter, Gauge, Registry, register};
use crate::telemetry::TraceParent;

const BATCH: usize = 256;
/// NATS closes the connection of a client that sends a line of 4 KiB before a message.
const MAX_SUBJECT_BYTES: usize = 3 << 10;
/// How long the last messages may take to go at shutdown.
const FLUSH: Duration = Duration::from_secs(2);

/// Something that is sent to one stream.
pub trait Letter: Send + Sync + 'static {
    /// Where it goes.
    const STREAM: Stream;
    /// How long the first of a batch waits for others.
    const LINGER: Duration = Duration::ZERO;

    /// Where it is published, within [`STREAM`](Self::STREAM).
    fn subject(&self) -> String;

    /// Its body. This is called anew for each try.
    fn encode(&self) -> Vec<u8>;
}

/// A bounded queue in front of a stream. When it is full the oldest message is dropped, and counted. So is
/// one that is too large for NATS.
pub struct Outbox<T> {
    queue: Mutex<VecDeque<(T, Option<TraceParent>)>>,
    capacity: usize,
    filled: Notify,
    sent: Counter,
    dropped: Counter,
    waiting: Gauge,
}

impl<T: Letter> Outbox<T> {
    /// An empty outbox, whose metrics' names begin with `metric`.
    pub fn new(registry: &mut Registry, metric: &str, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            queue: Mutex::default(),
            capacity,
            filled: Notify::new(),
            sent: register(registry, &format!("{metric}_published"), "Messages that JetStream has stored"),
            dropped: register(
                registry,
                &format!("{metric}_dropped"),
                "Messages dropped from a full buffer, or as too large",
            ),
            waiting: register(registry, &format!("{metric}_buffered"), "Messages that wait for NATS"),
        })
    }

    /// Queues a message. This never waits.
    pub fn push(&self, letter: T, trace: Option<TraceParent>) {
        self.edit(|queue| queue.push_back((letter, trace)));
        self.filled.notify_one();
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut VecDeque<(T, Option<TraceParent>)>) -> R) -> R {
        let mut queue = self.queue.lock();
        let result = edit(&mut queue);
        let excess = queue.len().saturating_sub(self.capacity);
        queue.drain(..excess);
        self.dropped.inc_by(excess as u64);
        self.waiting.set(queue.len() as i64);
        result
    }

    /// Sends what is queued until `stop`, and then for a moment longer if any is left.
    pub async fn deliver(self: Arc<Self>, bus: Bus, stop: CancellationToken) {
        let deliver = async {
            // A publisher opens only a stream that is missing, and so would not see one with too few replicas.
            if bus.replicas.count > 1 && stop.run_until_cancelled(bus.connected()).await.is_some() {
                let _ = bus.open(T::STREAM).await;
            }
            let mut backoff = Backoff::default();
            loop {
                if self.queue.lock().is_empty() {
                    if stop.run_until_cancelled(self.filled.notified()).await.is_none()
                        && self.queue.lock().is_empty()
                    {
                        return;
                    }
                    if !T::LINGER.is_zero() {
                        tokio::time::sleep(T::LINGER).await;
                    }
                } else if self.send_batch(&bus).await {
                    backoff.reset();
                } else {
                    backoff.wait().await;
                }
            }
        };
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(FLUSH).await;
        };
        tokio::select! {
            () = deliver => {}
            () = overdue => tracing::warn!(stream = T::STREAM.name, "some messages were not sent before shutdown"),
        }
    }

    /// Returns whether all are done with. Those that are not go back to the front.
    async fn send_batch(&self, bus: &Bus) -> bool {
        bus.connected().await;
        let batch: Vec<_> = self.edit(|queue| queue.drain(..queue.len().min(BATCH)).collect());
        let results = join_all(batch.iter().map(|(letter, trace)| send(bus, letter, trace.as_ref()))).await;
        let mut all_stored = true;
        for (entry, result) in batch.into_iter().zip(results).rev() {
            match result {
                Ok(()) => drop(self.sent.inc()),
                Err(error) if is_too_large(&error) => {
                    tracing::warn!(stream = T::STREAM.name, "a message was dropped: {error:#}");
                    self.dropped.inc();
                }
                Err(error) => {
                    tracing::debug!(stream = T::STREAM.name, "a message will be sent again: {error:#}");
                    all_stored = false;
                    self.edit(|queue| queue.push_front(entry));
                }
            }
        }
        all_stored
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its subject is too long")]
struct LongSubject;

async fn send<T: Letter>(bus: &Bus, letter: &T, trace: Option<&TraceParent>) -> Result<()> {
    let subject = letter.subject();
    ensure!(subject.len() <= MAX_SUBJECT_BYTES, LongSubject);
    bus.publish(T::STREAM, subject, letter.encode().into(), trace).await?.stored().await
}

fn is_too_large(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let code = cause.downcast_ref().map(jetstream::Error::error_code);
        cause.is::<LongSubject>()
            || code == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
            || cause.downcast_ref().map(PublishError::kind) == Some(PublishErrorKind::MaxPayloadExceeded)
    })
}
