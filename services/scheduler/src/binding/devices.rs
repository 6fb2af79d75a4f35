//! What the answers about a pod's ResourceClaims mean.

use plimsoll_engine::ClaimRelease;
use plimsoll_engine::model::{Key, Name};

use super::WriteError;
use super::pending::{Pending, Phase, Progress};
use super::step::Step;

/// How often the writes are sent while no answer says whether they have taken effect.
const MAX_TRIES: u8 = 5;

impl<R> Step<'_, R> {
    /// Returns whether the call is to be made again after a pause.
    pub(super) fn take_reservation(
        &mut self,
        key: &Key,
        version: Name,
        result: Result<Option<Name>, WriteError>,
    ) -> bool {
        let Some(Pending { phase: Phase::Assumed(_, progress), superseded, .. }) =
            self.pods.by_key.get_mut(key)
        else {
            return false;
        };
        let Progress::Reserving { volumes, tries, .. } = progress else { return false };
        match result {
            Ok(pod_version) => {
                if pod_version.is_some_and(|new| new != version) {
                    *superseded = Some(version);
                }
                *progress = Progress::with_volumes(std::mem::take(volumes));
            }
            Err(error) if error.code() == Some(429) => {}
            Err(error) if !error.is_definite() && *tries + 1 < MAX_TRIES => {
                *tries += 1;
                return true;
            }
            Err(error) => self.release(key, format!("reserving devices failed: {error}")),
        }
        false
    }

    /// Likewise. After a refusal it is left to the pod's next attempt, which finds the claims as they are.
    pub(super) fn take_release(
        &mut self,
        key: &Key,
        released: &[ClaimRelease],
        result: Result<(), WriteError>,
    ) -> bool {
        // The Lease can lapse and be renewed between two looks at it, and then no change of leader is seen.
        let may_pass = result.is_err_and(|error| {
            !error.is_definite()
                || matches!(error, WriteError::NotLeader | WriteError::Refused { code: 429, .. })
        });
        if let Some(pending) = self.pods.by_key.get_mut(key).filter(|_| !may_pass) {
            pending.releases.retain(|release| !released.contains(release));
        }
        may_pass
    }
}
