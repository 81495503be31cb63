// A libcuda.so.1 with no GPU behind it, which accepts the kernels that cuDNN has compiled.
namespace {

int give_handle(void** handle) {
  static char something;
  *handle = &something;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names
extern "C" {
int cuLibraryLoadData(void** library) { return give_handle(library); }
int cuLibraryGetKernel(void** kernel) { return give_handle(kernel); }
int cuLibraryUnload() { return 0; }

int cuGetErrorString(int /*error*/, const char** text) {
  *text = "there is no GPU";
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
