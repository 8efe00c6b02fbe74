// CUDA C's built-ins for a host compiler. threads.cpp runs the threads.

#define __global__
#define __device__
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
