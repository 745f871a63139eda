//! Trying a release on a share of the real runs.

use donegate_core::digest::Digest;
use donegate_core::run::Status;
use donegate_store::StoreError;

use crate::decision::{Decision, Finding, Rollout, Ruling, Sample, Standing};
use crate::eval::Outcome;
use crate::release::Release;
use crate::{Control, ControlError, Result};

/// The release for one run.
pub struct Choice {
    pub release: Release,
    /// Set if the name has a canary.
    assignment: Option<Assignment>,
}

struct Assignment {
    canary: String,
    key: String,
    on_canary: bool,
}

impl Choice {
    pub fn is_in_canary(&self) -> bool {
        self.assignment.is_some()
    }
}

fn canary_id(rollout: &Rollout, start: &Decision) -> String {
    format!("{}/{}", rollout.name, start.seq)
}

impl Control {
    pub async fn start_canary(&self, release: &Release, by: &str) -> Result<Decision> {
        let (name, id) = (&release.content.name, &release.id);
        let rollout = self.rollout(name).await?;
        let refusal = match (rollout.serving(), rollout.canary()) {
            (None, _) => format!("`{name}` serves nothing to compare with. Promote {id} instead"),
            (Some(serving), _) if serving == id => format!("release {id} serves already"),
            (_, Some(other)) => format!(
                "release {} is the canary of `{name}`. End it with `donegate release rollback {name}`",
                other.release
            ),
            _ => {
                let grounds = self.gate_evidence(&rollout, release).await?;
                return self.decide(&rollout, id, Ruling::CanaryStart(grounds), by).await;
            }
        };
        Err(ControlError::Refused(refusal))
    }

    /// An id selects that release. A name selects its serving release or, for a share of the keys,
    /// its canary. A key stays in the same arm as long as the canary lasts.
    pub async fn choose(&self, wanted: &str, key: &str) -> Result<Choice> {
        let Some(name) = self.known_name(wanted).await? else {
            return Ok(Choice { release: self.release(wanted).await?, assignment: None });
        };
        let rollout = self.rollout(&name).await?;
        let serving = self.release(rollout.serving_or_advice()?).await?;
        let Some(start) = rollout.canary() else {
            return Ok(Choice { release: serving, assignment: None });
        };
        let (candidate, canary) = (self.release(&start.release).await?, canary_id(&rollout, start));
        let on_canary = bucket(&canary, key) < candidate.content.pins.read()?.canary.share;
        let assignment = Some(Assignment { canary, key: key.into(), on_canary });
        Ok(Choice { release: if on_canary { candidate } else { serving }, assignment })
    }

    /// Call this before the run starts. Runs that share a key are not independent, so only the
    /// first counts.
    pub async fn enrol(&self, choice: &Choice, run: &str) -> Result<()> {
        let Some(Assignment { canary, key, on_canary }) = &choice.assignment else { return Ok(()) };
        let insert =
            "INSERT INTO canary_runs VALUES ($1, $2, $3, $4, NULL, NULL) ON CONFLICT DO NOTHING";
        let insert =
            sqlx::query(insert).bind(canary).bind(key).bind(run).bind(i64::from(*on_canary));
        Ok(insert.execute(self.ledger.pool()).await.map(drop)?)
    }

    /// Counts the runs that have ended, and promotes or rolls back the name's canary if they decide
    /// it.
    pub async fn decide_canary(&self, name: &str) -> Result<Option<Decision>> {
        let rollout = self.rollout(name).await?;
        let Some(start @ Decision { ruling: Ruling::CanaryStart(grounds), .. }) = rollout.canary()
        else {
            return Ok(None);
        };
        let standing = self.standing(&rollout, start).await?;
        let ruling = match standing.finding {
            None => return Ok(None),
            Some(Finding::AsGood) => {
                Ruling::Promote { grounds: grounds.clone(), standing: Some(standing) }
            }
            Some(_) => Ruling::CanaryRollback { standing },
        };
        match self.decide(&rollout, &start.release, ruling, "the canary").await {
            Err(ControlError::Raced(_)) => Ok(None),
            decided => decided.map(Some),
        }
    }

    pub async fn standing(&self, rollout: &Rollout, start: &Decision) -> Result<Standing> {
        let canary = canary_id(rollout, start);
        self.collect_outcomes(&canary).await?;
        let limits = self.release(&start.release).await?.content.pins.read()?.canary;
        let seen = "SELECT on_canary, outcome FROM canary_runs
                    WHERE canary = $1 AND seen IS NOT NULL ORDER BY seen";
        let seen = sqlx::query_as::<_, (i64, String)>(seen).bind(&canary);
        let mut samples = Vec::new();
        for (on_canary, outcome) in seen.fetch_all(self.ledger.pool()).await? {
            samples.extend(Sample::of(on_canary != 0, &serde_json::from_str(&outcome)?));
        }
        Ok(Standing::of(&limits, &samples))
    }

    /// An outcome is kept as it was first seen, so the test's sequence only ever grows.
    async fn collect_outcomes(&self, canary: &str) -> Result<()> {
        let open =
            sqlx::query_scalar("SELECT run FROM canary_runs WHERE canary = $1 AND seen IS NULL");
        let open: Vec<String> = open.bind(canary).fetch_all(self.ledger.pool()).await?;
        for run in open {
            match self.runs.store.result(&run).await.map(|result| result.status) {
                Ok(Status::Running | Status::Waiting | Status::Interrupted)
                | Err(StoreError::UnknownRun(_) | StoreError::Damaged { .. }) => continue,
                ended => drop(ended?),
            }
            let outcome = serde_json::to_string(&Outcome::read(&self.runs.store, &run).await?)?;
            let keep = "UPDATE canary_runs
                        SET outcome = $3, seen = (SELECT count(seen) FROM canary_runs WHERE canary = $1)
                        WHERE canary = $1 AND run = $2 AND seen IS NULL";
            let keep = sqlx::query(keep).bind(canary).bind(&run).bind(outcome);
            keep.execute(self.ledger.pool()).await?;
        }
        Ok(())
    }
}

/// Hashes a key to a number that is uniform from 0 to 1.
fn bucket(canary: &str, key: &str) -> f64 {
    let digest = Digest::of(format!("{canary} {key}")).short();
    u64::from_str_radix(&digest, 16).unwrap_or_default() as f64 / 16_f64.powi(digest.len() as i32)
}

#[test]
fn a_canary_takes_its_share_of_the_keys_and_the_next_one_takes_others() {
    let takes = |canary, key: u32| bucket(canary, &key.to_string()) < 0.2;
    let first = (0..10_000).filter(|key| takes("fixer/3", *key)).count();
    let both = (0..10_000).filter(|key| takes("fixer/3", *key) && takes("fixer/6", *key)).count();
    assert!((1880..2120).contains(&first) && (340..460).contains(&both), "{first}, {both}");
}
