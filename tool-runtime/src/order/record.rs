//! Claims in a form that outlives the process.

use std::any::TypeId;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::claim::Claim;
use super::segment::Segment;

/// An [`Access`] that is resolved, with its contexts by name. This is a stored form, and must never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Recorded(Vec<RecordedClaim>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RecordedClaim {
    Read(Vec<Step>),
    Write(Vec<Step>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Key(String),
    Path(String),
    Context(String),
}

impl Recorded {
    pub(crate) fn new(access: &Access) -> Self {
        let step = |segment: &Segment| match segment {
            Segment::Key(key) => Step::Key(key.to_string()),
            Segment::Path(name) => Step::Path(name.to_string()),
            Segment::Context(context) => Step::Context(context.1.to_owned()),
        };
        let claim = |claim: &Claim| {
            let node = claim.node.iter().map(step).collect();
            if claim.write { RecordedClaim::Write(node) } else { RecordedClaim::Read(node) }
        };
        Self(access.claims().iter().map(claim).collect())
    }

    /// The claims in a session with these `contexts`. A type's name can change between builds, so one that is
    /// unknown stands for all of them.
    pub(crate) fn access(&self, contexts: &[(TypeId, &'static str)]) -> Access {
        let segment = |step: &Step| match step {
            Step::Key(key) => Some(Segment::Key(key.into())),
            Step::Path(name) => Some(Segment::Path(name.into())),
            Step::Context(_) => None,
        };
        let mut claims = Vec::new();
        for claim in &self.0 {
            let (RecordedClaim::Read(node) | RecordedClaim::Write(node)) = claim;
            let on = |node| Claim::on(matches!(claim, RecordedClaim::Write(_)), node);
            let [Step::Context(name)] = &node[..] else {
                claims.push(on(node.iter().map_while(segment).collect()));
                continue;
            };
            let is_known = contexts.iter().any(|context| context.1 == name);
            let meant = contexts.iter().filter(|context| !is_known || context.1 == name);
            claims.extend(meant.map(|&context| on(vec![Segment::Context(Arc::new(context))])));
        }
        claims.into()
    }
}
