# Slicer's macro silently leaves out any file that is not listed, so the lists are globbed.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "COVIDSegLib/*.py")

slicerMacroBuildScriptedModule(
  NAME COVIDSeg
  SCRIPTS COVIDSeg.py ${scripts}
  WITH_GENERIC_TESTS
  )

# As in the wheel, training and the resources go inside the engine's package: Slicer's modules share one folder.
# The macro above installs all of that folder, so copying into it is enough.
function(covidseg_bundle folder destination)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/../${folder}")
  set(target "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${destination}")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${source}" "${source}/*")
  list(FILTER files EXCLUDE REGEX "__pycache__")
  foreach(file IN LISTS files)
    configure_file("${source}/${file}" "${target}/${file}" COPYONLY)
  endforeach()
endfunction()

covidseg_bundle(COVIDSegLogic COVIDSegLogic)
covidseg_bundle(training COVIDSegLogic/training)
covidseg_bundle(Resources COVIDSegLogic/Resources)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT COVIDSeg.py)
endif()
