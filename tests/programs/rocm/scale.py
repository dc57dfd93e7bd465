"""A Triton kernel, with no PyTorch. With an argument, it stores past the end of its array."""

import ctypes
import os
import sys
import types

import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
Floats = ctypes.c_float * 100
hip = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])


@triton.jit
def scale(values, count, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    scaled = tl.load(values + offsets, mask=offsets < 100) * factor
    tl.store(values + offsets, scaled, mask=inside)


def use_first_device() -> None:
    """Answers what Triton's driver would ask PyTorch."""
    cuda = types.SimpleNamespace(
        get_device_capability=None,
        current_device=lambda: 0,
        set_device=None,
        current_stream=lambda _: types.SimpleNamespace(cuda_stream=0),
    )
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    triton.runtime.driver.set_active(HIPDriver())
    del sys.modules["torch"]


def main() -> None:
    use_first_device()
    host, device = Floats(*range(100)), ctypes.c_void_p()
    size = ctypes.c_size_t(ctypes.sizeof(host))
    assert hip.hipMalloc(ctypes.byref(device), size) == 0
    assert hip.hipMemcpy(device, host, size, HOST_TO_DEVICE) == 0
    values = types.SimpleNamespace(data_ptr=lambda: device.value, dtype=tl.float32)
    scale[(2,)](values, 100 + len(sys.argv[1:]), 2.5, BLOCK=64, num_warps=1)
    assert hip.hipMemcpy(host, device, size, DEVICE_TO_HOST) == 0
    print(f"values[3] = {host[3]}, values[99] = {host[99]}")


main()
