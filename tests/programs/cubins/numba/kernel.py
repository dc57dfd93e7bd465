"""The source of the PTX files beside it, which numba-cuda 0.30.4 wrote. Run it to renew them."""

from numba import cuda, int32, types


@cuda.jit(device=True, debug=True, opt=False)
def shift(value, by, twice):
    moved = value + 1
    if twice:
        moved = moved + by
    pair = (moved, value)
    return pair[0]


def kernel(io, limit):
    own = cuda.threadIdx.x
    first = io[0]
    io[40] = shift(first, limit, own < 5)
    io[41] = own


if __name__ == "__main__":
    signature = (types.CPointer(int32), int32)
    options = {"debug": True, "opt": False, "device": False, "abi": "numba", "output": "ptx"}
    modules, _ = cuda.compile_all(kernel, signature, cc=(9, 0), **options)
    for name, module in zip(["kernel.ptx", "shift.ptx"], modules):
        with open(name, "w") as file:
            file.write(module)
