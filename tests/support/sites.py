"""Sites in this process, behind their real gates."""

import json
from collections import namedtuple

from byzmd.common import wire
from byzmd.common.problems import Source
from byzmd.master.studies.agree import Agreement
from byzmd.master.studies.base import conduct
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

Agreed = namedtuple("Agreed", "schema findings")


class TableSite:
    """A worker that has opened its table for `job`."""

    def __init__(self, path, job, **policy):
        self._workload = Workload(Source(data=path, encoding=job.encoding))
        self._gate = Gate(Site(Audit("site"), Policy(**policy)), self._workload)
        self._gate.take_job(wire.encode_setup(job.brief(None)))

    def __call__(self, query):
        return self._gate.answer(type(query).asked(query.head(), query.weights))[0].facts

    def facts(self, query):
        return json.loads(self(query))

    def split(self, schema, seed):
        return self._workload.table.split(schema, seed, secret=False)


def converse(job, speakers):
    """What is agreed, and all that was said. A speaker gives the text of its reply to a query."""
    said = []

    def put(poll):
        replies = {name: speaker(poll.query) for name, speaker in speakers.items()}
        said.extend([poll.query.head().settings, *replies.values()])
        return replies

    schema = conduct((agreement := Agreement(job)).study(), put)
    return Agreed(schema, agreement.findings), "".join(said)
