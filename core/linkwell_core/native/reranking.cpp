// The re-ranker's arithmetic: what the model says of each candidate, and the network.
// A stored network was fitted on exactly these features: a change needs a new format version.
#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "lanes.hpp"

namespace {

constexpr int kModelFeatures = 10;
constexpr int kColumns = 4 * kLanes;  // a layer's width is a multiple of this

// `out` [kRows, width] = `start` + `in` [kRows, size] times `matrix` [size, width].
template <int kRows>
void affine(const float* in, int64_t size, const float* matrix, const float* start, int64_t width,
            float* out) {
  for (int64_t column = 0; column < width; column += kColumns) {
    Lanes sums[kRows][4];
    for (int at = 0; at < 4 * kRows; ++at) sums[at / 4][at % 4] = load(start + column + at % 4 * kLanes);
    for (int64_t k = 0; k < size; ++k) {
#pragma GCC unroll 8
      for (int at = 0; at < 4 * kRows; ++at) {
        sums[at / 4][at % 4] += load(matrix + k * width + column + at % 4 * kLanes) * in[at / 4 * size + k];
      }
    }
    for (int at = 0; at < 4 * kRows; ++at) {
      store(out + at / 4 * width + column + at % 4 * kLanes, sums[at / 4][at % 4]);
    }
  }
}

void rectify(std::vector<float>& values) {
  for (float& value : values) value = value < 0 ? 0 : value;  // which keeps a NaN
}

}  // namespace

// Writes the last columns of `features` [B, size, stride]. The first `depth` of `pools` [B, size]
// come with their `scores`. `answers` [B, compared] are known ones, with any repeats together, or
// -1. An entity's vector is the first `vector_width` columns of its row.
extern "C" WIDEST void compare_pools(const float* table, int64_t width, int64_t vector_width,
                                     const float* norms, int64_t query_count,
                                     const int64_t* entities, const float* vectors,
                                     int64_t compared, const int64_t* answers, int64_t size,
                                     const int64_t* pools, int64_t depth, const float* scores,
                                     int64_t stride, float* features) {
  std::vector<float> log_ranks(depth + 1), weights(size);
  for (int64_t at = 0; at <= depth; ++at) log_ranks[at] = std::log1p(static_cast<float>(at));
  for (int64_t query = 0; query < query_count; ++query) {
    const int64_t *pool = pools + query * size, *known = answers + query * compared;
    const int64_t count = std::find(pool, pool + size, -1) - pool, used = known[0] < 0 ? 0 : compared;
    const float* vector = vectors + query * width;
    float* first = features + (query * size + 1) * stride - kModelFeatures;
    float usual = 0, weight_sum = 0;
    for (int64_t at = 0; at < used; ++at) usual += dot(vector, table + known[at] * width, width);
    for (int64_t at = 0; at < count; ++at) {
      if (at + 1 < count) prefetch(table + pool[at + 1] * width, width);
      const float* row = table + pool[at] * width;
      const auto cosine = [&](int64_t other) {
        return dot(row, table + other * width, vector_width) / (norms[other] * norms[pool[at]]);
      };
      float sum = 0, most = 0, last = 0;
      for (int64_t other = 0; other < used; ++other) {
        if (other == 0 || known[other] != known[other - 1]) last = cosine(known[other]);
        sum += last, most = other ? std::max(most, last) : last;
      }
      const float score = at < depth ? scores[query * depth + at] : dot(vector, row, width);
      const float gap = std::min(score - scores[query * depth], 0.0f);
      weight_sum += weights[at] = std::exp(gap);
      const float values[kModelFeatures] = {
          cosine(entities[query]),
          sum / compared,
          most,
          used ? score - usual / compared : 0,
          norms[pool[at]],
          static_cast<float>(at >= depth),
          log_ranks[std::min(at, depth)],
          0,
          score,
          gap,
      };
      std::copy_n(values, kModelFeatures, first + at * stride);
    }
    for (int64_t at = 0; at < count; ++at) {
      first[at * stride + 7] = weights[at] / std::max(weight_sum, 1.0f);
    }
  }
}

// The arrays of networks.py, in its order.
struct Network {
  int64_t features, first_width, second_width;
  const float *means, *scales, *first, *pool, *pool_bias, *second, *output, *rest, *rest_bias;
};

// `reranking_logits` of networks.py, from each query's part of the first layer and its `linears`.
// `present` and `logits` are [B, size + 1], and `size` is even.
extern "C" WIDEST void judge_pools(const Network* network, int64_t query_count, const float* queries,
                                   const float* linears, int64_t size, const float* features,
                                   const bool* present, float* logits) {
  const auto [count, wide, narrow] =
      std::tuple(network->features, network->first_width, network->second_width);
  std::vector<float> inputs(size * count), hidden(size * wide), summary(2 * wide), pool(narrow),
      last(size * narrow);
  for (int64_t query = 0; query < query_count; ++query) {
    for (int64_t row = 0; row < size; ++row) {
      const float* own = features + (query * size + row) * count;
      for (int64_t at = 0; at < count; ++at) {
        inputs[row * count + at] = (own[at] - network->means[at]) * network->scales[at];
      }
    }
    for (int64_t row = 0; row < size; row += 2) {
      affine<2>(&inputs[row * count], count, network->first, queries + query * wide, wide, &hidden[row * wide]);
    }
    rectify(hidden);
    std::fill_n(summary.begin(), wide, 0);
    std::copy_n(queries + query * wide, wide, summary.begin() + wide);
    rectify(summary);
    for (int64_t row = 0; row < size; ++row) {
      if (!present[query * (size + 1) + row]) continue;
      for (int64_t at = 0; at < wide; at += kLanes) {
        store(&summary[at], higher(load(&summary[at]), load(&hidden[row * wide + at])));
      }
    }
    affine<1>(summary.data(), 2 * wide, network->pool, network->pool_bias, narrow, pool.data());
    for (int64_t row = 0; row < size; row += 2) {
      affine<2>(&hidden[row * wide], wide, network->second, pool.data(), narrow, &last[row * narrow]);
    }
    rectify(last);
    rectify(pool);
    float* own = logits + query * (size + 1);
    for (int64_t row = 0; row < size; ++row) {
      own[row] = dot(&last[row * narrow], network->output, narrow) +
                 dot(&inputs[row * count], linears + query * count, count);
    }
    own[size] = dot(pool.data(), network->rest, narrow) + network->rest_bias[0];
  }
}
