# What `cpack` makes: an archive, and with `-G DEB` a Debian package.

set(CPACK_GENERATOR TGZ)
if(WIN32)
  set(CPACK_GENERATOR ZIP)
endif()
set(CPACK_PACKAGE_CONTACT "The Weft project" CACHE STRING "The maintainer that the Debian package names")
set(CPACK_PACKAGE_VENDOR "The Weft project")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)

set(CPACK_DEBIAN_PACKAGE_NAME libweft-dev)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A program that links the static library links these too.
set(packages ${weft_dependencies})
list(REMOVE_ITEM packages Threads libiconv)
list(TRANSFORM packages REPLACE "^TBB$" libtbb)
list(TRANSFORM packages REPLACE "^libz$" zlib1g)
list(TRANSFORM packages APPEND -dev)
list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

include(CPack)
