//! The scheduler's gRPC services.

mod explain;
mod explanation;
mod inspect;
mod inspector;
mod listing;
mod nodes;
mod residents;
mod trial;

use std::sync::Arc;

pub(crate) use inspector::{Inspector, Question, View};
use plimsoll_protos::v1::decision_service_server::DecisionServiceServer;
use plimsoll_protos::v1::explain_service_server::ExplainServiceServer;
use plimsoll_protos::v1::forecast_service_server::ForecastServiceServer;
use plimsoll_protos::v1::gap_service_server::GapServiceServer;
use plimsoll_protos::v1::inspect_service_server::InspectServiceServer;
use plimsoll_protos::v1::move_service_server::MoveServiceServer;
use plimsoll_protos::v1::node_service_server::NodeServiceServer;
use plimsoll_protos::v1::shadow_service_server::ShadowServiceServer;
use plimsoll_protos::v1::trial_service_server::TrialServiceServer;
use plimsoll_runtime::settings::MAX_REQUEST_BYTES;
use tonic::service::Routes;

use crate::recorders::Moves;

/// A manifest's pod or the names of all nodes, with room for the rest of the request.
const LARGE_REQUEST_BYTES: usize = (1 << 20) + 1024;

pub(crate) fn routes(inspector: Inspector, moves: Arc<Moves>) -> Routes {
    let (small, large) = (MAX_REQUEST_BYTES, LARGE_REQUEST_BYTES);
    Routes::new(DecisionServiceServer::from_arc(inspector.decisions.clone()).max_decoding_message_size(small))
        .add_service(MoveServiceServer::from_arc(moves).max_decoding_message_size(small))
        .add_service(ForecastServiceServer::new(inspector.clone()).max_decoding_message_size(small))
        .add_service(GapServiceServer::new(inspector.clone()).max_decoding_message_size(small))
        .add_service(ShadowServiceServer::new(inspector.clone()).max_decoding_message_size(small))
        .add_service(TrialServiceServer::new(inspector.clone()).max_decoding_message_size(small))
        .add_service(NodeServiceServer::new(inspector.clone()).max_decoding_message_size(large))
        .add_service(ExplainServiceServer::new(inspector.clone()).max_decoding_message_size(large))
        .add_service(InspectServiceServer::new(inspector).max_decoding_message_size(large))
}
