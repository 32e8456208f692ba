// Lets the `workbench` command judge a sampler that is written in C. Copy this one file, which
// needs only C99 and its standard library, and also compiles as C++. It speaks version 1 of the
// workbench's protocol, on a little-endian machine. SPDX-License-Identifier: Apache-2.0
//
//     void sampler(wb_call *call) {
//         const double rate = wb_number(call, "rate");
//         const size_t size = wb_size(call);
//         double *x = wb_return_float64(call, size);
//         for (size_t i = 0; i < size; ++i) x[i] = -log(1 - wb_next_double(call)) / rate;
//     }
//
//     int main(void) { return wb_serve("rng, rate=1, size", sampler); }
//
// `wb_serve` reads requests from standard input, calls the sampler for each, and writes back its
// values. The sampler may print, and may call `wb_refuse` to refuse an input. All memory that the
// adapter hands out belongs to the call, and is freed with it. Names that end in an underscore are
// the adapter's own.

#ifndef WORKBENCH_H
#define WORKBENCH_H

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#else
#include <unistd.h>
#endif

// A refusal leaves the sampler at once. C uses longjmp, which in C++ would skip destructors.
#if defined(__cplusplus) && (defined(__cpp_exceptions) || defined(_CPPUNWIND))
#define WB_THROWS_
#include <exception>
struct wb_stopped_ {};
#endif

#ifdef __GNUC__
#define WB_NO_RETURN_ __attribute__((noreturn))
#define WB_LIKE_PRINTF_(position) __attribute__((format(printf, position, position + 1)))
#else
#define WB_NO_RETURN_
#define WB_LIKE_PRINTF_(position)
#endif

typedef struct wb_forced_ {
    uint64_t position, word;
} wb_forced_;

typedef struct wb_argument_ {
    struct wb_argument_ *next;
    char *name;
    size_t axes, count;
    size_t *shape;
    double *values;
    // The values as floats, once the sampler has asked for those.
    float *floats;
    // A double cannot hold every int64, so a whole number is also kept as it came.
    bool is_whole;
    int64_t whole;
} wb_argument_;

// One piece of the memory that is freed with a call.
typedef struct wb_block_ {
    struct wb_block_ *next;
    void *memory;
} wb_block_;

// One call of the sampler: its generator, its arguments, and what it returns.
typedef struct wb_call {
    uint64_t seed;
    // The number of words that have been taken since the seed.
    uint64_t position;
    wb_forced_ *forced;
    size_t forced_count, forced_room, next_forced;

    wb_argument_ *arguments;
    wb_block_ *blocks;

    // The protocol's name for the type of the values. It is NULL until the sampler returns some.
    const char *type;
    void *values;
    size_t value_count, value_width;
    double (*read_value)(const void *bytes);

    // If the sampler was stopped, these hold the type of the reply, and its text.
    const char *failure;
    char message[512];
    // Whether `wb_serve` is there to take a failure. It is not in a witness.
    bool is_served;
    jmp_buf way_out;
} wb_call;

// ---- Refusing ----

WB_NO_RETURN_ static inline void wb_leave_(wb_call *call) {
    if (!call->is_served) {
        fprintf(stderr, "%s: %s\n", call->failure, call->message);
        exit(EXIT_FAILURE);
    }
#ifdef WB_THROWS_
    throw wb_stopped_();
#else
    longjmp(call->way_out, 1);
#endif
}

#define WB_DEFINE_STOP_(name, reply_type)                                 \
    WB_NO_RETURN_ WB_LIKE_PRINTF_(2)                                      \
    static inline void name(wb_call *call, const char *format, ...) {     \
        va_list values;                                                   \
        va_start(values, format);                                         \
        vsnprintf(call->message, sizeof call->message, format, values);   \
        va_end(values);                                                   \
        call->failure = reply_type;                                       \
        wb_leave_(call);                                                  \
    }

// Each of these takes the call and then what printf takes, and does not return. Use them only on
// the thread that the sampler was called on.
//     if (p > 1) wb_refuse(call, "p must be at most 1, but is %g", p);

// Refuse an input, as an exception would.
WB_DEFINE_STOP_(wb_refuse, "raised")
// Say that the sampler does not offer this input. The validator skips that case.
WB_DEFINE_STOP_(wb_unsupported, "unsupported")
// Report a mistake in the wrapping, which is no fault of the sampler.
WB_DEFINE_STOP_(wb_misuse_, "misused")

