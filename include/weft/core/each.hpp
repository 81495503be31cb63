// WEFT_EACH(macro, Self, items...) expands `macro(Self, item)` for up to 64 items.
#pragma once

#include "weft/core/compiler.hpp"

// Or else GCC would follow a mistake in an item through each of these macros, in over a hundred lines.
WEFT_SYSTEM_HEADER

#define WEFT_UNWRAP(...) __VA_ARGS__
#define WEFT_PARENTHESES ()
#define WEFT_RESCAN(...) WEFT_RESCAN4(WEFT_RESCAN4(WEFT_RESCAN4(WEFT_RESCAN4(__VA_ARGS__))))
#define WEFT_RESCAN4(...) WEFT_RESCAN1(WEFT_RESCAN1(WEFT_RESCAN1(WEFT_RESCAN1(WEFT_UNWRAP(WEFT_UNWRAP(__VA_ARGS__))))))
#define WEFT_RESCAN1(...) WEFT_UNWRAP(WEFT_UNWRAP(WEFT_UNWRAP(__VA_ARGS__)))
#define WEFT_EACH(macro, Self, ...) __VA_OPT__(WEFT_RESCAN(WEFT_EACH_STEP(macro, Self, __VA_ARGS__)))
#define WEFT_EACH_STEP(macro, Self, field, ...) \
  macro(Self, field) __VA_OPT__(WEFT_EACH_AGAIN WEFT_PARENTHESES(macro, Self, __VA_ARGS__))
#define WEFT_EACH_AGAIN() WEFT_EACH_STEP
