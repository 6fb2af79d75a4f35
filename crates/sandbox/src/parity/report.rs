use std::collections::BTreeMap;

use super::verdict::Verdict;

/// How it went.
#[derive(Debug, Default)]
pub struct Report {
    /// How many pods were compared.
    pub cases: usize,
    /// How many of them fitted.
    pub fitted: usize,
    /// How many differed at first and agreed when tried again. kube-scheduler's caches can lag each other.
    pub retried: usize,
    /// Each pod that differed twice, with both verdicts.
    pub differences: Vec<String>,
    /// How many cases each of kube-scheduler's reasons and scores had a part in.
    pub grounds: BTreeMap<String, usize>,
}

impl Report {
    /// Counts a case by kube-scheduler's verdict.
    pub(super) fn count(&mut self, theirs: &Verdict) {
        self.cases += 1;
        self.fitted += usize::from(matches!(theirs, Verdict::Fits { .. }));
        for ground in theirs.grounds() {
            *self.grounds.entry(ground).or_default() += 1;
        }
    }
}
