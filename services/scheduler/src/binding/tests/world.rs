//! The binder between an engine and the stand-in server, with a network that can delay, refuse or lose any call.
//!
//! Each promise of the state machine is checked where it could be broken.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use plimsoll_engine::model::{Key, Name, Node};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::{Policy, Time};

use super::server::{MILLICORES, NODES, Server};
use crate::binding::{
    Answer, ApiCall, Binder, CallKind, Decided, Effect, Event, Notice, ObservedPod, Reply, WriteError,
};

/// How an attempt has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Bound,
    Unschedulable,
    BindFailed,
}

pub(super) struct Call {
    pub(super) request: ApiCall<u32>,
    /// `Some` once the server has had the request.
    answer: Option<Event<u32>>,
}

/// An attempt's record is its number.
pub(super) struct World {
    pub(super) server: Server,
    engine: Engine,
    binder: Binder<u32>,
    now: Time,
    pub(super) leads: bool,
    due: VecDeque<(CallKind, Key)>,
    pub(super) calls: Vec<Call>,
    /// The requests that have timed out, and that the server may yet get.
    pub(super) strays: Vec<ApiCall<u32>>,
    attempts: u32,
    pub(super) endings: BTreeMap<u32, Ending>,
    /// The attempts whose binds the server has carried out.
    landed: BTreeSet<u32>,
    /// The UIDs of the pods that a plan on the server has named.
    planned: BTreeSet<Name>,
}

impl World {
    pub(super) fn new() -> Self {
        let mut engine = Engine::new(Policy::default(), 1);
        for name in NODES {
            let allocatable = [("cpu".into(), MILLICORES), ("pods".into(), 110)].into();
            engine.apply(Update::Node(
                name.into(),
                Some(Node { name: name.into(), allocatable, ..Node::default() }),
            ));
        }
        Self {
            server: Server::default(),
            engine,
            binder: Binder::new(),
            now: Time::from_millis(1_800_000_000_000),
            leads: true,
            due: VecDeque::new(),
            calls: Vec::new(),
            strays: Vec::new(),
            attempts: 0,
            endings: BTreeMap::new(),
            landed: BTreeSet::new(),
            planned: BTreeSet::new(),
        }
    }

    fn step(&mut self, event: Event<u32>) {
        for effect in self.binder.step(&mut self.engine, event, self.now) {
            match effect {
                Effect::Due(kind, pod) => self.due.push_back((kind, pod.key.clone())),
                Effect::Call(request) => self.start(request),
                Effect::Notice(Notice::Bound(attempt)) => self.end(attempt.record, Ending::Bound),
                Effect::Notice(Notice::Unschedulable { record, .. }) => {
                    self.end(record, Ending::Unschedulable)
                }
                Effect::Notice(Notice::BindFailed { record, .. }) => self.end(record, Ending::BindFailed),
                Effect::Notice(_) => {}
            }
        }
    }

    fn start(&mut self, request: ApiCall<u32>) {
        if let ApiCall::Evict { victim, .. } = &request {
            assert!(self.planned.contains(&victim.pod.uid), "an eviction comes before its plan is stored");
        }
        let is_second =
            |call: &Call| written(&call.request).is_some_and(|uid| written(&request) == Some(uid));
        assert!(!self.calls.iter().any(is_second), "two writes are under way for one pod");
        self.calls.push(Call { request, answer: None });
    }

    fn end(&mut self, attempt: u32, ending: Ending) {
        assert_eq!(self.endings.insert(attempt, ending), None, "an attempt ends again, as {ending:?}");
        assert_eq!(
            ending == Ending::Bound,
            self.landed.contains(&attempt),
            "{ending:?} is not what happened"
        );
    }

    /// Each of these returns whether there was anything to do.
    pub(super) fn watch(&mut self) -> bool {
        self.server.events.pop_front().map(|event| self.step(event)).is_some()
    }

    pub(super) fn decide(&mut self) -> bool {
        let Some((queued, decision)) =
            self.leads.then(|| self.engine.schedule_next(self.now, drop)).flatten()
        else {
            return false;
        };
        self.attempts += 1;
        self.step(Event::Decided(Decided {
            pod: queued.pod,
            outcome: decision.outcome,
            record: self.attempts,
        }));
        true
    }

    pub(super) fn send(&mut self) -> bool {
        self.leads && self.due.pop_front().map(|(kind, pod)| self.step(Event::MayCall(kind, pod))).is_some()
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.engine.advance(self.now);
        self.step(Event::Tick);
    }

