"""Polynomials, and convolutions of vectors."""

from gradloom.frontends.common.arrays.algebra import polynomials
from gradloom.frontends.mindspore._api.spellings import expose

expose(polynomials.convolve, numpy="convolve(a, v, mode='full'); polymul(a1, a2)")
expose(polynomials.correlate, numpy="correlate(a, v, mode='valid')")
expose(polynomials.add, numpy="polyadd(a1, a2)")
expose(polynomials.subtract, numpy="polysub(a1, a2)")
expose(polynomials.evaluate, numpy="polyval(p, x)")
expose(polynomials.derivative, numpy="polyder(p, m=1) -> order=m")
expose(polynomials.integral, numpy="polyint(p, m=1, k=None) -> order=m, constants=k")
