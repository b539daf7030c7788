import os
import sys
import tempfile
from pathlib import Path

from tests import fuzz


def main(name, seconds=180):
    import atheris

    watched = atheris.instrument_imports(include=["toolkeep", "h11", "httpx", "tomllib"])
    with watched, tempfile.TemporaryDirectory() as scratch:
        corpus, folder = Path(scratch, "corpus"), Path(scratch, "work").resolve()
        corpus.mkdir()
        folder.mkdir()
        for number, seed in enumerate(fuzz.TARGETS[name].seeds):
            (corpus / str(number)).write_bytes(os.fsencode(seed))
        with fuzz.TARGETS[name].start(folder) as target:
            flags = [f"-max_total_time={seconds}", "-timeout=10", "-len_control=5", str(corpus)]
            atheris.Setup([name, *flags], lambda raw: target(os.fsdecode(raw)))
            atheris.Fuzz()


if not sys.argv[1:] or sys.argv[1] not in fuzz.TARGETS:
    sys.exit(f"{fuzz.__doc__}\nTargets: {', '.join(fuzz.TARGETS)}")
main(*sys.argv[1:])
