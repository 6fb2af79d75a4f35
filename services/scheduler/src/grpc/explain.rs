//! `ExplainService`: the decision that a pod has had, or would get.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use plimsoll_engine::model::{Claim, Name};
use plimsoll_engine::{Copies, Rehearsal};
use plimsoll_kube::{Prospects, Slim, convert};
use plimsoll_protos::v1;
use plimsoll_protos::v1::explain_service_server::ExplainService;
use tonic::{Request, Response, Result, Status};

use super::explanation::{explanation, fit, rehearse};
use super::{Inspector, View, listing};
use crate::recorders::record;

/// Each replica that is tried gets a copy of each.
const MAX_CLAIMS: usize = 64;

#[tonic::async_trait]
impl ExplainService for Inspector {
    async fn explain(&self, request: Request<v1::ExplainRequest>) -> Result<Response<v1::ExplainResponse>> {
        let v1::ExplainRequest { namespace, pod, manifest, company, .. } = request.into_inner();
        if !manifest.is_empty() {
            return self.try_out(&manifest, company).await.map(Response::new);
        }
        Ok(Response::new(explanation(self.decisions.latest(namespace, pod).await?)))
    }

    async fn list_explanations(
        &self,
        request: Request<v1::ListExplanationsRequest>,
    ) -> Result<Response<v1::ListExplanationsResponse>> {
        listing::list(self, request.into_inner()).await.map(Response::new)
    }
}

impl Inspector {
    pub(super) async fn try_out(
        &self,
        json: &[u8],
        company: Option<v1::Company>,
    ) -> Result<v1::ExplainResponse> {
        let object: Slim<Pod> = plimsoll_client::from_slice(json)
            .map_err(|error| Status::invalid_argument(format!("not a Pod: {error}")))?;
        let (mut rehearsal, mut prospects) = (Rehearsal::default(), Prospects::default());
        rehearsal.copies = Copies::Count(0);
        if let Some(company) = &company {
            rehearsal.copies =
                if company.one_per_node { Copies::OnePerNode } else { Copies::Count(company.replicas) };
            rehearsal.replaces_workload = company.replaces_workload;
            rehearsal.claims = claims(&company.claims)?;
            rehearsal.claim_templates = claims(&company.claim_templates)?;
            for object in &company.prospects {
                prospects
                    .add(object)
                    .map_err(|error| Status::invalid_argument(format!("prospects: {error}")))?;
            }
        }
        let wants_fit = company.is_some();
        let question = move |View { engine, rules, now, .. }: View| {
            (rehearsal.pod, rehearsal.extras) = (convert::pod(&object, now), rules.extras(&object));
            prospects.imagine_claims(&rehearsal.pod, &mut rehearsal.extras);
            rehearsal.group =
                rehearsal.extras.gang.as_ref().and_then(|member| prospects.group(&member.gang)).cloned();
            if !wants_fit {
                rehearsal.pod.life.waiting_since = now;
            }
            (rehearse(engine, &rehearsal, now), rehearsal, now)
        };
        let (rehearsed, rehearsal, now) = self.ask(question).await?;
        let (pod, decision) = (&rehearsal.pod, &rehearsed.decision);
        let mut response = explanation((record::propose(pod, decision, now), record::ranking(decision)));
        response.fit = wants_fit.then(|| fit(pod, rehearsed, now));
        Ok(response)
    }
}

fn claims(jsons: &[Vec<u8>]) -> Result<Vec<(Name, Claim)>> {
    if jsons.len() > MAX_CLAIMS {
        return Err(Status::invalid_argument(format!("a pod may bring up to {MAX_CLAIMS} claims")));
    }
    let read = |json: &Vec<u8>| {
        let claim: PersistentVolumeClaim = plimsoll_client::from_slice(json)
            .map_err(|error| Status::invalid_argument(format!("not a PersistentVolumeClaim: {error}")))?;
        Ok((claim.name_any().into(), convert::claim(claim)))
    };
    jsons.iter().map(read).collect()
}
