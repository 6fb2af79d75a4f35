//! The arguments of Trimaran's four plugins. They only score, so they bring no limits but a target.

use anyhow::Result;

use super::draft::{Draft, Resource, ratio};
use super::field::Field;
use super::prometheus;
use super::report::{Lost, Report};
use super::sources::{Plugin, Source};

const WATCHER: Lost = (&["watcherAddress"], "the collector replaces load-watcher");

pub(super) fn import(Source { plugin, args }: &Source, report: &mut Report) -> Result<Draft> {
    let (mut draft, mut reads) = (Draft::new("adaptive"), vec!["apiVersion", "kind", "metricProvider"]);
    let lost: Lost = match plugin {
        Plugin::TargetLoadPacking => {
            reads.push("targetUtilization");
            pack(&args.get("targetUtilization"), &mut draft, report)?;
            (&["defaultRequests", "defaultRequestsMultiplier"], "workloads' profiles give the estimates")
        }
        Plugin::LoadVariationRiskBalancing => {
            (&["safeVarianceMargin", "safeVarianceSensitivity"], "the peak stands in for the deviation")
        }
        Plugin::LowRiskOverCommitment => {
            (&["smoothingWindowSize", "riskLimitWeights"], "pods' limits are not scored")
        }
        _ => {
            report.step("To save power, try strategy pack, or topsis where the nodes' watts are measured.");
            (&["nodePowerModel"], "Plimsoll has no model of power")
        }
    };
    if *plugin != Plugin::TargetLoadPacking {
        report.approximated(args, "strategy is balance, and cpu and memory weigh the same");
    }
    report.account_for(args, &reads, &[lost, WATCHER])?;
    provider(args, report)?;
    Ok(draft)
}

fn pack(target: &Field, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let percent = target.number()?.filter(|percent| *percent > 0.0).unwrap_or(40.0);
    if !(1.0..=100.0).contains(&percent) {
        return Err(
            target.error(format_args!("{percent} is not allowed: expected a percentage from 1 to 100"))
        );
    }
    let limit = ratio(percent, 100.0);
    draft.strategy = "pack";
    draft.signals[Resource::Cpu].limits.average = Some(limit);
    (draft.signals[Resource::Cpu].weight, draft.signals[Resource::Memory].weight) = (100.0, 0.0);
    report.kept(target, format!("strategy is pack, by cpu alone, and signals.cpu.limits.average is {limit}"));
    Ok(())
}

fn provider(args: &Field, report: &mut Report) -> Result<()> {
    const DEFAULT: &str = "KubernetesMetricsServer";
    let provider = args.get("metricProvider");
    let unverified =
        (&["insecureSkipVerify"][..], "certificates are always verified: see --prometheus-ca-file");
    report.account_for(&provider, &["type", "address", "token"], &[unverified])?;
    let [kind, address, token] = ["type", "address", "token"].map(|key| provider.get(key));
    let name = kind.read("KubernetesMetricsServer, Prometheus or SignalFx", |value| {
        value.as_str().filter(|name| [DEFAULT, "Prometheus", "SignalFx", ""].contains(name))
    })?;
    match name {
        Some("Prometheus") => {
            report.kept(&kind, "the collector's --source prometheus");
            prometheus::carry_over(&address, address.text()?.unwrap_or("URL"), report);
            if token.is_set() && *token.value != "" {
                report.kept(&token, "put it in a file, for the collector's --prometheus-token-file");
            }
            return Ok(());
        }
        Some("SignalFx") => {
            report.dropped(&kind, "the collector cannot read SignalFx: choose another --source")
        }
        // The provider is then load-watcher's own affair.
        None if args.get("watcherAddress").is_set() => {}
        _ => {
            report.approximated(&kind, "the collector's --source kubelet reads what metrics-server reads");
            report.step("Give the collector --source kubelet, which is the chart's collector.source.");
        }
    }
    for field in [address, token].iter().filter(|field| field.is_set()) {
        report.dropped(field, "only Prometheus's carries over");
    }
    Ok(())
}
