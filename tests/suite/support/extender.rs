//! An extender with all four verbs, which does what the annotations of each pod ask of it.
//!
//! The annotation of a verb's name says how to answer that verb. Without one, the node `a` is rejected, `c` gets the
//! best score, victims are taken only from `b`, and the pod is bound.

#![expect(clippy::unwrap_used, reason = "a question of the wrong form fails its call, and so the test")]

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use parking_lot::Mutex;
use plimsoll_sandbox::objects::named;
use plimsoll_sandbox::{Cluster, Objects, User};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Extender {
    pub(crate) port: u16,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

struct Shared {
    cluster: Objects,
    /// Each verb that it was called with, and the question.
    heard: Mutex<Vec<(String, Value)>>,
}

impl Extender {
    pub(crate) async fn start(cluster: &Cluster) -> Result<Self> {
        let cluster = Objects::at(&cluster.kubeconfig(User::Admin)).await?;
        let shared = Arc::new(Shared { cluster, heard: Mutex::default() });
        let router = axum::Router::new().route("/api/{verb}", post(answer)).with_state(shared.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let server =
            AbortOnDropHandle::new(tokio::spawn(async { drop(axum::serve(listener, router).await) }));
        Ok(Self { port, shared, _server: server })
    }

    /// Its entry in a configuration file.
    pub(crate) fn entry(&self) -> Value {
        json!({
            "urlPrefix": format!("http://127.0.0.1:{}/api/", self.port), "httpTimeout": "2s", "weight": 5,
            "filterVerb": "filter", "prioritizeVerb": "prioritize", "preemptVerb": "preempt", "bindVerb": "bind",
        })
    }

    /// The first question with this verb about the pod.
    pub(crate) fn heard(&self, verb: &str, pod: &str) -> Option<Value> {
        let heard = self.shared.heard.lock();
        let is_about =
            |question: &Value| question["Pod"]["metadata"]["name"] == pod || question["PodName"] == pod;
        heard
            .iter()
            .find(|(its, question)| its == verb && is_about(question))
            .map(|(_, question)| question.clone())
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    Path(verb): Path<String>,
    body: String,
) -> (StatusCode, String) {
    let question: Value = body.parse().unwrap();
    shared.heard.lock().push((verb.clone(), question.clone()));
    let pod = match question["PodName"].as_str() {
        Some(name) => shared.cluster.get(&named("v1", "Pod", name)).await.unwrap_or_default(),
        None => question["Pod"].clone(),
    };
    let wish = pod["metadata"]["annotations"][&verb].as_str().unwrap_or_default();
    let answer = match (verb.as_str(), wish) {
        (_, "500") => return (StatusCode::INTERNAL_SERVER_ERROR, "{}".into()),
        (_, "garbage") => return (StatusCode::OK, "<html>".into()),
        (_, "hang") => std::future::pending().await,
        (_, "error") => json!({"error": "out of licences"}),
        ("filter", _) => filter(&question, wish),
        ("prioritize", _) => {
            json!([{"host": "c", "score": 10}, {"Host": "b", "Score": 1}, {"Host": "gone", "Score": 10}])
        }
        ("preempt", _) => preempt(&question, wish),
        _ => bind(&shared.cluster, &question).await,
    };
    (StatusCode::OK, answer.to_string())
}

fn filter(question: &Value, wish: &str) -> Value {
    let passes = |name: &Value| wish != "none" && name != "a";
    let mut answer = json!({"FailedNodes": {}, "failedAndUnresolvableNodes": {}});
    let name = |node: &Value| node.get("metadata").map_or(node, |metadata| &metadata["name"]).clone();
    let nodes = question["NodeNames"].as_array().or(question["Nodes"]["items"].as_array()).unwrap();
    for node in nodes.iter().map(name).filter(|name| !passes(name)) {
        let (list, reason) =
            if node == "a" { ("failedAndUnresolvableNodes", "no licence") } else { ("FailedNodes", "busy") };
        answer[list][node.as_str().unwrap()] = reason.into();
    }
    let passed: Value = nodes.iter().filter(|node| passes(&name(node))).cloned().collect();
    match wish {
        "stranger" => answer["NodeNames"] = json!(["stranger"]),
        _ if question["NodeNames"].is_array() => answer["nodenames"] = passed,
        _ => answer["Nodes"] = json!({"items": passed}),
    }
    answer
}

fn preempt(question: &Value, wish: &str) -> Value {
    let plans =
        question["NodeNameToMetaVictims"].as_object().or(question["NodeNameToVictims"].as_object()).unwrap();
    let uid = |pod: &Value| json!({"UID": pod.get("UID").unwrap_or(&pod["metadata"]["uid"])});
    let plan = |(node, victims): (&String, &Value)| {
        let pods = match wish {
            "stranger" => json!([{"UID": "stranger"}]),
            "nobody" => json!([]),
            _ => victims["Pods"].as_array().unwrap().iter().map(uid).collect(),
        };
        (node.clone(), json!({"Pods": pods}))
    };
    let kept: Map<_, _> = plans.iter().filter(|(node, _)| wish != "none" && *node == "b").map(plan).collect();
    json!({"NodeNameToMetaVictims": kept})
}

async fn bind(cluster: &Objects, question: &Value) -> Value {
    let metadata = json!({"name": question["PodName"], "uid": question["PodUID"], "annotations": {"bound-by": "extender"}});
    let binding = json!({"metadata": metadata, "target": {"name": question["Node"]}});
    let url = format!("/api/v1/namespaces/{}/bindings", question["PodNamespace"].as_str().unwrap());
    let request =
        http::Request::post(url).header("content-type", "application/json").body(binding.to_string().into());
    json!({"Error": cluster.client().request_text(request.unwrap()).await.err().map(|error| error.to_string())})
}
