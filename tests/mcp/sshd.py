"""A real SSH server that needs no port: ssh starts `sshd -i` as its proxy command."""

import getpass
import os
import shlex
import shutil
import subprocess
from pathlib import Path

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin:/usr/local/sbin")


def ssh_to_this_machine(folder: Path) -> list[str]:
    """The start of an argv that runs a command, with throw-away keys kept in `folder`."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / key], check=True)
    (folder / "known").write_text(f"box {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        f"UsePAM no\nPasswordAuthentication no\nSetEnv XDG_STATE_HOME={folder}/state\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # for its privilege separation
    options = {
        "ProxyCommand": shlex.join([SSHD, "-i", "-f", f"{folder}/sshd_config"]),
        "UserKnownHostsFile": folder / "known",
        "IdentitiesOnly": "yes",
        "BatchMode": "yes",
    }
    settings = [f"-o{name}={value}" for name, value in options.items()]
    return ["ssh", "-F", "none", "-i", f"{folder}/user", *settings, f"{getpass.getuser()}@box"]
