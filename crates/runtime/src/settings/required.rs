//! Applies `sandbox.require`, after every layer, so that none can undo it.

use donegate_core::settings::Settings;

/// `repo` must be settled: canonical, or an address.
pub(super) fn raise(mut settings: Settings) -> Settings {
    let repos = settings.sandbox.require.iter_mut().filter_map(|it| it.repo.as_mut());
    for folder in repos.filter(|repo| repo.is_absolute()) {
        if let Ok(real) = folder.canonicalize() {
            *folder = real;
        }
    }
    let least = settings.sandbox.required_of(&settings);
    settings.sandbox.raise_to(least);
    settings
}
