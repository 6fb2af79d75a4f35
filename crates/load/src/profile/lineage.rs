//! Tells from its name which workload a pod was of. Nothing else is left of one that has ended.

use std::collections::HashMap;

use super::Workload;

/// A namespace and a name.
type Key = (String, String);

/// The characters of Kubernetes' random suffixes and of its hashes of templates.
const ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
const LONGEST_NAME: usize = 63;

/// The workloads of the pods that run, by which those of earlier pods are found.
#[derive(Debug)]
pub struct Lineage {
    running: HashMap<Key, Workload>,
    /// By what the names of a controller's pods begin with.
    stems: HashMap<Key, Workload>,
}

impl Lineage {
    /// Takes the namespace and name of each pod that runs, with its workload.
    pub fn of<'a>(running: impl Iterator<Item = (&'a Key, &'a Workload)>) -> Self {
        let running: HashMap<_, _> = running.map(|(key, workload)| (key.clone(), workload.clone())).collect();
        let owned = running.iter().filter(|(_, workload)| workload.kind != "Pod");
        let stems = owned.filter_map(|((namespace, pod), workload)| {
            Some(((namespace.clone(), stem(pod)?.into()), workload.clone()))
        });
        Self { stems: stems.collect(), running }
    }

    /// A pod that runs is known, and so is one that is named like it. Any other can only be told if it was a
    /// Deployment's or a CronJob's.
    pub fn workload(&self, key @ (namespace, pod): &Key) -> Option<Workload> {
        if let Some(workload) = self.running.get(key) {
            return Some(workload.clone());
        }
        let stem = stem(pod)?;
        let by_name = || {
            let (_, last) = stem.rsplit_once('-')?;
            let job = Workload::of(namespace, pod, Some(("Job", stem)), "");
            let is_hash = (6..=10).contains(&last.len()) && is_random(last);
            let deployment =
                || is_hash.then(|| Workload::of(namespace, pod, Some(("ReplicaSet", stem)), last));
            // A minute since 1970 begins with 2 or 3, and a hash has no digit below 4.
            let is_minute = job.kind == "CronJob" && last.contains(['0', '1', '2', '3']);
            if is_minute { Some(job) } else { deployment() }
        };
        self.stems.get(&(namespace.clone(), stem.into())).cloned().or_else(by_name)
    }
}

/// A pod's name without its random suffix or its ordinal.
fn stem(pod: &str) -> Option<&str> {
    let is_suffix = |last: &str| (last.len() == SUFFIX && is_random(last)) || last.parse::<u32>().is_ok();
    let whole = pod.rsplit_once('-').filter(|(_, last)| is_suffix(last)).map(|(stem, _)| stem);
    // A name that would be too long is cut before its suffix, hyphen and all.
    whole.or_else(|| pod.get(..LONGEST_NAME - SUFFIX).filter(|_| pod.len() == LONGEST_NAME))
}

fn is_random(text: &str) -> bool {
    text.chars().all(|char| ALPHABET.contains(char))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_pods_are_matched_to_their_workloads() {
        let long = "x".repeat(58);
        let running = [
            ("db-0", "StatefulSet", "db"),
            ("agent-x7k2p", "DaemonSet", "agent"),
            ("debug-1", "Pod", "debug-1"),
            (&format!("{long}bcdfg"), "Deployment", "long"),
        ];
        let running = running.map(|(pod, kind, name)| {
            (
                ("shop".to_owned(), pod.to_owned()),
                Workload { namespace: "shop".into(), kind: kind.into(), name: name.into() },
            )
        });
        let lineage = Lineage::of(running.iter().map(|(key, workload)| (key, workload)));
        for (pod, expected) in [
            ("db-12", "StatefulSet/db"),
            ("agent-9qwrt", "DaemonSet/agent"),
            ("debug-1", "Pod/debug-1"),
            (&format!("{long}zzzzz"), "Deployment/long"),
            ("web-api-7d9f8b6c5d-x7k2p", "Deployment/web-api"),
            ("web-5867989564-x7k2p", "Deployment/web"),
            ("report-29975460-x7k2p", "CronJob/report"),
            ("debug-2", ""),
            ("db-backup-x7k2p", ""),
            ("db-primary", ""),
        ] {
            let found =
                lineage.workload(&("shop".into(), pod.into())).map(|it| format!("{}/{}", it.kind, it.name));
            assert_eq!(found.unwrap_or_default(), expected, "{pod}");
        }
        assert_eq!(lineage.workload(&("other".into(), "db-1".into())), None);
    }
}
