# The readers of data, and the loader's threads.

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.hpp)
target_sources(weft PRIVATE ${sources})

weft_optional_library(ZLIB HEADER zlib.h LIBRARY z PACKAGE zlib1g-dev FOR "gzipped data")
weft_optional_library(JPEG HEADER jpeglib.h LIBRARY jpeg PACKAGE libjpeg-dev FOR "JPEG files")
weft_optional_library(PNG HEADER png.h LIBRARY png PACKAGE libpng-dev FOR "PNG files")
weft_optional_library(STB HEADER stb/stb_image.h PACKAGE libstb-dev FOR "BMP files")
weft_optional_library(EXIF HEADER libexif/exif-data.h LIBRARY exif PACKAGE libexif-dev FOR "photos with EXIF tags")
weft_optional_library(CSV HEADER csv.h LIBRARY csv PACKAGE libcsv-dev FOR "CSV files")
weft_optional_library(FAST_FLOAT HEADER fast_float/fast_float.h PACKAGE libfast-float-dev FOR "numbers in CSV files")

# Some systems have iconv in the C library, and others apart from it.
find_package(Iconv QUIET)
set(iconv_library "")
if(NOT Iconv_IS_BUILT_IN)
  set(iconv_library LIBRARY iconv)
endif()
weft_optional_library(ICONV HEADER iconv.h ${iconv_library} PACKAGE libc6-dev FOR "text that is not UTF-8")