// Give zeroed room for `count` things of `width` bytes. It is freed with the call, so a refusal
// does not leak it.
static inline void *wb_allocate(wb_call *call, size_t count, size_t width) {
    wb_block_ *block = (wb_block_ *)malloc(sizeof *block);
    // For no bytes at all calloc may give NULL, which would look like a failure.
    void *memory = block ? calloc(count ? count : 1, width ? width : 1) : NULL;
    if (!memory) {
        free(block);
        wb_refuse(call, "there is no memory for %zu values of %zu bytes", count, width);
    }
    block->next = call->blocks;
    block->memory = memory;
    call->blocks = block;
    return memory;
}

// ---- The generator ----
//
// It is SplitMix64, except that the validator may put words of its own choosing at some positions,
// to reach inputs that are too rare to draw. Each function takes one word, and uses its top bits.
// Each takes the call as a `void *`, and so fits a library that wants a function and its state:
//     their_normal(wb_next_double, call)

static inline uint64_t wb_next_uint64(void *state) {
    wb_call *call = (wb_call *)state;
    const uint64_t position = call->position++;
    if (call->next_forced < call->forced_count &&
        call->forced[call->next_forced].position == position) {
        return call->forced[call->next_forced++].word;
    }
    uint64_t z = call->seed + (position + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static inline uint32_t wb_next_uint32(void *call) { return (uint32_t)(wb_next_uint64(call) >> 32); }

// One of the 2^53 evenly spaced doubles in [0, 1).
static inline double wb_next_double(void *call) {
    return (double)(wb_next_uint64(call) >> 11) / (double)(UINT64_C(1) << 53);
}

// One of the 2^24 evenly spaced floats in [0, 1). Rounding a double in its place could give 1.
static inline float wb_next_float(void *call) {
    return (float)(wb_next_uint32(call) >> 8) / (float)(UINT32_C(1) << 24);
}

// Pass over so many words, forced or not.
static inline void wb_skip(wb_call *call, uint64_t count) {
    call->position += count;
    while (call->next_forced < call->forced_count &&
           call->forced[call->next_forced].position < call->position) {
        ++call->next_forced;
    }
}

// ---- The arguments, by their names in the signature ----

static inline wb_argument_ *wb_look_up_(const wb_call *call, const char *name) {
    wb_argument_ *argument = call->arguments;
    while (argument && strcmp(argument->name, name) != 0) argument = argument->next;
    return argument;
}

static inline wb_argument_ *wb_find_(wb_call *call, const char *name) {
    wb_argument_ *argument = wb_look_up_(call, name);
    if (!argument) {
        wb_misuse_(call,
                   "the sampler reads %s, which this call does not have; name it in the signature, "
                   "and if it can be switched off, ask wb_has first",
                   name);
    }
    return argument;
}

// Whether the call has this argument. One that is switched off, as top_k may be, is left out.
static inline bool wb_has(const wb_call *call, const char *name) {
    return wb_look_up_(call, name) != NULL;
}

static inline double wb_number(wb_call *call, const char *name) {
    const wb_argument_ *argument = wb_find_(call, name);
    if (argument->axes) wb_misuse_(call, "%s is an array; read it with wb_array", name);
    return argument->values[0];
}

// A whole number from `least` to `most`. Any other whole number is refused.
static inline int64_t wb_integer_within(wb_call *call, const char *name, int64_t least,
                                        int64_t most) {
    const wb_argument_ *argument = wb_find_(call, name);
    int64_t value = argument->whole;
    if (!argument->is_whole) {
        const double given = wb_number(call, name);
        const bool fits = given >= (double)INT64_MIN && given < -(double)INT64_MIN;
        // A finite double that is too large for an int64 is always whole.
        if (!fits && isfinite(given)) wb_refuse(call, "%s = %g does not fit its type", name, given);
        if (!fits || (double)(int64_t)given != given) {
            wb_misuse_(call, "%s is no whole number; read it with wb_number", name);
        }
        value = (int64_t)given;
    }
    if (value < least || value > most) {
        wb_refuse(call, "%s = %lld does not fit its type", name, (long long)value);
    }
    return value;
}

static inline int64_t wb_integer(wb_call *call, const char *name) {
    return wb_integer_within(call, name, INT64_MIN, INT64_MAX);
}

// Use this in place of a cast, which would turn 2^40 into 0 without a word.
static inline int wb_int(wb_call *call, const char *name) {
    return (int)wb_integer_within(call, name, INT_MIN, INT_MAX);
}

// The argument `size`, which is the number of draws to return.
static inline size_t wb_size(wb_call *call) {
    return (size_t)wb_integer_within(call, "size", 0, (int64_t)(SIZE_MAX / 2));
}

// An array's values, row by row. The sampler may write over them.
static inline double *wb_array(wb_call *call, const char *name) {
    return wb_find_(call, name)->values;
}

// A copy of them as floats. In an audit they are exact in the dtype that was asked for.
static inline float *wb_float_array(wb_call *call, const char *name) {
    wb_argument_ *array = wb_find_(call, name);
    if (!array->floats) {
        array->floats = (float *)wb_allocate(call, array->count, sizeof(float));
        for (size_t i = 0; i < array->count; ++i) array->floats[i] = (float)array->values[i];
    }
    return array->floats;
}

// The number of values in an array, and the number of its axes.
static inline size_t wb_count(wb_call *call, const char *name) {
    return wb_find_(call, name)->count;
}

static inline int wb_axes(wb_call *call, const char *name) {
    return (int)wb_find_(call, name)->axes;
}

// An array's length along one axis. The axis -1 is the last.
static inline size_t wb_length(wb_call *call, const char *name, int axis) {
    const int axes = wb_axes(call, name);
    if (axis < -axes || axis >= axes) {
        wb_misuse_(call, "%s has no axis %d; wb_axes says how many it has", name, axis);
    }
    return wb_find_(call, name)->shape[axis < 0 ? axis + axes : axis];
}

// ---- The result ----

// Decode a float16, which has a sign, five bits of exponent, and ten of fraction.
static inline double wb_decode_float16_(uint16_t bits) {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    double size = fraction / (double)(1L << 24);
    if (exponent > 0) size = (1024 + fraction) * (double)(1UL << exponent) / (double)(1L << 25);
    if (exponent == 31) size = (double)(fraction ? NAN : INFINITY);
    return bits >> 15 ? -size : size;
}

// Decode a bfloat16, which is the top half of a float.
static inline double wb_decode_bfloat16_(uint16_t bits) {
    const uint32_t all_bits = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &all_bits, sizeof value);
    return (double)value;
}

#define WB_DEFINE_RETURN_(name, type_name, c_type, as_double)          \
    static inline double name##_read_(const void *bytes) {             \
        c_type value;                                                  \
        memcpy(&value, bytes, sizeof value);                           \
        return as_double(value);                                       \
    }                                                                  \
    static inline c_type *name(wb_call *call, size_t count) {          \
        call->values = wb_allocate(call, count, sizeof(c_type));       \
        call->type = type_name;                                        \
        call->value_count = count;                                     \
        call->value_width = sizeof(c_type);                            \
        call->read_value = name##_read_;                               \
        return (c_type *)call->values;                                 \
    }

