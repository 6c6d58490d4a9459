"""The live page, the report and /metrics: three views of a run folder."""
