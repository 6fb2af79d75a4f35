//! What sources say besides their figures.

use plimsoll_load::{Signal, Source};

use crate::{v1, wire};

const MAX_ID: usize = 128;
const MAX_GAPS: usize = 5000;

impl v1::Machines {
    /// The message for the machine that each source has measured.
    pub fn new<'a>(machines: impl IntoIterator<Item = (Source, &'a str)>) -> Self {
        let machine = |(source, id): (_, &str)| v1::Machine {
            source: wire::source_number(source),
            id: id[..id.floor_char_boundary(MAX_ID)].into(),
        };
        Self { machines: machines.into_iter().map(machine).collect() }
    }

    /// Each source that knows its machine, with that machine's ID.
    pub fn known(&self) -> impl Iterator<Item = (Source, &str)> {
        let machines = self.machines.iter().filter(|machine| (1..=MAX_ID).contains(&machine.id.len()));
        machines.filter_map(|machine| Some((wire::source(machine.source).ok()?, machine.id.as_str())))
    }
}

impl v1::ListGapsRequest {
    /// The answer, from every gap that is known: each a node, a signal and a cause.
    pub fn answer<'a>(
        mut self,
        gaps: impl Iterator<Item = (&'a str, Signal, &'a str)>,
    ) -> v1::ListGapsResponse {
        self.nodes.sort_unstable();
        let is_asked = |node: &str| {
            self.nodes.is_empty() || self.nodes.binary_search_by(|asked| asked.as_str().cmp(node)).is_ok()
        };
        let mut gaps: Vec<_> = gaps.filter(|(node, ..)| is_asked(node)).collect();
        gaps.sort_unstable();
        let gaps = gaps.into_iter().take(MAX_GAPS).map(|(node, signal, cause)| v1::Gap {
            node: node.into(),
            signal: v1::Signal::from(signal).into(),
            cause: cause.into(),
        });
        v1::ListGapsResponse { gaps: gaps.collect() }
    }
}
