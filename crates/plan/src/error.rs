/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not a snapshot, or has been damaged.
    #[error("not a snapshot that `plimsoll snapshot` has written: {0}")]
    Malformed(String),
    /// A later release has written it.
    #[error("the snapshot has version {0}, which this release does not read: upgrade the command")]
    Version(u32),
    /// An object is not what its kind says.
    #[error("{0} cannot be read: {1}")]
    Object(String, serde_json::Error),
    /// There is nothing to plan.
    #[error("the cluster has no {0}")]
    Empty(&'static str),
    /// The history is about other nodes and pods.
    #[error(
        "the history seems to be of another cluster: it names none of this cluster's nodes, and {found} of its \
         {running} running pods. Check --prometheus-url, --prometheus-selector and --context"
    )]
    OtherCluster {
        /// How many of the running pods it names.
        found: usize,
        /// How many there are.
        running: usize,
    },
    /// The history leaves out most pods.
    #[error(
        "the history is partial: it has the CPU and the memory of only {found} of {running} running pods. \
         See that Prometheus scrapes cAdvisor on every node, and keeps the series of every namespace"
    )]
    Partial {
        /// How many of the running pods have a history, or are of a workload that has.
        found: usize,
        /// How many there are.
        running: usize,
    },
    /// The history covers only so many hours.
    #[error("the history covers only {0:.1} hours. A plan needs 6, and 31 to remove a node")]
    TooShort(f64),
    /// The question is about something that the cluster does not have.
    #[error("{0}")]
    Question(String),
    /// The prices cannot be read, or leave out a node.
    #[error("{0}")]
    Prices(String),
}

/// The first few names, for a message.
pub(crate) fn some(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(8).map(|name| name.as_ref().to_owned()).collect();
    match (first.join(", "), names.count()) {
        (first, _) if first.is_empty() => "none".into(),
        (first, 0) => first,
        (first, more) => format!("{first} and {more} more"),
    }
}
