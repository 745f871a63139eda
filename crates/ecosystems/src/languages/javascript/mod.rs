//! JavaScript and TypeScript, with npm, Yarn, pnpm and bun.

mod detect;
mod grammar;
mod imports;
mod in_source;
mod journal;
mod npm;
mod package;
mod runner;
mod settings;
mod sides;
mod stryker;
#[cfg(test)]
mod tests;
mod toolchain;

use donegate_core::policy::HostGroup;

use crate::ecosystem::{Absence, CACHE_HOME, Ecosystem, HOME, Registry, Toolchain};
use crate::runner::{Role, graft_json};
use runner::JavaScript;

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte"],
    generated: &[".min.js", "-lock.json", "-lock.yaml"],
    grammars: &[grammar::JAVASCRIPT, grammar::TYPESCRIPT, grammar::TSX],
    mutators: &[stryker::STRYKER],
    stubs: &[".d.ts", ".d.mts", ".d.cts"],
    project_files: &["package.json"],
    detectors: &[(40, detect::with_script), (76, detect::detect)],
    runners: &[&JavaScript::Jest, &JavaScript::Vitest, &JavaScript::Mocha, &JavaScript::Ava,
        &JavaScript::Playwright, &JavaScript::Bun, &JavaScript::Deno, &JavaScript::Node],
    examples: &[("src/cart.spec.tsx", Role::Test), ("jest.config.js", Role::SteersTests),
        ("src/jest-plugin.js", Role::Source)],
    inline_tests: &["import.meta.vitest"],
    runner_words: &["jest", "vitest", "mocha", "_mocha", "ava", "tap", "--test"],
    test_subcommands: &["deno", "bun", "playwright"],
    interpreters: &["node", "tsx", "ts-node", "deno", "bun"],
    task_files: &[("npm", &[".npmrc"]), ("npx", &[".npmrc"]), ("pnpm", &[".npmrc"]),
        ("yarn", &[".yarnrc", ".yarnrc.yml"]),
        ("mocha", &[".mocharc.js", ".mocharc.cjs", ".mocharc.json", ".mocharc.yml", ".mocharc.yaml"])],
    scripts: npm::scripts,
    nothing_to_run: &[(r"Missing script: |Could not read package\.json|enoent.*package\.json",
        "npm error Missing script: \"test\"")],
    linter_settings: &["eslintrc", "eslintignore", "eslint.config.", "biome.json", "prettierrc",
        "prettierignore", "tsconfig."],
    graft_linter_keys: |path, graft| path.ends_with("package.json")
        .then(|| graft_json(path, graft, &[&["eslintConfig"], &["prettier"]])),
    dependency_lists: &[("**/package.json", &["dependencies", "devDependencies",
        "optionalDependencies", "overrides", "resolutions", "pnpm.overrides"])],
    lock_files: &["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"],
    installers: &["npm", "pnpm", "yarn", "bun"],
    absences: &[Absence::of_package(r"Cannot find (?:module|package) '((?:@[\w-]+/)?\w[\w-]*)'",
        "Cannot find package 'chai' imported from a.js")],
    comment: Some("//"),
    suppressions: &["eslint-disable", "@ts-ignore", "@ts-expect-error", "@ts-nocheck",
        "prettier-ignore", "biome-ignore"],
    manifests: &["**/package.json", "**/package-lock.json", "**/npm-shrinkwrap.json",
        "**/yarn.lock", "**/pnpm-lock.yaml", "**/pnpm-workspace.yaml", "**/bun.lock",
        "**/bun.lockb", "**/.yarnrc.yml", "**/.pnpmfile.cjs", "**/patches/*.patch"],
    dependency_folders: &["**/node_modules/**"],
    package_folders: &["node_modules"],
    module_folders: &["node_modules"],
    secret_files: &[".npmrc"],
    leftovers: &["node_modules", ".nyc_output/", ".eslintcache", ".parcel-cache/", ".next/", ".turbo/",
        ".pnpm-store/", "/coverage/lcov.info", "/coverage/lcov-report/", "/coverage/coverage-*.json",
        "/coverage/clover.xml", "/coverage/tmp/", "playwright-report/", ".last-run.json"],
    admitted: &["node_modules", "bower_components", "jspm_packages", "*.node", "package-lock.json",
        "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb", ".nvmrc", ".node-version"],
    // Bundlers write the values of `.env` into what they cache.
    withheld: &["**/node_modules/.cache", "**/node_modules/.vite"],
    admitted_beside: &[("binding.gyp", &["build/Release"]),
        ("package.json", &[".pnp.cjs", ".pnp.js", ".pnp.loader.mjs", ".pnp.data.json", ".pnpm-store",
            ".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz", ".yarn/releases",
            ".yarn/plugins"])],
    registries: &[Registry {
        group: HostGroup { name: "npm", hosts: &["registry.npmjs.org", "registry.yarnpkg.com",
            "repo.yarnpkg.com"] },
        online: &[("npm_config_offline", "false"), ("pnpm_config_offline", "false")],
        mirror_variables: &["npm_config_registry", "NPM_CONFIG_REGISTRY", "pnpm_config_registry",
            "YARN_NPM_REGISTRY_SERVER"],
        configured_mirror: |machine| npm::setting(machine, "registry"),
        certificate_variables: &["NODE_EXTRA_CA_CERTS"],
        configured_certificates: |machine| npm::setting(machine, "cafile"),
    }],
    toolchain: Toolchain {
        private: &["etc/npmrc"],
        private_in_system: &["/usr/etc/npmrc", "/usr/local/etc/npmrc"],
        often_linked: &["node", "npm"],
        version_files: &[".node-version"],
        version_variables: &["NODENV_VERSION"],
        managed_folders: &["node_modules", "pnpm", ".deno"],
        caches: &[("npm", "npm_config_cache", HOME, ".npm"),
            ("pnpm", "pnpm_config_cache_dir", CACHE_HOME, "pnpm"),
            ("bun", "BUN_INSTALL_CACHE_DIR", HOME, ".bun/install/cache"),
            ("deno", "DENO_DIR", CACHE_HOME, "deno"),
            ("node", "COREPACK_HOME", CACHE_HOME, "node/corepack"),
            ("node", "CYPRESS_CACHE_FOLDER", CACHE_HOME, "Cypress"),
            ("node", "PUPPETEER_CACHE_DIR", HOME, ".cache/puppeteer"),
            ("node", "PLAYWRIGHT_BROWSERS_PATH", CACHE_HOME, "ms-playwright")],
        // Playwright's servers keep profiles there too, with their logins.
        only_in_caches: &[("ms-playwright", &["chromium", "firefox", "webkit", "ffmpeg", ".links"])],
        // npm's logs hold the command lines of the user's other work. Deno keeps `localStorage` there.
        private_in_caches: &["_logs", "location_data"],
        offline: &[("npm", "npm_config_offline", "true"), ("npm", "npm_config_update_notifier", "false"),
            ("pnpm", "pnpm_config_offline", "true"), ("pnpm", "pnpm_config_update_notifier", "false"),
            ("yarn", "YARN_ENABLE_TELEMETRY", "0")],
        proxy: &[("YARN_HTTP_PROXY", "http://127.0.0.1:{port}"),
            ("YARN_HTTPS_PROXY", "http://127.0.0.1:{port}")],
        homes: toolchain::homes,
        for_project: toolchain::for_project,
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};
