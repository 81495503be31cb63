# The decompositions, which are Eigen's.

target_sources(weft PRIVATE eigen.cpp)
weft_optional_library(EIGEN HEADER unsupported/Eigen/MatrixFunctions PACKAGE libeigen3-dev
  FOR "qr, svd, eigh, lstsq, pinv and matrix_exp")
if(WEFT_SANITIZE)
  set_property(SOURCE eigen.cpp TARGET_DIRECTORY weft APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O0 -g0)
endif()
