"""An audit's files."""

import json
from pathlib import Path

from unconfound.evaluation.assessment import Assessment
from unconfound.io import results
from unconfound.report.page import render
from unconfound.workflow.outputs import RunOptions


def write_audit(folder: Path, assessment: Assessment, options: RunOptions) -> None:
    (folder / results.AUDIT).write_text(json.dumps(assessment.to_dict(), indent=1) + "\n")
    if options.report:
        (folder / results.REPORT).write_bytes(render(assessment).encode(errors="backslashreplace"))
