//! Carries out the engine's decisions, and tells it when one has not come true.

use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_engine::model::{Key, Life, Placement, Pod};
use plimsoll_engine::{Outcome, Update};
use plimsoll_runtime::kubernetes::CallError;
use tracing::Instrument;

use super::Scheduler;
use super::attempt::Attempt;
use super::pending::{Lane, Pending, Phase};
use super::requests::{Answer, Reply, Written};
use super::slots::Flow;
use crate::input::{Report, Seen};

/// How long a pod waits for its volumes, as under kube-scheduler.
const VOLUME_DEADLINE: Duration = Duration::from_mins(10);
/// How often a bind is sent again because someone else has written to the pod.
const MAX_CONFLICTS: u8 = 5;

impl Scheduler {
    pub(super) fn follow(&mut self, attempt: Attempt, outcome: Outcome) {
        let key = attempt.turn.pod.key.clone();
        let Some(pending) = self.pending.get_mut(&key) else { return };
        match outcome {
            Outcome::Place(place) => {
                pending.phase = if place.claims.is_empty() {
                    Phase::Binding { conflicts: 0 }
                } else {
                    Phase::Claiming(place.claims)
                };
                pending.attempt = Some(attempt.into());
                self.spare(&key, |_| true);
                self.list(&key);
            }
            Outcome::Wait(wait) => {
                self.audience.unschedulable(&attempt);
                let report = Report::unschedulable(wait.message, wait.nomination.as_ref());
                self.replan(&key, wait.nomination, &attempt.span);
                self.report(&key, report);
            }
        }
    }

    pub(super) fn see_pending(&mut self, mut seen: Seen) {
        let key = seen.pod.key.clone();
        let Some(pending) = self.pending.get_mut(&key).filter(|it| it.seen.pod.uid == seen.pod.uid) else {
            self.forget(&key, None);
            self.engine.apply(Update::Pending(seen.pod.clone()));
            self.pending.insert(key.clone(), Pending::new(seen));
            return self.adopt_nomination(&key);
        };
        let old = &pending.seen.pod;
        let has_changed = seen.pod.differs_from(old);
        seen.pod = Arc::new(Pod {
            life: Life { waiting_since: old.life.waiting_since, ..seen.pod.life },
            ..(*seen.pod).clone()
        });
        pending.seen = seen;
        match pending.phase {
            Phase::Queued => {
                self.engine.apply(Update::Pending(pending.seen.pod.clone()));
                self.adopt_nomination(&key);
            }
            // What was decided was for another pod than this.
            Phase::Claiming(_) | Phase::AwaitingClaims { .. } | Phase::Binding { .. }
                if has_changed && !pending.is_busy =>
            {
                self.release(&key, "the pod changed before it was bound".into());
            }
            _ => self.resolve_doubt(&key),
        }
        self.list(&key);
    }

    /// Until we have judged a pod ourselves, what an earlier leader, or anyone else, wrote on it stands.
    fn adopt_nomination(&mut self, key: &Key) {
        let Some(Pending { seen, report: None, .. }) = self.pending.get(key) else { return };
        self.engine.apply(match seen.nominated.clone() {
            Some(node) => Update::Nominated(Placement { pod: seen.pod.clone(), node }, seen.victims.clone()),
            None => Update::Unnominated(key.clone()),
        });
    }

    /// Stops following a pod, which now has this placement or is no longer ours.
    pub(super) fn forget(&mut self, key: &Key, placement: Option<&Placement>) {
        self.spare(key, |_| true);
        self.gated.remove(key);
        self.foreign.remove(key);
        self.awaiting_claims.remove(key);
        let Some(Pending { phase: Phase::Unsure { .. }, attempt: Some(attempt), .. }) =
            self.pending.remove(key)
        else {
            return;
        };
        if placement.is_some_and(|it| it.pod.uid == attempt.turn.pod.uid && it.node == attempt.record.node) {
            self.audience.bound(&attempt);
        }
    }

    /// Puts a pod in line, if a request is due for it.
    pub(super) fn list(&mut self, key: &Key) {
        if let Some((pending, lane)) = self.pending.get(key).and_then(|it| Some((it, it.due()?))) {
            self.requests.list(lane, &pending.seen.pod);
        }
    }

