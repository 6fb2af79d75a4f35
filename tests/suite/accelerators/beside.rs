//! In shadow, beside kube-scheduler.

use anyhow::{Result, ensure};
use plimsoll_protos::v1::Decision;
use plimsoll_sandbox::devices::{claim, claiming, request, slice};
use plimsoll_sandbox::objects::pod;
use plimsoll_sandbox::{Process, Service, User, until};

use super::{PLUGINS, Site, gang};
use crate::support::static_pod::by_default;
use crate::support::{ensure_holds, lone_scheduler};

/// The shadow reviews each pod once, so it must know all else before kube-scheduler binds any.
async fn shadow_then_peer(site: &Site) -> Result<(Service, Process)> {
    let shadow = lone_scheduler(site, &["--shadow"]).await?;
    shadow.reports(&format!("podgroups.{PLUGINS}"), true, "listed").await?;
    until(async || site.cli(&shadow).text("top").await).await?;
    Ok((shadow, site.kube_scheduler(User::Admin, &[])?))
}

/// Waits until so many of these pods have been reviewed.
async fn reviews(shadow: &Service, pods: &[&str], count: usize) -> Result<Vec<Decision>> {
    until(async || {
        let mut reviews = Vec::new();
        for pod in pods {
            reviews.extend(shadow.decision(pod).await);
        }
        ensure!(reviews.len() == count, "{reviews:?}");
        Ok(reviews)
    })
    .await
}

#[tokio::test]
async fn a_shadow_agrees_on_a_claim_and_would_not_have_bound_part_of_a_gang() -> Result<()> {
    let site = Site::start(2).await?;
    site.create_all([slice("n1", 1), claim("gpu", [request(1)])]).await?;
    site.create(&by_default(claiming(pod("claims", "0"), &["gpu"]))).await?;
    site.create_all(gang("job", 3, |_, member| by_default(member))).await?;
    let (shadow, _peer) = shadow_then_peer(&site).await?;
    assert_eq!(reviews(&shadow, &["claims"], 1).await?[0].node, "n1");
    for member in reviews(&shadow, &["job-0", "job-1", "job-2"], 2).await? {
        assert_eq!(member.node, "");
        ensure_holds(&member.message, "Gang default/job needs room for")?;
    }
    Ok(())
}

#[tokio::test]
async fn a_shadow_would_have_bound_a_gang_that_takes_every_device() -> Result<()> {
    let (site, names) = (Site::start(2).await?, ["job-0", "job-1"]);
    site.create_all([slice("n0", 1), slice("n1", 1)]).await?;
    site.create_all(names.map(|name| claim(name, [request(1)]))).await?;
    site.create_all(gang("job", 2, |index, member| by_default(claiming(member, &[names[index]])))).await?;
    let (shadow, _peer) = shadow_then_peer(&site).await?;
    for member in reviews(&shadow, &names, 2).await? {
        assert_ne!(member.node, "", "{}", member.message);
    }
    Ok(())
}