    pub(super) fn set_leader(&mut self, leads: bool) {
        if std::mem::replace(&mut self.leads, leads) != leads {
            self.step(Event::LeaderChanged);
        }
    }

    /// The server gets a request, unless it has had it.
    pub(super) fn arrive(&mut self, call: usize) {
        let Call { request, answer } = self.calls.remove(call);
        let answer = answer.unwrap_or_else(|| self.serve(&request));
        self.calls.insert(call, Call { request, answer: Some(answer) });
    }

    pub(super) fn answer(&mut self, call: usize) {
        self.arrive(call);
        let answer = self.calls.remove(call).answer.unwrap();
        self.step(answer);
    }

    /// Fails a call. Only one whose failure leaves it open can have reached the server, or reach it later.
    pub(super) fn fail(&mut self, call: usize, error: WriteError) {
        let is_open = matches!(error, WriteError::Unanswered(_) | WriteError::Refused { code: 504, .. });
        if self.calls[call].answer.is_some() && !is_open {
            return;
        }
        let Call { request, answer } = self.calls.remove(call);
        let failure = match &request {
            ApiCall::Bind { pod, attempt } => answered(pod, Reply::Bind(attempt.clone(), Err(error))),
            ApiCall::Reserve { .. } | ApiCall::Release { .. } => unreachable!("no pod here has devices"),
            ApiCall::Claim { pod, .. } => answered(pod, Reply::Claim(Err(error))),
            ApiCall::Report { pod, .. } => answered(pod, Reply::Report(Err(error))),
            ApiCall::Evict { preemptor, victim, .. } => Event::Evicted {
                preemptor: preemptor.clone(),
                victim: victim.clone(),
                result: Err(error.into()),
            },
        };
        if is_open && answer.is_none() {
            self.strays.push(request);
        }
        self.step(failure);
    }

    pub(super) fn arrive_late(&mut self, stray: usize) {
        let request = self.strays.remove(stray);
        self.serve(&request);
    }

    fn serve(&mut self, request: &ApiCall<u32>) -> Event<u32> {
        match request {
            ApiCall::Bind { pod, attempt } => {
                let result = self.server.bind(pod, &attempt.node);
                if result.is_ok() {
                    assert_eq!(
                        self.endings.get(&attempt.record),
                        None,
                        "a bind lands after its attempt has ended"
                    );
                    assert!(!attempt.pod.differs_from(&pod.pod), "the decision was for another pod");
                    self.landed.insert(attempt.record);
                }
                answered(pod, Reply::Bind(attempt.clone(), result))
            }
            ApiCall::Reserve { .. } | ApiCall::Release { .. } => unreachable!("no pod here has devices"),
            ApiCall::Claim { pod, .. } => answered(pod, Reply::Claim(Ok(()))),
            ApiCall::Report { pod, report } => {
                let result = self.server.report(pod, report);
                self.planned.extend(result.iter().flat_map(|_| report.victims.clone()));
                answered(pod, Reply::Report(result))
            }
            ApiCall::Evict { preemptor, victim, .. } => Event::Evicted {
                preemptor: preemptor.clone(),
                victim: victim.clone(),
                result: self.server.evict(&victim.pod),
            },
        }
    }

    /// Lets everything that is under way end well, and all backoffs run out. It ends before unschedulable pods are
    /// tried again anyway, which would hide a pod that has been forgotten.
    pub(super) fn settle(&mut self) {
        self.set_leader(true);
        for _ in 0..8 {
            let mut steps = 0..1000;
            while self.watch() || self.decide() || self.send() || !self.calls.is_empty() {
                assert!(steps.next().is_some(), "it never comes to rest");
                if !self.calls.is_empty() {
                    self.answer(0);
                }
            }
            self.pass(Duration::from_secs(20));
        }
    }
}

fn written(request: &ApiCall<u32>) -> Option<&Name> {
    match request {
        ApiCall::Claim { pod, .. } | ApiCall::Bind { pod, .. } | ApiCall::Report { pod, .. } => {
            Some(&pod.pod.uid)
        }
        ApiCall::Reserve { .. } | ApiCall::Release { .. } | ApiCall::Evict { .. } => None,
    }
}

fn answered(observed: &ObservedPod, reply: Reply<u32>) -> Event<u32> {
    Event::Answered(Answer { pod: observed.pod.clone(), version: observed.version.clone(), reply })
}
