#pragma once

namespace manual::distributed_page {

extern distributed::ProcessGroup group;
extern distributed::DataParallel<> parallel;
extern MPI_Comm learners;
Tensor<Shape<>> objective(const Images& images, const Labels& labels);

}  // namespace manual::distributed_page
