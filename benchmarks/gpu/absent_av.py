"""What the bundle has in place of PyAV, which is over twice the bundle's limit. pack.py installs this file as `av`.

The server and `motserve bench` import PyAV, but without it the check sends JPEG. So every name in it exists, as a
class that can stand in an annotation, an `isinstance` or an `except`, and calling any of them is an error.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

__version__ = "0"
__path__: list[str] = []


class _Absent(type):
    def __getattr__(cls, name: str) -> type:
        return __getattr__(name)

    def __call__(cls, *_arguments: object, **_options: object) -> None:
        raise ImportError(f"PyAV's {cls.__name__} was called, but the GPU check's bundle has no PyAV")


def __getattr__(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return _Absent(name, (Exception,), {})


class _Submodules(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_where: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.startswith("av.") else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = __getattr__


sys.meta_path.append(_Submodules())
