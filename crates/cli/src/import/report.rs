//! What has become of each field, and what is left for the user to do.

use std::rc::Rc;

use anyhow::Result;

use super::field::Field;
use crate::output::{plain, section};

/// Some fields that have no place in a policy, and why.
pub(super) type Lost<'a> = (&'a [&'a str], &'a str);

#[derive(Default)]
pub(super) struct Report {
    /// For each object: its fields, their fates and the reasons.
    tables: Vec<(Rc<str>, Vec<[String; 3]>)>,
    steps: Vec<String>,
    commands: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    pub(super) fn kept(&mut self, field: &Field, reason: impl Into<String>) {
        self.add(field, "kept", reason.into());
    }

    pub(super) fn approximated(&mut self, field: &Field, reason: impl Into<String>) {
        self.add(field, "approximated", reason.into());
    }

    pub(super) fn dropped(&mut self, field: &Field, reason: impl Into<String>) {
        self.add(field, "dropped", reason.into());
    }

    fn add(&mut self, field: &Field, fate: &str, reason: String) {
        let path = if field.path.is_empty() { "(all)" } else { &field.path };
        let row = [format!("{path}{}", if field.is_set() { "" } else { " (default)" }), fate.into(), reason];
        match self.tables.iter_mut().find(|(origin, _)| *origin == field.origin) {
            Some((_, rows)) => rows.push(row),
            None => self.tables.push((field.origin.clone(), vec![row])),
        }
    }

    /// Accounts for every field of a map: the caller answers for those that it `reads`, the `lost` are dropped,
    /// and any other is an error.
    pub(super) fn account_for(&mut self, map: &Field, reads: &[&str], lost: &[Lost]) -> Result<()> {
        let lost = lost.iter().flat_map(|(keys, reason)| keys.iter().map(move |key| (*key, *reason)));
        let known: Vec<_> = reads.iter().copied().chain(lost.clone().map(|(key, _)| key)).collect();
        map.has_only(&known)?;
        for (field, reason) in lost.map(|(key, reason)| (map.get(key), reason)) {
            if field.is_set() {
                self.dropped(&field, reason);
            }
        }
        Ok(())
    }

    pub(super) fn step(&mut self, text: impl Into<String>) {
        self.steps.push(text.into());
    }

    /// One that the policy relies on.
    pub(super) fn command(&mut self, text: String) {
        self.commands.push(text);
    }

    pub(super) fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(text.into());
    }

    /// The warnings come last, where a terminal still shows them.
    pub(super) fn text(&self) -> String {
        let tables = self.tables.iter().map(|(origin, rows)| {
            let mut rows = rows.clone();
            rows.sort_by_key(|[_, fate, _]| ["kept", "approximated"].map(|first| fate != first));
            section(&plain(origin), ["FIELD", "FATE", "REASON"], rows)
        });
        let list = |title: &str, mark: &str, lines: &[String]| {
            let lines = lines.iter().map(|line| format!("{mark}{}", plain(line)));
            let lines = lines.collect::<Vec<_>>().concat();
            if lines.is_empty() { lines } else { format!("{title}{lines}") }
        };
        let lists = [
            list("\n\nNext:", "\n- ", &self.steps),
            list("\n\nThe pools need these labels:", "\n", &self.commands),
            list("", "\n\nWARNING: ", &self.warnings),
        ];
        tables.chain(lists).collect::<String>().trim_start().into()
    }
}
