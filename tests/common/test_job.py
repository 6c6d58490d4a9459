import pytest

from byzmd import InputError
from byzmd.common.job import make_job
from byzmd.common.job.file import job_text, read_job_file, stored_settings
from byzmd.common.names import check_name, natural_order

CLEAN = 'defense = "median"\nbatch_size = 4\nstep = 0.5\nseed = 1\n'


def read(tmp_path, content):
    path = tmp_path / "job.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_job(**read_job_file(path))


def test_a_partition_takes_any_letter_case_but_its_column_keeps_its_own():
    assert make_job(partition=" Shared").partition == "shared"
    assert make_job(partition="column:Site").partition == "column:Site"


def test_defaults_follow_the_problem_and_the_defense():
    table = make_job(problem="logistic", target="y", test_data="test.csv")
    assert (table.geometry, table.batch_size, table.holdout, table.average) == (
        "euclidean",
        32,
        0,
        "tail",
    )
    paper = make_job(defense="paper")
    assert (paper.geometry, paper.batch_size, paper.average, paper.seats) == (
        "simplex",
        1,
        "all",
        10,
    )
    assert make_job().seed != make_job().seed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"worker": 3}, "did you mean 'workers'"),
        ({"workers": 0}, "--workers should be greater than or equal to 1"),
        ({"workers": 10**6}, "--workers should be less than or equal to 10000"),
        ({"rounds": True}, "--rounds should be a number"),
        ({"rounds": "many"}, "--rounds should be a valid integer"),
        ({"step": "nan"}, "--step should be a number above 0, auto or theory"),
        ({"byzantine": 2}, "--byzantine needs --attack"),
        ({"attack": "zero"}, "--attack needs --byzantine"),
        ({"byzantine": 10, "attack": "zero"}, "no honest worker"),
        ({"problem": "logistc"}, "did you mean 'logistic'"),
        ({"problem": "mine.py"}, "FILE.py:NAME"),
        ({"problem": "linear"}, "needs --target"),
        ({"data": "rows.csv"}, "a table needs --problem"),
        ({"resume": True}, "--resume needs --out"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_job(**settings)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# My job\n\n" + CLEAN.replace("batch_size", "Batch-Size").replace("median", " Median"),
        CLEAN.replace("4", '"4"').replace("0.5", "5e-1"),
    ],
)
def test_a_job_file_as_people_save_it_is_the_same_job(tmp_path, typed):
    assert read(tmp_path, typed) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("round = 3", "job.toml: unknown setting 'round'; did you mean 'rounds'"),
        ("defense = median", "not TOML.*line 1"),
        ("rounds =\u00a03", "a no-break space stands there"),
        ("defense = “median”", "a left double quotation mark stands there"),
        ("größe = 1", "such letters in quotes"),
        (r'data = "C:\Users\me\a.csv"', "backslashes in single quotes"),
        (r'data = "C:\data\a.csv"', "backslashes in single quotes"),
        ("[job]\nrounds = 3", r"remove \[job\]"),
        ("batch_size = 1\nbatch-size = 2", "set twice"),
        ("format = 3", "upgrade byzmd"),
        ("# nothing\n", "holds no settings"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("#" * 2**21, "over 1 MiB"),
        ("ignore = " + "[" * 5000, "not TOML"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_job_file_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_paths_in_a_job_file_start_from_its_folder(tmp_path):
    job = read(tmp_path, 'problem="my.py:make"\ndata="a/b.csv"\nbyzantine=1\nattack="nan+x.py:lie"')
    assert (job.problem, job.data) == (f"{tmp_path}/my.py:make", tmp_path / "a" / "b.csv")
    assert job.attack == f"nan+{tmp_path}/x.py:lie"


def test_a_stored_job_reads_back_the_same_from_any_folder(tmp_path):
    job = make_job(problem="linear", data="c++/é.csv", target='a "b"\n', ignore=["x", "y"])
    assert stored_settings(read(tmp_path, job_text(job))) == stored_settings(job)


def test_a_path_that_is_not_utf8_cannot_be_stored():
    with pytest.raises(InputError, match=r"data = .*b\\udce4d.csv.*not UTF-8"):
        job_text(make_job(problem="linear", data="b\udce4d.csv", target="y"))


@pytest.mark.parametrize(
    "name",
    ["", "<script>alert(1)</script>", "=1+1", "-rf", "a b", "a\n", "\x1b[2J", "../a", "a" * 65],
)
def test_a_name_that_could_be_taken_for_more_than_text_is_refused(name):
    with pytest.raises(InputError, match="no worker's name") as refusal:
        check_name(name)
    assert str(refusal.value).isprintable()


def test_names_sort_by_their_numbers():
    assert sorted(["w-10", "w-2", "a"], key=natural_order) == ["a", "w-2", "w-10"]
