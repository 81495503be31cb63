# A 64-bit Arm core with no operating system, on picolibc and its start-up code. Debian has no C++ library for that,
# so the headers are those of the 32-bit bare-metal toolchain.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

file(GLOB headers /usr/include/newlib/c++/*)
set(CMAKE_CXX_FLAGS_INIT "--specs=picolibcpp.specs -mcpu=cortex-a53 -fno-pie -ffunction-sections -fdata-sections \
  -nostdinc++ -isystem ${headers} -isystem ${headers}/arm-none-eabi")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -no-pie --oslib=semihost --crt0=semihost \
  -Wl,--defsym=__flash=0x40000000,--defsym=__flash_size=4M,--defsym=__ram=0x40400000,--defsym=__ram_size=4M \
  -Wl,--defsym=__stack_size=32K,--no-warn-rwx-segments")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-aarch64 -M virt -cpu cortex-a53 -nic none -display none -monitor none
  -serial none -semihosting-config enable=on,target=native -kernel)
