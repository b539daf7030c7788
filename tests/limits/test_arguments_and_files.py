"""The limits on what a call brings, and on the files that it reads."""

import json
import struct
import zipfile
import zlib

import pytest

SETUP = """
import socket
from toolkeep.memory import SqliteMemory
store = SqliteMemory(root + "/../memory.db")
listener = socket.create_server(("127.0.0.2", 0))
url = "http://%s:%d/" % listener.getsockname()
tools = toolkeep.workspace_tools(
    root,
    preset="coding",
    config={"tools": {"web": {"allow_private": ["127.0.0.2"]}}},
    web=True,
    memory=store,
    on_event=lambda event: event.to_dict(),
)
developer = toolkeep.workspace_tools(
    root + "/../project", preset="developer", approve=lambda request: True
)
cycle = []
cycle += [cycle, cycle]
"""
REFUSALS = {
    "'write_file', {'path': 'f', 'content': 'x' * (33 << 20)}": "33554432 characters",
    "'write_file', ' ' * (33 << 20)": "33554432 characters",
    "'read_file', {'path': [0] * 100_001}": "100000 values",
    "'read_file', '[' + '0,' * 1_000_000 + '0]'": "100000 values",
    "'read_file', {'path': cycle}": "100000 values",
    "'read_file', {'path': eval('[' * 40 + ']' * 40)}": "32 deep",
    "'read_file', '[' * 1_000_000": "32 deep",
    "'read_file', {'path': 'f', 'offset': '[' * 1_000_000}": "32 deep",
    "'x' * 1_000_000": "The tools are",
    "'read_file', {'path': 'a/' * 5_000_000}": "4096 characters",
    "'edit_file', {'path': 'huge', 'old_string': 'a', 'new_string': 'b'}": "max_edit_bytes",
    "'shell_exec', {'command': 'echo ' + 'x ' * 5_000_000}": "over 128 KiB",
    "'shell_exec', {'command': 'echo ' + '$(' * 30_000 + 'x' + ')' * 30_000}": "nests",
    "'search_files', {'pattern': '(a{1000}){1000}'}": "pattern",
    "'search_files', {'pattern': 'a' * 10_000_000}": "pattern",
    "'list_files', {'glob': '{a,b}' * 100}": "glob",
    "'list_files', {'glob': '{a,b}' * 8 + '[ab]' * 4 + 'x' * 900}": "glob is too long",
    "'web_fetch', {'url': url + 'x' * 10_000_000}": "too long",
    "'web_fetch', {'url': url, 'body': 'x' * 2_000_000}": "max_request_bytes",
    "'memory_save', {'content': 'x ' * 5_000_000}": "100,000",
    "'memory_save', {'content': 'x', 'tags': [*map(str, range(50_000))]}": "32",
    "'memory_search', {'query': 'x ' * 5_000_000}": "2,000",
    "'web_fetch', {'url': url, 'headers': {'a': 'x' * 10_000_000}}": "headers",
    "'read_file', {'path': 'wide.png'}": "80 million",
    "'read_file', {'path': 'packed.docx'}": "100 times its size",
    "'read_file', {'path': 'packed.docx', 'pages': '1-,' * 10_000_000}": "pages: it has over",
    "'edit_file', dict(path='a', old_string='a', new_string='b' * 10**6, replace_all=True)": (
        "max_edit_bytes"
    ),
    "'shell_exec', {'command': 'eval ' * 11 + 'x ' * 60_000}": "nests",
}
DEVELOPER_REFUSALS = {
    "'shell_exec', {'command': 'true', 'hosts': ['a.test'] * 21}": "at most 20",
    "'shell_exec', {'command': 'true', 'hosts': ['a' * 10_000_000]}": "not one host",
    "'shell_exec', {'command': 'true', 'workdir': 'a/' * 5_000_000}": "4096 characters",
    "'job_output', {'job_id': 'x' * 10_000_000}": "no job",
    "'undo', {'steps': 10**100}": "no further call",
}
# Small files that would take gigabytes if they were unfolded.
SURVIVED = {
    "'read_file', {'path': 'headings.ipynb', 'offset': 2}": "shown as it is stored",
    "'read_file', {'path': 'huge.ipynb', 'limit': 1}": "over 64 MB",
    "'list_files', {'path': 'repository'}": "kept.txt",
}


def write_sparse(path, size):
    with open(path, "wb") as file:
        file.write(b"a\n" * 10_000)
        file.truncate(size)


def write_wide_png(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT")


def write_packed_docx(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * (20 << 20))


def write_notebook_with_headings(path):
    sources = ["[" * 100_000 + "output]", *[""] * 10_000]
    path.write_text(json.dumps({"cells": [{"cell_type": "raw", "source": s} for s in sources]}))


def write_repository_with_long_paths(top):
    """In version 4 of the index, an entry of 65 bytes can repeat a path of 4,000."""
    (top / ".git").mkdir(parents=True)
    for name, text in {".git/HEAD": "", ".gitignore": "*.o", "a.o": "", "kept.txt": ""}.items():
        (top / name).write_text(text)
    count, before_path = 250_000, bytes(62)
    first, same_length = before_path + b"\0" + b"a" * 4000 + b"\0", before_path + b"\1b\0"
    header = struct.pack(">4sII", b"DIRC", 4, count)
    (top / ".git/index").write_bytes(header + first + same_length * (count - 1))


@pytest.mark.slow
def test_what_passes_a_limit_is_refused_and_what_is_just_inside_works(ws, capped):
    (ws.parent / "project").mkdir()
    (ws / "a").write_text("a" * 10_000)
    write_sparse(ws / "huge", 5 << 30)
    write_sparse(ws / "huge.ipynb", 5 << 30)
    write_wide_png(ws / "wide.png")
    write_packed_docx(ws / "packed.docx")
    write_notebook_with_headings(ws / "headings.ipynb")
    write_repository_with_long_paths(ws / "repository")
    cases = {f"tools.execute({call})": text for call, text in (REFUSALS | SURVIVED).items()}
    cases |= {f"developer.execute({call})": text for call, text in DEVELOPER_REFUSALS.items()}
    cases["tools.execute_batch(itertools.repeat(('list_files', {})))"] = "at most 10000 calls"
    cases["tools.execute_batch([('nothing', {})] * 10_000)[-1]"] = "no tool named"
    cases["tools.execute('write_file', {'path': 'f', 'content': 'x' * (31 << 20)})"] = "wrote"
    capped(cases, SETUP)
