//! How each part of a service is doing. Readiness, gRPC health and the status call all read this.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use plimsoll_protos::v1;
use tokio::sync::watch;

/// A service's checks.
#[derive(Clone, Debug, Default)]
pub struct Status(watch::Sender<BTreeMap<Arc<str>, v1::Check>>);

/// One thing that a service depends on or looks after. A change between passing and failing is logged.
#[derive(Clone, Debug)]
pub struct Check {
    status: Status,
    name: Arc<str>,
}

const STARTING: &str = "starting";

impl Status {
    /// Adds a check that the service is unready without. It fails until it is first passed.
    pub fn required(&self, name: &str) -> Check {
        self.add(name, true)
    }

    /// Adds a check that is only reported.
    pub fn optional(&self, name: &str) -> Check {
        self.add(name, false)
    }

    fn add(&self, name: &str, required: bool) -> Check {
        let check = v1::Check { name: name.into(), passing: false, required, detail: STARTING.into() };
        self.0.send_modify(|checks| drop(checks.insert(name.into(), check)));
        Check { status: self.clone(), name: name.into() }
    }

    pub(crate) fn checks(&self) -> Vec<v1::Check> {
        self.0.borrow().values().cloned().collect()
    }

    /// Whether every required check passes.
    pub fn is_ready(&self) -> bool {
        self.0.borrow().values().all(|check| check.passing || !check.required)
    }

    /// Whether there is such a check, and it has been found to fail.
    pub fn has_failed(&self, name: &str) -> bool {
        self.0.borrow().get(name).is_some_and(|check| !check.passing && check.detail != STARTING)
    }

    /// The name of each check that fails, and whether it is required.
    pub(crate) fn failing(&self) -> Vec<(Arc<str>, bool)> {
        let checks = self.0.borrow();
        checks
            .iter()
            .filter(|(_, check)| !check.passing)
            .map(|(name, check)| (name.clone(), check.required))
            .collect()
    }

    /// What keeps the service from being ready.
    pub(crate) fn obstacles(&self) -> Vec<String> {
        let checks = self.0.borrow();
        let failing = checks.values().filter(|check| check.required && !check.passing);
        failing.map(|check| format!("{}: {}", check.name, check.detail)).collect()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<BTreeMap<Arc<str>, v1::Check>> {
        self.0.subscribe()
    }
}

impl Check {
    /// Adds a check that is only reported, and is named after this one.
    pub(crate) fn detail_check(&self, suffix: &str) -> Self {
        self.status.optional(&format!("{}/{suffix}", self.name))
    }

    /// Whether it passes now.
    pub fn passes(&self) -> bool {
        self.status.0.borrow().get(&self.name).is_some_and(|check| check.passing)
    }

    /// Says that all is well.
    pub fn pass(&self, detail: impl Display) {
        self.set(true, &detail.to_string());
    }

    /// Says what is wrong.
    pub fn fail(&self, detail: impl Display) {
        self.set(false, &detail.to_string());
    }

    /// Fails with the `problems`, of which the first twenty are listed, or passes if there are none.
    pub fn list(&self, heading: &str, problems: impl IntoIterator<Item = String>, otherwise: impl Display) {
        const SHOWN: usize = 20;
        let mut problems: Vec<_> = problems.into_iter().collect();
        problems.sort_unstable();
        match problems.len() {
            0 => self.pass(otherwise),
            1..=SHOWN => self.fail(format!("{heading}: {}", problems.join("; "))),
            all => {
                self.fail(format!("{heading}: {}; and {} more", problems[..SHOWN].join("; "), all - SHOWN));
            }
        }
    }

    fn set(&self, passing: bool, detail: &str) {
        // It may quote another program, which must not be able to write lines of our log.
        let detail = detail.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ");
        self.status.0.send_if_modified(|checks| {
            let Some(check) = checks.get_mut(&self.name) else { return false };
            let flipped = check.passing != passing || check.detail == STARTING;
            match (flipped, passing) {
                (true, true) => tracing::info!(check = &*self.name, "{detail}"),
                (true, false) => tracing::warn!(check = &*self.name, "{detail}"),
                (false, _) => {}
            }
            check.passing = passing;
            check.detail = detail;
            flipped
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_required_checks_hold_up_readiness() {
        let status = Status::default();
        let (nats, clocks) = (status.required("nats"), status.optional("clocks"));
        clocks.fail("one is ahead");
        assert_eq!(status.obstacles(), ["nats: starting"]);
        nats.pass("connected");
        assert!(status.obstacles().is_empty());
    }

    #[test]
    fn a_detail_stays_on_one_line() {
        let status = Status::default();
        status.required("source").fail("it says\nERROR \u{1b}[2Jforged");
        assert_eq!(status.obstacles(), ["source: it says ERROR  [2Jforged"]);
    }

    #[test]
    fn a_long_list_of_problems_is_cut() {
        let status = Status::default();
        status.required("nodes").list("silent", (10..35).map(|node| format!("n{node}")), "none");
        assert!(status.obstacles()[0].ends_with("n29; and 5 more"));
    }
}
