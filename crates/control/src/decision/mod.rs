//! The append-only record of decisions about a release name. What the name serves is a fold over
//! them. All that a [`Decision`] holds is a stored format.

mod edit;
mod evidence;
mod standing;

use serde::{Deserialize, Serialize};

use crate::ledger::{decode_all, now};
use crate::{Control, ControlError, Result};
pub use edit::{Edit, Parameter};
pub(crate) use evidence::{Check, SLACK, no_regression};
pub use evidence::{Gate, Improvement, Proposal};
pub(crate) use standing::{Finding, Sample};
pub use standing::{Standing, TO_PROMOTE, TO_ROLL_BACK};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// Counted from 1 for each name.
    pub seq: u32,
    pub at: String,
    pub by: String,
    pub release: String,
    #[serde(flatten)]
    pub ruling: Ruling,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Ruling {
    Gate(Gate),
    /// The release was made from a proposal, and tried against its parent.
    Improve(Box<Improvement>),
    CanaryStart(GateEvidence),
    /// The canary ends, and what served goes on serving.
    CanaryRollback {
        standing: Standing,
    },
    /// A promotion also ends the running canary, whichever release that is.
    Promote {
        grounds: GateEvidence,
        standing: Option<Standing>,
    },
    Rollback {
        to: String,
    },
}

impl Ruling {
    /// Whether it changes which release a new run gets.
    fn moves_runs(&self) -> bool {
        !matches!(self, Self::Gate(_) | Self::Improve(_))
    }
}

/// The gate that allows a release to serve.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateEvidence {
    /// The number of its gate's decision.
    pub gate: u32,
    /// The comparison with a release that began to serve after that gate.
    pub recheck: Option<Check>,
}

/// The decisions about one name, oldest first.
pub struct Rollout {
    pub name: String,
    pub decisions: Vec<Decision>,
}

impl Rollout {
    /// The stack of promoted releases that rollbacks pop, with the serving release last.
    pub(crate) fn promoted(&self) -> Vec<&str> {
        let mut promoted = Vec::new();
        for decision in &self.decisions {
            match decision.ruling {
                Ruling::Promote { .. } => promoted.push(decision.release.as_str()),
                Ruling::Rollback { .. } => drop(promoted.pop()),
                _ => {}
            }
        }
        promoted
    }

    pub fn serving(&self) -> Option<&str> {
        self.promoted().pop()
    }

    pub(crate) fn serving_or_advice(&self) -> Result<&str> {
        self.serving().ok_or_else(|| {
            ControlError::WrongCall(format!(
                "`{}` serves no release yet. Give an id from `donegate release list`, or gate and \
                 promote one",
                self.name
            ))
        })
    }

    /// The decision that started the canary which is under way.
    pub fn canary(&self) -> Option<&Decision> {
        let last = self.decisions.iter().rfind(|it| it.ruling.moves_runs());
        last.filter(|it| matches!(it.ruling, Ruling::CanaryStart(_)))
    }

    /// Whether the release was rolled back, and has not been promoted or made a canary since.
    pub fn has_rolled_back(&self, id: &str) -> bool {
        let moved_it = |it: &&Decision| it.release == id && it.ruling.moves_runs();
        let last = self.decisions.iter().rfind(moved_it).map(|it| &it.ruling);
        matches!(last, Some(Ruling::Rollback { .. } | Ruling::CanaryRollback { .. }))
    }

    /// The release's state, in one word.
    pub fn state_of(&self, id: &str) -> &'static str {
        let last = self.decisions.iter().rfind(|decision| decision.release == id);
        match last.map(|decision| &decision.ruling) {
            _ if self.serving() == Some(id) => "serving",
            _ if self.canary().is_some_and(|start| start.release == id) => "canary",
            None => "new",
            Some(Ruling::Gate(gate)) if gate.passed => "passed",
            Some(Ruling::Gate(_)) => "failed",
            Some(Ruling::Improve(it)) if it.accepted => "candidate",
            Some(Ruling::Improve(_)) => "rejected",
            Some(Ruling::Rollback { .. } | Ruling::CanaryRollback { .. }) => "rolled_back",
            Some(Ruling::Promote { .. } | Ruling::CanaryStart(_)) => "replaced",
        }
    }

    /// The release's latest gate, and the number of that decision.
    pub(crate) fn gate_of(&self, release: &str) -> Option<(u32, &Gate)> {
        self.decisions.iter().rev().find_map(|decision| match &decision.ruling {
            Ruling::Gate(gate) if decision.release == release => Some((decision.seq, gate)),
            _ => None,
        })
    }
}

impl Control {
    pub async fn rollout(&self, name: &str) -> Result<Rollout> {
        let all = sqlx::query_scalar("SELECT body FROM decisions WHERE name = $1 ORDER BY seq");
        let all = all.bind(name).fetch_all(self.ledger.pool()).await?;
        Ok(Rollout { name: name.into(), decisions: decode_all(&all)? })
    }

    /// Retries after a race, for a ruling that does not depend on the other decisions.
    pub(crate) async fn add_decision(
        &self,
        name: &str,
        release: &str,
        ruling: Ruling,
        by: &str,
    ) -> Result<()> {
        loop {
            match self.decide(&self.rollout(name).await?, release, ruling.clone(), by).await {
                Err(ControlError::Raced(_)) => {}
                decided => return decided.map(drop),
            }
        }
    }

    /// Fails if another decision has come since `rollout` was read.
    pub(crate) async fn decide(
        &self,
        rollout: &Rollout,
        release: &str,
        ruling: Ruling,
        by: &str,
    ) -> Result<Decision> {
        let seq = rollout.decisions.len() as u32 + 1;
        let decision = Decision { seq, at: now(), by: by.into(), release: release.into(), ruling };
        let insert =
            sqlx::query("INSERT INTO decisions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert = insert.bind(&rollout.name).bind(i64::from(seq));
        let insert = insert.bind(serde_json::to_string(&decision)?);
        match insert.execute(self.ledger.pool()).await?.rows_affected() {
            0 => Err(ControlError::Raced(rollout.name.clone())),
            _ => Ok(decision),
        }
    }
}
