# weft::distributed: the channels on MPI. NCCL's part is in weft::cuda, so that this needs no toolkit.

weft_add_component(weft_distributed channel.cpp group.cpp)
add_library(weft::distributed ALIAS weft_distributed)
set_target_properties(weft_distributed PROPERTIES EXPORT_NAME distributed)
target_compile_definitions(weft_distributed PUBLIC WEFT_HAS_DISTRIBUTED)
target_link_libraries(weft_distributed PUBLIC weft MPI::MPI_CXX)
weft_gnu_options(weft_distributed -O2 -fexceptions)
