cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(COVIDSeg)

# Slicer wants web addresses for these three. Whoever publishes the extension gives them with -D.
set(EXTENSION_HOMEPAGE "README.md" CACHE STRING "The extension's home page")
set(EXTENSION_ICONURL "Resources/Icons/COVIDSeg.png" CACHE STRING "The extension's icon")
set(EXTENSION_SCREENSHOTURLS "docs/images/segment.png" CACHE STRING "The extension's screenshots")
set(EXTENSION_CONTRIBUTORS "The COVIDSeg project")
set(EXTENSION_DESCRIPTION "Outline and measure COVID-19 lesions in chest CT. For research use: not a medical device.")
set(EXTENSION_DEPENDS NA)
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(COVIDSegExtension)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
