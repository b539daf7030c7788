"""Real clients in the sandbox authenticate with a secret that they never hold."""

import base64
import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from cryptography import x509

from tests.web.indexes import PIP, PYTHON, cargo_index, npm_index, python_index
from toolkeep import ConfigError, workspace_tools

VALUE = "sk-Real0Value1Of2The3Key4"
BASIC = base64.b64encode(f"me:{VALUE}".encode()).decode()
BEARER = '-H "Authorization: Bearer $KEY"'


@pytest.fixture
def shell(make, authority, level, monkeypatch):
    """Makes a function that runs commands. They reach a.test and b.test; KEY is for the first."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    monkeypatch.setenv("KEY", VALUE)
    monkeypatch.setenv("SSL_CERT_FILE", authority.bundle)

    def shell(send=("a.test",), name="KEY"):
        def run(command):
            text = tools.execute("shell_exec", {"command": command}).text
            assert VALUE not in f"{text} {events}"
            return text

        events, hosts = [], ["a.test", "b.test", "127.0.0.2"]
        secrets = {"secrets": {"send": {name: send} if send else {}}}
        tools = make(
            "developer",
            tools=secrets,
            on_event=events.append,
            allow_hosts=hosts,
            allow_private=hosts,
        )
        return run

    return shell


def require_key(site):
    """From now on, the site's pages are only for those who send the value."""

    def guarded(page):
        def answer(request):
            if request.headers["authorization"] in (VALUE, f"Bearer {VALUE}", f"Basic {BASIC}"):
                page(request)
            else:
                request.reply("who?", 401, www_authenticate='Basic realm="test"')

        return answer

    site.pages = {path: guarded(page) for path, page in site.pages.items()}


def stdout(text):
    return text.partition("stdout:")[2].partition("stderr:")[0].strip()


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def with_key(url):
    return url.replace("://", "://me:$KEY@")


def curl(site, ws, host):
    site.page("fetched")
    return f"curl -fsS {BEARER} {site.url('/0', host)}"


def requests(site, ws, host):
    pytest.importorskip("requests")
    site.page("fetched")
    get = f"requests.get({site.url('/0', host)!r}, auth=('me', os.environ['KEY']))"
    return f"{PYTHON} -c {shlex.quote(f'import os, requests; print({get}.text)')}"


def httpx(site, ws, host):
    site.page("fetched")
    get = f"httpx.get({site.url('/0', host)!r}, headers=dict(authorization=os.environ['KEY']))"
    return f"{PYTHON} -c {shlex.quote(f'import os, httpx; print({get}.text)')}"


def node(site, ws, host):
    needs("node")
    if subprocess.run(["node", "--use-env-proxy", "-e", ""], capture_output=True).returncode:
        pytest.skip("needs a Node that knows NODE_USE_ENV_PROXY")
    site.page("fetched")
    fetch = f"fetch('{site.url('/0', host)}', {{headers: {{authorization: process.env.KEY}}}})"
    return f"node -e {shlex.quote(fetch + '.then(reply => reply.text()).then(console.log)')}"


def pip(site, ws, host):
    python_index(site)
    trust = f"--trusted-host {host}" if site.scheme == "http" else ""
    index = with_key(site.url("/simple", host))
    return f"{PIP} install {trust} -i {index} -t lib demo && cat lib/demo.py"


def uv(site, ws, host):
    python_index(site)
    program = pytest.importorskip("uv").find_uv_bin()
    options = f"--no-config --python {PYTHON} -i {with_key(site.url('/simple', host))}"
    return f"{program} pip install {options} --target lib demo && cat lib/demo.py"


def npm(site, ws, host):
    needs("npm")
    npm_index(site, ws)
    token = f"--{site.url().partition(':')[2]}:_authToken=$KEY"
    options = f"--registry {site.url()} {token} --fetch-retries 0 --no-audit --no-update-notifier"
    return f"npm install {options} demo && cat node_modules/demo/a.js"


def cargo(site, ws, host):
    needs("cargo")
    cargo_index(site, ws)
    config = f'{{"dl": "{site.url("/crates")}", "auth-required": true}}'
    site.pages["/config.json"] = lambda request: request.reply(config)
    settings = [f"INDEX=sparse+{site.url()}", "TOKEN=$KEY", "CREDENTIAL_PROVIDER=cargo:token"]
    variables = " ".join(f"CARGO_REGISTRIES_MOCK_{each}" for each in settings)
    return f"{variables} cargo vendor && cat vendor/demo/src/lib.rs"


