file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(weft PRIVATE ${sources})
