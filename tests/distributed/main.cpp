// With --start-mpi it is an application that starts and ends MPI itself, for one thread.
#include <gtest/gtest.h>
#include <mpi.h>

#include <string_view>

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const bool starts_mpi = argc > 1 && std::string_view(argv[1]) == "--start-mpi";
  if (starts_mpi) MPI_Init(&argc, &argv);
  const int status = RUN_ALL_TESTS();
  if (starts_mpi) MPI_Finalize();
  return status;
}
