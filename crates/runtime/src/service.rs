//! A service's life: start, serve, and stop in good order.

use std::net::SocketAddr;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::OptionFuture;
use plimsoll_load::Policy;
use plimsoll_protos::{timestamp, v1};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::metrics::Page;
use crate::server::{self, Reporter};
use crate::settings::Common;
use crate::telemetry::Telemetry;
use crate::tls::Clients;
use crate::{Status, Tasks, install_crypto, now};

/// How long the work may take to finish once it is told to. Kubernetes allows 30 s by default.
const DRAIN: Duration = Duration::from_secs(15);
/// How long calls may then go on.
const LINGER: Duration = Duration::from_secs(1);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a service is built from.
pub struct Service {
    name: &'static str,
    settings: Common,
    pub(crate) policy: Option<watch::Receiver<Policy>>,
    metrics: Page,
    /// The name of this process in leases.
    pub identity: String,
    /// What `/metrics` serves.
    pub registry: Registry,
    /// What `/readyz` and `StatusService` answer from.
    pub status: Status,
    /// Cancelled when the service should stop.
    pub shutdown: CancellationToken,
    /// Starts the tasks that it cannot do without.
    pub tasks: Tasks,
}

/// Runs a service as the whole of a process.
pub fn main(name: &'static str, settings: &Common, run: impl AsyncFnOnce(Service) -> Result<()>) -> ExitCode {
    match run_to_end(name, settings, run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_to_end(
    name: &'static str,
    settings: &Common,
    run: impl AsyncFnOnce(Service) -> Result<()>,
) -> Result<()> {
    install_crypto();
    raise_file_limit();
    // A node's other cores are for its pods, and every idle thread costs memory and wake-ups.
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let status = Status::default();
    let telemetry = runtime.block_on(async { Telemetry::install(name, settings, &status) })?;
    let result = runtime.block_on(async {
        let service = Service::new(name, settings.clone(), status)?;
        service.tasks.fail_on_panic();
        run(service).await
    });
    telemetry.flush();
    // A read of a hung filesystem cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    result
}

impl Service {
    fn new(name: &'static str, settings: Common, status: Status) -> Result<Self> {
        let shutdown = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, shutdown) = (signal(kind)?, shutdown.clone());
            tokio::spawn(async move {
                signal.recv().await;
                shutdown.cancel();
            });
        }
        let mut registry = Registry::default();
        registry.register(
            "plimsoll_build",
            "The running build",
            Info::new([("service", name), ("version", VERSION)]),
        );
        let identity = format!("{}_{:012x}", hostname(), fastrand::u64(..1 << 48));
        let tasks = Tasks::new(shutdown.clone());
        Ok(Self {
            name,
            settings,
            policy: None,
            metrics: Page::default(),
            identity,
            registry,
            status,
            shutdown,
            tasks,
        })
    }

    /// This machine's name, in lower case, as the kubelet would name its Node.
    pub fn hostname(&self) -> String {
        hostname()
    }

    /// What `/metrics` answers, for a listener of the service's own.
    pub fn metrics_page(&self) -> Page {
        self.metrics.clone()
    }

    /// Serves `routes`, and what every service serves, while `work` runs. `work` should end soon after
    /// [`shutdown`](Self::shutdown) is cancelled.
    pub async fn serve(self, routes: Routes, work: impl Future<Output = Result<()>>) -> Result<()> {
        let Self { name, settings, policy, metrics, identity, registry, status, shutdown, tasks } = self;
        metrics.fill(registry);
        if let Some(tls) = &settings.tls_dir {
            tls.acceptor(Clients::Certified).context("--tls-dir")?;
        }
        let grpc = listen("--grpc-addr", settings.grpc_addr).await?;
        let http = listen("--http-addr", settings.http_addr).await?;
        let address = |listener: &Option<TcpListener>| {
            listener.as_ref()?.local_addr().ok().map(tracing::field::display)
        };
        tracing::info!(
            version = VERSION,
            identity,
            grpc = address(&grpc),
            http = address(&http),
            "{name} has started"
        );

        let running = status.required("running");
        running.pass("running");
        let about = v1::GetStatusResponse {
            service: name.into(),
            version: VERSION.into(),
            identity,
            started_at: Some(timestamp(now())),
            ..Default::default()
        };
        let stop_serving = CancellationToken::new();
        let reporter = Reporter { about, policy, status: status.clone() };
        let mut grpc = OptionFuture::from(grpc.map(|listener| {
            tokio::spawn(server::grpc(listener, settings.tls_dir, routes, reporter, stop_serving.clone()))
        }));
        let http =
            OptionFuture::from(http.map(|listener| tokio::spawn(server::http(listener, status, metrics))));

        let mut work = pin!(work);
        let result = tokio::select! {
            biased;
            () = shutdown.cancelled() => {
                running.fail("shutting down");
                tokio::time::timeout(DRAIN, work).await.context("the work did not stop in time").flatten()
            }
            result = &mut work => result,
            Some(result) = &mut grpc => return result?,
            Some(result) = http => return result?,
        };
        stop_serving.cancel();
        // A client may hold a stream open for ever.
        let _ = tokio::time::timeout(LINGER, grpc).await;
        tasks.failure().map_or(result, |cause| Err(anyhow!("{cause}")))
    }
}

async fn listen(flag: &str, address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    TcpListener::bind(address).await.map(Some).with_context(|| format!("{flag}: cannot listen on {address}"))
}

/// The usual soft limit is 1,024, and a collector keeps a connection to each node. Go's runtime does the same.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    // Should it fail, the first connection too many says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        common: Common,
    }

    /// How a service ends whose work waits for shutdown, beside a task that `start` makes.
    async fn ending<F: Future<Output = ()> + Send + 'static>(
        start: fn(CancellationToken) -> F,
    ) -> Result<()> {
        let flags = Flags::parse_from(["test", "--grpc-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0"]);
        let service = Service::new("test", flags.common, Status::default())?;
        let shutdown = service.shutdown.clone();
        service.tasks.spawn("watch", start(shutdown.clone()));
        let work = async {
            shutdown.cancelled().await;
            Ok(())
        };
        service.serve(Routes::default(), work).await
    }

    #[tokio::test]
    async fn a_task_that_ends_or_panics_fails_the_service_unless_that_is_stopping() {
        assert_eq!(ending(|_| async {}).await.unwrap_err().to_string(), "the task watch has ended");
        let error = ending(|_| async { panic!("out of range") }).await.unwrap_err().to_string();
        assert!(error.starts_with("the task watch has failed") && error.contains("out of range"), "{error}");
        ending(|shutdown| async move { shutdown.cancel() }).await.unwrap();
    }
}
