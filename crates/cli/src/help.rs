//! The list of commands in `donegate --help`, in groups. clap has only one list.

use clap::Command;

/// The daily ones first. A command that is in no group is listed under [`UNGROUPED`].
const GROUPS: [(&str, &[&str]); 7] = [
    (
        "Daily",
        &["run", "batch", "status", "watch", "list", "show", "diff", "apply", "rebase", "check"],
    ),
    (
        "Review",
        &["accept", "recheck", "deliver", "approvals", "approve", "deny", "answer", "export"],
    ),
    (
        "Steering and inspection",
        &["continue", "resume", "cancel", "fork", "checkout", "trace", "context", "replay"],
    ),
    ("Set-up", &["demo", "init", "doctor", "trust", "hook", "exec", "mcp", "generate"]),
    ("Eval and release", &["eval", "release", "ablate", "tasks", "failures", "improve"]),
    ("Team", &["serve", "token", "worker"]),
    ("Upkeep", &["gc", "forget", "copy-store"]),
];
const UNGROUPED: &str = "Other";

fn group_of(command: &str) -> Option<(&'static str, usize)> {
    let place = |names: &[&str]| names.iter().position(|name| *name == command);
    GROUPS.into_iter().find_map(|(title, names)| Some((title, place(names)?)))
}

pub(crate) fn grouped(cli: Command) -> Command {
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut listed = Vec::new();
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let (title, place) = group_of(command.get_name()).unwrap_or((UNGROUPED, 0));
        listed.push((place, title, command.get_name().to_owned(), about));
    }
    listed.sort();
    let width = listed.iter().map(|(_, _, name, _)| name.len()).max().unwrap_or_default();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for title in GROUPS.map(|(title, _)| title).into_iter().chain([UNGROUPED]) {
        let members = listed.iter().filter(|(_, group, ..)| *group == title);
        for (number, (_, _, name, about)) in members.enumerate() {
            if number == 0 {
                template += &format!("\n{header}{title} commands:{header:#}\n");
            }
            template += &format!("  {literal}{name:<width$}{literal:#}  {about}\n");
        }
    }
    template +=
        "\n`donegate help COMMAND` explains one. With no command, donegate does `status`.\n";
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_groups_name_every_command_once_and_nothing_else() {
        let cli = crate::commands::Cli::command();
        let shown = cli.get_subcommands().filter(|command| !command.is_hide_set());
        let mut commands = Vec::from_iter(shown.map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }

    #[test]
    fn a_command_in_no_group_is_still_listed() {
        let cli = Command::new("donegate").subcommand(Command::new("novel").about("Is new"));
        let help = grouped(cli).render_help().to_string();
        assert!(help.contains("Other commands:\n  novel  Is new\n"), "{help}");
    }
}
