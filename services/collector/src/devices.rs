//! Which disks, links and filesystems count. Every source follows the same rules.

use crate::snapshot::{used, worst};

/// How the names of physical links begin. Virtual ones claim speeds that mean nothing.
pub(crate) const LINKS: [&str; 11] =
    ["eth", "eno", "ens", "enp", "enP", "enx", "enX", "end", "em", "ib", "wl"];
/// How the names of block devices begin that are not disks.
pub(crate) const NOT_DISKS: [&str; 5] = ["loop", "ram", "zram", "fd", "sr"];

pub(crate) fn is_link(name: &str) -> bool {
    LINKS.iter().any(|prefix| name.starts_with(prefix))
}

pub(crate) fn is_disk(name: &str) -> bool {
    !NOT_DISKS.iter().any(|prefix| name.starts_with(prefix))
}

/// What is known of a mounted filesystem.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Filesystem {
    pub(crate) size: Option<f64>,
    pub(crate) available: Option<f64>,
    pub(crate) inodes: Option<f64>,
    pub(crate) free_inodes: Option<f64>,
    pub(crate) read_only: bool,
}

/// How full a filesystem is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    pub(crate) used: f64,
    pub(crate) read_only: bool,
}

impl Filesystem {
    /// By the worse of space and inodes.
    pub(crate) fn fill(&self) -> Option<Fill> {
        let share =
            |free: Option<f64>, total: Option<f64>| Some(used(free?, total.filter(|total| *total != 0.0)?));
        let space = share(self.available, self.size)?;
        let used = worst([space].into_iter().chain(share(self.free_inodes, self.inodes)))?;
        Some(Fill { used, read_only: self.read_only })
    }
}

/// The disk signal, from the filesystems that hold the paths which matter. A read-only image is no load.
///
/// A kubelet needs a disk to write to. So if all seem read-only, that is only how they are mounted for their
/// reader, and an image is known by having no room at all.
pub(crate) fn fullest(fills: impl IntoIterator<Item = Fill>) -> Option<f64> {
    let fills: Vec<_> = fills.into_iter().collect();
    let is_flag_true = fills.iter().any(|fill| !fill.read_only);
    let is_image = |fill: &Fill| fill.read_only && (is_flag_true || fill.used >= 1.0);
    worst(fills.into_iter().filter(|fill| !is_image(fill)).map(|fill| fill.used))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(available: f64, free_inodes: f64, read_only: bool) -> Fill {
        let (size, inodes) = (Some(100.0), Some(100.0));
        Filesystem { size, available: Some(available), inodes, free_inodes: Some(free_inodes), read_only }
            .fill()
            .unwrap()
    }

    #[test]
    fn a_read_only_image_does_not_count() {
        assert_eq!(fullest([fill(0.0, 0.0, true), fill(75.0, 50.0, false)]), Some(0.5));
        assert_eq!(fullest([fill(10.0, 90.0, true), fill(75.0, 50.0, false)]), Some(0.5));
        assert_eq!(fullest([fill(0.0, 0.0, true)]), None);
    }

    #[test]
    fn where_all_seem_read_only_those_with_room_count() {
        assert_eq!(fullest([fill(0.0, 0.0, true), fill(4.0, 90.0, true)]), Some(0.96));
    }
}
