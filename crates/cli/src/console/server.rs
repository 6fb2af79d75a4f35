//! Speaks HTTP.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};

use super::gate::Gate;
use super::route::Route;
use super::site::Site;

const CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// How long a connection may take over a request's head, or lie idle before it.
const IDLE: Duration = Duration::from_secs(10);
/// It then takes no further request, and has as long again for the one that it is on.
const CONNECTION_LASTS: Duration = Duration::from_mins(2);

const TEXT: &str = "text/plain; charset=utf-8";
const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];
const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // A link to Jaeger must not take the token along.
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::ALLOW, "GET, HEAD"),
];

pub(super) async fn serve(listener: TcpListener, gate: &Gate, site: &Site<'_>) {
    let accepted = stream::repeat(()).then(|()| listener.accept());
    let converse = async |accepted: std::io::Result<(TcpStream, _)>| match accepted {
        Ok((socket, _)) => converse(socket, gate, site).await,
        // Files have run out, and this keeps a turn until some are free.
        Err(_) => tokio::time::sleep(IDLE).await,
    };
    accepted.for_each_concurrent(CONNECTIONS, converse).await;
}

async fn converse(socket: TcpStream, gate: &Gate, site: &Site<'_>) {
    let service =
        service_fn(|request| async move { Ok::<_, Infallible>(respond(&request, gate, site).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
    // A browser that goes away is no error of ours.
    if tokio::time::timeout(CONNECTION_LASTS, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = tokio::time::timeout(CONNECTION_LASTS, connection).await;
    }
}

async fn respond(request: &Request<Incoming>, gate: &Gate, site: &Site<'_>) -> Response<String> {
    let (status, kind, body) = match gate.admit(request) {
        Err((status, why)) => (status, TEXT, why.into()),
        Ok(path) if let Some((_, kind, text)) = ASSETS.into_iter().find(|(name, ..)| *name == path) => {
            (StatusCode::OK, kind, text.into())
        }
        Ok(path) => match Route::parse(path, request.uri().query().unwrap_or_default()) {
            Some(route) => {
                let (status, page) = site.page(&route).await;
                (status, "text/html; charset=utf-8", page)
            }
            None => (StatusCode::NOT_FOUND, TEXT, "The console has no such page.".into()),
        },
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
