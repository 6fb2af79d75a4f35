//! Keeps the policy in step with its file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_load::Policy;
use tokio::sync::watch;

use crate::metrics::{Counter, Gauge, register};
use crate::settings::{PolicyFile, read_small};
use crate::{Check, Service, ticker};

/// Reading the file by its path, rather than waiting for events, also follows a ConfigMap's swap of links.
const POLL: Duration = Duration::from_millis(500);

impl PolicyFile {
    /// The policy in the file, and each later one that is valid. With no file it is the default.
    pub fn follow(&self, service: &mut Service) -> Result<watch::Receiver<Policy>> {
        let policy = match &self.policy {
            Some(path) => Follower::start(path.clone(), service)?,
            None => watch::channel(Policy::default()).1,
        };
        Ok(service.policy.insert(policy).clone())
    }
}
struct Follower {
    path: PathBuf,
    check: Check,
    invalid: Gauge,
    reloads: Counter,
}

impl Follower {
    fn start(path: PathBuf, service: &mut Service) -> Result<watch::Receiver<Policy>> {
        let follower = Self {
            check: service.status.optional("policy"),
            invalid: register(
                &mut service.registry,
                "plimsoll_policy_invalid",
                "1 while the policy file is refused, and an earlier policy is in force",
            ),
            reloads: register(
                &mut service.registry,
                "plimsoll_policy_reloads",
                "Changes of the policy in force",
            ),
            path,
        };
        let (sender, receiver) = watch::channel(follower.parse(&read_small(&follower.path)?)?);
        service.tasks.spawn("policy", follower.run(sender));
        Ok(receiver)
    }

    fn parse(&self, bytes: &[u8]) -> Result<Policy> {
        Policy::parse(bytes).with_context(|| format!("policy {}", self.path.display()))
    }

    async fn run(self, policy: watch::Sender<Policy>) {
        let (mut ticker, mut last, mut judged) = (ticker(POLL), None, None);
        loop {
            ticker.tick().await;
            let content = Some(read_small(&self.path).map_err(|error| format!("{error:#}")));
            // A file that is being written may be empty for a moment, and that would be a valid policy.
            if std::mem::replace(&mut last, content) != last || judged == last {
                continue;
            }
            judged.clone_from(&last);
            let Some(content) = &last else { continue };
            let parsed =
                content.clone().and_then(|bytes| self.parse(&bytes).map_err(|error| format!("{error:#}")));
            self.invalid.set(parsed.is_err().into());
            match parsed {
                Ok(new) => {
                    if policy.send_if_modified(|old| !acts_alike(&std::mem::replace(old, new), old)) {
                        self.reloads.inc();
                        tracing::info!(file = %self.path.display(), "the policy has been reloaded");
                    }
                    self.check.pass("the file is in force");
                }
                Err(error) => self.check.fail(format!("the earlier policy stays in force: {error}")),
            }
        }
    }
}

/// Naming the default strategy changes nothing, unless the scheduler's profile has another.
fn acts_alike(old: &Policy, new: &Policy) -> bool {
    let mut pools = old.pools.iter().zip(&new.pools);
    old == new
        && old.stated_strategy() == new.stated_strategy()
        && pools.all(|(old, new)| acts_alike(&old.policy, &new.policy))
}
