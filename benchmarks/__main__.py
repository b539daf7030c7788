"""`python run.py bench [names]`. Each figure stands beside a peer's from the same run."""

import importlib
import os
import platform
import sys
import warnings

NAMES = ["core", "ordering", "commands", "shell", "files", "memory", "web", "stress"]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()}; there are: {', '.join(NAMES)}")
warnings.simplefilter("ignore", DeprecationWarning)
print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}")
    importlib.import_module(f"benchmarks.{name}").main()
