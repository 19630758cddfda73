# Slicer's macro silently leaves out any file that is not listed, so the lists are globbed.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "COVIDSegLib/*.py")

slicerMacroBuildScriptedModule(
  NAME COVIDSeg
  SCRIPTS COVIDSeg.py ${scripts}
  WITH_GENERIC_TESTS
  )

# As in the wheel, training and the resources go inside the engine's package: Slicer's modules share one folder.
function(covidseg_bundle folder destination)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/../${folder}")
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${source}" "${source}/*.py")
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${source}" "${source}/*")
  list(FILTER resources EXCLUDE REGEX "\\.pyc?$")
  ctkMacroCompilePythonScript(
    TARGET_NAME COVIDSeg_${folder}
    SOURCE_DIR "${source}"
    SCRIPTS "${scripts}"
    RESOURCES "${resources}"
    DESTINATION_DIR "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${destination}"
    INSTALL_DIR "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/${destination}"
    NO_INSTALL_SUBDIR
    )
endfunction()

covidseg_bundle(COVIDSegLogic COVIDSegLogic)
covidseg_bundle(training COVIDSegLogic/training)
covidseg_bundle(Resources COVIDSegLogic/Resources)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT COVIDSeg.py)
endif()
