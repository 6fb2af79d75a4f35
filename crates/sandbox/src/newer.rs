//! Makes the real API server's answers those of a newer release, which cannot be installed here.

use serde_json::{Value, json};

use crate::objects::With;

/// Carries an object's newer fields through a server that would drop them.
const FIELDS: &str = "sandbox.plimsoll.dev/newer";

/// A patch after which an object has these fields, as seen [through a proxy](crate::Meddle::Upgrade).
pub fn fields(fields: &Value) -> Value {
    json!({"metadata": {"annotations": {FIELDS: fields.to_string()}}})
}

/// Rewrites a version, an object, a list, or an event of a watch.
pub(crate) fn upgrade(mut answer: Value, version: &str) -> Value {
    if answer["gitVersion"].is_string() {
        let minor = version.split('.').nth(1);
        return answer.with(json!({"gitVersion": version, "minor": minor, "emulationMinor": minor}));
    }
    if let Some(object) = answer.get_mut("object") {
        graft(object);
    } else if let Some(Value::Array(items)) = answer.get_mut("items") {
        items.iter_mut().for_each(graft);
    } else {
        graft(&mut answer);
    }
    answer
}

fn graft(object: &mut Value) {
    if let Some(fields) = object["metadata"]["annotations"][FIELDS].as_str().and_then(|it| it.parse().ok()) {
        *object = object.take().with(fields);
    }
}
