"""Adds two vectors with a Triton kernel, under PyTorch."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, count, block: tl.constexpr):
    index = tl.program_id(0) * block + tl.arange(0, block)
    left = tl.load(x + index, mask=index < count)
    right = tl.load(y + index, mask=index < count)
    tl.store(out + index, left + right, mask=index < count)


ramp = torch.arange(1000.0, device="cuda")
doubled = torch.empty_like(ramp)
add[(4,)](ramp, ramp, doubled, 1000, block=256)
print("sum", int(doubled.sum().item()), flush=True)