    pub(super) fn send_due(&mut self) {
        let may_report = self.writer.reports.throttle.left().is_none();
        for lane in Lane::ALL.into_iter().filter(|lane| may_report || *lane != Lane::Report) {
            while let Some(key) = self.requests.take(lane) {
                self.send(lane, key);
            }
        }
    }

    fn send(&mut self, lane: Lane, key: Key) {
        let Some(pending) = self.pending.get_mut(&key).filter(|it| it.due() == Some(lane)) else { return };
        if lane == Lane::Evict {
            return self.evict_next(&key);
        }
        let (writer, seen) = (self.writer.clone(), pending.seen.clone());
        let (uid, version, flow) = (seen.pod.uid.clone(), seen.version.clone(), Flow::of(&seen.pod));
        let answer = move |reply| Answer::Written(Written { key, uid, version, reply });
        match (&pending.phase, pending.attempt.take(), pending.report.clone()) {
            (Phase::Binding { .. }, Some(attempt), _) => self.requests.start(lane, flow, async move {
                let (started, span) = (Instant::now(), tracing::info_span!(parent: &attempt.span, "bind"));
                let result =
                    writer.bind(&seen, &attempt.record.node, &attempt.record.trace_id).instrument(span).await;
                answer(Reply::Bound(attempt, started.elapsed(), result))
            }),
            (Phase::Claiming(claims), Some(attempt), _) => {
                let (claims, node) = (claims.clone(), attempt.record.node.clone());
                let span = tracing::info_span!(parent: &attempt.span, "claim volumes");
                self.requests.start(
                    lane,
                    flow,
                    async move { answer(Reply::Claimed(writer.claim_volumes(&node, &claims).await)) }
                        .instrument(span),
                );
                pending.attempt = Some(attempt);
            }
            (_, attempt, Some(report)) => {
                self.requests.start(lane, flow, async move {
                    answer(Reply::Reported(writer.report(&seen, &report).await))
                });
                pending.attempt = attempt;
            }
            (_, _, None) => return,
        }
        pending.is_busy = true;
    }

    pub(super) fn take_write(&mut self, Written { key, uid, version, reply }: Written) {
        if let Reply::Reported(result) = &reply {
            self.write_health.reported(result);
        }
        if let Reply::Bound(attempt, took, result) = &reply {
            self.write_health.bound(result);
            self.audience.metrics.stage("Bind", result.is_ok(), *took);
            // An answer can be lost although the bind has happened, and the watch may have said so already.
            if result.is_ok()
                || self.engine.is_bound(&attempt.turn.pod, &attempt.record.node)
                    && !self.pending.contains_key(&key)
            {
                self.audience.bound(attempt);
            }
        }
        let Some(pending) = self.pending.get_mut(&key).filter(|it| it.seen.pod.uid == uid) else { return };
        pending.is_busy = false;
        match reply {
            Reply::Bound(_, _, Ok(())) => pending.phase = Phase::Bound,
            // It was turned away unread, and is sent again once the server's pause is over.
            Reply::Bound(attempt, _, Err(error))
                if error.code() == Some(429) && !attempt.turn.pod.differs_from(&pending.seen.pod) =>
            {
                pending.attempt = Some(attempt)
            }
            Reply::Bound(attempt, _, Err(error)) => {
                let message = format!("binding to node {} failed: {error}", attempt.record.node);
                pending.attempt = Some(attempt);
                if is_definite(&error) {
                    return self.release(&key, message);
                }
                let conflicts = match pending.phase {
                    Phase::Binding { conflicts }
                        if error.code() == Some(409) && conflicts < MAX_CONFLICTS =>
                    {
                        Some(conflicts + 1)
                    }
                    _ => None,
                };
                // The version makes each such report new, so that writing it always changes the pod.
                pending.report = Some(Report::error(format!("{message} (at resourceVersion {version})")));
                pending.phase = Phase::Unsure { version, conflicts, message };
                self.resolve_doubt(&key);
            }
            Reply::Claimed(Ok(())) => {
                pending.phase = Phase::AwaitingClaims { since: Instant::now() };
                self.awaiting_claims.insert(key.clone());
                self.check_claims();
            }
            Reply::Claimed(Err(error)) => self.release(&key, format!("binding volumes failed: {error}")),
            // The server has kept what it had, so asking again at once would change nothing.
            Reply::Reported(Ok(new)) if new == version => return,
            Reply::Reported(Ok(_) | Err(CallError::Refused { code: 404 | 409, .. })) => {
                pending.superseded = Some(version)
            }
            // The next tick tries again.
            Reply::Reported(Err(error)) => {
                return tracing::warn!(pod = %key, %error, "the pod's condition was not written");
            }
        }
        self.list(&key);
    }

