//! Each node's standing by load, kept ready so that a decision only reads columns.

mod columns;
pub(crate) mod gate;
mod profiles;
mod reports;
mod strain;
mod strategies;
mod summary;
mod traffic;

use columns::Columns;
use plimsoll_load::estimate::{Estimate, Estimator, Usage, unabsorbed};
use plimsoll_load::outlook::{Excess, Outlook, median, worse};
use plimsoll_load::policy::{Preset, Strategy};
use plimsoll_load::profile::{Profile, Workload};
use plimsoll_load::{Figures, NodeLoad, PerSignal, Policy, Signal, Time};
use profiles::Profiles;
pub use reports::LoadData;
use reports::Reports;
use rustc_hash::FxHashMap;
pub(crate) use strain::Strain;
pub use summary::{LoadSummary, NodeSummary};
use traffic::{Departures, Traffic, started_at};

use crate::cluster::{Cluster, Column, NodeId, NodeSet, trim};
use crate::model::{Name, Pod};

/// In a cluster of up to so many nodes, one node can move the median.
const FEW: usize = 200;
const SAMPLED: usize = 1000;
/// In a larger one, what has not changed on a node is looked at once in so many seconds.
const TURNS: usize = 8;

/// What placement needs to know of one node's load.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    pub(crate) score: f64,
    /// The points that each millicore and byte would take off the score.
    cost: Usage,
    /// The millicores and bytes that fit under the limits.
    headroom: Usage,
    /// Whether its own last figures, fresh or not, are over a limit.
    pub(crate) seems_over: bool,
    pub(crate) is_in_danger: bool,
    /// The fresh figure that is over a limit, and when it was sampled.
    pub(crate) excess: Option<(Excess, Time)>,
    /// How near its disks, links and run queues are to saturation, from 0 to 1.
    contention: Option<f64>,
    strategy: Strategy,
    levels: Levels,
    watts: Option<f64>,
    capacity: Usage,
    /// By how many points its requests promise more load than it has. Negative if they promise less.
    slack: Usage,
    arriving: Usage,
    arriving_pods: u32,
    lull: Usage,
    pub(crate) grade: LoadData,
}

/// The signals that strategies read one by one.
#[derive(Clone, Copy, Debug, Default)]
struct Levels {
    cpu: Option<f64>,
    memory: Option<f64>,
    disk: Option<f64>,
    disk_io: Option<f64>,
}

impl Levels {
    fn of(outlook: &Outlook) -> Self {
        let [cpu, memory, disk, disk_io] =
            [Signal::Cpu, Signal::Memory, Signal::Disk, Signal::DiskIo].map(|it| outlook.level(it));
        Self { cpu, memory, disk, disk_io }
    }
}

impl Standing {
    fn score_with(&self, pod: Usage) -> f64 {
        self.score - pod.cpu * self.cost.cpu - pod.memory * self.cost.memory
    }

    /// The level of its CPU, if its data is fresh.
    pub(crate) fn cpu(&self) -> Option<f64> {
        self.levels.cpu.filter(|_| self.grade != LoadData::None)
    }

    pub(crate) fn stays_within_limits(&self, pod: Usage) -> bool {
        !self.seems_over && pod.cpu <= self.headroom.cpu && pod.memory <= self.headroom.memory
    }
}

#[derive(Debug, Default)]
pub(crate) struct Loads {
    reports: FxHashMap<Name, Reports>,
    pub(crate) standings: Column<Standing>,
    pub(crate) columns: Columns,
    /// The nodes that a fresh figure puts over a limit.
    pub(crate) over: NodeSet,
    /// Every node that has been in `over` since `advance` last looked.
    was_over: NodeSet,
    changed: NodeSet,
    /// The nodes whose pods are all in their windows, and have not changed since they were last looked at.
    settled: NodeSet,
    /// The best grade of any node.
    pub(crate) data: LoadData,
    median: PerSignal<Option<Figures>>,
    assessed_at: Time,
    turn: usize,
    /// The latest time that the engine has been told.
    clock: Time,
    profiles: Profiles,
    departures: Column<Departures>,
}

impl Loads {
    pub(crate) fn set_streamed(&mut self, node: Name, load: Option<NodeLoad>) {
        self.reports.entry(node).or_default().streamed = load.map(Box::new);
    }

    pub(crate) fn set_annotated(&mut self, node: Name, load: Option<NodeLoad>) {
        self.reports.entry(node).or_default().annotated = load.map(Box::new);
    }

    pub(crate) fn set_power(&mut self, node: Name, watts: Option<f64>) {
        self.reports.entry(node).or_default().watts = watts;
    }

    pub(crate) fn set_profile(&mut self, workload: Workload, profile: Option<&Profile>) {
        self.profiles.set(workload, profile);
    }

    /// Notes that a pod has left a node, whose windows will show it for a while yet.
    pub(crate) fn depart(&mut self, pod: &Pod, node: NodeId) {
        self.departures.get_mut(node).add(pod, &self.profiles, self.clock);
    }

