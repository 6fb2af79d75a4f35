//! The tasks that a service cannot do without. If one ends, the service fails rather than limps on.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

/// The means to start such tasks.
#[derive(Clone, Debug)]
pub struct Tasks {
    shutdown: CancellationToken,
    failure: Arc<OnceLock<String>>,
}

impl Tasks {
    pub(crate) fn new(shutdown: CancellationToken) -> Self {
        Self { shutdown, failure: Arc::default() }
    }

    /// Starts a task that must run for as long as the service does.
    pub fn spawn(&self, name: &str, task: impl Future<Output = ()> + Send + 'static) {
        let (tasks, name, task) = (self.clone(), name.to_owned(), tokio::spawn(task));
        tokio::spawn(async move {
            match task.await {
                Ok(()) => tasks.fail(format!("the task {name} has ended")),
                Err(error) => tasks.fail(format!("the task {name} has failed: {error}")),
            }
        });
    }

    /// Makes a panic anywhere in the process fail the service, also in tasks that come and go.
    pub(crate) fn fail_on_panic(&self) {
        let (tasks, print) = (self.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            tasks.fail(format!("a task has {panic}"));
        }));
    }

    /// Stops the service in good order, so that it hands back its Lease.
    fn fail(&self, cause: String) {
        if !self.shutdown.is_cancelled() {
            self.failure.get_or_init(|| cause);
            self.shutdown.cancel();
        }
    }

    /// Why the service was stopped, unless it was told to.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }
}
