//! Compiles the protos with protox, so that no `protoc` is needed.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs, io};

use prost::Message;

/// The released types that can be built literally or matched exhaustively, so that a new field or variant would break
/// their users. Every other one can grow.
const FIXED: &str = "\
    ShardLease Checkpoint SeriesCheckpoint Ring Outcome LoadData Decision Victim Rejection Candidate \
    Term Estimate Excess GetDecisionRequest GetDecisionResponse ListDecisionsRequest \
    ListDecisionsResponse ListNodesRequest ListNodesResponse NodeState Shares RehearseRequest \
    RehearseResponse GetShadowReportRequest GetShadowReportResponse ShadowGroup Signal Source Sample \
    Reading NodeLoad Figures GetLoadRequest GetLoadResponse ListLoadRequest ListLoadResponse \
    WatchLoadRequest WatchLoadResponse Workload Use Usage PodUsage Profile ProfileStage LatestUse \
    WatchProfilesRequest WatchProfilesResponse GetStatusRequest GetStatusResponse Check";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=plimsoll");
    let mut files =
        fs::read_dir("plimsoll/v1")?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    let own = descriptors.file.iter().filter(|file| file.package() == "plimsoll.v1");
    let types = own.flat_map(|file| {
        let messages = file.message_type.iter().filter_map(|it| it.name.as_deref());
        messages.chain(file.enum_type.iter().filter_map(|it| it.name.as_deref()))
    });
    let growing = types.filter(|name| !FIXED.split(' ').any(|fixed| fixed == *name));
    let builder = growing.fold(tonic_prost_build::configure(), |builder, name| {
        builder.type_attribute(format!(".plimsoll.v1.{name}"), "#[non_exhaustive]")
    });
    Ok(builder.compile_fds(descriptors)?)
}
