"""The first paper's Attention-UNet as a whole process in plain PyTorch: float32, on every whole slice."""

import sys

import nibabel
import numpy as np
import torch

from COVIDSegLogic.networks.architectures import build_network

scan, output = sys.argv[1:]
image = nibabel.load(scan)
slices = torch.from_numpy(image.get_fdata(dtype=np.float32).T).clamp(-1000, 1000) / 2000 + 0.5
network = build_network("attention-unet").eval()
with torch.inference_mode():
    mask = torch.cat([network(one[None, None])[0] > 0 for one in slices])
nibabel.save(nibabel.Nifti1Image(mask.numpy().T.astype(np.uint8), image.affine), f"{output}.nii.gz")
