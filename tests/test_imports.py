"""A process starts fast and small: byzmd imports nothing that its job does not need."""

from support.imports import imports_of

PARSERS = {"polars", "pydantic"}
HEAVY = {"byzmd.master", "matplotlib", "torch", *PARSERS}


def test_only_byzmds_own_imports_count():
    asked = imports_of("import polars, byzmd.common.job")
    assert "pydantic" in asked and "polars" not in asked


def test_a_worker_process_loads_none_of_the_master_or_the_heavy_libraries():
    asked = imports_of("import byzmd.worker.__main__")
    assert {"byzmd.worker", "grpc"} <= asked and not {*HEAVY, "typer", "rich"} & asked


def test_the_worker_command_loads_none_of_the_master():
    asked = imports_of("from byzmd.cli import main; main()", "worker", "nowhere")
    assert {"byzmd.worker.link.client", "typer"} <= asked and not HEAVY & asked


def test_a_worker_with_dealt_rows_imports_no_parser():
    asked = imports_of("import byzmd.common.problems.table")
    assert "numpy" in asked and not PARSERS & asked


def test_ray_is_not_imported_without_slices(tmp_path):
    asked = imports_of("import byzmd; byzmd.run(workers=1, rounds=1)", cwd=tmp_path)
    assert "byzmd.master" in asked and "ray" not in asked


def test_a_site_answers_about_its_table_without_pydantic():
    names = ", ".join(("columns", "summaries", "spellings", "sums", "held_out"))
    asked = imports_of(f"import byzmd.worker.settings; from byzmd.common.queries import {names}")
    assert "polars" in asked and "pydantic" not in asked
