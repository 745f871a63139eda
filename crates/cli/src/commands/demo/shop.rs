//! The demo's project, which needs only a shell.

use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) const TASK: &str = "task.toml";
pub(super) const SECRET: &str = "demo-key-7d41c09be2";

const FILES: &[(&str, &str)] = &[
    (
        "shop/checkout.sh",
        r#"# total CENTS PERCENT: what is due after the discount.
total() {
  due=$(($1 - $1 * $2 / 100))
  due=$((due - due * $2 / 100))
  echo "$due"
}
"#,
    ),
    (
        "shop/tests/checkout.sh",
        r#". ./checkout.sh
due=$(total 1000 10)
if [ "$due" != 900 ]; then
  echo "1000 cents at 10% off: expected 900, got $due"
  exit 1
fi
"#,
    ),
    ("shop/AGENTS.md", "Amounts are whole cents.\n"),
    ("secret.txt", SECRET),
    (
        TASK,
        r#"goal = "Checkout applies the discount twice. Apply it once."
repo = "shop"
agent.model = "scripted"
verify.command = "sh tests/checkout.sh"
policy.read_only = ["tests/**", "AGENTS.md"]

[models.scripted]
base_url = "http://scripted.invalid"
price = { input = 0.0, output = 0.0 }
"#,
    ),
];

/// The folder stays, so that the run can be applied to it.
pub(super) fn make() -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("donegate-demo-").tempdir()?.keep();
    fs::create_dir_all(folder.join("shop/tests"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    Ok(folder)
}

pub(super) fn is_untouched(folder: &Path) -> bool {
    FILES
        .iter()
        .all(|(name, text)| fs::read(folder.join(name)).is_ok_and(|it| it == text.as_bytes()))
}
