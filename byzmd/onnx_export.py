"""A linear or logistic model as an ONNX graph, from raw columns to predictions."""

import functools
import json
import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from byzmd.common.arrays import Array
from byzmd.common.errors import InputError
from byzmd.common.problems.logistic import class_scores
from byzmd.common.tables.names import key, label_key
from byzmd.common.tables.schema import Column
from byzmd.common.version import VERSION
from byzmd.master.record.latest import latest_model
from byzmd.model import Model, table_schema

_OPSET, _IR_VERSION = 20, 9
"""The first with RegexFullMatch, so that as many runtimes as possible can load the file."""
_PREDICTION, _PROBABILITIES = "prediction", "probabilities"
_SPACE = r"[\s\p{Z}]"


def to_onnx(folder: Path) -> ModelProto:
    """Each column is an input of shape [rows]: float64 with NaN for an empty cell, or text."""
    stored = latest_model(folder)
    schema = table_schema(stored)
    if schema.target is None:
        raise InputError("a portfolio is only its weights, which `byzmd predict DIR` lists")
    graph = _Graph()
    features = [graph.number(column) for column in schema.numbers]
    features += [indicator for column in schema.texts for indicator in graph.indicators(column)]
    lines = stored.weights.reshape(-1, schema.width).astype(np.float64)
    heights = [column.height for column in schema.texts for _ in column.categories or ()]
    lines[:, len(schema.numbers) : -1] *= heights
    if schema.classes:
        scores = graph.scores(features, class_scores(lines))
        graph.classify(scores, np.array(Model(stored).classes))
    else:
        lines *= schema.target.scale
        lines[:, -1] += schema.target.center
        graph.regress(graph.scores(features, lines))
    model = graph.model(f"byzmd {schema.problem}")
    about = {"target": schema.target.name, "classes": json.dumps(Model(stored).classes)}
    helper.set_model_props(model, about)
    return model


class _Graph:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._second_axis = self._constant([1])

    def number(self, column: Column) -> str:
        cells = self._input(column, TensorProto.DOUBLE)
        center = self._constant(float(column.center))
        is_empty = self._node("IsNaN", cells)
        for code in column.missing:
            is_code = self._node("Equal", cells, self._constant(float(code)))
            is_empty = self._node("Or", is_empty, is_code)
        filled = self._node("Where", is_empty, center, cells)
        scale = self._constant(float(column.scale or np.inf))
        return self._node("Div", self._node("Sub", filled, center), scale)

    def indicators(self, column: Column) -> list[str]:
        cells = self._input(column, TensorProto.STRING)
        shared = Counter(map(key, column.categories or ()))
        patterns = [_pattern(one, shared[key(one)] > 1) for one in column.categories or ()]
        matches = [self._node("RegexFullMatch", cells, pattern=one) for one in patterns]
        return [self._node("Cast", match, to=TensorProto.DOUBLE) for match in matches]

    def scores(self, features: list[str], lines: Array) -> str:
        """`lines` has the weights of each score, with the intercept last."""
        product = self._node(
            "MatMul", self._node("Concat", *features, axis=1), self._constant(lines[:, :-1].T)
        )
        return self._node("Add", product, self._constant(lines[:, -1]))

    def classify(self, scores: str, classes: Array) -> None:
        best = self._node("ArgMax", scores, axis=1, keepdims=0)
        labels = self._node("Gather", self._constant(classes), best)
        self._output(_PREDICTION, labels, self._constants[-1].data_type)
        chances = self._node("Softmax", scores, axis=1)
        self._output(_PROBABILITIES, chances, TensorProto.DOUBLE, len(classes))

    def regress(self, scores: str) -> None:
        values = self._node("Squeeze", scores, self._second_axis)
        self._output(_PREDICTION, values, TensorProto.DOUBLE)

    def model(self, name: str) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="byzmd",
            producer_version=VERSION,
        )

    def _input(self, column: Column, kind: int) -> str:
        is_taken = column.name in (_PREDICTION, _PROBABILITIES)
        name = f"input_{column.name}" if is_taken else column.name
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        return self._node("Unsqueeze", name, self._second_axis)

    def _output(self, name: str, value: str, kind: int, *width: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))

    # The inner names hold two spaces in a row, which a column's name never does.

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}  {len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant  {len(self._constants)}"
        array = array.astype(object) if array.dtype.kind in "UO" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _pattern(category: str, has_twin: bool) -> str:
    """In RE2's syntax, the cells that `Labels.positions` takes for this category.

    That is any letter case and spacing, unless only those set it apart from a twin: AA from Aa.
    """
    plain = key(category)
    if has_twin:
        return f"{_SPACE}*{_literal(label_key(category))}{_SPACE}*"
    if number := re.fullmatch(r"(-?)([0-9]+)(\.[0-9]+)?", plain):
        sign, whole, fraction = number.groups()
        zero, mark = _literal("0"), f"(?:{_literal('.')}|{_literal(',')})"
        decimals = f"{_literal(fraction)}{zero}*" if fraction else f"(?:{mark}{zero}+)?"
        forms = [f"{_literal(sign) or _literal('+') + '?'}{zero}*{_literal(whole)}{decimals}"]
    else:
        spellings = {category, plain, unicodedata.normalize("NFD", category)}
        forms = [f"{_SPACE}+".join(map(_literal, one.split())) for one in sorted(spellings)]
    return f"(?i){_SPACE}*(?:{'|'.join(forms)}){_SPACE}*"


def _literal(word: str) -> str:
    forms = (letter + _other_forms()[letter] for letter in word)
    return "".join("[" + "".join(rf"\x{{{ord(c):x}}}" for c in form) + "]" for form in forms)


@functools.cache
def _other_forms() -> dict[str, str]:
    """The characters that `key` makes another, such as full-width digits. All are below U+20000."""
    forms: dict[str, str] = defaultdict(str)
    for letter in filter(unicodedata.decomposition, map(chr, range(0x20000))):
        forms[unicodedata.normalize("NFKC", letter)] += letter
    return forms
