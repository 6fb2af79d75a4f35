//! Stands between a service and the real API server, to delay requests and to lose or change answers.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::future::OptionFuture;
use futures::{AsyncBufReadExt, FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http::StatusCode;
use kube::Client;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::{Cluster, User, newer, until};

const EXPIRED: &str = r#"
{"type":"ERROR","object":{"kind":"Status","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}
"#;

/// What happens to a request in place of being passed on.
#[derive(Clone)]
pub enum Meddle {
    /// It gets this status, and goes no further.
    Refuse(u16),
    /// It gets 429, and is asked to wait for so many seconds.
    Throttle(u32),
    /// Each text in its answer is replaced by the other.
    Rewrite(&'static [(&'static str, &'static str)]),
    /// It is passed on with the one text in its path replaced by the other.
    Divert(&'static str, &'static str),
    /// It is answered as by a server of this version, whose objects have their [newer fields](newer::fields).
    Upgrade(&'static str),
    /// It waits for this long on its way there, and its answer as long again.
    Delay(Duration),
    /// Its answer breaks off in the middle of the first piece.
    CutShort,
    /// Its answer ends after the first line, which for a watch is one event.
    EndEarly,
    /// It takes effect, but is answered with a timeout.
    LoseAnswer,
    /// It is passed on once the token is cancelled.
    Hold(CancellationToken),
    /// It is answered with a timeout at once, and still passed on once the token is cancelled.
    Linger(CancellationToken),
}

type Rule = Box<dyn FnMut(&str) -> Option<Meddle> + Send>;

struct Shared {
    upstream: Client,
    rule: Mutex<Rule>,
    /// Each request as `METHOD /path?query`, when it came.
    received: Mutex<Vec<String>>,
    /// The same with the API server's status, when that came.
    answered: Mutex<Vec<(String, u16)>>,
    /// Watches deliver nothing while this is set and not cancelled.
    gap: Mutex<Option<CancellationToken>>,
    expiry: Mutex<CancellationToken>,
}

/// A proxy on loopback.
pub struct Proxy {
    /// The path of a kubeconfig that leads through it.
    pub kubeconfig: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts one for a scheduler. `rule` is given each request as `METHOD /path?query`.
    pub async fn start(
        cluster: &Cluster,
        rule: impl FnMut(&str) -> Option<Meddle> + Send + 'static,
    ) -> Result<Self> {
        Self::start_as(cluster, User::Scheduler, rule).await
    }

    /// Starts one whose requests have the rights of `user`.
    pub async fn start_as(
        cluster: &Cluster,
        user: User,
        rule: impl FnMut(&str) -> Option<Meddle> + Send + 'static,
    ) -> Result<Self> {
        let (upstream, listener) = (cluster.client_of(user).await?, TcpListener::bind("127.0.0.1:0").await?);
        let shared = Arc::new(Shared {
            upstream,
            rule: Mutex::new(Box::new(rule)),
            received: Mutex::default(),
            answered: Mutex::default(),
            gap: Mutex::default(),
            expiry: Mutex::default(),
        });
        let (kubeconfig, state) = (cluster.kubeconfig_via(listener.local_addr()?.port())?, shared.clone());
        let router = axum::Router::new().fallback(async move |request| {
            state.clone().handle(request).await.unwrap_or_else(|_| failure(502))
        });
        let server = tokio::spawn(async { drop(axum::serve(listener, router).await) });
        Ok(Self { kubeconfig, shared, _server: AbortOnDropHandle::new(server) })
    }

    /// Replaces the rule.
    pub fn set_rule(&self, rule: impl FnMut(&str) -> Option<Meddle> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Ends every open watch as the API server does when it has dropped the versions since.
    pub fn expire_watches(&self) {
        std::mem::take(&mut *self.shared.expiry.lock()).cancel();
    }

    /// Holds back what every watch has to say until `end` is cancelled.
    pub fn stall_watches(&self, end: CancellationToken) {
        *self.shared.gap.lock() = Some(end);
    }

    /// How many requests have come that hold `text`.
    pub fn count(&self, text: &str) -> usize {
        self.shared.received.lock().iter().filter(|line| line.contains(text)).count()
    }

    /// Waits until there is one.
    pub async fn has_received(&self, text: &str) -> Result<()> {
        until(async || (self.count(text) > 0).then_some(()).with_context(|| format!("no request for {text}")))
            .await
    }

    /// Waits until the API server has given this status to a request that holds `text`.
    pub async fn has_answered(&self, text: &str, status: u16) -> Result<()> {
        until(async || {
            let answered = self.shared.answered.lock();
            let statuses: Vec<_> =
                answered.iter().filter(|(line, _)| line.contains(text)).map(|it| it.1).collect();
            statuses.contains(&status).then_some(()).with_context(|| format!("{text} has got {statuses:?}"))
        })
        .await
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request) -> Result<Response> {
        let line = format!("{} {}", request.method(), request.uri());
        self.received.lock().push(line.clone());
        let meddle = self.rule.lock()(&line);
        let (mut parts, body) = request.into_parts();
        parts.headers.remove("authorization");
        parts.headers.remove("host");
        if let Some(Meddle::Divert(from, to)) = meddle {
            parts.uri = parts.uri.to_string().replace(from, to).parse()?;
        }
        let request = Request::from_parts(parts, kube::client::Body::from(to_bytes(body, 1 << 20).await?));
        let forward = async move {
            let response = self.upstream.send(request).await?;
            let is_watch = line.contains("watch=true");
            self.answered.lock().push((line, response.status().as_u16()));
            let expiry = if is_watch { self.expiry.lock().clone() } else { CancellationToken::new() };
            let ending = stream::once(ready(expiry.clone()))
                .filter_map(|it| ready(it.is_cancelled().then(|| Ok(EXPIRED.into()))));
            let after_gap = move |chunk| {
                let gap = self.gap.lock().clone().filter(|_| is_watch);
                OptionFuture::from(gap.map(CancellationToken::cancelled_owned)).map(|_| chunk)
            };
            Ok(response.map(|body| {
                Body::from_stream(
                    Body::new(body)
                        .into_data_stream()
                        .then(after_gap)
                        .take_until(expiry.cancelled_owned())
                        .chain(ending),
                )
            }))
        };
        match meddle {
            None | Some(Meddle::Divert(..)) => forward.await,
            Some(Meddle::Refuse(status)) => Ok(failure(status)),
            Some(Meddle::Throttle(seconds)) => Ok(([("retry-after", seconds)], failure(429)).into_response()),
            Some(Meddle::Rewrite(texts)) => forward.await.map(|answer| rewrite(answer, texts)),
            Some(Meddle::Upgrade(version)) => forward.await.map(|answer| upgrade(answer, version)),
            Some(Meddle::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                let answer = forward.await;
                tokio::time::sleep(delay).await;
                answer
            }
            Some(Meddle::CutShort) => forward.await.map(cut_short),
            Some(Meddle::EndEarly) => forward.await.map(end_early),
            Some(Meddle::LoseAnswer) => forward.await.map(|_| failure(504)),
            Some(Meddle::Hold(token)) => {
                token.cancelled().await;
                forward.await
            }
            Some(Meddle::Linger(token)) => {
                tokio::spawn(async move {
                    token.cancelled().await;
                    forward.await
                });
                Ok(failure(504))
            }
        }
    }
}

/// The answer ends as if it were whole, so only its text shows that it is not.
fn cut_short(mut answer: Response) -> Response {
    answer.headers_mut().remove("content-length");
    answer.map(|body| {
        Body::from_stream(body.into_data_stream().take(1).map_ok(|piece| piece.slice(..piece.len() / 2)))
    })
}

fn end_early(answer: Response) -> Response {
    answer.map(|body| Body::from_stream(lines(body).take(1).map_ok(|line| line + "\n")))
}

fn lines(body: Body) -> impl Stream<Item = std::io::Result<String>> {
    body.into_data_stream().map_err(std::io::Error::other).into_async_read().lines()
}

fn rewrite(mut answer: Response, texts: &'static [(&str, &str)]) -> Response {
    answer.headers_mut().remove("content-length");
    answer.map(|body| {
        Body::from_stream(
            lines(body)
                .map_ok(|line| texts.iter().fold(line, |line, (old, new)| line.replace(old, new)) + "\n"),
        )
    })
}

/// A version takes several lines, and a watch never ends, so each value goes on once its last line has come.
fn upgrade(mut answer: Response, version: &'static str) -> Response {
    answer.headers_mut().remove("content-length");
    answer.map(|body| {
        let mut text = String::new();
        Body::from_stream(lines(body).try_filter_map(move |line| {
            text += &line;
            let value = text.parse().ok().inspect(|_| text.clear());
            ready(Ok(value.map(|value| format!("{}\n", newer::upgrade(value, version)))))
        }))
    })
}

fn failure(code: u16) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "message": "the proxy says no", "reason": "", "code": code});
    (StatusCode::from_u16(code).unwrap_or_default(), status.to_string()).into_response()
}

/// Meddles with the first request that holds `text`.
pub fn once(text: &'static str, meddle: Meddle) -> impl FnMut(&str) -> Option<Meddle> {
    let mut meddle = Some(meddle);
    move |line| meddle.take_if(|_| line.contains(text))
}
