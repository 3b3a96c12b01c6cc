"""Medical image segmentation under domain shift, on MONAI."""

__version__ = "0.1.0"
