// A transformer block for one image. Its dense layers are in fixed point, and all else is in float32.

#include "fixed_point.c"

#define PANEL (2 * LANES)
#define LOG2_E 1.44269504f

// fused_block.py writes it, as integers in this order.
typedef struct {
    Layer qkv, projection, expansion, contraction;
    const Floats *norm1, *norm2;  // each is the weight, then the bias
    const Floats *scale1, *scale2;
    const float *epsilons;
    long heads;
} Block;

// It is `a` if either is no number.
static Floats greater(Floats a, Floats b) {
    Integers second = a < b;
    return (Floats)((second & (Integers)b) | (~second & (Integers)a));
}

// 2 to the power of x ≤ 0, by Taylor's series. It stops at 2⁻⁴⁰, since subnormal numbers are slow.
static Floats power_of_two(Floats x) {
    x = greater(x, (Floats){0} - 40);
    Floats whole = x + ROUNDER, r = (x - (whole - ROUNDER)) * (1 / LOG2_E);
    Floats series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
    return series * (Floats)(((Integers)whole + 127) << 23);
}

// The normal distribution's tail is Abramowitz and Stegun's 26.2.17, which is right to 7.5e-8.
static void gelu(Floats *x, long vectors) {
    EACH(i, vectors) {
        Floats size = (Floats)((Integers)x[i] & 0x7fffffff), t = 1 / (1 + .2316419f * size);
        Floats series = t * (.31938153f + t * (-.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
        Floats density = .39894228f * power_of_two(size * size * (-LOG2_E / 2));
        x[i] = greater(x[i], (Floats){0}) - size * density * series;
    }
}

static void layer_norm(const Floats *x, const Floats *norm, float epsilon, Floats *out, long tokens, long vectors) {
    EACH(token, tokens) {
        Floats sum = {0}, squares = {0};
        EACH(i, vectors) sum += x[i];
        float mean = total(sum) / (vectors * LANES);
        EACH(i, vectors) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / _mm_sqrt_ss(_mm_set_ss(total(squares) / (vectors * LANES) + epsilon))[0];
        EACH(i, vectors) out[i] = (x[i] - mean) * scale * norm[i] + norm[vectors + i];
        x += vectors, out += vectors;
    }
}

// ROWS rows of `a`, `stride` apart, times a panel of `depth` rows.
__attribute__((noinline))
static void multiply_floats(const float *a, long stride, const Floats *panel, long depth, float *out, long out_stride) {
    Floats sums[ROWS][2] = {0};
    EACH(i, depth) EACH(row, ROWS) EACH(half, 2) sums[row][half] += a[row * stride + i] * panel[2 * i + half];
    EACH(row, ROWS) EACH(half, 2) ((Floats *)(out + row * out_stride))[half] = sums[row][half];
}

// Scores in bits become a softmax's numerators. It returns the denominator.
static float exponentiate(Floats *scores, long vectors) {
    Floats most = scores[0], sum = {0};
    EACH(i, vectors) most = greater(most, scores[i]);
    float highest = most[0];
    EACH(lane, LANES) highest = highest < most[lane] ? most[lane] : highest;
    EACH(i, vectors) sum += scores[i] = power_of_two(scores[i] - highest);
    return total(sum);
}

// One head, of `depth` channels. `qkv` and `out` begin at its first. `scratch` holds its keys and values, as panels.
static void attend(const float *qkv, float *out, float *scratch, long tokens, long width, long depth) {
    long padded = (tokens + PANEL - 1) / PANEL * PANEL;
    float *keys = scratch, *values = keys + padded * depth;
    float scale = LOG2_E / _mm_sqrt_ss(_mm_set_ss(depth))[0];
    EACH(token, padded) {
        const float *key = qkv + LEAST(token, tokens - 1) * 3 * width + width;
        EACH(i, depth) keys[(token - token % PANEL) * depth + i * PANEL + token % PANEL] = key[i];
        for (long i = 0; i < depth; i += PANEL)
            __builtin_memcpy(values + i * padded + token * PANEL, key + width + i, 4 * PANEL);
    }
    for (long top = 0; top < tokens; top += ROWS) {
        float queries[ROWS][depth], scores[ROWS][padded], sums[ROWS], mixed[ROWS][depth];
        EACH(row, ROWS) EACH(i, depth) queries[row][i] = scale * qkv[LEAST(top + row, tokens - 1) * 3 * width + i];
        for (long i = 0; i < padded; i += PANEL)
            multiply_floats(queries[0], depth, (Floats *)(keys + i * depth), depth, scores[0] + i, padded);
        EACH(row, ROWS) {
            for (long i = tokens; i < padded; i++) scores[row][i] = -__builtin_inff();
            sums[row] = exponentiate((Floats *)scores[row], padded / LANES);
        }
        for (long i = 0; i < depth; i += PANEL)
            multiply_floats(scores[0], padded, (Floats *)(values + i * padded), tokens, mixed[0] + i, depth);
        EACH(row, LEAST(tokens - top, ROWS)) EACH(i, depth) out[(top + row) * width + i] = mixed[row][i] * (1 / sums[row]);
    }
}

static void dense(const Layer *layer, const float *x, float *out, float *scratch, long tokens) {
    convolve(layer, x, 0, out, scratch, tokens, 1, layer->length, 0);
}

static void add_scaled(Floats *x, const Floats *change, const Floats *scale, long tokens, long vectors) {
    EACH(token, tokens) EACH(i, vectors) x[token * vectors + i] += scale[i] * change[token * vectors + i];
}

// In place. `narrow` is as large as `x`, and `wide` holds the queries, keys and values, or the hidden units.
void transform(const Block *block, Floats *x, float *narrow, float *wide, float *head, float *scratch, long tokens) {
    long width = block->qkv.length, vectors = width / LANES, depth = width / block->heads;
    layer_norm(x, block->norm1, block->epsilons[0], (Floats *)narrow, tokens, vectors);
    dense(&block->qkv, narrow, wide, scratch, tokens);
    EACH(i, block->heads) attend(wide + i * depth, narrow + i * depth, head, tokens, width, depth);
    dense(&block->projection, narrow, wide, scratch, tokens);
    add_scaled(x, (Floats *)wide, block->scale1, tokens, vectors);

    layer_norm(x, block->norm2, block->epsilons[1], (Floats *)narrow, tokens, vectors);
    dense(&block->expansion, narrow, wide, scratch, tokens);
    gelu((Floats *)wide, tokens * block->expansion.outputs / LANES);
    dense(&block->contraction, wide, narrow, scratch, tokens);
    add_scaled(x, (Floats *)narrow, block->scale2, tokens, vectors);
}
