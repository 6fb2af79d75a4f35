//! In shadow, beside kube-scheduler.

use anyhow::{Result, ensure};
use plimsoll_sandbox::devices::{from_template, slice};
use plimsoll_sandbox::objects::pod;
use plimsoll_sandbox::{User, until};

use super::{Site, gang};
use crate::support::lone_scheduler;
use crate::support::static_pod::by_default;

#[tokio::test]
async fn a_shadow_agrees_on_a_claim_and_would_not_have_bound_part_of_a_gang() -> Result<()> {
    let site = Site::start(2).await?;
    site.create(&slice("n1", 1)).await?;
    let shadow = lone_scheduler(&site, &["--shadow"]).await?;
    let _peer = site.kube_scheduler(User::Admin, &[])?;
    site.place(&by_default(from_template(pod("claims", "0"), "one"))).await?;
    site.create_all(gang("job", 3, |index, member| if index == 0 { by_default(member) } else { member }))
        .await?;
    site.comes_to_run("job", 1).await?;
    until(async || {
        let [claims, member] = [shadow.decision("claims").await?, shadow.decision("job-0").await?];
        ensure!(claims.node == "n1", "{claims:?}");
        ensure!(
            member.node.is_empty() && member.message.to_lowercase().contains("gang default/job"),
            "{member:?}"
        );
        Ok(())
    })
    .await
}
