//! What differs when streams are replicated over a cluster of servers.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::Info;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{DEADLINE, within};

const RAISE_INTERVAL: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub(super) struct Replicas {
    pub(super) count: usize,
    /// When each stream was last asked to have more.
    raised_at: Mutex<HashMap<String, Instant>>,
}

impl Replicas {
    pub(super) fn new(count: usize) -> Self {
        Self { count, raised_at: Mutex::default() }
    }

    /// How long to wait for an answer or a heartbeat. In a cluster nothing else shows that the server which
    /// should have sent it is dead, and another would answer.
    pub(super) fn patience(&self) -> Duration {
        if self.count > 1 { Duration::from_secs(1) } else { DEADLINE }
    }

    /// Gives a stream that has too few replicas more, in the background.
    pub(super) fn raise(&self, jetstream: &Context, stream: &Info) {
        let (name, mut raised_at) = (stream.config.name.clone(), self.raised_at.lock());
        let is_due = raised_at.get(&name).is_none_or(|at| at.elapsed() > RAISE_INTERVAL);
        if stream.config.num_replicas.max(1) < self.count && is_due {
            raised_at.insert(name.clone(), Instant::now());
            let (mut jetstream, count) = (jetstream.clone(), self.count);
            jetstream.set_timeout(DEADLINE);
            tokio::spawn(async move {
                if let Err(error) = set(&jetstream, &name, count).await {
                    tracing::warn!(stream = name, "it has fewer replicas than --nats-replicas: {error:#}");
                }
            });
        }
    }
}

/// As JSON, so that the settings which our client does not know stay as they are.
async fn set(jetstream: &Context, stream: &str, count: usize) -> Result<()> {
    let mut info: Value = within(jetstream.request(format!("STREAM.INFO.{stream}"), &json!({}))).await?;
    let Some(Value::Object(config)) = info.get_mut("config") else { bail!("{info:.300}") };
    config.insert("num_replicas".into(), count.into());
    let answer: Value = within(jetstream.request(format!("STREAM.UPDATE.{stream}"), config)).await?;
    answer.get("error").map_or(Ok(()), |error| bail!("{}", error["description"]))
}
