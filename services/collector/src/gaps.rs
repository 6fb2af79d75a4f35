//! `GapService`: the signals that each source has lacked of each node, and why.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_load::{PerSignal, Signal, Source};
use plimsoll_protos::v1;
use plimsoll_protos::v1::gap_service_server::GapService;
use tonic::{Request, Response, Result};

/// A node that has not been measured for this long is taken to be gone.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

/// Why a signal is not in a sample.
#[derive(Clone, Copy)]
pub(crate) enum Gap {
    Absent,
    Faulty,
}

type Latest = HashMap<(Source, String), (PerSignal<Option<Gap>>, Instant)>;

/// Those of each node's latest sample, and when the nodes that have gone were last dropped.
pub(crate) struct Gaps(Mutex<(Latest, Instant)>);

impl Gaps {
    pub(crate) fn new() -> Self {
        Self(Mutex::new((HashMap::new(), Instant::now())))
    }

    pub(crate) fn note(&self, source: Source, node: &str, gaps: PerSignal<Option<Gap>>) {
        let (latest, swept_at) = &mut *self.0.lock();
        if swept_at.elapsed() > REMEMBERED_FOR {
            *swept_at = Instant::now();
            latest.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
        }
        latest.insert((source, node.into()), (gaps, Instant::now()));
    }
}

#[tonic::async_trait]
impl GapService for Gaps {
    async fn list_gaps(
        &self,
        request: Request<v1::ListGapsRequest>,
    ) -> Result<Response<v1::ListGapsResponse>> {
        let state = self.0.lock();
        let gaps = state.0.iter().flat_map(|((source, node), (gaps, _))| {
            gaps.known().map(|(signal, gap)| (node.as_str(), signal, cause(*source, signal, *gap)))
        });
        Ok(Response::new(request.into_inner().answer(gaps)))
    }
}

fn cause(source: Source, signal: Signal, gap: Gap) -> &'static str {
    use Signal::{Cpu, Disk, DiskIo, Memory, Network};
    use Source::{Host, Kubelet, Prometheus};

    match (gap, source, signal) {
        (Gap::Faulty, ..) => "its last reading was malformed or out of range, or its counter was reset",
        (_, Kubelet, Cpu) => "its Node states no capacity of CPU",
        (_, Kubelet, Memory | Disk) => "the kubelet's summary has no figures for it",
        (_, Kubelet, DiskIo | Network) => "the source kubelet cannot measure it",
        (_, Kubelet, _) => "the kubelet reports no PSI, which needs cgroup v2 and its feature KubeletPSI",
        (_, Host, Cpu) => "the counters in /proc/stat stand still",
        (_, Host, Memory) => "/proc/meminfo cannot be read under --proc-root",
        (_, Host, Disk) => "no --disk-path can be read under --fs-root, or each is on a read-only image",
        (_, Host, DiskIo) => "/proc/diskstats lists no disk",
        (_, Host, Network) => "no physical link states its speed, as is usual on virtual machines",
        (_, Host, _) => "the kernel has no /proc/pressure, and may need the parameter psi=1",
        (_, Prometheus, Cpu) => "Prometheus has no two recent samples of node_cpu_seconds_total",
        (_, _, Cpu) => "node-exporter's collector cpu is off",
        (_, _, Memory) => "there are no node_memory_* series, which node-exporter's collector meminfo gives",
        (_, _, Disk) => "no node_filesystem_* series is of a writable filesystem that holds a --disk-path",
        (_, _, DiskIo) => {
            "there is no node_disk_io_time_seconds_total, which node-exporter's collector diskstats gives"
        }
        (_, _, Network) => "no physical link has a node_network_speed_bytes, as is usual on virtual machines",
        (_, _, _) => "there are no node_pressure_* series; the kernel may need the parameter psi=1",
    }
}
