import os
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real files from other labs and vendors. They keep their owners' terms, so they lie outside."""
    folder = Path(__file__).absolute().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data is not here")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_data_folder(tmp_path_factory):
    """No test touches the user's runs and calibrations, or needs a display."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVRIG_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("EVRIG_LOCKS", str(tmp_path_factory.mktemp("locks")))
        patch.setenv("QT_QPA_PLATFORM", "offscreen")
        if windows := os.environ.get("WINDIR"):  # where Qt's offscreen platform finds no fonts by itself
            patch.setenv("QT_QPA_FONTDIR", str(Path(windows, "Fonts")))
        yield


@pytest.fixture
def evrig(capfd):
    """The command line, in this process: evrig("info", path) gives its status, out and err."""
    from evrig.app.cli import main

    def call(*arguments):
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=end.value.code or 0, out=out, err=err)

    return call


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    """Real drivers over emulators: emulated(timing="master-9", specimen="pollen") gives an EmulatedRig."""
    from emulators import EmulatedRig

    made = []

    def make(**choices):
        made.append(EmulatedRig(monkeypatch, tmp_path, **choices))
        return made[-1]

    yield make
    for rig in made:
        rig.switch_off()
