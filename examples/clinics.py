"""Five unequal clinics learn a diagnosis from tables that they keep to themselves.

One is a saboteur, and an honest one has saved a column in other units. The master names both.

python examples/clinics.py

The rows are the Wisconsin breast-cancer data (Wolberg, Street and Mangasarian), from scikit-learn.
Each command that is printed would run on a machine of its own.
"""

import json
import socket
import subprocess
import sys
import tempfile

import polars as pl
from sklearn.datasets import load_breast_cancer

CLINICS = {"north": 220, "south": 90, "east": 70, "west": 35, "saboteur": 55}
"""Their rows. The rest of the table is for the test."""


def write_tables(folder):
    bunch = load_breast_cancer()
    table = pl.DataFrame(bunch.data, schema=bunch.feature_names.tolist())
    table = table.with_columns(diagnosis=bunch.target_names[bunch.target])
    table = table.sample(fraction=1, shuffle=True, seed=0)
    for name, rows in CLINICS.items():
        own, table = table[:rows], table[rows:]
        if name == "east":
            own = own.with_columns(pl.col("mean area") / 100)
        own.write_csv(f"{folder}/{name}.csv")
    table.write_csv(f"{folder}/test.csv")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def byzmd(line):
    print("$ byzmd", line, flush=True)
    command = [sys.executable, "-m", "byzmd", *line.split()]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate()[0]
    if process.returncode:
        sys.exit(process.returncode)
    return text


with tempfile.TemporaryDirectory() as folder:
    write_tables(folder)
    output(byzmd(f"init --address 127.0.0.1:{free_port()}"))
    output(byzmd(f"invite {' '.join(CLINICS)}"))
    master = byzmd(
        "master --problem logistic --target diagnosis --test-data test.csv --seed 0 "
        "--workers 5 --rounds 300 --out run --json"
    )
    workers = [
        byzmd(
            f"worker --invite {name}.invite --data {name}.csv --wait 60 "
            + ("--attack sign-flip:10" if name == "saboteur" else f"--out {name}")
        )
        for name in CLINICS
    ]
    result = json.loads(output(master))
    for worker in workers:
        output(worker)
    print(*output(byzmd("predict north test.csv")).splitlines()[:4], sep="\n")
    print(*result["warnings"], sep="\n")
    print("excluded:", result["excluded"])
    print("accuracy: {accuracy:.3f}, AUC: {auc:.3f}".format(**result["metrics"]))
