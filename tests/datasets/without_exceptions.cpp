// Without exceptions a failed sample ends the loop, and its error reaches the caller's thread. This program is built
// with weft::weft, where workers gather the batches, and with the headers alone, where there are none.
#include <cstdio>
#include <cstring>

#include "weft/datasets/csv.hpp"
#include "weft/datasets/image.hpp"
#include "weft/datasets/loader.hpp"
#include "weft/ops/primitives.hpp"

using namespace weft;

namespace {

bool says(const Status& status, const char* words) {
  std::printf("%s\n", status.message());
  return std::strstr(status.message(), words) != nullptr;
}

bool stops_at_the_failure(int workers) {
  const auto rows = datasets::from_function(
      10, [](Index i, const Cpu& device) { return std::pair{zeros(device, {i == 7 ? 3 : 2}) + ones(device, {2}), i}; });
  const auto doubled = datasets::transform(rows, [](auto row) { return row * 2; });
  datasets::DataLoader loader(Cpu(), doubled, {.batch_size = 2, .num_workers = workers});
  float total = 0;
  for (const auto& [x, y] : loader) total += sum(x).item();
  return says(take_error(), "[3]") && total == 24 && loader.position() == 3 && !std::get<0>(loader.next()).valid() &&
         !take_error().ok();
}

}  // namespace

int main() {
#ifdef WEFT_PRECOMPILED
  const char* cause = "no-such-file: cannot open";
#else
  const char* cause = "link weft::weft";
#endif
  const bool files_fail = says(datasets::read_csv("no-such-file").status(), cause) &&
                          says(datasets::read_image("no-such-file").status(), cause);
  return files_fail && stops_at_the_failure(0) && stops_at_the_failure(3) ? 0 : 1;
}
