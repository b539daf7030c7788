import pytest

from toolkeep import ConfigError, Decision


def test_an_unknown_verdict_is_raised_at_once():
    with pytest.raises(ConfigError):
        Decision("maybe")


def test_a_decision_has_no_truth_value():
    with pytest.raises(TypeError):
        bool(Decision("deny"))
