"""Compile every kernel in pgcore_ext/ once for each instruction set."""

import os
import platform
import runpy
import shutil
from pathlib import Path

import numpy
import pythran
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("pgcore_ext")
INCLUDE = Path("src/pgcore/include")
SAMPLERS = Path(numpy.random.__file__).with_name("lib") / "libnpyrandom.a"
WRITTEN = Path("build/written")
# Wider vectors would gain these nothing.
BUILT_ONCE = {"cpu", "tables", "summaries", "controller", "stepper", "native", "python"}
BUILT_ONCE |= {"mdp", "graphs", "planning", "sampling", "regulator"}
BUILT_ONCE |= {"traced", "interpreted", "rewarded", "variates"}
# A build with bounds checks, AddressSanitizer and UndefinedBehaviorSanitizer, for .ci/sanitize.
CHECKED = os.environ.get("PGCORE_CHECKED") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * CHECKED

BUILDS = {"baseline": []}
if platform.machine() == "x86_64":
    BUILDS["avx2"] = ["-mavx2", "-mfma"]
    BUILDS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512cd", "-mavx512bw", "-mfma"]
    BUILDS["avx512"] += ["-mtune=icelake-server"]

FLAGS = [
    "-std=c++17",
    *(["-O1", "-g1"] if CHECKED else ["-O3", "-g0"]),
    *SANITIZERS,
    "-ffp-contract=fast",
    "--param=max-completely-peeled-insns=3000",  # a short loop over lanes is many instructions
    "-fno-math-errno",
    "-fno-strict-aliasing",  # one buffer is read as doubles and as lanes
    "-Wno-uninitialized",  # GCC 12 warns falsely about its own AVX-512 intrinsics
    "-Wno-psabi",  # and on Arm about xsimd's
    "-fvisibility=hidden",  # the builds share symbol names and must never share code
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extensions(source):
    """Translate a kernel to C++ once, and make a module of that for each build."""
    name = ".".join(source.relative_to(KERNELS).with_suffix("").parts)
    (translated,) = cythonize(
        Extension(f"pgcore._kernels.{name}", [str(source)], language="c++"),
        build_dir="build/checked" if CHECKED else "build",
        include_path=[str(KERNELS), str(INCLUDE), str(WRITTEN)],
        compiler_directives=DIRECTIVES,
    )
    for build in [None] if source.stem in BUILT_ONCE else BUILDS:
        # Object files are named after their sources, so each build needs its own copy.
        copy = shutil.copy2(translated.sources[0], f"{translated.sources[0]}.{build}.cpp")
        yield Extension(
            f"pgcore._kernels.{build}.{name}" if build else translated.name,
            [copy],
            define_macros=translated.define_macros,
            include_dirs=[str(KERNELS), str(INCLUDE), pythran.get_include(), numpy.get_include()],
            extra_objects=[str(SAMPLERS)] * (name == "variates"),
            depends=[str(KERNELS / "lanes.hpp"), str(INCLUDE / "pgcore.h")],
            extra_compile_args=FLAGS + BUILDS.get(build, []),
            extra_link_args=SANITIZERS,
            language="c++",
        )


class BuildKernels(build_ext):
    def copy_file(self, source, destination, *args, **kwargs):
        # An editable install copies each build into src/, where its folder does not exist yet.
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        return super().copy_file(source, destination, *args, **kwargs)


runpy.run_path(str(KERNELS / "write_elementary.py"))["write_elementary"](WRITTEN)
setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=[module for file in sorted(KERNELS.rglob("*.pyx")) for module in extensions(file)],
    options={
        "build": {"build_base": "build/checked" if CHECKED else "build"},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
