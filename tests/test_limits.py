"""What passes a limit is refused in a process that has little memory and little time."""

import subprocess
import sys

import pytest

CAPPED = """
import itertools, resource, sys, threading, toolkeep
from toolkeep.memory import SqliteMemory
store = SqliteMemory(sys.argv[1] + "/../memory.db")
tools = toolkeep.workspace_tools(
    sys.argv[1], preset="coding", web=True, memory=store, on_event=lambda event: event.to_dict()
)
threading.stack_size(1 << 20)  # the cap counts stacks and arenas, though they go unused
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (600 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
cycle = []
cycle += [cycle, cycle]
for line in sys.stdin:
    try:
        print(ascii(eval(line).text[:600]))
    except toolkeep.ConfigError as error:
        print(error)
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
    "'shell_exec', {'command': 'echo ' + 'x ' * 5_000_000}": "write_file",
    "'shell_exec', {'command': 'echo ' + '$(' * 30_000 + 'x' + ')' * 30_000}": "nests",
    "'search_files', {'pattern': '(a{1000}){1000}'}": "pattern",
    "'search_files', {'pattern': 'a' * 10_000_000}": "pattern",
    "'list_files', {'glob': '{a,b}' * 100}": "glob",
    "'web_fetch', {'url': 'http://a.test/' + 'x' * 10_000_000}": "too long",
    "'web_fetch', {'url': 'http://a.test', 'body': 'x' * 2_000_000}": "max_request_bytes",
    "'memory_save', {'content': 'x ' * 5_000_000}": "characters",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")
def test_what_passes_a_limit_is_refused_and_what_is_just_inside_works(ws):
    with open(ws / "huge", "wb") as file:
        file.write(b"a\n" * 10_000)
        file.truncate(5 << 30)
    cases = {f"tools.execute({call})": text for call, text in REFUSALS.items()}
    cases["tools.execute_batch(itertools.repeat(('list_files', {})))"] = "at most 10000 calls"
    cases["tools.execute_batch([('nothing', {})] * 10_000)[-1]"] = "no tool named"
    cases["tools.execute('write_file', {'path': 'f', 'content': 'x' * (31 << 20)})"] = "wrote"
    command = ["env", "MALLOC_ARENA_MAX=1", sys.executable, "-c", CAPPED, ws]
    done = subprocess.run(command, input="\n".join(cases), capture_output=True, text=True)
    answers = dict(zip(cases, done.stdout.splitlines(), strict=False))
    assert {k: answers.get(k) for k, v in cases.items() if v not in answers.get(k, "")} == {}
    assert done.returncode == 0 and not done.stderr
