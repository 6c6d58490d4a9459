"""The example in docs/reference/architecture.md, as the one file that it is said to be."""

import re
from pathlib import Path

import pytest
from support.sites import TableSite
from support.tables import job, patients, save

from byzmd.common import queries
from byzmd.common.errors import Refusal
from byzmd.master.studies.base import ask, conduct


def test_a_new_query_is_one_file(tmp_path, monkeypatch, caplog):
    page = (Path(__file__).parents[1] / "docs" / "reference" / "architecture.md").read_text()
    (tmp_path / "row_count.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    monkeypatch.setattr(queries, "__path__", [*queries.__path__, str(tmp_path)])
    caplog.set_level("INFO", "byzmd")
    query, path = queries.query_named("row_count")(step=50), save(patients(270), tmp_path / "t.csv")
    site = TableSite(path, job())
    counts = conduct(ask(query), lambda poll: {"north": site(poll.query), "liar": "[]"})
    assert counts == {"north": 250}
    assert "disclosed its number of rows, rounded down" in caplog.text
    with pytest.raises(Refusal, match="privacy does not cover the query row_count"):
        TableSite(path, job(epsilon=1))(query)
