//! Judges what the services say of themselves. What could not be seen is never taken to be well.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_load::Time;
use plimsoll_protos::{time, v1};

use super::finding::{Fault, Finding, Part};
use super::{advice, causes};
use crate::spell::some;

const TOLERATED_SKEW_SECONDS: u64 = 5;

/// One replica's answer.
pub(super) struct Patient {
    pub(super) service: Part,
    pub(super) name: String,
    pub(super) status: Result<v1::GetStatusResponse, String>,
    /// From the question to the answer, by our own clock.
    pub(super) asked: Range<Time>,
}

/// A replica that has answered.
type Answer<'a> = (&'a Patient, &'a v1::GetStatusResponse);

fn answers<'a>(patients: impl IntoIterator<Item = &'a Patient>) -> Vec<Answer<'a>> {
    patients.into_iter().filter_map(|patient| Some((patient, patient.status.as_ref().ok()?))).collect()
}

fn check<'a>(status: &'a v1::GetStatusResponse, name: &str) -> Option<&'a v1::Check> {
    status.checks.iter().find(|check| check.name == name)
}

pub(super) fn is_shadow(patients: &[Patient]) -> bool {
    answers(patients).iter().any(|(_, status)| check(status, "shadow").is_some())
}

/// `sees_all` is whether every replica is known, so that one which is not among them does not run.
pub(super) fn examine(patients: &[Patient], sees_all: bool) -> Vec<Finding> {
    let (mut findings, is_shadow) = (Vec::new(), is_shadow(patients));
    for service in Part::SERVICES {
        let own: Vec<_> = patients.iter().filter(|patient| patient.service == service).collect();
        if !own.is_empty() {
            findings.extend(checks(service, &own));
        } else if !(sees_all || is_shadow && service == Part::Annotator) {
            let advice = format!("Give --{}-url.", service.name());
            findings.push(Finding::unknown(service, "it was not asked", advice));
        }
        if matches!(service, Part::Annotator | Part::Scheduler) {
            let answers = answers(own.iter().copied());
            findings.extend(lease(service, &answers, sees_all && answers.len() == own.len()));
        }
    }
    if is_shadow {
        let detail = "this is a trial: no pod is placed and no Node is written";
        findings.push(Finding::ok(Part::Scheduler, detail).about("shadow"));
    }
    let answers = answers(patients);
    let same_policy = "Give every service the same file. A ConfigMap takes up to a minute to reach each pod.";
    findings.extend(agreement("policy", &answers, |status| &status.policy, same_policy));
    findings.extend(agreement("version", &answers, |status| &status.version, "Finish the upgrade."));
    findings.extend(clocks(&answers));
    findings.extend(nats(&answers));
    findings
}

fn checks(service: Part, patients: &[&Patient]) -> Vec<Finding> {
    let (mut findings, mut failing) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let mut unheard = |detail: &str, advice| {
        findings.push(Finding::unknown(service, detail, advice).showing([Fault::Unheard(service)]));
    };
    for Patient { name, status, .. } in patients {
        match status {
            Err(error) => unheard(error, "None of its checks could be read."),
            Ok(status) if status.service != format!("plimsoll-{}", service.name()) => {
                unheard(&format!("{name} is a {}", status.service), "Correct the address.");
            }
            Ok(status) => {
                for check in status.checks.iter().filter(|check| !check.passing) {
                    failing
                        .entry((&check.name, &check.detail, check.required))
                        .or_default()
                        .push(name.as_str());
                }
            }
        }
    }
    let is_unready = |patient: &&Patient| {
        patient.status.iter().flat_map(|status| &status.checks).any(|check| check.required && !check.passing)
    };
    let is_down = patients.iter().all(is_unready);
    for ((check, detail, is_required), names) in failing {
        let said = format!("{detail} (on {})", some(names));
        let finding = Finding::problem(service, said, advice::for_check(check, detail))
            .about(format!("{}, check {check}", service.name()))
            .showing([Fault::Failing(service, check.clone())])
            .showing((is_required && is_down).then_some(Fault::Down(service)))
            .explained_by(causes::of_check(service, check, detail));
        findings.push(finding);
    }
    if findings.is_empty() {
        let detail = match patients.len() {
            1 => "every check passes".into(),
            2 => "every check passes on both replicas".into(),
            replicas => format!("every check passes on {replicas} replicas"),
        };
        findings.push(Finding::ok(service, detail));
    }
    findings
}

/// NATS is never asked, and may not be the chart's. It is to blame when several services have lost it, and none has it.
fn nats(answers: &[Answer]) -> Option<Finding> {
    let links: Vec<_> = answers
        .iter()
        .filter_map(|(patient, status)| Some((patient.service, check(status, "nats")?)))
        .collect();
    let (first, link) = links.first()?;
    let is_down =
        links.iter().all(|(_, link)| !link.passing) && links.iter().any(|(other, _)| other != first);
    is_down.then(|| {
        let detail = format!("no service can use it. The {} says: {}", first.name(), link.detail);
        // Its pod may say why.
        let down = [Fault::Down(Part::Nats)];
        Finding::problem(Part::Nats, detail, advice::for_check("nats", ""))
            .showing(down.clone())
            .explained_by(down)
    })
}

