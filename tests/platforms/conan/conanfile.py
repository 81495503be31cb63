"""Builds and runs a user's project against the Conan package."""

from pathlib import Path

from conan import ConanFile
from conan.tools.cmake import CMake, cmake_layout


class Consumer(ConanFile):
    settings = "os", "compiler", "build_type", "arch"
    generators = "CMakeToolchain", "CMakeDeps"

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self, src_folder="../../project/consumer", build_folder="../../../build-platforms/conan-consumer")

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure({"COMPONENT": "onnx"})
        cmake.build()

    def test(self) -> None:
        self.run(str(Path(self.build_folder, "train")), env="conanrun")
