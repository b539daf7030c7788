"""Runs the self-test and the canaries on Debian's kernels under QEMU, as root and as a user.

    python -m tests.kernels KERNEL... [-- pytest arguments]

A kernel is a linux-image package for amd64: a .deb file, or a name for `apt-get download`. This
needs Debian on x86_64 with qemu-system-x86, busybox-static and cpio, but no KVM. The guests' output
goes to stderr, and a line for each kernel to stdout.
"""

import compileall
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from toolkeep._sandbox import levels, selftest
from toolkeep._sandbox.backends import linux

CANARIES = "tests/sandbox/test_canaries.py"
DEFAULT_TESTS = [
    f"{CANARIES}::test_every_canary_can_be_reached_without_a_sandbox",
    f"{CANARIES}::test_the_canary_table[full-None]",
    f"{CANARIES}::test_the_canary_table[guarded-None]",
    f"{CANARIES}::test_the_table_holds_for_a_job_and_with_the_proxy_on",
    "tests/kernels.py::test_a_command_renames_between_folders_and_commits",
]
USERS = {"root": 0, "user": 1000}
TIMEOUT = 3600
# Those for the shared folders, then those that an installed system would load on demand.
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay", "tcp_diag", "udp_diag", "unix_diag"]
QEMU = "qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 2G -nodefaults -nic none -no-reboot"

# The initramfs can't be left by pivot_root, which level full needs, so the root is a tmpfs.
INIT = """#!/busybox sh
set -e
for module in {modules}; do /busybox insmod /$module.ko; done
/busybox mkdir /new
/busybox mount -t tmpfs -o mode=755 root /new
/busybox cp -a /guest/. /new
share() {{
    /busybox mkdir -p "/new$2"
    /busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 $1 "/new$2"
}}
{shares}
exec /busybox switch_root /new /bin/sh /start
"""
START = """export PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 PYTHONPATH=/checkout/src
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
mkdir -p /proc /sys /dev /home
mkdir -p -m 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
busybox ip link set lo up
cd /checkout
for id in {ids}; do
    install -d -o $id -g $id /home/$id
    HOME=/home/$id setpriv --reuid $id --regid $id --clear-groups {command} </dev/null
    echo "uid $id ended with $?"
done
busybox reboot -f
"""


@pytest.mark.parametrize("sandbox", ["full", "guarded"])
def test_a_command_renames_between_folders_and_commits(make, ws, sandbox):
    def git(arguments):
        return subprocess.check_output(["git", *arguments.split()], cwd=ws, text=True)

    for arguments in ("init -q", "config user.name Test", "config user.email test@example.com"):
        git(arguments)
    # Where a rename fails, mv would copy.
    rename = """perl -e 'rename "a/file", "b/file" or die $!'"""
    command = f"mkdir a b && echo text > a/file && {rename} && git add . && git commit -m first"
    tools = make(preset="developer", sandbox=sandbox)
    text = tools.execute("shell_exec", {"command": command}).text
    assert text.startswith("exit_code: 0"), text
    assert git("show HEAD:b/file") == "text\n"


def run_in_guest(arguments):
    print(f"Linux {os.uname().release}, uid {os.getuid()}: {linux.kernel_features()}")
    verdicts = []
    for backend in levels.candidates():
        verdicts.append(selftest.verdict(backend))
        print(backend, verdicts[-1], flush=True)
    options = ["-v", "--tb=short", "--color=no", "-p", "no:cacheprovider"]
    plugins = ["-p", "pytest_timeout", "-p", "pytest_asyncio.plugin"]
    status = pytest.main([*options, *plugins, *arguments])
    return int(status != 0 or not all(verdict.holds for verdict in verdicts))


