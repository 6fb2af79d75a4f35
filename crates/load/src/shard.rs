use std::fmt;

/// One of the 64 parts into which nodes are divided, so that replicas can share the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard(u8);

impl Shard {
    /// How many shards there are.
    pub const COUNT: usize = 64;

    /// The shard of a name: its 32-bit FNV-1a hash, modulo 64.
    ///
    /// Subjects and checkpoints depend on this, so it can never change.
    pub fn of(name: &str) -> Self {
        Self((hash(name) % Self::COUNT as u32) as u8)
    }

    /// Every shard, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// The shard's number, from 0 to 63.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// 32-bit FNV-1a.
pub(crate) fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_fnv_1a() {
        // FNV-1a's published values for these are 0xe40c292c and 0xbf9cf968.
        assert_eq!(Shard::of("a").index(), 0x2c);
        assert_eq!(Shard::of("foobar").index(), 0x28);
    }

    #[test]
    fn numbered_names_spread_evenly() {
        let mut counts = [0; Shard::COUNT];
        for node in 0..5000 {
            counts[Shard::of(&format!("node-{node}")).index()] += 1;
        }
        assert!(counts.iter().all(|count| (50..110).contains(count)), "{counts:?}");
    }
}
