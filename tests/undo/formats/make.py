"""Makes the sample of the current format. Run it once, when the format's number is raised."""

import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

from toolkeep import workspace_tools
from toolkeep._undo.database import FORMAT

BEFORE = """
    echo before > edited; mkdir -m 750 folder; ln -s ../edited folder/link
    echo '#!/bin/sh' > folder/tool; chmod 755 folder/tool; mkdir old
"""

if __name__ == "__main__":
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as state:
        subprocess.run(BEFORE, shell=True, cwd=root, check=True)
        config = {"tools": {"undo": {"path": state}}}
        with workspace_tools(root, preset="developer", config=config) as tools:
            checkpoint = tools.checkpoint()
            tools.execute("write_file", {"path": "edited", "content": "after\n"})
            command = "rm -r folder; echo new > created; touch -d @1000 created; mv old moved"
            tools.execute("shell_exec", {"command": command})
        (folder,) = Path(state).glob("history/*")
        sample = Path(__file__).with_name(str(FORMAT))
        with tarfile.open(sample.with_suffix(".tar.gz"), "w:gz") as archive:
            archive.add(folder, ".")
        sample.with_suffix(".checkpoint").write_text(checkpoint)
