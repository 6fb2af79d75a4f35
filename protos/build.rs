//! Compiles the protos with protox, so that no `protoc` is needed.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

/// The messages that can gain fields. The others can be built literally, so a new field would break their users.
const GROWING: &[&str] = &[
    "ExplainRequest",
    "ExplainResponse",
    "Ranking",
    "TermRank",
    "GetStackingRequest",
    "GetStackingResponse",
    "Stacked",
    "ContainerUsage",
    "PodContainers",
    "ContainerUse",
    "ContainerProfiles",
    "ContainerProfile",
    "Start",
    "Replicas",
    "Tally",
    "SizingRules",
    "SizingPool",
    "WatchContainersRequest",
    "WatchContainersResponse",
    "ListGapsRequest",
    "ListGapsResponse",
    "Gap",
    "Machines",
    "Machine",
    "History",
    "Hours",
    "Bands",
    "Prediction",
    "PastUsage",
    "WatchHistoriesRequest",
    "WatchHistoriesResponse",
    "ListNodeForecastsRequest",
    "ListNodeForecastsResponse",
    "NodeForecast",
    "Peak",
    "Expected",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=plimsoll");
    let files = [
        "checkpoint",
        "container",
        "decision",
        "explain",
        "forecast",
        "inspect",
        "load",
        "profile",
        "shadow",
        "source",
        "status",
    ]
    .map(|name| format!("plimsoll/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    let builder = GROWING.iter().fold(tonic_prost_build::configure(), |builder, message| {
        builder.message_attribute(format!(".plimsoll.v1.{message}"), "#[non_exhaustive]")
    });
    Ok(builder.enum_attribute(".plimsoll.v1.ForecastMethod", "#[non_exhaustive]").compile_fds(descriptors)?)
}
