"""From an array in memory to masks in memory on CUDA, with the model loaded, against the peers on the same card."""

import functools
import time

import numpy as np
import torch

from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Grid, Volume
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.masks.phantom_labels import chest_phantom

from . import monai_baseline, plain_attention_unet
from .timing import median_seconds


def monai(scan):
    hu = torch.from_numpy(scan.array).cuda().float().permute(2, 1, 0)
    image = monai_baseline.monai.data.MetaTensor(hu[None], torch.from_numpy(LPS_TO_RAS @ scan.grid.ijk_to_lps))
    return monai_baseline.mask_of(image).byte().cpu()


def plain(scan):
    return plain_attention_unet.mask_of(torch.from_numpy(scan.array).cuda()).cpu()


def contest(scan):
    for model, peer in (("default", monai), ("attention-unet", plain)):
        segment = functools.partial(Segmenter(model).segment, scan, "cuda")
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        assert segment().device == "cuda"
        first = time.perf_counter() - start
        ours, gb = median_seconds(segment, 5), torch.cuda.max_memory_allocated() / 1e9
        theirs = median_seconds(functools.partial(peer, scan), 3)
        print(
            f"{len(scan.array)} slices: {peer.__name__} {theirs:.3f} s; {model} {ours:.3f} s (at first {first:.2f} s), "
            f"{gb:.1f} GB on the card; {theirs / ours:.1f} times as fast",
            flush=True,
        )


monai_baseline.network.cuda()
plain_attention_unet.network.cuda()
if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    phantom, _ = chest_phantom((30, 512, 512))
    for count in (300, 30, 800):
        grid = Grid.axial((count, 512, 512), phantom.grid.spacing * [30 / count, 1, 1])
        contest(Volume(phantom.array[np.arange(count) * 30 // count], grid))
