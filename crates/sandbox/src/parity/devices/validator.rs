//! Checks an allocation against the objects' JSON. It shares no code with the engine, and runs no CEL.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cases::{CLASSES, SELECTORS};
use crate::devices::items;

/// A device that a node can use.
struct Device<'a> {
    slice: &'a Value,
    own: &'a Value,
}

impl Device<'_> {
    fn is(&self, result: &Value) -> bool {
        [&self.slice["driver"], &self.slice["pool"]["name"], &self.own["name"]] == id(result)
    }

    fn suits(&self, wish: &Value) -> bool {
        let class = CLASSES.iter().position(|class| wish["deviceClassName"] == *class);
        let known =
            |selector: &Value| SELECTORS.iter().position(|(text, _)| selector["cel"]["expression"] == *text);
        let driver = self.slice["driver"].as_str().unwrap_or_default();
        let mut tests = items(&wish["selectors"]).iter().map(known).chain([class]);
        tests.all(|test| test.is_some_and(|index| SELECTORS[index].1(driver, self.own)))
    }

    fn attribute(&self, name: &str) -> &Value {
        let own = name.split_once('/').filter(|(domain, _)| self.slice["driver"] == *domain);
        &self.own["attributes"][own.map_or(name, |(_, name)| name)]
    }
}

fn id(result: &Value) -> [&Value; 3] {
    ["driver", "pool", "device"].map(|part| &result[part])
}

fn results(claim: &Value) -> &[Value] {
    items(&claim["status"]["allocation"]["devices"]["results"])
}

fn reaches(selector: &Value, node: &Value) -> bool {
    let term = &selector["nodeSelectorTerms"][0];
    let has = |test: &Value, value: &Value| items(&test["values"]).contains(value);
    items(&term["matchFields"]).iter().all(|test| has(test, &node["metadata"]["name"]))
        && items(&term["matchExpressions"]).iter().all(|test| has(test, &node["metadata"]["labels"]["rack"]))
}

fn devices<'a>(world: &'a [Value], node: &Value) -> Vec<Device<'a>> {
    let slices = || world.iter().filter(|it| it["kind"] == "ResourceSlice").map(|it| &it["spec"]);
    let is_current = |slice: &&Value| {
        let mut pool = slices()
            .filter(|it| it["driver"] == slice["driver"] && it["pool"]["name"] == slice["pool"]["name"]);
        pool.all(|other| other["pool"]["generation"].as_i64() <= slice["pool"]["generation"].as_i64())
    };
    let is_near = |slice: &&Value| {
        (slice["nodeName"].is_null() || slice["nodeName"] == node["metadata"]["name"])
            && reaches(&slice["nodeSelector"], node)
    };
    slices()
        .filter(is_current)
        .filter(is_near)
        .flat_map(|slice| items(&slice["devices"]).iter().map(move |own| Device { slice, own }))
        .collect()
}

/// `world` has the nodes, the slices and the claims of others. `claims` are those of a pod on `node`, as stored.
pub(super) fn validate(world: &[Value], claims: &[Value], node: &str) -> Result<()> {
    let nodes = || world.iter().filter(|it| it["kind"] == "Node");
    let node = nodes().find(|it| it["metadata"]["name"] == node).context("no such node")?;
    let (offered, mut taken) = (devices(world, node), BTreeSet::new());
    for result in world.iter().chain(claims).flat_map(results).filter(|it| it["adminAccess"] != true) {
        ensure!(taken.insert(id(result).map(Value::as_str)), "{result} is taken");
    }
    for claim in claims {
        validate_claim(claim, &offered)?;
        for other in nodes() {
            let theirs = devices(world, other);
            let has_all = results(claim).iter().all(|result| theirs.iter().any(|device| device.is(result)));
            ensure!(
                reaches(&claim["status"]["allocation"]["nodeSelector"], other) == has_all,
                "its node selector is wrong"
            );
        }
        ensure!(items(&claim["status"]["reservedFor"]).len() == 1, "it is not reserved");
        ensure!(
            claim["metadata"]["finalizers"][0] == "resource.kubernetes.io/delete-protection",
            "it has no finalizer"
        );
    }
    Ok(())
}

