//! Guessing a Node project's commands, in a workspace of packages too.

use std::path::PathBuf;

use crate::ecosystem::Detected;
use crate::machine::Project;

const MANIFEST: &str = "package.json";
const BUNS_RUNNER: &str = "bun test";
/// Tools that bundle an application. That is slow, may need the network, and no test imports it.
const BUNDLERS: &[&str] =
    &["next build", "nuxt build", "react-scripts build", "ng build", "astro build", "gatsby build"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Npm,
    Pnpm,
    Yarn1,
    /// Version 2 and later.
    Yarn,
    Bun,
}

impl Tool {
    pub(super) fn of(project: &Project) -> Self {
        let manifest = project.json(MANIFEST);
        let declared = manifest["packageManager"].as_str().and_then(|it| it.split_once('@'));
        let files = ["pnpm-lock.yaml", "pnpm-workspace.yaml", "bun.lock", "bun.lockb", "yarn.lock"];
        let is_modern = || project.text("yarn.lock").contains("\n__metadata:");
        match (declared, project.first_of(&files)) {
            (Some(("pnpm", _)), _) => Self::Pnpm,
            (Some(("bun", _)), _) => Self::Bun,
            (Some(("yarn", version)), _) if version.starts_with("1.") => Self::Yarn1,
            (Some(("yarn", _)), _) => Self::Yarn,
            (None, Some("pnpm-lock.yaml" | "pnpm-workspace.yaml")) => Self::Pnpm,
            (None, Some("bun.lock" | "bun.lockb")) => Self::Bun,
            (None, _) if project.has(".yarnrc.yml") || is_modern() => Self::Yarn,
            (None, Some(_)) => Self::Yarn1,
            _ => Self::Npm,
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn1 | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    /// Not `npm ci` and its like, which first remove all that is installed.
    fn install(self) -> &'static str {
        match self {
            Self::Npm => "npm install --no-save --no-audit --no-fund",
            Self::Pnpm => "pnpm install --config.confirmModulesPurge=false",
            Self::Yarn1 => "yarn install --pure-lockfile --non-interactive",
            Self::Yarn => "yarn install",
            Self::Bun => "bun install --no-save",
        }
    }

    /// Runs a script in each package of a workspace.
    fn run_in_all(self, script: &str) -> String {
        match self {
            Self::Npm => format!("npm run {script} --workspaces --if-present"),
            Self::Pnpm => format!("pnpm -r run --if-present {script}"),
            Self::Yarn1 => format!("yarn workspaces run {script}"),
            Self::Yarn => format!("yarn workspaces foreach --all --topological-dev run {script}"),
            Self::Bun => format!("bun run --filter '*' {script}"),
        }
    }
}

/// Beside another language, bun may only build the assets.
pub(super) fn with_script(project: &Project) -> Option<Detected> {
    detect(project).filter(|found| found.command != BUNS_RUNNER)
}

pub(super) fn detect(project: &Project) -> Option<Detected> {
    let file = project.first_of(&[MANIFEST])?;
    let holds_it = |top: &Project| members(top).iter().any(|it| it == project.root);
    let top = project.and_above().into_iter().find(holds_it).unwrap_or(*project);
    let tool = Tool::of(&top);
    // `npm init` writes a script that only fails.
    let has_tests =
        |it: &Project| script(it, "test").is_some_and(|it| !it.contains("no test spec"));
    let test = match tool {
        Tool::Bun if has_tests(project) => "bun run test".into(),
        _ if has_tests(project) => format!("{} test", tool.program()),
        _ if any_member(project, has_tests) => tool.run_in_all("test"),
        Tool::Bun => BUNS_RUNNER.into(),
        _ => return None,
    };
    // A package is installed and built with the siblings that it may import.
    let up = "../".repeat(project.root.iter().count() - top.root.iter().count());
    let at_top = |line: String| if up.is_empty() { line } else { format!("cd {up} && {line}") };
    let found = Detected::new(test, file).with_build(build(&top, tool).map(at_top));
    let mut install = tool.install().to_owned();
    // An install runs `prepare`, which fails if the bug is that the source does not compile.
    if found.build.is_some() && script(&top, "prepare").is_some() {
        let skip =
            if matches!(tool, Tool::Yarn) { "--mode=skip-build" } else { "--ignore-scripts" };
        install = format!("({install} || {install} {skip})");
    }
    Some(found.with_setup(at_top(install), &["@npm"]))
}

fn build(top: &Project, tool: Tool) -> Option<String> {
    let builds = |project: &Project, name: &str| {
        let is_needed = |line: String| !BUNDLERS.iter().any(|it| line.contains(it));
        script(project, name).is_some_and(is_needed)
    };
    let run = |name: &str| format!("{} run {name}", tool.program());
    // What an install builds would otherwise stay as the old source left it.
    let installs_hooks = |line: &str| ["husky", "hook", "patch"].iter().any(|it| line.contains(it));
    if let Some(name) = ["build", "compile"].into_iter().find(|name| builds(top, name)) {
        Some(run(name))
    } else if any_member(top, |it| builds(it, "build")) {
        Some(tool.run_in_all("build"))
    } else {
        script(top, "prepare").filter(|line| !installs_hooks(line)).map(|_| run("prepare"))
    }
}

fn script(project: &Project, name: &str) -> Option<String> {
    project.json(MANIFEST)["scripts"][name].as_str().map(String::from)
}

fn any_member(top: &Project, holds: impl Fn(&Project) -> bool) -> bool {
    members(top).iter().any(|root| holds(&Project { machine: top.machine, root }))
}

/// The folders of a workspace's packages. `**` is followed for one level only.
fn members(top: &Project) -> Vec<PathBuf> {
    let (manifest, for_pnpm) = (top.json(MANIFEST), top.text("pnpm-workspace.yaml"));
    let listed =
        manifest["workspaces"].as_array().or(manifest["workspaces"]["packages"].as_array());
    let listed = listed.into_iter().flatten().filter_map(|it| it.as_str());
    let items = for_pnpm.lines().filter_map(|line| line.trim().strip_prefix("- "));
    let mut members = Vec::new();
    for glob in listed.chain(items.map(|it| it.trim().trim_matches(['"', '\'']))) {
        let mut folders = vec![top.root.to_owned()];
        for name in glob.split('/').filter(|name| !matches!(*name, "" | ".")) {
            folders = match name.contains('*') {
                true => folders.iter().flat_map(|it| top.machine.entries(it)).collect(),
                false => folders.iter().map(|it| it.join(name)).collect(),
            };
        }
        members.extend(folders.into_iter().filter(|it| top.machine.is_file(&it.join(MANIFEST))));
    }
    members
}
