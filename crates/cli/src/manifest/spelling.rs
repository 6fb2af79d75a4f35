//! What a misspelt name was meant to be.

/// The nearest of `names`, if a slip of the hand could have made `word` of it.
pub(super) fn nearest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let slips = |name: &'a str| {
        let allowed = if name.len() < 8 { 1 } else { 2 };
        let is_near = word.len().abs_diff(name.len()) <= allowed;
        let slips = is_near.then(|| strsim::osa_distance(&word, &name.to_lowercase()))?;
        (slips <= allowed).then_some((slips, name))
    };
    names.into_iter().filter_map(slips).min().map(|(_, name)| name)
}
