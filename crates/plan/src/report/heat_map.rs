//! Nodes by time, as few shapes.

use std::fmt::Write;

use plimsoll_engine::model::Name;

use crate::scene::{HOT, Period, Track};

const COLUMNS: usize = 336;
/// With more nodes than this, several share a row.
pub(super) const ROWS: usize = 100;
/// Where each shade but the first begins. The last is for a hot node.
const SHADES: [f32; 5] = [0.2, 0.4, 0.6, 0.8, HOT];

#[derive(Debug, Default)]
pub(super) struct HeatMap {
    pub(super) columns: usize,
    /// Each node's name, and its highest shade in each column. The busiest come first.
    nodes: Vec<(Name, Vec<Option<usize>>)>,
}

pub(super) struct Drawing {
    /// The names of each row's nodes.
    pub(super) rows: Vec<String>,
    /// The outline of the cells of each shade.
    pub(super) paths: [String; SHADES.len() + 1],
}

impl HeatMap {
    pub(super) fn new(loads: &[(&Name, Track)], period: &Period) -> Self {
        let width = period.timeline.steps().div_ceil(COLUMNS);
        let columns = period.timeline.steps().div_ceil(width);
        let row = |(name, load): &(&Name, Track)| {
            let mut cells = vec![None; columns];
            for (step, [cpu, memory]) in (0..period.len()).map(|step| (period.steps[step], load.at(step))) {
                let shade = Some(cpu.max(memory))
                    .filter(|it| !it.is_nan())
                    .map(|it| SHADES.partition_point(|from| it > *from));
                cells[step / width] = cells[step / width].max(shade);
            }
            ((*name).clone(), cells)
        };
        let mut nodes: Vec<_> = loads.iter().map(row).collect();
        nodes.sort_by_cached_key(|(_, cells)| {
            let hot = cells.iter().filter(|cell| **cell == Some(SHADES.len())).count();
            std::cmp::Reverse((hot, cells.iter().flatten().sum::<usize>()))
        });
        Self { columns, nodes }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn draw(&self, nodes_per_row: usize) -> Drawing {
        let mut drawing = Drawing { rows: Vec::new(), paths: Default::default() };
        for (y, nodes) in self.nodes.chunks(nodes_per_row).enumerate() {
            drawing.rows.push(crate::error::some(nodes.iter().map(|(name, _)| name)));
            let cells: Vec<_> =
                (0..self.columns).map(|x| nodes.iter().filter_map(|(_, cells)| cells[x]).max()).collect();
            let mut x = 0;
            for run in cells.chunk_by(|a, b| a == b) {
                if let Some(shade) = run[0] {
                    let _ = write!(drawing.paths[shade], "M{x} {y}h{0}v1h-{0}z", run.len());
                }
                x += run.len();
            }
        }
        drawing
    }
}
