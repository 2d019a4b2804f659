"""The functions of `scipy.ndimage`, on any framework's arrays, on their own device and stream.

Signatures, modes and result types are SciPy's. Functions that give arrays also take `out=`, `stream=` and `context=`.
"""

from halgo.ndimage._missing import *
