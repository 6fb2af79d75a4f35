//! Judges the chart's pods, which everything else depends on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::finding::{Fault, Finding, Part};
use super::trouble::{self, Evidence, Trouble};
use crate::spell::some;

/// What the namespace holds of the chart.
#[derive(Default)]
pub(super) struct Inventory {
    pub(super) namespace: String,
    /// How many pods each part has.
    pub(super) pods: BTreeMap<Part, usize>,
    pub(super) unready: Vec<(Part, Pod)>,
    /// Empty if the user may not list them.
    pub(super) controllers: Vec<Controller>,
    pub(super) evidence: Evidence,
    pub(super) is_shadow: bool,
}

/// A Deployment, a StatefulSet or a DaemonSet.
pub(super) struct Controller {
    pub(super) part: Part,
    pub(super) name: String,
    pub(super) wants: usize,
}

/// A pod that does not serve.
struct Case<'a> {
    part: Part,
    pod: &'a Pod,
    trouble: Trouble,
}

impl Inventory {
    pub(super) fn examine(&self) -> Vec<Finding> {
        let cases = self.cases();
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for case in &cases {
            alike.entry(&case.trouble.what).or_default().push(case);
        }
        let fault = |part| {
            let serving =
                self.has(part).saturating_sub(cases.iter().filter(|case| case.part == part).count());
            // A cluster of NATS servers needs most of them.
            let needed = if part == Part::Nats { self.wants(part).max(self.has(part)) / 2 + 1 } else { 1 };
            if serving < needed { Fault::Down(part) } else { Fault::Short(part) }
        };
        let mut findings: Vec<_> = alike.values().filter_map(|cases| shared(cases, fault)).collect();
        let mut refused = BTreeMap::<_, Vec<_>>::new();
        for part in [Part::Nats].into_iter().chain(Part::SERVICES).filter(|part| self.is_short_of(*part)) {
            match self.refusal(part) {
                Some(refusal) => refused.entry(refusal).or_default().push(part),
                None => findings.push(self.missing(part).showing([fault(part)])),
            }
        }
        findings.extend(refused.into_iter().filter_map(|(refusal, parts)| {
            let advice = "Change the quota, the Pod Security level or the policy that refuses it.";
            let finding = Finding::problem(
                *parts.first()?,
                format!("a pod could not be created: {refusal:.500}"),
                advice,
            );
            Some(
                finding
                    .about(some(parts.iter().map(|part| part.name())))
                    .showing(parts.into_iter().map(fault)),
            )
        }));
        if self.has(Part::Nats) > 0 && !findings.iter().any(|it| it.shows.contains(&fault(Part::Nats))) {
            let detail = match self.has(Part::Nats) {
                1 => "its pod is ready".into(),
                pods => format!("its {pods} pods are ready"),
            };
            findings.push(Finding::ok(Part::Nats, detail));
        }
        findings
    }

    /// The nodes whose own collector does not run.
    pub(super) fn uncovered_nodes(&self) -> HashSet<String> {
        let collectors = self.cases().into_iter().filter(|case| case.part == Part::Collector);
        collectors.filter_map(|case| daemons_node(case.pod)).collect()
    }

    pub(super) fn lacks_pods(&self) -> bool {
        self.controllers.iter().any(|controller| self.has(controller.part) < self.wants(controller.part))
    }

    fn cases(&self) -> Vec<Case<'_>> {
        let cases = self.unready.iter().filter_map(|(part, pod)| {
            // A service that runs says for itself why it is not ready.
            let silent = || (*part == Part::Nats).then(|| trouble::unready(pod));
            Some(Case { part: *part, pod, trouble: self.evidence.trouble(pod).or_else(silent)? })
        });
        let mut cases: Vec<_> = cases.collect();
        // The Job's pods come and go, and matter only while a Secret is missing.
        if !cases.iter().any(|case| case.trouble.lacks_secret()) {
            cases.retain(|case| case.part != Part::Credentials);
        }
        cases.sort_by_key(|case| case.part);
        cases
    }

    fn has(&self, part: Part) -> usize {
        self.pods.get(&part).copied().unwrap_or(0)
    }

    fn controllers(&self, part: Part) -> impl Iterator<Item = &Controller> {
        self.controllers.iter().filter(move |controller| controller.part == part)
    }

    fn wants(&self, part: Part) -> usize {
        self.controllers(part).map(|controller| controller.wants).sum()
    }

    fn is_short_of(&self, part: Part) -> bool {
        let is_optional = part == Part::Nats || (part == Part::Annotator && self.is_shadow);
        let least = usize::from(!is_optional || self.controllers(part).next().is_some());
        self.has(part) < self.wants(part).max(least)
    }

    fn missing(&self, part: Part) -> Finding {
        let lack = match self.has(part) {
            0 => "it has no pods".into(),
            has => format!("it has {has} of its {} pods", self.wants(part)),
        };
        let events = format!("`kubectl -n {} get events`", self.namespace);
        match self.controllers(part).next() {
            Some(Controller { name, .. }) if self.wants(part) == 0 => {
                let advice = "Scale it up. A DaemonSet needs nodes that match its nodeSelector.";
                Finding::problem(part, format!("{lack}, as {name} asks for none"), advice)
            }
            Some(_) => Finding::problem(part, lack, format!("If it lasts, see {events}.")),
            None => Finding::problem(part, lack, format!("Scale it up, or see {events}.")),
        }
    }

    /// Why a controller could not create a pod, without that pod's name. A ReplicaSet is named after its Deployment.
    fn refusal(&self, part: Part) -> Option<&str> {
        let refusals = self.evidence.remarks.iter().filter(|((_, name), remark)| {
            remark.reason == "FailedCreate"
                && self.controllers(part).any(|it| it.wants > 0 && name.starts_with(&it.name))
        });
        refusals.filter_map(|(_, remark)| remark.message.rsplit(" is forbidden: ").next()).min()
    }
}

/// One finding for pods that have the same trouble, as all services do with an image that is not there.
fn shared(cases: &[&Case], fault: impl Fn(Part) -> Fault) -> Option<Finding> {
    let (Case { part, pod, trouble }, others) = cases.split_first()?;
    let said = trouble.said.as_ref().map(|said| format!(": {said}")).unwrap_or_default();
    let others: Vec<_> = others.iter().map(|case| case.pod.name_any()).collect();
    let likewise = match some(others.iter().map(String::as_str)) {
        none if none.is_empty() => none,
        others => format!(". The same goes for {others}"),
    };
    let parts: BTreeSet<_> = cases.iter().map(|case| case.part).collect();
    let detail = format!("the pod {} {}{said}{likewise}", pod.name_any(), trouble.what);
    let waits_for_job = trouble.lacks_secret() && *part != Part::Credentials;
    let finding = Finding::problem(*part, detail, &trouble.advice)
        .about(some(parts.iter().map(|part| part.name())))
        .showing(parts.into_iter().map(fault))
        .explained_by(waits_for_job.then_some(Fault::Down(Part::Credentials)));
    Some(finding)
}

/// A DaemonSet names each pod's node in its affinity, so that is known of a pod that is still Pending.
fn daemons_node(pod: &Pod) -> Option<String> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    terms.first()?.match_fields.as_ref()?.first()?.values.as_ref()?.first().cloned()
}
