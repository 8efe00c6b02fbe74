// What generated kernels need beyond CUDA C's built-ins. NVRTC has no standard headers.

#ifdef __CUDACC__
// Signed integers are added and multiplied as unsigned ones, so that they wrap.
#pragma nv_diag_suppress 68

// A kernel's operand. A compiler for the host can give it bounds.
template <class T> using Memory = T*;

// Where a vector is moved in one piece. A compiler for the host can check it.
template <class P, class M, class I> __device__ __forceinline__ P& packet_at(M& memory, I index) {
  return *(P*)&memory[index];
}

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

// A vector is an array that only unrolled loops index, so it lives in registers.
#define LANES(count) _Pragma("unroll") for (int l = 0; l < count; ++l)

template <class T, int N> struct __align__(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packet {
  T lanes[N];
};

// Each wraps to zero at its last block, and so is ready for the next launch on the stream.
__device__ unsigned tickets[1024];

__device__ __forceinline__ bool is_last(int ticket, unsigned blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    last = atomicInc(&tickets[ticket], blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

// bfloat16 is the upper half of a float. GPUs before sm_80 have no instruction to round to it.
__device__ __forceinline__ float from_bfloat(unsigned short bits) {
  return __int_as_float((int)((unsigned)bits << 16));
}

__device__ __forceinline__ unsigned short to_bfloat(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = (unsigned)__float_as_int(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// A cast gives no such promise for NaN, or beyond the limits.
template <class T, class F> __device__ __forceinline__ T saturate(F x, T least, T most) {
  return x != x ? (T)0 : x <= (F)least ? least : x >= (F)most ? most : (T)x;
}
