"""All that Numba compiles. Importing this package alone does not import Numba."""
