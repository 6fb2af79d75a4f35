//! Judges what was gathered. What could not be seen is never taken to be well.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_load::Time;
use plimsoll_protos::{time, v1};
use serde::Serialize;

use super::advice;
use crate::output::plain;
use crate::services::{COMPONENTS, SCHEDULER};
use crate::spell::some;

const TOLERATED_SKEW_SECONDS: u64 = 5;

/// One replica's answer.
pub(super) struct Patient {
    pub(super) component: &'static str,
    pub(super) name: String,
    pub(super) status: Result<v1::GetStatusResponse, String>,
    /// From the question to the answer, by our own clock.
    pub(super) asked: Range<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Ok,
    Problem,
    Unknown,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) state: State,
    subject: String,
    detail: String,
    advice: Option<String>,
}

impl Finding {
    pub(super) fn text(&self) -> String {
        let mark = ["[ok]", "[problem]", "[unknown]"][self.state as usize];
        let advice = self.advice.as_ref().map(|advice| format!("\n{:10}{}", "", plain(advice)));
        format!("{mark:10}{}: {}{}", plain(&self.subject), plain(&self.detail), advice.unwrap_or_default())
    }
}

#[derive(Default)]
pub(super) struct Findings(pub(super) Vec<Finding>);

/// A replica that has answered.
type Answer<'a> = (&'a Patient, &'a v1::GetStatusResponse);

fn check<'a>(status: &'a v1::GetStatusResponse, name: &str) -> Option<&'a v1::Check> {
    status.checks.iter().find(|check| check.name == name)
}

impl Findings {
    pub(super) fn add(&mut self, state: State, subject: &str, detail: impl Into<String>, advice: &str) {
        let advice = (!advice.is_empty()).then(|| advice.into());
        self.0.push(Finding { state, subject: subject.into(), detail: detail.into(), advice });
    }

    /// `sees_all` is whether every replica is known, so that one which is not among them does not exist.
    pub(super) fn examine(
        &mut self,
        patients: &[Patient],
        nodes: &Result<Vec<v1::NodeState>, String>,
        sees_all: bool,
    ) {
        let answers: Vec<Answer> =
            patients.iter().filter_map(|patient| Some((patient, patient.status.as_ref().ok()?))).collect();
        let is_shadow = answers.iter().any(|(_, status)| check(status, "shadow").is_some());
        if is_shadow {
            self.add(State::Ok, "shadow", "this is a trial: no pod is placed and no Node is written", "");
        }
        for component in COMPONENTS {
            let own: Vec<_> = patients.iter().filter(|patient| patient.component == component).collect();
            match own[..] {
                [] if is_shadow && component == "annotator" => {}
                [] if sees_all => self.add(
                    State::Problem,
                    component,
                    "it has no pods",
                    "Scale it up, or see the events of its namespace.",
                ),
                [] => self.add(
                    State::Unknown,
                    component,
                    "it was not asked",
                    &format!("Give --{component}-url."),
                ),
                _ => self.service(component, &own),
            }
        }
        for component in ["annotator", SCHEDULER] {
            let own: Vec<_> =
                answers.iter().copied().filter(|(patient, _)| patient.component == component).collect();
            let have_all_answered =
                own.len() == patients.iter().filter(|patient| patient.component == component).count();
            self.lease(component, &own, sees_all && have_all_answered);
        }
        self.agreement(
            "policy",
            &answers,
            |status| &status.policy,
            "Give every service the same file. A ConfigMap takes up to a minute to reach each pod.",
        );
        self.agreement("version", &answers, |status| &status.version, "Finish the upgrade.");
        self.clocks(&answers);
        match nodes {
            Ok(nodes) => self.nodes(nodes),
            Err(error) => {
                self.add(State::Unknown, "nodes", error, "Only a scheduler can say which nodes have data.")
            }
        }
    }

    fn service(&mut self, component: &str, patients: &[&Patient]) {
        let (before, mut failing) = (self.0.len(), BTreeMap::<_, Vec<_>>::new());
        for Patient { name, status, .. } in patients {
            match status {
                Err(error) => self.add(State::Unknown, component, error, "None of its checks could be read."),
                Ok(status) if status.service != format!("plimsoll-{component}") => {
                    self.add(
                        State::Unknown,
                        component,
                        format!("{name} is a {}", status.service),
                        "Correct the address.",
                    );
                }
                Ok(status) => {
                    for check in status.checks.iter().filter(|check| !check.passing) {
                        failing.entry((&check.name, &check.detail)).or_default().push(name.as_str());
                    }
                }
            }
        }
        for ((check, detail), names) in failing {
            let subject = format!("{component}, check {check}");
            self.add(
                State::Problem,
                &subject,
                format!("{detail} (on {})", some(names)),
                advice::for_check(check, detail),
            );
        }
        if self.0.len() == before {
            let checks =
                patients.iter().flat_map(|patient| patient.status.iter().flat_map(|status| &status.checks));
            let mut shown: Vec<_> = checks
                .map(|check| check.name.as_str())
                .filter(|name| ["nats", "permissions", "clocks"].contains(name))
                .collect();
            shown.sort_unstable();
            shown.dedup();
            self.add(
                State::Ok,
                component,
                format!("every check passes on {0} of {0}, such as {1}", patients.len(), shown.join(", ")),
                "",
            );
        }
    }

