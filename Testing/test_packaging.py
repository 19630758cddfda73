import json
import os
import subprocess
import sys
import zipfile

from .real_data import ROOT


def test_the_wheel_has_one_package_and_segments_and_trains_by_itself(phantom_file, phantom_dataset, tmp_path):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"COVIDSegLogic"}
    where = ["--python", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([*uv, "pip", "install", "--no-deps", *where, wheel], check=True)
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
