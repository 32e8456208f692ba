// One sampler that tries each part of the adapter. `Task` in tests/program_probes.py says how.

#include "workbench.h"

enum task {
    WORDS, HALF_WORDS, DOUBLES, FLOATS, REACHES_ONE, TYPED, ARRAY, FLOAT_ARRAY, NUMBER, INTEGER,
    SMALL_INTEGER, HAS, REFUSES, UNSUPPORTED, MISSPELT, PRINTS, PRINTS_AND_CRASHES, RARELY_REFUSES
};

#define DRAWS(type_name, c_type, draw)                  \
    do {                                                \
        c_type *x = wb_return_##type_name(call, size);  \
        for (size_t i = 0; i < size; ++i) x[i] = draw;  \
    } while (0)

static void typed(wb_call *call, size_t size) {
    void *bytes = NULL;
    switch (wb_int(call, "n")) {
    case 0: bytes = wb_return_float16(call, 4 * size); break;
    case 1: bytes = wb_return_bfloat16(call, 4 * size); break;
    case 2: bytes = wb_return_float32(call, 2 * size); break;
    case 3: bytes = wb_return_float64(call, size); break;
    case 4: bytes = wb_return_int8(call, 8 * size); break;
    case 5: bytes = wb_return_int16(call, 4 * size); break;
    case 6: bytes = wb_return_int32(call, 2 * size); break;
    case 7: bytes = wb_return_int64(call, size); break;
    case 8: bytes = wb_return_uint8(call, 8 * size); break;
    case 9: bytes = wb_return_uint16(call, 4 * size); break;
    case 10: bytes = wb_return_uint32(call, 2 * size); break;
    case 11: bytes = wb_return_uint64(call, size); break;
    default: DRAWS(bool, bool, wb_next_uint64(call) >> 63); return;
    }
    for (size_t i = 0; i < size; ++i) {
        const uint64_t word = wb_next_uint64(call);
        memcpy((char *)bytes + 8 * i, &word, 8);
    }
}

static void array(wb_call *call) {
    const int axes = wb_axes(call, "x");
    const size_t count = wb_count(call, "x");
    double *x = wb_return_float64(call, (size_t)axes + count);
    for (int axis = 0; axis < axes; ++axis) x[axis] = (double)wb_length(call, "x", axis - axes);
    memcpy(x + axes, wb_array(call, "x"), count * sizeof *x);
}

static double reaching_one(double u) { return u > 1 - 1e-11 ? 1 : u; }

void sampler(wb_call *call) {
    const size_t size = wb_size(call);
    switch ((enum task)wb_int(call, "task")) {
    case WORDS: DRAWS(uint64, uint64_t, wb_next_uint64(call)); break;
    case HALF_WORDS: DRAWS(uint32, uint32_t, wb_next_uint32(call)); break;
    case DOUBLES: DRAWS(float64, double, wb_next_double(call)); break;
    case FLOATS: DRAWS(float32, float, wb_next_float(call)); break;
    case REACHES_ONE: DRAWS(float64, double, reaching_one(wb_next_double(call))); break;
    case TYPED: typed(call, size); break;
    case ARRAY: array(call); break;
    case FLOAT_ARRAY: DRAWS(float32, float, wb_float_array(call, "x")[i]); break;
    case NUMBER: DRAWS(float64, double, wb_number(call, "x")); break;
    case INTEGER: DRAWS(int64, int64_t, wb_integer(call, "n")); break;
    case SMALL_INTEGER: DRAWS(int32, int32_t, wb_int(call, "n")); break;
    case HAS: DRAWS(bool, bool, wb_has(call, "n")); break;
    case REFUSES: wb_next_uint64(call); wb_refuse(call, "%zu is\ntoo many: é", size);
    case UNSUPPORTED: wb_unsupported(call, "not offered");
    case MISSPELT: DRAWS(float64, double, wb_number(call, "sise")); break;
    case PRINTS: printf("reply"); DRAWS(bool, bool, true); break;
    case PRINTS_AND_CRASHES: puts("last words"); abort();
    case RARELY_REFUSES:
        if (wb_next_double(call) < 0.05) wb_refuse(call, "unlucky");
        DRAWS(bool, bool, true);
        puts("passed");
    }
}

int main(void) { return wb_serve("rng, task, n=0, x=0, size", sampler); }
