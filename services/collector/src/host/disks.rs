//! The node's filesystems, seen through a mount of its root.

use std::fs;
use std::path::{Component, Path, PathBuf};

use procfs_core::MountEntry;
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::devices::{Filesystem, Fill};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// How full the filesystem is that holds the node's `path`. `mounts` are the node's own, if they are known.
pub(super) fn fill(root: &Path, path: &Path, mounts: &[MountEntry]) -> Option<Fill> {
    let inside = resolve(root, path)?;
    let stats = statvfs(root.join(&inside)).ok()?;
    let mounted = |at: &Path| mounts.iter().rfind(|mount| Path::new(&mount.fs_file) == at);
    let read_only = match Path::new("/").join(inside).ancestors().find_map(mounted) {
        Some(mount) => mount.fs_mntops.contains_key("ro"),
        // We may see it as read-only where the node does not, so only an image is taken to be.
        None => stats.f_flag.contains(StatVfsMountFlags::RDONLY) && stats.f_bavail == 0,
    };
    let [size, available, inodes, free_inodes] =
        [stats.f_blocks, stats.f_bavail, stats.f_files, stats.f_ffree].map(|count| Some(count as f64));
    Filesystem { size, available, inodes, free_inodes, read_only }.fill()
}

/// Where `path` leads, relative to `root`. The kernel would follow an absolute link out into our own filesystem.
fn resolve(root: &Path, path: &Path) -> Option<PathBuf> {
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut components = rest.components();
        let (Some(next), mut after) = (components.next(), components.as_path().to_owned()) else {
            return Some(resolved);
        };
        match next {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => match fs::read_link(root.join(&resolved).join(name)) {
                Ok(_) if links == MAX_LINKS => return None,
                Ok(target) => (links, after) = (links + 1, target.join(after)),
                Err(_) => resolved.push(name),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_inside_the_nodes_root() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["var/lib", "only-on-the-node/images"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        for (link, target) in
            [("absolute", "/only-on-the-node"), ("up", "../../../../only-on-the-node"), ("loop", "loop")]
        {
            symlink(target, root.path().join("var/lib").join(link)).unwrap();
        }
        for path in ["/var/lib/absolute/images", "/var/lib/up/images"].map(Path::new) {
            assert_eq!(resolve(root.path(), path), Some("only-on-the-node/images".into()));
            assert!(fill(root.path(), path, &[]).is_some());
        }
        assert_eq!(resolve(root.path(), Path::new("/var/lib/loop")), None);
    }
}
