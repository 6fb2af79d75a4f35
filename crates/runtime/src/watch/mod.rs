//! A list and then a watch of one kind of object, for ever.
//!
//! kube's own watcher does not say when a broken watch works again, and loses a whole page or an event to one
//! object that it cannot decode. A scheduler must know of both.
//!
//! ```text
//! Starting ─▶ Listing ─▶ Opening ◀──▶ Watching
//!    ▲──────────┴───────────┴────────────┘ the list has failed, or the version has expired
//! ```

mod decode;
pub(crate) mod event;
mod known;

use std::future::ready;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use decode::{Item, Line, Page};
pub use event::Event;
use futures::stream::{self, BoxStream};
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use known::Known;
use kube::api::{ListParams, WatchParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout_at};

use crate::calls::{CallError, WATCH_SECONDS, call, call_within};
use crate::{Backoff, Check};

/// How many objects are listed at a time. A page is in memory twice, as text and decoded.
const PAGE: u32 = 200;
const PAGE_DEADLINE: Duration = Duration::from_secs(30);
/// The server ends every watch before this, so one that is silent for longer has lost its connection.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// A watch works once it has been open for this long. Its refusal can come as its first event.
const PROBATION: Duration = Duration::from_secs(1);
/// How often an API that the server lacks is looked for again.
const ABSENT_RETRY: Duration = Duration::from_mins(1);
/// A server that has just started refuses everyone until it has read its roles, and may lack custom resources. So an API
/// that has been listed counts as absent only once it has seemed so for this long.
const DOUBT: Duration = Duration::from_secs(5);
const GONE: u16 = 410;
const BUSY: u16 = 429;

/// A watch that has yet to start. Its check passes while it works.
pub struct Watch<K> {
    client: Client,
    request: Request,
    fields: String,
    labels: String,
    relist: Arc<Notify>,
    may_be_absent: bool,
    may_be_forbidden: bool,
    absent_retry: Duration,
    is_exact: bool,
    check: Check,
    kind: PhantomData<fn() -> K>,
}

fn stated(selector: &str) -> Option<String> {
    (!selector.is_empty()).then(|| selector.into())
}

impl<K: Resource + DeserializeOwned + Send + 'static> Watch<K> {
    /// A watch of every object of `api`.
    pub fn new(api: Api<K>, check: Check) -> Self {
        Self {
            request: Request::new(api.resource_url()),
            client: api.into_client(),
            fields: String::new(),
            labels: String::new(),
            relist: Arc::default(),
            may_be_absent: false,
            may_be_forbidden: false,
            absent_retry: ABSENT_RETRY,
            is_exact: false,
            check,
            kind: PhantomData,
        }
    }

    /// Watches only the objects that match a field selector.
    pub fn fields(self, fields: &str) -> Self {
        Self { fields: fields.into(), ..self }
    }

    /// Watches only the objects that match a label selector.
    #[must_use]
    pub fn labels(self, labels: &str) -> Self {
        Self { labels: labels.into(), ..self }
    }

    /// Lists again whenever `relist` is notified.
    pub fn relist_on(self, relist: Arc<Notify>) -> Self {
        Self { relist, ..self }
    }

    /// Allows for a server that does not have this API.
    pub fn optional(self) -> Self {
        Self { may_be_absent: true, ..self }
    }

    /// Does without this API, as if it were absent, while the client may not list it.
    pub fn if_permitted(self) -> Self {
        Self { may_be_forbidden: true, ..self }
    }

    /// Looks this often for an API that is absent, in place of once a minute.
    pub fn expected_within(self, absent_retry: Duration) -> Self {
        Self { absent_retry, ..self }
    }

    /// Lists again rather than resume after a break, as only a list says when nothing is missing any more.
    pub fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }

    /// Its events, of which the first is [`Behind`](Event::Behind).
    pub fn events(self) -> impl Stream<Item = Event<K>> + Send + use<K> {
        let (known, backoff) = (Known::new(self.check.clone()), Backoff::default());
        let watcher = Watcher {
            watch: self,
            known,
            version: String::new(),
            is_broken: false,
            backoff,
            presence: Presence::Unknown,
        };
        stream::unfold((watcher, State::Starting), async |(mut watcher, state)| {
            let relist = watcher.watch.relist.clone();
            let (events, state) = tokio::select! {
                stepped = watcher.step(state) => stepped,
                () = relist.notified() => (Vec::new(), State::Starting),
            };
            Some((stream::iter(events), (watcher, state)))
        })
        .flatten()
    }

    async fn page(&self, continue_token: Option<String>) -> Result<Page<Item<K>>, CallError> {
        let params = ListParams { continue_token, ..ListParams::default().limit(PAGE) };
        let params = ListParams {
            field_selector: stated(&self.fields),
            label_selector: stated(&self.labels),
            ..params
        };
        let request =
            if K::metadata_api() { self.request.list_metadata(&params) } else { self.request.list(&params) };
        call_within(PAGE_DEADLINE, async {
            let text = self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await?;
            decode::page(&text).map_err(kube::Error::SerdeError)
        })
        .await
    }

    async fn open(&self, version: &str) -> Result<Lines, CallError> {
        let params = WatchParams {
            field_selector: stated(&self.fields),
            label_selector: stated(&self.labels),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let request = if K::metadata_api() {
            self.request.watch_metadata(&params, version)
        } else {
            self.request.watch(&params, version)
        };
        call(async {
            let mut request = request.map_err(kube::Error::BuildRequest)?;
            // A compressed stream would be cut short after its first event.
            request.headers_mut().insert("accept-encoding", http::HeaderValue::from_static("identity"));
            Ok(self
                .client
                .request_stream(request)
                .await?
                .lines()
                .try_filter(|line| ready(!line.trim().is_empty()))
                .boxed())
        })
        .await
    }

    /// Whether discovery agrees that the API is absent. A gateway can answer 404 too.
    async fn is_absent(&self) -> bool {
        let path: Vec<_> = self.request.url_path.split('/').collect();
        let group_version = path.iter().take(if path.get(1) == Some(&"api") { 3 } else { 4 });
        let request =
            http::Request::get(group_version.copied().collect::<Vec<_>>().join("/")).body(Vec::new());
        match call(async { self.client.request(request.map_err(kube::Error::HttpError)?).await }).await {
            Ok(APIResourceList { resources, .. }) => {
                resources.iter().all(|resource| Some(&&*resource.name) != path.last())
            }
            Err(error) => error.code() == Some(404),
        }
    }
}

