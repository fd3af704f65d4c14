"""Minari datasets, read straight from their files. A caller gets only the arrays that it names.

Minari's own reader is never called: it follows links out of the dataset, its older releases split
long Arrow episodes, and it takes their raw images for JPEG.
"""
