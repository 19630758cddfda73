"""MONAI's COVID-19-20 baseline as a whole process: one pass, float32, no flips. Random weights cost the same."""

import sys

import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.networks.nets import BasicUNet

scan, output = sys.argv[1:]
prepare = transforms.Compose(
    [
        transforms.LoadImage(ensure_channel_first=True),
        transforms.Orientation("LPS"),
        transforms.Spacing((1.25, 1.25, 5.0)),
        transforms.ScaleIntensityRange(-1000, 500, 0, 1, clip=True),
    ]
)
network = BasicUNet(3, 1, 2, features=(32, 32, 64, 128, 256, 32)).eval()
with torch.inference_mode():
    logits = sliding_window_inference(prepare(scan)[None], (192, 192, 16), 2, network, overlap=0.5, mode="gaussian")
# Saved on its working grid, which spares it the way back that COVIDSeg takes.
transforms.SaveImage(output, resample=False, output_dtype="uint8", print_log=False)(logits[0].argmax(0, keepdim=True))
