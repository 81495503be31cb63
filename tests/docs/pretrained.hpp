// Stands for what weft_weights_to_header writes.
#pragma once

alignas(8) inline constexpr unsigned char pretrained[8] = {};