    /// Forgets a node that is gone, whose id may be used again.
    pub(crate) fn forget_departures(&mut self, node: NodeId) {
        *self.departures.get_mut(node) = Departures::default();
    }

    pub(crate) fn touch_all(&mut self, cluster: &Cluster) {
        self.changed |= &cluster.nodes.all;
        self.settled = NodeSet::default();
    }

    /// Notes that a node or its pods have changed.
    pub(crate) fn touch(&mut self, node: Option<NodeId>) {
        if let Some(node) = node {
            self.settled.remove(node);
        }
        self.touch_figures(node);
    }

    /// Notes that only its figures have.
    pub(crate) fn touch_figures(&mut self, node: Option<NodeId>) {
        if let Some(node) = node {
            self.changed.insert(node);
        }
    }

    /// What the pod is expected to use, if estimates play a part.
    pub(crate) fn estimate(&self, policy: &Policy, pod: &Pod) -> Option<Estimate> {
        self.estimates(policy).then(|| self.profiles.expect(pod).estimate)
    }

    fn estimates(&self, policy: &Policy) -> bool {
        policy.preset == Preset::Adaptive && self.data != LoadData::None
    }

    /// Brings the nodes that have changed up to date.
    pub(crate) fn refresh(&mut self, cluster: &Cluster, policy: &Policy, now: Time) {
        self.clock = now;
        let changed = std::mem::take(&mut self.changed);
        let grade = |node| {
            self.reports.get(cluster.nodes.name(node)).map_or(LoadData::None, |it| it.grade(policy, now))
        };
        // A node that gains or loses its data moves the median, which stands in for others. In a large cluster
        // it moves it little, and the next second is soon enough.
        let matters = |node| {
            grade(node) > self.data
                || (grade(node) != self.standings.get(node).grade && cluster.nodes.all.len() <= FEW)
        };
        if changed.iter().any(matters) {
            self.touch_all(cluster);
            self.refresh_all(cluster, policy, now);
        } else {
            changed.iter().for_each(|node| self.assess(cluster, policy, node, now));
        }
    }

    /// Lets time pass. Returns the nodes that are no longer over a limit.
    pub(crate) fn advance(&mut self, cluster: &Cluster, policy: &Policy, now: Time) -> NodeSet {
        self.reports.retain(|_, reports| reports.latest(policy, now).is_some());
        trim(&mut self.reports);
        self.clock = now;
        self.profiles.survey(cluster, now);
        self.refresh_all(cluster, policy, now);
        let mut cooled = std::mem::replace(&mut self.was_over, self.over.clone());
        cooled -= &self.over;
        cooled &= &cluster.nodes.all;
        cooled
    }

    fn refresh_all(&mut self, cluster: &Cluster, policy: &Policy, now: Time) {
        let graded = cluster.nodes.all.iter().filter_map(|node| {
            let reports = self.reports.get(cluster.nodes.name(node))?;
            Some((node, reports.grade(policy, now), reports))
        });
        let fresh: Vec<_> = graded.filter(|(_, grade, _)| *grade != LoadData::None).collect();
        let data = fresh.iter().map(|(_, grade, _)| *grade).max().unwrap_or_default();
        // Assessing every node of a large cluster at once would hold up a pod for several milliseconds.
        let mut due = cluster.nodes.all.clone();
        if due.len() > FEW && data == self.data && now.since(self.assessed_at).as_secs() < 2 {
            self.turn = (self.turn + 1) % TURNS;
            self.settled = self.settled.filter(|node| node.index() % TURNS != self.turn);
            let mut grades = fresh.iter().peekable();
            due = due.filter(|node| {
                let grade = grades.next_if(|it| it.0 == node).map_or(LoadData::None, |it| it.1);
                self.changed.contains(node)
                    || self.standings.get(node).grade != grade
                    || node.index() % TURNS == self.turn
            });
        } else {
            self.settled = NodeSet::default();
        }
        (self.data, self.assessed_at) = (data, now);

        // A sample of a large cluster says as much of its median and its ratio.
        let stride = (fresh.len() / SAMPLED) | 1;
        let sample = fresh.iter().step_by(stride);
        let sample: Vec<_> = sample
            .filter_map(|(node, grade, reports)| Some((*node, *grade, reports.latest(policy, now)?)))
            .collect();
        let best = sample.iter().filter(|(_, grade, _)| *grade == self.data);
        self.median = median(&best.map(|(.., load)| &load.signals).collect::<Vec<_>>());
        self.profiles.estimator = Estimator::default();
        for (node, _, load) in &sample {
            observe(&mut self.profiles.estimator, cluster, policy, *node, load);
        }
        self.changed = NodeSet::default();
        self.over &= &cluster.nodes.all;
        due.iter().for_each(|node| self.assess(cluster, policy, node, now));
    }

