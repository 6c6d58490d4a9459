import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.schema.constraints import parse_constraints


def parse(text, problem="logistic"):
    (limit,) = parse_constraints(ProblemSettings(problem, 1, constraints=(text,)))
    return limit.measure, limit.column, limit.value, limit.limit


@pytest.mark.parametrize(
    ("text", "problem", "expected"),
    [
        ("loss[label=malignant]<=0.03", "logistic", ("loss", "label", "malignant", 0.03)),
        (
            " Loss [ home town == Le Mans ] ≤ 3e-2 ",
            "linear",
            ("loss", "home town", "Le Mans", 0.03),
        ),
        ("""loss["a=b"='[x]']<.5""", "logistic", ("loss", "a=b", "[x]", 0.5)),
        ("loss[income=>50K]<=1", "logistic", ("loss", "income", ">50K", 1)),
        ("loss[income=<=50K]<=1", "logistic", ("loss", "income", "<=50K", 1)),
        ("loss<=2", "linear", ("loss", None, "", 2)),
        ("return>=0.05%", "portfolio", ("return", None, "", 0.0005)),
        ("mean_return >= -1e-3", "portfolio", ("return", None, "", -0.001)),
        ("variance<=1e-4", "portfolio", ("variance", None, "", 0.0001)),
    ],
)
def test_a_constraint_is_read_as_typed(text, problem, expected):
    assert parse(text, problem) == expected


@pytest.mark.parametrize(
    ("marked", "problem", "message"),
    [
        ("^los[a=b]<=1", "logistic", "logistic takes loss"),
        ("^__import__('os')<=1", "logistic", "logistic takes loss"),
        ("^loss<=1", "portfolio", "a portfolio takes"),
        ("loss[^=b]<=1", "logistic", "a column's name"),
        ("loss[age^>50]<=1", "logistic", "expected ="),
        ("loss[a=^]<=1", "logistic", "a value"),
        ("loss[a=b^<=1", "logistic", "expected ]"),
        ("loss[a=b]^=1", "logistic", "expected <="),
        ("loss[a=b]^>=1", "logistic", "only be bounded with <="),
        ("return^<=1", "portfolio", "only be bounded with >="),
        ("loss<=^nan", "logistic", "a number"),
        ("loss<=^1e999", "logistic", "too large"),
        ("variance<=^-1", "portfolio", "never below 0"),
        ("loss<=0^,03", "logistic", "decimals with a point"),
        ("loss<=1 ^and loss<=2", "logistic", "repeat the flag"),
    ],
)
def test_a_bad_constraint_gets_a_caret_under_its_fault(marked, problem, message):
    with pytest.raises(InputError, match=message) as caught:
        parse(marked.replace("^", ""), problem)
    _, text, caret = str(caught.value).split("\n")
    assert text[: caret.index("^")].strip() == marked.partition("^")[0].strip()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(["loss", "<=", *"[]=<\"' \n1e.-%a"]), max_size=12).map("".join))
def test_any_text_is_a_constraint_or_an_input_error(text):
    try:
        assert parse(text)[3] >= 0
    except InputError as error:
        assert str(error).endswith("^")
