"""Static package indexes. Each has `first`, `second` and `third`, which give their own names."""

import hashlib
import io
import json
import tarfile
import zipfile

from tests.machine.user import put
from tests.web.indexes import tarball

NAMES = ("first", "second", "third")
POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def wheels(index):
    for name in NAMES:
        info, file = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
        files = {
            f"{name}.py": f"print('{name}')\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in [*files, f"{info}/RECORD"])
        put(index.folder / file, wheel := zipped(files))
        link = f'<a href="../{file}#sha256={hashlib.sha256(wheel).hexdigest()}">{file}</a>'
        put(index.folder / name / "index.html", f"<!doctype html>{link}")


def npm_packages(index):
    for name in NAMES:
        package = {"name": name, "version": "1.0.0"}
        files = {"package.json": json.dumps(package), "index.js": f"console.log('{name}')"}
        archive = tarball({f"package/{path}": text for path, text in files.items()})
        put(index.folder / f"{name}.tgz", archive)
        dist = {"tarball": f"{index.url}/{name}.tgz", "shasum": hashlib.sha1(archive).hexdigest()}
        listing = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": {**package, "dist": dist}},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        }
        put(index.folder / name, json.dumps(listing))


def crates(index):
    put(index.folder / "config.json", json.dumps({"dl": index.url + "/{crate}.crate"}))
    for name in NAMES:
        files = {
            "Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n',
            "src/lib.rs": f'pub const NAME: &str = "{name}";',
        }
        crate = tarball({f"{name}-1.0.0/{path}": text for path, text in files.items()})
        put(index.folder / f"{name}.crate", crate)
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        put(index.folder / name[:2] / name[2:4] / name, json.dumps(entry))


def go_modules(index):
    for name in NAMES:
        module, versions = f"module example.com/{name}\n", index.folder / f"example.com/{name}/@v"
        files = {"go.mod": module, "a.go": f'package {name}\nconst Name = "{name}"\n'}
        put(versions / "list", "v1.0.0\n")
        put(versions / "v1.0.0.mod", module)
        put(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
        top = f"example.com/{name}@v1.0.0"
        put(versions / "v1.0.0.zip", zipped({f"{top}/{at}": text for at, text in files.items()}))


def maven_name(name):
    return f"<groupId>g</groupId><artifactId>{name}</artifactId><version>1</version>"


def poms(index):
    """Maven's plugins are not on every machine, and a parent needs none."""
    for name in NAMES:
        pom = POM.format(f"{maven_name(name)}<packaging>pom</packaging>")
        put(index.folder / f"g/{name}/1/{name}-1.pom", pom)
        put(index.folder / f"g/{name}/1/{name}-1.pom.sha1", hashlib.sha1(pom.encode()).hexdigest())


def conda_packages(index):
    packages = {}
    for name in NAMES:
        about = {"name": name, "version": "1", "build": "0", "build_number": 0, "depends": []}
        about |= {"noarch": "generic", "subdir": "noarch"}
        files = {
            "info/index.json": json.dumps(about),
            "info/files": f"bin/{name}\n",
            f"bin/{name}": f"#!/bin/sh\necho {name}\n",
        }
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        file, content = f"{name}-1-0.tar.bz2", buffer.getvalue()
        put(index.folder / "noarch" / file, content)
        packages[file] = about | {"md5": hashlib.md5(content).hexdigest(), "size": len(content)}
    put(index.folder / "noarch/repodata.json", json.dumps({"packages": packages}))
