//! Python, with pytest and unittest.

mod detect;
mod grammar;
mod indents;
mod inline;
mod install;
mod moves;
mod runner;
mod toolchain;

use donegate_core::policy::HostGroup;

use crate::ecosystem::{Absence, CACHE_HOME, DATA_HOME, Ecosystem, Registry, Toolchain};
use crate::runner::{Role, graft_toml};

/// The parts of an environment. Its logs stay out, because tox writes the user's variables there.
#[rustfmt::skip]
const ENVIRONMENT: &[&str] = &["bin", "sbin", "lib", "lib64", "libexec", "include", "share", "etc",
    "ssl", "src", "pyvenv.cfg", "conda-meta", ".tox-info.json", ".gitignore"];

#[rustfmt::skip]
pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &["py", "pyi"],
    generated: &["_pb2.py"],
    grammars: &[grammar::PYTHON],
    stubs: &[".pyi"],
    project_files: &["pyproject.toml", "setup.py"],
    detectors: &[(28, detect::hatch), (29, detect::tox), (30, detect::configured_pytest),
        (31, detect::django), (32, detect::own_runner), (70, detect::package), (90, detect::test_files)],
    runners: &[&runner::Python],
    examples: &[("test_cart.py", Role::Test), ("shop/conftest.py", Role::SteersTests),
        ("contest.py", Role::Source)],
    inline_tests: &[">>> "],
    runner_words: &["pytest", "py.test", "unittest", "tox", "nox"],
    interpreters: &["python", "pypy"],
    module_file: |option, name| (option == "-m").then(|| format!("{}.py", name.replace('.', "/"))),
    nothing_to_run: &[(r"python[\d.]*: (No module named|can't open file)",
        "/usr/bin/python3: No module named pytest")],
    linter_settings: &["ruff.toml", "mypy.ini", "flake8", "pylintrc", "pyrightconfig."],
    graft_linter_keys: |path, graft| path.ends_with("pyproject.toml").then(|| {
        graft_toml(path, graft, &[&["tool", "ruff"], &["tool", "mypy"], &["tool", "pyright"],
            &["tool", "pylint"], &["tool", "black"]])
    }),
    dependency_lists: &[("**/*{requirements,constraints}*.{txt,in}", &[]), ("**/requirements/*.{txt,in}", &[]),
        ("**/Pipfile", &[]), ("**/setup.{py,cfg}", &["install_requires", "tests_require", "extras_require"]),
        ("**/pyproject.toml", &["project.dependencies", "project.optional-dependencies",
            "dependency-groups", "tool.poetry.dependencies", "tool.poetry.dev-dependencies",
            "tool.poetry.group", "tool.uv.sources", "tool.uv.dev-dependencies"])],
    lock_files: &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"],
    installers: &["pip", "pip3", "uv", "poetry", "pdm", "pipenv", "hatch", "tox"],
    only_adding: &["pip", "pip3", "--inexact"],
    absences: &[Absence::of_package(r"No module named '(\w+)'", "No module named 'six'")],
    provided_by: install::PROVIDED_BY,
    native_extensions: &["pyx", "pxd"],
    comment: Some("#"),
    suppressions: &["type: ignore", "noqa", "pylint: disable", "# pyright:",
        "# mypy:", "no_type_check", "nosec", "fmt: off", "fmt: skip", "# isort:"],
    manifests: &[
        "**/{pyproject.toml,setup.py,setup.cfg,uv.lock,poetry.lock,pdm.lock,Pipfile,Pipfile.lock}",
        "**/{hatch.toml,tox.ini,tox.toml,uv.toml,pylock.toml}",
        "**/*{requirements,constraints}*.{txt,in}", "**/requirements/*.{txt,in}"],
    dependency_folders: &["**/site-packages", "**/__pypackages__"],
    package_folders: &["site-packages"],
    secret_files: &[".pypirc"],
    leftovers: &["__pycache__/", "*.pyc", "*.egg-info/", ".pytest_cache/", ".mypy_cache/",
        ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/", ".venv", "/venv/", ".coverage",
        ".coverage.*.*", "/htmlcov/", "/coverage.xml"],
    bytecode: &[("__pycache__", ".cpython-", "py"), ("__pycache__", ".pypy", "py")],
    admitted: &["__pypackages__", ".eggs", "*.egg-info", "*.dist-info", "*.egg-link", "PKG-INFO",
        "_*_version.py", "_version_*.py", "__version__.py", "__about__.py", "*.pyd", "__pycache__/",
        "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", ".python-version"],
    withheld: &["**/conda-meta/state", "**/etc/conda/*activate.d/env_vars.*", "**/bin/p*activate"],
    environments: &[("pyvenv.cfg", ENVIRONMENT), ("conda-meta", ENVIRONMENT)],
    environment_links: &[".venv", "venv"],
    registries: &[Registry {
        group: HostGroup { name: "pypi", hosts: &["pypi.org", "files.pythonhosted.org"] },
        online: &[("UV_OFFLINE", "0")],
        mirror_variables: &["PIP_INDEX_URL", "UV_DEFAULT_INDEX"],
        configured_mirror: |machine| toolchain::pip_setting(machine, "index-url"),
        certificate_variables: &["PIP_CERT", "REQUESTS_CA_BUNDLE"],
        configured_certificates: |machine| toolchain::pip_setting(machine, "cert"),
    }],
    toolchain: Toolchain {
        marks: &["pyvenv.cfg", "conda-meta"],
        private: &[".condarc", "pip.conf", "conda-meta/state"],
        often_linked: &["python", "python3"],
        version_files: &[".python-version"],
        version_variables: &["PYENV_VERSION"],
        prefix_variables: &["VIRTUAL_ENV", "CONDA_PREFIX"],
        version_managers: &[("pyenv", "PYENV_ROOT")],
        system_settings: &["python*"],
        is_launcher: toolchain::is_launcher,
        caches: &[("pip", "PIP_CACHE_DIR", CACHE_HOME, "pip"), ("uv", "UV_CACHE_DIR", CACHE_HOME, "uv"),
            ("poetry", "POETRY_CACHE_DIR", CACHE_HOME, "pypoetry"),
            ("python3", "PLAYWRIGHT_BROWSERS_PATH", CACHE_HOME, "ms-playwright")],
        written_caches: &[("hatch", "HATCH_DATA_DIR", DATA_HOME, "hatch"),
            ("uv", "UV_PYTHON_INSTALL_DIR", DATA_HOME, "uv/python")],
        offline: &[("uv", "UV_OFFLINE", "1")],
        for_installation: toolchain::for_installation,
        for_project: toolchain::for_project,
        ..Toolchain::EMPTY
    },
    ..Ecosystem::EMPTY
};
