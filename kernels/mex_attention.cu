// MEX three-way attention and its pooling over frame tokens, in one launch.
// The reference is `mex_attention` in models/mex.py; the algebra is that of `MexFusion`.
//
// N tracks, S sentences, F frame tokens, T track tokens, L words, H heads, D width.
//
// A block serves one head of a few tracks. A lane holds one track token, and the lanes of one track
// form a group. The first warp does what no sentence changes; then the warps share out the
// sentences. Padding is skipped, never read. All arithmetic is FP32, whatever the storage.
//
// mex_attention.py defines HALF_STORAGE, FRAME_TOKENS, TRACK_TOKENS, HEADS, HEAD_WIDTH and these:
//   GROUP      lanes per track: T rounded up to a power of two
//   PACK       channels per load or store
//   TILE       words whose keys a warp stages at a time
//   MAX_WARPS  the most warps in a block

#if HALF_STORAGE
#include <cuda_fp16.h>
using Stored = __half;
#else
using Stored = float;
#endif

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int PACKS = HEAD_WIDTH / PACK;  // in one head of one token
constexpr int ROW = HEADS * PACKS;        // packs from one token to the next
constexpr int LANE_PACKS = (PACKS + GROUP - 1) / GROUP;  // a lane's share of the output
constexpr float LOWEST = -3e38f;
constexpr float LOG2_E = 1.44269504f;

template <typename Number>
struct alignas(PACK * sizeof(Number)) Pack {
    Number at[PACK];
};
using Floats = Pack<float>;
using Packed = Pack<Stored>;

// One head of one token, in registers.
struct Row {
    Floats packs[PACKS];
};

// The output channels that one lane sums: packs token, token + GROUP, and so on.
struct Share {
    Floats packs[LANE_PACKS];
};

extern __shared__ float4 shared_memory[];

template <typename To, typename From>
__device__ __forceinline__ Pack<To> convert(const Pack<From> from) {
    Pack<To> to;
#pragma unroll
    for (int i = 0; i < PACK; ++i) to.at[i] = To(from.at[i]);
    return to;
}

__device__ __forceinline__ bool is_set(const Stored mask) { return float(mask) != 0.0f; }

