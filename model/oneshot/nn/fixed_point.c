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

long lanes(void) { return LANES; }
long block(void) { return BLOCK; }

// `units` gets the value of 1 in each group.
static void round_patch(const float *patch, short *rounded, float *units, long groups) {
    const Floats *values = (const Floats *)patch;
    EACH(group, groups) {
        Floats squares = {0};
        EACH(i, GROUP / LANES) squares += values[i] * values[i];
        float unit = _mm_sqrt_ss(_mm_set_ss(total(squares) + 1e-30f))[0] * (1 / GROUP_NORM), scale = 1 / unit;
        // Adding 1.5 × 2²³ leaves the nearest integer in a float's low bits.
        EACH(i, GROUP / LANES)
            ((Shorts *)rounded)[i] = __builtin_convertvector((Integers)(values[i] * scale + 0x1.8p23f), Shorts);
        units[group] = unit, values += GROUP / LANES, rounded += GROUP;
    }
}

// Inlined, it would keep the tile in registers too, and run out of them.
__attribute__((noinline))
static void multiply_tile(const int *patches, const float *units, const Integers *panel, long groups, Floats *tile) {
    EACH(i, 2 * ROWS) tile[i] = (Floats){0};
    EACH(group, groups) {
        Integers sums[ROWS][2] = {0};
#pragma GCC unroll 1
        EACH(pair, GROUP / 2) EACH(row, ROWS) {
            Integers x = patches[row * groups * GROUP / 2 + pair] - (Integers){0};
            EACH(half, 2) sums[row][half] = (Integers)ADD_PRODUCTS(sums[row][half], x, panel[2 * pair + half]);
        }
        EACH(row, ROWS) {
            float unit = units[row * groups + group];
            EACH(half, 2) tile[2 * row + half] += __builtin_convertvector(sums[row][half], Floats) * unit;
        }
        patches += GROUP / 2, panel += GROUP;
    }
}

// A patch is `lines` runs of `run` values, `stride` apart, from its place in `starts`.
void convolve(const float *x, const long *starts, const Integers *weights, const Floats *filter_units,
              const Floats *bias, float *out, float *patch, short *rounded, float *units, long count,
              long lines, long run, long stride, long length, long outputs) {
    long groups = length / GROUP;
    for (long first = 0; first < count; first += BLOCK) {
        long rows = count - first < BLOCK ? count - first : BLOCK;
        EACH(row, rows) {
            EACH(line, lines) __builtin_memcpy(patch + line * run, x + starts[first + row] + line * stride, 4 * run);
            round_patch(patch, rounded + row * length, units + row * groups, groups);
        }
        for (long column = 0; column < outputs / LANES; column += 2)
            for (long top = 0; top < rows; top += ROWS) {
                Floats tile[2 * ROWS];
                multiply_tile((int *)(rounded + top * length), units + top * groups, weights + column * length / 2, groups, tile);
                EACH(row, rows - top < ROWS ? rows - top : ROWS) EACH(half, 2)
                    ((Floats *)(out + (first + top + row) * outputs))[column + half] =
                        tile[2 * row + half] * filter_units[column + half] + bias[column + half];
            }
    }
}
