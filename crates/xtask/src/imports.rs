//! Sees that no files import each other in a circle. A re-export is followed to the file that defines the name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use syn::{Item, UseTree, Visibility};

use crate::workspace::root;

/// A path from a crate's root, such as `cache::txn`.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    imports: Vec<ModulePath>,
    /// By the name that they have here.
    exports: BTreeMap<String, ModulePath>,
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

pub(crate) fn check() -> Result<()> {
    let mut folders = vec![root().join("protos")];
    for parent in ["crates", "services"] {
        folders.extend(fs::read_dir(root().join(parent))?.flatten().map(|entry| entry.path()));
    }
    for folder in folders {
        let (mut krate, source) = (Crate::default(), folder.join("src"));
        let name = if source.join("lib.rs").exists() { "lib.rs" } else { "main.rs" };
        krate.read(&source.join(name), &source, &[])?;
        if let Some(circle) = krate.circle() {
            let names: Vec<_> = circle.iter().map(|path| format!("crate::{}", path.join("::"))).collect();
            bail!(
                "{}: these modules import each other in a circle: {}",
                source.canonicalize()?.display(),
                names.join(" → ")
            );
        }
    }
    Ok(())
}

impl Crate {
    /// Reads a module's file, and those of its children from `folder`.
    fn read(&mut self, file: &Path, folder: &Path, path: &[String]) -> Result<()> {
        let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
        for child in self.add(path, &text)? {
            let (folder, plain) = (folder.join(&child), folder.join(format!("{child}.rs")));
            let file = if plain.exists() { plain } else { folder.join("mod.rs") };
            self.read(&file, &folder, &[path, &[child]].concat())?;
        }
        Ok(())
    }

    /// Returns the names of the children that have files of their own. Tests may import what they like.
    fn add(&mut self, path: &[String], text: &str) -> Result<Vec<String>> {
        let (module, mut children) = (self.0.entry(path.to_vec()).or_default(), Vec::new());
        for item in syn::parse_file(text)?.items {
            match item {
                Item::Mod(child) if child.content.is_none() && child.ident != "tests" => {
                    children.push(child.ident.to_string())
                }
                Item::Use(import) => {
                    for (name, target) in flatten(&import.tree, path.to_vec()) {
                        if matches!(import.vis, Visibility::Inherited) {
                            module.imports.push(target);
                        } else {
                            module.exports.insert(name, target);
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(children)
    }

    /// The module that defines what `path` names. Another crate's name seems to be the importer's own.
    fn home<'a>(&'a self, path: &[String]) -> Option<&'a ModulePath> {
        let (home, module) = (0..=path.len()).rev().find_map(|len| self.0.get_key_value(&path[..len]))?;
        match path.get(home.len()).and_then(|name| module.exports.get(name)) {
            Some(target) if target != path => self.home(target),
            _ => Some(home),
        }
    }

    fn circle(&self) -> Option<Vec<&ModulePath>> {
        let mut cleared = BTreeSet::new();
        self.0.keys().find_map(|start| self.search(&mut vec![start], &mut cleared))
    }

    fn search<'a>(
        &'a self,
        trail: &mut Vec<&'a ModulePath>,
        cleared: &mut BTreeSet<&'a ModulePath>,
    ) -> Option<Vec<&'a ModulePath>> {
        let here = *trail.last()?;
        for next in
            self.0[here].imports.iter().filter_map(|path| self.home(path)).filter(|next| *next != here)
        {
            if let Some(start) = trail.iter().position(|visited| *visited == next) {
                return Some([&trail[start..], &[next]].concat());
            } else if !cleared.contains(next) {
                trail.push(next);
                if let Some(circle) = self.search(trail, cleared) {
                    return Some(circle);
                }
                trail.pop();
            }
        }
        cleared.insert(here);
        None
    }
}

/// Each name that a `use` brings in, with its path from the crate's root.
fn flatten(tree: &UseTree, mut path: ModulePath) -> Vec<(String, ModulePath)> {
    let mut step = |name: &syn::Ident| match name.to_string().as_str() {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.into()),
    };
    match tree {
        UseTree::Path(head) => {
            step(&head.ident);
            flatten(&head.tree, path)
        }
        UseTree::Name(leaf) => {
            step(&leaf.ident);
            vec![(leaf.ident.to_string(), path)]
        }
        UseTree::Rename(leaf) => {
            step(&leaf.ident);
            vec![(leaf.rename.to_string(), path)]
        }
        UseTree::Glob(_) => vec![("*".into(), path)],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| flatten(tree, path.clone())).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circle(queue: &str) -> Option<Vec<String>> {
        let mut krate = Crate::default();
        krate.add(&[], "pub use cache::Cache; pub use queue::Queue;").unwrap();
        krate.add(&["cache".into()], "use std::fmt; use crate::Queue;").unwrap();
        krate.add(&["queue".into()], queue).unwrap();
        krate.circle().map(|circle| circle.iter().map(|path| path.join("::")).collect())
    }

    #[test]
    fn a_circle_is_found_through_a_re_export_and_a_re_export_alone_is_none() {
        assert_eq!(circle("use std::{fmt, io};"), None);
        for import in ["use crate::Cache;", "use super::cache::{self, Txn};"] {
            assert_eq!(circle(import).unwrap(), ["cache", "queue", "cache"]);
        }
    }
}