    fn assess(&mut self, cluster: &Cluster, policy: &Policy, node: NodeId, now: Time) {
        let reports = self.reports.get(cluster.nodes.name(node));
        let grade = reports.map_or(LoadData::None, |it| it.grade(policy, now));
        let load = reports.and_then(|it| it.latest(policy, now));
        let (own, sampled_at) =
            load.as_ref().map_or((PerSignal::default(), now), |load| (load.signals, load.sampled_at));
        let (estimates, capacity) = (self.estimates(policy), capacity(cluster, node));
        let policy = policy_of(cluster, policy, node);

        let mut traffic = Traffic::default();
        // Looking up every pod for every sample would take a whole core at a million pods.
        if self.settled.contains(node) {
            traffic.lull = self.standings.get(node).lull;
        } else {
            for pod in cluster.pods.on(node).iter().take_while(|_| estimates) {
                traffic.add(pod, &self.profiles, policy, sampled_at);
            }
            self.settled.set(node, traffic.pods == 0 && cluster.nodes.all.slots() > FEW);
        }
        let departures = self.departures.get_mut(node);
        departures.forget(if estimates { sampled_at - policy.windows.average } else { Time::MAX });
        let arriving = traffic.net(departures, load.as_deref(), policy, capacity);

        // A node that has fallen behind the others is not taken for idle.
        let assumed = PerSignal::from_fn(|signal| match own[signal] {
            Some(figures) if grade >= self.data => Some(figures),
            last => worse(last, self.median[signal]),
        });
        let outlook = Outlook { policy, signals: &assumed, arriving };
        // Only the score rests on other nodes' figures: what is not known is never over a limit.
        let measured = Outlook { signals: &own, ..outlook };
        let excess = measured.excess().filter(|_| grade != LoadData::None);
        let (headroom, points, lull) = (measured.headroom(), outlook.cost(), traffic.lull.of(capacity));
        let levels = Levels::of(&outlook);
        let requested = cluster.pods.requested.usage(node);
        let slack = self.profiles.promised_by(requested).map_or_else(Usage::default, |promised| {
            let promised = promised.of(capacity);
            Usage {
                cpu: levels.cpu.map_or(0.0, |level| points.cpu * (promised.cpu - level - lull.cpu)),
                memory: levels
                    .memory
                    .map_or(0.0, |level| points.memory * (promised.memory - level - lull.memory)),
            }
        });
        *self.standings.get_mut(node) = Standing {
            score: outlook.score() - lull.cpu * points.cpu - lull.memory * points.memory,
            cost: points.of(capacity),
            headroom: Usage {
                cpu: headroom.cpu * capacity.cpu.max(1.0),
                memory: headroom.memory * capacity.memory.max(1.0),
            },
            seems_over: measured.excess().is_some(),
            is_in_danger: measured.is_in_danger(),
            excess: excess.map(|excess| (excess, sampled_at)),
            contention: outlook.contention(),
            strategy: policy.strategy,
            levels,
            watts: reports.and_then(|it| it.watts).filter(|_| grade == LoadData::Live),
            capacity,
            slack,
            arriving: traffic.to_average,
            arriving_pods: traffic.pods,
            lull: traffic.lull,
            grade,
        };
        self.columns.set(node, self.standings.get(node));
        if excess.is_some() {
            self.over.insert(node);
            self.was_over.insert(node);
        } else {
            self.over.remove(node);
        }
    }
}

/// Adds a node to the comparison of use with requests.
fn observe(estimator: &mut Estimator, cluster: &Cluster, policy: &Policy, node: NodeId, load: &NodeLoad) {
    let (capacity, mut requested) = (capacity(cluster, node), Usage::default());
    for pod in cluster.pods.on(node) {
        requested.add(
            pod.requests.usage(),
            1.0 - unabsorbed(started_at(policy, pod), load.sampled_at, policy.windows.average),
        );
    }
    for (signal, observed, capacity, requested) in [
        (Signal::Cpu, &mut estimator.cpu, capacity.cpu, requested.cpu),
        (Signal::Memory, &mut estimator.memory, capacity.memory, requested.memory),
    ] {
        if let Some(figures) = load.signals[signal] {
            observed.used += figures.average.get() * capacity;
            observed.requested += requested;
            observed.capacity += capacity;
        }
    }
}

fn policy_of<'a>(cluster: &Cluster, policy: &'a Policy, node: NodeId) -> &'a Policy {
    policy.for_node(|key| cluster.nodes.get(node)?.labels.get(key).map(Name::as_str))
}

fn capacity(cluster: &Cluster, node: NodeId) -> Usage {
    let of = |resource| {
        let node = cluster.nodes.get(node)?;
        node.capacity.get(resource).or_else(|| node.allocatable.get(resource)).map(|amount| *amount as f64)
    };
    Usage { cpu: of("cpu").unwrap_or(0.0), memory: of("memory").unwrap_or(0.0) }
}
