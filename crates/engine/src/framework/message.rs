//! The messages of a pod that waits, in kube-scheduler's words, which people's tools match on.

/// `0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu.`
pub(crate) fn unavailable<'a>(nodes: usize, reasons: impl IntoIterator<Item = (&'a str, usize)>) -> String {
    let mut entries: Vec<_> =
        reasons.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    entries.sort_unstable();
    refused(nodes, &entries.join(", "))
}

/// The same form, for one reason that is about the pod as a whole.
pub(crate) fn refused(nodes: usize, reason: &str) -> String {
    if nodes == 0 {
        "no nodes available to schedule pods".into()
    } else {
        format!("0/{nodes} nodes are available: {reason}.")
    }
}
