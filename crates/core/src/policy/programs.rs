//! The programs that a command starts, as far as its text shows.

use super::script::{Part, parts_of_argv, parts_of_script};
use crate::settings::{CommandLine, Settings};

/// These run the file that they are given.
const INTERPRETERS: [&str; 10] =
    [".", "source", "sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl"];

impl CommandLine {
    /// The names and paths that it runs. A file that it only passes to a program is not among them.
    pub fn programs(&self) -> Vec<String> {
        let parts = match self {
            Self::Shell(script) => parts_of_script(script),
            Self::Argv(words) => parts_of_argv(words),
        };
        let mut programs = Vec::new();
        for part in parts {
            let (Part::Program(words) | Part::Wrapper(words)) = part else { continue };
            let Some((program, arguments)) = words.split_first() else { continue };
            let name = program.base_name();
            let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let interprets = INTERPRETERS.iter().any(|it| [name, unversioned].contains(it));
            let script = arguments.iter().find(|word| !word.text.starts_with('-'));
            let script = script.filter(|word| interprets && word.text.starts_with('/'));
            programs.extend([program].into_iter().chain(script).map(|word| word.text.clone()));
        }
        programs
    }
}

impl Settings {
    /// The programs that these settings run inside a sandbox.
    pub fn programs(&self) -> Vec<String> {
        let (verify, preset) = (&self.verify, self.preset().map(|(_, preset)| preset));
        let script = preset.and_then(|it| it.script.clone()).map(CommandLine::Shell);
        let lines = [&verify.command, &verify.setup, &verify.build, &self.agent.command, &script];
        let checks = verify.checks.values().map(|check| &check.command);
        let services = self.services.values().flat_map(|it| [&it.command, &it.ready]);
        let run = lines
            .into_iter()
            .chain(services)
            .flatten()
            .chain(checks)
            .flat_map(CommandLine::programs);
        run.chain(preset.and_then(|it| it.program.clone())).collect()
    }
}

#[test]
fn a_program_is_what_runs_and_not_what_is_read() {
    let line =
        "A=1 timeout 5 lint /bin/read && sh -c 'cat $(find-it)' | python3.12 -u /bin/tool.py";
    let programs = CommandLine::Shell(line.into()).programs();
    for (name, runs) in
        [("lint", true), ("find-it", true), ("/bin/tool.py", true), ("/bin/read", false)]
    {
        assert_eq!(programs.iter().any(|it| it == name), runs, "{name} in {programs:?}");
    }
}
