//! What has become of a pod.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Resource;
use kube::api::GetParams;
use kube::core::Request;
use plimsoll_protos::v1;

use super::ask::{self, Jaeger};
use super::fit::HIDDEN;
use super::report::{Circumstances, Report, Tense};
use crate::cluster::{code, found};
use crate::moves;
use crate::output::describe;
use crate::services::{Access, SCHEDULER};

/// Everything has answered, and nothing is known.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unknown(pub(crate) String);

pub(crate) async fn recall(access: &Access, jaeger: &Jaeger, namespace: &str, name: &str) -> Result<Report> {
    let read = async {
        let cluster = access.cluster().await?;
        let request = Request::new(Pod::url_path(&(), Some(namespace))).get(name, &GetParams::default())?;
        found(cluster.call(cluster.client.request_text(request)).await)
    };
    // The scheduler gets the text, since it knows fields that are newer than `Pod`.
    let (json, is_gone) = match read.await {
        Ok(json) => (json.clone(), json.is_none()),
        // With the scheduler's address, the API server need not be there.
        Err(error) if code(&error).is_none() && access.url(SCHEDULER).is_some() => (None, false),
        Err(error) => return Err(error),
    };
    let pod: Option<Pod> =
        json.as_ref().map(|json| plimsoll_client::from_slice(json.as_bytes())).transpose()?;
    // A decision outlives its pod, whose name may have been used again.
    let is_its_own = |uid: &String| pod.as_ref().is_none_or(|pod| pod.metadata.uid.as_ref() == Some(uid));
    let latest = ask::latest(access, namespace, name).await?;
    let latest = latest.filter(|it| it.decision.as_ref().is_some_and(|decision| is_its_own(&decision.uid)));
    let uid = latest.as_ref().and_then(|it| Some(&it.decision.as_ref()?.uid));
    let moves = moves::list(access, Some(namespace)).await?;
    let moved = moves
        .iter()
        .find(|it| it.pod == name && uid.map_or_else(|| is_its_own(&it.uid), |uid| *uid == it.uid));
    let replaces = moves.iter().find(|it| it.replacement.as_ref().is_some_and(|new| Some(&new.uid) == uid));
    let mut circumstances = Circumstances {
        tense: if is_gone { Tense::Past } else { Tense::Present },
        notes: is_gone.then(|| "The pod no longer exists.".into()).into_iter().collect(),
        jaeger: jaeger.url(access),
        moved: moved.cloned(),
        replaces: replaces.cloned(),
    };

    let mut answer = match (latest, moved, pod.clone()) {
        (Some(answer), ..) => answer,
        (None, Some(_), _) => {
            let mut answer = v1::ExplainResponse::default();
            answer.decision =
                Some(v1::Decision { namespace: namespace.into(), pod: name.into(), ..Default::default() });
            answer
        }
        (None, None, Some(pod)) => {
            return Err(Unknown(format!(
                "there is no decision about {namespace}/{name}: {}",
                why_undecided(pod)
            ))
            .into());
        }
        (None, None, None) => {
            let advice = "check the name, and -n";
            return Err(Unknown(format!(
                "the namespace {namespace} has no pod {name}, and no decision about one: {advice}"
            ))
            .into());
        }
    };
    let has_no_prospect =
        |it: &v1::Decision| it.outcome() == v1::Outcome::Unschedulable && it.nominated_node.is_empty();
    let waits = pod.is_some_and(|pod| pod.spec.iter().all(|spec| spec.node_name.is_none()));
    if let Some(json) = json.filter(|_| waits && answer.decision.as_ref().is_some_and(has_no_prospect)) {
        match try_again(access, json).await {
            Ok(fit) => answer.fit = fit,
            Err(error) => circumstances.notes.push(describe(&error)),
        }
    }
    Ok(Report::new(answer, circumstances))
}

async fn try_again(access: &Access, pod: String) -> Result<Option<v1::Fit>> {
    ensure!(!access.is_denied::<Node>(None).await, HIDDEN);
    let mut alone = v1::Company::default();
    alone.replicas = 1;
    Ok(ask::rehearse(access, pod.into_bytes(), alone).await.context("No remedy was looked for")?.fit)
}

fn why_undecided(pod: Pod) -> String {
    let is_ours =
        pod.metadata.annotations.is_some_and(|annotations| annotations.contains_key("plimsoll.dev/trace-id"));
    let spec = pod.spec.unwrap_or_default();
    let gates: Vec<_> = spec.scheduling_gates.into_iter().flatten().map(|gate| gate.name).collect();
    let scheduler = spec.scheduler_name.unwrap_or_default();
    match spec.node_name {
        Some(node) if is_ours => format!(
            "Plimsoll put it on {node}, but decisions are kept for a day at most, and outlast a restart only in NATS"
        ),
        Some(node) => format!(
            "another scheduler, or its own nodeName, put it on {node}. `plimsoll explain -f` says where Plimsoll would"
        ),
        None if !gates.is_empty() => {
            format!("no scheduler tries it until these gates are removed: {}", gates.join(", "))
        }
        None => format!(
            "it waits for the scheduler named {scheduler}. If that is Plimsoll, run `plimsoll doctor`"
        ),
    }
}
