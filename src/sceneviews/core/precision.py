"""The number format of each stage, whatever torch's global switches say."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal

import torch

Precision = Literal["auto", "bfloat16", "float32"]


def resolve_precision(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware multiplies it natively; emulation is slower than float32."""
    if precision != "auto":
        native = precision == "bfloat16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def layer_precision(precision: Precision, device: torch.device, weights: int) -> torch.dtype:
    """For training a layer. Only from a million weights do its products outweigh the casts to bfloat16."""
    return resolve_precision(precision, device) if weights >= 1_000_000 else torch.float32


class _Float32Switches:
    """torch's precision switches, which all threads share. TF32 is on only while every open request allows it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[int, list[bool]] = {}  # For each thread, innermost last: whether TF32 is allowed.
        self._undo = ExitStack()

    @contextmanager
    def request(self, tf32: bool) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            if not self._requests:
                self._remember()
            self._requests.setdefault(thread, []).append(tf32)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._requests[thread].pop()
                if not self._requests[thread]:
                    del self._requests[thread]
                self._apply()

    def _remember(self) -> None:
        for switch in (*_GPU_SWITCHES, *_CPU_SWITCHES):
            self._undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch also has two older switches. It refuses to read them once a program has set the newer ones otherwise.
        matmul, cudnn = "highest", True
        with suppress(RuntimeError):
            matmul = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            cudnn = torch.backends.cudnn.allow_tf32
        self._undo.callback(_set_older_switches, matmul, cudnn)

    def _apply(self) -> None:
        if not self._requests:
            self._undo.close()
            return
        tf32 = all(requests[-1] for requests in self._requests.values())
        _set_older_switches("high" if tf32 else "highest", tf32)
        for switch in _GPU_SWITCHES:
            switch.fp32_precision = "tf32" if tf32 else "ieee"
        for switch in _CPU_SWITCHES:
            switch.fp32_precision = "ieee"


def _set_older_switches(matmul: str, cudnn: bool) -> None:
    torch.set_float32_matmul_precision(matmul)
    torch.backends.cudnn.allow_tf32 = cudnn


_BACKENDS: Any = torch.backends
_GPU_SWITCHES = (_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn)
_CPU_SWITCHES = (_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv)
_SWITCHES = _Float32Switches()


@contextmanager
def float32_precision(*, tf32: bool = False) -> Iterator[None]:
    """Inside, float32 products and convolutions are exact, whatever `torch.set_float32_matmul_precision` was given.

    `tf32` lets a GPU round their inputs to ten bits, which is several times as fast. The innermost request of a thread
    counts, and where threads disagree all get the exact form. It also serves as a decorator.
    """
    if torch.compiler.is_compiling():
        yield
        return
    with _SWITCHES.request(tf32):
        yield
