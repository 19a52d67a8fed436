// Finds a query's best rows exactly, at the cost of an 8-bit product.
//
// A row is kept as codes and the length of their error, so a product with the codes bounds its
// true score from both sides. Only rows whose upper bound reaches the kth lower bound are rescored.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "lanes.hpp"

namespace {

constexpr int64_t kBlock = 16;  // rows whose codes are interleaved, two columns at a time
constexpr float kLowest = -std::numeric_limits<float>::infinity();
// A query's largest code, and the sum of their sizes that keeps a product within 32 bits.
constexpr double kMaxCode = 32767, kMaxCodeSum = 1.6e7;

// Of scan.py. Columns are centred and divided by `spreads`, which moves no row past another.
struct Codes {
  int64_t rows, width;
  int64_t register_bits;  // to scan with
  const float* table;
  const float* spreads;
  int8_t* codes;
  float* scales;
  float* slacks;  // the most that a row's product can be off, for a query of length 1

  int64_t pairs() const { return (width + 1) / 2; }
};

struct Scored {
  float score;
  int32_t row;

  bool operator<(const Scored& other) const {
    return score > other.score || (score == other.score && row < other.row);
  }
};

// Scores `rows`, and writes the best `k` in order.
WIDEST void write_best(const float* table, int64_t width, const float* query,
                       std::vector<Scored>& rows, int64_t k, int64_t* ids, float* scores) {
  for (size_t at = 0; at < rows.size(); ++at) {
    if (at + 2 < rows.size()) prefetch(table + rows[at + 2].row * width, width);
    const float score = dot(query, table + rows[at].row * width, width);
    rows[at].score = std::isnan(score) ? kLowest : score;
  }
  const int64_t count = std::min<int64_t>(k, rows.size());
  if (2 * count < static_cast<int64_t>(rows.size())) {
    std::nth_element(rows.begin(), rows.begin() + count, rows.end());
    rows.resize(count);
  }
  std::sort(rows.begin(), rows.end());
  for (int64_t at = 0; at < k; ++at) {
    ids[at] = at < count ? rows[at].row : -1;
    scores[at] = at < count ? rows[at].score : kLowest;
  }
}

}  // namespace

// The best `k` of each query's `candidates` [B, count], in which -1 is padding.
extern "C" void rescore(const float* table, int64_t width, int64_t query_count,
                        const float* queries, int64_t count, const int64_t* candidates, int64_t k,
                        int64_t* ids, float* scores) {
  std::vector<Scored> rows;
  for (int64_t query = 0; query < query_count; ++query) {
    rows.clear();
    for (const int64_t* at = candidates + query * count; at < candidates + (query + 1) * count; ++at) {
      if (*at >= 0) rows.push_back({0, static_cast<int32_t>(*at)});
    }
    write_best(table, width, queries + query * width, rows, k, ids + query * k, scores + query * k);
  }
}

// Fills zeroed codes, scales and slacks. False if a value is not finite.
extern "C" bool encode_rows(const Codes* table, const float* means) {
  const int64_t width = table->width;
  const double root = std::sqrt(static_cast<double>(width));
  // What rounding the query can add, for each unit of a row's length; with room for floats.
  const double query_error = 0.5 * root * std::max(1 / kMaxCode, root / kMaxCodeSum) + 1e-5;
  std::vector<double> values(width);
  for (int64_t row = 0; row < table->rows; ++row) {
    double largest = 1e-20, length = 0, error = 0;
    for (int64_t at = 0; at < width; ++at) {
      values[at] = (double{table->table[row * width + at]} - means[at]) / table->spreads[at];
      largest = std::max(largest, std::abs(values[at]));
      length += values[at] * values[at];
    }
    if (!(length < 1e60)) return false;
    const double scale = table->scales[row] = static_cast<float>(largest / 127);
    int8_t* codes = table->codes + (row / kBlock * table->pairs() * kBlock + row % kBlock) * 2;
    for (int64_t at = 0; at < width; ++at) {
      const int code = static_cast<int>(values[at] / scale + 128.5) - 128;
      codes[at / 2 * kBlock * 2 + at % 2] = static_cast<int8_t>(code);
      error += (values[at] - code * scale) * (values[at] - code * scale);
    }
    error = std::sqrt(error);
    table->slacks[row] = static_cast<float>(error + query_error * (std::sqrt(length) + error));
  }
  return true;
}

#ifndef __x86_64__

extern "C" int scan_bits() { return 0; }
extern "C" void scan() {}

#else

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define VNNI __attribute__((target("avx512bw,avx512vnni")))

