"""The first paper's Attention-UNet in plain PyTorch: float32, on every whole slice."""

import sys

import nibabel
import numpy as np
import torch

from COVIDSegLogic.model.networks.architectures import build_network

network = build_network("attention-unet").eval()


@torch.inference_mode()
def mask_of(hu):
    return torch.cat([network(one[None, None])[0] > 0 for one in hu.clamp(-1000, 1000) / 2000 + 0.5])


if __name__ == "__main__":
    scan, output = sys.argv[1:]
    image = nibabel.load(scan)
    mask = mask_of(torch.from_numpy(image.get_fdata(dtype=np.float32).T))
    nibabel.save(nibabel.Nifti1Image(mask.numpy().T.astype(np.uint8), image.affine), f"{output}.nii.gz")
