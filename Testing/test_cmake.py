"""Real CMake, with a record of what Slicer's macro is given in place of the macro."""

import json
import subprocess
from pathlib import Path

import cmake

from .real_data import ROOT

SLICER_CONFIG = """
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR modules)
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} "${CMAKE_CURRENT_LIST_DIR}/empty.cmake")
endforeach()
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(GIVEN WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS GIVEN_SCRIPTS GIVEN_RESOURCES)
    configure_file("${file}" "${CMAKE_BINARY_DIR}/modules/${file}" COPYONLY)
  endforeach()
endmacro()
"""


def files_in(folder, prefix=""):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {Path(prefix, path.relative_to(folder)) for path in found}


def test_cmake_lists_every_file_of_the_product(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    # Slicer's own configuration needs compilers, but this check does not.
    (tmp_path / "CMakeLists.txt").write_text(
        (ROOT / "CMakeLists.txt").read_text().replace("project(COVIDSeg)", "project(COVIDSeg NONE)")
    )
    for name in ("COVIDSegExtension", "COVIDSegLogic", "Resources", "training"):
        (tmp_path / name).symlink_to(ROOT / name)
    program = Path(cmake.CMAKE_BIN_DIR, "cmake")
    subprocess.run([program, "-S", tmp_path, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    assert files_in(tmp_path / "build" / "modules") == {
        *files_in(ROOT / "COVIDSegExtension") - {Path("CMakeLists.txt")},
        *files_in(ROOT / "COVIDSegLogic", "COVIDSegLogic"),
        *files_in(ROOT / "training", "COVIDSegLogic/training"),
        *files_in(ROOT / "Resources", "COVIDSegLogic/Resources"),
    }


def test_the_catalog_entry_agrees_with_cmake():
    entry = json.loads((ROOT / "COVIDSeg.json").read_text())
    lists = (ROOT / "CMakeLists.txt").read_text()
    assert f"set(EXTENSION_DEPENDS {' '.join(entry['build_dependencies']) or 'NA'})" in lists
    pictures = [line.split('"')[1] for line in lists.splitlines() if "ICONURL" in line or "SCREENSHOTURLS" in line]
    assert [(ROOT / name).is_file() for name in pictures] == [True, True]
