"""The wiring check."""

import shutil
import textwrap
from typing import Annotated, Any

import typer

from evrig.app.commands.options import FAILED, RigOption


def check(
    rig: RigOption,
    excitation_mw_mm2: Annotated[
        float | None,
        typer.Option("--excitation", metavar="MW_MM2", min=0, help="Of the test light; 3 by default."),
    ] = None,
) -> None:
    """Open every device and test the wiring. Put a fluorescent sample in view: it is lit for about 4 s."""
    from evrig.app.commands.watching import in_rig_process
    from evrig.instruments.rig_file import load_rig
    from evrig.protocols.wiring_check import MARKS, check_job, verdict

    def show(kind: str, finding: Any) -> None:
        if kind == "finding":
            line = f"{MARKS[finding.status]:<12}{finding.subject}: {finding.text}"
            width = shutil.get_terminal_size((1000, 0)).columns  # a log gets one line for each
            print(textwrap.fill(line, width, subsequent_indent=" " * 16, break_on_hyphens=False), flush=True)

    file = load_rig(rig)
    findings = in_rig_process(file, check_job, excitation_mw_mm2, on_message=show)
    print(verdict(file, findings))
    if any(finding.status == "failed" for finding in findings):
        raise typer.Exit(FAILED)
