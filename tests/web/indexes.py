"""Mock package indexes, each with one package named demo."""

import hashlib
import io
import json
import shlex
import sys
import tarfile
import zipfile

PYTHON = shlex.quote(sys.executable)
PIP = f"PIP_CONFIG_FILE=/dev/null {PYTHON} -m pip --disable-pip-version-check --retries 0"


def tarball(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return file.getvalue()


def publish(site, path, body, kind="application/octet-stream"):
    site.pages[path] = lambda request: request.reply(body, kind=kind)


def python_index(site):
    files = {
        "demo.py": "# fetched\n",
        "demo-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
        "demo-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    record = "demo-1.0.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record])
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    name = "demo-1.0-py3-none-any.whl"
    publish(site, "/simple/demo/", f'<!doctype html><a href="/{name}">{name}</a>', "text/html")
    publish(site, f"/{name}", wheel.getvalue())


def npm_index(site, ws):
    package = {"name": "demo", "version": "1.0.0"}
    archive = tarball({"package/package.json": json.dumps(package), "package/a.js": "// fetched"})
    dist = {"tarball": site.url("/demo.tgz"), "shasum": hashlib.sha1(archive).hexdigest()}
    listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {**package, "dist": dist}}}
    publish(site, "/demo", json.dumps({"name": "demo", **listing}), "application/json")
    publish(site, "/demo.tgz", archive)
    (ws / "package.json").write_text("{}")


def cargo_index(site, ws):
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    files = {"Cargo.toml": manifest.format("demo"), "src/lib.rs": "// fetched"}
    crate = tarball({f"demo-1.0.0/{name}": text for name, text in files.items()})
    entry = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}}
    publish(site, "/config.json", json.dumps({"dl": site.url("/crates")}))
    publish(site, "/de/mo/demo", json.dumps({**entry, "cksum": hashlib.sha256(crate).hexdigest()}))
    publish(site, "/crates/demo/1.0.0/download", crate)
    needs = '[dependencies]\ndemo = { version = "1", registry = "mock" }\n'
    (ws / "Cargo.toml").write_text(f'{manifest.format("app")}[lib]\npath = "lib.rs"\n{needs}')
    (ws / "lib.rs").touch()
