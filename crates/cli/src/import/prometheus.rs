//! A peer's Prometheus, which is a matter for the collector's flags and not for the policy.

use super::field::Field;
use super::report::Report;

pub(super) fn carry_over(field: &Field, address: &str, report: &mut Report) {
    report.kept(field, "the collector's --prometheus-url");
    report.step(format!(
        "Give the collector --source prometheus --prometheus-url {}, which are the chart's collector.source and \
         collector.prometheusUrl. It needs no recording rules. For https, it may need --prometheus-ca-file.",
        without_secrets(address)
    ));
}

/// Leaves out any user, password and query.
fn without_secrets(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let host_and_path = rest.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default();
    format!("{scheme}{}{host_and_path}", if scheme.is_empty() { "" } else { "://" })
}
