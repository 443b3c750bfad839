/* The kernels of kernels.py.
 *
 * Activations are channels last, in float32 or, if `half`, bfloat16. Channels are a multiple of 16.
 * `which` holds the corner of each pooled window that won: 0 and 1 above, 2 and 3 below.
 * A tap is one place in a filter, and `offsets` says where in a padded image each one reads. */

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#define TILE 9 /* taps that are summed at once, each in a register */

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(1)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(1)));
typedef uint16_t Halves __attribute__((vector_size(2 * LANES), aligned(1)));

int lanes(void) { return LANES; }

static inline Floats load(const void *from, long at, long half) {
    if (!half) return *(const Floats *)((const float *)from + at);
    Halves upper = *(const Halves *)((const uint16_t *)from + at);
    return (Floats)(__builtin_convertvector(upper, Ints) << 16);
}

static inline void store(void *to, long at, long half, Floats value) {
    Ints bits = (Ints)value, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    if (half) *(Halves *)((uint16_t *)to + at) = __builtin_convertvector(rounded, Halves);
    else *(Floats *)((float *)to + at) = value;
}

/* As in torch, the first of equal corners wins, and a NaN beats any number. */
static inline void pool(const Floats corners[4], void *out, int32_t *which, long at, long half) {
    Ints best = (Ints)corners[0], winner = {0};
    for (int corner = 1; corner < 4; corner++) {
        Floats value = corners[corner];
        Ints wins = (value > (Floats)best) | (value != value);
        best = (best & ~wins) | ((Ints)value & wins);
        winner = (winner & ~wins) | (corner & wins);
    }
    store(out, at, half, (Floats)best);
    *(Ints *)(which + at) = winner;
}

#define FOR(i, end) for (long i = 0; i < (end); i++)
/* Runs its body for each LANES channels, from `c`, of each window. They are stored at `at`. */
#define EACH_WINDOW                                  \
    for (long n = 0, at = 0; n < count; n++)         \
        for (long y = 0; y < 2 * pooled; y += 2)     \
            for (long x = 0; x < 2 * pooled; x += 2) \
                for (long c = 0; c < channels; c += LANES, at += LANES)

void pool_forward(const void *in, void *out, int32_t *which,
                  long count, long channels, long pooled, long half, long side) {
    Floats corners[4];
    EACH_WINDOW {
        FOR(i, 4) corners[i] = load(in, ((n * side + y + i / 2) * side + x + i % 2) * channels + c, half);
        pool(corners, out, which, at, half);
    }
}

/* The first layer. Images are padded float32 [count, colours, side, side], and weights
 * [taps, channels], with a tap for each colour. */
#define PIXEL(i) images[(n * colours * side + y + i / 2) * side + x + i % 2 + offsets[tap]]

void first_forward(const float *images, const float *weights, const long *offsets,
                   void *out, int32_t *which, long count, long channels, long pooled, long half,
                   long side, long colours, long taps) {
    EACH_WINDOW {
        Floats corners[4] = {0};
        FOR(tap, taps) FOR(i, 4) corners[i] += PIXEL(i) * load(weights, tap * channels + c, 0);
        pool(corners, out, which, at, half);
    }
}

/* Adds the weights' gradient to `weights`. */
void first_backward(const float *images, float *weights, const long *offsets,
                    const void *out, const int32_t *which, long count, long channels, long pooled,
                    long half, long side, long colours, long taps) {
    Floats corners[4];
    EACH_WINDOW {
        for (int i = 0; i < 4; i++)
            corners[i] = (Floats)((Ints)load(out, at, half) & (*(const Ints *)(which + at) == i));
        FOR(tap, taps) {
            Floats sum = load(weights, tap * channels + c, 0);
            FOR(i, 4) sum += PIXEL(i) * corners[i];
            store(weights, tap * channels + c, 0, sum);
        }
    }
}

