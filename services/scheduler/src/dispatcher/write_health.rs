//! Tells a replica that cannot write from a pod that cannot be bound.

use plimsoll_runtime::Check;

use crate::binding::{Reply, WriteError};

/// Its check fails while both the last bind and the last report have.
pub(crate) struct WriteHealth {
    check: Check,
    bind_failure: Option<String>,
    has_report_failed: bool,
}

impl WriteHealth {
    pub(crate) fn new(check: Check) -> Self {
        check.pass(WELL);
        Self { check, bind_failure: None, has_report_failed: false }
    }

    pub(crate) fn observe<R>(&mut self, reply: &Reply<R>) {
        match reply {
            Reply::Bind(_, result) => {
                self.set(failure(result).map(ToString::to_string), self.has_report_failed && result.is_err());
            }
            Reply::Report(result) => self.set(self.bind_failure.clone(), failure(result).is_some()),
            Reply::Reserve(_) | Reply::Claim(_) | Reply::Release(..) => {}
        }
    }

    /// A standby writes nothing, and could never show that it has recovered.
    pub(crate) fn reset(&mut self) {
        self.set(None, false);
    }

    fn set(&mut self, bind_failure: Option<String>, has_report_failed: bool) {
        match bind_failure.as_ref().filter(|_| has_report_failed) {
            Some(error) => self.check.fail(format!("pods can be neither bound nor updated: {error}")),
            None if self.bind_failure.is_some() && self.has_report_failed => self.check.pass(WELL),
            None => {}
        }
        (self.bind_failure, self.has_report_failed) = (bind_failure, has_report_failed);
    }
}

const WELL: &str = "none is known to fail";

/// Some answers are about one pod or one moment, and show that the way is open.
fn failure<T>(result: &Result<T, WriteError>) -> Option<&WriteError> {
    result.as_ref().err().filter(|error| !matches!(error.code(), Some(404 | 409 | 422 | 429)))
}