__device__ __forceinline__ float group_sum(float value) {
#pragma unroll
    for (int step = GROUP / 2; step > 0; step /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

__device__ __forceinline__ float group_max(float value) {
#pragma unroll
    for (int step = GROUP / 2; step > 0; step /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// Zeros for an absent token.
__device__ __forceinline__ Row load_row(const Packed* rows, size_t start, bool present) {
    Row row = {};
    if (present) {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) row.packs[p] = convert<float>(rows[start + p]);
    }
    return row;
}

// The scaled dot product, in base 2 because exp2f is one instruction.
template <typename Number>
__device__ __forceinline__ float score(const Row& row, const Pack<Number>* other) {
    Floats sums = {};  // PACK independent chains hide the latency of a multiply-add
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const Floats pack = convert<float>(other[p]);
#pragma unroll
        for (int i = 0; i < PACK; ++i) sums.at[i] += row.packs[p].at[i] * pack.at[i];
    }
    float sum = sums.at[0];
#pragma unroll
    for (int i = 1; i < PACK; ++i) sum += sums.at[i];
    return sum * (LOG2_E / sqrtf(HEAD_WIDTH));
}

__device__ __forceinline__ void accumulate(
    Share& share, float weight, const Packed* values, int token) {
#pragma unroll
    for (int p = 0; p < LANE_PACKS; ++p) {
        if (token + p * GROUP < PACKS) {
            const Floats pack = convert<float>(values[token + p * GROUP]);
#pragma unroll
            for (int i = 0; i < PACK; ++i) share.packs[p].at[i] += weight * pack.at[i];
        }
    }
}

// Equation 3, averaged over frame tokens: the weight of this lane's track token.
__device__ __forceinline__ float pool_frame_attention(
    const Row& key, bool present, const Packed* frame_queries, const Stored* frame_mask) {
    float weight = 0.0f, count = 0.0f;
#pragma unroll 4
    for (int f = 0; f < FRAME_TOKENS; ++f) {
        if (!is_set(frame_mask[f])) continue;
        const float logit = present ? score(key, frame_queries + f * ROW) : LOWEST;
        const float odds = exp2f(logit - group_max(logit));
        weight += __fdividef(odds, group_sum(odds));
        count += 1.0f;
    }
    return present ? __fdividef(weight, count) : 0.0f;
}

// Lists the positions of a sentence's words, so that no later loop branches on the mask.
__device__ __forceinline__ int list_words(const Stored* mask, int words, int* positions, int lane) {
    int count = 0;
    __syncwarp();  // every lane is done with the last sentence's list
    for (int first = 0; first < words; first += WARP) {
        const bool real = first + lane < words && is_set(mask[first + lane]);
        const unsigned votes = __ballot_sync(ALL_LANES, real);
        if (real) positions[count + __popc(votes & ((1u << lane) - 1u))] = first + lane;
        count += __popc(votes);
    }
    __syncwarp();
    return count;
}

// Equation 4 before its division: fills this lane's column of `odds`, and returns the column's sum.
__device__ __forceinline__ float attend_to_words(
    const Row& query, const Packed* keys, const int* positions, int count, Floats* tile,
    float* odds, int lane) {
    float peak = LOWEST;
    for (int first = 0; first < count; first += TILE) {
        const int staged = min(TILE, count - first);
#pragma unroll
        for (int start = 0; start < TILE * PACKS; start += WARP) {
            const int word = (start + lane) / PACKS, p = (start + lane) % PACKS;
            if (word < staged)
                tile[start + lane] = convert<float>(keys[positions[first + word] * ROW + p]);
        }
        __syncwarp();
#pragma unroll 1
        for (int word = 0; word < staged; ++word) {
            const float logit = score(query, tile + word * PACKS);  // every lane reads one address
            odds[(first + word) * WARP] = logit;
            peak = fmaxf(peak, logit);
        }
        __syncwarp();
    }
    float total = 0.0f;
    for (int word = 0; word < count; ++word) {
        odds[word * WARP] = exp2f(odds[word * WARP] - peak);
        total += odds[word * WARP];
    }
    return total;
}

// Grid: (tracks / tracks per warp, H). Block: (WARP, warps).
// Without the bound's second argument, ptxas spills registers to fit more blocks on an SM.
extern "C" __global__ void __launch_bounds__(WARP * MAX_WARPS, 1) mex_attention(
    const Packed* __restrict__ frame_queries,  // [F, D]
    const Stored* __restrict__ frame_mask,     // [F]
    const Packed* __restrict__ track_keys,     // [N, T, D]
    const Packed* __restrict__ track_values,   // [N, T, D]
    const Packed* __restrict__ track_queries,  // [N, T, D]
    const Stored* __restrict__ track_mask,     // [N, T]
    const Packed* __restrict__ word_keys,      // [S, L, D]
    const Packed* __restrict__ word_values,    // [S, L, D]
    const Stored* __restrict__ word_mask,      // [S, L]
    Packed* __restrict__ fused,                // [N, S, D]
    int tracks, int sentences, int words) {
    const int lane = threadIdx.x, warp = threadIdx.y, warps = blockDim.y;
    const int track = blockIdx.x * (WARP / GROUP) + lane / GROUP, token = lane % GROUP;
    const int head = blockIdx.y * PACKS;  // the head's first pack in a row
    const size_t first_token = size_t(track) * TRACK_TOKENS;
    const size_t own_row = (first_token + token) * ROW + head;
    const bool present =
        track < tracks && token < TRACK_TOKENS && is_set(track_mask[first_token + token]);

    // `plan` in mex_attention.py adds up the same five arrays.
    auto* const from_tracks = reinterpret_cast<Share*>(shared_memory);  // [WARP]
    auto* const tiles = reinterpret_cast<Floats*>(from_tracks + WARP);  // [warps, TILE, PACKS]
    auto* const weights = reinterpret_cast<float*>(tiles + warps * TILE * PACKS);  // [WARP]
    auto* const all_odds = weights + WARP;  // [warps, L, WARP]
    auto* const lists = reinterpret_cast<int*>(all_odds + warps * words * WARP);  // [warps, L]

    if (warp == 0) {
        const Row key = load_row(track_keys, own_row, present);
        const float weight = pool_frame_attention(key, present, frame_queries + head, frame_mask);
        Share from_track = {};  // the first term of equation 6
#pragma unroll 8
        for (int t = 0; t < TRACK_TOKENS; ++t) {
            const float other = __shfl_sync(ALL_LANES, weight, t, GROUP);
            if (other != 0.0f)
                accumulate(from_track, other, track_values + (first_token + t) * ROW + head, token);
        }
        weights[lane] = weight;
        from_tracks[lane] = from_track;
    }
    const Row query = load_row(track_queries, own_row, present);
    __syncthreads();

    Floats* const tile = tiles + warp * TILE * PACKS;
    float* const odds = all_odds + warp * words * WARP + lane;
    int* const positions = lists + warp * words;
    for (int sentence = warp; sentence < sentences; sentence += warps) {
        const size_t first_word = size_t(sentence) * words;
        const Packed* const keys = word_keys + first_word * ROW + head;
        const Packed* const values = word_values + first_word * ROW + head;
        const int count = list_words(word_mask + first_word, words, positions, lane);
        const float total = attend_to_words(query, keys, positions, count, tile, odds, lane);
        const float gain = __fdividef(weights[lane], total);

        Share sum = from_tracks[lane];
#pragma unroll 4
        for (int word = 0; word < count; ++word) {
            const float weight = group_sum(gain * odds[word * WARP]);        // equation 5
            accumulate(sum, weight, values + positions[word] * ROW, token);  // equation 6
        }
#pragma unroll
        for (int p = 0; p < LANE_PACKS; ++p) {
            const int pack = token + p * GROUP;
            if (track < tracks && pack < PACKS)
                fused[(size_t(track) * sentences + sentence) * ROW + head + pack] =
                    convert<Stored>(sum.packs[p]);
        }
    }
}
