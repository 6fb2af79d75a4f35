use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Deserialize;

/// Something that is measured on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Signal {
    /// Time that is neither idle nor waiting for I/O. Stolen time counts as busy.
    Cpu,
    /// Memory that is not available. The page cache is available.
    Memory,
    /// Space or inodes used, on the fullest filesystem that the kubelet depends on.
    Disk,
    /// The busiest block device's busy time.
    DiskIo,
    /// The busiest physical link's share of its speed.
    Network,
    /// Time in which some task waited for a CPU.
    CpuPressure,
    /// Time in which some task waited for memory.
    MemoryPressure,
    /// Time in which some task waited for I/O.
    IoPressure,
}

impl Signal {
    /// Every signal.
    pub const ALL: [Self; 8] = [
        Self::Cpu,
        Self::Memory,
        Self::Disk,
        Self::DiskIo,
        Self::Network,
        Self::CpuPressure,
        Self::MemoryPressure,
        Self::IoPressure,
    ];

    /// The name in policies, annotations and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::DiskIo => "disk-io",
            Self::Network => "network",
            Self::CpuPressure => "cpu-pressure",
            Self::MemoryPressure => "memory-pressure",
            Self::IoPressure => "io-pressure",
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One value for each signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerSignal<T>([T; Signal::ALL.len()]);

impl<T> PerSignal<T> {
    /// Calls `value` for each signal.
    pub fn from_fn(value: impl FnMut(Signal) -> T) -> Self {
        Self(Signal::ALL.map(value))
    }

    /// Each signal with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Signal, &T)> {
        Signal::ALL.into_iter().zip(&self.0)
    }
}

impl<T> PerSignal<Option<T>> {
    /// The signals that have a value.
    pub fn known(&self) -> impl Iterator<Item = (Signal, &T)> {
        self.iter().filter_map(|(signal, value)| Some((signal, value.as_ref()?)))
    }

    /// Whether no signal has a value.
    pub fn is_empty(&self) -> bool {
        self.known().next().is_none()
    }
}

impl<T> FromIterator<(Signal, T)> for PerSignal<Option<T>> {
    fn from_iter<I: IntoIterator<Item = (Signal, T)>>(values: I) -> Self {
        let mut all = Self::default();
        for (signal, value) in values {
            all[signal] = Some(value);
        }
        all
    }
}

impl<T> Index<Signal> for PerSignal<T> {
    type Output = T;

    fn index(&self, signal: Signal) -> &T {
        &self.0[signal as usize]
    }
}

impl<T> IndexMut<Signal> for PerSignal<T> {
    fn index_mut(&mut self, signal: Signal) -> &mut T {
        &mut self.0[signal as usize]
    }
}
