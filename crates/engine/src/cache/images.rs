//! The images that nodes hold. Thousands of nodes list the same hundred names, so each is kept once.

use rustc_hash::FxHashMap;

use super::{Column, NodeId, trim};
use crate::model::Name;

#[derive(Debug, Default)]
pub(crate) struct Image {
    name: Name,
    /// In bytes. As in kube-scheduler, it is what the first holder said.
    pub(crate) size: i64,
    /// In order.
    pub(crate) holders: Vec<NodeId>,
}

#[derive(Debug, Default)]
pub(crate) struct Images {
    ids: FxHashMap<Name, u32>,
    all: Vec<Image>,
    unused: Vec<u32>,
    /// In order.
    held: Column<Box<[u32]>>,
}

impl Images {
    pub(crate) fn get(&self, name: &str) -> Option<&Image> {
        Some(&self.all[*self.ids.get(name)? as usize])
    }

    /// Replaces what a node holds.
    pub(super) fn set(&mut self, node: NodeId, images: &[(Name, i64)]) {
        let mut new: Vec<_> = images.iter().map(|(name, size)| self.hold(node, name, *size)).collect();
        new.sort_unstable();
        new.dedup();
        for id in
            std::mem::take(self.held.get_mut(node)).into_iter().filter(|id| new.binary_search(id).is_err())
        {
            let image = &mut self.all[id as usize];
            image.holders.retain(|holder| *holder != node);
            if image.holders.is_empty() {
                self.ids.remove(&std::mem::take(image).name);
                self.unused.push(id);
            }
        }
        *self.held.get_mut(node) = new.into();
        trim(&mut self.ids);
    }

    fn hold(&mut self, node: NodeId, name: &Name, size: i64) -> u32 {
        let id = self.ids.get(name).copied().unwrap_or_else(|| {
            let id = self.unused.pop().unwrap_or(self.all.len() as u32);
            self.all.resize_with(self.all.len().max(id as usize + 1), Image::default);
            self.all[id as usize] = Image { name: name.clone(), size, holders: Vec::new() };
            self.ids.insert(name.clone(), id);
            id
        });
        let holders = &mut self.all[id as usize].holders;
        if let Err(position) = holders.binary_search(&node) {
            holders.insert(position, node);
        }
        id
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}