namespace {

constexpr int kTile = 6;  // queries that share each load of codes; their sums fill the registers
constexpr int64_t kChunk = 16384;  // rows that stay in the cache for all the tiles

struct Search {
  std::vector<int16_t> codes;
  float unit;  // of a code, for the query at length 1
  const int64_t *excluded, *excluded_end;
  float floor = kLowest;       // k rows are known to score at least this
  std::vector<Scored> passed;  // with their upper bounds
};

void encode_query(const Codes& table, const float* query, Search& search) {
  double largest = 1e-200, sum = 0, length = 1e-200;
  for (int64_t at = 0; at < table.width; ++at) {
    const double size = std::abs(double{query[at]} * table.spreads[at]);
    largest = std::max(largest, size), sum += size, length += size * size;
  }
  const double unit = std::max(largest / kMaxCode, sum / kMaxCodeSum);
  search.unit = static_cast<float>(unit / std::sqrt(length));
  search.codes.assign(2 * table.pairs(), 0);
  for (int64_t at = 0; at < table.width; ++at) {
    const double code = double{query[at]} * table.spreads[at] / unit;
    search.codes[at] = static_cast<int16_t>(static_cast<int>(code + 32768.5) - 32768);
  }
}

// Writes the upper bounds [kQueries, kChunk] of the rows from `first` to `end`.
template <int kQueries>
AVX2 void bound(const Codes& table, int64_t first, int64_t end, const Search* searches,
                const int32_t* pairs, float* uppers) {
  const int64_t pair_count = table.pairs();
  for (int64_t row = first; row < end; row += kBlock) {
    const auto* codes = reinterpret_cast<const __m128i*>(table.codes + row * 2 * pair_count);
    __m256i sums[kQueries][2] = {};
    for (int64_t pair = 0; pair < pair_count; ++pair) {
      const __m256i left = _mm256_cvtepi8_epi16(_mm_loadu_si128(codes + 2 * pair));
      const __m256i right = _mm256_cvtepi8_epi16(_mm_loadu_si128(codes + 2 * pair + 1));
#pragma GCC unroll 6
      for (int query = 0; query < kQueries; ++query) {
        const __m256i both = _mm256_set1_epi32(pairs[pair * kQueries + query]);
        sums[query][0] = _mm256_add_epi32(sums[query][0], _mm256_madd_epi16(left, both));
        sums[query][1] = _mm256_add_epi32(sums[query][1], _mm256_madd_epi16(right, both));
        // Without this the compiler keeps the sums in memory.
        asm("" : "+x"(sums[query][0]), "+x"(sums[query][1]));
      }
    }
#pragma GCC unroll 12
    for (int at = 0; at < 2 * kQueries; ++at) {
      const int64_t place = row + at % 2 * kLanes;
      const Lanes products = _mm256_cvtepi32_ps(sums[at / 2][at % 2]) * searches[at / 2].unit;
      store(uppers + at / 2 * kChunk + place - first,
            products * load(table.scales + place) + load(table.slacks + place));
    }
  }
}

// The same numbers in registers of 512 bits, four blocks at a time.
template <int kQueries>
VNNI void bound_wide(const Codes& table, int64_t first, int64_t end, const Search* searches,
                     const int32_t* pairs, float* uppers) {
  const int64_t pair_count = table.pairs();
  for (int64_t row = first; row < end; row += 4 * kBlock) {
    const auto* codes = reinterpret_cast<const __m256i*>(table.codes + row * 2 * pair_count);
    __m512i sums[kQueries][4] = {};
    for (int64_t pair = 0; pair < pair_count; ++pair) {
      // The next four blocks, since the processor does not foresee four short runs side by side.
      for (int half : {0, 2}) __builtin_prefetch(codes + 4 * (pair_count + pair) + half);
#pragma GCC unroll 24
      for (int at = 0; at < 4 * kQueries; ++at) {
        const __m512i block = _mm512_cvtepi8_epi16(_mm256_loadu_si256(codes + at % 4 * pair_count + pair));
        const __m512i both = _mm512_set1_epi32(pairs[pair * kQueries + at / 4]);
        sums[at / 4][at % 4] = _mm512_dpwssd_epi32(sums[at / 4][at % 4], block, both);
        asm("" : "+v"(sums[at / 4][at % 4]));
      }
    }
#pragma GCC unroll 24
    for (int at = 0; at < 4 * kQueries; ++at) {
      const int64_t place = row + at % 4 * kBlock;
      const __m512 products = _mm512_maskz_cvtepi32_ps(0xFFFF, sums[at / 4][at % 4]) * searches[at / 4].unit;
      _mm512_storeu_ps(uppers + at / 4 * kChunk + place - first,
                       products * _mm512_loadu_ps(table.scales + place) + _mm512_loadu_ps(table.slacks + place));
    }
  }
}

float kth_highest(std::vector<float>& values, int64_t k) {
  if (static_cast<int64_t>(values.size()) < k) return kLowest;
  std::nth_element(values.begin(), values.begin() + k - 1, values.end(), std::greater<>());
  return values[k - 1];
}

// Keeps those of a chunk's rows, and of the earlier ones, that may be among the best `k`.
AVX2 void sift(const Codes& table, int64_t first, int64_t end, float* uppers, int64_t k,
               Search& search, std::vector<float>& lowers) {
  const int64_t size = (end - first + kBlock - 1) / kBlock * kBlock;
  std::fill(uppers + end - first, uppers + size, kLowest);
  for (; search.excluded < search.excluded_end && *search.excluded < end; ++search.excluded) {
    if (*search.excluded >= first) uppers[*search.excluded - first] = kLowest;
  }
  if (search.floor == kLowest) {
    // The kth best of the maxima of some groups of rows is a floor that few rows pass.
    const int64_t groups = std::min(size, (2 * k + 4 * kLanes) / kLanes * kLanes);
    lowers.assign(groups, kLowest);
    for (int64_t start = 0; start < size; start += groups) {
      for (int64_t at = 0; at < std::min(groups, size - start); at += kLanes) {
        const Lanes own = load(uppers + start + at) - 2 * load(table.slacks + first + start + at);
        store(&lowers[at], higher(load(&lowers[at]), own));
      }
    }
    search.floor = kth_highest(lowers, k);
  }
  const __m256 floor = _mm256_set1_ps(std::max(search.floor, std::numeric_limits<float>::lowest()));
  for (int64_t at = 0; at < size; at += kBlock) {
    const int left = _mm256_movemask_ps(_mm256_cmp_ps(load(uppers + at), floor, _CMP_GE_OQ));
    const int right = _mm256_movemask_ps(_mm256_cmp_ps(load(uppers + at + 8), floor, _CMP_GE_OQ));
    for (int passing = left | right << 8; passing; passing &= passing - 1) {
      const int64_t place = at + __builtin_ctz(passing);
      search.passed.push_back({uppers[place], static_cast<int32_t>(first + place)});
    }
  }
  lowers.clear();
  for (const Scored& row : search.passed) lowers.push_back(row.score - 2 * table.slacks[row.row]);
  search.floor = std::max(search.floor, kth_highest(lowers, k));
  const auto is_out = [&](const Scored& row) { return row.score < search.floor; };
  search.passed.erase(std::remove_if(search.passed.begin(), search.passed.end(), is_out),
                      search.passed.end());
}

}  // namespace

