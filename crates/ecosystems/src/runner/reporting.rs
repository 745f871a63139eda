//! The adapter for every runner that can be made to write a standard report.
//!
//! Each start of the runner leaves these files, where `RUN` is any name without a dot:
//!
//! | File | Holds |
//! |---|---|
//! | `RUN` | The working folder. It is written first, so that an early exit leaves a trace |
//! | `RUN.xml`, `RUN.tap`, or several such as `RUN.2.xml` | The reports |
//! | `RUN.status`, `RUN.output` | The exit status and the output, if a shim saw them |
//! | `RUN.error` | Why tests could not be built, although there may be reports of others |
//! | `RUN.cut` | Anything. A test process ended early, although the reports look whole |
//!
//! An adapter with code in the test process leaves only a [`journal`], `RUN.jsonl`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use donegate_core::text::{clip, readable};
use donegate_core::verdict::{Invocation, LoadError, Outcome, TestResult};
use regex::Regex;

use super::{ControlName, Graft, Probe, Reports, Role, Runner, Side, Suite};
use crate::files::{Files, normal, pattern};
use crate::reports::{ReportError, journal, junit, tap};

type List<T = &'static str> = &'static [T];

pub(crate) struct Reporting {
    pub name: &'static str,
    /// Programs, and the scripts that stand in for them. Each follows `reporting.sh`.
    pub shims: List<(&'static str, &'static str)>,
    /// Files for the probe's folder that are written as shims are, for a runner that is reached in
    /// another way than by PATH. Each takes the real program as its first argument.
    pub scripts: List<(&'static str, &'static str)>,
    /// Names and contents of files for the probe's folder. `filter` is there too, with the parts of
    /// the wanted ids, and `controls` with the controls' names, one a line.
    pub files: List<(&'static str, &'static str)>,
    /// Sets variables, for a runner that needs no shim.
    pub variables: fn(&mut Probe),
    /// Patterns for test files and for files that steer the tests: a folder such as `src/test/`, or
    /// the end of a path, whose file name may have one `*`.
    pub tests: List,
    pub settings: List,
    /// The side of a file that holds both, such as a build file.
    pub graft: fn(&Path, &Graft) -> Option<Side>,
    /// Mends what the standard reports of the named run gave, or reads reports of another kind.
    pub mend: fn(&mut Invocation, &str, &Origin) -> Result<(), ReportError>,
    /// Mends a test's id or file, where the report does not follow [`TestResult::id`].
    pub tidy: fn(&mut TestResult, &Origin),
    /// The text of a test file with a control of this name, if it can take one.
    pub with_control: fn(path: &Path, text: &str, name: &str) -> Option<String>,
}

impl Reporting {
    #[rustfmt::skip]
    pub(crate) const EMPTY: Self = Self {
        name: "", shims: &[], files: &[], variables: |_| {}, tests: &[], settings: &[],
        graft: |_, _| None, tidy: |_, _| {}, with_control: |_, _, _| None,
        scripts: &[], mend: |_, _, _| Ok(()),
    };

    fn invocation(&self, run: &str, origin: &Origin) -> Result<Invocation, ReportError> {
        let Reports { files, limits, .. } = origin.reports;
        let own = |suffix: &str| origin.text(run, suffix);
        let prefix = format!("{run}.");
        let mut read = Vec::new();
        for (name, raw) in files.range(prefix.clone()..).take_while(|it| it.0.starts_with(&prefix))
        {
            match name.rsplit('.').next() {
                _ if raw.is_empty() => {}
                Some("xml") => read.push(junit::read(raw, limits)?),
                Some("tap") => read.push(tap::read(raw, limits)?),
                _ => {}
            }
        }
        let mut whole = Invocation { runner: self.name.into(), ..Invocation::default() };
        whole.complete = !read.is_empty() && read.iter().all(|it| it.complete);
        let has_failed = read.is_empty() && own("status").is_some_and(|it| it.trim() != "0");
        if own("cut").is_some() {
            whole.complete = false;
        } else if has_failed || own("error").is_some() {
            let message = clip(&own("error").or_else(|| own("output")).unwrap_or_default(), 4000);
            whole.errors.push(LoadError { scope: String::new(), file: None, message });
            whole.complete = true;
        }
        for report in read {
            whole.errors.extend(report.errors);
            whole.tests.extend(report.tests);
        }
        (self.mend)(&mut whole, run, origin)?;
        for test in &mut whole.tests {
            test.file = test.file.as_deref().and_then(|it| origin.find(it));
            (self.tidy)(test, origin);
            test.location = origin.place_of_failure(test);
        }
        Ok(whole)
    }
}

