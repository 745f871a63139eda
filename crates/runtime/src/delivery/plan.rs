//! All that one step of a delivery would do, and the preview that says so.

use donegate_core::settings::Delivery;
use donegate_core::text::one_line;
use donegate_host::process::CommitLock;

use super::commits::StartingPoint;
use super::destination::Destination;
use super::error::{DeliveryError, Result};
use super::forge::{Project, Proposal};
use super::git::{Git, short};
use super::moved::Moved;
use super::{DeliveryStep, wording};
use crate::execution::RunConfig;

const MAX_LISTED: usize = 100;
const MAX_DIFF_BYTES: usize = 32 << 10;

pub(super) struct Plan {
    pub(super) commit: String,
    /// Must be the same before and after a partial delivery, or a retry would need a new approval.
    pub(super) preview: String,
    /// Set if the commit rests on a branch that has moved, and so has a tree of its own.
    pub(super) moved: Option<Moved>,
    parent: String,
    destination: Destination,
    request: Option<(Project, Proposal)>,
}

impl Plan {
    pub(super) async fn of(delivery: &DeliveryStep, git: &Git) -> Result<Self> {
        let DeliveryStep { context, run, earlier, .. } = delivery;
        let action = &context.action;
        let RunConfig { id, env, workspaces, settings, .. } = &*context.config;
        let deliver = &settings.deliver;
        let base = workspaces.open(context.base)?;
        let mut moved = None;
        let mut start = StartingPoint::find(git, &base, deliver, run.started_at).await?;
        let title = wording::title(settings);
        let message = wording::commit_message(&title, run);
        let mut commit = start.commit(&context.changes, &message).await?;
        let destination = Destination::of(git, deliver, delivery.step, id).await?;
        if let Some(tip) = destination.moved_on_from(git, &start.parent).await?
            && tip != commit
            && start.uncommitted.is_empty()
        {
            let commits = (start.parent.as_str(), tip.as_str());
            moved = Box::pin(Moved::between(delivery, git, &base, commits)).await?;
            if let Some(moved) = &moved {
                start = StartingPoint::on(git, &moved.base, tip, run.started_at).await?;
                // Otherwise the tree that is judged would not be the commit's.
                if !start.uncommitted.is_empty() {
                    return Err(DeliveryError::Behind(destination.to_string()));
                }
                commit = start.commit(&moved.changes, &message).await?;
            }
        }
        let own = [&earlier[..], &action.git_commits, std::slice::from_ref(&commit)].concat();
        destination.admits(git, &commit, &own).await?;

        let mut preview = describe_target(git, &destination, &start, &commit, earlier).await?;
        if moved.is_some() {
            preview += "That branch has moved since the run began. The change is merged onto it, \
                and the merged tree has been judged.\n";
        }
        let mut request = None;
        if delivery.step == Delivery::MergeRequest {
            let project = Project::of(&destination, settings, env)?;
            let proposal = Proposal {
                source: destination.branch.clone(),
                target: destination.target(deliver, &base)?,
                title,
                description: wording::description(settings, run, &commit, &action.key),
                draft: deliver.draft || wording::is_unreviewed(run),
                own_mark: wording::start_of_mark(&action.key),
            };
            if wording::is_unreviewed(run) {
                project.require_draft(&proposal).await?;
            }
            preview += &format!("\n{}", proposal.preview(&project));
            request = Some((project, proposal));
        }
        preview += &content(git, &commit, id).await?;
        let parent = start.parent;
        Ok(Self { commit, preview, moved, parent, destination, request })
    }

    pub(super) async fn carry_out(&self, git: &Git, lock: &CommitLock) -> Result<()> {
        // The token may have changed since the run began, and a push cannot be taken back.
        if let Some((project, proposal)) = &self.request {
            project.check_access(&proposal.target).await?;
        }
        self.destination.write(git, &self.commit, &self.parent, lock).await?;
        if let Some((project, proposal)) = &self.request {
            project.propose(proposal).await.map_err(|it| DeliveryError::AfterPush(it.into()))?;
        }
        Ok(())
    }
}

async fn describe_target(
    git: &Git,
    to: &Destination,
    start: &StartingPoint<'_>,
    commit: &str,
    earlier: &[String],
) -> Result<String> {
    let warning = if to.is_default() { " That is the DEFAULT BRANCH." } else { "" };
    let mut text = format!("Write commit {} to {to}.{warning}\n", short(commit));
    text += &format!("It rests on your commit {}.\n", short(&start.parent));
    if !to.is_default() && earlier.iter().any(|earlier| earlier != commit) {
        text += "It replaces what this run delivered to that branch before.\n";
    }
    text +=
        &list("These commits of yours go with it:", to.newly_published(git, &start.parent).await?);
    let uncommitted = start.uncommitted.iter().map(|path| path.to_string_lossy().into());
    let heading = "Your uncommitted changes to these go with it, in a commit of their own:";
    text += &list(heading, uncommitted.collect());
    if start.uncompared > 0 {
        let note = "Files under a git filter stay as committed, and were not compared";
        text += &format!("{note}: {}.\n", start.uncompared);
    }
    Ok(text)
}

/// The commit as git would show it.
async fn content(git: &Git, commit: &str, run: &str) -> Result<String> {
    let show = async |what: &[&str]| {
        let plain = ["diff-tree", "-r", "--no-color", "--no-ext-diff", "--no-textconv"];
        git.call(&[&plain, what, &[commit]].concat()).text().await
    };
    let header =
        show(&["-s", "--no-show-signature", "--format=Commit: %H%nAuthor: %an <%ae>%nSubject: %s"])
            .await?;
    let files = show(&["--no-commit-id", "--name-status"]).await?;
    let files = list("Files:", files.lines().map(Into::into).collect());
    let diff = show(&["--no-commit-id", "-p", "--full-index"]).await?;
    Ok(match diff.len() {
        ..=MAX_DIFF_BYTES => format!("\n{header}\n{files}\n{diff}"),
        size => format!(
            "\n{header}\n{files}\nThe diff has {size} bytes and is NOT SHOWN here. Read it first: donegate diff {run}"
        ),
    })
}

fn list(heading: &str, items: Vec<String>) -> String {
    if items.is_empty() {
        return String::new();
    }
    let shown = items.iter().take(MAX_LISTED).map(|item| format!("  {}\n", one_line(item, 300)));
    let rest = items.len().checked_sub(MAX_LISTED).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("  and {rest} more, NOT SHOWN\n"));
    format!("{heading}\n{}", shown.chain(rest).collect::<String>())
}
