// CUDA C's built-ins for a host compiler. threads.cpp runs the threads.

#define __global__
#define __device__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time. -fsanitize=bounds guards shared and local arrays.
#define __shared__ static

struct Dim3 { unsigned x; };
struct Argument { void* data; long long bytes; };

extern "C" {
extern Dim3 threadIdx, blockIdx;
void emulate_barrier(int line);
#define __syncthreads() emulate_barrier(__LINE__)
unsigned long long emulate_shuffle(unsigned mask, unsigned long long bits, int distance);
[[noreturn]] void emulate_out_of_bounds(long long index, long long size);
[[noreturn]] void emulate_misaligned();

#define UNARY(name) float name##f(float); double name(double);
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(tanh) UNARY(erf) UNARY(sin) UNARY(cos)
UNARY(sqrt) UNARY(floor) UNARY(rint) UNARY(fabs) UNARY(erfc)
float powf(float, float); double pow(double, double);
float fmodf(float, float); double fmod(double, double);
float fmaf(float, float, float); double fma(double, double, double);
}

template <class T> struct Memory {
  T* data;
  unsigned long long size;
  Memory(Argument argument) : data((T*)argument.data), size(argument.bytes / sizeof(T)) {}
  template <class U> Memory(Memory<U> other) : data(other.data), size(other.size) {}
  __attribute__((always_inline)) T& operator[](long long index) const {
    if ((unsigned long long)index >= size) emulate_out_of_bounds(index, size);
    return data[index];
  }
};

template <class P, class M> inline P& packet_at(M& memory, long long index) {
  constexpr int lanes = sizeof(P) / sizeof(memory[0]);
  const auto* first = &memory[index + lanes - 1] - (lanes - 1);
  if ((unsigned long long)&memory[index] % alignof(P)) emulate_misaligned();
  return *(P*)first;
}

template <class To, class From> inline To bits_as(From from) {
  To to = 0;
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

inline int __float_as_int(float value) { return bits_as<int>(value); }
inline float __int_as_float(int bits) { return bits_as<float>(bits); }
inline float from_half(unsigned short bits) { return bits_as<_Float16>(bits); }
inline unsigned short to_half(float value) { return bits_as<unsigned short>((_Float16)value); }

// Only the types that CUDA has them for. Threads switch only where they wait, so adds are atomic.
#define SHUFFLE(T) inline T __shfl_xor_sync(unsigned mask, T value, int distance) { \
  return bits_as<T>(emulate_shuffle(mask, bits_as<unsigned long long>(value), distance)); }
#define ATOMIC(T) inline T atomicAdd(T* address, T value) { \
  T old = *address; *address = old + value; return old; }
inline void __threadfence() {}
inline unsigned atomicInc(unsigned* address, unsigned most) {
  unsigned old = *address; *address = old >= most ? 0 : old + 1; return old; }
inline int atomicMin(int* address, int value) {
  int old = *address; *address = value < old ? value : old; return old; }
#define BOTH(T) SHUFFLE(T) ATOMIC(T)
BOTH(int) BOTH(unsigned) BOTH(unsigned long long) BOTH(float) BOTH(double) SHUFFLE(long long)

// The tensor cores' instruction, with its operands spread over a warp as the PTX manual has them.
// `part` reads one of the `parts` elements in a register.
inline void emulate_mma(float* c, const unsigned (&own)[6], int parts, float (*part)(unsigned, int)) {
  static unsigned registers[1024][6];
  __builtin_memcpy(registers[threadIdx.x], own, sizeof own);
  emulate_shuffle(~0u, 0, 1);
  const auto* warp = registers + threadIdx.x / 32 * 32;
  const int quad = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
  for (int n = 0; n < 4; ++n)
    for (int term = 0; term < 8 * parts; ++term) {
      const int half = term / (4 * parts), holder = term / parts % 4, column = 2 * place + n % 2;
      c[n] += part(warp[4 * quad + holder][2 * half + n / 2], term % parts)
          * part(warp[4 * column + holder][4 + half], term % parts);
    }
  emulate_shuffle(~0u, 0, 1);
}

#define MMA(name, parts, element) template <class... A> inline void name(float* c, A... operands) { \
  emulate_mma(c, {operands...}, parts, [](unsigned word, int n) { return element; }); }
MMA(mma_half, 2, from_half(word >> 16 * n))
MMA(mma_bfloat, 2, bits_as<float>(word >> 16 * n << 16))
MMA(mma_tf32, 1, bits_as<float>(word >> 13 << 13))
inline unsigned to_tf32(float x) { return x != x ? ~0u : bits_as<unsigned>(x) + 0x1000; }
