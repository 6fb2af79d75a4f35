//! `/healthz`, `/livez` and `/readyz` as Kubernetes's own programs answer them, and their record in `/metrics/slis`.

use std::fmt::Write;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::routing::any;
use plimsoll_runtime::metrics::{Counter, Gauge, Labelled, Page, Registry, register};
use plimsoll_runtime::{Service, Status, now};
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

/// A check's name, and whether it passes.
type Check = (&'static str, fn(&Health) -> bool);

/// It passes by answering. A restart would cure nothing that is known to go wrong, and a failed task ends the process.
const PING: Check = ("ping", |_| true);
const PROBES: [(&str, &[Check]); 3] = [
    ("healthz", &[PING]),
    ("livez", &[PING]),
    (
        "readyz",
        &[
            ("shutdown", |health| !health.shutdown.is_cancelled()),
            ("sched-handler-sync", |health| health.status.is_ready()),
        ],
    ),
];

struct Health {
    status: Status,
    shutdown: CancellationToken,
    latest: Labelled<Gauge, 2>,
    results: Labelled<Counter, 3>,
}

pub(super) fn router(service: &Service) -> Router {
    let mut registry = Registry::default();
    let health = Arc::new(Health {
        status: service.status.clone(),
        shutdown: service.shutdown.clone(),
        latest: register(&mut registry, "kubernetes_healthcheck", "Whether each check last passed"),
        results: register(&mut registry, "kubernetes_healthchecks", "Checks, by result"),
    });
    register::<Gauge>(&mut registry, "process_start_time_seconds", "When it started, in Unix time")
        .set(now().millis() / 1000);
    let slis = Page::from(registry);
    let mut router = Router::new().route("/metrics/slis", any(async move || slis));
    for (probe, all) in PROBES {
        let singly = all.chunks(1).map(|one| (format!("/{probe}/{}", one[0].0), one));
        for (path, checks) in singly.chain([(format!("/{probe}"), all)]) {
            let health = health.clone();
            router = router.route(&path, any(async move |uri: Uri| health.answer(probe, checks, &uri)));
        }
    }
    router
}

impl Health {
    /// Anyone may ask, so reasons are left to the log.
    fn answer(&self, probe: &'static str, checks: &[Check], uri: &Uri) -> (StatusCode, String) {
        let query = || form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let (mut lines, mut all_pass) = (String::new(), true);
        for &(name, passes) in checks {
            let (mark, verdict) = if query().any(|(key, value)| key == "exclude" && value == name) {
                ('+', "excluded: ok")
            } else if self.record(probe, name, passes(self)) {
                ('+', "ok")
            } else {
                all_pass = false;
                ('-', "failed: reason withheld")
            };
            let _ = writeln!(lines, "[{mark}]{name} {verdict}");
        }
        if !all_pass {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{probe} check failed\n"))
        } else if query().any(|(key, _)| key == "verbose") {
            (StatusCode::OK, format!("{lines}{probe} check passed\n"))
        } else {
            (StatusCode::OK, "ok".into())
        }
    }

    fn record(&self, probe: &'static str, name: &'static str, passes: bool) -> bool {
        let status = if passes { "success" } else { "error" };
        self.latest.get_or_create(&[("name", name), ("type", probe)]).set(passes.into());
        self.results.get_or_create(&[("name", name), ("status", status), ("type", probe)]).inc();
        passes
    }
}
