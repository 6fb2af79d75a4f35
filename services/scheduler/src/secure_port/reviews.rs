//! Questions to the API server about a caller, with their answers kept for a while.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Client;
use lru::LruCache;
use parking_lot::Mutex;
use plimsoll_runtime::kubernetes::{self, CallError};
use tokio::sync::Semaphore;
use tokio::time::Instant;

const ANSWERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// The answer to a longer question is not kept.
const MAX_QUESTION_BYTES: usize = 8 << 10;
/// Fewer than half of the calls that the port works on, so that probes pass while the API server hangs.
const CONCURRENCY: usize = 100;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReviewError {
    #[error("too many callers are being checked")]
    Busy,
    #[error(transparent)]
    Failed(#[from] CallError),
}

pub(super) struct Reviews<A> {
    /// Each with its expiry.
    answers: Mutex<LruCache<String, (A, Instant)>>,
    slots: Semaphore,
}

impl<A: Clone> Reviews<A> {
    pub(super) fn new() -> Self {
        Self { answers: Mutex::new(LruCache::new(ANSWERS)), slots: Semaphore::new(CONCURRENCY) }
    }

    /// `ask` gives an answer and how long it holds. A failure is not kept.
    pub(super) async fn answer(
        &self,
        question: &str,
        ask: impl Future<Output = Result<(A, Duration), CallError>>,
    ) -> Result<A, ReviewError> {
        let known = self.answers.lock().get(question).cloned();
        if let Some((answer, _)) = known.filter(|(_, expiry)| Instant::now() < *expiry) {
            return Ok(answer);
        }
        let _slot = self.slots.try_acquire().map_err(|_| ReviewError::Busy)?;
        let (answer, ttl) = ask.await?;
        if question.len() <= MAX_QUESTION_BYTES {
            self.answers.lock().put(question.into(), (answer.clone(), Instant::now() + ttl));
        }
        Ok(answer)
    }
}

/// The client of the kubeconfig that `flag` names, or else that of the pod's service account, if there is one.
pub(super) async fn client(flag: &str, kubeconfig: Option<&Path>) -> Result<Option<Client>> {
    let Some(path) = kubeconfig else {
        return kubernetes::in_cluster_config().ok().map(kubernetes::client).transpose();
    };
    let client = kubernetes::read_config(path, None).await.and_then(kubernetes::client);
    client.map(Some).with_context(|| format!("{flag} {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    const TTL: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_kept_for_its_time_unless_it_is_crowded_out_and_a_failure_is_not() {
        let reviews = Reviews::new();
        let ask =
            async |question: &str, answer| reviews.answer(question, ready(Ok((answer, TTL)))).await.unwrap();
        assert!(reviews.answer("a", ready(Err(CallError::Unanswered("down".into())))).await.is_err());
        assert_eq!([ask("a", 1).await, ask("a", 2).await], [1, 1]);
        tokio::time::advance(TTL).await;
        assert_eq!(ask("a", 3).await, 3);
        for other in 0..ANSWERS.get() {
            ask(&other.to_string(), 0).await;
        }
        assert_eq!(ask("a", 4).await, 4);
    }

    #[tokio::test]
    async fn only_so_many_questions_wait_for_the_api_server() {
        let reviews = Reviews::<()>::new();
        let mut waiting: Vec<_> =
            (0..=CONCURRENCY).map(|_| Box::pin(reviews.answer("a", pending()))).collect();
        let ended: Vec<_> = waiting.iter_mut().filter_map(FutureExt::now_or_never).collect();
        assert!(matches!(ended[..], [Err(ReviewError::Busy)]));
    }
}
