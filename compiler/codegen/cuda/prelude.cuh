// What generated kernels need beyond CUDA C's built-ins. NVRTC has no standard headers.

#ifdef __CUDACC__
// Signed integers are added and multiplied as unsigned ones, so that they wrap.
#pragma nv_diag_suppress 68

// A kernel's operand. A compiler for the host can give it bounds.
template <class T> using Memory = T*;

// float16 is held in float, and stored as its bits.
__device__ __forceinline__ float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

// bfloat16 is the upper half of a float. GPUs before sm_80 have no instruction to round to it.
__device__ __forceinline__ float from_bfloat(unsigned short bits) {
  return __int_as_float((int)((unsigned)bits << 16));
}

__device__ __forceinline__ unsigned short to_bfloat(float value) {
  const unsigned bits = (unsigned)__float_as_int(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A cast gives no such promise for NaN, or beyond the limits.
template <class T, class F> __device__ __forceinline__ T saturate(F x, T least, T most) {
  return x != x ? (T)0 : x <= (F)least ? least : x >= (F)most ? most : (T)x;
}