fn lease(service: Part, answers: &[Answer], sees_all: bool) -> Option<Finding> {
    // With elections off there is no such check, and every replica works.
    let leaders = answers
        .iter()
        .filter(|(_, status)| check(status, "lease").is_none_or(|lease| lease.detail == "leading"));
    let leaders: Vec<_> = leaders.map(|(patient, _)| patient.name.as_str()).collect();
    let finding = match leaders[..] {
        _ if answers.is_empty() => return None,
        [leader] => Finding::ok(service, format!("{leader} leads")),
        [] if sees_all => {
            let advice = "A takeover needs up to 17 s. If it lasts, see who holds the Lease.";
            Finding::problem(service, "no replica leads", advice).explained_by(causes::of_no_leader(service))
        }
        [] => Finding::unknown(service, "no replica that has answered leads", "Ask the one that does.")
            .explained_by(causes::of_no_leader(service)),
        _ => Finding::problem(
            service,
            format!("more than one replica leads: {}", some(leaders)),
            "Turn --leader-elect on, with one namespace for all.",
        ),
    };
    Some(finding.about(format!("{}'s lease", service.name())))
}

fn agreement(
    subject: &str,
    answers: &[Answer],
    value: fn(&v1::GetStatusResponse) -> &String,
    advice: &str,
) -> Option<Finding> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for (patient, status) in answers.iter().filter(|(_, status)| !value(status).is_empty()) {
        holders.entry(value(status)).or_default().push(patient.service.name());
    }
    let parties = holders.into_iter().map(|(value, mut services)| {
        services.dedup();
        format!("{value} ({})", services.join(", "))
    });
    let finding = match &parties.collect::<Vec<_>>()[..] {
        [] => return None,
        [all] => Finding::ok(Part::Whole, all),
        parties => Finding::problem(Part::Whole, format!("it differs: {}", parties.join("; ")), advice),
    };
    Some(finding.about(subject))
}

fn clocks(answers: &[Answer]) -> Option<Finding> {
    let skewed = answers.iter().filter_map(|(Patient { name, asked, .. }, status)| {
        let theirs = time(status.now, "now").ok()?;
        let seconds = theirs.since(asked.end).max(asked.start.since(theirs)).as_secs();
        (seconds > TOLERATED_SKEW_SECONDS).then(|| format!("{name} ({seconds}s)"))
    });
    let skewed: Vec<_> = skewed.collect();
    (!skewed.is_empty()).then(|| {
        let detail =
            format!("this machine's differs from that of {}", some(skewed.iter().map(String::as_str)));
        let advice = "Run NTP on their nodes, or on this machine if all differ alike.";
        Finding::problem(Part::Whole, detail, advice).about("clocks")
    })
}

#[cfg(test)]
mod tests {
    use plimsoll_protos::timestamp;

    use super::super::finding::State;
    use super::super::report::Report;
    use super::*;

    fn patient(service: Part, name: &str, ahead: i64, checks: &[(&str, bool)]) -> Patient {
        let check = |&(name, passing): &(&str, bool)| v1::Check {
            name: name.into(),
            passing,
            required: service != Part::Scheduler,
            detail: "refused".into(),
        };
        let status = v1::GetStatusResponse {
            service: format!("plimsoll-{}", service.name()),
            now: Some(timestamp(Time::from_millis(100_000 + ahead))),
            checks: checks.iter().map(check).collect(),
            ..Default::default()
        };
        let asked = Time::from_millis(90_000)..Time::from_millis(100_000);
        Patient { service, name: name.into(), status: Ok(status), asked }
    }

    fn root_problems(patients: &[Patient]) -> Vec<String> {
        let findings = Report::of(examine(patients, true)).findings.into_iter();
        let roots = findings.filter(|it| it.state == State::Problem && it.follows_from.is_none());
        roots.map(|it| format!("{}: {}", it.subject, it.detail)).collect()
    }

    #[test]
    fn a_wrong_clock_and_two_leaders_are_problems() {
        let both = [patient(Part::Scheduler, "a", -12_000, &[]), patient(Part::Scheduler, "b", 30_000, &[])];
        let expected = [
            "scheduler's lease: more than one replica leads: a, b",
            "clocks: this machine's differs from that of b (30s)",
        ];
        assert_eq!(root_problems(&both), expected);
    }

    #[test]
    fn nats_is_blamed_only_when_no_service_has_it() {
        let with_scheduler = |has_nats| {
            root_problems(&[
                patient(Part::Aggregator, "a", 0, &[("nats", false), ("load", false)]),
                patient(
                    Part::Scheduler,
                    "s",
                    0,
                    &[("nats", has_nats), ("aggregator", false), ("load", false)],
                ),
            ])
        };
        assert_eq!(with_scheduler(true), ["aggregator, check nats: refused (on a)"]);
        assert_eq!(with_scheduler(false), ["nats: no service can use it. The aggregator says: refused"]);
    }
}
