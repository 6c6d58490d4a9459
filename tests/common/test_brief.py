import json

import pytest

from byzmd.common.brief import Brief
from byzmd.common.errors import InputError
from byzmd.common.job import make_job

BRIEF = make_job(problem="logistic", target="é", ignore="id", epsilon=2, compress="int8").brief(
    "{}"
)


def test_a_brief_travels_whole():
    assert Brief.from_json(BRIEF.to_json()) == BRIEF


@pytest.mark.parametrize(
    "change",
    [
        {"rounds": 0},
        {"rounds": -1},
        {"rounds": 2**64},
        {"rounds": True},
        {"rounds": None},
        {"geometry": "\ud800"},
        {"run": ""},
        {"run": "../" + "0" * 13},
        {"compress": "zip"},
        {"privacy": {"epsilon": 1e9}},
        {"privacy": {}},
        {"local": {"epochs": float("nan")}},
        {"problem": {"name": "linear", "batch_size": 1, "ignore": [1]}},
        {"problem": []},
        {"code": "evil.py:run"},
    ],
)
def test_a_malformed_brief_is_refused_in_words(change):
    with pytest.raises(InputError):
        Brief.from_json(json.dumps(json.loads(BRIEF.to_json()) | change))
