//! What a name serves. That is a fold over its decisions, each recorded with its evidence.

mod canary;
mod standing;

use serde::{Deserialize, Serialize};

use crate::gate::{Check, Gate, no_regression};
use crate::improve::Improvement;
use crate::ledger::{decode_all, now};
use crate::release::Release;
use crate::{Control, ControlError, Result};
pub use canary::Choice;
pub use standing::{ArmSoFar, Evidence, Finding, Standing, TO_PROMOTE, TO_ROLL_BACK};

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// From 1 within its name.
    pub seq: u32,
    pub at: String,
    pub by: String,
    /// The release that it is about.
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
    CanaryStart(Grounds),
    /// The canary ends, and what served goes on serving.
    CanaryRollback {
        standing: Standing,
    },
    /// It ends a canary too, whichever release that was.
    Promote {
        grounds: Grounds,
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

/// Why a release may take runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounds {
    /// The number of its gate's decision.
    pub gate: u32,
    /// Against a release that has begun to serve since then.
    pub recheck: Option<Check>,
}

/// The decisions about one name, oldest first.
pub struct Rollout {
    pub name: String,
    pub decisions: Vec<Decision>,
}

impl Rollout {
    /// What rollbacks would go through, with the serving release last.
    fn line(&self) -> Vec<&str> {
        let mut line = Vec::new();
        for decision in &self.decisions {
            match decision.ruling {
                Ruling::Promote { .. } => line.push(decision.release.as_str()),
                Ruling::Rollback { .. } => drop(line.pop()),
                _ => {}
            }
        }
        line
    }

    pub fn serving(&self) -> Option<&str> {
        self.line().pop()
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

    /// Whether it has been taken out of service, and has not come back.
    pub fn has_rolled_back(&self, id: &str) -> bool {
        let moved_it = |it: &&Decision| it.release == id && it.ruling.moves_runs();
        let last = self.decisions.iter().rfind(moved_it).map(|it| &it.ruling);
        matches!(last, Some(Ruling::Rollback { .. } | Ruling::CanaryRollback { .. }))
    }

    /// In one word.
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
    fn gate_of(&self, release: &str) -> Option<(u32, &Gate)> {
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

    /// `None` if it serves already.
    pub async fn promote(&self, release: &Release, by: &str) -> Result<Option<Decision>> {
        let rollout = self.rollout(&release.content.name).await?;
        if rollout.serving() == Some(&release.id) {
            return Ok(None);
        }
        let grounds = self.grounds(&rollout, release).await?;
        let standing = match rollout.canary().filter(|start| start.release == release.id) {
            Some(start) => Some(self.standing(&rollout, start).await?),
            None => None,
        };
        let ruling = Ruling::Promote { grounds, standing };
        self.decide(&rollout, &release.id, ruling, by).await.map(Some)
    }

    /// Ends the name's canary if it has one, and otherwise returns to the release before.
    pub async fn rollback(&self, name: &str, by: &str) -> Result<Decision> {
        let rollout = self.rollout(name).await?;
        if let Some(start) = rollout.canary() {
            let ruling = Ruling::CanaryRollback { standing: self.standing(&rollout, start).await? };
            return self.decide(&rollout, &start.release, ruling, by).await;
        }
        match rollout.line()[..] {
            [.., to, from] => {
                self.decide(&rollout, from, Ruling::Rollback { to: to.into() }, by).await
            }
            _ => Err(ControlError::Refused(format!(
                "`{name}` has no earlier release to return to. Gate and promote another"
            ))),
        }
    }

    /// A gate says nothing of a release that began to serve after it. If that one was gated on
    /// the same suite, the two evals can be compared without another run.
    async fn grounds(&self, rollout: &Rollout, release: &Release) -> Result<Grounds> {
        let id = &release.id;
        let refuse = |cause: String| {
            ControlError::Refused(format!("release {id} {cause}. Run `donegate release gate {id}`"))
        };
        let (seq, gate) = rollout.gate_of(id).ok_or_else(|| refuse("has not been gated".into()))?;
        if let Some(failed) = gate.checks.iter().find(|check| !check.passed) {
            return Err(refuse(format!(
                "failed its gate, on `{}`: {}",
                failed.name, failed.evidence
            )));
        }
        let showed_harm = |it: &Decision| match &it.ruling {
            Ruling::CanaryRollback { standing } if it.seq > seq && it.release == *id => standing
                .finding
                .is_some_and(|it| !matches!(it, Finding::AsGood | Finding::Inconclusive)),
            _ => false,
        };
        if rollout.decisions.iter().any(showed_harm) {
            return Err(refuse("did harm as a canary after its gate".into()));
        }
        let Some(serving) = rollout.serving().filter(|it| gate.against.as_deref() != Some(it))
        else {
            return Ok(Grounds { gate: seq, recheck: None });
        };
        let stale = || refuse(format!("was not gated against {serving}, which serves now"));
        let (_, theirs) = rollout.gate_of(serving).ok_or_else(stale)?;
        let (ours, theirs) =
            (self.report(&gate.eval_id).await?, self.report(&theirs.eval_id).await?);
        let recheck = no_regression(&release.content.pins.read()?.gate, &ours.against(&theirs));
        let is_alike = ours.suite_content == theirs.suite_content && ours.harness == theirs.harness;
        match is_alike && theirs.is_complete() && recheck.passed {
            true => Ok(Grounds { gate: seq, recheck: Some(recheck) }),
            false => Err(stale()),
        }
    }

    /// For a ruling that holds whatever has been decided meanwhile.
    pub(crate) async fn add_decision(
        &self,
        release: &Release,
        ruling: Ruling,
        by: &str,
    ) -> Result<()> {
        loop {
            let rollout = self.rollout(&release.content.name).await?;
            match self.decide(&rollout, &release.id, ruling.clone(), by).await {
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
