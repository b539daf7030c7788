def test_tools_shows_what_an_agent_may_do(cli):
    report = cli("tools", "--config", "rules.toml", "--json").json
    asking = [name for name, tool in report["tools"].items() if tool["needs_approval"]]
    assert asking == ["edit_file"] and {"web_fetch", "memory_save"} < set(report["tools"])
    assert "git push" in report["commands"]["ask"] and report["commands"]["env"] == ["PASSED"]
    assert "network" not in report["commands"]  # nothing holds it with the sandbox off
    assert "docs" in report["files"]["protect"] and report["web"]["deny_hosts"] == ["bad.example"]
    text = cli("tools", "--config", "rules.toml", "--agent", "reviewer").stdout
    assert "memory_search: read_only, 15 s" in text and "write_file" not in text
    assert "commands" not in text


def test_tools_shows_the_settings_of_preset_developer(cli, full, ws):
    shell = 'allow_hosts = ["index.example.com"]\nproxy = "http://me:proxy-password@proxy.example"'
    (ws / "hosts.toml").write_text(f"[tools.shell]\n{shell}")
    report = cli("tools", "--preset", "developer", "--config", "hosts.toml", "--json").json
    expected = {"git_write": "safe", "background": True, "timeout": 120, "max_timeout": 1800}
    assert report["commands"].items() > (expected | {"allow_hosts": ["index.example.com"]}).items()
    assert {"undo", "job_output", "job_stop"} < set(report["tools"]) and report["undo"]["max_bytes"]
    assert report["files"]["hide_defaults"] == "private" and report["output"]["save_output"]


def test_tools_shows_no_list_of_hosts_that_nothing_enforces(cli, ws):
    (ws / "open.toml").write_text('[tools.shell]\nnetwork = true\nallow_hosts = ["a.example"]')
    assert "allow_hosts" not in cli("tools", "--config", "open.toml", "--json").json["commands"]
