//! Short ways to register a metric and keep its handle, and the metrics that Kubernetes's own programs have.

mod page;
mod process;
mod rest_client;

pub use page::{Page, TEXT_FORMAT};
pub use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
pub use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Metric;
pub use prometheus_client::registry::Registry;
pub(crate) use rest_client::Meter;

/// A metric with `N` labels, whose values come from a fixed set.
pub type Labelled<M, const N: usize = 1> = Family<[(&'static str, &'static str); N], M>;

/// Registers a new metric. A counter's name is given without `_total`.
pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Registers `process_*` and `rest_client_*`, which stock dashboards read of Kubernetes's own programs.
pub fn register_stock(registry: &mut Registry) {
    registry.register_collector(Box::new(process::Process::starting_now()));
    rest_client::register(registry);
}
