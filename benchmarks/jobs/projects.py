"""What the jobs' projects share."""

import subprocess

# Two runs that print the same hash have committed the same files.
COMMIT = "git add -A && git commit -qm Finish && git status --short && git rev-parse HEAD^{tree}"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_repository(folder):
    command = "git init -qb main && git add -A && git commit -qm Start"
    subprocess.run(command, shell=True, cwd=folder, check=True)
