"""Going back where the agent's changes and the user's lie on top of each other."""

import pytest


@pytest.fixture
def agent(start, level):
    return start(level)


@pytest.mark.parametrize("wipe", ["rm a", "echo original > a"])
def test_what_the_user_wrote_and_the_agent_wiped_out_comes_back(agent, ws, user, wipe):
    user("echo original > a")
    before = agent.checkpoint()
    agent.run("echo agent >> a")
    user("echo user >> a")
    agent.run(wipe)
    assert "back as someone else last wrote it: a" in agent.restore(before).text
    assert (ws / "a").read_text() == "original\nagent\nuser\n"


@pytest.mark.parametrize("wipe", ["rm -r made", "rm made/*", "rm -r made; touch made"])
def test_the_users_file_comes_back_into_a_folder_that_the_agent_made(agent, ws, user, wipe):
    before = agent.checkpoint()
    agent.run("mkdir made; touch made/own")
    user("echo user > made/note")
    agent.run(wipe)
    agent.restore(before)
    assert {path.name: path.read_text() for path in (ws / "made").iterdir()} == {"note": "user\n"}


@pytest.mark.parametrize("work", ["git -C made branch mine", "git -C made tag mine"])
def test_a_repository_that_the_agent_made_stays_for_the_users_refs(user, agent, work):
    before = agent.checkpoint()
    agent.run("git init -q made; git -C made commit -q --allow-empty -m first")
    user(work)
    assert "somebody else has worked in that repository" in agent.restore(before).text
    assert user("git -C made fsck --no-progress; git -C made log --format=%s mine") == "first\n"


def test_a_commit_on_a_detached_head_can_be_found(user, agent):
    user("git init -q; git commit -q --allow-empty -m first")
    before = agent.checkpoint()
    agent.run("git switch -q --detach; git commit -q --allow-empty -m second")
    agent.restore(before)
    assert user("git log -1 --format=%s; git log -1 --format=%s KEPT_HEAD") == "first\nsecond\n"


@pytest.mark.parametrize("path", ["a", "c"])
def test_undoing_one_end_of_a_rename_takes_back_the_other(agent, user, snapshot, path):
    user("echo one > a")
    before = snapshot()
    agent.run("sed -i s/o/0/ a; mv a b; mv b c")
    agent.undo(path=path)
    assert snapshot() == before


def test_a_path_whose_folder_has_moved_is_not_undone_by_itself(agent, user, snapshot):
    user("mkdir data; echo x > data/x")
    before = snapshot()
    agent.run("echo z > data/x; mv data moved")
    assert "data/ has since been moved to moved/" in agent.attempt("undo", path="data/x").text
    agent.undo()
    assert snapshot() == before


@pytest.mark.parametrize("first", ["mkdir new", "mv old new; chmod 700 new"])
def test_a_folder_that_is_moved_and_removed_in_one_call(agent, user, snapshot, first):
    user("mkdir old; echo x > old/x")
    before = snapshot()
    assert "last" not in agent.run(f"{first}; mv new last; rm -r last; touch other")
    assert "left alone" not in agent.undo()
    assert snapshot() == before


@pytest.mark.parametrize("removed", ["test.coverage", ".cache"])
def test_removing_what_looks_like_a_cache_is_a_step(agent, ws, user, removed):
    user("mkdir .cache; touch .cache/model test.coverage")
    agent.run("echo 1 > a")
    agent.run(f"rm -r {removed}")
    agent.undo()
    assert (ws / removed).exists() and (ws / "a").exists()


def test_a_change_that_is_refused_for_lack_of_room_costs_no_step(start, level, ws, user):
    user("echo a > a; head -c 3000000 /dev/zero | tee b1 > b2")
    agent = start(level, undo={"max_bytes": 5_000_000})
    before = agent.checkpoint()
    agent.run("rm a")
    assert "no room" in agent.run("rm b1 b2; true")
    agent.restore(before)
    assert sorted(path.name for path in ws.iterdir()) == ["a", "b1", "b2"]


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p temporary/sub; touch temporary/sub/its; mkdir out; mv temporary out/docs",
        "mkdir -p a/sub; mv a b; mkdir c; mv b c/docs; mv c out; touch out/docs/sub/its",
    ],
)
def test_the_users_file_stays_where_it_is_in_a_folder_that_the_agent_made_and_moved(
    agent, ws, snapshot, command
):
    agent.run(command)
    (ws / "out/docs/sub/mine").write_text("the user's")
    assert agent.undo().endswith("left alone (holds files that stay): out/docs/, out/docs/sub/")
    assert set(snapshot()) == {"out", "out/docs", "out/docs/sub", "out/docs/sub/mine"}
