//! What counts as a node's memory in use. The Prometheus source's query follows the same rules.

use crate::snapshot::{sound, used};

/// One of the kernel's figures. All but `HugePages` are in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Gauge {
    Total,
    Available,
    Free,
    Buffers,
    Cached,
    /// Huge pages of every size.
    Hugetlb,
    /// How many there are of the default size.
    HugePages,
    HugePageSize,
    /// ZFS's cache, which the kernel does not count as available.
    Arc,
    /// What ZFS will not give back of it.
    LeastArc,
}

impl Gauge {
    /// By its name in `/proc/meminfo`.
    pub(crate) fn of_meminfo(name: &str) -> Option<Self> {
        Some(match name {
            "MemTotal" => Self::Total,
            "MemAvailable" => Self::Available,
            "MemFree" => Self::Free,
            "Buffers" => Self::Buffers,
            "Cached" => Self::Cached,
            "Hugetlb" => Self::Hugetlb,
            "HugePages_Total" => Self::HugePages,
            "Hugepagesize" => Self::HugePageSize,
            _ => return None,
        })
    }

    /// By its name in ZFS's `arcstats`.
    pub(crate) fn of_arcstats(name: &str) -> Option<Self> {
        match name {
            "size" => Some(Self::Arc),
            "c_min" => Some(Self::LeastArc),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Memory([Option<f64>; Gauge::LeastArc as usize + 1]);

impl Memory {
    pub(crate) fn set(&mut self, gauge: Gauge, value: f64) {
        self.0[gauge as usize] = Some(sound(value));
    }

    /// The share in use of what is not huge pages. Pods request those apart, and nothing else can have them.
    pub(crate) fn used(&self) -> Option<f64> {
        let get = |gauge: Gauge| self.0[gauge as usize];
        // Kernels before 3.14 do not say what is available.
        let estimate = || [Gauge::Free, Gauge::Buffers, Gauge::Cached].into_iter().map(get).sum();
        let available = get(Gauge::Available).or_else(estimate)?;
        let huge = get(Gauge::Hugetlb).or_else(|| Some(get(Gauge::HugePages)? * get(Gauge::HugePageSize)?));
        let total = get(Gauge::Total)? - huge.unwrap_or(0.0);
        let cache = get(Gauge::Arc).unwrap_or(0.0) - get(Gauge::LeastArc).unwrap_or(0.0);
        Some(used(available + cache.min(total - available).max(0.0), total))
    }
}

#[cfg(test)]
mod tests {
    use super::Gauge::*;
    use super::*;

    #[test]
    fn huge_pages_are_set_apart_and_cache_that_can_be_given_back_is_no_load() {
        for (gauges, expected) in [
            (&[(Available, 6.0), (Hugetlb, 56.0), (HugePages, 1.0), (HugePageSize, 2.0)][..], Some(0.25)),
            (&[(Available, 6.0), (HugePages, 28.0), (HugePageSize, 2.0)], Some(0.25)),
            (&[(Available, 8.0), (Arc, 34.0), (LeastArc, 2.0)], Some(0.375)),
            (&[(Available, 8.0), (Arc, 1.0), (LeastArc, 2.0)], Some(0.875)),
            (&[(Free, 8.0), (Buffers, 8.0), (Cached, 16.0)], Some(0.5)),
            (&[(Free, 8.0)], None),
        ] {
            let mut memory = Memory::default();
            gauges.iter().chain(&[(Total, 64.0)]).for_each(|(gauge, value)| memory.set(*gauge, *value));
            assert_eq!(memory.used(), expected, "{gauges:?}");
        }
    }
}
