//! The calls for a pending pod, and what their answers mean.

use plimsoll_engine::ClaimReservation;
use plimsoll_engine::model::{Key, Name};

use super::pending::{Pending, Phase, Progress};
use super::step::Step;
use super::{AllocationWrite, Answer, ApiCall, Attempt, CallKind, Effect, Notice, Reply, Report, WriteError};

/// How often a bind is sent again because someone else has written to the pod.
const MAX_CONFLICTS: u8 = 5;

impl<R: Clone> Step<'_, R> {
    pub(super) fn call(&mut self, kind: CallKind, key: &Key) {
        let Some(pending) = self.pods.by_key.get_mut(key).filter(|pending| pending.due() == Some(kind))
        else {
            return;
        };
        let pod = pending.observed.clone();
        let call = match (kind, &pending.phase) {
            (CallKind::Evict, _) => return self.evict_next(key),
            (CallKind::Bind, Phase::Assumed(attempt, Progress::Reserving { devices, .. })) => {
                for reservation in devices.iter().filter(|reservation| reservation.allocates) {
                    self.engine.claim_write_sent(&reservation.claim, self.now);
                }
                pending.releases = devices.iter().map(ClaimReservation::release).collect();
                ApiCall::Reserve { pod, attempt: attempt.clone(), devices: devices.clone() }
            }
            // The report goes first, as it fences off any bind that an earlier leader has sent.
            (CallKind::Report, Phase::Queued) if !pending.has_unwritten_report() => {
                ApiCall::Release { pod, releases: pending.releases.clone() }
            }
            (CallKind::Bind, Phase::Assumed(attempt, Progress::Claiming(claims))) => {
                ApiCall::Claim { pod, attempt: attempt.clone(), claims: claims.clone() }
            }
            (CallKind::Bind, Phase::Assumed(attempt, _)) => ApiCall::Bind { pod, attempt: attempt.clone() },
            _ => {
                let Some(report) = pending.report.clone() else { return };
                ApiCall::Report { pod, report }
            }
        };
        pending.is_writing = true;
        self.effects.push(Effect::Call(call));
    }

    pub(super) fn take_answer(&mut self, Answer { pod, version, reply }: Answer<R>) {
        let key = &pod.key;
        if let Reply::Reserve(reserved) = &reply {
            for (claim, write) in &reserved.allocations {
                match write {
                    AllocationWrite::Accepted(version) => self.engine.claim_write_accepted(claim, version),
                    AllocationWrite::Unanswered(version) => {
                        self.engine.claim_write_unanswered(claim, version)
                    }
                    AllocationWrite::NotMade => self.engine.claim_write_refused(claim),
                }
            }
        }
        if let Reply::Bind(attempt, result) = &reply {
            // An answer can be lost although the bind has happened, and the watch may have said so already.
            let was_seen_bound =
                || !self.pods.by_key.contains_key(key) && self.engine.is_bound(&pod, &attempt.node);
            if result.is_ok() || was_seen_bound() {
                self.notify(Notice::Bound(attempt.clone()));
            }
        }
        let Some(pending) =
            self.pods.by_key.get_mut(key).filter(|pending| pending.observed.pod.uid == pod.uid)
        else {
            return;
        };
        pending.is_writing = false;
        let mut awaits_tick = false;
        match reply {
            Reply::Bind(_, Ok(())) => pending.phase = Phase::Bound,
            Reply::Bind(attempt, Err(error)) => self.take_failed_bind(&attempt, version, &error),
            Reply::Reserve(reserved) => awaits_tick = self.take_reservation(key, version, reserved.result),
            Reply::Release(released, result) => awaits_tick = self.take_release(key, &released, result),
            Reply::Claim(Ok(())) => {
                if let Phase::Assumed(_, progress) = &mut pending.phase {
                    *progress = Progress::AwaitingClaims { since: self.now };
                    self.pods.awaiting_claims.insert(key.clone());
                    self.check_claims();
                }
            }
            Reply::Claim(Err(error)) => self.release(key, format!("binding volumes failed: {error}")),
            // The server has kept what it had, so asking again at once would change nothing.
            Reply::Report(Ok(new)) if new == version => awaits_tick = true,
            Reply::Report(Ok(_) | Err(WriteError::Refused { code: 404 | 409, .. })) => {
                pending.superseded = Some(version)
            }
            Reply::Report(Err(_)) => awaits_tick = true,
        }
        self.release_if_changed(key);
        if awaits_tick {
            self.pods.awaiting_tick.insert(key.clone());
        } else {
            self.list(key);
        }
    }

    fn take_failed_bind(&mut self, attempt: &Attempt<R>, version: Name, error: &WriteError) {
        let key = &attempt.pod.key;
        let Some(Pending { phase: Phase::Assumed(_, progress), report, .. }) = self.pods.by_key.get_mut(key)
        else {
            return;
        };
        // It was turned away unread, and is sent again once the server's pause is over.
        if error.code() == Some(429) {
            return;
        }
        let message = format!("binding to node {} failed: {error}", attempt.node);
        if error.is_definite() {
            return self.release(key, message);
        }
        let conflicts = match *progress {
            Progress::Binding { conflicts } if error.code() == Some(409) && conflicts < MAX_CONFLICTS => {
                Some(conflicts + 1)
            }
            _ => None,
        };
        // The version makes each such report new, so that writing it always changes the pod.
        *report = Some(Report::error(format!("{message} (at resourceVersion {version})")));
        *progress = Progress::Unsure { version, conflicts, message };
        self.resolve_doubt(key);
    }
}
