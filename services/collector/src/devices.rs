//! Which disks, links and filesystems count. Every source follows the same rules.

use std::path::{Path, PathBuf};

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

impl Filesystem {
    /// The worse of space and inodes. A read-only image is always full, and that is no load.
    pub(crate) fn used(&self) -> Option<f64> {
        let share =
            |free: Option<f64>, total: Option<f64>| Some(used(free?, total.filter(|total| *total != 0.0)?));
        let space = share(self.available, self.size).filter(|_| !self.read_only)?;
        worst([space].into_iter().chain(share(self.free_inodes, self.inodes)))
    }
}

/// The disk signal: the fullest of the filesystems that hold `paths`.
pub(crate) fn fullest<'a>(
    paths: &[PathBuf],
    mounted: impl Fn(&Path) -> Option<&'a Filesystem>,
) -> Option<f64> {
    worst(paths.iter().filter_map(|path| path.ancestors().find_map(&mounted)?.used()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writable_filesystems_that_hold_the_paths_count() {
        let filesystem = |available, free_inodes, read_only| Filesystem {
            size: Some(100.0),
            available: Some(available),
            inodes: Some(100.0),
            free_inodes: Some(free_inodes),
            read_only,
        };
        let mounts = [
            ("/", filesystem(0.0, 0.0, true)),
            ("/var", filesystem(75.0, 50.0, false)),
            ("/var/lib/kube", filesystem(1.0, 1.0, false)),
        ];
        let mounted = |path: &Path| {
            mounts.iter().find(|(at, _)| Path::new(at) == path).map(|(_, filesystem)| filesystem)
        };
        assert_eq!(fullest(&["/".into(), "/var/lib/kubelet".into()], mounted), Some(0.5));
        assert_eq!(fullest(&["/".into()], mounted), None);
    }
}
