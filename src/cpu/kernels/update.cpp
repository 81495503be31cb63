#include "weft/kernels/cpu/update.hpp"

#include "entry.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

#define WEFT_COMPILE_RULE(Rule)     \
  WEFT_COMPILE(Update<Rule, float>) \
  WEFT_COMPILE(Update<Rule, double>)

WEFT_COMPILE_RULE(SgdUpdate)
WEFT_COMPILE_RULE(AdamUpdate)
WEFT_COMPILE_RULE(RmspropUpdate)
WEFT_COMPILE_RULE(AdagradUpdate)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