// Each of these takes the call and a count, and gives room for so many values. The sampler writes
// its result there in one run, row by row.
//     float *x = wb_return_float32(call, size);
WB_DEFINE_RETURN_(wb_return_float64, "float64", double, (double))
WB_DEFINE_RETURN_(wb_return_float32, "float32", float, (double))
WB_DEFINE_RETURN_(wb_return_int8, "int8", int8_t, (double))
WB_DEFINE_RETURN_(wb_return_int16, "int16", int16_t, (double))
WB_DEFINE_RETURN_(wb_return_int32, "int32", int32_t, (double))
WB_DEFINE_RETURN_(wb_return_int64, "int64", int64_t, (double))
WB_DEFINE_RETURN_(wb_return_uint8, "uint8", uint8_t, (double))
WB_DEFINE_RETURN_(wb_return_uint16, "uint16", uint16_t, (double))
WB_DEFINE_RETURN_(wb_return_uint32, "uint32", uint32_t, (double))
WB_DEFINE_RETURN_(wb_return_uint64, "uint64", uint64_t, (double))
WB_DEFINE_RETURN_(wb_return_bool, "bool", bool, (double))
// These two hold each value's bits. Cast the pointer if you have a type such as _Float16 or __half.
WB_DEFINE_RETURN_(wb_return_float16, "float16", uint16_t, wb_decode_float16_)
WB_DEFINE_RETURN_(wb_return_bfloat16, "bfloat16", uint16_t, wb_decode_bfloat16_)

// ---- Making a call by hand, as a witness in a report does ----

static inline wb_call *wb_new_call(int64_t seed) {
    wb_call *call = (wb_call *)calloc(1, sizeof *call);
    if (!call) abort();
    call->seed = (uint64_t)seed;
    return call;
}