impl Runner for Reporting {
    fn name(&self) -> &'static str {
        self.name
    }

    fn prepare(&self, probe: &mut Probe) {
        let prelude = include_str!("reporting.sh");
        probe.shims.extend(self.shims.iter().map(|(it, body)| (*it, format!("{prelude}{body}"))));
        for (name, body) in self.scripts {
            let (folder, reports) = (&probe.folder, &probe.reports);
            let script = format!(
                "#!/bin/sh\nDONEGATE_FOLDER={folder} DONEGATE_REPORTS={reports} DONEGATE_REAL=$1\n\
                 shift\n{prelude}{body}"
            );
            probe.files.insert((*name).into(), script.into());
        }
        probe.files.extend(self.files.iter().map(|(it, text)| ((*it).into(), (*text).into())));
        for (name, lines) in [("filter", &probe.filter), ("controls", &probe.controls)] {
            let lines = String::from_iter(lines.iter().flat_map(|it| [it.as_str(), "\n"]));
            probe.files.extend((!lines.is_empty()).then(|| (name.into(), lines.into())));
        }
        (self.variables)(probe);
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        let mut by_name = BTreeMap::<String, Vec<PathBuf>>::new();
        for path in reports.tree.paths() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            by_name.entry(name).or_default().push(path);
        }
        let runs = reports.files.iter().filter(|(name, _)| !name.contains('.'));
        let read = runs.map(|(run, folder)| {
            let folder = PathBuf::from(reports.relative(readable(folder).trim_end()));
            self.invocation(run, &Origin { reports, folder, by_name: &by_name })
        });
        let journals = reports.files.iter().filter(|(name, _)| name.ends_with(".jsonl"));
        let journals =
            journals.map(|(_, raw)| reports.limits.whole(journal::read(self.name, raw)?));
        read.chain(journals).collect()
    }

    fn declares(&self, path: &Path) -> Option<Role> {
        let among = |patterns: List| patterns.iter().any(|it| matches(it, path));
        (among(self.settings).then_some(Role::SteersTests))
            .or(among(self.tests).then_some(Role::Test))
    }

    fn graft(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        graft.each(|path| (self.graft)(path, graft))
    }

    fn plant_controls(
        &self,
        tree: &dyn Files,
        suite: &Suite,
        name: ControlName,
    ) -> Vec<(PathBuf, Vec<u8>)> {
        let mut files = Vec::from_iter(suite.files.iter().cloned());
        if files.is_empty() {
            // The baseline did not load, and so could not say where its tests are.
            files.extend(
                tree.paths().into_iter().filter(|it| self.declares(it) == Some(Role::Test)),
            );
        }
        let planted = files.into_iter().filter_map(|path| {
            let text = String::from_utf8(tree.read(&path)?).ok()?;
            let text = (self.with_control)(&path, &text, &name(&path))?;
            Some((path, text.into_bytes()))
        });
        planted.collect()
    }
}

/// Where one start of a runner took place.
pub(crate) struct Origin<'a> {
    pub reports: &'a Reports<'a>,
    /// Its working folder, relative to the repository.
    pub folder: PathBuf,
    by_name: &'a BTreeMap<String, Vec<PathBuf>>,
}

impl Origin<'_> {
    /// The text of the file `RUN.SUFFIX`.
    pub(crate) fn text(&self, run: &str, suffix: &str) -> Option<String> {
        self.reports.files.get(&format!("{run}.{suffix}")).map(|it| readable(it))
    }

    /// The file of the tree that a report means by this path, or by the end of one.
    pub(crate) fn find(&self, written: &str) -> Option<String> {
        let path = normal(self.reports.relative(written.trim_start_matches("file://")).as_ref());
        let namesakes = self.by_name.get(&*path.file_name()?.to_string_lossy())?;
        let exact = [normal(&self.folder.join(&path)), path.clone()];
        let exact = exact.iter().find(|it| namesakes.contains(it));
        // A compiler names files from the folder in which it ran.
        let end = PathBuf::from_iter(path.iter().skip_while(|it| *it == ".."));
        let found = exact.or_else(|| namesakes.iter().find(|it| it.ends_with(&end)))?;
        Some(found.to_string_lossy().into())
    }

    /// The first place in the message that lies in the test's own file, or else in the tree.
    fn place_of_failure(&self, test: &TestResult) -> Option<String> {
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"([^\s()\[\]"':]+\.\w+):(?:line )?(\d+)"#));
        if test.outcome != Outcome::Failed {
            return None;
        }
        let places = PLACE.captures_iter(&test.message).take(100);
        let places = places.filter_map(|it| Some((self.find(&it[1])?, it[2].to_owned())));
        let best = places.min_by_key(|(file, _)| test.file.as_ref() != Some(file));
        let declared =
            || Some((test.file.clone()?, test.location.as_ref()?.rsplit(':').next()?.into()));
        best.or_else(declared).map(|(file, line)| format!("{file}:{line}"))
    }
}

fn matches(pattern: &str, path: &Path) -> bool {
    if let Some(folder) = pattern.strip_suffix('/') {
        return path.ancestors().skip(1).any(|it| it.ends_with(folder));
    }
    let Some((start, end)) = pattern.split_once('*') else { return path.ends_with(pattern) };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
}
