//! What would become of a manifest's pods.

use std::path::Path;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use plimsoll_protos::v1;
use serde_json::Value;

use super::ask;
use super::fit::HIDDEN;
use super::report::{Circumstances, Report, Tense};
use crate::files;
use crate::manifest::{self, Admitted, Draft, Replicas};
use crate::services::Access;
use crate::spell::count;

const AT_ONCE: usize = 8;
const APART: &str = "Each workload of the file is tried without the others.";

pub(super) async fn rehearse(access: &Access, path: &Path, namespace: &str) -> Result<Vec<Report>> {
    let drafts = files::parse(path, 16, |bytes| manifest::parse(bytes, namespace))?;
    access.scheduler_for::<Node>().await?;
    let (hides_nodes, last) = (access.is_denied::<Node>(None).await, drafts.len().saturating_sub(1));
    let report = async |(index, draft): (usize, Draft)| {
        // A Job's pods come on top of those of its earlier runs.
        let replaces_workload = !["Pod ", "Job ", "CronJob "].iter().any(|kind| draft.what.starts_with(kind));
        let what = format!("{}: {}", path.display(), draft.what);
        let Admitted { pod, replicas, claims, claim_templates, prospects, mut notes } =
            draft.admit(access).await.context(what)?;
        let mut company = v1::Company::default();
        company.replaces_workload = replaces_workload;
        match replicas {
            Replicas::Count(count) => company.replicas = count,
            Replicas::OnePerNode => company.one_per_node = true,
        }
        let json = |object: &Value| object.to_string().into_bytes();
        company.prospects = prospects.iter().map(json).collect();
        company.claims = claims.iter().map(json).collect();
        company.claim_templates = claim_templates.iter().map(json).collect();
        let mut answer = ask::rehearse(access, json(&pod), company).await?;
        if let Some(fit) = answer.fit.as_mut().filter(|fit| hides_nodes && !fit.remedies.is_empty()) {
            fit.remedies.clear();
            notes.push(HIDDEN.into());
        }
        if let Some(replaced @ 1..) = answer.fit.as_ref().map(|fit| fit.replaced) {
            notes.push(format!(
                "It is tried in place of {} that the cluster has now.",
                count(replaced.into(), "pod")
            ));
        }
        notes.extend((index == last && last > 0).then(|| APART.into()));
        Ok(Report::new(
            answer,
            Circumstances { tense: Tense::Conditional, notes, ..Circumstances::default() },
        ))
    };
    stream::iter(drafts.into_iter().enumerate()).map(report).buffered(AT_ONCE).try_collect().await
}
