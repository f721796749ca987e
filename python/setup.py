"""Compiles libkvseal from the checkout around this folder, and puts it inside the package."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent.parent


class BuildLibrary(build_ext):
    """It is a plain shared library, so its name carries no Python version."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extension(self, ext: Extension) -> None:
        # Named only now, as setuptools refuses to list sources outside the package.
        ext.sources = sorted(str(path) for path in (ROOT / "src/client").glob("*.c"))
        if not ext.sources:
            raise FileNotFoundError(
                "src/client is missing; install from a whole checkout of kvseal"
            )
        self.force = True
        super().build_extension(ext)


library = Extension(
    "kvseal.libkvseal",
    sources=[],
    include_dirs=[str(ROOT / "include"), str(ROOT / "src")],
    define_macros=[("_GNU_SOURCE", None)],
    extra_compile_args=["-std=c11", "-fvisibility=hidden", "-fstack-protector-strong"],
)
setup(
    ext_modules=[library],
    cmdclass={"build_ext": BuildLibrary},
    # ctypes loads it, so one wheel serves every version of Python.
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
