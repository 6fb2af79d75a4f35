//! The scheduler's parts, and what passes between them.

use std::sync::Arc;

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Engine, RuleWatch};
use plimsoll_kube::config::Rules;
use plimsoll_load::Policy;
use plimsoll_runtime::Clock;
use plimsoll_runtime::lease::LeaderGuard;
use rustc_hash::FxHashSet;

use super::consulting::Consulting;
use crate::binding::{Binder, Effect, Event};
use crate::dispatcher::{Dispatcher, RateLimit, WriteHealth, Writer};
use crate::recorders::{AttemptRecord, Recorders};
use crate::settings::Duties;
use crate::shadow::Reviewer;

pub(crate) struct Scheduler {
    pub(super) engine: Engine,
    pub(super) rules: Arc<Rules>,
    pub(super) rule_watch: RuleWatch,
    pub(super) consulting: Consulting,
    pub(super) binder: Binder<Arc<AttemptRecord>>,
    pub(super) dispatcher: Dispatcher,
    pub(super) recorders: Recorders,
    /// `None` in kube-scheduler's place.
    pub(super) reviewer: Option<Reviewer>,
    pub(super) in_shadow: bool,
    pub(super) write_health: WriteHealth,
    /// The API server's, by which the scheduler keeps all of its times.
    pub(super) clock: Clock,
    pub(super) leader: LeaderGuard,
    /// Our pods that have scheduling gates.
    pub(super) gated: FxHashSet<Key>,
    /// The pods that wait for other schedulers.
    pub(super) foreign: FxHashSet<Key>,
    pub(super) is_moving: bool,
    pub(super) ticks_to_summary: usize,
}

impl Scheduler {
    pub(crate) fn new(
        duties: &Duties,
        policy: Policy,
        writer: Writer,
        recorders: Recorders,
        reviewer: Option<Reviewer>,
        write_health: WriteHealth,
    ) -> Self {
        let engine = Engine::configured(duties.rules.configuration.clone(), policy, fastrand::u64(..));
        let limit = duties.config.client_connection.rate_limit();
        Self {
            rule_watch: RuleWatch::new(&engine),
            engine,
            rules: duties.rules.clone(),
            consulting: Consulting::new(writer.extenders.clone(), writer.reports.client.clone()),
            binder: Binder::new(),
            clock: writer.clock.clone(),
            leader: writer.leader.clone(),
            dispatcher: Dispatcher::new(writer, limit.map(|(qps, burst)| RateLimit::new(qps.into(), burst))),
            recorders,
            in_shadow: reviewer.as_ref().is_some_and(Reviewer::in_shadow),
            reviewer,
            write_health,
            gated: FxHashSet::default(),
            foreign: FxHashSet::default(),
            is_moving: false,
            ticks_to_summary: 0,
        }
    }

    pub(super) fn scheduler_of(&self, pod: &Pod) -> &'static str {
        self.recorders.names.of(self.engine.extras(pod).profile.as_ref())
    }

    /// Gives the binder an event, and carries out what follows.
    pub(super) fn step(&mut self, event: Event<Arc<AttemptRecord>>) {
        for effect in self.binder.step(&mut self.engine, event, self.clock.now()) {
            match effect {
                Effect::Due(kind, pod) => self.dispatcher.list(kind, &pod),
                Effect::Call(call) => self.dispatcher.send(call),
                Effect::Notice(notice) => self.recorders.notice(notice),
            }
        }
    }
}
