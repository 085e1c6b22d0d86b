import numpy as np
from numpy.typing import NDArray

def project_out(
    outside: NDArray[np.float64],
    scattered: NDArray[np.float64],
    atom: int,
    norms: NDArray[np.float64],
    squares: NDArray[np.float64],
) -> None: ...
