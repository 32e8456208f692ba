// Float types that compute exactly as a CPU does.
//
// CuPy compiles with -ftz=true, so plain `float` arithmetic, comparisons and casts would flush
// subnormals to zero. F32 spells each operation as a PTX instruction, which that flag cannot reach.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define INLINE __device__ __forceinline__

// `to` and `from` name register types: "h" 16 bits, "r" 32 bits, "f" float, "d" double.
#ifndef PTX_1
#define PTX_1(op, to, result, from, x) asm(op " %0, %1;" : "=" to(result) : from(x))
#define PTX_2(op, to, result, a, b) asm(op " %0, %1, %2;" : "=" to(result) : "f"(a), "f"(b))
#endif

template <class To, class From>
INLINE To reinterpret(From x) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &x, sizeof(To));
  return result;
}

struct F32 {
  float value;
  F32() = default;
  INLINE F32(float value) : value(value) {}
  F32(double) = delete;  // say which way to round: nearest<F32>(x) or round_down<F32>(x)
};

// float16 and bfloat16 are only stored. They are computed in F32.
struct F16 {
  u16 bits;
};
struct BF16 {
  u16 bits;
};

INLINE F32 operator+(F32 a, F32 b) { float r; PTX_2("add.rn.f32", "f", r, a.value, b.value); return r; }
INLINE F32 operator-(F32 a, F32 b) { float r; PTX_2("sub.rn.f32", "f", r, a.value, b.value); return r; }
INLINE F32 operator*(F32 a, F32 b) { float r; PTX_2("mul.rn.f32", "f", r, a.value, b.value); return r; }
INLINE F32 operator/(F32 a, F32 b) { float r; PTX_2("div.rn.f32", "f", r, a.value, b.value); return r; }
INLINE bool operator<(F32 a, F32 b) { u32 r; PTX_2("set.lt.u32.f32", "r", r, a.value, b.value); return r; }
INLINE F32 operator-(F32 x) { float r; PTX_1("neg.f32", "f", r, "f", x.value); return r; }

INLINE F32 square_root(F32 x) { float r; PTX_1("sqrt.rn.f32", "f", r, "f", x.value); return r; }
INLINE double square_root(double x) { return sqrt(x); }

INLINE int floor_to_int(F32 x) { int r; PTX_1("cvt.rmi.s32.f32", "r", r, "f", x.value); return r; }
INLINE int floor_to_int(double x) { return int(floor(x)); }

// A stored value in the precision that it is computed in.
INLINE F32 working(F16 x) { float r; PTX_1("cvt.f32.f16", "f", r, "h", x.bits); return r; }
INLINE F32 working(BF16 x) { return reinterpret<F32>(u32(x.bits) << 16); }
INLINE F32 working(F32 x) { return x; }
INLINE double working(double x) { return x; }
template <class T>
using Working = decltype(working(T()));

INLINE double widen(double x) { return x; }
INLINE double widen(F32 x) { double r; PTX_1("cvt.f64.f32", "d", r, "f", x.value); return r; }
INLINE double widen(F16 x) { return widen(working(x)); }
INLINE double widen(BF16 x) { return widen(working(x)); }

template <class T> INLINE T nearest(double x);
template <> INLINE double nearest(double x) { return x; }
template <> INLINE F32 nearest(double x) { float r; PTX_1("cvt.rn.f32.f64", "f", r, "d", x); return r; }
template <> INLINE F16 nearest(double x) { u16 r; PTX_1("cvt.rn.f16.f64", "h", r, "d", x); return {r}; }

template <class T> INLINE T nearest(F32 x);
template <> INLINE F32 nearest(F32 x) { return x; }
template <> INLINE F16 nearest(F32 x) { u16 r; PTX_1("cvt.rn.f16.f32", "h", r, "f", x.value); return {r}; }
// Cards before sm_80 have no instruction for it.
template <> INLINE BF16 nearest(F32 x) {
  u32 bits = reinterpret<u32>(x);
  return {u16(bits << 1 > 0xFF000000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}
// Through float32, as ml_dtypes and PyTorch convert.
template <> INLINE BF16 nearest(double x) { return nearest<BF16>(nearest<F32>(x)); }

template <class T> INLINE T round_down(double x);
template <> INLINE F32 round_down(double x) { float r; PTX_1("cvt.rm.f32.f64", "f", r, "d", x); return r; }
template <> INLINE F16 round_down(double x) { u16 r; PTX_1("cvt.rm.f16.f64", "h", r, "d", x); return {r}; }
template <> INLINE double round_down(double x) { return x; }
template <> INLINE BF16 round_down(double x) {
  u32 bits = reinterpret<u32>(round_down<F32>(x));
  return {u16((bits + (bits >> 31 ? 0xFFFF : 0)) >> 16)};
}

// As round_to_nearest in numpy/rounding.py.
template <class T> INLINE T nearest_in_one_rounding(double x) { return nearest<T>(x); }
template <> INLINE BF16 nearest_in_one_rounding(double x) {
  F32 below = round_down<F32>(fabs(x));
  u32 odd = reinterpret<u32>(below) | (widen(below) != fabs(x));
  return nearest<BF16>(reinterpret<F32>(odd | u32(reinterpret<u64>(x) >> 63) << 31));
}
