use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::estimate::Usage;

use super::{Constraints, GIB, MIB, Machine, Measured, Replica, Scenario, Use};
use crate::dice::log_normal;

const BATCHES: u32 = 5;
const BATCH: u32 = 10;
const APART: Duration = Duration::from_hours(6);
const SETTLING: Duration = Duration::from_mins(30);
const REQUESTS: Usage = Usage { cpu: 100.0, memory: 128.0 * MIB };

impl Scenario {
    /// A control plane and three workers. Five batches of ten pods come six hours apart, and are measured
    /// 30 minutes after each. The pods of a batch are created `gap` apart.
    ///
    /// All request the same. Each uses its request times a log-normal factor (μ −0.9, σ 0.8, drawn per resource).
    pub fn four_node(seed: u64, gap: Duration) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sizes = [("control-plane", 2.0), ("worker-1", 2.0), ("worker-2", 2.0), ("worker-3", 4.0)];
        let nodes = sizes.map(|(name, size)| Machine {
            system: Use { cpu: 100.0, memory: 400.0 * MIB, disk: 20.0 * GIB, io: 0.0 },
            is_control_plane: name == "control-plane",
            ..Machine::new(name.into(), size * 1000.0, size * GIB)
        });
        let pod = |index| {
            let [cpu, memory] =
                [REQUESTS.cpu, REQUESTS.memory].map(|request| request * log_normal(&mut rng, -0.9, 0.8));
            Replica {
                name: format!("pod-{index}"),
                application: None,
                revision: 0,
                requests: REQUESTS,
                life: APART * (index / BATCH) + gap * (index % BATCH)..Duration::MAX,
                constraints: Constraints::default(),
                first_step: 0,
                steps: [Use { cpu, memory, ..Use::default() }].into(),
            }
        };
        Self {
            seed,
            nodes: nodes.into(),
            pods: (0..BATCHES * BATCH).map(pod).collect(),
            step: APART,
            duration: APART * (BATCHES - 1) + SETTLING,
            measured: Measured::At((0..BATCHES).map(|batch| APART * batch + SETTLING).collect()),
            has_io: false,
            autoscaler: None,
        }
    }
}
