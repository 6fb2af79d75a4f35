use std::time::Instant;

/// An object's namespace, which is empty if it has none, and its name.
pub type Key = (String, String);

/// What a watch reports.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<K> {
    /// The object is new, or may have changed.
    Applied(K),
    /// The same for an object that cannot be decoded, with its JSON. A check names it.
    Unreadable(Key, String),
    /// The object is gone. This is also reported for one that went while the watch was broken.
    Deleted(Key),
    /// What has been reported may be out of date, until one of the next three comes.
    Behind,
    /// Every object that exists has been reported, by a list that began at this moment.
    Listed(Instant),
    /// A broken watch works again, and has reported what it missed or is about to.
    Resumed,
    /// The server does not have this [optional](super::Watch::optional) API.
    Absent,
}
