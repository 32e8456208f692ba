// How kernels share out their work, and read and write arrays of any dtype and strides.
#pragma once
#include "constants.cuh"
#include "ieee.cuh"

#define KERNEL __global__ void
// This kernel is built with few enough registers to be launched with the largest blocks.
#define WIDE_KERNEL __global__ void __launch_bounds__(MOST_THREADS)

// Calls body(i, i < count) for each i, in steps of the whole grid. A block's threads all make the
// same number of calls, so the body may shuffle. Indices are 64-bit.
template <class Body>
INLINE void for_each_in_step(i64 count, Body body) {
  for (i64 base = i64(blockIdx.x) * blockDim.x; base < count; base += i64(gridDim.x) * blockDim.x) {
    body(base + threadIdx.x, base + threadIdx.x < count);
  }
}

template <class Body>
INLINE void for_each(i64 count, Body body) {
  for_each_in_step(count, [&](i64 i, bool inside) {
    if (inside) body(i);
  });
}

template <class T>
INLINE T smaller(T a, T b) { return b < a ? b : a; }

// An array broadcast to the output's shape, or a scalar. operands.py packs it.
struct Operand {
  char* data;  // null for a scalar
  double scalar;
  int type;
  int dims;
  i64 shape[MAX_DIMS];  // innermost first
  i64 strides[MAX_DIMS];
};

// Where element i, counted in C order, lies.
INLINE i64 offset(const Operand& a, i64 i) {
  i64 total = 0;
  int d = 0;
#pragma unroll 1
  for (; d < a.dims - 1; ++d) {
    i64 outer = u64(i) / u64(a.shape[d]);
    total += (i - outer * a.shape[d]) * a.strides[d];
    i = outer;
  }
  return total + i * a.strides[d];
}

template <class T>
INLINE T& at(const Operand& a, i64 i) { return *reinterpret_cast<T*>(a.data + offset(a, i)); }

INLINE double load(const Operand& a, i64 i) {
  if (!a.data) return a.scalar;
  const void* p = a.data + offset(a, i);
  switch (a.type) {
    case TYPE_FLOAT64: return *static_cast<const double*>(p);
    case TYPE_FLOAT32: return widen(*static_cast<const F32*>(p));
    case TYPE_FLOAT16: return widen(*static_cast<const F16*>(p));
    case TYPE_BFLOAT16: return widen(*static_cast<const BF16*>(p));
    case TYPE_INT64: return *static_cast<const i64*>(p);
    case TYPE_INT32: return *static_cast<const int*>(p);
    case TYPE_INT16: return *static_cast<const short*>(p);
    case TYPE_INT8: return *static_cast<const signed char*>(p);
    case TYPE_UINT64: return *static_cast<const u64*>(p);
    case TYPE_UINT32: return *static_cast<const u32*>(p);
    case TYPE_UINT16: return *static_cast<const u16*>(p);
    default: return *static_cast<const u8*>(p);
  }
}

// The low bits of x, as the integer type of the array takes them.
INLINE void store_bits(const Operand& a, i64 i, u64 x) {
  switch (a.type) {
    case TYPE_INT64: case TYPE_UINT64: at<u64>(a, i) = x; break;
    case TYPE_INT32: case TYPE_UINT32: at<u32>(a, i) = u32(x); break;
    case TYPE_INT16: case TYPE_UINT16: at<u16>(a, i) = u16(x); break;
    default: at<u8>(a, i) = u8(x);
  }
}

// Integer arrays are only ever given whole numbers from 0 up that they can hold.
INLINE void store(const Operand& a, i64 i, double x) {
  void* p = a.data + offset(a, i);
  switch (a.type) {
    case TYPE_FLOAT64: *static_cast<double*>(p) = x; break;
    case TYPE_FLOAT32: *static_cast<F32*>(p) = nearest<F32>(x); break;
    case TYPE_FLOAT16: *static_cast<F16*>(p) = nearest<F16>(x); break;
    case TYPE_BFLOAT16: *static_cast<BF16*>(p) = nearest<BF16>(x); break;
    default: store_bits(a, i, u64(x));
  }
}

// Kernels marked Plain have scalar parameters, and arrays that are contiguous and 16-byte aligned.
// The last group of a call may reach past `count`.
template <bool Plain>
INLINE double parameter(const Operand& a, i64 i, i64 count) {
  return Plain ? a.scalar : load(a, smaller(i, count - 1));
}

// Calls body(j, offset of element first + j) for each of N neighbours that lies below `count`.
// An offset costs a division for each axis, so neighbours on one line of the array share one.
template <int N, bool Plain = false, int Size = 0, class Body>
INLINE void for_offsets(const Operand& a, i64 first, i64 count, Body body) {
  if (!Plain && first + N <= count && (a.dims == 1 || u64(first) % a.shape[0] + N <= a.shape[0])) {
    i64 start = offset(a, first);
#pragma unroll
    for (int j = 0; j < N; ++j) body(j, start + j * a.strides[0]);
    return;
  }
#pragma unroll
  for (int j = 0; j < N; ++j) {
    if (first + j < count) body(j, Plain ? (first + j) * Size : offset(a, first + j));
  }
}

// N elements that are neighbours in C order, and belong to one thread. A plain kernel moves them 16
// bytes at a time, which is the widest that one instruction can.
template <class T, int N>
struct Group {
  static constexpr int pieces = N * sizeof(T) / 16;
  T values[N];

  template <bool Plain>
  INLINE void read(const Operand& a, i64 group, i64 count) {
    if (Plain && (group + 1) * N <= count) {
      uint4 wide[pieces];
#pragma unroll
      for (int p = 0; p < pieces; ++p) wide[p] = reinterpret_cast<uint4*>(a.data)[group * pieces + p];
      memcpy(values, wide, sizeof(wide));
      return;
    }
#pragma unroll
    for (T& value : values) value = T();
    for_offsets<N, Plain, sizeof(T)>(a, group * N, count, [&](int j, i64 place) {
      values[j] = *reinterpret_cast<const T*>(a.data + place);
    });
  }

  template <bool Plain>
  INLINE void write(const Operand& a, i64 group, i64 count) const {
    if (Plain && (group + 1) * N <= count) {
      uint4 wide[pieces];
      memcpy(wide, values, sizeof(wide));
#pragma unroll
      for (int p = 0; p < pieces; ++p) reinterpret_cast<uint4*>(a.data)[group * pieces + p] = wide[p];
      return;
    }
    for_offsets<N, Plain, sizeof(T)>(a, group * N, count, [&](int j, i64 place) {
      *reinterpret_cast<T*>(a.data + place) = values[j];
    });
  }
};
