"""The Conan package: weft::headers, weft::weft and weft::onnx, with none of the optional libraries."""

import re
from pathlib import Path
from typing import ClassVar

from conan import ConanFile
from conan.errors import ConanException
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout

LEFT_OUT = "TBB OPENBLAS CUDA MPI EIGEN ZLIB LIBZIP JSON CSV FAST_FLOAT ICONV JPEG PNG STB EXIF"


class Weft(ConanFile):
    name = "weft"
    description = "Neural networks inside C++ programs"
    license = "MIT"
    package_type = "library"
    settings = "os", "compiler", "build_type", "arch"
    options: ClassVar = {"shared": [True, False], "onnx": [True, False]}
    default_options: ClassVar = {"shared": False, "onnx": True}
    exports_sources = "CMakeLists.txt", "LICENSE", "cmake/*", "include/*", "src/*", "tools/*"

    def set_version(self) -> None:
        config = Path(self.recipe_folder, "include/weft/core/config.hpp").read_text(encoding="utf-8")
        self.version = ".".join(re.findall(r"#define WEFT_VERSION_\w+ (\d+)", config))

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        off = [f"BUILD_{part}" for part in ("TESTS", "BENCHMARKS", "EXAMPLES")] + [f"USE_{x}" for x in LEFT_OUT.split()]
        toolchain.cache_variables.update({f"WEFT_{option}": False for option in off})
        if not self.options.onnx:
            toolchain.cache_variables["WEFT_PROTOZERO_INCLUDE_DIR"] = "OFF"
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        if self.options.onnx and not Path(self.build_folder, "weft-onnx.pc").exists():
            raise ConanException("weft::onnx needs protozero's headers: install them, or pass -o 'weft/*:onnx=False'")
        cmake.build()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        """A program finds Weft's own CMake package, which has each component."""
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["lib/cmake/weft"]
