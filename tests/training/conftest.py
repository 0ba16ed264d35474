import pytest

for module in ("torch", "torchvision", "timm", "cachetools"):
    pytest.importorskip(module, reason="training needs the train extra")