// The widest registers that this processor can scan with, or 0.
extern "C" int scan_bits() {
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni")) return 512;
  return __builtin_cpu_supports("avx2") ? 256 : 0;
}

// The best `k` rows of each finite query, but for its `excluded` ones, which are in rising order.
extern "C" void scan(const Codes* table, int64_t query_count, const float* queries,
                     const int64_t* first_excluded, const int64_t* excluded, int64_t k,
                     int64_t* ids, float* scores) {
  // One query waits on memory, which the narrow form reads in order.
  constexpr decltype(&bound<1>) kBounds[2][kTile] = {
      {bound<1>, bound<2>, bound<3>, bound<4>, bound<5>, bound<6>},
      {bound<1>, bound_wide<2>, bound_wide<3>, bound_wide<4>, bound_wide<5>, bound_wide<6>}};
  const auto& bounds = kBounds[table->register_bits == 512];
  thread_local std::vector<float> scratch(kTile * kChunk);
  float* uppers = scratch.data();
  std::vector<Search> searches(query_count);
  std::vector<int32_t> pairs(kTile * table->pairs());
  std::vector<float> lowers;
  for (int64_t at = 0; at < query_count; ++at) {
    encode_query(*table, queries + at * table->width, searches[at]);
    searches[at].excluded = excluded + first_excluded[at];
    searches[at].excluded_end = excluded + first_excluded[at + 1];
  }
  for (int64_t first = 0; first < table->rows; first += kChunk) {
    const int64_t end = std::min(table->rows, first + kChunk);
    for (int64_t start = 0; start < query_count; start += kTile) {
      const int64_t count = std::min<int64_t>(kTile, query_count - start);
      for (int64_t at = 0; at < count; ++at) {
        for (int64_t pair = 0; pair < table->pairs(); ++pair) {
          std::memcpy(&pairs[pair * count + at], &searches[start + at].codes[2 * pair], 4);
        }
      }
      bounds[count - 1](*table, first, end, &searches[start], pairs.data(), uppers);
      for (int64_t at = 0; at < count; ++at) {
        sift(*table, first, end, uppers + at * kChunk, k, searches[start + at], lowers);
      }
    }
  }
  for (int64_t at = 0; at < query_count; ++at) {
    write_best(table->table, table->width, queries + at * table->width, searches[at].passed, k,
               ids + at * k, scores + at * k);
  }
}

#endif
