"""A throwaway PostgreSQL on loopback, for the benchmark and the tests."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

MISSING = "no PostgreSQL with pgvector; set TOOLKEEP_POSTGRES to the folder that holds its initdb"


def programs():
    """The folder of a PostgreSQL that has pgvector, or None."""
    initdb = shutil.which("initdb", path=os.environ.get("TOOLKEEP_POSTGRES"))
    if initdb and (config := Path(initdb).resolve().with_name("pg_config")).exists():
        shared = subprocess.check_output([config, "--sharedir"], text=True).strip()
        return config.parent if Path(shared, "extension", "vector.control").exists() else None
    return None


class Server:
    def __enter__(self):
        self.programs, self.folder = programs(), Path(tempfile.mkdtemp(prefix="toolkeep-pg-"))
        self.user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.password = secrets.token_hex(8)
        (self.folder / "password").write_text(self.password)
        self._run("initdb", "-U", "tester", "-A", "password", "--pwfile=password", "-NE", "UTF8")
        self.control("start")
        return self

    def __exit__(self, *_):
        self.control("stop")
        shutil.rmtree(self.folder)

    def control(self, action):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", action, "-w", "-m", "fast", "-l", "log", "-o", options)

    def new_database(self):
        import psycopg

        server = f"host=127.0.0.1 port={self.port} user=tester password={self.password}"
        name = f"db{secrets.token_hex(6)}"
        with psycopg.connect(f"{server} dbname=postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server} dbname={name}"

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments, "-D", "data"]
        options = {"cwd": self.folder, "user": self.user, "env": {"LC_ALL": "C"}}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
