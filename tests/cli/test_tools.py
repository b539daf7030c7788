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
