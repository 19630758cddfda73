import json
import os
import subprocess
import sys
import zipfile

from .real_data import ROOT


def test_the_wheel_has_one_package_and_segments_and_trains_by_itself(phantom_file, phantom_dataset, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {"COVIDSegLogic"}
        wheel.extractall(tmp_path / "site")
    script = """
import sys, COVIDSegLogic as engine
assert "site" in engine.__file__
engine.train(sys.argv[2], "model", start_from="default", minutes=0.01)
engine.segment(sys.argv[1], "out", model="model")
assert "training" not in sys.modules
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-c", script, phantom_file, phantom_dataset], cwd=tmp_path, env=environment, check=True
    )
    assert json.loads((tmp_path / "out" / "measurements.json").read_text())["lesion_cm3"] > 50
