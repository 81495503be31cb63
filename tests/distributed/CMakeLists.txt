# Every rank of a job runs the same tests.

# Open MPI otherwise refuses a container's root user, and more ranks than cores.
set(permissions OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none)
if(WEFT_SANITIZE)
  # MPI's plug-ins leave memory behind, and are unloaded before they could be named in a suppression.
  list(APPEND permissions LSAN_OPTIONS=detect_leaks=0)
endif()

function(weft_job_test name ranks target)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:${target}> ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${permissions}" TIMEOUT 300)
endfunction()

weft_test_program(distributed_ranks_test main.cpp collectives_test.cpp data_parallel_test.cpp)
target_link_libraries(distributed_ranks_test PRIVATE weft::distributed GTest::gmock)
foreach(ranks 1 2 3)
  weft_job_test(distributed.${ranks}_ranks ${ranks} distributed_ranks_test --gtest_filter=-Doomed.*)
endforeach()
set_tests_properties(distributed.2_ranks PROPERTIES LABELS threaded)
weft_job_test(distributed.own_mpi 2 distributed_ranks_test --gtest_filter=-Doomed.* --start-mpi)

# It starts jobs that fail.
weft_test_program(distributed_failure_test failure_test.cpp)
target_link_libraries(distributed_failure_test PRIVATE GTest::gmock GTest::gtest_main)
target_compile_definitions(distributed_failure_test PRIVATE
  WEFT_JOB="'${MPIEXEC_EXECUTABLE}' ${MPIEXEC_NUMPROC_FLAG} 3 '$<TARGET_FILE:distributed_ranks_test>'")
add_dependencies(distributed_failure_test distributed_ranks_test)
add_test(NAME distributed.failures COMMAND distributed_failure_test)
set_tests_properties(distributed.failures PROPERTIES ENVIRONMENT "${permissions}" TIMEOUT 300)

if(TARGET fashion_mnist_distributed)
  target_compile_definitions(examples_fashion_mnist_test PRIVATE WEFT_MPIRUN="'${MPIEXEC_EXECUTABLE}' ${MPIEXEC_NUMPROC_FLAG} 2")
  add_dependencies(examples_fashion_mnist_test fashion_mnist_distributed)
  set(example_environment "${permissions}" PARENT_SCOPE)
endif()

if(TARGET weft::cuda AND WeftNccl_FOUND)
  add_library(distributed_gpu_objects OBJECT gpu_test.cpp)
  target_link_libraries(distributed_gpu_objects PUBLIC cuda_test_main weft::distributed)
  weft_build_quickly(distributed_gpu_objects)

  add_executable(distributed_gpu_test)
  target_link_libraries(distributed_gpu_test PRIVATE distributed_gpu_objects cuda_test_main weft::cuda)
  add_dependencies(gpu_tests distributed_gpu_test)
  add_test(NAME distributed.gpu COMMAND distributed_gpu_test)
  set_tests_properties(distributed.gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 ENVIRONMENT "${permissions}")

  if(TARGET weft_cuda_simulated)
    weft_test_program(distributed_gpu_test_simulated nccl_stand_in.cpp)
    target_link_libraries(distributed_gpu_test_simulated PRIVATE distributed_gpu_objects cuda_test_main weft_cuda_simulated)
    weft_job_test(distributed.gpu.simulated 2 distributed_gpu_test_simulated)
    set_tests_properties(distributed.gpu.simulated PROPERTIES
      PASS_REGULAR_EXPRESSION "PASSED.*a communicator is destroyed" FAIL_REGULAR_EXPRESSION "FAILED;MPI_ABORT;signal")
    set(broken "NCCL has failed")
    set(silent "waited for the group's timeout")
    foreach(failure broken silent)
      weft_job_test(distributed.gpu.${failure} 2 distributed_gpu_test_simulated --gtest_filter=*Collectives)
      set_tests_properties(distributed.gpu.${failure} PROPERTIES ENVIRONMENT "${permissions};FAILURE=${failure}"
        PASS_REGULAR_EXPRESSION "${${failure}}" TIMEOUT 40)
    endforeach()
  endif()
endif()
