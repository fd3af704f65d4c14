"""The arrays in a Minari dataset's files. A caller gets only those that it names.

Minari's own reader is never called: it is slow, it splits long Arrow episodes, it takes the raw
images of its older releases for JPEG, and it follows links out of the dataset.
"""

from decoders.data.minari_files.folder import DAMAGE, MinariFiles, spaces_of

__all__ = ["DAMAGE", "MinariFiles", "spaces_of"]
