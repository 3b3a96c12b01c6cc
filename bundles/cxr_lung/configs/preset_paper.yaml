# The image size of Oh and Ye 2021.
preset: paper
image_size: 256
