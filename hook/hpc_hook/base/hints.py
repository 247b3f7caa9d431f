"""Names for type annotations. Importing `typing` would add half to a container start's Python."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import (
        Callable,
        Collection,
        Generator,
        Iterable,
        Iterator,
        Mapping,
        Sequence,
    )
    from types import ModuleType
    from typing import Any, Literal, TypedDict, Union
else:

    class Any:
        def __class_getitem__(cls, _):
            return cls

        def __init_subclass__(cls, total=True):
            pass

    Callable = Collection = Generator = Iterable = Iterator = Mapping = Sequence = Any
    Literal = ModuleType = TypedDict = Union = Any
