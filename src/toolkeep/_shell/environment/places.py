"""Where tools keep programs, packages and settings. Adding a tool takes only a line here.

A place is `USUAL PATH`, or `VARIABLE=USUAL PATH` if a variable can move it. `{name}` is one of the
`BASES`. No place may hold a credential, so of a folder that does, only parts are listed.
"""

import os
import re
from collections.abc import Iterator, Mapping

# Tools write their locks and logs here, so commands get these too, but empty.
BASES = {
    "cache": "XDG_CACHE_HOME=~/.cache",
    "data": "XDG_DATA_HOME=~/.local/share",
    "config": "XDG_CONFIG_HOME=~/.config",
    "state": "XDG_STATE_HOME=~/.local/state",
    "cargo": "CARGO_HOME=~/.cargo",
    "go": "GOPATH=~/go",
    "gradle": "GRADLE_USER_HOME=~/.gradle",
    "bun": "BUN_INSTALL=~/.bun",
    "npm": "npm_config_cache=~/.npm",
}
PROGRAMS = """
    ~/.local/bin ~/.local/lib PIPX_HOME={data}/pipx ~/.local/pipx
    PYENV_ROOT=~/.pyenv UV_PYTHON_INSTALL_DIR={data}/uv/python UV_TOOL_DIR={data}/uv/tools
    POETRY_HOME={data}/pypoetry POETRY_CACHE_DIR={cache}/pypoetry POETRY_VIRTUALENVS_PATH=
    WORKON_HOME=~/.virtualenvs {data}/virtualenvs {data}/hatch {data}/pdm
    ~/miniconda3 ~/anaconda3 ~/miniforge3 ~/mambaforge MAMBA_ROOT_PREFIX=~/micromamba {data}/mamba
    ~/.conda/envs CONDA_ENVS_PATH= ~/.pixi/bin ~/.pixi/envs
    NVM_DIR=~/.nvm FNM_DIR={data}/fnm VOLTA_HOME=~/.volta PNPM_HOME={data}/pnpm {bun}/bin
    ~/.deno/bin ASDF_DATA_DIR=~/.asdf MISE_DATA_DIR={data}/mise {state}/mise
    RUSTUP_HOME=~/.rustup {cargo}/bin {go}/bin ~/sdk GOENV_ROOT=~/.goenv
    SDKMAN_DIR=~/.sdkman ~/.jdks {gradle}/jdks {gradle}/wrapper ~/.m2/wrapper
    RBENV_ROOT=~/.rbenv ~/.rvm ~/.gem/ruby {data}/gem/ruby ~/.dotnet/tools ~/.ghcup ~/.opam
    PRE_COMMIT_HOME={cache}/pre-commit COREPACK_HOME={cache}/node/corepack
    PLAYWRIGHT_BROWSERS_PATH={cache}/ms-playwright {cache}/puppeteer {cache}/Cypress
"""
STORES = """
    PIP_CACHE_DIR={cache}/pip UV_CACHE_DIR={cache}/uv {cache}/virtualenv {cache}/pdm
    ~/.conda/pkgs CONDA_PKGS_DIRS= {cache}/conda {cache}/rattler {cache}/mise
    {npm}/_cacache {npm}/_npx {cache}/pnpm ~/.pnpm-store {cache}/node-gyp
    ~/.yarn YARN_CACHE_FOLDER={cache}/yarn YARN_GLOBAL_FOLDER={data}/yarn {bun}/install
    {cache}/prisma {cargo}/registry {cargo}/git CARGO_TARGET_DIR= SCCACHE_DIR={cache}/sccache
    CCACHE_DIR={cache}/ccache {go}/pkg GOMODCACHE= GOCACHE={cache}/go-build {cache}/golangci-lint
    ~/.m2/repository {gradle}/caches ~/.ivy2/cache {cache}/coursier ~/.nuget/packages
    {cache}/composer HF_HUB_CACHE={cache}/huggingface/hub {cache}/torch
"""
# Commands get these without their credentials.
SETTINGS = """
    npm_config_userconfig=~/.npmrc ~/.yarnrc ~/.yarnrc.yml {config}/pnpm/rc
    {config}/pnpm/config.yaml ~/.bunfig.toml ~/.pip/pip.conf {config}/pip/pip.conf PIP_CONFIG_FILE=
    UV_CONFIG_FILE={config}/uv/uv.toml {config}/pypoetry/config.toml {config}/pdm/config.toml
    CONDARC=~/.condarc ~/.mambarc {cargo}/config.toml {cargo}/config {config}/go/env
    ~/.m2/settings.xml ~/.m2/toolchains.xml {gradle}/gradle.properties ~/.bundle/config ~/.gemrc
    {config}/mise/config.toml ~/.tool-versions ~/.python-version {config}/uv/.python-version
    ~/.nvmrc ~/.ruby-version ~/.conda/environments.txt {cargo}/env
"""
# In a folder of programs: where environments lie, and the files there that people keep secrets in.
ENVIRONMENTS = ". * envs/* versions/* versions/node/* candidates/*/*"
SECRETS = ".env .env.* id_rsa id_ecdsa id_ed25519 *.key credentials credentials.* auth.toml vars"
MAY_HAVE_SECRETS = """
    .condarc condarc .mambarc pip.conf etc/npmrc conf/settings.xml conda-meta/state
    bin/postactivate bin/preactivate etc/conda/activate.d/env_vars.sh
"""
# In the settings: the keys that name a store, programs, or something to read.
NAMES_A_STORE = re.compile(
    r"(.*\.)?(cache|(cache|store|target|virtual-store)-?dir|(global|cache)-?folder"
    r"|localRepository|pkgs_dirs|GO(MOD)?CACHE)",
    re.IGNORECASE,
)
NAMES_PROGRAMS = re.compile(r"(.*\.)?(envs_dirs|root_prefix|virtualenvs\.path)", re.IGNORECASE)
NAMES_A_PREFIX = re.compile("(npm_config_)?prefix", re.IGNORECASE)
NAMES_A_FILE = re.compile(
    r".*(cafile(path)?|cainfo|cert|certs|cert_(file|dir)|ca_?bundle|ssl_verify|roots_file_path"
    r"|find[-_]links|index[-_]url)",
    re.IGNORECASE,
)


class Places:
    """As the host's variables have them."""

    def __init__(self, variables: Mapping[str, str], home: str) -> None:
        self._variables, self._home = variables, home
        self.bases: dict[str, str] = {}
        self.bases = {name: self._paths(place)[0] for name, place in BASES.items()}

    def of(self, places: str) -> Iterator[str]:
        for place in places.split():
            yield from self._paths(place)

    def moved(self, places: str) -> Iterator[tuple[str, str]]:
        """The variables that move one of them, with their values."""
        for place in places.split():
            for name in self._spellings(place):
                yield name, os.path.normpath(self.expanded(self._variables[name]))

    def _paths(self, place: str) -> list[str]:
        named = [
            path for name in self._spellings(place) for path in self._variables[name].split(":")
        ]
        usual = place.rpartition("=")[2].format(**self.bases)
        paths = (self.expanded(path) for path in [*named, usual])
        return [os.path.normpath(path) for path in paths if path.startswith("/")]

    def _spellings(self, place: str) -> set[str]:
        name = place.rpartition("=")[0]
        return {each for each in (name, name.upper()) if self._variables.get(each)}

    def expanded(self, path: str) -> str:
        return re.sub(r"\A(~|\$HOME|\$\{(user\.home|HOME)\})(?=/)", lambda _: self._home, path)
