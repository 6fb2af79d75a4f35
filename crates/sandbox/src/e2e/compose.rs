//! Runs the compose file as it is, with its images overridden. Grafana has no stand-in, and is not started.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_tools::Tool;

use super::images::{self, Cleanup, Image, tag};
use super::output;
use crate::chart::repository;
use crate::jaeger::find_trace;
use crate::servers::count_series;
use crate::{Objects, Sandbox, Service, free_port, sample, until, until_within};

/// A project that is taken down when it is dropped.
struct Project(Vec<(&'static str, String)>);

impl Project {
    fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = Tool::COMPOSE.command()?;
        command.args(["--project-name", "plimsoll-e2e", "--file"]).arg(repository("compose/compose.yaml"));
        output(command.envs(self.0.clone()).args(args))
    }

    fn is_healthy(&self) -> Result<()> {
        let format = "--format={{.Name}} {{.State.Status}} {{.State.ExitCode}} {{with .State.Health}}{{.Status}}{{end}}";
        let states = output(
            Command::new("docker")
                .args(["inspect", format])
                .args(self.run(&["ps", "--all", "--quiet"])?.lines()),
        )?;
        let is_well = |line: &str| {
            [" running 0", " running 0 healthy", "init-1 exited 0"]
                .iter()
                .any(|it| line.trim_end().ends_with(it))
        };
        ensure!(states.lines().all(is_well), "{states}");
        Ok(())
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if let Err(error) = self.run(&["down", "--volumes", "--timeout", "3"]) {
            eprintln!("{error:#}");
        }
    }
}

fn stand_ins() -> Result<Vec<(&'static str, String)>> {
    images::build(&["plimsoll", "playground"])?;
    let single = |tool: Tool| Image::new()?.tool(tool)?.import(tool.name(), &[tool.name()]);
    let etcd =
        Image::new()?.tool(Tool::ETCD)?.program("etcdctl", &Tool::ETCD.path()?.with_file_name("etcdctl"))?;
    let jaeger =
        Image::new()?.tool(Tool::JAEGER)?.program("playground", &Service::binary("plimsoll-playground")?)?;
    Ok(vec![
        ("PLIMSOLL_IMAGE", tag("plimsoll")),
        ("PLAYGROUND_IMAGE", tag("playground")),
        ("ETCD_IMAGE", etcd.import("etcd", &[])?),
        ("APISERVER_IMAGE", single(Tool::KUBE_APISERVER)?),
        ("CONTROLLER_MANAGER_IMAGE", single(Tool::KUBE_CONTROLLER_MANAGER)?),
        ("NATS_IMAGE", single(Tool::NATS_SERVER)?),
        ("NODE_EXPORTER_IMAGE", single(Tool::NODE_EXPORTER)?),
        ("PROMETHEUS_IMAGE", single(Tool::PROMETHEUS)?),
        (
            "JAEGER_IMAGE",
            jaeger.import(
                "jaeger",
                &["sh", "-c", "playground bridge --listen-on=0.0.0.0 & exec jaeger-all-in-one"],
            )?,
        ),
    ])
}

/// Brings it up, checks the outcome from the host, and takes it down.
pub async fn run() -> Result<()> {
    let (sandbox, _images) = (Sandbox::new()?, Cleanup);
    println!("Building stand-in images");
    let mut variables = stand_ins()?;
    let [api, scheduler, prometheus, jaeger] =
        [free_port()?, free_port()?, free_port()?, free_port()?].map(|port| port.to_string());
    let [prometheus_url, jaeger_url] = [&prometheus, &jaeger].map(|port| format!("http://127.0.0.1:{port}"));
    variables.extend([
        ("API_PORT", api),
        ("SCHEDULER_PORT", scheduler),
        ("PROMETHEUS_PORT", prometheus),
        ("JAEGER_PORT", jaeger),
    ]);
    variables.push(("OUT_DIR", sandbox.folder().display().to_string()));

    let project = Project(variables);
    let services = project.run(&["config", "--services"])?;
    let services: Vec<_> = services.lines().filter(|service| *service != "grafana").collect();
    println!("Starting {}", services.join(", "));
    let check = async {
        project.run(&[&["up", "--detach", "--no-build"], &services[..]].concat())?;
        until_within(Duration::from_mins(2), async || project.is_healthy()).await?;
        let placed =
            sample::outcome(&Objects::at(&sandbox.folder().join("kubeconfig").display().to_string()).await?)
                .await?;
        let pod = placed.keys().next().context("no pod")?;
        until(async || find_trace(&jaeger_url, &format!("?service=plimsoll-scheduler&tag=pod:{pod}")).await)
            .await?;
        until(async || {
            (count_series(&prometheus_url, r#"plimsoll_node_load{signal="cpu"}"#).await? == 5)
                .then_some(())
                .context("Prometheus lacks a node's load")
        })
        .await?;
        println!(
            "All are healthy. {} pods have followed the load, and Jaeger and Prometheus show it.",
            placed.len()
        );
        anyhow::Ok(())
    };
    check.await.inspect_err(|_| {
        eprintln!("{}", project.run(&["logs", "--no-color", "--tail=8"]).unwrap_or_default())
    })
}
