//! The names that users rely on, against the lists in `tests/released`, which may only grow.

mod declared;
mod running;
mod scene;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::chart::repository;
use plimsoll_sandbox::until;

/// With this variable set, new names are added to their lists.
const ADD: &str = "PLIMSOLL_ADD_NAMES";

type Names = BTreeSet<String>;

/// One file of names, sorted, one on each line.
struct List {
    name: &'static str,
    path: PathBuf,
    listed: Names,
}

impl List {
    fn open(name: &'static str) -> Result<Self> {
        let path = repository("tests/released").join(name);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name, path, listed: text.lines().map(String::from).collect() })
    }

    /// Fails unless today's names are exactly the listed ones.
    fn matches(&self, today: &Names) -> Result<()> {
        self.is_kept_by(today)?;
        let new = lines(today.difference(&self.listed));
        if !new.is_empty() && env::var_os(ADD).is_some() {
            return Ok(fs::write(&self.path, lines(self.listed.union(today)))?);
        }
        ensure!(
            new.is_empty(),
            "these names are not yet in tests/released/{}:\n{new}\
             If they are meant to last, add them with `{ADD}=1 cargo xtask test released`.",
            self.name
        );
        Ok(())
    }

    /// The same for names that appear over time. It looks until it has seen all that are listed.
    async fn comes_to_match(self, look: impl AsyncFn() -> Result<Names>) -> Result<()> {
        let mut seen = Names::new();
        until(async || {
            seen.extend(look().await.with_context(|| format!("cannot see the names of {}", self.name))?);
            self.is_kept_by(&seen)
        })
        .await?;
        self.matches(&seen)
    }

    fn is_kept_by(&self, today: &Names) -> Result<()> {
        let gone = lines(self.listed.difference(today));
        ensure!(
            gone.is_empty(),
            "these names of tests/released/{} are gone:\n{gone}Users rely on them, so bring them back.",
            self.name
        );
        Ok(())
    }
}

fn lines<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.flat_map(|name| [name, "\n"]).collect()
}