    /// A pod that is seen unbound at a later version than a bind was for is safe from that bind.
    fn resolve_doubt(&mut self, key: &Key) {
        let Some(pending) = self.pending.get_mut(key) else { return };
        let Phase::Unsure { version, conflicts, message } = &pending.phase else { return };
        if *version == pending.seen.version {
            return;
        }
        let decided = pending.attempt.as_ref().map(|attempt| &attempt.turn.pod);
        let is_as_decided = decided == Some(&pending.seen.pod) && pending.seen.report != pending.report;
        if let Some(conflicts) = conflicts.filter(|_| is_as_decided) {
            pending.phase = Phase::Binding { conflicts };
        } else {
            let message = message.clone();
            self.release(key, message);
        }
    }

    /// Moves on the pods whose volumes are ready, or never will be.
    pub(super) fn check_claims(&mut self) {
        for key in std::mem::take(&mut self.awaiting_claims) {
            let Some(pending) = self.pending.get_mut(&key) else { continue };
            let Phase::AwaitingClaims { since } = pending.phase else { continue };
            let result = match self.engine.claims_are_bound(&key) {
                Ok(false) if since.elapsed() < VOLUME_DEADLINE => {
                    self.awaiting_claims.insert(key);
                    continue;
                }
                Ok(false) => Err("they were not ready in 10m".to_owned()),
                result => result,
            };
            self.audience.metrics.stage("PreBind", result.is_ok(), since.elapsed());
            match result {
                Ok(_) => pending.phase = Phase::Binding { conflicts: 0 },
                Err(cause) => self.release(&key, format!("binding volumes failed: {cause}")),
            }
            self.list(&key);
        }
    }

    /// Takes back the plans and placements that have not been sent: the next leader does not know of them.
    pub(super) fn release_unsent(&mut self) {
        let is_unsent = |it: &Pending| {
            !it.is_busy
                && matches!(
                    it.phase,
                    Phase::Claiming(_) | Phase::AwaitingClaims { .. } | Phase::Binding { .. }
                )
        };
        let unsent: Vec<_> =
            self.pending.iter().filter(|(_, it)| is_unsent(it)).map(|(key, _)| key.clone()).collect();
        for key in self.pending.keys().cloned().collect::<Vec<_>>() {
            self.spare(&key, |_| true);
            if let Some(pending) = self.pending.get_mut(&key).filter(|it| matches!(it.phase, Phase::Queued)) {
                pending.report = None;
            }
        }
        for key in unsent {
            self.release(&key, "the scheduler lost its lease before the pod was bound".into());
        }
    }

    /// Gives up a placement that is known not to have happened.
    fn release(&mut self, key: &Key, message: String) {
        let Some(pending) = self.pending.get_mut(key) else { return };
        pending.phase = Phase::Queued;
        if let Some(attempt) = pending.attempt.take() {
            self.audience.bind_failed(&attempt, &message);
        }
        self.engine.bind_failed(pending.seen.pod.clone(), self.writer.clock.now());
        self.report(key, Report::error(message));
    }

    /// A pod that fails again for the same reason gets no second write, and keeps its Event.
    fn report(&mut self, key: &Key, report: Report) {
        let Some(pending) = self.pending.get_mut(key) else { return };
        self.audience.events.failed(&pending.seen.pod, &report.message, &mut pending.series);
        pending.report = Some(report);
        self.list(key);
    }
}

/// Whether the API server has said that it did not, and will not, carry out the request.
fn is_definite(error: &CallError) -> bool {
    error.code().is_some_and(|code| (400..500).contains(&code) && code != 408 && code != 409)
}
