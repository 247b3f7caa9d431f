"""Ranks meet by torch.distributed's `env://`, and each prints how many they are."""

import torch
import torch.distributed

torch.distributed.init_process_group("gloo")
count = torch.ones(1)
torch.distributed.all_reduce(count)
print(f"PASS size={int(count)}", flush=True)
torch.distributed.destroy_process_group()
