"""Images, artifacts, and results that are too long."""

import re

import pytest

from toolkeep import Image, Result, Tool
from toolkeep._core.limits import MAX_IMAGE_BYTES, MAX_IMAGES

PNG = Image(b"PIXELS", "image/png")


@pytest.fixture
def returning(make, execute):
    def returning(value, **options):
        tools = make(**options)
        tools.register(Tool("t", "Test.", {}, lambda: value))
        return execute(tools, "t")

    return returning


def test_images_and_artifacts_reach_the_caller_but_no_listener(returning):
    events, artifact = [], {"rows": "PRIVATE"}
    result = returning(Result("failed", True, (PNG,), artifact), on_event=events.append)
    assert result == Result("error: failed", True, (PNG,), artifact)
    assert events[-1].result == Result("error: failed", True)
    assert returning(PNG).images == (PNG,)


@pytest.mark.parametrize(
    ("images", "kept", "why"),
    [
        ([Image(b"x", "image/tiff")], 0, "image/tiff"),
        ([Image(b"x" * (MAX_IMAGE_BYTES + 1), "image/png"), PNG], 1, "the limit is"),
        ([PNG] * (MAX_IMAGES + 1), MAX_IMAGES, "at most"),
        (["a.png"], 0, "not an Image"),
    ],
)
def test_an_image_that_a_provider_would_refuse_is_left_out_with_a_note(
    returning, images, kept, why
):
    result = returning(Result("text", images=images))
    assert result.images == (PNG,) * kept and why in result.text and not result.is_error


def test_an_artifact_past_the_limit_is_left_out_with_a_note(returning):
    result = returning(Result("text", artifact=[0] * 200_000))
    assert result.artifact is None and "artifact was left out" in result.text


def test_a_result_that_is_cut_is_kept_whole_where_the_file_tools_reach_it(make, execute, full):
    tools = make("developer", tools={"max_output_bytes": 1000})
    tools.register(Tool("t", "Test.", {}, lambda: "".join(f"line {n}\n" for n in range(5000))))
    text = execute(tools, "t").text
    path = re.search(r"the whole result: (\S+)", text)[1]
    assert "line 4999" not in text
    assert "line 4999" in tools.execute("search_files", {"pattern": "4999", "path": path}).text