fn validate_claim(claim: &Value, offered: &[Device]) -> Result<()> {
    let (spec, text) =
        (&claim["spec"]["devices"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let mut given = Vec::new();
    for request in items(&spec["requests"]) {
        let name = text(&request["name"]);
        let alternatives =
            items(&request["firstAvailable"]).iter().map(|it| (format!("{name}/{}", text(&it["name"])), it));
        let mut wishes = alternatives.chain([(name.clone(), &request["exactly"])]);
        let (full_name, wish) = wishes
            .find(|(name, _)| results(claim).iter().any(|it| it["request"] == *name))
            .context("a request has nothing")?;
        let own: Vec<_> = results(claim).iter().filter(|it| it["request"] == full_name).collect();
        let count =
            wish["count"].as_u64().unwrap_or(offered.iter().filter(|it| it.suits(wish)).count() as u64);
        let distinct: BTreeSet<_> = own.iter().map(|it| id(it).map(Value::as_str)).collect();
        ensure!(
            [own.len(), distinct.len()] == [count as usize; 2],
            "{full_name} has {} of {count}",
            own.len()
        );
        for result in own {
            let device = offered
                .iter()
                .find(|it| it.is(result))
                .with_context(|| format!("the node lacks {result}"))?;
            ensure!(device.suits(wish), "{result} fails a selector");
            ensure!(
                (result["adminAccess"] == true) == (wish["adminAccess"] == true),
                "{result} has the wrong access"
            );
            given.push((&request["name"], device));
        }
    }
    ensure!(given.len() == results(claim).len(), "a result is for no request");
    for constraint in items(&spec["constraints"]) {
        let (among, attribute) = (items(&constraint["requests"]), text(&constraint["matchAttribute"]));
        let bound = given.iter().filter(|(request, _)| among.is_empty() || among.contains(request));
        let values: Vec<_> = bound.map(|(_, device)| device.attribute(&attribute)).collect();
        ensure!(values.iter().all(|value| !value.is_null() && *value == values[0]), "{constraint} is broken");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::devices::{DRIVER, claim, request, slice};
    use crate::objects::{With, node};

    fn allocated(pool: &str, devices: &[&str]) -> Value {
        let result = |device| json!({"request": "gpus", "driver": DRIVER, "pool": pool, "device": device});
        let allocation = json!({
            "devices": {"results": devices.iter().map(result).collect::<Value>()},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [{"values": [pool]}]}]},
        });
        claim("own", [request(2)]).with(json!({
            "metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]},
            "status": {"allocation": allocation, "reservedFor": [{}]},
        }))
    }

    #[test]
    fn each_kind_of_wrong_allocation_is_refused() {
        let world = [node("a"), node("b"), slice("a", 3), slice("b", 2), allocated("a", &["gpu-2"])];
        let right = allocated("a", &["gpu-0", "gpu-1"]);
        validate(&world, std::slice::from_ref(&right), "a").unwrap();
        let with = |devices| right.clone().spec(json!({"devices": devices}));
        for (wrong, cause) in [
            (allocated("a", &["gpu-0"]), "has 1 of 2"),
            (allocated("a", &["gpu-0", "gpu-2"]), "is taken"),
            (allocated("b", &["gpu-0", "gpu-1"]), "the node lacks"),
            (with(json!({"constraints": [{"matchAttribute": "gpu.example.com/index"}]})), "is broken"),
            (
                with(json!({"requests": [request(2).with(json!({"exactly": {"deviceClassName": "nic"}}))]})),
                "fails a selector",
            ),
            (right.clone().with(json!({"status": {"allocation": {"nodeSelector": null}}})), "node selector"),
        ] {
            let error = validate(&world, &[wrong], "a").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