def snapshot(folder):
    """So that an edit made during the run doesn't reach the guests."""
    checkout = Path(__file__).parents[1]
    for name in ("src", "tests"):
        shutil.copytree(checkout / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(checkout / "pyproject.toml", folder)
    compileall.compile_dir(folder / "src", ddir="/checkout/src", quiet=1)


def unpack(package, folder):
    """A recent linux-image package only depends on those with the kernel and its modules."""
    deb = Path(package)
    if deb.suffix != ".deb":
        downloads = Path(tempfile.mkdtemp(dir=folder))
        subprocess.run(["apt-get", "-qq", "download", package], cwd=downloads, check=True)
        [deb] = downloads.iterdir()
    subprocess.run(["dpkg-deb", "--extract", deb, folder], check=True)
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    for name, version in re.findall(r"(linux-(?:image|binary|modules)-\S+) \(= (\S+)\)", depends):
        beside = deb.with_name(f"{name}_{version}_amd64.deb")
        unpack(beside if beside.exists() else f"{name}={version}", folder)


def modules(names, unpacked):
    """Their contents by name, each after those it needs. One without a file is built in."""
    found = {}
    for name in filter(None, names):
        for path in unpacked.rglob(f"{name}.ko*"):
            code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            depends = re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(",")
            found |= modules(depends, unpacked) | {name: code}
    return found


def write_guest_root(root, arguments):
    (root / "etc").mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
    shutil.copy("/etc/ld.so.cache", root / "etc")
    accounts = (f"{name}:x:{uid}:{uid}::/home/{uid}:/bin/sh\n" for name, uid in USERS.items())
    (root / "etc/passwd").write_text("".join(accounts))
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    command = shlex.join([sys.executable, "-m", "tests.kernels", "--in-guest", *arguments])
    ids = " ".join(map(str, USERS.values()))
    (root / "start").write_text(START.format(ids=ids, command=command))


def initramfs(unpacked, shares, arguments):
    root = unpacked / "initramfs"
    write_guest_root(root / "guest", arguments)
    shutil.copy(shutil.which("busybox"), root)
    needed = modules(MODULES, unpacked)
    for name, code in needed.items():
        (root / f"{name}.ko").write_bytes(code)
    mounts = "\n".join(f"share s{tag} {shlex.quote(path)}" for tag, path in enumerate(shares))
    (root / "init").write_text(INIT.format(modules=" ".join(needed), shares=mounts))
    (root / "init").chmod(0o755)
    pack = "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs.cpio"
    subprocess.run(pack, shell=True, cwd=root, check=True)
    return unpacked / "initramfs.cpio"


def boot(unpacked, checkout, arguments):
    """Returns what the guest printed."""
    shares = {path: path for path in sorted({"/usr", sys.base_prefix, sys.prefix})}
    shares["/checkout"] = checkout
    command = ["timeout", "--foreground", str(TIMEOUT), "nice", *QEMU.split()]
    command += ["-kernel", next(unpacked.rglob("vmlinuz*"))]
    command += ["-initrd", initramfs(unpacked, shares, arguments)]
    command += ["-append", "console=ttyS0 quiet panic=-1", "-display", "none", "-serial", "stdio"]
    for tag, source in enumerate(shares.values()):
        options = f"mount_tag=s{tag},security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={source},{options}"]
    lines = []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as qemu:
        for line in qemu.stdout:
            sys.stderr.write(line)
            lines.append(line)
    return "".join(lines)


def passes(package, checkout, arguments):
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        try:
            unpack(package, Path(folder))
        except subprocess.CalledProcessError as error:
            print(f"{package}: FAILED, since {error.cmd[0]} did", flush=True)
            return False
        output = boot(Path(folder), checkout, arguments)
    failed = [name for name, uid in USERS.items() if f"uid {uid} ended with 0\n" not in output]
    result = f"FAILED as {' and '.join(failed)}" if failed else f"passed as {' and '.join(USERS)}"
    print(f"{package}: {result} in {time.monotonic() - start:.0f} s", flush=True)
    return not failed


def main(arguments):
    if arguments[:1] == ["--in-guest"]:
        return run_in_guest(arguments[1:])
    split = arguments.index("--") if "--" in arguments else len(arguments)
    packages, tests = arguments[:split], arguments[split + 1 :] or DEFAULT_TESTS
    if not packages or packages[0].startswith("-"):
        return __doc__
    os.umask(0o022)  # the guest's ordinary user reads what is made here
    with tempfile.TemporaryDirectory() as folder:
        checkout = Path(folder, "checkout")
        snapshot(checkout)
        results = [passes(package, checkout, tests) for package in packages]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
