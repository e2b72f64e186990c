"""Runs TIAToolbox over one slide, in an environment of its own. The weights do not matter: only time is measured.

peer_tiatoolbox.py SLIDE OUT MPP WINDOW_PX STRIDE_PX WORKERS
"""

import functools
import sys

import torch
import zarr
from tiatoolbox.models.architecture import vanilla
from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig
from tiatoolbox.models.engine.patch_predictor import PatchPredictor

if __name__ == "__main__":
    slide, out, mpp, window_px, stride_px, workers = sys.argv[1:]
    vanilla._get_architecture = functools.partial(vanilla._get_architecture, weights=None)  # no download
    grid = IOPatchPredictorConfig(
        input_resolutions=[{"units": "mpp", "resolution": float(mpp)}],
        patch_input_shape=(int(window_px),) * 2,
        stride_shape=(int(stride_px),) * 2,
    )
    model = torch.nn.Module.to(vanilla.CNNModel("resnet18", 4), memory_format=torch.channels_last)
    predictor = PatchPredictor(model, batch_size=32, num_workers=int(workers), verbose=False)
    written = predictor.run([slide], ioconfig=grid, patch_mode=False, save_dir=out, output_type="zarr")
    print(zarr.open(next(iter(written.values())), mode="r")["predictions"].shape[0])
