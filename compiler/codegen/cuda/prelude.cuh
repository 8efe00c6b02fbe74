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

// One instruction of the tensor cores, which sm_80 has. Its operands are as PTX numbers them.
#define MMA(name, shape, type) \
  __device__ __forceinline__ void name( \
      float* c, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) { \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 " \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1)); \
  }
MMA(mma_half, "m16n8k16", "f16")
MMA(mma_bfloat, "m16n8k16", "bf16")
MMA(mma_tf32, "m16n8k8", "tf32")

__device__ __forceinline__ unsigned to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}
#endif

// A vector is an array that only unrolled loops index, so it lives in registers.
#define LANES(count) _Pragma("unroll") for (int l = 0; l < count; ++l)

template <class T, int N> struct __align__(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packet {
  T lanes[N];
};

// A warp adds the product of 16x32 and 32x8 to its sums. Thread 4q + t gives the t-th eight terms of
// rows q and q + 8 and of column q. It has columns 2t and 2t + 1 of the sums in those rows.
#define MULTIPLY(name, T, words, word) \
  __device__ __forceinline__ void multiply_##name( \
      float* sums, const Packet<T, 8>& upper, const Packet<T, 8>& lower, const Packet<T, 8>& b) { \
    LANES(words / 2) mma_##name(sums, word(upper, 2 * l), word(lower, 2 * l), \
        word(upper, 2 * l + 1), word(lower, 2 * l + 1), word(b, 2 * l), word(b, 2 * l + 1)); \
  }
#define PAIR(packet, n) (((const unsigned*)packet.lanes)[n])
#define ROUNDED(packet, n) to_tf32(packet.lanes[n])
MULTIPLY(half, unsigned short, 4, PAIR)
MULTIPLY(bfloat, unsigned short, 4, PAIR)
MULTIPLY(tf32, float, 8, ROUNDED)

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
