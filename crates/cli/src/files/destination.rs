//! The files that commands write.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;
use same_file::Handle;

use crate::Cli;

/// Sees that a file can be written and is not also read, so that a wrong path costs neither a long run nor the
/// input. What it holds stays.
pub(crate) fn check(path: &Path) -> Result<()> {
    if let Some(own) = identify(path) {
        let names =
            named_files()?.into_iter().filter(|other| identify(other).is_some_and(|other| other == own));
        // The command line names it once as the destination.
        ensure!(
            names.count() <= 1,
            "{} is also an input, and would be overwritten: name another file",
            path.display()
        );
    }
    let existed = path.exists();
    File::options().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    // Through a link, it is the link's target that has been made.
    if existed {
        Ok(())
    } else {
        fs::canonicalize(path).and_then(fs::remove_file).with_context(|| cannot_write(path))
    }
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Only a plain file is opened: to open a pipe would take its data or wait for some.
fn identify(path: &Path) -> Option<Handle> {
    if path.as_os_str() == "-" {
        Handle::stdin().ok()
    } else {
        path.is_file().then(|| Handle::from_path(path).ok())?
    }
}

/// The kubeconfigs, and the value of every flag that takes a file, whichever module declares it.
fn named_files() -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> = env::var_os("KUBECONFIG").iter().flat_map(env::split_paths).collect();
    files.extend(env::home_dir().map(|home| home.join(".kube/config")));
    if let Some((_, flags)) = Cli::command().try_get_matches()?.subcommand() {
        let paths = flags.ids().filter_map(|id| flags.try_get_many::<PathBuf>(id.as_str()).ok()?);
        files.extend(paths.flatten().cloned());
    }
    Ok(files)
}
