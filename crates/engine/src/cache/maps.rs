//! Maps that give their memory back.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Sets or removes an entry, and returns whether that changed it.
pub(super) fn replace<K: Eq + Hash, V: PartialEq>(
    map: &mut FxHashMap<K, V>,
    key: K,
    value: Option<V>,
) -> bool {
    let changed = map.get(&key) != value.as_ref();
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    trim(map);
    changed
}

/// Gives back the memory of a map that has lost most of its entries. The cost is spread over their removal.
pub(crate) fn trim<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>) {
    if map.capacity() > 64 + 8 * map.len() {
        map.shrink_to(2 * map.len());
    }
}
