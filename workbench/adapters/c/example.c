// A normal sampler, wrapped for the workbench. Put your own in its place, and then run:
//
//     cc -O2 example.c -o sampler -lm
//     workbench audit normal --exec ./sampler --dtype float64
//     workbench check --exec ./sampler --parameter loc=3 --law 'norm(3, 1)'

#include <math.h>

#include "workbench.h"

// This is Box and Muller's method. A uniform can be 0, so the logarithm is taken of 1 minus it.
static double normal(double (*uniform)(void *), void *state) {
    const double radius = sqrt(-2 * log(1 - uniform(state)));
    return radius * cos(6.283185307179586 * uniform(state));
}

// A witness in a report calls the function by this name.
void sampler(wb_call *call) {
    const double loc = wb_number(call, "loc"), scale = wb_number(call, "scale");
    const size_t size = wb_size(call);
    double *x = wb_return_float64(call, size);
    for (size_t i = 0; i < size; ++i) x[i] = loc + scale * normal(wb_next_double, call);
}

int main(void) { return wb_serve("rng, loc=0, scale=1, size", sampler); }
