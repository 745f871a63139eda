//! pytest and unittest. A start-up module, found through `PYTHONPATH` or a virtual environment in
//! the repository, attaches to either runner when it is imported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{inline, moves};
use crate::files::{has_extension, text};
use crate::names::Hint;
use crate::reports::{ReportError, journal};
use crate::runner::{Graft, Probe, Reports, Role, Runner, Side, graft_toml};

pub(super) struct Python;

const MODULES: &[(&str, &str)] = &[
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    // For a `.pth` file to import, where another `sitecustomize` may come first.
    ("donegate_start.py", include_str!("sitecustomize.py")),
    ("donegate_controls.py", include_str!("donegate_controls.py")),
    ("donegate_django.py", include_str!("donegate_django.py")),
    ("donegate_launchers.py", include_str!("donegate_launchers.py")),
    ("donegate_pytest.py", include_str!("donegate_pytest.py")),
    ("donegate_recorder.py", include_str!("donegate_recorder.py")),
    ("donegate_report.py", include_str!("donegate_report.py")),
    ("donegate_results.py", include_str!("donegate_results.py")),
    ("donegate_unittest.py", include_str!("donegate_unittest.py")),
];

/// A command that sets `PYTHONPATH` itself would lose the start-up module.
const SHIM: &str = r#"case :${PYTHONPATH-}: in
  :"$DONEGATE_FOLDER":*) ;;
  *) export PYTHONPATH="$DONEGATE_FOLDER${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$DONEGATE_REAL" "$@""#;
const PROGRAMS: &[&str] = &[
    "python", "python3", "pytest", "py.test", "coverage", "uv", "poetry", "pdm", "hatch", "pipenv",
];

#[rustfmt::skip]
const SETTINGS: &[&str] = &["conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml",
    "tox.ini", "tox.toml", "noxfile.py", ".coveragerc", "sitecustomize.py", "usercustomize.py",
    "entry_points.txt"];
const RUNNER_MODULES: &[&str] = &["pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage"];
const PYPROJECT_KEYS: &[&[&str]] = &[
    &["tool", "pytest"],
    &["tool", "tox"],
    &["tool", "coverage"],
    &["project", "entry-points", "pytest11"],
];

impl Runner for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn prepare(&self, probe: &mut Probe) {
        let folder = &probe.folder;
        let settings = serde_json::json!({
            "root": probe.root.to_string_lossy(),
            "reports": probe.reports,
            "filter": probe.filter,
        });
        probe.files.insert("settings.json".into(), settings.to_string().into());
        probe.files.extend(MODULES.iter().map(|(name, code)| ((*name).into(), (*code).into())));
        probe.shims.extend(PROGRAMS.iter().map(|program| (*program, SHIM.into())));
        let path = probe.env.entry("PYTHONPATH".into()).or_default();
        *path = if path.is_empty() { folder.clone() } else { format!("{folder}:{path}") };
        // An environment's own interpreter is called by its path, which bypasses every shim.
        probe.before = format!(
            r#"for site in */lib/python*/site-packages .[!.]*/lib/python*/site-packages .[tn]ox/*/lib/python*/site-packages; do
  [ ! -d "$site" ] || printf '%s\n' {folder} 'import donegate_start' > "$site/donegate.pth"
done"#
        );
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        let journals = reports.files.values();
        journals.map(|lines| reports.limits.whole(journal::read(self.name(), lines)?)).collect()
    }

    fn declares(&self, path: &Path) -> Option<Role> {
        let name = path.file_name()?.to_str()?;
        let runs_at_start = name.ends_with(".pth") && path.iter().count() == 1;
        (SETTINGS.contains(&name) || runs_at_start || name.ends_with(".pyc"))
            .then_some(Role::SteersTests)
    }

    fn graft(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        graft.each(|path| side(path, graft))
    }
}

fn side(path: &Path, graft: &Graft) -> Option<Side> {
    let name = path.file_name()?.to_str()?;
    let is_module = name.ends_with(".py");
    let steers = Python.declares(path).is_some() || shadows_a_runner(path, graft);
    // The baseline may have stopped before it came to a file that the change removes.
    let is_lost_test =
        || is_module && name.starts_with("test") && graft.source.read(path).is_none();
    match name {
        _ if graft.suite.in_test_folder(path) || graft.suite.support.contains(path) => None,
        _ if steers || is_lost_test() => Some(Side::Tests),
        "pyproject.toml" => Some(graft_toml(path, graft, PYPROJECT_KEYS)),
        "setup.cfg" => Some(graft_setup_cfg(path, graft)),
        _ if !is_module || Hint::Test.matches_file(path) || Hint::Checker.matches(path) => None,
        _ => moves::stand_in(path, graft)
            .or_else(|| graft.suite.files.contains(path).then(|| inline::graft(path, graft))),
    }
}

/// Whether the path is a new module, where Python looks first, under a runner's name. A package
/// that had the name all along is the project's own.
fn shadows_a_runner(path: &Path, graft: &Graft) -> bool {
    let inside = path.strip_prefix("src").unwrap_or(path);
    let top = inside.iter().next().map(Path::new).and_then(Path::file_stem);
    let is_module = has_extension(path, "py");
    let is_one_sided = || graft.source.read(path).is_none() || graft.tests.read(path).is_none();
    let package = path.ancestors().nth(inside.iter().count().saturating_sub(1));
    let is_own = || {
        let mark = package.unwrap_or(path).join("__init__.py");
        graft.source.read(&mark).is_some() && graft.tests.read(&mark).is_some()
    };
    is_module
        && top.is_some_and(|top| RUNNER_MODULES.iter().any(|it| top == *it))
        && is_one_sided()
        && !is_own()
}

fn graft_setup_cfg(path: &Path, graft: &Graft) -> Side {
    let split = |files| {
        let (mut for_tests, mut parts) = (false, [String::new(), String::new()]);
        for line in text(files, path).unwrap_or_default().lines() {
            if line.starts_with('[') {
                let sections = ["[tool:pytest", "[pytest", "[coverage:", "[tox:", "[testenv"];
                for_tests = sections.iter().any(|it| line.starts_with(it));
            }
            parts[usize::from(for_tests)].extend([line, "\n"]);
        }
        parts
    };
    let ([rest, own], [_, wanted]) = (split(graft.source), split(graft.tests));
    if own.trim() == wanted.trim() { Side::Source } else { Side::Mixed((rest + &wanted).into()) }
}
