//! Serves nodes' last 24 hours. They are seldom asked for, so they are read from the checkpoints and not cached.

use plimsoll_load::is_node_name;
use plimsoll_protos::v1;
use plimsoll_protos::v1::past_day_service_server::PastDayService;
use plimsoll_runtime::bus::{Bus, CHECKPOINTS};
use prost::Message;
use tonic::{Request, Response, Result, Status};

pub(crate) struct PastDays(pub(crate) Bus);

#[tonic::async_trait]
impl PastDayService for PastDays {
    async fn get_past_day(
        &self,
        request: Request<v1::GetPastDayRequest>,
    ) -> Result<Response<v1::GetPastDayResponse>> {
        let node = request.into_inner().node;
        if !is_node_name(&node) {
            return Err(Status::invalid_argument("expected a Node's name"));
        }
        let stored = self.0.last(CHECKPOINTS, &CHECKPOINTS.sharded_subject(&node)).await;
        let stored = stored.map_err(|error| Status::unavailable(format!("cannot read NATS: {error:#}")))?;
        let mut response = v1::GetPastDayResponse::default();
        response.day = stored.and_then(|payload| v1::PastDay::decode(payload).ok());
        Ok(Response::new(response))
    }
}
