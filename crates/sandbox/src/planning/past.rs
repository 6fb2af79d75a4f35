//! An estate's history, as a snapshot or as what Prometheus would have scraped.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::Resource;
use plimsoll_plan::{Objects, Recorder, Snapshot, Timeline};

use super::estate::{Estate, HASHES};

/// Samples in OpenMetrics, without its last line.
pub struct Scrapes {
    /// Those of the pods.
    pub cadvisor: String,
    /// Those of the nodes.
    pub node_exporter: String,
}

/// A pod's use in some steps in a row.
struct Life<'a> {
    namespace: &'a str,
    name: String,
    node: &'a str,
    uses: &'a [(Time, Usage)],
}

impl Estate {
    /// Visits every pod that there has been, and returns what each node has used. Each Deployment has been rolled out
    /// once, and its new pods have happened to get the nodes of the old.
    fn replay(&self, timeline: &Timeline, mut visit: impl FnMut(Life)) -> Vec<Vec<(Time, Usage)>> {
        let times = || (0..timeline.steps()).map(|step| timeline.end_of(step));
        let mut nodes = vec![times().map(|time| (time, Self::SYSTEM)).collect::<Vec<_>>(); self.nodes.len()];
        for resident in &self.residents {
            let uses: Vec<_> = times().map(|time| (time, self.uses(resident, time))).collect();
            nodes[resident.node].iter_mut().zip(&uses).for_each(|((_, sum), (_, used))| sum.add(*used, 1.0));
            let earlier = resident.name.replace(HASHES[0], HASHES[1]);
            let rollout = if earlier == resident.name { 0 } else { uses.len() * (1 + resident.app % 9) / 10 };
            let (before, after) = uses.split_at(rollout);
            for (name, uses) in [(earlier, before), (resident.name.clone(), after)] {
                if !uses.is_empty() {
                    visit(Life {
                        namespace: resident.namespace,
                        name,
                        node: &self.nodes[resident.node],
                        uses,
                    });
                }
            }
        }
        nodes.iter_mut().flatten().for_each(|(_, used)| *used = used.min(Self::CAPACITY));
        nodes
    }

    /// What `plimsoll snapshot` would save of it.
    pub fn snapshot(&self, end: Time, length: Duration, step: Duration) -> Result<Snapshot> {
        let (mut objects, timeline) = (Objects::default(), Timeline::until(end, length, step));
        self.objects.iter().try_for_each(|object| objects.add(object))?;
        let mut recorder = Recorder::new(objects, timeline.clone());
        let nodes = self.replay(&timeline, |Life { namespace, name, node, uses }| {
            for resource in Resource::ALL {
                let figures = uses.iter().map(|(time, used)| (*time, resource.of(*used)));
                recorder.container([namespace, &name, "main"], Some(node), resource, figures);
            }
        });
        for (name, uses) in self.nodes.iter().zip(nodes) {
            for resource in Resource::ALL {
                recorder.node(
                    name,
                    resource,
                    uses.iter().map(|(time, used)| (*time, resource.of(used.of(Self::CAPACITY)))),
                );
            }
        }
        Ok(recorder.finish(end, Some("v1.34.3".into()))?)
    }

    /// A scrape at the end of each step. `labels` are added to every series, and end in a comma.
    pub fn scrapes(&self, timeline: &Timeline, labels: &str) -> Scrapes {
        let (mut cadvisor, mut node_exporter, seconds) =
            (String::new(), String::new(), timeline.step().as_secs_f64());
        let write = |text: &mut String,
                     name: &str,
                     own: &str,
                     uses: &[(Time, Usage)],
                     value: &mut dyn FnMut(Usage) -> f64| {
            for (time, used) in uses {
                let _ =
                    writeln!(text, "{name}{{{labels}{own}}} {:.3} {}", value(*used), time.millis() / 1000);
            }
        };
        let counter = |millicores: fn(Usage) -> f64| {
            let mut sum = 0.0;
            move |used| {
                sum += seconds * millicores(used) / 1000.0;
                sum
            }
        };
        let nodes = self.replay(timeline, |Life { namespace, name, node, uses }| {
            let own = format!(r#"namespace="{namespace}",pod="{name}",container="main",node="{node}""#);
            write(
                &mut cadvisor,
                "container_cpu_usage_seconds_total",
                &own,
                uses,
                &mut counter(|used| used.cpu),
            );
            write(&mut cadvisor, "container_memory_working_set_bytes", &own, uses, &mut |used| used.memory);
        });
        for (name, uses) in self.nodes.iter().zip(&nodes) {
            let (own, text) = (format!(r#"instance="{name}:9100""#), &mut node_exporter);
            let [user, idle] = ["user", "idle"].map(|mode| format!(r#"{own},cpu="0",mode="{mode}""#));
            write(text, "node_cpu_seconds_total", &user, uses, &mut counter(|used| used.cpu));
            write(
                text,
                "node_cpu_seconds_total",
                &idle,
                uses,
                &mut counter(|used| Self::CAPACITY.cpu - used.cpu),
            );
            write(text, "node_memory_MemTotal_bytes", &own, uses, &mut |_| Self::CAPACITY.memory);
            write(text, "node_memory_MemAvailable_bytes", &own, uses, &mut |used| {
                Self::CAPACITY.memory - used.memory
            });
        }
        Scrapes { cadvisor, node_exporter }
    }
}
