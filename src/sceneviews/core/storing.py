"""Fitted parts as JSON and tensors, and back again, without pickles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sceneviews.core.component import TARGET, Component, create, fitted_state, is_state, setting_names
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.targets import PACKAGE, Trusted, Untrusted, find_class, target_of, vet


def dump(value: Any, tensors: dict[str, torch.Tensor], where: str = "the model") -> Any:
    """Describe a fitted part as JSON, and add its tensors to `tensors`. `where` names the value in an error."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Untrusted):
        return value.name
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        key = str(len(tensors))
        tensors[key] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"parameter" if isinstance(value, torch.nn.Parameter) else "tensor": key}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": dump(torch.from_numpy(value.copy()), tensors)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        return {"array": dump(value.tolist(), tensors, where)}
    if isinstance(value, Component):
        name = type(value).__name__
        return {
            "kind": _kind(target_of(type(value))),
            "settings": dump(value.get_params(), tensors, name),
            "state": dump(fitted_state(value), tensors, name),
        }
    if isinstance(value, torch.nn.Module):
        return {"module": target_of(type(value)), "state": dump(_module_state(value), tensors, where)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: dump(item, tensors, f"{where}.{key}") for key, item in value.items()}}
    if isinstance(value, dict):
        return {"pairs": dump(list(value.items()), tensors, where)}
    if isinstance(value, list):
        return [dump(item, tensors, where) for item in value]
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return {"tuple": dump(list(value), tensors, where)}
    if isinstance(value, set):
        return {"set": dump(sorted(value, key=str), tensors, where)}
    raise SceneviewsError(
        f"{where} holds a {type(value).__name__}, which cannot be saved without a pickle. Settings and attributes "
        "that end in _ may hold tensors, NumPy arrays, numbers, text, nn.Modules, and lists, tuples and dicts of these"
    )


def _kind(target: str) -> str:
    """Our public classes are saved by their bare names."""
    module, _, name = target.rpartition(".")
    return name if module == PACKAGE else target


def _module_state(module: torch.nn.Module) -> dict[str, Any]:
    """Its attributes, less torch's private bookkeeping where that is empty, which differs between releases."""
    bookkeeping = vars(torch.nn.Module()).keys() - {"training"}
    return {name: value for name, value in module.__getstate__().items() if name not in bookkeeping or value}


def restore(description: Any, tensors: Mapping[str, torch.Tensor], trusted: Trusted = (), **shared: Any) -> Any:
    """Undo `dump`. The `shared` settings, such as the device, replace the saved ones.

    Whatever the description says, only this package and torch.nn are imported, and the modules that are `trusted`.
    """

    def inner(item: Any) -> Any:
        return restore(item, tensors, trusted, **shared)

    match description:
        case list():
            return [inner(item) for item in description]
        case {"tensor": key}:
            return tensors[key]
        case {"parameter": key}:
            return torch.nn.Parameter(tensors[key], requires_grad=False)
        case {"array": values}:
            return np.asarray(inner(values))
        case {"dtype": name} if isinstance(vars(torch).get(name), torch.dtype):
            return getattr(torch, name)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"set": items}:
            return set(inner(items))
        case {"pairs": pairs}:
            return _vetted(dict(inner(pairs)), trusted)
        case {"dict": items}:
            return _vetted({key: inner(item) for key, item in items.items()}, trusted)
        case {"module": str(name), "state": state}:
            cls = find_class(vet(name, trusted), torch.nn.Module)
            module = cls.__new__(cls)
            torch.nn.Module.__init__(module)
            module.__setstate__(inner(state))
            return module
        case {"kind": str(kind), "settings": settings, "state": state}:
            cls = find_class(vet(kind if "." in kind else f"{PACKAGE}.{kind}", trusted), Component)
            replaced = {name: shared[name] for name in setting_names(cls) if name in shared}
            part = create(cls, inner(settings) | replaced)
            vars(part).update({name: item for name, item in inner(state).items() if is_state(name)})
            part.upgrade_state()
            return part
        case dict():
            raise SceneviewsError(f"the description holds an entry of no known form, with {listing(description)}")
    return description


def _vetted(entries: dict[Any, Any], trusted: Trusted) -> dict[Any, Any]:
    """A nested spec is refused only if it is built, so predicting needs no trust in a loss that only training used."""
    if entries.get(TARGET) is not None:
        entries[TARGET] = vet(str(entries[TARGET]), trusted)
    return entries
