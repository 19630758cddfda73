"""MONAI's COVID-19-20 baseline: one pass, float32, no flips. Random weights cost the same."""

import sys

import torch

from COVIDSegLogic.model.networks.imported import import_beside_torch

monai = import_beside_torch("monai")
transforms = monai.transforms
prepare = transforms.Compose(
    [
        transforms.Orientation("LPS"),
        transforms.Spacing((1.25, 1.25, 5.0)),
        transforms.ScaleIntensityRange(-1000, 500, 0, 1, clip=True),
    ]
)
network = monai.networks.nets.BasicUNet(3, 1, 2, features=(32, 32, 64, 128, 256, 32)).eval()


@torch.inference_mode()
def mask_of(image):
    """On its working grid, which spares it the way back that COVIDSeg takes."""
    logits = monai.inferers.sliding_window_inference(
        prepare(image)[None], (192, 192, 16), 2, network, overlap=0.5, mode="gaussian"
    )
    return logits[0].argmax(0, keepdim=True)


if __name__ == "__main__":
    scan, output = sys.argv[1:]
    mask = mask_of(transforms.LoadImage(ensure_channel_first=True)(scan))
    transforms.SaveImage(output, resample=False, output_dtype="uint8", print_log=False)(mask)
