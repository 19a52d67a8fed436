// Eight floats at a time. Sums keep one order, so every processor gives the same result.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST __attribute__((target_clones("avx2", "default"), flatten))
#else
#define WIDEST
#endif
#pragma GCC diagnostic ignored "-Wpsabi"  // nothing here is called across a library's edge

constexpr int kLanes = 8;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

inline Lanes load(const float* values) {
  Lanes lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

inline void store(float* values, const Lanes& lanes) { std::memcpy(values, &lanes, sizeof lanes); }

inline Lanes higher(const Lanes& a, const Lanes& b) { return a > b ? a : b; }

inline float total(const Lanes& v) {
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

inline float dot(const float* a, const float* b, int64_t size) {
  Lanes even{}, odd{};
  int64_t at = 0;
  for (; at + 2 * kLanes <= size; at += 2 * kLanes) {
    even += load(a + at) * load(b + at);
    odd += load(a + at + kLanes) * load(b + at + kLanes);
  }
  if (at + kLanes <= size) even += load(a + at) * load(b + at), at += kLanes;
  float sum = total(even + odd);
  for (; at < size; ++at) sum += a[at] * b[at];
  return sum;
}

inline void prefetch(const float* row, int64_t size) {
  for (int64_t at = 0; at < size; at += 16) __builtin_prefetch(row + at);
}