def git_push(site, ws, host):
    """Of a pack that is large enough to be sent in chunks."""
    origin = ws.parent / "origin"
    subprocess.run(["git", "init", "-q", "--bare", origin], check=True)
    hook = origin / "hooks" / "post-receive"
    hook.write_text("#!/bin/sh\ngit show main:a.txt\n")
    hook.chmod(0o755)

    def receive_pack(request, *options):
        command = ["git", "receive-pack", "--stateless-rpc", *options, origin]
        return subprocess.run(command, input=request.whole_body(), capture_output=True).stdout

    kind, service = "application/x-git-receive-pack-", b"001f# service=git-receive-pack\n0000"
    site.pages["/demo/info/refs"] = lambda request: request.reply(
        service + receive_pack(request, "--advertise-refs"), kind=f"{kind}advertisement"
    )
    site.pages["/demo/git-receive-pack"] = lambda request: request.reply(
        receive_pack(request), kind=f"{kind}result"
    )
    (ws / "a.txt").write_text("fetched\n")
    (ws / "large").write_bytes(os.urandom(2_000_000))
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qm First"
    subprocess.run(f"git init -qb main && git add . && {commit}", shell=True, cwd=ws, check=True)
    return f"git push {with_key(site.url('/demo', host))} main"


@pytest.mark.slow
@pytest.mark.parametrize("certified", [None, "a.test"], ids=["http", "https"])
@pytest.mark.parametrize("client", [curl, requests, httpx, node, pip, uv, npm, cargo, git_push])
def test_a_real_client_authenticates(shell, serve, ws, client, certified):
    site = serve(certified)
    command = client(site, ws, "a.test")
    require_key(site)
    text = shell()(command)
    assert "fetched" in text and "exit_code: 0" in text and "network:" not in text, text


@pytest.mark.slow
@pytest.mark.parametrize("client", [curl, requests, node, uv, git_push])
def test_a_real_client_authenticates_to_an_address(shell, serve, ws, client):
    site = serve("127.0.0.2", address="127.0.0.2")
    command = client(site, ws, "127.0.0.2")
    require_key(site)
    text = shell(["127.0.0.2"])(command)
    assert "fetched" in text and "exit_code: 0" in text, text


def in_dotenv(site, ws):
    (ws / ".env").write_text(f"KEY={VALUE}\nOTHER_KEY={VALUE[::-1]}\n")
    return "KEY", f". ./.env; {curl(site, ws, 'a.test')}"


def in_npmrc(site, ws):
    command = re.sub(r"--//\S+", "", npm(site, ws, "a.test"))
    (ws / ".npmrc").write_text(f"{site.url().partition(':')[2]}:_authToken={VALUE}\n")
    return "_authToken", command


def in_gits_config(site, ws):
    url = git_push(site, ws, "a.test").split()[2].replace("$KEY", VALUE)
    subprocess.run(["git", "remote", "add", "origin", url], cwd=ws, check=True)
    return "remote.origin.url", "git push -u origin main"


@pytest.mark.parametrize(
    "place", [in_dotenv, pytest.param(in_npmrc, marks=pytest.mark.slow), in_gits_config]
)
@pytest.mark.slow
def test_a_secret_in_a_hidden_file_is_sent(shell, serve, ws, place, monkeypatch):
    monkeypatch.delenv("KEY")
    site = serve("a.test")
    name, command = place(site, ws)
    require_key(site)
    text = shell(name=name)(command)
    assert "fetched" in text and text.startswith("exit_code: 0"), text


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_another_site_never_gets_the_value(shell, serve, secure):
    bound, other = serve("a.test" if secure else None), serve("b.test" if secure else None)
    run, target = shell(), other.url(host="b.test")
    placeholder = stdout(run("echo $KEY"))
    onward = bound.page(lambda it: it.reply(status=302, location=f"{target}?key={VALUE}"))
    for url in (target, onward):
        assert "hello" in run(f"curl -fsS --location-trusted {BEARER} {url}")
    assert [seen.headers["authorization"] for seen in other.seen] == [f"Bearer {placeholder}"] * 2
    assert other.seen[1].path == f"/?key={placeholder}"
    text = run(f"curl -s -H 'Host: b.test' {BEARER} {bound.url()}")
    assert "network: a request to a.test named another site in Host" in text
    assert [seen.headers["authorization"] for seen in bound.seen] == [f"Bearer {VALUE}"]


def echo_plain(request):
    request.reply(request.headers["authorization"])


def echo_gzip(request):
    request.reply(gzip.compress(request.headers["authorization"].encode()), content_encoding="gzip")


def echo_split(request):
    request.reply_in_chunks(char.encode() for char in request.headers["authorization"])


@pytest.mark.parametrize("echo", [echo_plain, echo_gzip, echo_split])
def test_an_echo_shows_the_placeholder_also_once_encoded(shell, serve, echo):
    site, run = serve("a.test"), shell()
    placeholder = stdout(run("echo $KEY"))
    encoded = stdout(run(f"curl -fsS --compressed {BEARER} {site.page(echo)} | base64"))
    assert base64.b64decode(encoded).decode() == f"Bearer {placeholder}"
    assert site.seen[0].headers["authorization"] == f"Bearer {VALUE}"


