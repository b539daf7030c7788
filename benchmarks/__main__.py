"""`python run.py bench [names]`. Each figure stands beside a peer's from the same run."""

import importlib
import os
import platform
import sys
import time
import warnings

NAMES = [
    "core",
    "ordering",
    "scaling",
    "remote",
    "commands",
    "shell",
    "supervisor",
    "toolchains",
    "proxy",
    "git",
    "undo",
    "files",
    "secrets",
    "charsets",
    "documents",
    "office",
    "web",
    "memory",
    "jobs",
    "stress",
    "soak",
]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()}; there are: {', '.join(NAMES)}")
warnings.simplefilter("ignore", DeprecationWarning)
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
chosen, start = sys.argv[1:] or NAMES, time.monotonic()
for number, name in enumerate(chosen, 1):
    minutes = (time.monotonic() - start) / 60
    print(f"\n## {name} ({number} of {len(chosen)}, after {minutes:.0f} min)", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
