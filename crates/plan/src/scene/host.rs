//! A node, as a plan sees it.

use plimsoll_engine::model::{Effect, Name, Node, NodeExtras, Resources, Taint, ZONE};
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::WEEK;
use plimsoll_load::{Fraction, Policy, Signal, Time, Window};

/// A node is hot above this fraction of its CPU or its memory.
pub(crate) const HOT: f32 = 0.9;
/// A node is planned to stay so far under its peak limits, because the days to come will differ from those learnt.
const MARGIN: f64 = 0.05;
/// The further margin of the CPU with no history, which falls to none with that of a week.
const UNSEEN: f64 = 0.1;

/// Whether a plan may do without a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Free,
    /// It is kept, for this reason.
    Held(&'static str),
    /// The question has taken it away.
    Removed,
    /// The question is about another pool.
    Outside,
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) node: Node,
    pub(crate) extras: Option<NodeExtras>,
    pub(crate) standing: Standing,

    /// The node that a new one is modelled on.
    pub(super) like: Option<Name>,
    pub(super) created_at: Time,
    pub(crate) pool: usize,
    pub(crate) capacity: Usage,
    pub(crate) allocatable: Usage,
    /// What its mean use may be.
    pub(crate) mean_limit: Usage,
    /// What its use should seldom pass.
    pub(crate) line: Usage,
    /// What it uses outside its pods, in each hour of the day.
    pub(super) outside: [[f32; 2]; 24],
}

impl Host {
    /// Whether only the question has added it.
    pub(crate) fn is_new(&self) -> bool {
        self.like.is_some()
    }

    pub(super) fn new(node: Node, extras: Option<NodeExtras>, standing: Standing, policy: &Policy) -> Self {
        let amounts = |all: &Resources| {
            let [cpu, memory] = ["cpu", "memory"].map(|name| all.get(name).map_or(0.0, |it| *it as f64));
            Usage { cpu, memory }
        };
        let allocatable = amounts(&node.allocatable);
        let capacity = amounts(&node.capacity).max(allocatable).max(Usage { cpu: 1.0, memory: 1.0 });
        let policy = policy.for_node(|key| node.labels.get(key).map(Name::as_str));
        let limit = |window, margin: f64| {
            let [cpu, memory] = [Signal::Cpu, Signal::Memory].map(|signal| {
                policy.signals[signal].limits.get(window).map_or(1.0, Fraction::get).min(HOT.into()) - margin
            });
            Usage { cpu: cpu * capacity.cpu, memory: memory * capacity.memory }
        };
        let (mean_limit, line) = (limit(Window::Average, 0.0), limit(Window::Peak, MARGIN));
        let outside = [[0.0; 2]; 24];
        Self {
            node,
            extras,
            standing,

            like: None,
            created_at: Time::default(),
            pool: 0,
            capacity,
            allocatable,
            mean_limit,
            line,
            outside,
        }
    }

    /// A short history has shown few of the CPU's bursts, so it is planned with more room.
    pub(super) fn allow_for_unseen(&mut self, learnt_hours: f64) {
        self.line.cpu -= UNSEEN * (1.0 - learnt_hours / WEEK as f64).max(0.0) * self.capacity.cpu;
    }

    pub(crate) fn zone(&self) -> Option<&Name> {
        self.node.labels.get(ZONE).or_else(|| self.node.labels.get("failure-domain.beta.kubernetes.io/zone"))
    }

    /// Whether the question is about it, and has not taken it away.
    pub(crate) fn is_available(&self) -> bool {
        matches!(self.standing, Standing::Free | Standing::Held(_))
    }

    /// Whether it is neither cordoned nor in trouble.
    pub(crate) fn takes_pods(&self) -> bool {
        let is_trouble =
            |it: &Taint| it.is_passing() && !it.is_for_best_effort && it.effect != Effect::PreferNoSchedule;
        !self.node.unschedulable && !self.node.taints.iter().any(is_trouble)
    }

    pub(super) fn hold(&mut self, reason: &'static str) {
        if self.standing == Standing::Free {
            self.standing = Standing::Held(reason);
        }
    }
}