def test_a_bad_certificate_is_refused_with_its_cause(shell, serve):
    run = shell()
    causes = {"unable to get local issuer": serve("a.test", trustme.CA())}
    causes["Hostname mismatch"] = serve("b.test")
    for cause, site in causes.items():
        text = run(f"curl -fsk {BEARER} {site.url()}")
        assert f"network: a.test was sent nothing: TLS failed ({cause}" in text and not site.seen


def test_tls_is_opened_for_a_bound_host_alone_and_a_company_authority_holds(shell, serve):
    run, show = shell(), "curl -fsSv {} 2>&1 | grep -e issuer: -e hello$"
    assert "O=toolkeep authority" in run(show.format(serve("a.test").url()))
    text = run(show.format(serve("b.test").url(host="b.test")))
    assert "O=trustme" in text and "hello" in text


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_a_bound_host_is_verified_with_the_hosts_variables(shell, serve, monkeypatch, variable):
    monkeypatch.setenv(variable, os.environ["SSL_CERT_FILE"])
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "hello" in shell()(f"curl -fsS {serve('a.test').url()}")


@pytest.mark.parametrize(("path", "holds"), [("ca.crt", True), ("../ca.crt", False)])
def test_an_authority_in_the_projects_config_holds_if_commands_can_read_it(
    shell, serve, ws, path, holds
):
    company = trustme.CA()
    company.cert_pem.write_to_path(ws / path)
    subprocess.run(f"git init -q && git config http.sslCAInfo {path}", shell=True, cwd=ws)
    site = serve("b.test", company)
    shell()(f"git ls-remote {site.url(host='b.test')}")
    assert bool(site.seen) == holds


def test_a_config_file_that_leads_to_a_pipe_is_not_read(shell, ws):
    os.mkfifo(pipe := ws.parent / "pipe")
    (ws / ".npmrc").symlink_to(pipe)
    with open(pipe, "r+b", buffering=0) as ours:
        ours.write(b"first ")
        assert "exit_code: 0" in shell()("true")
        ours.write(b"second")
        assert ours.read(99) == b"first second"


def test_a_client_with_its_own_authorities_is_told_what_to_trust(shell, serve, ws, authority):
    shutil.copy(authority.bundle, ws / "ca.crt")
    text = shell()(f"curl -fs --cacert ca.crt {serve('a.test').url()}")
    assert "must trust the file that SSL_CERT_FILE names" in text


def test_no_key_and_no_value_is_in_the_scratch_folder(shell, serve, tmp_path, monkeypatch):
    company = trustme.CA()
    both = tmp_path / "with-key.pem"
    both.write_bytes(company.private_key_pem.bytes() + company.cert_pem.bytes())
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(both))
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    assert "hello" in shell()(f"curl -fsS {BEARER} {serve('a.test').url()}; env >$TMPDIR/env")
    files = {path: path.read_bytes() for path in Path(temporary).rglob("*") if path.is_file()}
    assert not [path for path, data in files.items() if b"PRIVATE KEY" in data]
    assert not [path for path, data in files.items() if VALUE.encode() in data]
    (bundle,) = (data for path, data in files.items() if path.suffix == ".crt")
    assert company.cert_pem.bytes() in bundle
    constraints = x509.load_pem_x509_certificate(bundle).extensions
    permitted = constraints.get_extension_for_class(x509.NameConstraints).value.permitted_subtrees
    assert permitted == [x509.DNSName("a.test")]


def test_without_a_secret_the_commands_trust_is_left_alone(shell, authority, monkeypatch):
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    assert f"[{authority.bundle}][]" in shell(send=())('echo "[$SSL_CERT_FILE][$GIT_SSL_CAINFO]"')


def set_up(root, hosts, **shell):
    config = {"tools": {"shell": shell, "secrets": {"send": {"KEY": hosts}}}}
    return workspace_tools(root, preset="developer", config=config)


@pytest.mark.parametrize(
    ("host", "allowed", "too_narrow"),
    [
        ("API.a.test", "a.test", "www.a.test"),
        ("*.a.test", "a.test", "api.a.test"),
        ("10.0.0.1", "10.0.0.0/8", "10.0.0.2"),
        ("10.0.0.0/24", "10.0.0.0/8", "10.0.0.0/25"),
        ("::1", "::1", "a.test"),
    ],
)
def test_a_host_under_send_must_be_allowed(ws, host, allowed, too_narrow):
    set_up(ws, [host], allow_hosts=[allowed]).close()
    for root in (ws, lambda context: ws):
        with pytest.raises(ConfigError, match=r"send\.KEY lists .* tools\.shell\.allow_hosts"):
            set_up(root, [host], allow_hosts=[too_narrow])


def test_send_needs_the_proxy_and_the_extra(ws, monkeypatch):
    with pytest.raises(ConfigError, match="network = true"):
        set_up(ws, ["a.test"], allow_hosts=["a.test"], network=True)
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with pytest.raises(ConfigError, match="needs the extra `secrets`"):
        set_up(ws, ["a.test"], allow_hosts=["a.test"])


def test_the_proxy_alone_needs_no_extra():
    code = "import sys, toolkeep._web.proxy; print('cryptography' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