/* The gradients of a later layer. Pooling lets a gradient through one corner in four, so these take
 * a quarter of the products of a convolution's.
 *
 * They take one image and LANES of its inputs at a time. `plane` is room for that, padded, and the
 * weights are [inputs / LANES, tiles, channels, TILE, LANES]. `out` is float32. */
#define PADDED (side + 2 * padding)
#define EACH_PIXEL FOR(y, side) FOR(x, side)
#define IN_PLANE plane[(y + padding) * PADDED + x + padding]
#define IN_IMAGE ((n * side + y) * side + x) * inputs + block * LANES, half
#define WINDOW(p) (2 * (p / pooled * PADDED + p % pooled))

/* Adds to `weights`. `places` is room for a number for each of an image's outputs. */
void weight_gradient(const void *in, Floats *weights, const long *offsets, Floats *plane,
                     int32_t *places, const float *out, const int32_t *which, long count,
                     long channels, long pooled, long half, long side, long padding, long inputs,
                     long tiles) {
    long windows = pooled * pooled;
    memset(plane, 0, PADDED * PADDED * sizeof(Floats));
    for (long n = 0; n < count; n++, out += windows * channels, which += windows * channels) {
        FOR(p, windows) for (long at = p * channels; at < (p + 1) * channels; at += LANES) {
            Ints corner = *(const Ints *)(which + at);
            *(Ints *)(places + at) = (int)WINDOW(p) + (corner >> 1) * (int)PADDED + (corner & 1);
        }
        Floats *sums = weights;
        FOR(block, inputs / LANES) {
            EACH_PIXEL IN_PLANE = load(in, IN_IMAGE);
            FOR(tile, tiles) {
                const Floats *taps[TILE];
                FOR(i, TILE) taps[i] = plane + offsets[tile * TILE + i];
                for (long c = 0; c < channels; c++, sums += TILE) {
                    Floats sum[TILE];
                    FOR(i, TILE) sum[i] = sums[i];
                    for (long at = c; at < windows * channels; at += channels)
                        FOR(i, TILE) sum[i] += out[at] * taps[i][places[at]];
                    FOR(i, TILE) sums[i] = sum[i];
                }
            }
        }
    }
}

/* `winners` is room for [windows, 4, 1 + channels]: for each corner, how many won there, and which. */
void input_gradient(void *in, const Floats *weights, const long *offsets, Floats *plane,
                    int32_t *winners, const float *out, const int32_t *which, long count,
                    long channels, long pooled, long half, long side, long padding, long inputs,
                    long tiles) {
    long windows = pooled * pooled;
    for (long n = 0; n < count; n++, out += windows * channels, which += windows * channels) {
        FOR(p, windows) {
            int32_t *lists = winners + 4 * p * (1 + channels);
            uint64_t counts = 0; /* four of 16 bits, which stay in a register */
            FOR(c, channels) {
                int corner = which[p * channels + c];
                counts += 1ull << 16 * corner;
                lists[corner * (1 + channels) + (uint16_t)(counts >> 16 * corner)] = c;
            }
            FOR(corner, 4) lists[corner * (1 + channels)] = (uint16_t)(counts >> 16 * corner);
        }
        FOR(block, inputs / LANES) {
            memset(plane, 0, PADDED * PADDED * sizeof(Floats));
            FOR(tile, tiles) FOR(p, windows) FOR(corner, 4) {
                const Floats *filters = weights + (block * tiles + tile) * channels * TILE;
                const int32_t *list = winners + (4 * p + corner) * (1 + channels);
                Floats sum[TILE] = {0}, *to = plane + WINDOW(p) + corner / 2 * PADDED + corner % 2;
                FOR(each, list[0]) {
                    long c = list[1 + each];
                    FOR(i, TILE) sum[i] += out[p * channels + c] * filters[c * TILE + i];
                }
                FOR(i, TILE) to[offsets[tile * TILE + i]] += sum[i];
            }
            EACH_PIXEL store(in, IN_IMAGE, IN_PLANE);
        }
    }
}