type Lines = BoxStream<'static, std::io::Result<String>>;
type Step<K> = (Vec<Event<K>>, State);

/// One request's stream of changes.
struct Open {
    lines: Lines,
    since: Instant,
    /// Whether it has told of any object. A bookmark does not count.
    has_delivered: bool,
}

enum State {
    Starting,
    Listing {
        continue_token: Option<String>,
        since: Instant,
    },
    Opening,
    Watching(Open),
    /// Pausing after a failure.
    BackingOff(Box<State>),
    Absent,
}

/// What the lists so far say of whether the API can be had.
#[derive(Clone, Copy)]
enum Presence {
    Unknown,
    Listed,
    DoubtedSince(Instant),
    AbsentSince(Instant),
}

struct Watcher<K> {
    watch: Watch<K>,
    known: Known,
    /// The resourceVersion from which to watch.
    version: String,
    /// Whether watching has failed, and has not been seen to work since. A list proves nothing of that.
    is_broken: bool,
    backoff: Backoff,
    presence: Presence,
}

impl<K: Resource + DeserializeOwned + Send + 'static> Watcher<K> {
    async fn step(&mut self, state: State) -> Step<K> {
        match state {
            State::Starting => {
                self.known.begin_list();
                (vec![Event::Behind], State::Listing { continue_token: None, since: Instant::now() })
            }
            State::Listing { continue_token, since } => self.list(continue_token, since).await,
            State::Opening => match self.watch.open(&self.version).await {
                Ok(lines) => {
                    (Vec::new(), State::Watching(Open { lines, since: Instant::now(), has_delivered: false }))
                }
                Err(error) if error.code() == Some(GONE) => self.expire(),
                // As in client-go: a server that says no may no longer know this version, as after a restore.
                Err(error) if error.code().is_some_and(|code| code != BUSY) => {
                    self.fail(error, State::Starting)
                }
                Err(error) => self.fail(error, State::Opening),
            },
            State::Watching(open) => self.read(open).await,
            State::BackingOff(next) => {
                self.backoff.wait().await;
                (Vec::new(), *next)
            }
            State::Absent => {
                // The longer it has been absent, the less likely it is that the server was only starting.
                let absent_for =
                    if let Presence::AbsentSince(since) = self.presence { since.elapsed() } else { DOUBT };
                sleep(absent_for.max(DOUBT).min(self.watch.absent_retry)).await;
                (Vec::new(), State::Listing { continue_token: None, since: Instant::now() })
            }
        }
    }

    async fn list(&mut self, continue_token: Option<String>, since: Instant) -> Step<K> {
        let Page { metadata, items } = match self.watch.page(continue_token).await {
            Ok(page) => page,
            // Authorization comes first, and a server's stock roles do not cover what it lacks.
            Err(error)
                if matches!(error.code(), Some(403 | 404))
                    && self.watch.may_be_absent
                    && self.watch.is_absent().await =>
            {
                return self.do_without("the API server does not have this API");
            }
            Err(error) if error.code() == Some(403) && self.watch.may_be_forbidden => {
                return self.do_without("its role may not list this API");
            }
            Err(error) => {
                // The server may be starting once more.
                if let Presence::DoubtedSince(_) = self.presence {
                    self.presence = Presence::Listed;
                }
                return self.list_again(error);
            }
        };
        self.presence = Presence::Listed;
        let mut events: Vec<_> = items.into_iter().flatten().map(|item| self.known.apply(item)).collect();
        if let continue_token @ Some(_) = metadata.continue_.filter(|token| !token.is_empty()) {
            return (events, State::Listing { continue_token, since });
        }
        self.version = metadata.resource_version.unwrap_or_default();
        if !self.is_broken {
            self.watch.check.pass("listed");
        }
        events.extend(self.known.end_list().into_iter().map(Event::Deleted).chain([Event::Listed(since)]));
        (events, State::Opening)
    }

    fn list_again(&self, why: impl std::fmt::Display) -> Step<K> {
        self.watch.check.fail(format!("cannot list: {why}"));
        (Vec::new(), State::BackingOff(State::Starting.into()))
    }

    fn do_without(&mut self, why: &str) -> Step<K> {
        self.presence = match self.presence {
            Presence::Listed => Presence::DoubtedSince(Instant::now()),
            Presence::Unknown => Presence::AbsentSince(Instant::now()),
            Presence::DoubtedSince(since) if since.elapsed() >= DOUBT => Presence::AbsentSince(since),
            unchanged => unchanged,
        };
        if let Presence::DoubtedSince(_) = self.presence {
            return self.list_again(why);
        }
        self.watch.check.pass(format_args!("{why}, so what needs it is turned off"));
        let gone = self.known.end_list().into_iter().map(Event::Deleted);
        (gone.chain([Event::Absent]).collect(), State::Absent)
    }

    async fn read(&mut self, mut open: Open) -> Step<K> {
        let is_proven = open.since.elapsed() >= PROBATION;
        if is_proven {
            self.backoff.reset();
            if std::mem::take(&mut self.is_broken) {
                return self.recover(State::Watching(open));
            }
        }
        let deadline = if self.is_broken { open.since + PROBATION } else { Instant::now() + SILENCE };
        let line = match timeout_at(deadline.into(), open.lines.next()).await {
            Err(_) if self.is_broken => return (Vec::new(), State::Watching(open)),
            Err(_) => return self.fail("the connection has gone silent", State::Opening),
            Ok(line) => line.and_then(|line| decode::line(&line.ok()?)),
        };
        let event = match line {
            Some(Line::Applied(item)) => {
                item.version().clone_into(&mut self.version);
                Some(self.known.apply(item))
            }
            Some(Line::Deleted(item)) => {
                item.version().clone_into(&mut self.version);
                Some(self.known.delete(item.key()))
            }
            Some(Line::Bookmark(version)) => {
                self.version = version;
                None
            }
            Some(Line::Error(status)) if status.code == GONE => return self.expire(),
            Some(Line::Error(status)) => return self.fail(status.message, State::Starting),
            // Servers and load balancers end watches all the time, and one that opens again has missed nothing.
            None if open.since.elapsed() >= PROBATION => {
                self.backoff.reset();
                return (Vec::new(), State::Opening);
            }
            // In a burst, the API server ends a watch as soon as its own buffer for it is full.
            None if open.has_delivered => return (Vec::new(), State::Opening),
            None => return self.fail("it ends as soon as it opens", State::Opening),
        };
        open.has_delivered |= event.is_some();
        (event.into_iter().collect(), State::Watching(open))
    }

    fn recover(&mut self, watching: State) -> Step<K> {
        // A long list must not cost the Lease.
        self.watch.check.pass("resumed");
        if self.watch.is_exact { (Vec::new(), State::Starting) } else { (vec![Event::Resumed], watching) }
    }

    fn expire(&mut self) -> Step<K> {
        self.is_broken = false;
        (vec![Event::Behind], State::BackingOff(State::Starting.into()))
    }

    fn fail(&mut self, error: impl std::fmt::Display, next: State) -> Step<K> {
        self.is_broken = true;
        self.watch.check.fail(format!("cannot watch: {error}"));
        (vec![Event::Behind], State::BackingOff(next.into()))
    }
}
