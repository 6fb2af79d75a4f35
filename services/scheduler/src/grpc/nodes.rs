//! The services that tell of nodes.

use futures::stream::{self, BoxStream, Stream, StreamExt};
use plimsoll_engine::NodeSummary;
use plimsoll_engine::model::{Name, ZONE};
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::ComingHour;
use plimsoll_load::{Policy, Window};
use plimsoll_protos::v1::forecast_service_server::ForecastService;
use plimsoll_protos::v1::gap_service_server::GapService;
use plimsoll_protos::v1::node_service_server::NodeService;
use plimsoll_protos::{timestamp, v1};
use tonic::{Request, Response, Result, Status};

use super::{Inspector, View, residents};
use crate::recorders::record;

const PAGE: usize = 500;

pub(super) type Pages<T> = BoxStream<'static, Result<T>>;

pub(super) fn pages<T>(nodes: impl Iterator<Item = T>) -> impl Stream<Item = Vec<T>> {
    stream::iter(nodes).chunks(PAGE)
}

#[tonic::async_trait]
impl NodeService for Inspector {
    type ListNodeFactsStream = Pages<v1::ListNodeFactsResponse>;

    async fn list_node_facts(
        &self,
        _: Request<v1::ListNodeFactsRequest>,
    ) -> Result<Response<Self::ListNodeFactsStream>> {
        let policy = self.ask(|view| view.engine.policy().clone()).await?;
        let nodes = self.nodes().await?.into_iter().map(move |node| facts(&node, &policy));
        let pages = pages(nodes).map(|nodes| {
            let mut page = v1::ListNodeFactsResponse::default();
            page.nodes = nodes;
            Ok(page)
        });
        Ok(Response::new(pages.boxed()))
    }

    async fn get_node(&self, request: Request<v1::GetNodeRequest>) -> Result<Response<v1::GetNodeResponse>> {
        let name = request.into_inner().node;
        let read = move |View { engine, now, .. }: View| {
            engine.advance(now);
            let (node, policy) = (engine.node_summary(&name)?, engine.policy());
            let mut response = v1::GetNodeResponse::default();
            response.facts = Some(facts(&node, policy));
            response.limits = limits(policy.for_node(|key| node.object.labels.get(key).map(Name::as_str)));
            response.coming_day = engine.coming_day(&name).iter().map(coming_hour).collect();
            response.rebalancing = match (policy.rebalancing.enabled, policy.rebalancing.dry_run) {
                (false, _) => "off",
                (true, true) => "dryRun",
                (true, false) => "on",
            }
            .into();
            let stuck = engine.incurable().find(|(node, ..)| **node == name);
            response.obstacle = stuck.map(|(.., obstacle)| obstacle.to_string()).unwrap_or_default();
            Some(response)
        };
        self.ask(read).await?.map(Response::new).ok_or_else(|| Status::not_found("there is no such node"))
    }

    async fn list_residents(
        &self,
        request: Request<v1::ListResidentsRequest>,
    ) -> Result<Response<v1::ListResidentsResponse>> {
        residents::list(self, request.into_inner()).await.map(Response::new)
    }
}

#[tonic::async_trait]
impl GapService for Inspector {
    async fn list_gaps(
        &self,
        request: Request<v1::ListGapsRequest>,
    ) -> Result<Response<v1::ListGapsResponse>> {
        let nodes = self.nodes().await?;
        let gaps =
            nodes.iter().flat_map(|node| node.gaps.iter().map(|signal| (node.name.as_str(), *signal, "")));
        Ok(Response::new(request.into_inner().answer(gaps)))
    }
}

#[tonic::async_trait]
impl ForecastService for Inspector {
    type ListNodeForecastsStream = Pages<v1::ListNodeForecastsResponse>;

    async fn list_node_forecasts(
        &self,
        _: Request<v1::ListNodeForecastsRequest>,
    ) -> Result<Response<Self::ListNodeForecastsStream>> {
        let pages = pages(self.nodes().await?.into_iter().filter_map(|node| forecast(&node))).map(|nodes| {
            let mut page = v1::ListNodeForecastsResponse::default();
            page.nodes = nodes;
            Ok(page)
        });
        Ok(Response::new(pages.boxed()))
    }
}

pub(super) fn state(node: &NodeSummary) -> v1::NodeState {
    let excess = node.excess.zip(node.load.as_ref());
    v1::NodeState {
        name: node.name.to_string(),
        load: node.load.as_ref().map(|load| v1::NodeLoad::new(&node.name, load, 0)),
        load_data: record::load_data(node.data).into(),
        requested: Some(shares(node.requested)),
        arriving_pods: node.arriving_pods,
        arriving: Some(shares(node.arriving)),
        excess: excess.map(|(excess, load)| record::excess(&node.name, &excess, load.sampled_at)),
    }
}

fn facts(node: &NodeSummary, policy: &Policy) -> v1::NodeFacts {
    let mut facts = v1::NodeFacts::default();
    facts.state = Some(state(node));
    facts.pool = node.object.pool(policy);
    facts.zone = node.object.labels.get(ZONE).map(Name::to_string).unwrap_or_default();
    facts.capacity = Some(node.capacity.into());
    facts.pods = node.pods as u32;
    facts.used = Some(record::used(node.used));
    facts.forecast = forecast(node);
    facts.over_since = node.over_since.map(timestamp);
    facts.cordoned = node.object.unschedulable;
    facts.gpus = node.gpus.map(|own| {
        let mut gpus = v1::NodeGpus::default();
        (gpus.offered, gpus.held, gpus.busy, gpus.memory) = (own.offered, own.held, own.busy, own.memory);
        gpus
    });
    facts
}

fn forecast(node: &NodeSummary) -> Option<v1::NodeForecast> {
    Some(v1::NodeForecast::new(&node.name, node.forecast?))
}

fn limits(policy: &Policy) -> Vec<v1::Limit> {
    let of_signals = policy.signals.iter().flat_map(|(signal, own)| {
        [Window::Now, Window::Average, Window::Peak].into_iter().filter_map(move |window| {
            let mut limit = v1::Limit::default();
            limit.value = own.limits.get(window)?.get();
            limit.set_signal(signal.into());
            limit.window = window.to_string();
            Some(limit)
        })
    });
    of_signals.collect()
}

fn coming_hour(hour: &ComingHour) -> v1::ComingHour {
    let mut message = v1::ComingHour::default();
    message.at = Some(timestamp(hour.at));
    message.mean = Some(shares(hour.mean));
    message.high = Some(shares(hour.high));
    message
}

fn shares(Usage { cpu, memory }: Usage) -> v1::Shares {
    v1::Shares { cpu, memory }
}
