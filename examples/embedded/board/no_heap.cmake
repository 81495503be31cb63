# Wraps each symbol of the heap, exceptions and exit handlers, and defines no wrapper, so any use of one fails the link.
set(NO_HEAP_LINK_OPTIONS
  malloc _malloc_r calloc _calloc_r realloc _realloc_r memalign aligned_alloc free _free_r sbrk _sbrk _sbrk_r
  _Znwj _Znaj _Znwm _Znam _ZdlPv _ZdaPv _ZdlPvj _ZdlPvm
  __cxa_throw __cxa_allocate_exception __cxa_guard_acquire __cxa_atexit __aeabi_atexit atexit)
list(TRANSFORM NO_HEAP_LINK_OPTIONS PREPEND -Wl,--wrap=)
