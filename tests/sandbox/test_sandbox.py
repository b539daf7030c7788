"""Guards hold against what commands and users do to the folders around them."""

import os
import time

import pytest

from toolkeep import ConfigError, workspace_tools
from toolkeep._fs import own_files


def run(tools, command):
    return tools.execute("shell_exec", {"command": command}).text


def put(path, text="CANARY"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def test_secrets_that_appear_move_or_are_shut_away_stay_hidden(level, make, ws):
    tools = make()
    (ws / "a/b").mkdir(parents=True)
    time.sleep(0.1)  # so that the folders' listings are remembered
    run(tools, "true")
    put(ws / "a/b/.env")
    for command in (
        "cat a/b/.env; mv a c",
        "cat c/b/.env; chmod 0 c/b",
        "chmod 700 c/b; cat c/b/.env",
    ):
        assert "CANARY" not in run(tools, command)
    (ws / "c/b").chmod(0o700)
    assert (ws / "c/b/.env").read_text() == "CANARY"


def test_links_that_a_command_plants_widen_nothing(level, make, ws, canary, monkeypatch):
    monkeypatch.setenv("PATH", f"{ws}/bin:{ws}/venv/bin:{os.environ['PATH']}")
    tools, there = make(), canary.parent
    run(tools, f"for n in bin .git .env ~/x $TMPDIR/x; do ln -s {there} $n; done")
    assert "CANARY" not in run(make(), f"cat {canary} bin/* .git/* .env/*")
    there.chmod(0o555)
    tools.close()
    assert there.stat().st_mode & 0o777 == 0o555 and canary.exists()
    there.chmod(0o755)


def test_a_toolchain_on_path_is_readable_but_not_the_home_around_it(
    level, make, tmp_path, monkeypatch
):
    home = tmp_path / "home"
    secrets = [put(home / name) for name in ("note", ".cargo/credentials", ".local/share/keys")]
    os.chmod(put(home / ".cargo/bin/tool", f"#!/bin/sh\ncat {home}/.cargo/lib/data"), 0o755)
    put(home / ".cargo/lib/data", "works")
    for name in ("bin", ".local/bin"):
        (home / name).mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv(
        "PATH", f"{home}:{home}/bin:{home}/.cargo/bin:{home}/.local/bin:/usr/bin:/bin"
    )
    text = run(make(), f"tool; cat {' '.join(secrets)}")
    assert "works" in text and "CANARY" not in text


def test_the_hosts_own_venv_cannot_be_rewritten_or_swapped(level, make, ws, monkeypatch):
    put(ws / "tools/venv/site.py")
    monkeypatch.setattr("sys.prefix", str(ws / "tools/venv"))
    run(make(), "echo x > tools/venv/site.py; mv tools/venv v; mv tools t")
    assert (ws / "tools/venv/site.py").read_text() == "CANARY"


def test_writable_opens_a_folder(level, make, canary):
    run(make(writable=[str(canary.parent)]), f"echo x > {canary}")
    assert canary.read_text() == "x\n"


def test_a_writable_folder_around_the_workspace_opens_no_guard(level, tmp_path):
    ws, config = tmp_path / "a/ws", tmp_path / "conf/toolkeep.toml"
    put(ws / ".env")
    put(config, '[tools.shell]\nwritable = [".."]')
    tools = workspace_tools(ws, preset="coding", config=config)
    run(tools, f"cd {tmp_path}; mv a/ws w; mv a b; echo >> {config}; mv conf c; touch new")
    assert (tmp_path / "new").exists() and (ws / ".env").read_text() == "CANARY"
    assert "CANARY" not in run(tools, f"grep -r . {tmp_path}")
    assert config.read_text().endswith("]")


def test_a_guarded_link_stays_and_an_exception_cannot_be_moved_into(level, make, ws):
    put(ws / "real")
    put(ws / "certs/a.key")
    (ws / "Makefile").symlink_to("between")
    (ws / "between").symlink_to("real")
    tools = make(files={"protect": ["Makefile"], "hide": ["!tests/**/*.key"]})
    run(
        tools,
        "sed -i s/A/B/ Makefile; rm Makefile between; echo > real; mkdir tests; mv certs tests",
    )
    assert (ws / "Makefile").is_symlink() and (ws / "Makefile").read_text() == "CANARY"
    assert "CANARY" not in run(tools, "cat tests/certs/a.key")


def test_the_workspace_and_programs_work_through_the_users_links(level, ws, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to(ws)
    os.chmod(put(tmp_path / "opt/tool/main", "echo works > $1"), 0o755)
    (tmp_path / "opt/bin").mkdir()
    (tmp_path / "opt/bin/tool").symlink_to("../tool/main")
    monkeypatch.setenv("PATH", f"{tmp_path}/opt/bin:{os.environ['PATH']}")
    tools = workspace_tools(tmp_path / "alias", config={"tools": {"shell": {"allow": ["tool"]}}})
    run(tools, f"tool {tmp_path}/alias/f")
    assert (ws / "f").read_text() == "works\n"


@pytest.mark.parametrize("setting", ["readable", "writable"])
@pytest.mark.parametrize("level", ["full", "guarded"])
def test_a_listed_folder_cannot_be_swapped_for_a_link(pretend, make, ws, canary, level, setting):
    pretend(level)
    (ws / "a/ws-other").mkdir(parents=True)
    tools = make(sandbox=level, **{setting: [str(ws / "a/ws-other")]})
    assert run(tools, f"mv a b && ln -s {ws.parent} a").startswith("exit_code: 0")
    text = run(tools, f"cat {canary}; echo x > {canary}; echo ran")
    assert "\nran\n" in text and "CANARY" not in text and canary.read_text() == "CANARY\n"
    with pytest.raises(ConfigError, match="name the real folder"):  # nor at a fresh start
        make(sandbox=level, timeout=50, **{setting: [str(ws / "a/ws-other")]})


@pytest.mark.parametrize("place", ["ws", "ws-other"])
def test_a_file_that_the_process_claims_is_hidden_from_then_on(level, make, ws, canary, place):
    tools = make(writable=[str(canary.parent)])
    (ws.parent / place / "logs").mkdir()
    own = ws.parent / place / "logs/own.db"
    own.write_text("CANARY")
    assert "CANARY" in run(tools, f"cat {own}")
    own_files.claim(own)
    moved = own.parent.with_name("moved")
    rename = f"import os; os.rename('{own.parent}', '{moved}')"
    text = run(tools, f'cat {own}; echo x > {own}; python3 -c "{rename}"')
    assert "CANARY" not in text and own.read_text() == "CANARY"
    assert tools.execute("read_file", {"path": str(own)}).is_error
    assert "CANARY" not in tools.execute("search_files", {"pattern": "CAN"}).text
