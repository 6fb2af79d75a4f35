//! The bounds of every listener.

use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use http::StatusCode;
use tower::layer::util::{Identity, Stack};
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::load_shed::LoadShedLayer;
use tower::load_shed::error::Overloaded;
use tower::timeout::TimeoutLayer;
use tower::timeout::error::Elapsed;
use tower::{BoxError, ServiceBuilder};

/// How long a call may take to start its answer. A stream may then go on.
const DEADLINE: Duration = Duration::from_secs(10);
/// How many calls a listener works on at once. More are refused.
pub(crate) const CONCURRENCY: usize = 256;

type Limits = Stack<TimeoutLayer, Stack<GlobalConcurrencyLimitLayer, Stack<LoadShedLayer, Identity>>>;

pub(crate) fn limits() -> ServiceBuilder<Limits> {
    ServiceBuilder::new().load_shed().layer(GlobalConcurrencyLimitLayer::new(CONCURRENCY)).timeout(DEADLINE)
}

pub(crate) fn refusal(error: BoxError) -> tonic::Status {
    if error.is::<Overloaded>() {
        tonic::Status::resource_exhausted(format!("more than {CONCURRENCY} calls are under way"))
    } else if error.is::<Elapsed>() {
        tonic::Status::deadline_exceeded(format!("no answer within {DEADLINE:?}"))
    } else {
        tonic::Status::from_error(error)
    }
}

pub(crate) fn limited(router: axum::Router) -> axum::Router {
    let refuse = async |error| (StatusCode::SERVICE_UNAVAILABLE, refusal(error).message().to_owned());
    router.layer(ServiceBuilder::new().layer(HandleErrorLayer::new(refuse)).layer(limits()))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tonic::Code;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_that_hang_are_ended_and_excess_calls_are_refused() {
        let service = limits().service_fn(|()| pending::<Result<(), BoxError>>());
        let answers = join_all((0..CONCURRENCY + 3).map(|_| service.clone().oneshot(()))).await;
        let codes: Vec<_> = answers.into_iter().map(|answer| refusal(answer.unwrap_err()).code()).collect();
        let count = |code| codes.iter().filter(|it| **it == code).count();
        assert_eq!((count(Code::DeadlineExceeded), count(Code::ResourceExhausted)), (CONCURRENCY, 3));
    }
}
