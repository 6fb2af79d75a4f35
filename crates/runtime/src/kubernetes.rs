//! The way to the API server: a client, deadlines, and watches that never end.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, stream};
use kube::config::KubeConfigOptions;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::settings::Kubeconfig;
use crate::{Backoff, Check, describe};

/// How long a call may take.
const DEADLINE: Duration = Duration::from_secs(10);
/// How long one watch request lasts, and so how long a dead connection can go unnoticed.
const WATCH_SECONDS: u32 = 60;
/// How many objects are listed at a time. A page is in memory twice, as text and decoded.
const PAGE: u32 = 200;
/// How often an API that the server lacks is looked for again.
const ABSENT_RETRY: Duration = Duration::from_mins(1);

impl Kubeconfig {
    /// A client. No request is made yet, so the API server need not be up.
    pub async fn client(&self) -> Result<Client> {
        Client::try_from(self.config().await?).context("cannot make a client from the kubeconfig")
    }

    /// The settings that [`client`](Self::client) uses.
    pub async fn config(&self) -> Result<Config> {
        let mut config = match &self.kubeconfig {
            Some(path) => {
                let read = async {
                    let file = kube::config::Kubeconfig::read_from(path)?;
                    Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await
                };
                read.await.with_context(|| format!("--kubeconfig {}", path.display()))?
            }
            None => Config::infer().await.context("no cluster is configured: give --kubeconfig")?,
        };
        // A write that is repeated behind its caller's back may be refused although it has succeeded.
        config.default_retry = false;
        config.connect_timeout = Some(DEADLINE);
        config.read_timeout = Some(Duration::from_secs(WATCH_SECONDS.into()) + DEADLINE);
        Ok(config)
    }
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server answered with an error.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// What the server said.
        message: String,
    },
    /// No answer came, so the call may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
}

impl CallError {
    /// The HTTP status, if there was one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unanswered(_) => None,
        }
    }
}

/// Makes a call, with a deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(CallError::Refused { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(CallError::Unanswered(describe(&error))),
        Err(_) => Err(CallError::Unanswered(format!("timed out after {DEADLINE:?}"))),
    }
}

/// An object's namespace, which is empty if it has none, and its name.
pub type Key = (String, String);

/// What a watch reports.
#[derive(Debug)]
pub enum Watched<K> {
    /// The object is new, or may have changed.
    Applied(K),
    /// The object is gone. This is also reported for one that went while the watch was broken.
    Deleted(Key),
    /// Every object that exists has been reported.
    Listed,
    /// The server does not have this API.
    Absent,
}

/// Watches the objects that match `fields`, for ever. `check` passes while the watch is up to date.
pub fn watch<K>(api: Api<K>, fields: &str, check: Check) -> impl Stream<Item = Watched<K>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watch_and_relist(api, fields, check, Arc::default())
}

/// The same, but it lists again whenever `relist` is notified.
pub fn watch_and_relist<K>(
    api: Api<K>,
    fields: &str,
    check: Check,
    relist: Arc<Notify>,
) -> impl Stream<Item = Watched<K>> + Send + use<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(fields).timeout(WATCH_SECONDS).page_size(PAGE);
    let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
    let state = (start(), Tracker::new(check), start, relist);
    stream::unfold(state, async |(mut events, mut tracker, start, relist)| {
        tracker.pause().await;
        let reports = tokio::select! {
            event = events.next() => tracker.translate(event?),
            () = relist.notified() => {
                events = start();
                Vec::new()
            }
        };
        Some((stream::iter(reports), (events, tracker, start, relist)))
    })
    .flatten()
}

/// Remembers which objects exist, to tell which went unseen.
struct Tracker {
    check: Check,
    known: HashSet<Key>,
    /// During a list: the objects that were known before it, and have not come up yet.
    unconfirmed: HashSet<Key>,
    health: Health,
    backoff: Backoff,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Working,
    Failed,
    Absent,
}

impl Tracker {
    fn new(check: Check) -> Self {
        let (known, unconfirmed) = Default::default();
        Self { check, known, unconfirmed, health: Health::Working, backoff: Backoff::default() }
    }

    async fn pause(&mut self) {
        match std::mem::replace(&mut self.health, Health::Working) {
            Health::Working => {}
            Health::Failed => self.backoff.wait().await,
            Health::Absent => tokio::time::sleep(ABSENT_RETRY).await,
        }
    }

    fn translate<K: Resource>(&mut self, event: watcher::Result<Event<K>>) -> Vec<Watched<K>> {
        let key = |object: &K| (object.meta().namespace.clone().unwrap_or_default(), object.name_any());
        match event {
            Ok(Event::Init) => {
                self.unconfirmed.extend(self.known.drain());
                Vec::new()
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let key = key(&object);
                self.unconfirmed.remove(&key);
                self.known.insert(key);
                vec![Watched::Applied(object)]
            }
            Ok(Event::Delete(object)) => {
                self.known.remove(&key(&object));
                if self.known.capacity() > 1024 + 8 * self.known.len() {
                    self.known.shrink_to_fit();
                }
                vec![Watched::Deleted(key(&object))]
            }
            Ok(Event::InitDone) => {
                self.backoff.reset();
                self.check.pass("listed");
                std::mem::take(&mut self.unconfirmed)
                    .into_iter()
                    .map(Watched::Deleted)
                    .chain([Watched::Listed])
                    .collect()
            }
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                self.health = Health::Absent;
                self.check.pass("the API server does not have this API, so what needs it is turned off");
                vec![Watched::Absent]
            }
            Err(error) => {
                self.health = Health::Failed;
                // A broken watch resumes where it was, and says nothing when it does.
                if matches!(error, watcher::Error::InitialListFailed(_)) {
                    self.check.fail(describe(&error));
                } else {
                    tracing::warn!(error = describe(&error), "a watch broke, and will resume");
                }
                Vec::new()
            }
        }
    }
}

/// Keeps `check` in step with whether the API server answers.
pub async fn probe(client: Client, check: Check) {
    let mut ticker = crate::ticker(Duration::from_secs(5));
    loop {
        ticker.tick().await;
        match call(client.apiserver_version()).await {
            Ok(version) => check.pass(format!("Kubernetes {}", version.git_version)),
            Err(error) => check.fail(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;
    use crate::Status;

    #[test]
    fn what_went_during_a_gap_is_reported_as_deleted() {
        let node = |name: &str| {
            let mut node = Node::default();
            node.metadata.name = Some(name.into());
            Event::InitApply(node)
        };
        let mut tracker = Tracker::new(Status::default().optional("nodes"));
        let first = [Event::Init, node("a"), node("b"), Event::InitDone];
        let interrupted = [Event::Init, node("b")];
        let second = [Event::Init, node("a"), Event::InitDone];
        let reports =
            first.into_iter().chain(interrupted).chain(second).flat_map(|it| tracker.translate(Ok(it)));
        let deleted: Vec<_> = reports
            .filter_map(|it| if let Watched::Deleted((_, name)) = it { Some(name) } else { None })
            .collect();
        assert_eq!(deleted, ["b"]);
    }
}
