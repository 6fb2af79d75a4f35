//! `plimsoll shadow`: what Plimsoll would have done with the pods of other schedulers.

mod report;
mod summary;
mod text;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use plimsoll_protos::v1::shadow_service_client::ShadowServiceClient;
use plimsoll_protos::v1::status_service_client::StatusServiceClient;
use plimsoll_protos::v1::trial_service_client::TrialServiceClient;
pub(crate) use report::Report;
use tonic::Code;
use tonic::transport::Channel;

use crate::output::Format;
use crate::services::{Access, SCHEDULER, unless};
use crate::spell::now;

pub(crate) async fn run(access: &Access, format: Format) -> Result<()> {
    format.print(&report(access).await?, Report::text)
}

pub(crate) async fn report(access: &Access) -> Result<Report> {
    let channel = access.scheduler_for::<Pod>().await?;
    let mut trials = TrialServiceClient::new(channel.clone());
    let call = async {
        match trials.get_trial(v1::GetTrialRequest::default()).await {
            Err(status) if status.code() == Code::FailedPrecondition => Ok(None),
            answer => unless(Code::Unimplemented, answer).map(Some),
        }
    };
    let answer = access.call(SCHEDULER, call).await?;
    let answer = match answer
        .context("the scheduler has taken kube-scheduler's place, so there is none to compare it with")?
    {
        Some(answer) => answer,
        None => of_older_scheduler(access, channel.clone()).await?,
    };
    let mut status = StatusServiceClient::new(channel);
    let checks =
        access.call(SCHEDULER, status.get_status(v1::GetStatusRequest {})).await?.into_inner().checks;
    let unknown_rules = checks.into_iter().find(|check| check.name == "rules" && !check.passing);
    Report::new(answer, unknown_rules.map(|check| check.detail), now())
}

async fn of_older_scheduler(access: &Access, channel: Channel) -> Result<v1::GetTrialResponse> {
    let (mut inspect, mut shadow) =
        (InspectServiceClient::new(channel.clone()), ShadowServiceClient::new(channel));
    let call = async {
        unless(Code::FailedPrecondition, inspect.get_shadow_report(v1::GetShadowReportRequest {}).await)
    };
    let reviews = access.call(SCHEDULER, call).await?;
    let reviews = reviews
        .context("the scheduler is not in shadow: upgrade it, or install the chart with shadow=true")?;
    let call =
        async { unless(Code::Unimplemented, shadow.get_stacking(v1::GetStackingRequest::default()).await) };
    let mut answer = v1::GetTrialResponse::default();
    answer.trial = Some(v1::Trial::of_reviews(reviews, access.call(SCHEDULER, call).await?));
    answer.in_shadow = true;
    answer.unkept = "the scheduler is older than this command".into();
    Ok(answer)
}
