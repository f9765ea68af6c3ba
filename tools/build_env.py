"""The environment in which cargo can build liboqs with PyPI's cmake and libclang.

Run as a program, it runs its arguments in that environment.
"""

import os
import subprocess
import sys
from importlib.metadata import distribution


def get_build_environment() -> dict[str, str]:
    """Variables to add to the environment before calling cargo."""
    # PyPI's libclang ships without the compiler's own headers, such as stddef.h.
    include_directory = subprocess.check_output(
        ["cc", "-print-file-name=include"], text=True
    ).strip()
    return {
        "CMAKE": str(distribution("cmake").locate_file("cmake/data/bin/cmake")),
        "LIBCLANG_PATH": str(distribution("libclang").locate_file("clang/native")),
        "BINDGEN_EXTRA_CLANG_ARGS": f"-isystem {include_directory}",
    }


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | get_build_environment())
