# Tests of the project as a whole: its structure, and how other programs build against it.

set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_test(NAME project.layers COMMAND ${here}/check_layers ${PROJECT_SOURCE_DIR}/include/weft)

set(object_lists "")
foreach(isa IN LISTS instruction_sets)
  list(APPEND object_lists "$<JOIN:$<TARGET_OBJECTS:weft_${isa}>,|>")
endforeach()
add_test(NAME project.weak_symbols COMMAND ${here}/check_weak_symbols ${CMAKE_NM} ${object_lists})