static inline void wb_free_call(wb_call *call) {
    while (call->blocks) {
        wb_block_ *block = call->blocks;
        call->blocks = block->next;
        free(block->memory);
        free(block);
    }
    free(call);
}

static inline void wb_make_forced_room_(wb_call *call, size_t room) {
    wb_forced_ *forced = (wb_forced_ *)wb_allocate(call, room, sizeof *forced);
    if (call->forced_count) memcpy(forced, call->forced, call->forced_count * sizeof *forced);
    call->forced = forced;
    call->forced_room = room;
}

// Hand out this word at this position. Force positions in rising order.
static inline void wb_force(wb_call *call, uint64_t position, uint64_t word) {
    if (call->forced_count == call->forced_room) {
        wb_make_forced_room_(call, 2 * call->forced_room + 1);
    }
    call->forced[call->forced_count].position = position;
    call->forced[call->forced_count].word = word;
    ++call->forced_count;
}

// Add an argument of this shape, whose values are still to be filled in.
static inline wb_argument_ *wb_add_argument_(wb_call *call, const char *name, size_t axes,
                                             const size_t *shape) {
    wb_argument_ *argument = (wb_argument_ *)wb_allocate(call, 1, sizeof *argument);
    argument->name = (char *)wb_allocate(call, strlen(name) + 1, 1);
    memcpy(argument->name, name, strlen(name) + 1);
    argument->axes = axes;
    argument->shape = (size_t *)wb_allocate(call, axes, sizeof *shape);
    argument->count = 1;
    for (size_t axis = 0; axis < axes; ++axis) {
        argument->shape[axis] = shape[axis];
        argument->count *= shape[axis];
    }
    argument->values = (double *)wb_allocate(call, argument->count, sizeof(double));
    argument->next = call->arguments;
    call->arguments = argument;
    return argument;
}

static inline void wb_set_number(wb_call *call, const char *name, double value) {
    wb_add_argument_(call, name, 0, NULL)->values[0] = value;
}

static inline void wb_set_integer(wb_call *call, const char *name, int64_t value) {
    wb_argument_ *argument = wb_add_argument_(call, name, 0, NULL);
    argument->values[0] = (double)value;
    argument->is_whole = true;
    argument->whole = value;
}

// If `count` is less than the shape holds, the values are repeated.
static inline void wb_set_array(wb_call *call, const char *name, size_t axes, const size_t *shape,
                                size_t count, const double *values) {
    wb_argument_ *array = wb_add_argument_(call, name, axes, shape);
    for (size_t i = 0; i < array->count; ++i) array->values[i] = values[i % count];
}

// The number of values that the sampler has returned, and one of them as a double.
static inline size_t wb_value_count(const wb_call *call) { return call->value_count; }

static inline double wb_value(wb_call *call, size_t index) {
    if (index >= call->value_count) {
        wb_misuse_(call, "there is no value %zu, since the sampler returned %zu", index,
                   call->value_count);
    }
    return call->read_value((const char *)call->values + index * call->value_width);
}

// ---- The protocol ----

// The program ends when its input does.
static inline void wb_require_input_(bool was_read) {
    if (!was_read) exit(EXIT_SUCCESS);
}

// A line feed in a format of scanf would also eat binary data that looks like white space, so the
// end of a line is read here.
static inline void wb_read_rest_(void *binary_data, size_t count, size_t width) {
    wb_require_input_(getchar() == '\n');
    wb_require_input_(count == 0 || fread(binary_data, width, count, stdin) == count);
}

static inline void wb_read_argument_(wb_call *call) {
    char name[4096], form[8];
    long long value_or_axes;
    wb_require_input_(scanf("%4095s %7s %lld", name, form, &value_or_axes) == 3);
    if (strcmp(form, "integer") == 0) {
        wb_set_integer(call, name, value_or_axes);
        wb_read_rest_(NULL, 0, 0);
        return;
    }
    const size_t axes = (size_t)value_or_axes;
    size_t *shape = (size_t *)wb_allocate(call, axes, sizeof *shape);
    for (size_t axis = 0; axis < axes; ++axis) wb_require_input_(scanf("%zu", &shape[axis]) == 1);
    wb_argument_ *array = wb_add_argument_(call, name, axes, shape);
    wb_read_rest_(array->values, array->count, sizeof(double));
}

