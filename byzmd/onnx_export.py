"""A linear or logistic model as an ONNX graph, from raw columns to predictions."""

import functools
import json
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from byzmd.common import VERSION, InputError
from byzmd.common.problems.table import class_scores
from byzmd.common.tables.names import key, label_key
from byzmd.common.tables.schema import Column
from byzmd.master.record.result import latest_model
from byzmd.model import Model, table_schema, unscaled

_OPSET, _IR_VERSION = 20, 9
"""The first with RegexFullMatch, so that as many runtimes as possible can load the file."""
_PREDICTION, _PROBABILITIES = "prediction", "probabilities"
_FLOAT = TensorProto.DOUBLE
_SPACE = r"[\s\p{Z}]"


def to_onnx(folder: Path) -> ModelProto:
    """Each column is an input of shape [rows]: float64 with NaN for an empty cell, or text."""
    stored = latest_model(folder)
    schema = table_schema(stored)
    if schema.target is None:
        raise InputError("a portfolio is only its weights, which `byzmd predict DIR` lists")
    graph = _Graph(GraphProto(name=f"byzmd {schema.problem}"))
    features = [graph.number(column) for column in schema.numbers]
    features += [indicator for column in schema.texts for indicator in graph.indicators(column)]
    classes, lines = Model(stored).classes, unscaled(stored)
    lines = class_scores(lines) if classes else lines
    product = graph.node("MatMul", graph.node("Concat", *features, axis=1), lines[:, :-1].T)
    scores = graph.node("Add", product, lines[:, -1])
    if classes:
        labels = np.array(classes, object if isinstance(classes[0], str) else None)
        best = graph.node("Gather", labels, graph.node("ArgMax", scores, axis=1, keepdims=0))
        graph.output(_PREDICTION, best, helper.np_dtype_to_tensor_dtype(labels.dtype))
        graph.output(_PROBABILITIES, graph.node("Softmax", scores), _FLOAT, len(classes))
    else:
        scores = graph.node("Exp", scores) if schema.problem == "cox" else scores
        graph.output(_PREDICTION, graph.node("Squeeze", scores, [1]), _FLOAT)
    model = helper.make_model(graph.proto, opset_imports=[helper.make_opsetid("", _OPSET)])
    model.ir_version, model.producer_name, model.producer_version = _IR_VERSION, "byzmd", VERSION
    helper.set_model_props(model, {"target": schema.target.name, "classes": json.dumps(classes)})
    return model


@dataclass
class _Graph:
    """The inner names hold two spaces in a row, which a column's name never does."""

    proto: GraphProto

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is another node's name, or a constant."""
        name = f"{operator}  {len(self.proto.node)}"
        names = [x if isinstance(x, str) else f"{name} {at}" for at, x in enumerate(inputs)]
        pairs = (pair for pair in zip(inputs, names, strict=True) if not isinstance(pair[0], str))
        self.proto.initializer.extend(numpy_helper.from_array(np.asarray(x), n) for x, n in pairs)
        self.proto.node.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def number(self, column: Column) -> str:
        cells = self._input(column, _FLOAT)
        is_empty = self.node("IsNaN", cells)
        for code in column.missing:
            is_empty = self.node("Or", is_empty, self.node("Equal", cells, code))
        return self.node("Where", is_empty, column.center, cells)

    def indicators(self, column: Column) -> list[str]:
        cells = self._input(column, TensorProto.STRING)
        shared = Counter(map(key, column.categories or ()))
        patterns = [_pattern(one, shared[key(one)] > 1) for one in column.categories or ()]
        matches = [self.node("RegexFullMatch", cells, pattern=one) for one in patterns]
        return [self.node("Cast", match, to=_FLOAT) for match in matches]

    def output(self, name: str, value: str, kind: int, *width: int) -> None:
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, kind, ["rows", *width]))

    def _input(self, column: Column, kind: int) -> str:
        name = "input_" * (column.name in (_PREDICTION, _PROBABILITIES)) + column.name
        self.proto.input.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        return self.node("Unsqueeze", name, [1])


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
