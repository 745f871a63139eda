//! A report as one HTML file, with no script and nothing to fetch.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use donegate_core::text::inert;
use minijinja::{Environment, context};

use super::{Report, TaskRuns, percent};
use crate::{ControlError, Result};

/// The names end in `.html`, which makes the engine escape every value.
const TEMPLATES: [(&str, &str); 3] = [
    ("summary.html", include_str!("page/summary.html")),
    ("task.html", include_str!("page/task.html")),
    ("runs.html", include_str!("page/runs.html")),
];

impl Report {
    pub fn write_page(&self, path: &Path) -> Result<()> {
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut page = BufWriter::new(File::create(path)?);
            self.render(&mut page)?;
            page.flush()
        };
        write().map_err(ControlError::file(path))
    }

    /// A task at a time, so that a large eval needs no more memory than its report.
    fn render(&self, page: &mut impl Write) -> io::Result<()> {
        let mut engine = Environment::new();
        engine.add_filter("percent", percent);
        engine.add_filter("inert", |text: &str| inert(text));
        for (name, source) in TEMPLATES {
            engine.add_template(name, source).map_err(io::Error::other)?;
        }
        let mut add = |name, values| {
            let part = engine.get_template(name).and_then(|template| template.render(values));
            writeln!(page, "{}", part.map_err(io::Error::other)?)
        };
        let sides = [("all tasks".to_owned(), &self.all)].into_iter();
        let sides = sides.chain(self.tags.iter().map(|(tag, side)| (tag.to_string(), side)));
        let comparisons = self.tags.iter().filter_map(|(tag, side)| {
            Some((tag.to_string(), side.comparison.as_ref()?.to_string()))
        });
        let summary = context! {
            id => self.eval_id,
            suite => self.suite.to_string_lossy(),
            tasks => self.tasks.len(),
            repeat => self.repeat,
            seed => self.seed,
            harness => self.harness,
            verdict => self.all.comparison.as_ref().map(ToString::to_string),
            comparisons => BTreeMap::from_iter(comparisons),
            caveats => self.caveats(),
            table => self.table(),
            sides => Vec::from_iter(sides.map(|(label, side)| (label, Vec::from_iter(side.arms())))),
        };
        add("summary.html", summary)?;
        let has_baseline = self.all.baseline.is_some();
        let is_ablation = self.all.candidate.ablation.is_some();
        let of = |(position, task): (usize, &TaskRuns)| {
            context! { task, has_baseline, is_ablation, is_first => position == 0 }
        };
        for name in ["task.html", "runs.html"] {
            self.tasks.iter().enumerate().try_for_each(|task| add(name, of(task)))?;
        }
        writeln!(page, "</table>\n</html>")
    }
}
