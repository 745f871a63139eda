//! The homes of Maven and Gradle. Both keep credentials beside their caches.

use std::path::Path;

use crate::files::pattern;
use crate::machine::{Machine, Need};

pub(super) fn for_project(machine: &dyn Machine, _project: &Path) -> Vec<Need> {
    if machine.which("java").is_none() {
        return Vec::new();
    }
    let gradle = machine.folder_or("GRADLE_USER_HOME", ".gradle").map(|home| {
        let caches = ["caches", "wrapper", "jdks"].map(|name| Need::Cache(home.join(name)));
        let variable = Need::Set("GRADLE_USER_HOME", home.clone().into());
        Need::Scratch(home, "gradle").then(caches.into_iter().chain([variable]))
    });
    maven(machine).into_iter().chain(gradle).collect()
}

fn maven(machine: &dyn Machine) -> Option<Need> {
    let home = machine.real_path(&machine.in_home(".m2")?)?;
    let repository = Some(home.join("repository")).filter(|it| machine.is_folder(it))?;
    let mut options = format!("-Dmaven.repo.local={}", repository.display());
    let for_wrapper = [Need::Set("MAVEN_USER_HOME", home.clone().into())];
    let wrapper = Need::Cache(home.join("wrapper")).then(for_wrapper);
    let mut needs = vec![Need::Cache(repository), wrapper];
    // Maven does not use what it has cached from a mirror unless that mirror is still set.
    let mirrors = Vec::from_iter(mirrors(machine).into_iter().map(|[id, of, url]| {
        format!("<mirror><id>{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror>")
    }));
    if !mirrors.is_empty() {
        let settings = format!("<settings><mirrors>{}</mirrors></settings>\n", mirrors.concat());
        needs.push(Need::File(home.join("settings.xml"), settings));
        options.push_str(&format!(" -Duser.home={}", home.parent()?.display()));
    }
    needs.push(Need::Set("MAVEN_OPTS", options.into()));
    Some(Need::Scratch(home, "maven").then(needs))
}

pub(super) fn mirror(machine: &dyn Machine) -> Option<String> {
    let mut all = mirrors(machine).into_iter();
    all.find(|[_, of, _]| of.contains('*') || of.contains("central")).map(|[_, _, url]| url)
}

/// Each mirror's id, the repositories that it stands for, and its address without a login.
fn mirrors(machine: &dyn Machine) -> Vec<[String; 3]> {
    let file = machine.in_home(".m2/settings.xml");
    let text = file.and_then(|file| machine.read(&file)).unwrap_or_default();
    let (text, login) = (pattern(r"(?s)<!--.*?-->").replace_all(&text, ""), pattern(r"://[^/]*@"));
    let mirrors = text.split("<mirror>").skip(1).filter_map(|rest| {
        let (mirror, _) = rest.split_once("</mirror>")?;
        let field = |name: &str| {
            let (_, rest) = mirror.split_once(&format!("<{name}>"))?;
            Some(login.replace(rest.split_once('<')?.0.trim(), "://").into_owned())
        };
        Some([field("id")?, field("mirrorOf")?, field("url")?])
    });
    mirrors.collect()
}
