"""The precision at which a device trains."""

import torch


def mixed_precision(device: torch.device) -> torch.autocast:
    """Runs in bfloat16 where the hardware has it. Elsewhere it is emulated, and far slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
