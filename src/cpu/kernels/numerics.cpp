#include "../entry.hpp"
#include "weft/kernels/cpu/ctc.hpp"
#include "weft/kernels/cpu/elimination.hpp"
#include "weft/kernels/cpu/fourier.hpp"
#include "weft/kernels/cpu/gamma.hpp"
#include "weft/kernels/cpu/scan.hpp"
#include "weft/kernels/cpu/warping.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(AddWindows)
WEFT_COMPILE_REAL(Ctc)
WEFT_COMPILE_REAL(DrawGamma)
WEFT_COMPILE_REAL(Eliminate)
WEFT_COMPILE_REAL(FindMedian)
WEFT_COMPILE_REAL(Fourier)
WEFT_COMPILE_REAL(GridSample)
WEFT_COMPILE_REAL(RoiAlign)
WEFT_COMPILE_REAL(Scan)
WEFT_COMPILE_REAL(SearchSorted)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
