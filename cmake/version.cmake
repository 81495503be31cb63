# Sets WEFT_VERSION from the header, which is the one place that states it.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../include/weft/core/config.hpp WEFT_VERSION REGEX "^#define WEFT_VERSION_")
list(TRANSFORM WEFT_VERSION REPLACE "^.* " "")
list(JOIN WEFT_VERSION "." WEFT_VERSION)
