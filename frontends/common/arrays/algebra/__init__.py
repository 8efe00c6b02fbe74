"""Products, linear algebra, polynomials and spectra."""