    fn lease(&mut self, component: &str, answers: &[Answer], sees_all: bool) {
        // With elections off there is no such check, and every replica works.
        let leaders = answers
            .iter()
            .filter(|(_, status)| check(status, "lease").is_none_or(|lease| lease.detail == "leading"));
        let (leaders, subject): (Vec<_>, _) =
            (leaders.map(|(patient, _)| patient.name.as_str()).collect(), format!("{component}'s lease"));
        match (&leaders[..], answers) {
            (_, []) => {}
            ([leader], _) => self.add(State::Ok, &subject, format!("{leader} leads"), ""),
            ([], _) if sees_all => self.add(
                State::Problem,
                &subject,
                "no replica leads",
                "A takeover needs up to 17 s. If it lasts, see who holds the Lease.",
            ),
            ([], _) => self.add(
                State::Unknown,
                &subject,
                "no replica that has answered leads",
                "Ask the one that does.",
            ),
            _ => self.add(
                State::Problem,
                &subject,
                format!("{} all lead", some(leaders)),
                "Turn --leader-elect on, with one namespace for all.",
            ),
        }
    }

    fn agreement(
        &mut self,
        subject: &str,
        answers: &[Answer],
        value: fn(&v1::GetStatusResponse) -> &String,
        advice: &str,
    ) {
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for (patient, status) in answers.iter().filter(|(_, status)| !value(status).is_empty()) {
            holders.entry(value(status)).or_default().push(patient.component);
        }
        let parties = holders.into_iter().map(|(value, mut components)| {
            components.dedup();
            format!("{value} ({})", components.join(", "))
        });
        match &parties.collect::<Vec<_>>()[..] {
            [] => {}
            [all] => self.add(State::Ok, subject, all, ""),
            parties => {
                self.add(State::Problem, subject, format!("it differs: {}", parties.join("; ")), advice)
            }
        }
    }

    fn clocks(&mut self, answers: &[Answer]) {
        let skewed = answers.iter().filter_map(|(Patient { name, asked, .. }, status)| {
            let theirs = time(status.now, "now").ok()?;
            let seconds = theirs.since(asked.end).max(asked.start.since(theirs)).as_secs();
            (seconds > TOLERATED_SKEW_SECONDS).then(|| format!("{name} ({seconds}s)"))
        });
        let skewed: Vec<_> = skewed.collect();
        if !skewed.is_empty() {
            let detail =
                format!("these differ from this machine's: {}", some(skewed.iter().map(String::as_str)));
            self.add(
                State::Problem,
                "clocks",
                detail,
                "Run NTP on their nodes, or on this machine if all differ alike.",
            );
        }
    }

    fn nodes(&mut self, nodes: &[v1::NodeState]) {
        let before = self.0.len();
        let mut report = |test: &dyn Fn(&v1::NodeState) -> bool, what, advice| {
            let names: Vec<_> =
                nodes.iter().filter(|node| test(node)).map(|node| node.name.as_str()).collect();
            if !names.is_empty() {
                self.add(
                    State::Problem,
                    "nodes",
                    format!("{} of {} have {what}: {}", names.len(), nodes.len(), some(names)),
                    advice,
                );
            }
        };
        report(
            &|node| node.load.is_none(),
            "no load data",
            "See that a collector covers them, or label them plimsoll.dev/measure=false.",
        );
        // Under the classic preset, and without an aggregator, annotations are all that a scheduler reads.
        if nodes.iter().any(|node| node.load_data() == v1::LoadData::Live) {
            report(
                &|node| node.load_data() == v1::LoadData::Annotations,
                "only old data",
                "Their collector has stopped lately: see its pod.",
            );
        }
        if nodes.is_empty() {
            self.add(
                State::Problem,
                "nodes",
                "none is meant to be measured",
                "Add Linux nodes without the label plimsoll.dev/measure=false.",
            );
        } else if self.0.len() == before {
            self.add(State::Ok, "nodes", format!("all {} have load data", nodes.len()), "");
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_protos::timestamp;

    use super::*;

    #[test]
    fn a_wrong_clock_and_two_leaders_are_problems() {
        let scheduler = |name: &str, ahead: i64| {
            let now = Some(timestamp(Time::from_millis(100_000 + ahead)));
            let status =
                Ok(v1::GetStatusResponse { service: "plimsoll-scheduler".into(), now, ..Default::default() });
            Patient {
                component: SCHEDULER,
                name: name.into(),
                status,
                asked: Time::from_millis(90_000)..Time::from_millis(100_000),
            }
        };
        let mut findings = Findings::default();
        findings.examine(&[scheduler("a", -12_000), scheduler("b", 30_000)], &Err("down".into()), false);
        let problems: Vec<_> = findings
            .0
            .iter()
            .filter(|finding| finding.state == State::Problem)
            .map(|finding| &finding.detail)
            .collect();
        assert_eq!(problems, ["a, b all lead", "these differ from this machine's: b (30s)"]);
    }
}
