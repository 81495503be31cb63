// A plug-in, built with -fvisibility=hidden. plugin_host.cpp loads it.
#include <weft/weft.hpp>

extern "C" [[gnu::visibility("default")]] void cube(const weft::Tensor<weft::AnyShape>& x,
                                                    weft::Tensor<weft::AnyShape>& result) {
  result = reshape(x * x * x, {2});
}
