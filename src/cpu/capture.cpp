// Recording, planning and replay, for programs with exceptions.
#include "weft/capture/entry_bodies.hpp"
