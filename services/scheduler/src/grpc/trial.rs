//! `TrialService`, and `ShadowService`, which tells a part of the same.

use plimsoll_protos::v1;
use plimsoll_protos::v1::shadow_service_server::ShadowService;
use plimsoll_protos::v1::trial_service_server::TrialService;
use tonic::{Request, Response, Result, Status};

use super::Inspector;

#[tonic::async_trait]
impl TrialService for Inspector {
    async fn get_trial(&self, _: Request<v1::GetTrialRequest>) -> Result<Response<v1::GetTrialResponse>> {
        let absent = || Status::failed_precondition("the scheduler is in kube-scheduler's place");
        Ok(Response::new(self.trial.as_ref().ok_or_else(absent)?.report().await))
    }
}

#[tonic::async_trait]
impl ShadowService for Inspector {
    async fn get_stacking(
        &self,
        _: Request<v1::GetStackingRequest>,
    ) -> Result<Response<v1::GetStackingResponse>> {
        Ok(Response::new(self.trial_in_shadow().await?.stacking.unwrap_or_default()))
    }
}
