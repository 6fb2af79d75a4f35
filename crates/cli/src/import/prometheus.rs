//! A peer's Prometheus, which is a matter for the collector's flags and not for the policy.

use url::{Position, Url};

use super::field::Field;
use super::report::Report;

pub(super) fn carry_over(field: &Field, address: &str, report: &mut Report) {
    report.kept(field, "the collector's --prometheus-url");
    report.step(format!(
        "Give the collector --source prometheus --prometheus-url {} (in the chart, collector.source and \
         collector.prometheusUrl). It needs no recording rules. For https, it may need --prometheus-ca-file.",
        without_secrets(address)
    ));
}

/// Leaves out any user, password and query. What a shell would not take as one word is left out whole.
fn without_secrets(address: &str) -> String {
    let is_plain =
        |url: &String| url.chars().all(|char| char.is_ascii_alphanumeric() || ":/.-_%".contains(char));
    let url = Url::parse(address).ok().filter(Url::has_host);
    let bare =
        url.map(|url| format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]));
    bare.filter(is_plain).map_or_else(|| "URL".into(), |url| url.trim_end_matches('/').into())
}
