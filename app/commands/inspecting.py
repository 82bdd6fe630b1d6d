"""Commands that only look."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from evrig.app.commands.options import ReadOption, gather_values


def info(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A run or a recording.")],
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    read: ReadOption = None,
) -> None:
    """What a run or a recording holds."""
    from evrig.recordings.run import open_source

    facts = open_source(source, gather_values(None, read)).info()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        print(
            f"{name}:"
            + ("".join(f"\n  {item}" for item in value) if isinstance(value, list) else f" {value}")
        )


def note(run: Annotated[Path, typer.Argument(metavar="RUN")], text: str) -> None:
    """Add a dated note to a run."""
    from evrig.recordings.run import Run

    Run(run).add_note(text)


def list_everything() -> None:
    """Rigs, protocols and analyses, with their parameters."""
    from evrig.analysis.catalog import ANALYSES, load_analysis
    from evrig.app.export import ExportOptions
    from evrig.instruments.catalog import DRIVERS
    from evrig.instruments.rig_file import SHIPPED, rig_names
    from evrig.instruments.virtual.specimens import SPECIMENS
    from evrig.protocols.catalog import PROTOCOLS, load_protocol
    from evrig.protocols.plan import Labels
    from evrig.protocols.presets import presets
    from evrig.recordings import ReadOptions
    from evrig.recordings.pairing import PairOptions
    from evrig.recordings.parameters import read_toml

    print("Rigs")
    for name in rig_names():
        print(f"  {name}: {read_toml(SHIPPED / f'{name}.toml').get('description', '')}")
    print("\nDrivers, by their table in a rig file")
    for role, drivers in DRIVERS.items():
        print(f"  {role}: {', '.join(drivers.names())}")
    print("\nProtocols (each also takes its analysis' parameters)")
    for protocol in _loaded(load_protocol, PROTOCOLS.names()):
        _show(protocol.name, protocol.summary, protocol.model)
        if names := presets(protocol.name):
            print(f"      presets: {', '.join(names)}")
    _show("every protocol", "", Labels)
    print("\nAnalyses")
    for analysis in _loaded(load_analysis, ANALYSES.names()):
        _show(analysis.name, analysis.summary, analysis.model)
    print("\nSpecimens of the virtual rig (--set specimen=NAME --set specimen.KEY=VALUE)")
    for name, specimen in _loaded(lambda name: (name, SPECIMENS.load(name)), SPECIMENS.names()):
        _show(name, "", specimen, without="kind")
    print("\nFiles")
    _show("convert", "given with --set", ExportOptions)
    _show("pair", "given with --set", PairOptions)
    _show("read options", "given with --read to info, analyze, convert and pair", ReadOptions)


def _loaded(load: Callable[[str], Any], names: list[str]) -> Iterator[Any]:
    """A plug-in that does not load says so in its place."""
    from evrig.recordings.errors import BadInput

    for name in names:
        try:
            yield load(name)
        except BadInput as error:
            print(f"  {name}: {error}")


def _show(name: str, summary: str, model: Any, without: str = "") -> None:
    from evrig.app.fields import describe_fields

    print(f"  {name}: {summary}")
    for field in describe_fields(model):
        if field.name == without:
            continue
        setting = f"{field.name} = {field.default_text}" if field.default_text else field.name
        print(f"      {setting:<42} {field.help}".rstrip())
