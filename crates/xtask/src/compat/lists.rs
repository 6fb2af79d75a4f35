//! The lists of released names. The test suite holds the code to them, and this holds them to the release.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use super::release::{RELEASE, git};
use crate::workspace::root;

const FOLDER: &str = "tests/released";

pub(super) fn check() -> Result<()> {
    let (mut pinned, mut gone) = (0, Vec::new());
    for (commit, path) in baselines()? {
        let today = fs::read_to_string(root().join(&path)).unwrap_or_default();
        let today: BTreeSet<_> = today.lines().collect();
        for line in git(&["show", &format!("{commit}:{path}")])?.lines() {
            pinned += 1;
            gone.extend((!today.contains(line)).then(|| format!("{path}: {line}")));
        }
    }
    ensure!(pinned > 0, "git knows of no list in {FOLDER}");
    ensure!(gone.is_empty(), "a list may only grow, and these lines are gone:\n{}", gone.join("\n"));
    println!("the lists keep all {pinned} lines");
    Ok(())
}

/// Each list, with the commit that it is held to: the release, or a later one that has added the list.
fn baselines() -> Result<Vec<(String, String)>> {
    let released = git(&["ls-tree", "-r", "--name-only", RELEASE, FOLDER])?;
    let mut lists: Vec<_> = released.lines().map(|path| (RELEASE.into(), path.into())).collect();
    let added = |args: &[&str]| git(&[args, &["--no-renames", "--diff-filter=A", "--", FOLDER]].concat());
    for commit in added(&["log", "--format=%H", "--no-patch", &format!("{RELEASE}..")])?.lines() {
        let paths = added(&["show", "--format=", "--name-only", commit])?;
        lists.extend(paths.lines().map(|path| (commit.into(), path.into())));
    }
    Ok(lists)
}
