// A convolution in 16-bit integers with 32-bit sums. fixed_point.py has the scaling and the layouts.

#include <immintrin.h>

#if defined __AVX512VNNI__
#define LANES 16
#define ADD_PRODUCTS(sum, a, b) _mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#elif defined __AVX2__ && !defined __AVX512F__
#define LANES 8
#define ADD_PRODUCTS(sum, a, b) _mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b))
#else
#error "This CPU multiplies float32 as fast."
#endif

#define ROWS 5             // of a tile of sums, which is two vectors wide and stays in registers
#define BLOCK (16 * ROWS)  // patches that are rounded, and then multiplied, while they are in the cache
#define GROUP 32           // inputs that share a scale, and whose products are summed as integers
#define GROUP_NORM 32700.f
#define ROUNDER 0x1.8p23f  // added to a float, it leaves the nearest integer in the low bits
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define EACH(i, count) for (long i = 0; i < (count); i++)

typedef int Integers __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef short Shorts __attribute__((vector_size(2 * LANES), aligned(2)));

static float total(Floats x) {
    __m128 *quarters = (__m128 *)&x, sum = quarters[0];
    EACH(i, LANES / 4 - 1) sum += quarters[i + 1];
    sum += _mm_movehl_ps(sum, sum);
    return sum[0] + sum[1];
}

typedef struct {
    const Integers *weights;
    const Floats *units, *bias;
    long length, outputs;
} Layer;

long lanes(void) { return LANES; }
long scratch_size(long length) { return length + BLOCK * (length / GROUP + length / 2); }

// `units` gets the value of 1 in each group. The groups of a tile's patches take turns in both.
static void round_patch(const float *patch, short *rounded, float *units, long groups) {
    const Floats *values = (const Floats *)patch;
    EACH(group, groups) {
        Floats squares = {0};
        EACH(i, GROUP / LANES) squares += values[i] * values[i];
        float unit = _mm_sqrt_ss(_mm_set_ss(total(squares) + 1e-30f))[0] * (1 / GROUP_NORM), scale = 1 / unit;
        EACH(i, GROUP / LANES)
            ((Shorts *)rounded)[i] = __builtin_convertvector((Integers)(values[i] * scale + ROUNDER), Shorts);
        units[ROWS * group] = unit, values += GROUP / LANES, rounded += ROWS * GROUP;
    }
}

static inline void add_pair(Integers sums[ROWS][2], const int *patches, const Integers *weights) {
    EACH(row, ROWS) {
        Integers x = patches[row * GROUP / 2] - (Integers){0};
        EACH(half, 2) sums[row][half] = (Integers)ADD_PRODUCTS(sums[row][half], x, weights[half]);
    }
}

// Inlined, it would keep the tile in registers too, and run out of them.
__attribute__((noinline))
static void multiply_tile(const int *patches, const float *units, const Integers *panel, const char *ahead,
                          long groups, Floats *tile) {
    EACH(i, 2 * ROWS) tile[i] = (Floats){0};
    EACH(group, groups) {
        EACH(line, LANES / 8) __builtin_prefetch(ahead + 64 * line, 0, 2);
        // With the first pair apart, its additions fold away.
        Integers sums[ROWS][2] = {0};
        add_pair(sums, patches, panel);
#pragma GCC unroll 3
        for (long pair = 1; pair < GROUP / 2; pair++) add_pair(sums, patches + pair, panel + 2 * pair);
        EACH(row, ROWS) EACH(half, 2)
            tile[2 * row + half] += __builtin_convertvector(sums[row][half], Floats) * units[row];
        patches += ROWS * GROUP / 2, units += ROWS, panel += GROUP, ahead += 8 * LANES;
    }
}

// A patch is `lines` runs of `run` values, `stride` apart, from its place in `starts`.
// With no `starts`, the patches are the rows of `x`.
void convolve(const Layer *layer, const float *x, const long *starts, float *out, float *scratch, long count,
              long lines, long run, long stride) {
    long length = layer->length, outputs = layer->outputs, groups = length / GROUP;
    float *patch = scratch, *units = patch + length;
    short *rounded = (short *)(units + BLOCK * groups);
    __builtin_memset(scratch, 0, 4 * (length + BLOCK * groups));
    for (long first = 0; first < count; first += BLOCK) {
        long rows = LEAST(count - first, BLOCK);
        EACH(row, rows) {
            const float *start = x + (starts ? starts[first + row] : (first + row) * run);
            EACH(line, lines) __builtin_memcpy(patch + line * run, start + line * stride, 4 * run);
            long place = (row - row % ROWS) * groups + row % ROWS;
            round_patch(patch, rounded + place * GROUP, units + place, groups);
        }
        for (long column = 0; column < outputs / LANES; column += 2)
            for (long top = 0; top < rows; top += ROWS) {
                // An encoder's weights outgrow the cache, so each tile fetches its share of the next panel.
                const Integers *panel = layer->weights + column * length / 2;
                const char *ahead = (const char *)(panel + length + top * length / BLOCK);
                Floats tile[2 * ROWS];
                multiply_tile((int *)(rounded + top * length), units + top * groups, panel, ahead, groups, tile);
                EACH(row, LEAST(rows - top, ROWS)) EACH(half, 2)
                    ((Floats *)(out + (first + top + row) * outputs))[column + half] =
                        tile[2 * row + half] * layer->units[column + half] + layer->bias[column + half];
            }
    }
}
