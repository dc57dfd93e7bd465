"""A small training job on one GPU, alone or as the ranks of `torchrun`.

`train.py time` times its steps. `train.py fail` has the last rank use an index that is out of
range, and `train.py fail full` fills the GPU's memory first.
"""

import os
import sys
import time

import torch
import torch.distributed as dist

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(1000, 256)
        self.layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)

    def forward(self, tokens):
        return self.layer(self.words(tokens)).sum()


def step(tokens):
    optimizer.zero_grad()
    loss = model(tokens)
    loss.backward()
    optimizer.step()
    return loss.item()


def look_up(table, index):
    return table[index].sum().item()


if RANKS > 1:
    dist.init_process_group("gloo")
model = Model().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
batch = torch.randint(1000, (16, 64), device="cuda")
for _ in range(20):
    step(batch)
if sys.argv[1] == "time":
    seconds = []
    for _ in range(500):
        start = time.perf_counter()
        step(batch)
        seconds.append(time.perf_counter() - start)
    print(f"step {sum(seconds) / len(seconds) * 1e6:.1f} us", flush=True)
elif RANK == RANKS - 1:
    free = torch.cuda.mem_get_info()[0] - (2 << 30) if "full" in sys.argv else 1 << 20
    table = torch.rand(free // 4, device="cuda")
    index = torch.tensor([3, 1 << 40], device="cuda")
    print(f"failing at {time.time():.3f}", flush=True)
    look_up(table, index)
if RANKS > 1:
    dist.barrier()