static inline wb_call *wb_read_request_(void) {
    long long seed;
    unsigned long long skip;
    size_t forced_count, argument_count;
    wb_require_input_(
        scanf("call %lld %llu %zu %zu", &seed, &skip, &forced_count, &argument_count) == 4);
    wb_call *call = wb_new_call(seed);
    wb_skip(call, skip);
    wb_make_forced_room_(call, forced_count);
    wb_read_rest_(call->forced, forced_count, sizeof(wb_forced_));
    call->forced_count = forced_count;
    for (size_t index = 0; index < argument_count; ++index) wb_read_argument_(call);
    return call;
}

// Keep the real standard output for the replies, and send all later printing to standard error.
// The replies go to a bare descriptor, since a strict C compiler does not declare fdopen.
static inline int wb_take_standard_output_(void) {
#ifdef _WIN32
    const int replies = _dup(1);
    _dup2(2, 1);
    _setmode(0, _O_BINARY);
    _setmode(replies, _O_BINARY);
#else
    const int replies = dup(1);
    dup2(2, 1);
#endif
    // A line that the sampler prints just before it crashes must not be lost in a buffer.
    fflush(stdout);
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    return replies;
}

static inline void wb_write_(int replies, const void *data, size_t byte_count) {
    const char *bytes = (const char *)data;
    while (byte_count) {
        const unsigned part = byte_count < INT_MAX ? (unsigned)byte_count : INT_MAX;
#ifdef _WIN32
        const long written = _write(replies, bytes, part);
#else
        const long written = write(replies, bytes, part);
#endif
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) exit(EXIT_FAILURE);
        bytes += written;
        byte_count -= (size_t)written;
    }
}

static inline void wb_write_line_(int replies, const char *text) {
    wb_write_(replies, text, strlen(text));
    wb_write_(replies, "\n", 1);
}

static inline void wb_write_reply_(int replies, const wb_call *call) {
    const char *type = call->failure ? call->failure : call->type;
    const size_t count = call->failure ? strlen(call->message) : call->value_count;
    char head[80];
    snprintf(head, sizeof head, "reply %s %zu %llu", type, count,
             (unsigned long long)call->position);
    // What the sampler printed should be seen even if a later call crashes.
    fflush(stdout);
    wb_write_line_(replies, head);
    if (call->failure) wb_write_(replies, call->message, count);
    else wb_write_(replies, call->values, count * call->value_width);
    wb_write_line_(replies, "end");
}

#define WB_QUOTE_(text) #text
#define WB_VERSION_(major, minor) WB_QUOTE_(major) "." WB_QUOTE_(minor)

static inline const char *wb_toolchain_(void) {
    return
#if defined(__clang__)
        "clang " WB_VERSION_(__clang_major__, __clang_minor__)
#elif defined(__GNUC__)
        "gcc " __VERSION__
#elif defined(_MSC_VER)
        "MSVC " WB_VERSION_(_MSC_VER, _MSC_BUILD)
#else
        "an unknown compiler"
#endif
#ifdef __GLIBC__
        " with glibc " WB_VERSION_(__GLIBC__, __GLIBC_MINOR__)
#endif
        ;
}

static inline void wb_require_result_(wb_call *call) {
    if (call->type || call->failure) return;
    wb_misuse_(call, "the sampler returned no values; write them where wb_return_float64, or the "
                     "like for another type, points");
}

// Call the sampler, and come back here however it is stopped.
static inline void wb_run_(wb_call *call, void (*sampler)(wb_call *)) {
    call->is_served = true;
#ifdef WB_THROWS_
    try {
        sampler(call);
        wb_require_result_(call);
    } catch (const wb_stopped_ &) {
        // The call already holds the reply.
    } catch (const std::exception &error) {
        call->failure = "raised";
        snprintf(call->message, sizeof call->message, "%s", error.what());
    } catch (...) {
        call->failure = "raised";
        snprintf(call->message, sizeof call->message, "something that is no std::exception");
    }
#else
    if (setjmp(call->way_out) == 0) {
        sampler(call);
        wb_require_result_(call);
    }
#endif
}

// Answer the validator's requests until it has no more. `signature` names the sampler's arguments,
// as in "rng, loc=0, scale=1, size".
static inline int wb_serve(const char *signature, void (*sampler)(wb_call *)) {
    const int replies = wb_take_standard_output_();
    wb_write_line_(replies, "workbench-protocol 1\nc");
    wb_write_line_(replies, wb_toolchain_());
    wb_write_line_(replies, signature);
    for (;;) {
        wb_call *call = wb_read_request_();
        wb_run_(call, sampler);
        wb_write_reply_(replies, call);
        wb_free_call(call);
    }
    return EXIT_SUCCESS;
}

#endif
