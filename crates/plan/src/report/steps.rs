//! The policy and the commands that would get a cluster to its plan.

use plimsoll_load::is_node_name;

use super::plan::Plan;
use super::spell::{agree, count};

pub(super) struct Step {
    pub(super) text: String,
    pub(super) code: String,
}

/// A snapshot may have been edited, and a name must not become a command.
fn words<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.filter(|name| is_node_name(name)).map(String::as_str).collect::<Vec<_>>().join(" ")
}

impl Plan {
    /// Empty if no outcome is advised.
    pub(super) fn steps(&self) -> Vec<Step> {
        let Some((best, is_sized)) = self.advised() else { return Vec::new() };
        let step = |text: &str, code: String| Step { text: text.into(), code };
        let upgrade = "helm upgrade plimsoll k8s/plimsoll -n plimsoll --reset-then-reuse-values";
        let namespaces = words(self.namespaces.iter().filter(|name| *name != "kube-system"));
        let besides = if self.has_own_policy {
            "Add this to your policy, in the chart's values as values.yaml."
        } else {
            "Save this as values.yaml."
        };
        let sizing = if is_sized { "\n  sizing: {mode: apply}" } else { "" };
        let labels = if is_sized { " plimsoll.dev/sizing=cpu-memory" } else { "" };
        let mut steps = vec![
            step(
                "Install Plimsoll in shadow, as docs/getting-started.md and docs/adopting.md describe. It then changes nothing. After a few days, compare its choices with kube-scheduler's.",
                "helm install plimsoll k8s/plimsoll -n plimsoll --set image=IMAGE --set shadow=true\nplimsoll shadow".into(),
            ),
            step(
                &format!(
                    "{besides} It lets Plimsoll place the pods of the namespaces that opt in, and move pods off hot nodes."
                ),
                format!(
                    "shadow: false\nwebhook: {{enabled: true}}\npolicy:\n  rebalancing: {{enabled: true}}{sizing}"
                ),
            ),
            step(
                "Apply it, and opt the namespaces in, a few at a time.",
                format!(
                    "{upgrade} -f values.yaml\nkubectl label namespace {namespaces} plimsoll.dev/scheduler=plimsoll{labels}"
                ),
            ),
        ];
        let spare: Vec<_> =
            self.today.node_names.iter().filter(|name| !best.node_names.contains(name)).collect();
        if !spare.is_empty() && !self.has_given_nodes {
            let when = if is_sized { "Requests come down over a week or two. Then" } else { "Then" };
            steps.push(step(
                &format!("{when} drain {}{}. If a node autoscaler is to do that, add these lines to the policy instead: strategy: pack, consolidation: {{mode: apply}} and placeholders: {{mode: apply}}.", count(spare.len(), "node"), agree(spare.len(), " and remove it", ", one at a time, and remove them")),
                format!("kubectl drain --ignore-daemonsets --delete-emptydir-data {}", words(spare.into_iter())),
            ));
        }
        steps.push(step("This is the way back, at any time.", "plimsoll release".into()));
        steps
    }
}
